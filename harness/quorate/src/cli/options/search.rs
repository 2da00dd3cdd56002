//! The flags of `explore` and `shrink`.

use super::{ImageOptions, assignment, shard};
use clap::Args;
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
    /// The default is random
    #[arg(long, value_name = "N", env = "QUORATE_SEED")]
    pub seed: Option<u64>,
    /// Where the report and the evidence go. The default is `quorate-out`, or for `shrink` `quorate-shrink`
    #[arg(long, value_name = "DIR", env = "QUORATE_OUT")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub images: ImageOptions,
}

#[derive(Args)]
pub(crate) struct ExploreOptions {
    /// The default is `containers`, or `kind` with `--target`
    #[arg(long, value_parser = ["containers", "kind"])]
    pub lab: Option<String>,
    /// The release of etcd. The default is the target's own, or else the catalogue's newest
    #[arg(long, value_name = "VERSION")]
    pub etcd: Option<String>,
    /// How long to search. A schedule that has begun is finished
    #[arg(long, value_name = "TIME", default_value = "10m")]
    pub budget: Span,
    /// Stop at the first finding
    #[arg(long)]
    pub first: bool,
    /// Run this many `containers` schedules side by side
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub jobs: u8,
    /// Run only the Ith of N shares of the schedules, counted from 1
    #[arg(long, value_name = "I/N", value_parser = shard, requires = "seed")]
    pub shard: Option<(usize, usize)>,
    #[command(flatten)]
    pub search: SearchOptions,
}

#[derive(Args)]
pub(crate) struct ShrinkOptions {
    /// The result goes beside it, as `NAME.shrunk.yaml`
    pub file: PathBuf,
    /// Which case, where the file has several
    #[arg(long, value_name = "NAME")]
    pub case: Option<String>,
    /// The check that must go on failing. The default is that of `must-fail`, or else the first to fail
    #[arg(long, value_name = "NAME")]
    pub check: Option<String>,
    /// The most runs in which a scenario must show the failure, and those that measure the hit rate
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub tries: u32,
    /// Make this many tries of a `containers` scenario side by side, for a failure that is rare or needs a busy machine
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub jobs: u8,
    /// How long to look for smaller ones. The hit rate is measured after that
    #[arg(long, value_name = "TIME", default_value = "30m")]
    pub budget: Span,
    #[command(flatten)]
    pub search: SearchOptions,
}
