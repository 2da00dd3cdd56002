//! Hands each kind of step to the code that performs it, with the state that it needs.

use super::calls::{self, Request};
use super::clock::StartTime;
use super::conditions::{self, Inputs};
use super::final_check::FinalCheck;
use super::selection::leader_or_any_member;
use super::step_runner::StepRunner;
use super::steps::{self, members as member_steps, target as target_steps, whole_cluster};
use quorate_lab::faults::{
    Targets, certificate,
    corefile::ChangeCorefile,
    damage::DamageData,
    damage::TailLoss,
    dns_fault, drain,
    drain::Drain,
    fill_disk::FillDisk,
    kill::Kill,
    limits::LimitResource,
    lose_node::LoseNodes,
    node_packets::DropNodePackets,
    node_power::StopNodes,
    object_store::BreakStore,
    packets::DropPackets,
    pause::Pause,
    power_cut::PowerCutMembers,
    restart,
    restart_all::RestartAll,
    shaping::ShapeTraffic,
    snapshot,
    stop::Stop,
    system_calls::{CallChange, ChangeCalls},
    taint::TaintNodes,
    unpublish::Unpublish,
    withdraw::Withdraw,
};
use quorate_lab::{EvictionLimits, Limit, Member, StepError};
use quorate_spec::{Capability, ClusterAction, Heal, Issue, Route, Shutdown, Step, TruncatedFile};

/// `members` are the members that the step's selector chose, and are empty for a step without a selector.
#[deny(clippy::wildcard_enum_match_arm)]
pub(super) async fn perform(
    runner: &mut StepRunner<'_>,
    step: &Step,
    members: &[Member],
    start_time: StartTime,
) -> Result<(), StepError> {
    let StepRunner { cluster, faults, selection, clock, target, clients, expected_down, baseline, has_failed, .. } =
        runner;
    let lab = cluster.lab;
    let backend = lab.backend();
    let targets = || Targets::new(members);
    let change_calls = |change: CallChange| targets().map(|targets| ChangeCalls::new(targets, change));
    if matches!(
        step,
        Step::Snapshot(_)
            | Step::Restore(_)
            | Step::ForceNewCluster(_)
            | Step::Cluster(ClusterAction::Recreate | ClusterAction::Restore)
    ) {
        // These steps close the gate themselves.
        clients.release_changes().await;
    }
    if matches!(step, Step::Restore(_) | Step::Cluster(ClusterAction::Recreate | ClusterAction::Restore)) {
        // An empty cluster after this step says nothing about an earlier `cluster: recreate`.
        clients.first_reader.shutdown().await;
    }
    match step {
        Step::Kill(_) => faults.run(backend, Kill::members(targets()?)).await?,
        Step::KillProcess(_) => faults.run(backend, Kill::processes(targets()?)).await?,
        Step::Pause(_) => faults.run(backend, Pause::new(targets()?)).await?,
        Step::KillPod(prefix) => faults.run(backend, Kill::pods(backend, prefix).await?).await?,
        Step::Stop(name) => faults.run(backend, Stop::new(name)).await?,
        Step::LimitCpu(limit) => faults.run(backend, LimitResource::new(targets()?, Limit::Cpu(limit.to))).await?,
        Step::LimitMemory(limit) => {
            faults.run(backend, LimitResource::new(targets()?, Limit::Memory(limit.to))).await?
        }
        Step::BlockLog(_) => faults.run(backend, change_calls(CallChange::BlockLog)?).await?,

        Step::Partition(choice) => {
            let partition = choice.resolve();
            let others = match partition.only.or(partition.except) {
                Some(selector) => selection.select_others(cluster, selector).await?,
                None => Vec::new(),
            };
            faults.run(backend, DropPackets::partition(targets()?, others, &partition)).await?;
        }
        Step::ResetConnections(reset) => {
            faults.run(backend, DropPackets::reset_connections(targets()?, reset.resolve().from)).await?;
        }
        Step::Loss(loss) => faults.run(backend, DropPackets::loss(targets()?, loss)).await?,
        Step::Delay(delay) => faults.run(backend, ShapeTraffic::delay(targets()?, delay)).await?,
        Step::Bandwidth(limit) => faults.run(backend, ShapeTraffic::bandwidth(targets()?, limit)).await?,

        Step::Corefile(change) => faults.run(backend, ChangeCorefile::new(backend, change).await?).await?,
        Step::DnsFault(fault) => dns_fault::run(backend, faults, members, fault).await?,
        Step::Unpublish(_) => faults.run(backend, Unpublish::new(targets()?)).await?,

        Step::Wipe(_) => faults.run(backend, DamageData::wipe(targets()?)).await?,
        Step::Corrupt(how) => faults.run(backend, DamageData::corrupt(targets()?, how)).await?,
        Step::FillDisk(fill) => {
            let free_bytes = fill.resolve().leave.map_or(0, |size| size.0);
            faults.run(backend, FillDisk::new(targets()?, free_bytes)).await?;
        }
        Step::StallDisk(stall) => faults.run(backend, change_calls(CallChange::DelaySyncs(stall.by.0))?).await?,
        Step::IgnoreSyncs(_) => faults.run(backend, change_calls(CallChange::IgnoreSyncs)?).await?,
        Step::DiskErrors(_) => faults.run(backend, change_calls(CallChange::InputOutputErrors)?).await?,
        Step::ReadOnlyDisk(_) => faults.run(backend, change_calls(CallChange::ReadOnly)?).await?,
        Step::Truncate(truncation) => {
            let loss = match truncation.file {
                TruncatedFile::Wal => TailLoss::TruncateWal,
                TruncatedFile::Snapshot => TailLoss::TruncateSnapshot,
            };
            faults.run(backend, DamageData::lose_tail(targets()?, loss)).await?;
        }
        Step::TearWal(_) => faults.run(backend, DamageData::lose_tail(targets()?, TailLoss::TearWal)).await?,

        Step::RestartNode(_) => faults.run(backend, StopNodes::and_start(targets()?, Shutdown::Graceful)?).await?,
        Step::PowerCut(_) if !cluster.can(Capability::Nodes) => {
            faults.run(backend, PowerCutMembers::new(targets()?)).await?;
        }
        Step::PowerCut(_) => faults.run(backend, StopNodes::and_start(targets()?, Shutdown::PowerCut)?).await?,
        Step::StopNode(_) => faults.run(backend, StopNodes::until_healed(targets()?)?).await?,
        Step::LoseNode(_) => {
            target.lost_members.extend(cluster.member_ids_on_nodes_of(members));
            faults.run(backend, LoseNodes::new(targets()?)?).await?;
        }
        Step::CutNode(_) => faults.run(backend, DropNodePackets::cut(targets()?)?).await?,
        Step::RollNodes(how) => {
            drain::roll_nodes(backend, faults, *how, EvictionLimits::for_plan(cluster.plan, None)).await?
        }
        Step::Drain(choice) => {
            let give_up_after = choice.resolve().give_up_after.map(|span| span.0);
            faults.run(backend, Drain::new(targets()?, EvictionLimits::for_plan(cluster.plan, give_up_after))?).await?;
        }
        Step::Taint(taint) => faults.run(backend, TaintNodes::new(taint)).await?,
        Step::Firewall(firewall) => faults.run(backend, DropNodePackets::firewall(backend, firewall)?).await?,
        Step::Withdraw(manifest) => faults.run(backend, Withdraw::new(manifest)).await?,

        Step::Certificate(issue) => {
            // A certificate that is issued before the members start is part of the set-up, and `heal` does not undo it.
            let lasting = issue.lasting || baseline.is_none();
            certificate::replace(backend, faults, members, &Issue { lasting, ..(**issue).clone() }).await?;
        }
        Step::Trust(change) => certificate::change_trust(backend, members, change).await?,

        Step::Configure(change) => member_steps::configure(lab, faults, members, change).await?,
        Step::Restart(_) => member_steps::restart(cluster, faults, members).await?,
        Step::AddMember(new) => member_steps::add(cluster, faults, selection, new.learner, members.first()).await?,
        Step::Promote(_) => member_steps::promote(cluster, selection, members).await?,
        Step::UpdateMember(update) => member_steps::update(cluster, selection, members, &update.peer_url).await?,
        Step::RemoveMember(_) => member_steps::remove(cluster, faults, selection, members).await?,
        Step::MoveLeader(selector) => member_steps::move_leader(cluster, faults, selection, *selector, members).await?,
        Step::ForceNewCluster(selector) => {
            member_steps::force_new_cluster(cluster, faults, &clients.gate, *selector, members).await?
        }

        Step::Snapshot(name) if cluster.can(Capability::Target) => {
            target_steps::back_up(cluster, faults, target, selection, &clients.gate, name).await?;
        }
        Step::Snapshot(name) => steps::snapshot::save(cluster, faults, selection, &clients.gate, name).await?,
        Step::Restore(choice) if cluster.can(Capability::Target) => {
            target_steps::restore(cluster, faults, target, &clients.gate, &choice.resolve().snapshot).await?;
        }
        Step::Restore(choice) => {
            clients.gate.pause_during(snapshot::restore(backend, faults, &choice.resolve())).await?
        }

        Step::Scale(size) => target_steps::scale(cluster, faults, target, *size).await?,
        Step::Upgrade(version) => target_steps::upgrade(cluster, faults, target, version).await?,
        Step::Release(release) => target_steps::install_release(cluster, faults, target, *release).await?,
        Step::Certificates(rotation) => target_steps::rotate_certificates(cluster, faults, target, rotation).await?,
        Step::Operator(fault) => target_steps::disrupt_operator(lab, faults, target, *fault).await?,
        Step::Cluster(ClusterAction::Delete) => {
            let definition = target.definition()?;
            // This is the last chance to read the data back.
            let workload = clients.stop_workload().await;
            faults.heal_all(backend).await?;
            let final_check = FinalCheck { cluster, target, expected_down, a_step_failed: *has_failed };
            Box::pin(final_check.run(faults, workload)).await?;
            target.cluster_is_deleted = true;
            target_steps::run_install_steps(cluster, faults, &definition.delete).await?;
        }

        Step::Cluster(ClusterAction::Restart) => {
            faults.run(backend, RestartAll::new(Targets::new(&cluster.members())?)).await?;
        }
        Step::Cluster(ClusterAction::Stop) => {
            whole_cluster::remove_members(cluster, faults, &target.definition()?.stop).await?;
        }
        Step::Cluster(ClusterAction::Start) => {
            target_steps::run_install_steps(cluster, faults, &target.definition()?.start).await?;
        }
        Step::Cluster(ClusterAction::Recreate) => {
            let leader = selection.leader(cluster).await?;
            Box::pin(whole_cluster::recreate(cluster, faults, clients, &target.definition()?, &leader)).await?;
        }
        Step::Cluster(ClusterAction::Destroy) => {
            Box::pin(whole_cluster::destroy(cluster, faults, clients, &target.definition()?)).await?;
        }
        Step::Cluster(ClusterAction::Restore) => {
            Box::pin(whole_cluster::restore(cluster, faults, clients, &target.definition()?)).await?;
        }
        Step::KillJoiner(kill) => {
            Box::pin(target_steps::kill_joiner(cluster, faults, selection, target.size, kill.within.0)).await?;
        }
        Step::S3Backup(backup) => {
            let member = leader_or_any_member(cluster, clock.last_non_call_ended).await?;
            Box::pin(whole_cluster::back_up(cluster, clients, &target.definition()?, &member, backup)).await?;
        }
        Step::ObjectStore(fault) => faults.run(backend, BreakStore(*fault)).await?,

        Step::Overwrite(overwrite) => {
            let member = leader_or_any_member(cluster, clock.last_non_call_ended).await?;
            let compacts_every = target.definition().ok().and_then(|target| target.compacts_every);
            Box::pin(steps::overwrite::run(cluster, &member, overwrite, compacts_every)).await?;
        }
        Step::Put(put) => call(runner, Request::Put(&put.request), &put.route).await?,
        Step::Get(get) => call(runner, Request::Get(&get.request), &get.route).await?,
        Step::Del(del) => call(runner, Request::Delete(&del.request), &del.route).await?,
        Step::Txn(txn) => call(runner, Request::Txn(&txn.request), &txn.route).await?,
        Step::Watch(watch) => call(runner, Request::Watch(&watch.request), &watch.route).await?,
        Step::Lease(lease) => call(runner, Request::Lease(&lease.request), &lease.route).await?,
        Step::Revoke(revoke) => call(runner, Request::Revoke(&revoke.request), &revoke.route).await?,
        Step::Lock(lock) => call(runner, Request::Contend(&lock.request, None), &lock.route).await?,
        Step::Campaign(campaign) => {
            let request = Request::Contend(&campaign.request.lock, Some(&campaign.request.value));
            call(runner, request, &campaign.route).await?
        }
        Step::Unlock(give_up) | Step::Resign(give_up) => {
            call(runner, Request::GiveUp(&give_up.request.name), &give_up.route).await?
        }
        Step::Compact(compact) => call(runner, Request::Compact(&compact.request), &compact.route).await?,
        Step::Defragment(defragment) => call(runner, Request::Defragment, &defragment.route).await?,
        Step::Disarm(disarm) => call(runner, Request::Disarm(disarm.request.alarm), &disarm.route).await?,
        Step::Auth(auth) => call(runner, Request::Auth(&auth.request), &auth.route).await?,

        Step::Exec(exec) => steps::exec::run(cluster, selection, exec).await?,
        Step::Apiserver(server) => restart::start_api_server(backend, faults, server).await?,
        Step::Apply(manifest) => lab.apply(manifest).await?,
        Step::Patch(patch) => lab.patch(patch).await?,
        Step::Delete(manifest) => lab.delete(manifest).await?,
        Step::Run(command) => backend.require_target()?.run_program(cluster.plan, command).await?,

        Step::Wait(span) => tokio::time::sleep_until(cluster.recorder.instant(start_time.at) + span.0).await,
        Step::Heal(Heal::All) => faults.heal_all(backend).await?,
        Step::Heal(Heal::Last) => faults.heal_last(backend).await?,
        Step::Expect(expect) => {
            let inputs = Inputs {
                cluster,
                baseline: baseline.as_ref(),
                scripted: &clients.scripted,
                requested_size: target.size,
                lost_members: &target.lost_members,
                clock,
            };
            Box::pin(conditions::expect(inputs, selection, expected_down, expect, start_time)).await?;
            target.manual_changes.add_passed_expectation(expect, cluster.plan);
        }
    }
    Ok(())
}

async fn call(runner: &mut StepRunner<'_>, request: Request<'_>, route: &Route) -> Result<(), StepError> {
    let members = match route.via {
        Some(selector) => runner.selection.select(&runner.cluster, selector).await?,
        None => vec![leader_or_any_member(&runner.cluster, runner.clock.last_non_call_ended).await?],
    };
    Box::pin(calls::perform(&runner.cluster, &mut runner.clients.scripted, members, request, route)).await
}
