//! The command line.

mod diagnose;
mod existing;
mod explore;
mod files;
mod generated;
mod host;
mod options;
mod outcome;
mod qualify;
mod run;
mod saved;
mod shrink;
mod table;
mod trials;

pub(crate) use options::{ImageOptions, PartialOption};

use crate::output::console::{self, Console};
use crate::process::programs;
use clap::{CommandFactory, Parser};
use options::{Cli, Command};
use outcome::{CommandError, CommandResult, Status, finish_session, print_summary};
use std::process::ExitCode;

/// The output folder, unless `--out` names another.
const DEFAULT_OUT: &str = "quorate-out";

pub fn main() -> ExitCode {
    if let Some(status) = programs::run_embedded_program() {
        return status;
    }
    console::remember_secrets_in_environment();
    let status = execute(parse_arguments().command).unwrap_or_else(|error| {
        eprintln!("{}", console::sanitize(&error.message()));
        error.status()
    });
    ExitCode::from(status as u8)
}

/// Like `Cli::parse`, but redacts secrets, because clap's errors quote the arguments and its help text quotes
/// environment variables.
fn parse_arguments() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| {
        let message = error.render().to_string();
        let shown = console::sanitize(&message);
        if shown == message {
            error.exit();
        } else if error.use_stderr() {
            eprint!("{shown}");
        } else {
            console::print(shown.trim_end());
        }
        std::process::exit(error.exit_code())
    })
}

fn execute(command: Command) -> CommandResult {
    match command {
        Command::List { selection, markdown: true, .. } => table::list(&selection),
        Command::List { selection, json, .. } => files::list(&selection, json),
        Command::Validate { files } => files::validate(&files),
        Command::Schema { of } => files::schema(of),
        Command::Init { file, from_cluster: true, etcd, inspect, .. } => {
            with_runtime(async |_| diagnose::capture(file, etcd.as_deref(), &inspect).await)
        }
        Command::Diagnose(options) => with_runtime(async |console| diagnose::diagnose(&options, console).await),
        Command::Init { file, lab, target, .. } => files::init(file, &lab, target),
        Command::Merge { folders, out } => saved::merge(&folders, &out),
        Command::Check { folder } => saved::check(&folder),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "quorate", &mut script);
            console::print(&String::from_utf8_lossy(&script));
            Ok(Status::AsExpected)
        }
        Command::Run(options) => with_labs(async |console| run::run(options, console).await),
        Command::Qualify(options) => with_labs(async |console| qualify::qualify(options, console).await),
        Command::Explore(options) => with_labs(async |console| explore::explore(&options, console).await),
        Command::Shrink(options) => with_labs(async |console| shrink::shrink(&options, console).await),
        Command::Lab(command) => with_labs(async |console| host::lab(command, console).await),
        Command::Images(options) => with_labs(async |console| host::images(options, console).await),
        Command::Doctor(images) => with_labs(async |console| host::doctor(&images.settings(), console).await),
        Command::Clean(cluster) => with_labs(async |console| existing::clean(&cluster, console).await),
    }
}

/// Runs a command that may use Docker.
fn with_labs(command: impl AsyncFnOnce(&Console) -> CommandResult) -> CommandResult {
    programs::prepare_for_labs().map_err(CommandError::Usage)?;
    with_runtime(command)
}

/// Runs an asynchronous command, with a console for its progress.
fn with_runtime(command: impl AsyncFnOnce(&Console) -> CommandResult) -> CommandResult {
    quorate_lab::wait::slowness().map_err(CommandError::Usage)?;
    let console = Console::for_command();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from)?;
    let outcome = runtime.block_on(command(&console));
    console.finish();
    // Do not wait for an interrupted image build that is still unpacking files. The next build clears its folder.
    runtime.shutdown_background();
    outcome
}
