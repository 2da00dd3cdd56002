//! The flag that leaves etcd's known bugs out of the exit status.

use clap::Args;

#[derive(Args)]
pub(crate) struct KnownBugsOption {
    /// With `report`, a failure that matches a known bug of the etcd release is shown, but left out of the exit status. Lost
    /// data always counts
    #[arg(long, value_name = "HOW", default_value = "fail", value_parser = ["fail", "report"])]
    known_bugs: String,
}

impl KnownBugsOption {
    pub fn excuses_them(&self) -> bool {
        self.known_bugs == "report"
    }
}
