//! The flags of `quorate qualify`.

use super::{ClusterOptions, ImageOptions, PartialOption, assignment, ip_family, shard};
use crate::qualify::{Budget, profiles};
use clap::Args;
use quorate_report::Shard;
use quorate_spec::IpFamily;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  quorate qualify --target reference --profile core
  quorate qualify --target mine.yaml --kubernetes 1.32,1.33,1.34 --budget write-outage=3s
  quorate qualify --target mine.yaml --configuration hardened --require tls,lifecycle/scale
  quorate qualify --target mine.yaml --repeat 3 --baseline last-release/report.json

Exit status: 0 go, 1 no-go, 2 bad usage or input, 3 undecided. With a baseline, 1 means worse than the baseline.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct QualifyOptions {
    /// What to qualify: a built-in target's name, or a target file
    #[arg(long)]
    pub target: String,
    /// Deploy the target in one of the `configurations` of its file, with that configuration's parameters and TLS mode
    #[arg(long, value_name = "NAME")]
    pub configuration: Option<String>,
    /// Run only these profiles. The default is all
    #[arg(long, value_name = "P", value_delimiter = ',', value_parser = profiles())]
    pub profile: Vec<String>,
    /// Run only these requirements, in addition to those of any `--profile`
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub requirement: Vec<String>,
    /// Make it a no-go if the target does not claim these profiles or requirements. They run even if `--profile` and
    /// `--requirement` leave them out
    #[arg(long, value_name = "PROFILE|ID", value_delimiter = ',')]
    pub require: Vec<String>,
    /// Run with each of these releases of etcd
    #[arg(long, value_name = "V,V", value_delimiter = ',')]
    pub etcd: Vec<String>,
    /// Run on each of these releases of Kubernetes, such as `1.32,1.33,1.34`
    #[arg(long, value_name = "V,V", value_delimiter = ',', conflicts_with = "cluster")]
    pub kubernetes: Vec<String>,
    /// The IP versions of the cluster's addresses. The default is that of the configuration, or else `ipv4`
    #[arg(long, value_name = "FAMILY", value_parser = ip_family(), conflicts_with = "cluster")]
    pub ip_family: Option<IpFamily>,
    /// Set one of the target's parameters
    #[arg(long, value_name = "K=V", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// A limit of your own, such as `write-outage=3s` or `core/leader-loss:recovery=20s`
    #[arg(long, value_name = "[ID:]MEASURE=TIME")]
    pub budget: Vec<Budget>,
    /// An earlier report to compare with. Only a new failure or a slowdown then fails the run
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Run each requirement this many times. Use 3 or more for a report that will be a baseline, so that it shows how
    /// much the times vary
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub repeat: u32,
    /// The seed for workloads and for the choice of followers. The default is random
    #[arg(long, value_name = "N", env = "QUORATE_SEED")]
    pub seed: Option<u64>,
    /// Split the trials into N shards of similar length, and run only shard I, counted from 1. `quorate merge` joins
    /// the shards' reports
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<Shard>,
    /// Run requirements on this many kind clusters at once. Allow two cores and 3 GiB for each
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=16), conflicts_with = "cluster")]
    pub clusters: u8,
    /// Start again, even if the output folder has an unfinished run that could be resumed
    #[arg(long)]
    pub fresh: bool,
    /// Resume an unfinished run even if the target has a `run` step. Use it only if nothing that the step reads has
    /// changed
    #[arg(long, conflicts_with = "fresh")]
    pub resume: bool,
    /// Where the report and the evidence go. The default is `quorate-out`
    #[arg(long, value_name = "DIR", env = "QUORATE_OUT")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub partial: PartialOption,
    #[command(flatten)]
    pub images: ImageOptions,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

impl QualifyOptions {
    /// Returns the flags that say which target is tested and where, except for the versions.
    pub fn target_flags(&self) -> Vec<String> {
        let mut flags = vec![format!("--target={}", self.target)];
        flags.extend(self.configuration.iter().map(|name| format!("--configuration={name}")));
        flags.extend(self.ip_family.map(|family| format!("--ip-family={family}")));
        flags.extend(self.set.iter().map(|(key, value)| super::set_flag(key, value)));
        flags.extend(self.partial.flag());
        flags.extend(self.images.flags());
        flags.extend(self.cluster.flags());
        flags
    }

    /// Returns the flags that say which trials run, and how they are judged.
    pub fn selection_flags(&self) -> Vec<String> {
        let lists = [
            ("profile", &self.profile),
            ("requirement", &self.requirement),
            ("require", &self.require),
            ("etcd", &self.etcd),
            ("kubernetes", &self.kubernetes),
        ];
        let mut flags = Vec::new();
        for (flag, values) in lists.into_iter().filter(|(_, values)| !values.is_empty()) {
            flags.push(format!("--{flag}={}", values.join(",")));
        }
        flags.extend(self.budget.iter().map(ToString::to_string));
        flags.extend(self.baseline.iter().map(|path| format!("--baseline={}", path.display())));
        if self.repeat > 1 {
            flags.push(format!("--repeat={}", self.repeat));
        }
        flags.extend(self.shard.map(|Shard { index, count }| format!("--shard={index}/{count}")));
        flags
    }
}
