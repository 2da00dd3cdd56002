//! Scripts and commands that run inside a lab.

use anyhow::{Result, bail};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};

/// A shell with the fault tools, such as nft and strace.
#[async_trait]
pub trait Shell: Send + Sync {
    /// Runs `script` under `set -e`, and returns what it printed. A status other than 0 is an error.
    async fn run(&self, script: &str) -> Result<String>;

    /// Returns the ID of the container that the shell runs in.
    fn container(&self) -> &str;
}

/// Returns a script that replaces a file atomically.
pub fn write_file_script(path: &str, content: &str) -> String {
    write_files_script(&[(path.to_owned(), content.to_owned())])
}

/// Returns a script that replaces several files, each given as a path and its content. The script writes temporary
/// files first and then renames them all, so that a certificate and its key change at almost the same moment.
pub fn write_files_script(files: &[(String, String)]) -> String {
    let writes = files.iter().map(|(path, text)| {
        let mask = if text.contains("PRIVATE KEY") { "077" } else { "022" };
        format!("umask {mask}; echo {} | base64 -d >{path}.new\n", BASE64_STANDARD.encode(text))
    });
    let renames = files.iter().map(|(path, _)| format!("mv {path}.new {path}\n"));
    writes.chain(renames).collect()
}

/// The outcome of a command that has exited or timed out.
pub struct CommandOutcome {
    /// The container or pod that it ran in.
    pub container: String,
    /// `None` if it ran out of time, and was killed.
    pub status: Option<i64>,
    pub output: String,
}

impl CommandOutcome {
    /// The output is read until it has this size.
    pub(crate) const MAX_OUTPUT_BYTES: usize = 8 << 20;

    /// Returns why the end of the output is missing, if it is.
    pub(crate) fn why_cut_short(&self) -> Option<String> {
        let limit = Self::MAX_OUTPUT_BYTES;
        (self.output.len() >= limit).then(|| format!("a command's output reached the limit of {} MiB", limit >> 20))
    }

    /// Fails, quoting the output, unless the status is 0.
    pub fn succeeded(self, program: &str) -> Result<Self> {
        match self.status {
            Some(0) => Ok(self),
            Some(status) => bail!("`{program}` ended with status {status}:\n{}", self.output),
            None => bail!("`{program}` did not end in time:\n{}", self.output),
        }
    }
}
