//! Programs that a lab starts and stops itself, with no kubelet or operator.

use super::{CommandLine, CommandOutcome, Limit, Processes, Shell, ZoneControl};
use crate::record::Member;
use anyhow::Result;
use async_trait::async_trait;
use quorate_spec::{ApiServer, Configuration};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// How long a program gets between SIGTERM and SIGKILL. It is Kubernetes' default.
pub const GRACE_SECONDS: i32 = 30;
/// The name of the program that an `apiserver` step starts.
pub const API_SERVER_PROGRAM: &str = "apiserver";

#[async_trait(?Send)]
pub trait ProgramControl {
    /// Returns the program with this name, which is a member's name, `coredns` or `apiserver`.
    fn program(&self, name: &str) -> Result<Arc<dyn Program>>;

    /// Prepares a new member with the image and flags of `model`. Does not start it.
    async fn add_member(&self, model: &Member) -> Result<Arc<dyn Program>>;

    /// If `change` names an image, makes the member use that image from its next start.
    async fn choose_image(&self, member: &str, change: &Configuration) -> Result<()>;

    /// Returns the names that the member's certificate has by default.
    fn certificate_names(&self, member: &Member) -> Vec<String>;

    /// Gives every current and future program these files. Each file is a path and its content.
    async fn share_files(&self, files: &[(String, String)]) -> Result<()>;

    /// Starts a kube-apiserver that stores its data in the members, or restarts it with new flags. Does not wait until
    /// the API server is ready.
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

    /// Starts the program, first killing it if it is running. The start hooks run before the program's first
    /// instruction.
    async fn restart(self: Arc<Self>) -> Result<()>;

    /// Sets or removes a fault's limit, for the program's current process and its later ones.
    async fn set_limit(&self, fault: u32, limit: Option<Limit>) -> Result<()>;

    fn add_start_hook(&self, fault: u32, hook: Arc<dyn StartHook>);

    fn remove_start_hook(&self, fault: u32);

    /// Runs another command from the program's image, with the program's network and files, and waits until it exits.
    async fn run_beside(&self, command: &[String], limit: Duration) -> Result<CommandOutcome>;

    /// Copies a file from this machine to `path` among the program's files.
    async fn copy_file(&self, from: &Path, path: &str) -> Result<()>;
}

/// Applies a fault that has not been healed to a program's new process. That process is held by SIGSTOP meanwhile.
#[async_trait]
pub trait StartHook: Send + Sync {
    async fn apply(&self, member: &Member, processes: &Processes) -> Result<()>;

    /// Whether the process must stay stopped afterwards.
    fn keeps_process_stopped(&self) -> bool;
}
