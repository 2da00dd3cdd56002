//! Makes kind and testcontainers use the same Docker daemon. kind follows the `docker` program's current context, but
//! testcontainers reads only `DOCKER_HOST`.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

/// If Docker's current context names a daemon other than the default, replaces this process with a copy that has
/// `DOCKER_HOST` set to that daemon. A process cannot safely change its own environment.
pub fn follow_docker_context() -> io::Result<()> {
    if std::env::var_os("DOCKER_HOST").is_some_and(|host| !host.is_empty()) {
        return Ok(());
    }
    let mut inspect = Command::new("docker");
    inspect.args(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).stdin(Stdio::null());
    // A missing `docker` program is reported later, by whichever command needs it.
    let Ok(output) = inspect.output() else { return Ok(()) };
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("Docker's context cannot be used: {}", stderr.trim())));
    }
    let host = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if host == DEFAULT_HOST || host.is_empty() {
        return Ok(());
    }
    let mut this_program = Command::new(std::env::current_exe()?);
    this_program.args(std::env::args_os().skip(1)).env("DOCKER_HOST", host);
    // `exec` returns only if it fails.
    Err(this_program.exec())
}
