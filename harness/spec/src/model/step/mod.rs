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
mod txn;

pub use {
    call::*, certificate::*, dns::*, info::*, kubernetes::*, member::*, network::*, program::*, target::*, txn::*,
};

use crate::model::Expect;
use crate::value::{Selector, Span};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Step {
    /// Sends SIGKILL. In `containers` the member stays down until `heal`. On Kubernetes its pod is deleted too.
    Kill(Selector),
    /// Sends SIGKILL and leaves the pod in place, so that the kubelet restarts the container.
    KillProcess(Selector),
    /// Sends SIGSTOP. The member stays paused until `heal`.
    Pause(Selector),
    /// Like `kill`, for other pods whose names start with this prefix, such as `etcd-operator`.
    KillPod(String),
    /// Shuts down `coredns`, `apiserver` or the Deployment of this name, until `heal`.
    Stop(String),
    /// Lowers the CPU limit of the members' containers, until `heal`.
    LimitCpu(CpuLimit),
    /// Lowers the memory limit of the members' containers, until `heal`.
    LimitMemory(MemoryLimit),
    /// Makes every write to the members' logs wait until `heal`, as when nobody reads their pipe and it is full.
    BlockLog(Selector),

    /// Drops packets between members, until `heal`.
    Partition(PartitionChoice),
    /// Resets each of the members' open TCP connections when it is next used, until `heal`. New connections work.
    ResetConnections(ResetChoice),
    /// Drops a percentage of the members' packets at random, until `heal`.
    Loss(Loss),
    /// Delays the packets that the members send, until `heal`.
    Delay(Delay),
    /// Limits the bytes that the members send per second, until `heal`.
    Bandwidth(Bandwidth),

    /// Replaces or edits the Corefile, until `heal`.
    Corefile(CorefileChange),
    /// Makes CoreDNS return an error or false answers for a name, until `heal`.
    DnsFault(DnsFault),
    /// Removes the members' records from the DNS zone, until `heal`. Unlike `dns-fault`, it does not empty CoreDNS's
    /// cache.
    Unpublish(Selector),

    /// Issues a certificate, and stores it in the members' files, in a file for clients, or in a Secret.
    Certificate(Box<Issue>),
    /// Replaces the file of trusted CAs. It does not restart any member.
    Trust(TrustChange),

    /// Permanently changes the members' flags, version or TLS mode, and restarts them one at a time.
    Configure(Configuration),
    /// Restarts the members gracefully, one at a time. Each must serve again before the next is restarted.
    Restart(Selector),
    /// Adds a member to the cluster, and starts it with no data. The new member becomes `last`.
    AddMember(NewMember),
    /// Promotes a learner to a voting member, once it has caught up.
    Promote(Selector),
    /// Changes the members' peer URLs in etcd's member list.
    UpdateMember(MemberUpdate),
    /// Removes the members from the cluster. In `containers` they are then stopped permanently.
    RemoveMember(Selector),
    /// Transfers the leadership to this member.
    MoveLeader(Selector),
    /// Kills the other members for good, heals every fault, and restarts this member with `--force-new-cluster`.
    ForceNewCluster(Selector),

    /// Kills members, deletes their data, and lets them start again.
    Wipe(Selector),
    /// Kills members, damages their data, and lets them start again.
    Corrupt(Corruption),
    /// Fills the members' disks, until `heal`. It needs `etcd.disk`.
    FillDisk(FillChoice),
    /// Delays every fsync of the members, until `heal`.
    StallDisk(Stall),
    /// Makes every fsync of the members succeed without syncing, until `heal`. A `power-cut` then loses those writes.
    IgnoreSyncs(Selector),
    /// Makes every change to the members' files fail with an I/O error, until `heal`.
    DiskErrors(Selector),
    /// Makes every change to the members' files fail as on a read-only file system, until `heal`.
    ReadOnlyDisk(Selector),
    /// Kills members, cuts the end off one of their files, and lets them start again.
    Truncate(Truncation),
    /// Kills members, zeroes a sector near the end of their write-ahead logs, and lets them start again.
    TearWal(Selector),
    /// Saves a snapshot of the leader under this name, or on Kubernetes runs the target's `backup`. The workload is
    /// paused meanwhile.
    Snapshot(String),
    /// Restores the whole cluster from a snapshot. From then on, the data checks expect exactly the snapshot's data.
    Restore(RestoreChoice),

    /// Asks the target to resize the cluster to this many members.
    Scale(#[schemars(range(min = 1, max = 7))] usize),
    /// Asks the target to run this release of etcd.
    Upgrade(String),
    /// Installs this release of the target itself over the installed release.
    Release(Release),
    /// Puts new certificates in all of the target's `certificates.secrets`.
    Certificates(Rotation),
    /// Kills or stops the target's operator.
    Operator(OperatorFault),
    /// Deletes, stops, starts or replaces the whole cluster.
    Cluster(ClusterAction),
    /// Waits for a new member's pod, and sends SIGKILL to its etcd as soon as that has opened its database.
    KillJoiner(KillJoiner),
    /// Has the target save a backup to the lab's S3 store, and checks the outcome that the target reports.
    S3Backup(S3Backup),
    /// Breaks the lab's S3 store, until `heal`.
    ObjectStore(StoreFault),

    /// Writes a key.
    Put(Box<Call<Put>>),
    /// Overwrites a key at a steady rate, until twice the database's size has been written. That happens only if
    /// something compacts the history.
    Overwrite(Overwrite),
    /// Reads keys, and checks their value or their number.
    Get(Box<Call<Get>>),
    /// Deletes keys.
    Del(Call<Delete>),
    /// Runs a transaction.
    Txn(Call<Txn>),
    /// Opens a named watch, which a later `expect` can check.
    Watch(Call<Watch>),
    /// Grants a named lease, which later `put`, `revoke` and `expect` steps can refer to.
    Lease(Call<Lease>),
    /// Revokes a named lease.
    Revoke(Call<Revoke>),
    /// Takes a lock with a lease, or expects to wait for it.
    Lock(Call<Lock>),
    /// Releases a lock that an earlier step took.
    Unlock(Call<GiveUp>),
    /// Wins an election with a lease, or expects to wait for its turn.
    Campaign(Call<Campaign>),
    /// Resigns from an election that an earlier step won.
    Resign(Call<GiveUp>),
    /// Compacts, and waits until the old revisions have been removed.
    Compact(Call<Compact>),
    /// Defragments a member's database.
    Defragment(Call<Defragment>),
    /// Clears a raised alarm.
    Disarm(Call<Disarm>),
    /// Adds users, and turns authentication on or off. Quorate's own client certificate gets the role `root`.
    Auth(Call<Auth>),

    /// Runs a command inside the lab, and waits for it to exit.
    Exec(Box<Exec>),
    /// Starts or restarts a kube-apiserver that stores its data in the cluster. `apply`, `patch` and `delete` then use
    /// that server.
    Apiserver(ApiServer),

    /// Shuts down the member's node gracefully, and starts it again. An `expect` runs while the node boots. Other steps
    /// wait for the node.
    RestartNode(Selector),
    /// Cuts the power of the member, or on Kubernetes of its node, and starts it again. Unsynced writes are lost.
    PowerCut(Selector),
    /// Kills the member's node, until `heal`.
    StopNode(Selector),
    /// Kills the member's node, and deletes the node with its pods. `heal` deletes the node's volumes and
    /// their claims, and adds an empty node of the same name.
    LoseNode(Selector),
    /// Drops every packet to and from the member's node, until `heal`.
    CutNode(Selector),
    /// Cordons, drains, restarts and uncordons each worker in turn. It respects PodDisruptionBudgets.
    RollNodes(Shutdown),
    /// Cordons the member's node until `heal`, and evicts its pods. It respects PodDisruptionBudgets.
    Drain(DrainChoice),
    /// Taints nodes, until `heal`.
    Taint(Taint),
    /// Blocks connections to a TCP port on the selected nodes, until `heal`. Connections from those nodes' own IP
    /// addresses still work.
    Firewall(Firewall),
    /// Deletes objects, such as a RoleBinding or a PodDisruptionBudget, until `heal`.
    Withdraw(Manifest),
    /// Applies a manifest: a file, or one object written inline.
    Apply(Manifest),
    /// Applies a JSON merge patch to an object.
    Patch(Patch),
    /// Deletes a manifest's objects, and waits until they are gone. An object needs only its kind and name.
    Delete(Manifest),
    /// Runs a program on this machine, with `KUBECONFIG` set and the lab's `kubectl` on its `PATH`.
    Run(Vec<String>),

    /// Waits for this long.
    Wait(Span),
    /// Undoes faults, starting with the latest.
    Heal(Heal),
    /// Checks conditions, such as that the cluster has a quorum.
    Expect(Box<Expect>),
}

/// The part of a step that can name a file. Loading replaces the name with the file's content.
pub(crate) enum StepFile<'a> {
    ToApply(&'a mut Manifest),
    ToDelete(&'a mut Manifest),
    Corefile(&'a mut CorefileChange),
}

impl<'a> StepFile<'a> {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn of(step: &'a mut Step) -> Option<Self> {
        match step {
            Step::Apply(manifest) => Some(Self::ToApply(manifest)),
            Step::Delete(manifest) | Step::Withdraw(manifest) => Some(Self::ToDelete(manifest)),
            Step::Corefile(change) => Some(Self::Corefile(change)),
            Step::Kill(_)
            | Step::KillProcess(_)
            | Step::Pause(_)
            | Step::KillPod(_)
            | Step::Stop(_)
            | Step::Partition(_)
            | Step::Loss(_)
            | Step::Delay(_)
            | Step::Bandwidth(_)
            | Step::DnsFault(_)
            | Step::Unpublish(_)
            | Step::Certificate(_)
            | Step::Trust(_)
            | Step::Configure(_)
            | Step::Restart(_)
            | Step::AddMember(_)
            | Step::Promote(_)
            | Step::UpdateMember(_)
            | Step::RemoveMember(_)
            | Step::MoveLeader(_)
            | Step::ForceNewCluster(_)
            | Step::Wipe(_)
            | Step::Corrupt(_)
            | Step::FillDisk(_)
            | Step::StallDisk(_)
            | Step::LimitCpu(_)
            | Step::LimitMemory(_)
            | Step::BlockLog(_)
            | Step::ResetConnections(_)
            | Step::IgnoreSyncs(_)
            | Step::DiskErrors(_)
            | Step::ReadOnlyDisk(_)
            | Step::Truncate(_)
            | Step::TearWal(_)
            | Step::Snapshot(_)
            | Step::Restore(_)
            | Step::Scale(_)
            | Step::Upgrade(_)
            | Step::Release(_)
            | Step::Certificates(_)
            | Step::Operator(_)
            | Step::Cluster(_)
            | Step::KillJoiner(_)
            | Step::S3Backup(_)
            | Step::ObjectStore(_)
            | Step::Overwrite(_)
            | Step::Put(_)
            | Step::Get(_)
            | Step::Del(_)
            | Step::Txn(_)
            | Step::Watch(_)
            | Step::Lease(_)
            | Step::Revoke(_)
            | Step::Lock(_)
            | Step::Unlock(_)
            | Step::Campaign(_)
            | Step::Resign(_)
            | Step::Compact(_)
            | Step::Defragment(_)
            | Step::Disarm(_)
            | Step::Auth(_)
            | Step::Exec(_)
            | Step::Apiserver(_)
            | Step::RestartNode(_)
            | Step::PowerCut(_)
            | Step::StopNode(_)
            | Step::LoseNode(_)
            | Step::CutNode(_)
            | Step::RollNodes(_)
            | Step::Drain(_)
            | Step::Taint(_)
            | Step::Firewall(_)
            | Step::Patch(_)
            | Step::Run(_)
            | Step::Wait(_)
            | Step::Heal(_)
            | Step::Expect(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Heal {
    All,
    /// The latest fault that is not yet healed.
    Last,
}
