//! Commands and flags.

use super::Refusal;
use crate::{bundle, select};
use clap::{Args, Parser, Subcommand, ValueEnum};
use quorate_lab::images::{Component, ImageSettings};
use quorate_spec::{KindConfig, Loader, Plan, suggest};
use std::collections::BTreeSet;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  quorate run --tag smoke                 run the built-in smoke scenarios
  quorate init mine.yaml                  start a scenario of your own
  quorate run mine.yaml --repeat 10       run it ten times, and compare the measures
  quorate run quorum --matrix etcd.version=3.4.23,3.5.16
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
    Run(RunOptions),
    /// List scenarios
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
    Schema {
        #[arg(value_enum, default_value = "scenario")]
        of: FileType,
    },
    /// Write a scenario file to start from
    Init {
        #[arg(default_value = "scenario.yaml")]
        file: PathBuf,
        #[arg(long, default_value = "containers", value_parser = ["containers", "kind"])]
        lab: String,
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
    /// Remove what dead runs left behind
    Clean,
    /// Print a shell's completion script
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
    #[arg(value_name = "COMPONENT[=VERSION]", value_parser = component)]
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
    /// Decides workloads and the choice of followers. The default is random
    #[arg(long, value_name = "N", env = "QUORATE_SEED")]
    pub seed: Option<u64>,
    /// Run only the Ith of N shares of the selection, counted from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<(usize, usize)>,
    /// Leave each scenario's lab as it ended, until `quorate clean`
    #[arg(long)]
    pub keep: bool,
    /// Where the report and the evidence go. The default is `quorate-out`
    #[arg(long, value_name = "DIR", env = "QUORATE_OUT")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub images: ImageOptions,
}

#[derive(Args)]
pub(super) struct Selection {
    /// The default is every built-in scenario
    #[arg(value_name = "FILE|DIR|NAME")]
    names: Vec<String>,
    /// Only scenarios with this tag. With several, those with any of them
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// Only cases of this name
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
}

impl Selection {
    /// Never empty.
    pub fn plans(&self, loader: &Loader) -> Result<Vec<Plan>, Refusal> {
        let mut plans = select::plans(loader, &self.names)?;
        if plans.is_empty() {
            return Err(Refusal::Usage(format!("there is no scenario in {}", self.names.join(", "))));
        }
        let tags: BTreeSet<&String> = plans.iter().flat_map(|plan| &plan.scenario.tags).collect();
        if let Some(tag) = self.tag.iter().find(|tag| !tags.contains(tag)) {
            return Err(Refusal::Usage(format!("no scenario has the tag `{tag}`; {}", suggest(tag, tags))));
        }
        plans.retain(|plan| self.tag.is_empty() || plan.scenario.tags.iter().any(|tag| self.tag.contains(tag)));
        if let Some(case) = &self.case {
            let cases: BTreeSet<String> = plans.iter().filter_map(|plan| plan.case.clone()).collect();
            if !cases.contains(case) {
                return Err(Refusal::Usage(format!("no scenario has the case `{case}`; {}", suggest(case, cases))));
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
            ..bundle::loader()
        }
    }

    /// Those that change what a scenario does.
    pub fn flags(&self) -> Vec<String> {
        let target = self.target.iter().map(|target| format!("--target={target}"));
        target
            .chain(self.set.iter().map(|(key, value)| format!("--set={key}={value}")))
            .chain(self.matrix.iter().map(|(key, values)| format!("--matrix={key}={values}")))
            .chain(self.images.flags())
            .collect()
    }
}

#[derive(Parser)]
pub(crate) struct ImageOptions {
    /// Build images from the catalogue's packages, or pull the official ones
    #[arg(long, value_name = "FROM", default_value = "packages", value_parser = ["packages", "upstream"], env = "QUORATE_IMAGES")]
    images: String,
    /// Put this before the name of every official image that is pulled
    #[arg(long, value_name = "PREFIX", env = "QUORATE_REGISTRY")]
    registry: Option<String>,
    /// Use this image for etcd, coredns, node, tools or operator: local, from a registry, or `archive:FILE`
    #[arg(long, value_name = "COMPONENT=IMAGE", value_parser = named_image, env = "QUORATE_IMAGE", value_delimiter = ',')]
    image: Vec<(Component, String)>,
}

impl ImageOptions {
    pub fn settings(&self) -> ImageSettings {
        ImageSettings {
            upstream: self.images == "upstream",
            registry: self.registry.clone(),
            named: self.image.iter().cloned().collect(),
        }
    }

    pub fn flags(&self) -> Vec<String> {
        let upstream = self.settings().upstream.then(|| "--images=upstream".to_owned());
        let registry = self.registry.iter().map(|prefix| format!("--registry={prefix}"));
        let named = self.image.iter().map(|(component, image)| format!("--image={}={image}", component.name()));
        upstream.into_iter().chain(registry).chain(named).collect()
    }
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn component(text: &str) -> Result<(Component, Option<String>), String> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
    let found = Component::ALL.into_iter().find(|component| component.name() == name);
    Ok((
        found.ok_or_else(|| format!("unknown component; {}", suggest(name, Component::ALL.map(Component::name))))?,
        value,
    ))
}

fn named_image(text: &str) -> Result<(Component, String), String> {
    let (component, image) = component(text)?;
    Ok((component, image.filter(|image| !image.is_empty()).ok_or("write it as COMPONENT=IMAGE")?))
}

fn shard(text: &str) -> Result<(usize, usize), String> {
    let numbers = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or_else(|| "write it as I/N, with I from 1 to N".to_owned())
}
