//! Progress on standard error: a live line on a terminal, and plain lines anywhere else.

use indicatif::{ProgressBar, ProgressStyle};
use quorate_lab::Progress;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub(crate) struct Console {
    live: Option<ProgressBar>,
    /// Whether steps are shown where there is no live line.
    verbose: bool,
}

/// Users' text and logs, with nothing that could steer a terminal.
pub(crate) fn inert(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A line on standard output. A reader that has gone away, as `head` does, must not stop a run or its clean-up.
pub(crate) fn print(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

pub(crate) fn colour() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

impl Console {
    pub fn for_command() -> Self {
        let bar = ProgressBar::new_spinner();
        let live = (!bar.is_hidden() && std::env::var_os("CI").is_none()).then(|| {
            bar.set_style(
                ProgressStyle::with_template("{spinner} {prefix}{elapsed:>4}  {wide_msg}").expect("a valid template"),
            );
            bar.enable_steady_tick(Duration::from_millis(120));
            bar
        });
        Self { live, verbose: true }
    }

    pub fn for_tests() -> Self {
        Self { live: None, verbose: false }
    }

    /// The steps of scenarios that run side by side would be mixed up, so they are left out.
    pub fn for_jobs(&self, jobs: u8) -> Self {
        Self { verbose: self.verbose && jobs <= 1, ..self.clone() }
    }

    /// Starts the progress of one scenario.
    pub fn begin(&self, title: &str) {
        match &self.live {
            Some(bar) => {
                bar.set_prefix(format!("{title} "));
                bar.reset_elapsed();
            }
            None => self.step(&format!("==> {title}")),
        }
    }

    pub fn step(&self, text: &str) {
        if self.verbose {
            self.status(text);
        }
    }

    /// Something slow, which is worth a line even under `cargo test`.
    pub fn status(&self, text: &str) {
        match &self.live {
            Some(bar) => bar.set_message(inert(text).replace('\n', " ")),
            None => self.note(&format!("    {text}")),
        }
    }

    /// A line that stays.
    pub fn note(&self, text: &str) {
        self.above(|| drop(writeln!(std::io::stderr(), "{}", inert(text))));
    }

    /// Writes without disturbing the live line.
    pub fn above(&self, write: impl FnOnce()) {
        match &self.live {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    pub fn progress(&self) -> Progress {
        let this = self.clone();
        Progress(Arc::new(move |text| this.status(text)))
    }

    pub fn finish(&self) {
        self.live.iter().for_each(ProgressBar::finish_and_clear);
    }
}
