//! Progress on standard error: a live line on a terminal, and plain lines anywhere else.

use indicatif::{ProgressBar, ProgressStyle};
use quorate_lab::Progress;
use quorate_report::is_active;
use quorate_spec::secrets;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub(crate) struct Console {
    live: Option<ProgressBar>,
    /// Whether steps are shown where there is no live line.
    verbose: bool,
}

/// Spells out each character that could steer a terminal, but for those in `kept`.
pub(crate) fn escaped(text: &str, kept: &[char]) -> String {
    let spell_out = |c: char| is_active(c) && !kept.contains(&c);
    text.chars().map(|c| if spell_out(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Users' text and logs, with no secret and nothing that could steer a terminal.
pub(crate) fn sanitize(text: &str) -> String {
    escaped(&secrets::redact(text), &['\n'])
}

/// Like [`sanitize`], for text that must stay on one line.
pub(crate) fn sanitize_line(text: &str) -> String {
    escaped(&secrets::redact(text), &[])
}

/// Like [`sanitize`], for JSON, whose own escapes leave out some control characters.
pub(crate) fn sanitize_json(json: &str) -> String {
    let escape = |c: char| if is_active(c) && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    secrets::redact_json(json).chars().map(escape).collect()
}

/// The programs that steps run inherit the environment, and may print it.
pub(crate) fn remember_secrets_in_environment() {
    for (name, value) in std::env::vars_os() {
        secrets::remember_environment_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
}

/// A line on standard output. A reader that has gone away, as `head` does, must not stop a run or its clean-up.
pub(crate) fn print(line: &str) {
    let kept: &[char] = if colour() { &['\n', '\t', '\u{1b}'] } else { &['\n', '\t'] };
    let _ = writeln!(std::io::stdout(), "{}", escaped(line, kept));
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
                bar.set_prefix(format!("{} ", sanitize_line(title)));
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
            Some(bar) => bar.set_message(sanitize(text).replace('\n', " ")),
            None => self.note(&format!("    {text}")),
        }
    }

    /// A line that stays.
    pub fn note(&self, text: &str) {
        self.above(|| drop(writeln!(std::io::stderr(), "{}", sanitize(text))));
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
