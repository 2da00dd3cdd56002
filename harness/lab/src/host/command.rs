//! Programs on the host.

use anyhow::{Context, Result, bail};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;

/// Where `program` is on the `PATH`.
pub(crate) fn find(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// `word` as one argument of a POSIX shell.
pub fn quote(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,@+".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Ends a program's whole process group, so that it leaves no children at work, however it ends.
struct Group(Option<rustix::process::Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}

/// Runs a program to its end and returns its standard output. Every line of either stream goes to `on_line`.
pub(crate) async fn run(
    command: &mut Command,
    stdin: Stdio,
    limit: Duration,
    on_line: impl Fn(&str),
) -> Result<String> {
    let words = [command.as_std().get_program()].into_iter().chain(command.as_std().get_args());
    let shown = words.map(|word| quote(&word.to_string_lossy())).collect::<Vec<_>>().join(" ");
    let shown = crate::record::redaction::redact(&shown);
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().with_context(|| format!("cannot start `{shown}`"))?;
    let group = Group(child.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())));
    let (stdout, stderr) = (child.stdout.take().context("no stdout")?, child.stderr.take().context("no stderr")?);
    let exit = async { child.wait().await.inspect(|_| drop(group)) };
    let limit = crate::host::wait::scaled(limit);
    let work = async { tokio::try_join!(read(stdout, &on_line), read(stderr, &on_line), exit) };
    let (stdout, stderr, status) = tokio::time::timeout(limit, work)
        .await
        .with_context(|| format!("`{shown}` did not end within {limit:?}"))??;

    if !status.success() {
        let said = crate::record::redaction::redact(if stderr.trim().is_empty() { &stdout } else { &stderr });
        let lines: Vec<&str> = without_go_stack(&said).lines().filter(|line| !line.trim().is_empty()).collect();
        bail!("`{shown}` ended with {status}:\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
    }
    Ok(stdout)
}

/// kubeadm ends with stacks of calls that would push its reason out of sight. Each call has a line, and one for its place.
fn without_go_stack(said: &str) -> &str {
    let is_place = |line: &str| line.starts_with('\t') && line.contains(".go:");
    let Some(place) = said.lines().find(|line| is_place(line)).and_then(|line| said.find(line)) else { return said };
    said[..place].trim_end().rsplit_once('\n').map_or(said, |(before, _)| before)
}

/// [`run`], with no input and no interest in progress.
pub(crate) async fn output(command: &mut Command, limit: Duration) -> Result<String> {
    run(command, Stdio::null(), limit, |_| ()).await
}

/// Keeps the first MiB.
async fn read(stream: impl AsyncRead + Unpin, on_line: &impl Fn(&str)) -> std::io::Result<String> {
    let mut lines = BufReader::new(stream).split(b'\n');
    let mut text = String::new();
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        on_line(&line);
        if text.len() < 1 << 20 {
            text += &line;
            text.push('\n');
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_go_programs_reason_is_kept_and_its_stack_is_not() {
        let said = "starting\nerror: it timed out\nmain.run\n\tcmd/init.go:135\nruntime.main\n\truntime/proc.go:285\n";
        assert_eq!(super::without_go_stack(said), "starting\nerror: it timed out");
        assert_eq!(super::without_go_stack("plain\n"), "plain\n");
    }
}
