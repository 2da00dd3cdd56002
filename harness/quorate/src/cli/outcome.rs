//! How a command ends: its exit status, or the error that stopped it.

use crate::output::console::{self, Console, sanitize_line};
use crate::session::Session;
use quorate_judge::Verdict;
use quorate_report::{Report, counted, terminal, verdict_of};
use quorate_spec::Problem;

/// At most this many problems in input files are printed.
const MAX_PROBLEMS_SHOWN: usize = 200;

pub(super) type CommandResult = Result<Status, CommandError>;

/// The documented exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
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

pub(super) enum CommandError {
    /// Mistakes in input files.
    Problems(Vec<Problem>),
    /// A mistake on the command line.
    Usage(String),
    /// A failure of this machine, of Docker or of a cluster.
    Host(anyhow::Error),
}

impl CommandError {
    pub fn usage(error: impl std::fmt::Display) -> Self {
        Self::Usage(format!("{error:#}"))
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Problems(_) | Self::Usage(_) => Status::BadInput,
            Self::Host(_) => Status::Inconclusive,
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::Problems(problems) => {
                let lines: String =
                    problems.iter().take(MAX_PROBLEMS_SHOWN).map(|problem| format!("{problem}\n")).collect();
                format!("{lines}{}; nothing was run", counted(problems.len(), "problem"))
            }
            Self::Usage(message) => format!("error: {message}"),
            Self::Host(error) => format!("error: {error:#}"),
        }
    }
}

impl From<Vec<Problem>> for CommandError {
    fn from(problems: Vec<Problem>) -> Self {
        Self::Problems(problems)
    }
}

impl From<anyhow::Error> for CommandError {
    fn from(error: anyhow::Error) -> Self {
        if error.is::<quorate_lab::UsageError>() { Self::usage(error) } else { Self::Host(error) }
    }
}

/// Prints the last lines of a report, and returns its exit status.
pub(super) fn print_summary(report: &Report) -> Status {
    let render = if report.qualification.is_some() { terminal::qualification } else { terminal::summary };
    console::print(&render(report, console::colour()));
    verdict_of(report).into()
}

/// Closes the session, and prints its summary. `run_result` is an error if the scenarios could not all be run.
pub(super) async fn finish_session(
    session: Session,
    run_result: anyhow::Result<()>,
    console: &Console,
) -> CommandResult {
    let has_failure = verdict_of(&session.report()) == Verdict::Fail;
    let closed = session.close(run_result.is_ok()).await;
    console.finish();
    match run_result.and(closed) {
        Ok(report) => {
            let page = session.out().join("index.html");
            console::print(&format!("\nreport: {}", sanitize_line(&page.to_string_lossy())));
            Ok(print_summary(&report))
        }
        // A `Host` error would exit as inconclusive, and hide the failure that was already found.
        Err(error) if has_failure => {
            console.note(&format!("error: {error:#}"));
            Ok(Status::Failed)
        }
        Err(error) => Err(error.into()),
    }
}
