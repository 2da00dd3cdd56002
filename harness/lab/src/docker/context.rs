//! One daemon for everything. kind follows the `docker` program's context, and testcontainers only `DOCKER_HOST`.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

/// Where the context names another daemon than the default, starts this process again with `DOCKER_HOST` set to that.
/// A process cannot safely change its own environment.
pub fn follow_docker_context() -> std::io::Result<()> {
    if std::env::var_os("DOCKER_HOST").is_some_and(|host| !host.is_empty()) {
        return Ok(());
    }
    let mut ask = Command::new("docker");
    ask.args(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).stdin(Stdio::null());
    // What needs the program says that it is missing.
    let Ok(answer) = ask.output() else { return Ok(()) };
    if !answer.status.success() {
        let said = String::from_utf8_lossy(&answer.stderr);
        return Err(std::io::Error::other(format!("Docker's context cannot be used: {}", said.trim())));
    }
    let host = String::from_utf8_lossy(&answer.stdout).trim().to_owned();
    if host == DEFAULT_HOST || host.is_empty() {
        return Ok(());
    }
    Err(Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).env("DOCKER_HOST", host).exec())
}
