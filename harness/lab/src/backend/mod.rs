//! What a lab can do. Faults and steps see a lab only through these traits, so they never ask which type of lab they
//! run in.

mod command_line;
mod disk;
mod dns;
mod journal_entry;
mod limit;
mod nodes;
pub(crate) mod object_store;
mod objects;
mod pods;
mod processes;
mod programs;
mod shapers;
mod shell;
pub(crate) mod start_script;
mod target;
pub(crate) mod values;

pub(crate) use command_line::{CA_FILE, CLIENT_CERTIFICATE, CommandLine, DATA_FOLDER, certificate_stem};
pub use disk::Disk;
pub(crate) use disk::{MEMBER_DISK, NO_POWER_CUTS, NODE_DISK};
pub use dns::{DNS_PROGRAM, DnsControl, DnsRestart, ZoneControl, has_dns_started};
pub use journal_entry::{JournalEntry, ObjectId};
pub(crate) use limit::CPU_PERIOD;
pub use limit::Limit;
pub use nodes::{EvictionLimits, LocalVolume, Node, NodeControl};
pub use object_store::ObjectStore;
pub use objects::{ObjectControl, SecretData};
pub use pods::{Deployment, PodControl, PodTracker};
pub use processes::Processes;
pub use programs::{API_SERVER_PROGRAM, GRACE_SECONDS, Program, ProgramControl, StartHook};
pub use shapers::{SHAPER_HAS_DELAYED, SHAPER_IS_LISTENING, ShaperControl, ShaperSettings};
pub use shell::{CommandOutcome, Shell, write_file_script, write_files_script};
pub use start_script::StartScript;
pub use target::{PodImage, TargetControl};

use crate::etcd::Etcd;
use crate::net::Dialer;
use crate::net::pki::Pki;
use crate::record::{Logs, Member, Recorder, StepError, View};
use anyhow::{Context, Result};
use async_trait::async_trait;
use quorate_spec::{Exec, Plan};
use std::sync::Arc;
use std::time::Duration;

/// The parts that every lab has, whatever runs its members. Clones share them.
#[derive(Clone)]
pub struct LabContext {
    pub view: View,
    pub logs: Logs,
    pub recorder: Recorder,
    pub dialer: Dialer,
    pub etcd: Etcd,
    pub pki: Arc<Pki>,
    /// `None` if the lab's members do not run in this machine's Docker.
    pub shapers: Option<Arc<dyn ShaperControl>>,
}

/// One scenario's lab. If a method such as [`Self::nodes`] returns `None`, this lab lacks that capability.
#[async_trait(?Send)]
pub trait Backend {
    fn context(&self) -> &LabContext;

    fn dns(&self) -> Arc<dyn DnsControl>;

    /// Present if the lab itself starts and stops the members' programs.
    fn programs(&self) -> Option<&dyn ProgramControl>;

    /// Present if the members are pods, which a kubelet and the target start again.
    fn pods(&self) -> Option<&dyn PodControl>;

    fn nodes(&self) -> Option<&dyn NodeControl>;

    fn target(&self) -> Option<&dyn TargetControl>;

    /// Returns the disk of a node or, in a lab without nodes, of a member. Fails unless that disk can lose power.
    fn disk_of(&self, owner: &str) -> Result<Box<dyn Disk>>;

    /// Returns the lab's Kubernetes API. Fails if the lab has none, or has none yet.
    fn api(&self) -> Result<Arc<dyn ObjectControl>>;

    /// Whether the API server stores its data in the etcd under test. If so, the API server's errors count as failures
    /// of the system under test.
    fn is_api_under_test(&self) -> bool;

    /// Whether [`Self::shell`] works. False for a cluster that Quorate can reach only through the Kubernetes API.
    fn has_shells(&self) -> bool;

    /// Returns a shell with the fault tools, which sees the member's processes and packets.
    async fn shell(&self, member: &Member) -> Result<Arc<dyn Shell>>;

    /// Returns the `$(name)` values that this lab provides. A value that `text` does not use may be left out.
    async fn values_for(&self, text: &str) -> Result<values::Values>;

    /// Starts the members, or installs the target and asks it for a cluster.
    async fn install(&self, plan: &Plan) -> Result<(), StepError>;

    /// Runs the command of an `exec` step, beside `member` if one is given. The caller has already filled in the step's
    /// `$(name)` values.
    async fn exec(&self, exec: &Exec, plan: &Plan, member: Option<&Member>, limit: Duration) -> Result<CommandOutcome>;

    /// Saves an entry in the clean-up journal, which survives a crash of Quorate. A lab that can be thrown away has no
    /// journal, and does nothing.
    async fn journal(&self, entry: JournalEntry) -> Result<()>;

    /// Fails if a part of the lab that is not under test has stopped working. `stopped_nodes` are the nodes that faults
    /// have turned off on purpose.
    async fn check_health(&self, stopped_nodes: &[String]) -> Result<()>;

    /// Whether the lab outlives this scenario, so that its faults must be healed at the end.
    fn is_reused(&self) -> bool;

    /// Removes the lab, or returns its cluster to the state in which the scenario found it. `healed` is the outcome of
    /// healing the scenario's faults. An error means that the clean-up is incomplete.
    async fn finish(self: Box<Self>, healed: Result<()>) -> Result<()>;

    /// Leaves the lab running, for the user to inspect.
    async fn keep(self: Box<Self>) -> Result<KeptLab>;
}

/// A lab that `--keep` has left running.
pub struct KeptLab {
    /// The value of the label `quorate.run` on its Docker objects.
    pub run: String,
    /// A command that lists its containers or pods.
    pub inspect_command: String,
}

impl dyn Backend + '_ {
    pub fn view(&self) -> &View {
        &self.context().view
    }

    pub fn recorder(&self) -> &Recorder {
        &self.context().recorder
    }

    pub fn dialer(&self) -> &Dialer {
        &self.context().dialer
    }

    pub fn etcd(&self) -> &Etcd {
        &self.context().etcd
    }

    pub fn pki(&self) -> &Pki {
        &self.context().pki
    }

    pub fn require_programs(&self) -> Result<&dyn ProgramControl> {
        self.programs().context("only the containers lab can do this")
    }

    /// Returns the program with this name, in a lab that starts its programs itself.
    pub fn program(&self, name: &str) -> Result<Arc<dyn Program>> {
        self.require_programs()?.program(name)
    }

    pub fn require_pods(&self) -> Result<&dyn PodControl> {
        self.pods().context("this lab has no pods")
    }

    pub fn require_nodes(&self) -> Result<&dyn NodeControl> {
        self.nodes().context("this lab has no nodes")
    }

    pub fn require_target(&self) -> Result<&dyn TargetControl> {
        self.target().context("this lab has no target")
    }
}
