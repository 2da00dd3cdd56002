//! The flag that lets a run pass although the lab could test only a part of its scenario.

use clap::Parser;
use clap::builder::BoolishValueParser;

#[derive(Parser)]
pub(crate) struct PartialOption {
    /// Pass even if the lab could test only a part of a scenario, as when it ignores a NetworkPolicy or has only a
    /// weaker form of a fault. Such a run is otherwise inconclusive
    #[arg(long, env = "QUORATE_ALLOW_PARTIAL", value_parser = BoolishValueParser::new())]
    pub allow_partial: bool,
}

impl PartialOption {
    /// Returns the option as a flag, for a command that repeats the run.
    pub fn flag(&self) -> Option<String> {
        self.allow_partial.then(|| "--allow-partial".to_owned())
    }
}
