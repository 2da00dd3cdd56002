//! The steps of a scenario.

mod call;
mod certificate;
mod describe;
mod dns;
mod info;
mod kubernetes;
mod member;
mod network;
mod program;
mod target;

pub use {call::*, certificate::*, dns::*, info::*, kubernetes::*, member::*, network::*, program::*, target::*};

use crate::model::Expect;
use crate::value::{Selector, Span};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Step {
    /// SIGKILL. In `containers` the member stays down until `heal`. On Kubernetes its pod is deleted too.
    Kill(Selector),
    /// SIGKILL, leaving the pod in place for the kubelet to restart its container.
    KillProcess(Selector),
    /// SIGSTOP, until `heal`.
    Pause(Selector),
    /// Like `kill`, for the pods that are not members and whose names start with this, such as `etcd-operator`.
    KillPod(String),
    /// Shuts down `coredns`, `apiserver` or the Deployment of this name, until `heal`.
    Stop(String),

    /// Drops packets between members, until `heal`.
    Partition(PartitionChoice),
    /// Drops a share of the members' packets, until `heal`.
    Loss(Loss),
    /// Holds back the packets that members send, until `heal`.
    Delay(Delay),
    /// Limits how fast members send, until `heal`.
    Bandwidth(Bandwidth),

    /// Replaces or edits the Corefile, until `heal`.
    Corefile(CorefileChange),
    /// Makes CoreDNS fail or lie about a name, until `heal`.
    DnsFault(DnsFault),
    /// Takes the members' records out of the zone, until `heal`. Unlike `dns-fault`, it leaves caches as they are.
    Unpublish(Selector),

    /// Issues a certificate, and puts it under running members, in a file for clients, or in a Secret.
    Certificate(Box<Issue>),
    /// Replaces the file of trusted CAs. It restarts nothing.
    Trust(TrustChange),

    /// Changes flags, version or TLS for good, and restarts the members one at a time.
    Configure(Configuration),
    /// Shuts members down and starts them again, one at a time, each when the one before serves.
    Restart(Selector),
    /// Adds a member to the membership, and starts it empty. It becomes `last`.
    AddMember(NewMember),
    /// Makes a learner a voter, once it has caught up.
    Promote(Selector),
    /// Changes the peer URL that the membership has for each member.
    UpdateMember(MemberUpdate),
    /// Takes members out of the membership. In `containers` they are then stopped for good.
    RemoveMember(Selector),
    /// Hands the leadership to this member.
    MoveLeader(Selector),

    /// Kills members, deletes their data, and lets them start again.
    Wipe(Selector),
    /// Kills members, damages their data, and lets them start again.
    Corrupt(Corruption),
    /// Takes up the free space on the members' `etcd.disk`, until `heal`.
    FillDisk(FillChoice),
    /// Makes each of the members' fsyncs wait, until `heal`.
    StallDisk(Stall),
    /// Saves a snapshot of the leader, or the target's backup, under this name. The workload holds still meanwhile.
    Snapshot(String),
    /// Replaces the whole cluster with a snapshot. From then on, the data checks expect exactly the snapshot's data.
    Restore(RestoreChoice),

    /// Asks the target for this many members.
    Scale(#[schemars(range(min = 1, max = 7))] usize),
    /// Asks the target for this release of etcd.
    Upgrade(String),
    /// Installs this release of the target itself over the one that is there.
    Release(Release),
    /// Puts new certificates in all of the target's `certificates.secrets`.
    Certificates(Rotation),
    Operator(OperatorFault),
    Cluster(ClusterAction),

    Put(Call<Put>),
    Get(Call<Get>),
    Del(Call<Keys>),
    Txn(Call<Txn>),
    /// Opens a watch, which `expect` can then ask about.
    Watch(Call<Watch>),
    /// Grants a lease, which `put`, `revoke` and `expect` can then name.
    Lease(Call<Lease>),
    Revoke(Call<Revoke>),
    /// Compacts, and waits until the old revisions are really gone.
    Compact(Call<Compact>),
    Defragment(Call<Defragment>),
    /// Clears an alarm that is raised.
    Disarm(Call<Disarm>),
    /// Adds users, and turns authentication on or off. The harness's own certificate gets the role `root`.
    Auth(Call<Auth>),

    /// Runs a program inside the lab, to its end.
    Exec(Box<Exec>),
    /// Starts a kube-apiserver on the members, or starts it afresh. `apply`, `patch` and `delete` then speak to it.
    Apiserver(ApiServer),

    /// Shuts down the member's node and starts it again. Expectations go on while it boots, and other steps wait for it.
    RestartNode(Selector),
    /// Cuts the power of the member's node and starts it again.
    PowerCut(Selector),
    /// Cuts the power of the member's node, until `heal`.
    StopNode(Selector),
    /// Drops every packet to and from the member's node, until `heal`.
    CutNode(Selector),
    /// For each worker in turn: cordon, evict within disruption budgets, restart, uncordon.
    RollNodes(Shutdown),
    /// Cordons the member's node until `heal`, and evicts its pods within disruption budgets.
    Drain(DrainChoice),
    /// Taints nodes, until `heal`.
    Taint(Taint),
    /// Closes a TCP port of nodes to all but themselves, until `heal`.
    Firewall(Firewall),
    /// Deletes objects, such as a RoleBinding or a PodDisruptionBudget, until `heal`.
    Withdraw(Manifest),
    /// Applies a manifest: a file, or one object written in place.
    Apply(Manifest),
    Patch(Patch),
    /// Deletes a manifest's objects, and waits until they are gone. An object needs only its kind and name.
    Delete(Manifest),
    /// Runs a program on this machine, with `KUBECONFIG` set and the lab's `kubectl` on its `PATH`.
    Run(Vec<String>),

    Wait(Span),
    /// Undoes faults, the latest first.
    Heal(Heal),
    Expect(Box<Expect>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Heal {
    All,
    /// The latest fault that is not yet healed.
    Last,
}

impl Step {
    /// The members that the step acts on. They become `last`.
    pub fn targets(&self) -> Option<Selector> {
        match self {
            Self::Kill(members)
            | Self::KillProcess(members)
            | Self::Pause(members)
            | Self::Loss(Loss { members, .. })
            | Self::Delay(Delay { members, .. })
            | Self::Bandwidth(Bandwidth { members, .. })
            | Self::Unpublish(members)
            | Self::Configure(Configuration { members, .. })
            | Self::Restart(members)
            | Self::Promote(members)
            | Self::UpdateMember(MemberUpdate { members, .. })
            | Self::RemoveMember(members)
            | Self::MoveLeader(members)
            | Self::Wipe(members)
            | Self::Corrupt(Corruption { members, .. })
            | Self::StallDisk(Stall { members, .. })
            | Self::RestartNode(members)
            | Self::PowerCut(members)
            | Self::StopNode(members)
            | Self::CutNode(members) => Some(*members),
            Self::Partition(partition) => Some(partition.resolve().members),
            Self::FillDisk(fill) => Some(fill.resolve().members),
            Self::Drain(drain) => Some(drain.resolve().members),
            Self::DnsFault(fault) => fault.member,
            Self::Certificate(issue) => issue.members,
            Self::Trust(trust) => trust.members,
            Self::AddMember(new) => new.instead_of,
            _ => None,
        }
    }

    /// How a scripted call is made, if the step is one.
    pub fn route(&self) -> Option<&Route> {
        match self {
            Self::Put(Call { route, .. })
            | Self::Get(Call { route, .. })
            | Self::Del(Call { route, .. })
            | Self::Txn(Call { route, .. })
            | Self::Watch(Call { route, .. })
            | Self::Lease(Call { route, .. })
            | Self::Revoke(Call { route, .. })
            | Self::Compact(Call { route, .. })
            | Self::Defragment(Call { route, .. })
            | Self::Disarm(Call { route, .. })
            | Self::Auth(Call { route, .. }) => Some(route),
            _ => None,
        }
    }
}
