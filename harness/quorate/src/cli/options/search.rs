//! The flags of `explore` and `shrink`.

use super::{ImageOptions, KnownBugsOption, PartialOption, assignment, shard};
use clap::Args;
use quorate_report::Shard;
use quorate_spec::Span;
use std::path::PathBuf;

#[derive(Args)]
pub(crate) struct SearchOptions {
    /// Run against this target: a built-in name, or a file
    #[arg(long)]
    pub target: Option<String>,
    /// Override a path of the scenario, such as `etcd.version` or `parameters.defects`
    #[arg(long, value_name = "K=V", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// The seed for all random choices. The default is random
    #[arg(long, value_name = "N", env = "QUORATE_SEED")]
    pub seed: Option<u64>,
    /// Where the report and the evidence go. The default is `quorate-out`, or `quorate-shrink` for `shrink`
    #[arg(long, value_name = "DIR", env = "QUORATE_OUT")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub partial: PartialOption,
    #[command(flatten)]
    pub images: ImageOptions,
}

#[derive(Args)]
pub(crate) struct ExploreOptions {
    /// The lab to search in. The default is `containers`, or `kind` with `--target`
    #[arg(long, value_parser = ["containers", "kind"])]
    pub lab: Option<String>,
    /// The release of etcd. The default is the target's own, or else the catalogue's newest
    #[arg(long, value_name = "VERSION")]
    pub etcd: Option<String>,
    /// How long to search. A schedule that has started always runs to its end
    #[arg(long, value_name = "TIME", default_value = "10m")]
    pub budget: Span,
    /// Stop at the first finding
    #[arg(long)]
    pub first: bool,
    /// Run this many `containers` schedules in parallel
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub jobs: u8,
    /// Split the schedules into N shards, and run only shard I, counted from 1
    #[arg(long, value_name = "I/N", value_parser = shard, requires = "seed")]
    pub shard: Option<Shard>,
    #[command(flatten)]
    pub known_bugs: KnownBugsOption,
    #[command(flatten)]
    pub search: SearchOptions,
}

#[derive(Args)]
pub(crate) struct ShrinkOptions {
    /// The failing scenario. The result is written beside it, as `NAME.shrunk.yaml`
    pub file: PathBuf,
    /// The case to shrink, if the file has several
    #[arg(long, value_name = "NAME")]
    pub case: Option<String>,
    /// The check that must keep failing. The default is the check in `must-fail`, or else the first check to fail
    #[arg(long, value_name = "NAME")]
    pub check: Option<String>,
    /// How many runs each scenario gets to show the failure. The final hit rate is measured over at most this many runs
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub tries: u32,
    /// Run this many tries of a `containers` scenario in parallel. This helps if the failure is rare, or needs a busy
    /// machine
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub jobs: u8,
    /// How long to look for smaller scenarios. Measuring the hit rate takes extra time
    #[arg(long, value_name = "TIME", default_value = "30m")]
    pub budget: Span,
    #[command(flatten)]
    pub search: SearchOptions,
}
