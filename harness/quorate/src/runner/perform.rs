//! What each step does.

use super::Stage;
use quorate_judge::history::Micros;
use quorate_lab::faults::{
    Targets, certificate, corefile::ChangeCorefile, damage::DamageData, dns_fault, drain, drain::Drain,
    fill_disk::FillDisk, kill::Kill, membership, move_leader::MoveLeader, node_packets::DropNodePackets,
    node_power::StopNodes, packets::DropPackets, pause::Pause, restart, restart::Restart, shaping::ShapeTraffic,
    snapshot, stall_disk::StallDisk, stop::Stop, taint::TaintNodes, unpublish::Unpublish, withdraw::Withdraw,
};
use quorate_lab::{Member, StepError};
use quorate_spec::{Heal, Issue, Selector, Shutdown, Step};

impl Stage<'_> {
    /// `members` are the step's victims, and `from` is when its time starts.
    pub(super) async fn perform(&mut self, step: &Step, members: &[Member], from: Micros) -> Result<(), StepError> {
        let lab = self.lab;
        let backend = lab.backend();
        let faults = &mut *self.faults;
        let targets = || Targets::new(members);
        match step {
            Step::Kill(_) => faults.run(backend, Kill::members(targets()?)).await?,
            Step::KillProcess(_) => faults.run(backend, Kill::processes(targets()?)).await?,
            Step::Pause(_) => faults.run(backend, Pause::new(targets()?)).await?,
            Step::KillPod(prefix) => faults.run(backend, Kill::pods(backend, prefix).await?).await?,
            Step::Stop(name) => faults.run(backend, Stop::new(name)).await?,

            Step::Partition(choice) => {
                faults.run(backend, DropPackets::partition(targets()?, &choice.resolve())).await?
            }
            Step::Loss(loss) => faults.run(backend, DropPackets::loss(targets()?, loss)).await?,
            Step::Delay(delay) => faults.run(backend, ShapeTraffic::delay(targets()?, delay)).await?,
            Step::Bandwidth(limit) => faults.run(backend, ShapeTraffic::bandwidth(targets()?, limit)).await?,

            Step::Corefile(change) => faults.run(backend, ChangeCorefile::new(backend, change).await?).await?,
            Step::DnsFault(fault) => dns_fault::run(backend, faults, members, fault).await?,
            Step::Unpublish(_) => faults.run(backend, Unpublish::new(targets()?)).await?,
            Step::Certificate(issue) => {
                let lasting = issue.lasting || self.baseline.is_none();
                certificate::replace(backend, faults, members, &Issue { lasting, ..(**issue).clone() }).await?;
            }
            Step::Trust(change) => certificate::change_trust(backend, members, change).await?,

            Step::Configure(_)
            | Step::Restart(_)
            | Step::Promote(_)
            | Step::UpdateMember(_)
            | Step::RemoveMember(_) => {
                for member in members {
                    self.change_member(step, member).await?;
                }
            }
            Step::AddMember(new) => {
                let leader = self.leader().await?;
                self.last = vec![membership::add(backend, self.faults, &leader, new.learner, members.first()).await?];
            }
            Step::MoveLeader(selector) => {
                let [to] = members else { return Err(anyhow::anyhow!("`{selector}` is not one member").into()) };
                let leader = self.leader().await?;
                self.faults.run(backend, MoveLeader::new(backend, &leader, to).await?).await?;
            }

            Step::Wipe(_) => faults.run(backend, DamageData::wipe(targets()?)).await?,
            Step::Corrupt(how) => faults.run(backend, DamageData::corrupt(targets()?, how)).await?,
            Step::FillDisk(fill) => {
                let leave = fill.resolve().leave.map_or(0, |size| size.0);
                faults.run(backend, FillDisk::new(targets()?, leave)).await?
            }
            Step::StallDisk(stall) => faults.run(backend, StallDisk::new(targets()?, stall.by.0)).await?,
            Step::Snapshot(_) | Step::Restore(_) if self.plan.target.is_some() => self.through_target(step).await?,
            Step::Snapshot(name) => self.snapshot(name).await?,
            Step::Restore(choice) => self.gate.hold(snapshot::restore(backend, faults, &choice.resolve())).await?,

            Step::Scale(_)
            | Step::Upgrade(_)
            | Step::Release(_)
            | Step::Certificates(_)
            | Step::Operator(_)
            | Step::Cluster(_) => self.through_target(step).await?,

            Step::Put(_)
            | Step::Get(_)
            | Step::Del(_)
            | Step::Txn(_)
            | Step::Watch(_)
            | Step::Lease(_)
            | Step::Revoke(_)
            | Step::Compact(_)
            | Step::Defragment(_)
            | Step::Disarm(_)
            | Step::Auth(_) => self.call(step, step.route().expect("a call has a route")).await?,
            Step::Exec(exec) => match exec.on {
                None => lab.exec(exec, self.plan, None).await?,
                Some(selector) => {
                    let members = self.aim(selector).await?;
                    futures::future::try_join_all(members.iter().map(|member| lab.exec(exec, self.plan, Some(member))))
                        .await?;
                }
            },
            Step::Apiserver(server) => backend.require_programs()?.start_api_server(server).await?,

            Step::RestartNode(_) => faults.run(backend, StopNodes::and_start(targets()?, Shutdown::Graceful)?).await?,
            Step::PowerCut(_) => faults.run(backend, StopNodes::and_start(targets()?, Shutdown::PowerCut)?).await?,
            Step::StopNode(_) => faults.run(backend, StopNodes::until_healed(targets()?)?).await?,
            Step::CutNode(_) => faults.run(backend, DropNodePackets::cut(targets()?)?).await?,
            Step::RollNodes(how) => drain::roll_nodes(backend, faults, *how).await?,
            Step::Drain(choice) => {
                let give_up_after = choice.resolve().give_up_after.map(|span| span.0);
                faults.run(backend, Drain::new(targets()?, give_up_after)?).await?
            }
            Step::Taint(taint) => faults.run(backend, TaintNodes::new(taint)).await?,
            Step::Firewall(firewall) => faults.run(backend, DropNodePackets::firewall(backend, firewall)?).await?,
            Step::Withdraw(manifest) => faults.run(backend, Withdraw::new(manifest)).await?,
            Step::Apply(manifest) => lab.apply(manifest).await?,
            Step::Patch(patch) => lab.patch(patch).await?,
            Step::Delete(manifest) => lab.delete(manifest).await?,
            Step::Run(words) => backend.require_target()?.run_program(self.plan, words).await?,

            Step::Wait(span) => tokio::time::sleep_until(self.recorder.instant(from) + span.0).await,
            Step::Heal(Heal::All) => faults.heal_all(lab.backend()).await?,
            Step::Heal(Heal::Last) => faults.heal_last(lab.backend()).await?,
            Step::Expect(_) => unreachable!("an expectation is watched, and not performed"),
        }
        Ok(())
    }

    pub(super) async fn leader(&mut self) -> Result<Member, StepError> {
        Ok(self.aim(Selector::Leader).await?.remove(0))
    }

    /// Saves the leader's snapshot. Once a majority has exited, it saves that of the survivor with the latest data.
    async fn snapshot(&mut self, name: &str) -> Result<(), StepError> {
        let members = self.lab.view.members();
        let running = members.iter().filter(|member| member.container.is_some()).count();
        let mut survivors = self.monitor.answering();
        survivors.retain(|(survivor, _)| {
            members.iter().any(|member| member.name == survivor.name && member.container.is_some())
        });
        let learners = survivors.iter().filter(|(_, status)| status.learner).count();
        let has_quorum = 2 * (running - learners) > self.monitor.voters();
        let source = match survivors.into_iter().max_by_key(|(_, status)| status.revision) {
            Some((survivor, _)) if !has_quorum => survivor,
            _ => self.leader().await?,
        };
        Ok(self.gate.hold(snapshot::save(self.lab.backend(), self.faults, &source, name, has_quorum)).await?)
    }

    /// One member's part of a step that takes them in turn. The leader may have changed since the one before.
    async fn change_member(&mut self, step: &Step, member: &Member) -> Result<(), StepError> {
        let lab = self.lab;
        match step {
            Step::Configure(change) => restart::configure(lab.backend(), self.faults, member, change).await,
            Step::Promote(_) => membership::promote(lab.backend(), &self.leader().await?, member).await,
            Step::UpdateMember(update) => {
                membership::update_peer_url(lab.backend(), &self.leader().await?, member, &update.peer_url).await
            }
            Step::RemoveMember(_) => {
                let leader = self.leader().await?;
                let via =
                    if leader.name == member.name { self.aim(Selector::Follower).await?.remove(0) } else { leader };
                membership::remove(lab.backend(), self.faults, &via, member).await
            }
            _ => {
                let others = lab.view.members().into_iter().map(|other| other.name);
                let others: Vec<String> = others.filter(|name| *name != member.name).collect();
                let out_of_service = self.faults.is_out_of_service(lab.backend(), member);
                self.faults.run(lab.backend(), Restart::new(member, true)).await?;
                if out_of_service { Ok(()) } else { Box::pin(self.await_restart(&others)).await }
            }
        }
    }
}
