//! Runs programs on this machine.

use super::wait;
use anyhow::{Context, Result, bail};
use quorate_spec::secrets::redact;
use rustix::process::{Pid, Signal, kill_process_group};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;

/// How much of each output stream is kept.
const MAX_OUTPUT_BYTES: usize = 1024 * 1024;
/// How many of a failed program's last lines its error quotes.
const QUOTED_LINES: usize = 20;

/// Returns the path of `program`, if it is on the `PATH`.
pub(crate) fn find(program: &str) -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH")?;
    std::env::split_paths(&search_path).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Returns `word`, quoted if necessary so that a POSIX shell reads it as one argument.
pub fn quote(word: &str) -> String {
    let is_safe = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,@+".contains(c));
    if is_safe { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Kills a process group when dropped, so that a program's children never outlive the program.
struct ProcessGroupGuard {
    leader: Option<Pid>,
}

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// Runs a program until it exits, and returns its standard output. It is an error if the program fails or times out.
///
/// `on_line` is called with each line of standard output and standard error.
pub(crate) async fn run(
    command: &mut Command,
    stdin: Stdio,
    timeout: Duration,
    on_line: impl Fn(&str),
) -> Result<String> {
    let command_line = redacted_command_line(command);
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().with_context(|| format!("cannot start `{command_line}`"))?;
    let group = ProcessGroupGuard { leader: child.id().and_then(|id| Pid::from_raw(id.cast_signed())) };
    let stdout = child.stdout.take().context("no stdout")?;
    let stderr = child.stderr.take().context("no stderr")?;
    // The program's children would keep its output pipes open, so they are killed as soon as the program exits.
    let exit = async { child.wait().await.inspect(|_| drop(group)) };
    let timeout = wait::scaled(timeout);
    let completion = async { tokio::try_join!(read_lines(stdout, &on_line), read_lines(stderr, &on_line), exit) };
    let (stdout, stderr, status) = tokio::time::timeout(timeout, completion)
        .await
        .with_context(|| format!("`{command_line}` did not end within {timeout:?}"))??;

    if !status.success() {
        let output = if stderr.trim().is_empty() { &stdout } else { &stderr };
        bail!("`{command_line}` ended with {status}:\n{}", redacted_last_lines(output));
    }
    Ok(stdout)
}

/// Like [`run`], with no standard input and no callback.
pub(crate) async fn output(command: &mut Command, timeout: Duration) -> Result<String> {
    run(command, Stdio::null(), timeout, |_| ()).await
}

fn redacted_command_line(command: &Command) -> String {
    let command = command.as_std();
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let quoted: Vec<String> = words.map(|word| quote(&word.to_string_lossy())).collect();
    redact(&quoted.join(" ")).into_owned()
}

fn redacted_last_lines(output: &str) -> String {
    let output = redact(output);
    let lines: Vec<&str> = without_go_stack_trace(&output).lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")
}

/// Returns the part of `output` before its first Go stack trace. kubeadm prints long traces after its error message.
///
/// Each frame of a trace has two lines: the function's name, and then a tab and the source location.
fn without_go_stack_trace(output: &str) -> &str {
    let first_location = output.lines().find(|line| line.starts_with('\t') && line.contains(".go:"));
    let Some(offset) = first_location.and_then(|line| output.find(line)) else { return output };
    match output[..offset].trim_end().rsplit_once('\n') {
        Some((before_trace, _function_name)) => before_trace,
        None => output,
    }
}

/// Returns the first [`MAX_OUTPUT_BYTES`] of `stream`, and passes every line to `on_line`.
async fn read_lines(stream: impl AsyncRead + Unpin, on_line: &impl Fn(&str)) -> std::io::Result<String> {
    let mut lines = BufReader::new(stream).split(b'\n');
    let mut text = String::new();
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        on_line(&line);
        if text.len() < MAX_OUTPUT_BYTES {
            text += &line;
            text.push('\n');
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_go_programs_error_is_kept_and_its_stack_trace_is_removed() {
        let output =
            "starting\nerror: it timed out\nmain.run\n\tcmd/init.go:135\nruntime.main\n\truntime/proc.go:285\n";
        assert_eq!(without_go_stack_trace(output), "starting\nerror: it timed out");
        assert_eq!(without_go_stack_trace("plain\n"), "plain\n");
    }
}
