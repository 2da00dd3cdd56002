//! Prints results to standard output, and progress to standard error. On a terminal, progress is one status line that
//! is updated in place; anywhere else, it is plain lines.

use indicatif::{ProgressBar, ProgressStyle};
use quorate_lab::Progress;
use quorate_report::escape;
use quorate_spec::secrets;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Makes text from users or logs safe to print: redacts secrets, and escapes control characters except line feeds.
pub(crate) fn sanitize(text: &str) -> String {
    escape::control_characters(&secrets::redact(text), &['\n'])
}

/// Like [`sanitize`], but also escapes line feeds.
pub(crate) fn sanitize_line(text: &str) -> String {
    escape::one_line(&secrets::redact(text))
}

/// Like [`sanitize`], but the result is still valid JSON.
pub(crate) fn sanitize_json(json: &str) -> String {
    escape::json_control_characters(&secrets::redact_json(json))
}

/// Registers secrets in environment variables for redaction, because programs that steps run may print them.
pub(crate) fn remember_secrets_in_environment() {
    for (name, value) in std::env::vars_os() {
        secrets::remember_environment_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
}

/// Prints a line to standard output. Errors are ignored, so that a closed pipe cannot stop a run or its clean-up.
///
/// The line may contain our own colour codes, so text from users or logs must go through [`sanitize`] first.
pub(crate) fn print(line: &str) {
    let kept: &[char] = if colour() { &['\n', '\t', '\u{1b}'] } else { &['\n', '\t'] };
    let _ = writeln!(std::io::stdout(), "{}", escape::control_characters(line, kept));
}

/// True if standard output should be coloured.
pub(crate) fn colour() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

#[derive(Clone)]
pub(crate) struct Console {
    /// `None` in CI, in tests, and if standard error is not a terminal.
    status_line: Option<ProgressBar>,
    show_steps: bool,
    /// Clones share it.
    runs_several_jobs: Arc<AtomicBool>,
}

impl Console {
    pub fn for_command() -> Self {
        let bar = ProgressBar::new_spinner();
        if bar.is_hidden() || std::env::var_os("CI").is_some() {
            return Self { status_line: None, show_steps: true, runs_several_jobs: Arc::default() };
        }
        bar.set_style(
            ProgressStyle::with_template("{spinner} {prefix}{elapsed:>4}  {wide_msg}").expect("a valid template"),
        );
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { status_line: Some(bar), show_steps: true, runs_several_jobs: Arc::default() }
    }

    pub fn for_tests() -> Self {
        Self { status_line: None, show_steps: false, runs_several_jobs: Arc::default() }
    }

    /// Says how many scenarios now run at once. With more than one, steps are hidden, as they would interleave.
    pub fn set_jobs(&self, jobs: usize) {
        self.runs_several_jobs.store(jobs > 1, Ordering::Relaxed);
    }

    /// Shows that a scenario has started.
    pub fn begin(&self, title: &str) {
        match &self.status_line {
            Some(bar) => {
                bar.set_prefix(format!("{} ", sanitize_line(title)));
                bar.set_message("");
                bar.reset_elapsed();
            }
            None if self.show_steps => self.status(&format!("==> {title}")),
            None => {}
        }
    }

    pub fn step(&self, text: &str) {
        if self.show_steps && !self.runs_several_jobs.load(Ordering::Relaxed) {
            self.status(text);
        }
    }

    /// Shows that something slow is in progress. Unlike the text of `step`, this text is shown under `cargo test` too.
    pub fn status(&self, text: &str) {
        match &self.status_line {
            Some(bar) => bar.set_message(sanitize(text).replace('\n', " ")),
            None => self.note(&format!("    {text}")),
        }
    }

    /// Prints a permanent line to standard error.
    pub fn note(&self, text: &str) {
        self.without_status_line(|| drop(writeln!(std::io::stderr(), "{}", sanitize(text))));
    }

    /// Like [`print`], but hides the status line while it prints.
    pub fn print(&self, line: &str) {
        self.without_status_line(|| print(line));
    }

    /// Returns a callback through which the lab reports its progress.
    pub fn progress(&self) -> Progress {
        let console = self.clone();
        Progress(Arc::new(move |text| console.status(text)))
    }

    /// Removes the status line.
    pub fn finish(&self) {
        if let Some(bar) = &self.status_line {
            bar.finish_and_clear();
        }
    }

    fn without_status_line(&self, write: impl FnOnce()) {
        match &self.status_line {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_console_escapes_what_a_report_escapes_except_line_feeds() {
        let text = "a\t\r\u{1b}[2J\u{9b}\u{202e}\u{2028}\u{ffff}";
        assert_eq!(sanitize(text), escape::one_line(text));
        assert_eq!(sanitize("a\nb"), "a\nb");
        assert_eq!(sanitize_line("a\nb"), "a\\nb");
    }
}
