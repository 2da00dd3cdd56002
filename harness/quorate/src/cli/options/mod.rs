//! Commands and flags.

mod cluster;
mod images;
mod known_bugs;
mod partial;
mod qualify;
mod run;
mod search;

pub(super) use cluster::{ClusterFlags, ClusterOptions, DiagnoseOptions, InspectOptions};
pub(crate) use images::ImageOptions;
use known_bugs::KnownBugsOption;
pub(crate) use partial::PartialOption;
pub(super) use qualify::QualifyOptions;
pub(super) use run::{RunOptions, Selection};
pub(super) use search::{ExploreOptions, SearchOptions, ShrinkOptions};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use quorate_lab::images::Component;
use quorate_report::Shard;
use quorate_spec::{IpFamily, KindConfig, secrets};
use std::path::PathBuf;

const LABS: [&str; 3] = ["containers", "kind", "existing"];
const EXAMPLES: &str = "\
Examples:
  quorate run --tag smoke                 run the built-in smoke scenarios
  quorate init mine.yaml                  start a scenario of your own
  quorate run mine.yaml --repeat 10       run it ten times, and compare the measures
  quorate run quorum --matrix etcd.version=3.4.23,3.5.16
  quorate qualify --target reference      judge an operator by the conformance suite
  quorate diagnose -n databases           say what is wrong with a live cluster
  quorate explore --budget 5m             search for failures with generated scenarios
  quorate lab up                          keep a kind cluster warm between runs

Exit status: 0 all as expected, 1 a check failed, 2 bad usage or input, 3 inconclusive.";

/// Breaks etcd on purpose, in containers or on Kubernetes, and judges what clients saw.
#[derive(Parser)]
#[command(name = "quorate", version, after_help = EXAMPLES)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run scenarios
    #[command(after_help = "\
Examples:
  quorate run --tag smoke
  quorate run mine.yaml --set etcd.version=3.4.23 --keep
  quorate run --lab containers --repeat 10 --shuffle --jobs 2
  quorate run dns --target statefulset --node-image kindest/node:v1.34.0

On a slow host, QUORATE_SLOWNESS=5 makes the timeouts of the lab's own work five times as long.")]
    Run(RunOptions),
    /// Judge an operator, chart or StatefulSet by the conformance suite, and write a go or no-go report
    #[command(after_help = "\
Examples:
  quorate qualify --target reference --profile core
  quorate qualify --target my-operator.yaml --baseline last-release/report.json")]
    Qualify(QualifyOptions),
    /// Say what is wrong with a live etcd, and what will go wrong at the next restart or drain
    #[command(after_help = "\
Examples:
  quorate diagnose --context staging -n databases
  quorate diagnose --endpoints https://etcd-0:2379 --cacert ca.crt --cert client.crt --key client.key")]
    Diagnose(DiagnoseOptions),
    /// Search for failures with generated schedules of faults
    #[command(after_help = "\
Examples:
  quorate explore --etcd 3.4.23 --budget 5m --jobs 2
  quorate explore --target my-operator.yaml --first")]
    Explore(ExploreOptions),
    /// Make a failing scenario as small as it can be while the same check fails
    #[command(after_help = "Example:\n  quorate shrink quorate-out/explore/7-0012/scenario.yaml")]
    Shrink(ShrinkOptions),
    /// Join the reports of shards, or combine the reports of several targets into one table
    #[command(after_help = "Example:\n  quorate merge shard-1 shard-2 --out all")]
    Merge {
        /// The output folders to merge
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
        /// Where the joined report and a copy of the evidence go
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// List scenarios
    #[command(after_help = "Example:\n  quorate list --tag incident --lab containers")]
    List {
        #[command(flatten)]
        selection: Selection,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Print a Markdown table, with each scenario's source and the expected result of each case
        #[arg(long, conflicts_with = "json")]
        markdown: bool,
    },
    /// Check scenario files, target files and kind configs
    Validate {
        #[arg(required = true, value_name = "FILE|DIR")]
        files: Vec<String>,
    },
    /// Print a JSON schema for editors
    #[command(after_help = "Example:\n  quorate schema > scenario.schema.json")]
    Schema {
        #[arg(value_enum, default_value = "scenario")]
        of: FileType,
    },
    /// Write a starter scenario or target file
    #[command(mut_group("inspect", |group| group.requires("from_cluster")))]
    Init {
        /// The file to write. The default is `scenario.yaml` or `target.yaml`
        file: Option<PathBuf>,
        /// Write a target file
        #[arg(long, conflicts_with = "lab")]
        target: bool,
        /// The lab that the scenario runs in
        #[arg(long, default_value = "containers", value_parser = LABS)]
        lab: String,
        /// Write a scenario and a target file that reproduce the configuration of a live cluster
        #[arg(long, conflicts_with_all = ["lab", "target"])]
        from_cluster: bool,
        /// Which etcd cluster to capture, if the namespace has several
        #[arg(long, value_name = "NAME", requires = "from_cluster")]
        etcd: Option<String>,
        #[command(flatten)]
        inspect: InspectOptions,
    },
    /// Judge a saved run again, with no Docker
    Check {
        /// The output folder of a run, or one scenario's folder in it
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Keep a kind cluster running between runs, so that they start faster
    #[command(subcommand)]
    Lab(LabCommand),
    /// Build or pull images ahead of their first use
    Images(ImagesOptions),
    /// Check this host, and say how to fix each problem
    Doctor(ImageOptions),
    /// Remove what crashed or killed runs left behind, on this machine or in your own cluster
    Clean(ClusterFlags),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(quorate completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum FileType {
    Scenario,
    Target,
}

fn ip_family() -> impl TypedValueParser<Value = IpFamily> {
    PossibleValuesParser::new(["ipv4", "ipv6", "dual"]).try_map(|name| name.parse::<IpFamily>())
}

#[derive(Subcommand)]
pub(super) enum LabCommand {
    /// Start the warm lab: a kind cluster that is reused by scenarios with the same kind config and Kubernetes version
    Up {
        /// A built-in kind config, or a file
        #[arg(long, default_value = KindConfig::DEFAULT)]
        config: String,
        /// The release of Kubernetes
        #[arg(long, value_name = "VERSION")]
        kubernetes: Option<String>,
        /// The IP versions of the cluster's addresses
        #[arg(long, value_name = "FAMILY", default_value = "ipv4", value_parser = ip_family())]
        ip_family: IpFamily,
        #[command(flatten)]
        images: ImageOptions,
    },
    /// Show the warm lab and its kubeconfig
    Status,
    /// Remove the warm lab
    Down,
}

#[derive(Args)]
pub(super) struct ImagesOptions {
    /// Such as `etcd=3.4.23` or `node`. The default is every component at its default version
    #[arg(value_name = "COMPONENT[=VERSION]", value_parser = images::component)]
    pub components: Vec<(Component, Option<String>)>,
    /// Only show what can be built from packages
    #[arg(long)]
    pub list: bool,
    #[command(flatten)]
    pub images: ImageOptions,
}

/// Returns a `--set` flag with any password redacted. Call this after loading the scenarios, because loading them
/// reveals which values are passwords.
fn set_flag(key: &str, value: &str) -> String {
    format!("--set={key}={}", secrets::redact_value(key, value))
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    secrets::remember_set_flag(key, value);
    Ok((key.to_owned(), value.to_owned()))
}

fn shard(text: &str) -> Result<Shard, String> {
    let parse = |(index, count): (&str, &str)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? });
    let shard = text.split_once('/').and_then(parse).filter(|shard| (1..=shard.count).contains(&shard.index));
    shard.ok_or_else(|| "write it as I/N, with I from 1 to N".to_owned())
}

/// Returns the values of `--set` as overrides of a scenario's `parameters`.
pub(super) fn parameters(set: &[(String, String)]) -> Vec<(String, String)> {
    let path = |key: &str| format!("parameters.{}", key.strip_prefix("parameters.").unwrap_or(key));
    set.iter().map(|(key, value)| (path(key), value.clone())).collect()
}
