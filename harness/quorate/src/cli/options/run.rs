//! The flags of `quorate run`, and the flags that select scenarios.

use super::{ClusterOptions, ImageOptions, KnownBugsOption, LABS, PartialOption, assignment, set_flag, shard};
use crate::cli::CommandError;
use crate::scenarios::{self, select};
use clap::Args;
use quorate_report::Shard;
use quorate_spec::{Loader, Plan, secrets, suggest};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Args)]
pub(in crate::cli) struct RunOptions {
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
    /// Run this many `containers` scenarios in parallel. The default is one for each core, but a scenario with a budget
    /// and a run with `--repeat` then get one job
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    pub jobs: Option<u8>,
    /// Run kind scenarios on this many clusters at once. Allow two cores and 3 GiB for each
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=16), conflicts_with = "cluster")]
    pub clusters: u8,
    /// Run scenarios and their repeats in a random order, which the seed decides
    #[arg(long)]
    pub shuffle: bool,
    /// The seed for workloads and for the choice of followers. The default is random
    #[arg(long, value_name = "N", env = "QUORATE_SEED")]
    pub seed: Option<u64>,
    /// Split the selection into N shards, and run only shard I, counted from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<Shard>,
    /// Leave each scenario's lab running afterwards. `quorate clean` removes it
    #[arg(long, conflicts_with = "cluster")]
    pub keep: bool,
    /// Where the report and the evidence go. The default is `quorate-out`
    #[arg(long, value_name = "DIR", env = "QUORATE_OUT")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub partial: PartialOption,
    #[command(flatten)]
    pub known_bugs: KnownBugsOption,
    #[command(flatten)]
    pub images: ImageOptions,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

#[derive(Args)]
pub(in crate::cli) struct Selection {
    /// Scenario files, folders, or built-in names. The default is every built-in scenario
    #[arg(value_name = "FILE|DIR|NAME")]
    names: Vec<String>,
    /// Only scenarios with this tag. If given several times, any of the tags will do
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
    /// Returns the selected plans. Fails if there are none.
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

    /// Returns the flags that affect what a scenario does, for a command that repeats it.
    pub fn flags(&self) -> Vec<String> {
        let target = self.target.iter().map(|target| format!("--target={target}"));
        target
            .chain(self.set.iter().map(|(key, value)| set_flag(key, value)))
            .chain(self.matrix.iter().map(|(key, values)| matrix_flag(key, values)))
            .chain(self.partial.flag())
            .chain(self.images.flags())
            .chain(self.cluster.flags())
            .collect()
    }
}

fn matrix_flag(key: &str, values: &str) -> String {
    let shown: Vec<_> = values.split(',').map(|value| secrets::redact_value(key, value)).collect();
    format!("--matrix={key}={}", shown.join(","))
}
