//! The one place that describes every step. A new step does not compile until it has an arm here.

use super::info::{
    AllMeans, ClusterChange, Effect, InBefore, LabValues, Need, Scope, StepImage, StepInfo, StepSecrets, TargetAction,
};
use super::{
    Activation, Bandwidth, Call, ClusterAction, Compact, CorefileChange, Corruption, CpuLimit, Delay, DnsFault, Exec,
    Firewall, Issue, Loss, MemoryLimit, Nodes, Partition, Restore, Route, Stall, Step, StoreFault, Truncation, Txn,
    TxnOperation,
};
use crate::model::{Capability, Condition, Expect, LabKind, ResponseCode};
use crate::value::Selector;

const ONLY_IN_CONTAINERS: Scope = Scope::Forbidden("needs the containers lab");
const TARGET_STARTS_MEMBERS: Need = need_containers(Capability::MemberFlags, "the target starts the members");

impl Step {
    /// Describes the step as it behaves in this kind of lab.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn info(&self, lab: LabKind) -> StepInfo<'_> {
        match self {
            Self::Kill(members) => member_fault(*members, Effect::UntilHealed, Scope::Namespace),
            Self::KillProcess(members)
            | Self::Pause(members)
            | Self::LimitCpu(CpuLimit { members, .. })
            | Self::LimitMemory(MemoryLimit { members, .. })
            | Self::BlockLog(members)
            | Self::IgnoreSyncs(members)
            | Self::DiskErrors(members)
            | Self::ReadOnlyDisk(members)
            | Self::Loss(Loss { members, .. })
            | Self::StallDisk(Stall { members, .. }) => member_fault(*members, Effect::UntilHealed, Scope::InsideNode),
            Self::KillPod(prefix) => {
                StepInfo { in_before: InBefore::Allowed, ..fault(Effect::UntilHealed, Scope::KillPods(prefix)) }
            }
            Self::Stop(name) => {
                StepInfo { in_before: InBefore::Allowed, ..fault(Effect::UntilHealed, Scope::StopDeployment(name)) }
            }

            Self::Partition(choice) => {
                let Partition { members, only, except, .. } = choice.resolve();
                StepInfo {
                    isolates_members: true,
                    other_selectors: Vec::from_iter(only.or(except)),
                    ..member_fault(members, Effect::UntilHealed, Scope::InsideNode)
                }
            }
            Self::ResetConnections(reset) => {
                member_fault(reset.resolve().members, Effect::UntilHealed, Scope::InsideNode)
            }
            Self::Delay(Delay { members, .. }) | Self::Bandwidth(Bandwidth { members, .. }) => StepInfo {
                image: Some(StepImage::TrafficShaper),
                ..member_fault(*members, Effect::UntilHealed, Scope::Forbidden("could not be undone after a crash"))
            },

            Self::Corefile(change) => corefile(change),
            Self::DnsFault(settings) => dns_fault(settings),
            Self::Unpublish(members) => StepInfo {
                needs: vec![need_containers(Capability::OwnDnsZone, "the members' records come from their Service")],
                in_before: InBefore::Allowed,
                ..member_fault(*members, Effect::UntilHealed, ONLY_IN_CONTAINERS)
            },

            Self::Certificate(issue) => certificate(issue),
            Self::Trust(change) => StepInfo {
                needs: vec![need_containers(Capability::MemberFiles, "the members' CAs are in the target's Secrets")],
                in_before: InBefore::SetsUpMembers,
                ..settings_change(change.members, ONLY_IN_CONTAINERS)
            },

            Self::Configure(change) => StepInfo {
                waits_for_members: true,
                needs: vec![TARGET_STARTS_MEMBERS],
                image: Some(StepImage::Configured(change)),
                in_before: InBefore::SetsUpMembers,
                lab_values: LabValues::PerMember,
                ..settings_change(Some(change.members), ONLY_IN_CONTAINERS)
            },
            Self::Restart(members) => StepInfo {
                all_means: all_for_restart(lab),
                waits_for_members: true,
                ..member_fault(*members, Effect::Brief, Scope::Namespace)
            },
            Self::AddMember(new) => StepInfo {
                targets: new.instead_of,
                cluster_change: ClusterChange::AddsMember,
                needs: vec![TARGET_STARTS_MEMBERS],
                ..fault(Effect::Permanent, ONLY_IN_CONTAINERS)
            },
            Self::Promote(members) => member_fault(*members, Effect::Permanent, Scope::Namespace),
            Self::RemoveMember(members) => StepInfo {
                cluster_change: ClusterChange::RemovesMembers,
                ..member_fault(*members, Effect::Permanent, Scope::Namespace)
            },
            Self::UpdateMember(update) => {
                StepInfo { lab_values: LabValues::PerMember, ..settings_change(Some(update.members), Scope::Namespace) }
            }
            Self::MoveLeader(members) => StepInfo {
                why_ineffective: (*members == Selector::Leader)
                    .then_some("the leader already leads; move the leadership to a `follower`"),
                ..member_fault(*members, Effect::Brief, Scope::Namespace)
            },
            Self::ForceNewCluster(member) => StepInfo {
                all_means: AllMeans::EveryMember,
                waits_for_members: true,
                cluster_change: ClusterChange::RemovesMembers,
                needs: vec![TARGET_STARTS_MEMBERS],
                ..member_fault(*member, Effect::Permanent, ONLY_IN_CONTAINERS)
            },

            Self::Wipe(members)
            | Self::Corrupt(Corruption { members, .. })
            | Self::Truncate(Truncation { members, .. })
            | Self::TearWal(members) => {
                // Where a target runs etcd, repairing the member is the target's job, and `heal` has nothing to undo.
                let effect = if lab.can(Capability::Target) { Effect::Brief } else { Effect::UntilHealed };
                StepInfo { all_means: all_for_restart(lab), ..member_fault(*members, effect, Scope::InsideNode) }
            }
            Self::FillDisk(fill) => StepInfo {
                needs: vec![need_containers(Capability::OwnDisk, "a member's volume shares the host's disk")],
                in_before: InBefore::Allowed,
                ..member_fault(fill.resolve().members, Effect::UntilHealed, ONLY_IN_CONTAINERS)
            },
            Self::Snapshot(_) => {
                StepInfo { only_reads: true, ..action(Effect::Permanent, Scope::Target(TargetAction::Backup)) }
            }
            Self::Restore(choice) => restore(&choice.resolve()),

            Self::Scale(size) => StepInfo {
                waits_for_members: true,
                cluster_change: ClusterChange::ScalesTo(*size),
                ..through_target(TargetAction::Scale)
            },
            Self::Upgrade(version) => StepInfo {
                waits_for_members: true,
                cluster_change: ClusterChange::UpgradesTo(version),
                image: Some(StepImage::Etcd(version)),
                ..through_target(TargetAction::Upgrade)
            },
            Self::Release(_) => StepInfo {
                waits_for_members: true,
                cluster_change: ClusterChange::Unknown,
                ..through_target(TargetAction::Release)
            },
            Self::Certificates(rotation) => StepInfo {
                waits_for_members: true,
                in_before: if rotation.reload { InBefore::NeedsRunningMembers } else { InBefore::SetsUpMembers },
                ..through_target(TargetAction::Certificates { reload: rotation.reload })
            },
            Self::Operator(how) => {
                StepInfo { needs: vec![need(Capability::Target)], ..fault(Effect::UntilHealed, Scope::Operator(*how)) }
            }
            Self::Cluster(action) => cluster(*action),
            Self::KillJoiner(_) => {
                StepInfo { needs: vec![need(Capability::Target)], ..fault(Effect::Brief, Scope::InsideNode) }
            }
            Self::S3Backup(_) => StepInfo {
                only_reads: true,
                ..with_store(action(Effect::Permanent, Scope::Target(TargetAction::S3Backup)))
            },
            Self::ObjectStore(StoreFault::Hung) => with_store(fault(Effect::UntilHealed, Scope::InsideNode)),
            Self::ObjectStore(StoreFault::Down | StoreFault::Full) => {
                with_store(fault(Effect::UntilHealed, Scope::Namespace))
            }

            Self::Put(put) => call(&put.route),
            Self::Overwrite(_) => action(Effect::Permanent, Scope::Namespace),
            Self::Get(get) => StepInfo { effect: Effect::None, only_reads: true, ..call(&get.route) },
            Self::Del(del) => call(&del.route),
            Self::Txn(txn) => transaction(txn),
            Self::Watch(watch) => StepInfo { only_reads: true, ..call(&watch.route) },
            Self::Lease(lease) => StepInfo { measure: lease.request.measure.as_deref(), ..call(&lease.route) },
            Self::Revoke(revoke) => call(&revoke.route),
            Self::Lock(lock) => call(&lock.route),
            Self::Campaign(campaign) => call(&campaign.route),
            Self::Unlock(give_up) | Self::Resign(give_up) => call(&give_up.route),
            Self::Compact(compact) => compaction(compact),
            Self::Defragment(defragment) => StepInfo { effect: Effect::Brief, ..call(&defragment.route) },
            Self::Disarm(disarm) => call(&disarm.route),
            Self::Auth(auth) => call(&auth.route),

            Self::Exec(command) => exec(command),
            Self::Apiserver(server) => {
                let why = "an API server must be applied as a pod, with the image `$(image.apiserver)`";
                StepInfo {
                    needs: vec![need_containers(Capability::OwnApiServer, why)],
                    image: Some(StepImage::ApiServer(server)),
                    in_before: InBefore::Allowed,
                    lab_values: LabValues::Cluster,
                    ..action(Effect::Permanent, ONLY_IN_CONTAINERS)
                }
            }

            Self::RestartNode(members) => node_fault(Some(*members), Effect::Brief, Scope::NodePower),
            Self::PowerCut(members) => member_fault(*members, Effect::Brief, Scope::NodePower),
            Self::StopNode(members) => node_fault(Some(*members), Effect::UntilHealed, Scope::NodePower),
            Self::LoseNode(members) => {
                let scope = Scope::Forbidden("deletes a node and its volumes, which could not be undone");
                node_fault(Some(*members), Effect::UntilHealed, scope)
            }
            Self::CutNode(members) => StepInfo {
                isolates_members: true,
                ..node_fault(Some(*members), Effect::UntilHealed, Scope::NodePackets)
            },
            Self::RollNodes(how) => node_fault(None, Effect::Brief, Scope::RollNodes(*how)),
            Self::Drain(drain) => node_fault(Some(drain.resolve().members), Effect::UntilHealed, Scope::Drain),
            Self::Taint(taint) => {
                StepInfo { in_before: InBefore::Allowed, ..node_fault(None, Effect::UntilHealed, Scope::Taint(taint)) }
            }
            Self::Firewall(settings) => firewall(settings),
            Self::Withdraw(manifest) => StepInfo {
                needs: vec![need(Capability::KubeApi)],
                in_before: InBefore::Allowed,
                lab_values: LabValues::Cluster,
                secrets: StepSecrets::Manifest(manifest),
                ..fault(Effect::UntilHealed, Scope::Withdraw(manifest))
            },
            Self::Apply(manifest) => object_change(Scope::Apply(manifest), StepSecrets::Manifest(manifest)),
            Self::Patch(patch) => object_change(Scope::Patch(patch), StepSecrets::Patch(patch)),
            Self::Delete(manifest) => object_change(Scope::Delete(manifest), StepSecrets::Manifest(manifest)),
            Self::Run(command) => StepInfo {
                cluster_change: ClusterChange::Unknown,
                needs: vec![need(Capability::KubeApi)],
                in_before: InBefore::Allowed,
                lab_values: LabValues::Cluster,
                ..action(Effect::Permanent, Scope::HostProgram(command))
            },

            Self::Wait(span) => StepInfo {
                only_reads: true,
                why_ineffective: span.0.is_zero().then_some("`wait: 0s` does nothing; give it some time, or remove it"),
                in_before: InBefore::Allowed,
                ..action(Effect::Wait, Scope::Namespace)
            },
            Self::Heal(which) => {
                StepInfo { in_before: InBefore::Allowed, ..action(Effect::Heal(*which), Scope::Namespace) }
            }
            Self::Expect(expect) => expectation(expect),
        }
    }
}

/// A step that is not a fault. The other constructors start from this one.
fn action(effect: Effect, scope: Scope<'_>) -> StepInfo<'_> {
    StepInfo {
        targets: None,
        other_selectors: Vec::new(),
        all_means: AllMeans::Running,
        route: None,
        measure: None,
        is_fault: false,
        effect,
        only_reads: false,
        waits_for_members: false,
        isolates_members: false,
        cluster_change: ClusterChange::None,
        why_ineffective: None,
        scope,
        needs: Vec::new(),
        uses_api_server: false,
        image: None,
        in_before: InBefore::NeedsRunningMembers,
        lab_values: LabValues::None,
        secrets: StepSecrets::None,
    }
}

/// A fault that selects no members.
fn fault(effect: Effect, scope: Scope<'_>) -> StepInfo<'_> {
    StepInfo { is_fault: true, ..action(effect, scope) }
}

fn member_fault(members: Selector, effect: Effect, scope: Scope<'_>) -> StepInfo<'_> {
    StepInfo { targets: Some(members), ..fault(effect, scope) }
}

/// A fault of nodes. With `members`, it acts on the nodes that those members run on.
fn node_fault(members: Option<Selector>, effect: Effect, scope: Scope<'_>) -> StepInfo<'_> {
    StepInfo { targets: members, needs: vec![need(Capability::Nodes)], ..fault(effect, scope) }
}

/// A change of members' settings or files, which also applies to members that are down.
fn settings_change(members: Option<Selector>, scope: Scope<'_>) -> StepInfo<'_> {
    StepInfo { targets: members, all_means: AllMeans::EveryMember, ..fault(Effect::Permanent, scope) }
}

fn through_target(action: TargetAction) -> StepInfo<'static> {
    StepInfo { needs: vec![need(Capability::Target)], ..fault(Effect::Permanent, Scope::Target(action)) }
}

fn cluster(action: ClusterAction) -> StepInfo<'static> {
    match action {
        ClusterAction::Delete | ClusterAction::Destroy => through_target(TargetAction::Delete),
        ClusterAction::Restart => {
            StepInfo { needs: vec![need(Capability::Target)], ..fault(Effect::Brief, Scope::Namespace) }
        }
        ClusterAction::Stop => through_target(TargetAction::Stop),
        ClusterAction::Start => StepInfo { waits_for_members: true, ..through_target(TargetAction::Start) },
        ClusterAction::Recreate => StepInfo { waits_for_members: true, ..through_target(TargetAction::Recreate) },
        ClusterAction::Restore => {
            StepInfo { waits_for_members: true, ..with_store(through_target(TargetAction::S3Restore)) }
        }
    }
}

/// Adds the need for the lab's S3 store to a step.
fn with_store(step: StepInfo<'_>) -> StepInfo<'_> {
    StepInfo { needs: vec![need(Capability::Target)], image: Some(StepImage::ObjectStore), ..step }
}

fn object_change<'a>(scope: Scope<'a>, secrets: StepSecrets<'a>) -> StepInfo<'a> {
    StepInfo {
        cluster_change: ClusterChange::Unknown,
        uses_api_server: true,
        in_before: InBefore::Allowed,
        lab_values: LabValues::Cluster,
        secrets,
        ..action(Effect::Permanent, scope)
    }
}

fn call(route: &Route) -> StepInfo<'_> {
    // A call that may be abandoned only adds load, so no later step can depend on its result.
    let effect = if route.give_up_after.is_some() { Effect::Brief } else { Effect::Permanent };
    StepInfo {
        other_selectors: Vec::from_iter(route.via),
        route: Some(route),
        secrets: StepSecrets::Keys(&["user", "password"]),
        ..action(effect, Scope::Namespace)
    }
}

/// Whether the call expects an error or saves its revision. Such a call has a purpose even if it changes nothing.
fn uses_reply(route: &Route) -> bool {
    route.error.is_some() || route.save.is_some()
}

fn transaction(txn: &Call<Txn>) -> StepInfo<'_> {
    let Txn { when, then, otherwise, .. } = &txn.request;
    let why_ineffective = if when.is_empty() && !otherwise.is_empty() {
        Some("with no `if`, the `else` of a transaction never runs; add an `if`")
    } else if when.is_empty() && then.is_empty() && !uses_reply(&txn.route) {
        Some("this transaction compares and writes nothing; add `if` or `then`")
    } else {
        None
    };
    StepInfo {
        only_reads: txn.request.all_operations().iter().all(|operation| matches!(operation, TxnOperation::Get(_))),
        why_ineffective,
        ..call(&txn.route)
    }
}

fn compaction(compact: &Call<Compact>) -> StepInfo<'_> {
    let does_nothing = compact.request.revision.parse() == Ok(0_u32) && !uses_reply(&compact.route);
    StepInfo {
        why_ineffective: does_nothing.then_some("revisions start at 1, so there is nothing to compact at 0"),
        ..call(&compact.route)
    }
}

/// Returns which members the selector `all` picks in a step that restarts members.
fn all_for_restart(lab: LabKind) -> AllMeans {
    if lab.can(Capability::RestartsMembers) { AllMeans::Running } else { AllMeans::RunningOrExited }
}

fn lab_values_for(members: Option<Selector>) -> LabValues {
    if members.is_some() { LabValues::PerMember } else { LabValues::Cluster }
}

fn corefile(change: &CorefileChange) -> StepInfo<'_> {
    let does_nothing = change.replace.is_some() && change.replace == change.with && change.then == Activation::Reload;
    StepInfo {
        why_ineffective: does_nothing
            .then_some("`replace` and `with` are the same text, so the Corefile does not change"),
        in_before: InBefore::Allowed,
        lab_values: LabValues::Cluster,
        secrets: StepSecrets::Corefile { new_text: change.text.as_deref() },
        ..fault(Effect::UntilHealed, Scope::Corefile)
    }
}

fn dns_fault(settings: &DnsFault) -> StepInfo<'_> {
    let scope = if settings.code == Some(ResponseCode::Timeout) { Scope::DnsPackets } else { Scope::Corefile };
    StepInfo {
        targets: settings.member,
        in_before: InBefore::Allowed,
        lab_values: lab_values_for(settings.member),
        ..fault(Effect::UntilHealed, scope)
    }
}

fn certificate(issue: &Issue) -> StepInfo<'_> {
    let mut needs = Vec::new();
    if issue.secret.is_some() {
        needs.push(need_for_key(Capability::KubeApi, "secret"));
    }
    if issue.members.is_some() {
        needs.push(need_containers(
            Capability::MemberFiles,
            "a certificate must be written to a `secret` instead of to `members`",
        ));
    }
    StepInfo {
        effect: if issue.lasting { Effect::Permanent } else { Effect::UntilHealed },
        needs,
        in_before: InBefore::SetsUpMembers,
        lab_values: lab_values_for(issue.members),
        ..settings_change(issue.members, Scope::Namespace)
    }
}

fn restore(settings: &Restore) -> StepInfo<'static> {
    let mut needs = Vec::new();
    if !settings.flags.is_empty() {
        needs.push(need_containers(Capability::MemberFlags, "the target chooses the `flags`"));
    }
    StepInfo {
        waits_for_members: true,
        cluster_change: ClusterChange::Unknown,
        needs,
        lab_values: LabValues::PerMember,
        ..fault(Effect::Permanent, Scope::Target(TargetAction::Restore))
    }
}

fn exec(command: &Exec) -> StepInfo<'_> {
    let mut needs = Vec::new();
    if command.node.is_some() {
        needs.push(need_for_key(Capability::Nodes, "node"));
    }
    if !command.secrets.is_empty() {
        needs.push(need_for_key(Capability::KubeApi, "secrets"));
    }
    if command.on.is_some() {
        let why = "a command runs in a pod of its own, so it takes `node` instead of `on`";
        needs.push(need_containers(Capability::MemberFiles, why));
    }
    StepInfo {
        other_selectors: Vec::from_iter(command.on),
        cluster_change: ClusterChange::Unknown,
        needs,
        image: Some(StepImage::Exec(command)),
        in_before: InBefore::Allowed,
        lab_values: lab_values_for(command.on),
        ..action(Effect::Permanent, Scope::Exec(command))
    }
}

fn firewall(settings: &Firewall) -> StepInfo<'_> {
    let scope = match settings.nodes {
        Nodes::Workers => Scope::NodePackets,
        Nodes::All | Nodes::ControlPlane => {
            Scope::Forbidden("drops packets of the control plane, without which nothing could be undone")
        }
    };
    StepInfo { in_before: InBefore::Allowed, ..node_fault(None, Effect::UntilHealed, scope) }
}

fn expectation(expect: &Expect) -> StepInfo<'_> {
    let conditions = expect.conditions();
    let need_of = |condition: &Condition| Some(need_for_key(condition.capability()?, condition.kind().name()));
    let needs_members = conditions.iter().any(Condition::needs_running_members);
    StepInfo {
        other_selectors: conditions.iter().filter_map(Condition::selector).collect(),
        measure: expect.measure.as_deref(),
        only_reads: true,
        needs: conditions.iter().filter_map(need_of).collect(),
        uses_api_server: expect.object.is_some() || expect.apiserver.is_some(),
        in_before: if needs_members { InBefore::NeedsRunningMembers } else { InBefore::Allowed },
        secrets: StepSecrets::Keys(&["data", "stringData"]),
        ..action(Effect::None, Scope::Namespace)
    }
}

fn need(capability: Capability) -> Need {
    Need { capability, key: None, why_not_on_kubernetes: None }
}

fn need_for_key(capability: Capability, key: &'static str) -> Need {
    Need { key: Some(key), ..need(capability) }
}

/// A need that only the containers lab meets.
const fn need_containers(capability: Capability, why_not_on_kubernetes: &'static str) -> Need {
    Need { capability, key: None, why_not_on_kubernetes: Some(why_not_on_kubernetes) }
}
