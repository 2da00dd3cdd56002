//! The processes of a member's container, as a shell beside them sees them.

use super::Shell;
use crate::record::Member;
use anyhow::{Context, Result};
use std::sync::Arc;

/// Every process of one container.
#[derive(Clone)]
pub struct Processes {
    pub shell: Arc<dyn Shell>,
    /// Process IDs, separated by spaces.
    pub ids: String,
}

/// Returns the script that prints the IDs of a container's processes.
fn list_script(container: &str) -> String {
    format!("grep -l {container} /proc/[0-9]*/cgroup 2>/dev/null | cut -d/ -f3")
}

impl Processes {
    /// Fails if the member's container is not running.
    pub async fn require(shell: Arc<dyn Shell>, member: &Member) -> Result<Self> {
        Self::find(shell, member).await?.with_context(|| format!("{} has no running process to signal", member.name))
    }

    /// Returns `None` if the member's container is not running.
    pub async fn find(shell: Arc<dyn Shell>, member: &Member) -> Result<Option<Self>> {
        let Some(container) = &member.container else { return Ok(None) };
        let listed = shell.run(&list_script(container)).await?;
        let ids = listed.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok((!ids.is_empty()).then_some(Self { shell, ids }))
    }

    /// Returns shell text that expands to the IDs of the processes that the member's container has at that time.
    pub(crate) fn ids_expression(member: &Member) -> Result<String> {
        Ok(format!("$({})", list_script(member.container.as_deref().context("its container is not running")?)))
    }

    /// Returns a script that signals every process that the member's container has when the script runs.
    pub fn signal_script(member: &Member, signal: &str) -> String {
        format!("kill -{signal} {} 2>/dev/null || true", Self::ids_expression(member).unwrap_or_default())
    }

    /// Signals the processes. Short-lived processes, such as an exec probe, may already have ended. Fails only if none
    /// of the processes could be signalled.
    pub async fn signal(&self, signal: &str) -> Result<()> {
        let script = format!("sent=false; for id in {}; do kill -{signal} $id && sent=true; done; $sent", self.ids);
        self.shell.run(&script).await.map(drop)
    }

    /// Returns the state letter, as in `ps`, of each thread that still exists.
    pub async fn thread_states(&self) -> Result<String> {
        let script = format!(
            "for id in {}; do grep -h ^State /proc/$id/task/*/status 2>/dev/null || true; done | cut -c8 | tr -d '\\n'",
            self.ids
        );
        self.shell.run(&script).await
    }

    /// Whether `thread_states` are those of stopped threads: `T`, or `t` while strace traces the thread.
    pub fn are_stopped(thread_states: &str) -> bool {
        !thread_states.is_empty() && thread_states.chars().all(|state| "Tt".contains(state))
    }
}
