//! The flags of `quorate qualify`.

use super::{ClusterOptions, ImageOptions, assignment, shard};
use crate::qualify::{Budget, PROFILES};
use clap::Args;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  quorate qualify --target reference --profile core
  quorate qualify --target mine.yaml --kubernetes 1.32,1.33,1.34 --budget write-outage=3s
  quorate qualify --target mine.yaml --repeat 3 --baseline last-release/report.json

Exit status: 0 go, 1 no-go, 2 bad usage or input, 3 undecided. With a baseline, 1 means worse than that.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct QualifyOptions {
    /// A built-in target's name, or a file
    #[arg(long)]
    pub target: String,
    /// Only these profiles. The default is all
    #[arg(long, value_name = "P", value_delimiter = ',', value_parser = PROFILES)]
    pub profile: Vec<String>,
    /// Only these requirements, beside any profiles
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub requirement: Vec<String>,
    /// With each of these releases of etcd
    #[arg(long, value_name = "V,V", value_delimiter = ',')]
    pub etcd: Vec<String>,
    /// On each of these releases of Kubernetes, such as `1.32,1.33,1.34`
    #[arg(long, value_name = "V,V", value_delimiter = ',', conflicts_with = "cluster")]
    pub kubernetes: Vec<String>,
    /// Set one of the target's parameters
    #[arg(long, value_name = "K=V", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// A limit of your own, such as `write-outage=3s` or `core/leader-loss:recovery=20s`
    #[arg(long, value_name = "[ID:]MEASURE=TIME")]
    pub budget: Vec<Budget>,
    /// An earlier report. Only a new failure or a slowdown then fails the run
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Run each requirement this many times. Three measure the noise, for use as a baseline
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub repeat: u32,
    /// Decides workloads and the choice of followers. The default is random
    #[arg(long, value_name = "N", env = "QUORATE_SEED")]
    pub seed: Option<u64>,
    /// Run only the Ith of N shares of about equal length, counted from 1. `quorate merge` joins them
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<(usize, usize)>,
    /// Start again, although the output folder has an unfinished run to resume
    #[arg(long)]
    pub fresh: bool,
    /// Where the report and the evidence go. The default is `quorate-out`
    #[arg(long, value_name = "DIR", env = "QUORATE_OUT")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub images: ImageOptions,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

impl QualifyOptions {
    /// The flags that say what is under test, but for its versions.
    pub fn subject_flags(&self) -> impl Iterator<Item = String> {
        let set = self.set.iter().map(|(key, value)| super::set_flag(key, value));
        [format!("--target={}", self.target)]
            .into_iter()
            .chain(set)
            .chain(self.images.flags())
            .chain(self.cluster.flags())
    }

    /// The flags that say what is run, and how it is judged.
    pub fn extent_flags(&self) -> impl Iterator<Item = String> {
        let lists = [
            ("profile", &self.profile),
            ("requirement", &self.requirement),
            ("etcd", &self.etcd),
            ("kubernetes", &self.kubernetes),
        ];
        let lists = lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(flag, list)| format!("--{flag}={}", list.join(",")));
        lists
            .chain(self.budget.iter().map(ToString::to_string))
            .chain(self.baseline.iter().map(|path| format!("--baseline={}", path.display())))
            .chain((self.repeat > 1).then(|| format!("--repeat={}", self.repeat)))
            .chain(self.shard.map(|(index, count)| format!("--shard={index}/{count}")))
    }
}
