//! The facts about a step that validation, the labs, the runner and the shrinker need.

use super::{ApiServer, Configuration, Exec, Heal, Manifest, OperatorFault, Patch, Route, Shutdown, Taint};
use crate::model::Capability;
use crate::value::Selector;

/// What [`Step::info`](super::Step::info) returns.
#[derive(Clone, Debug)]
pub struct StepInfo<'a> {
    /// The members that the step acts on. In later steps, the selector `last` refers to these members.
    pub targets: Option<Selector>,
    /// Selectors that only say where to call or look, such as a call's `via`. They do not change `last`.
    pub other_selectors: Vec<Selector>,
    pub all_means: AllMeans,
    /// How the call is made, if the step is a call to etcd.
    pub route: Option<&'a Route>,
    /// The name under which the step records a measure.
    pub measure: Option<&'a str>,

    /// Whether the step breaks or changes the cluster or its environment. Calls, commands and manifests are not faults,
    /// because scenarios mostly use them to prepare or check something.
    pub is_fault: bool,
    pub effect: Effect,
    /// Whether the step leaves the cluster and its data unchanged.
    pub only_reads: bool,
    /// Whether the step restarts or replaces members, and ends only when they serve again.
    pub waits_for_members: bool,
    /// Whether the step can cut a running member off from its peers.
    pub isolates_members: bool,
    pub cluster_change: ClusterChange<'a>,
    /// If the step's own settings make it do nothing, as in `wait: 0s`: the message for the user.
    pub why_ineffective: Option<&'static str>,
    pub scope: Scope<'a>,

    /// What the lab must be able to do.
    pub needs: Vec<Need>,
    /// Whether the step talks to a Kubernetes API server. In the containers lab, an `apiserver` step must start one
    /// first.
    pub uses_api_server: bool,
    /// An image that the step needs in addition to those of the lab.
    pub image: Option<StepImage<'a>>,
    pub in_before: InBefore,
    pub lab_values: LabValues,
    pub secrets: StepSecrets<'a>,
}

impl<'a> StepInfo<'a> {
    /// Returns every selector in the step.
    pub fn selectors(&self) -> impl Iterator<Item = Selector> {
        self.targets.into_iter().chain(self.other_selectors.iter().copied())
    }

    /// Returns the manifest whose objects the step creates or deletes.
    pub fn manifest(&self) -> Option<&'a Manifest> {
        let (Scope::Apply(manifest) | Scope::Delete(manifest) | Scope::Withdraw(manifest)) = self.scope else {
            return None;
        };
        Some(manifest)
    }
}

/// Which members a step acts on if its `targets` is `all`. If no member runs, `all` is always every member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllMeans {
    EveryMember,
    Running,
    /// The running members, and those that have exited by themselves, because the step starts members again. A member
    /// that an open fault keeps down is left out.
    RunningOrExited,
}

/// How long the step's effect lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The step only checks something.
    None,
    /// The step only lets time pass.
    Wait,
    /// The step undoes open faults.
    Heal(Heal),
    /// The effect ends by itself, and `heal` has nothing to undo.
    Brief,
    /// The step opens a fault, which is the one that a following `heal: last` closes.
    UntilHealed,
    /// The effect stays, and later steps may depend on it.
    Permanent,
}

/// How the step changes the cluster's size or its release of etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterChange<'a> {
    None,
    ScalesTo(usize),
    UpgradesTo(&'a str),
    AddsMember,
    RemovesMembers,
    /// The step may change the size or the release, in a way that cannot be read from the scenario.
    Unknown,
}

/// What the step touches on Kubernetes. In a user's cluster, the scope decides which command-line flag must allow the
/// step.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// Only the scenario's own pods, Secrets and etcd.
    Namespace,

    /// Changes the Corefile, and may restart CoreDNS.
    Corefile,
    /// Drops DNS queries, from inside a node.
    DnsPackets,
    /// Scales the Deployment of this name to zero.
    StopDeployment(&'a str),
    /// Kills the pods whose names start with this prefix.
    KillPods(&'a str),
    /// Kills or stops the target's operator.
    Operator(OperatorFault),

    /// Cordons the members' nodes, and evicts pods.
    Drain,
    /// Drains and restarts every worker.
    RollNodes(Shutdown),
    Taint(&'a Taint),
    /// Stops or restarts the members' nodes.
    NodePower,
    /// Drops packets of whole worker nodes.
    NodePackets,
    /// Acts on the members' processes, packets or files, through a shell on their nodes.
    InsideNode,

    /// Creates or updates the manifest's objects.
    Apply(&'a Manifest),
    /// Deletes the manifest's objects.
    Delete(&'a Manifest),
    /// Deletes the manifest's objects, and creates them again on `heal`.
    Withdraw(&'a Manifest),
    Patch(&'a Patch),
    /// Runs this command line on the user's machine.
    HostProgram(&'a [String]),
    /// Runs a command in a pod of its own.
    Exec(&'a Exec),
    /// Runs the steps that the target file gives for this action.
    Target(TargetAction),

    /// Never allowed in a user's cluster. The text is the reason, worded to follow the step's key, as in
    /// "`delay` could not be undone after a crash".
    Forbidden(&'static str),
}

/// Something that a target file says how to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetAction {
    Scale,
    Upgrade,
    /// Runs `install` and `create` again, for another release of the target.
    Release,
    Backup,
    Restore,
    Delete,
    Stop,
    Start,
    /// Runs `delete`, and then `create`.
    Recreate,
    S3Backup,
    S3Restore,
    /// Replaces the certificates, and runs `certificates.reload` if `reload` is true.
    Certificates {
        reload: bool,
    },
}

/// A capability that a step needs, with what to tell the user if the lab lacks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    pub capability: Capability,
    /// The key inside the step that causes the need. `None` if the step as a whole does.
    pub key: Option<&'static str>,
    /// If only the containers lab has the capability: why Kubernetes does not.
    pub why_not_on_kubernetes: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub enum StepImage<'a> {
    /// The `version` or `image` that `configure` names, if it names one.
    Configured(&'a Configuration),
    /// This release of etcd.
    Etcd(&'a str),
    Exec(&'a Exec),
    ApiServer(&'a ApiServer),
    /// The image with the agent that delays and throttles packets.
    TrafficShaper,
    /// The image of the S3 store. A step that names this image needs the store to be running.
    ObjectStore,
}

/// Whether the step can be listed in `before`, which runs before the members start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InBefore {
    NeedsRunningMembers,
    Allowed,
    /// Allowed. In `before`, the step is not a fault, because it only chooses the members' initial settings or
    /// certificates.
    SetsUpMembers,
}

/// Some values are known only once the lab runs. This says which of those values are substituted into the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabValues {
    None,
    /// Values of the whole cluster, such as `$(endpoints)`.
    Cluster,
    /// Values of the whole cluster, and of each member that the step runs for, such as `$(member.name)`.
    PerMember,
}

/// The parts of the step that reports must not show. Private keys and known passwords are redacted from every step.
#[derive(Clone, Copy, Debug)]
pub enum StepSecrets<'a> {
    None,
    /// The values of these keys, at any depth.
    Keys(&'static [&'static str]),
    /// Every text in the step is part of a Corefile, and may hold credentials. `new_text` is a whole new Corefile.
    Corefile {
        new_text: Option<&'a str>,
    },
    /// The manifest's content, if it has a Secret.
    Manifest(&'a Manifest),
    /// The patch's content, if it patches a Secret.
    Patch(&'a Patch),
}
