//! Commands and flags.

mod cluster;
mod images;
mod qualify;
mod search;

pub(super) use cluster::{ClusterOptions, DiagnoseOptions, InspectOptions, Naming};
pub(crate) use images::ImageOptions;
pub(super) use qualify::QualifyOptions;
pub(super) use search::{ExploreOptions, SearchOptions, ShrinkOptions};

use super::CommandError;
use crate::scenarios::{self, select};
use clap::{Args, Parser, Subcommand, ValueEnum};
use quorate_lab::images::Component;
use quorate_spec::{KindConfig, Loader, Plan, secrets, suggest};
use std::collections::BTreeSet;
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
  quorate explore --budget 5m             search for failures that nobody wrote down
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

On a slow host, QUORATE_SLOWNESS=5 gives the lab's own work five times as long.")]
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
    /// Join the reports of shards, or set those of several targets side by side
    #[command(after_help = "Example:\n  quorate merge shard-1 shard-2 --out all")]
    Merge {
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
        /// Print a Markdown table, with each scenario's source and how its cases end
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
    /// Write a scenario or a target file to start from
    #[command(mut_group("look", |group| group.requires("from_cluster")))]
    Init {
        /// The default is `scenario.yaml` or `target.yaml`
        file: Option<PathBuf>,
        /// Write a target file
        #[arg(long, conflicts_with = "lab")]
        target: bool,
        #[arg(long, default_value = "containers", value_parser = LABS)]
        lab: String,
        /// Capture the shape of a live cluster, as a scenario with a target beside it
        #[arg(long, conflicts_with_all = ["lab", "target"])]
        from_cluster: bool,
        /// Which etcd cluster to capture, where the namespace has several
        #[arg(long, value_name = "NAME", requires = "from_cluster")]
        etcd: Option<String>,
        #[command(flatten)]
        look: InspectOptions,
    },
    /// Judge a saved run again, with no Docker
    Check {
        /// The output folder of a run, or one scenario's folder in it
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Keep a kind cluster warm between runs
    #[command(subcommand)]
    Lab(LabCommand),
    /// Build or pull images ahead of their first use
    Images(ImagesOptions),
    /// Check this host, and say how to fix each problem
    Doctor,
    /// Remove what dead runs left behind, here or in a cluster of your own
    Clean(Naming),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(quorate completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum FileType {
    Scenario,
    Target,
}

#[derive(Subcommand)]
pub(super) enum LabCommand {
    /// Start the warm lab, which scenarios with the same kind config and Kubernetes version then use
    Up {
        /// A built-in kind config, or a file
        #[arg(long, default_value = KindConfig::DEFAULT)]
        config: String,
        #[arg(long, value_name = "VERSION")]
        kubernetes: Option<String>,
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

#[derive(Args)]
pub(super) struct RunOptions {
    #[command(flatten)]
    pub selection: Selection,
    /// Run kind scenarios against this target: a built-in name, or a file
    #[arg(long)]
    pub target: Option<String>,
    /// Override one of a scenario's values, or a path such as `etcd.version`
    #[arg(long, value_name = "K=V", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// Run each scenario with each of these values, as in `etcd.version=3.4.23,3.5.16`
    #[arg(long, value_name = "K=V,V", value_parser = assignment)]
    pub matrix: Vec<(String, String)>,
    /// Run each scenario this many times
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub repeat: Option<u32>,
    /// Run this many `containers` scenarios side by side
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub jobs: u8,
    /// Run scenarios and their repeats in an order that the seed decides
    #[arg(long)]
    pub shuffle: bool,
    /// Decides workloads and the choice of followers. The default is random
    #[arg(long, value_name = "N", env = "QUORATE_SEED")]
    pub seed: Option<u64>,
    /// Run only the Ith of N shares of the selection, counted from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<(usize, usize)>,
    /// Leave each scenario's lab as it ended, until `quorate clean`
    #[arg(long, conflicts_with = "cluster")]
    pub keep: bool,
    /// Where the report and the evidence go. The default is `quorate-out`
    #[arg(long, value_name = "DIR", env = "QUORATE_OUT")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub images: ImageOptions,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

#[derive(Args)]
pub(super) struct Selection {
    /// The default is every built-in scenario
    #[arg(value_name = "FILE|DIR|NAME")]
    names: Vec<String>,
    /// Only scenarios with this tag. With several, those with any of them
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// Only scenarios of this lab
    #[arg(long, value_parser = LABS)]
    pub lab: Option<String>,
    /// Only cases of this name
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
}

impl Selection {
    /// Never empty.
    pub fn plans(&self, loader: &Loader) -> Result<Vec<Plan>, CommandError> {
        let mut plans = select::plans(loader, &self.names)?;
        if plans.is_empty() {
            return Err(CommandError::Usage(format!("there is no scenario in {}", self.names.join(", "))));
        }
        let tags: BTreeSet<&String> = plans.iter().flat_map(|plan| &plan.scenario.tags).collect();
        if let Some(tag) = self.tag.iter().find(|tag| !tags.contains(tag)) {
            return Err(CommandError::Usage(format!("no scenario has the tag `{tag}`; {}", suggest(tag, tags))));
        }
        plans.retain(|plan| self.tag.is_empty() || plan.scenario.tags.iter().any(|tag| self.tag.contains(tag)));
        if let Some(lab) = &self.lab {
            plans.retain(|plan| plan.scenario.lab.to_string() == *lab);
            if plans.is_empty() {
                return Err(CommandError::Usage(format!("none of these scenarios runs in the {lab} lab")));
            }
        }
        if let Some(case) = &self.case {
            let cases: BTreeSet<String> = plans.iter().filter_map(|plan| plan.case.clone()).collect();
            if !cases.contains(case) {
                return Err(CommandError::Usage(format!(
                    "no scenario has the case `{case}`; {}",
                    suggest(case, cases)
                )));
            }
            plans.retain(|plan| plan.case == self.case);
        }
        Ok(plans)
    }
}

impl RunOptions {
    pub fn loader(&self) -> Loader {
        let matrix =
            self.matrix.iter().map(|(key, values)| (key.clone(), values.split(',').map(str::to_owned).collect()));
        Loader {
            overrides: self.set.clone(),
            matrix: matrix.collect(),
            target: self.target.clone(),
            ..scenarios::loader()
        }
    }

    /// Those that change what a scenario does.
    pub fn flags(&self) -> Vec<String> {
        let target = self.target.iter().map(|target| format!("--target={target}"));
        target
            .chain(self.set.iter().map(|(key, value)| set_flag(key, value)))
            .chain(self.matrix.iter().map(|(key, values)| matrix_flag(key, values)))
            .chain(self.images.flags())
            .chain(self.cluster.flags())
            .collect()
    }
}

/// A `--set` as a report shows it. Scenarios must be loaded first, as they show which values are passwords.
fn set_flag(key: &str, value: &str) -> String {
    format!("--set={key}={}", secrets::redact_value(key, value))
}

fn matrix_flag(key: &str, values: &str) -> String {
    let shown: Vec<_> = values.split(',').map(|value| secrets::redact_value(key, value)).collect();
    format!("--matrix={key}={}", shown.join(","))
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    secrets::remember_assignment(key, value);
    Ok((key.to_owned(), value.to_owned()))
}

fn shard(text: &str) -> Result<(usize, usize), String> {
    let numbers = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or_else(|| "write it as I/N, with I from 1 to N".to_owned())
}

/// Values of `--set`, as overrides of a scenario's `parameters`.
pub(super) fn parameters(set: &[(String, String)]) -> Vec<(String, String)> {
    let path = |key: &str| format!("parameters.{}", key.strip_prefix("parameters.").unwrap_or(key));
    set.iter().map(|(key, value)| (path(key), value.clone())).collect()
}
