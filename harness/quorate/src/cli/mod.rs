//! The command line.

mod check;
mod diagnose;
mod existing;
mod explore;
mod files;
mod host;
mod options;
mod qualify;
mod run;
mod search;
mod shrink;
mod table;

pub(crate) use options::ImageOptions;

use crate::output::console::{self, Console};
use clap::{CommandFactory, Parser};
use options::{Cli, Command};
use quorate_judge::Verdict;
use quorate_report::{Report, terminal};
use quorate_spec::Problem;
use std::process::ExitCode;

/// The exit statuses of the contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    AsExpected = 0,
    Failed = 1,
    BadInput = 2,
    Inconclusive = 3,
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::AsExpected,
            Verdict::Fail => Self::Failed,
            Verdict::Inconclusive | Verdict::Skipped => Self::Inconclusive,
        }
    }
}

/// Why a command could not do its job.
enum CommandError {
    Problems(Vec<Problem>),
    Usage(String),
    Host(anyhow::Error),
}

impl From<Vec<Problem>> for CommandError {
    fn from(problems: Vec<Problem>) -> Self {
        Self::Problems(problems)
    }
}

impl From<anyhow::Error> for CommandError {
    fn from(error: anyhow::Error) -> Self {
        if error.is::<quorate_lab::UsageError>() { Self::Usage(format!("{error:#}")) } else { Self::Host(error) }
    }
}

type CommandResult = Result<Status, CommandError>;

pub fn main() -> ExitCode {
    if let Some(status) = crate::process::programs::dispatch() {
        return status;
    }
    console::remember_secrets_in_environment();
    let (status, message) = match execute(parse_arguments().command) {
        Ok(status) => return ExitCode::from(status as u8),
        Err(CommandError::Problems(problems)) => {
            const MOST_SHOWN: usize = 200;
            let lines: String = problems.iter().take(MOST_SHOWN).map(|problem| format!("{problem}\n")).collect();
            (Status::BadInput, format!("{lines}{}; nothing was run", counted(problems.len(), "problem")))
        }
        Err(CommandError::Usage(message)) => (Status::BadInput, format!("error: {message}")),
        Err(CommandError::Host(error)) => (Status::Inconclusive, format!("error: {error:#}")),
    };
    eprintln!("{}", console::sanitize(&message));
    ExitCode::from(status as u8)
}

/// Like `Cli::parse`. An error quotes the arguments, and the help quotes environment variables.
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
        Command::Init { file, from_cluster: true, etcd, look, .. } => {
            without_labs(async |_| diagnose::capture(file, etcd.as_deref(), &look).await)
        }
        Command::Diagnose(options) => without_labs(async |console| diagnose::diagnose(&options, console).await),
        Command::Init { file, lab, target, .. } => files::init(file, &lab, target),
        Command::Merge { folders, out } => qualify::merge(&folders, &out),
        Command::Check { folder } => check::check(&folder),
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
        Command::Doctor => with_labs(async |console| host::doctor(console).await),
        Command::Clean(naming) => with_labs(async |console| existing::clean(&naming, console).await),
    }
}

fn with_labs(command: impl AsyncFnOnce(&Console) -> CommandResult) -> CommandResult {
    crate::process::programs::prepare_for_labs().map_err(CommandError::Usage)?;
    without_labs(command)
}

fn without_labs(command: impl AsyncFnOnce(&Console) -> CommandResult) -> CommandResult {
    quorate_lab::wait::slowness().map_err(CommandError::Usage)?;
    let console = Console::for_command();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from)?;
    let outcome = runtime.block_on(command(&console));
    console.finish();
    // An interrupted build may still be unpacking on a blocking thread, into a folder that the next build clears.
    runtime.shutdown_background();
    outcome
}

fn summary(report: &Report) -> String {
    let render = if report.qualification.is_some() { terminal::qualification } else { terminal::summary };
    render(report, console::colour())
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
