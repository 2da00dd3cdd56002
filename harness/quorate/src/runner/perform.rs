//! What each step does.

use super::Stage;
use quorate_judge::history::Micros;
use quorate_lab::{Damage, Member, StepError, TrafficLimit};
use quorate_spec::{Heal, Issue, Selector, Shutdown, Step};
use std::time::Duration;

impl Stage<'_> {
    /// `members` are the step's victims, and `from` is when its time starts.
    pub(super) async fn perform(&mut self, step: &Step, members: &[Member], from: Micros) -> Result<(), StepError> {
        let (lab, faults) = (self.lab, &mut *self.faults);
        match step {
            Step::Kill(_) => faults.kill(lab, members, true).await?,
            Step::KillProcess(_) => faults.kill(lab, members, false).await?,
            Step::Pause(_) => faults.pause(lab, members).await?,
            Step::KillPod(prefix) => faults.kill_pods(lab, prefix).await?,
            Step::Stop(name) => faults.stop(lab, name).await?,

            Step::Partition(choice) => faults.partition(lab, members, &choice.resolve()).await?,
            Step::Loss(loss) => faults.loss(lab, members, loss).await?,
            Step::Delay(delay) => {
                faults
                    .shape(lab, members, &TrafficLimit { delay: delay.by.0, bytes_per_second: None, side: delay.to })
                    .await?
            }
            Step::Bandwidth(limit) => {
                let shape =
                    TrafficLimit { delay: Duration::ZERO, bytes_per_second: Some(limit.per_second.0), side: limit.to };
                faults.shape(lab, members, &shape).await?;
            }

            Step::Corefile(change) => faults.corefile(lab, change).await?,
            Step::DnsFault(fault) => faults.dns_fault(lab, members, fault).await?,
            Step::Unpublish(_) => faults.unpublish(lab, members).await?,
            Step::Certificate(issue) => {
                let lasting = issue.lasting || self.baseline.is_none();
                faults.certificate(lab, members, &Issue { lasting, ..(**issue).clone() }).await?;
            }
            Step::Trust(change) => lab.trust(members, change).await?,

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
                self.last = vec![self.faults.add_member(lab, &leader, new.learner, members.first()).await?];
            }
            Step::MoveLeader(selector) => {
                let [to] = members else { return Err(anyhow::anyhow!("`{selector}` is not one member").into()) };
                let leader = self.leader().await?;
                self.faults.move_leader(lab, &leader, to).await?;
            }

            Step::Wipe(_) => faults.damage(lab, members, Damage::Wipe).await?,
            Step::Corrupt(how) => {
                let damage = how.file.map_or(Damage::Text(how.text.as_deref().unwrap_or_default()), Damage::File);
                faults.damage(lab, members, damage).await?;
            }
            Step::FillDisk(fill) => {
                faults.fill_disk(lab, members, fill.resolve().leave.map_or(0, |size| size.0)).await?
            }
            Step::StallDisk(stall) => faults.stall_disk(lab, members, stall.by.0).await?,
            Step::Snapshot(_) | Step::Restore(_) if self.plan.target.is_some() => self.through_target(step).await?,
            Step::Snapshot(name) => self.snapshot(name).await?,
            Step::Restore(choice) => self.gate.hold(faults.restore(lab, &choice.resolve())).await?,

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
            Step::Apiserver(server) => lab.start_api_server(server).await?,

            Step::RestartNode(_) => faults.restart_nodes(lab, members, Shutdown::Graceful).await?,
            Step::PowerCut(_) => faults.restart_nodes(lab, members, Shutdown::PowerCut).await?,
            Step::StopNode(_) => faults.stop_nodes(lab, "stop-node", members, Shutdown::PowerCut).await?,
            Step::CutNode(_) => faults.cut_nodes(lab, members).await?,
            Step::RollNodes(how) => faults.roll_nodes(lab, *how).await?,
            Step::Drain(choice) => faults.drain(lab, members, &choice.resolve()).await?,
            Step::Taint(taint) => faults.taint(lab, taint).await?,
            Step::Firewall(firewall) => faults.firewall(lab, firewall).await?,
            Step::Withdraw(manifest) => faults.withdraw(lab, manifest).await?,
            Step::Apply(manifest) => lab.apply(manifest).await?,
            Step::Patch(patch) => lab.patch(patch).await?,
            Step::Delete(manifest) => lab.delete(manifest).await?,
            Step::Run(words) => lab.run(words).await?,

            Step::Wait(span) => tokio::time::sleep_until(self.recorder.instant(from) + span.0).await,
            Step::Heal(Heal::All) => faults.heal_all(lab).await?,
            Step::Heal(Heal::Last) => faults.heal_last(lab).await?,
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
        Ok(self.gate.hold(self.faults.snapshot(self.lab, &self.etcd, &source, name, has_quorum)).await?)
    }

    /// One member's part of a step that takes them in turn. The leader may have changed since the one before.
    async fn change_member(&mut self, step: &Step, member: &Member) -> Result<(), StepError> {
        let lab = self.lab;
        match step {
            Step::Configure(change) => self.faults.configure(lab, member, change).await,
            Step::Promote(_) => lab.promote(&self.leader().await?, member).await,
            Step::UpdateMember(update) => lab.update_member(&self.leader().await?, member, &update.peer_url).await,
            Step::RemoveMember(_) => {
                let leader = self.leader().await?;
                let via =
                    if leader.name == member.name { self.aim(Selector::Follower).await?.remove(0) } else { leader };
                self.faults.remove_member(lab, &via, member).await
            }
            _ => {
                let others = lab.view.members().into_iter().map(|other| other.name);
                let others: Vec<String> = others.filter(|name| *name != member.name).collect();
                let out_of_service = self.faults.is_out_of_service(lab, member);
                self.faults.restart(lab, member, true).await?;
                if out_of_service { Ok(()) } else { Box::pin(self.await_restart(&others)).await }
            }
        }
    }
}
