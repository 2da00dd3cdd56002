//! Programs that a lab starts and stops itself, with no kubelet or operator.

use super::{CommandLine, CommandOutcome, Processes, Shell, ZoneControl};
use crate::record::Member;
use anyhow::Result;
use async_trait::async_trait;
use quorate_spec::{ApiServer, Configuration};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// How long a program gets between SIGTERM and SIGKILL. It is Kubernetes' default.
pub const GRACE_SECONDS: i32 = 30;

#[async_trait(?Send)]
pub trait ProgramControl {
    /// Returns a member, `coredns` or `apiserver`.
    fn program(&self, name: &str) -> Result<Arc<dyn Program>>;

    /// Prepares a new member with the image and flags of `model`. Does not start it.
    async fn add_member(&self, model: &Member) -> Result<Arc<dyn Program>>;

    /// Gives a member the image that `change` names, if it names one, from the member's next start on.
    async fn choose_image(&self, member: &str, change: &Configuration) -> Result<()>;

    /// Returns the names that the member's certificate has by default.
    fn certificate_names(&self, member: &Member) -> Vec<String>;

    /// Writes files, given by path, for every current and future program.
    async fn share_files(&self, files: &[(String, String)]) -> Result<()>;

    /// Starts a kube-apiserver on the members, or restarts it with new flags. Does not wait until it is ready.
    async fn start_api_server(&self, settings: &ApiServer) -> Result<()>;

    fn zone(&self) -> &dyn ZoneControl;
}

/// One program. Its address, files and packet filters outlive its process.
#[async_trait]
pub trait Program: Send + Sync {
    fn member(&self) -> &Member;

    /// Returns a shell that shares the program's files, processes and network.
    fn shell(&self) -> Arc<dyn Shell>;

    /// Returns the command line of the next start.
    fn command(&self) -> CommandLine;

    fn set_command(&self, command: CommandLine);

    /// Shows the program in the lab's view as about to start.
    fn show_as_pending(&self);

    async fn times_started(&self) -> u32;

    /// Sends SIGTERM, and SIGKILL after `grace_seconds`. Returns when the program's log has ended.
    async fn stop(&self, grace_seconds: i32) -> Result<()>;

    /// Starts the program, first killing it if it runs. The start hooks run before its first instruction.
    async fn restart(self: Arc<Self>) -> Result<()>;

    fn add_start_hook(&self, fault: u32, hook: Arc<dyn StartHook>);

    fn remove_start_hook(&self, fault: u32);

    /// Runs another command from the program's image to its end, with the same network and files.
    async fn run_beside(&self, command: &[String], limit: Duration) -> Result<CommandOutcome>;

    /// Copies a file from this machine to `path` among the program's files.
    async fn copy_file(&self, from: &Path, path: &str) -> Result<()>;
}

/// Applies an open fault to a program's new process, while that process is still stopped.
#[async_trait]
pub trait StartHook: Send + Sync {
    async fn apply(&self, member: &Member, processes: &Processes) -> Result<()>;

    /// Whether the process must stay stopped afterwards.
    fn keeps_process_stopped(&self) -> bool;
}
