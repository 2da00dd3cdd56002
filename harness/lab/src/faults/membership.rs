//! Changes to the membership, made through etcd's API as an administrator makes them.

use super::members::await_service;
use super::{Faults, Undo};
use crate::containers::Program;
use crate::host::wait;
use crate::lab::Lab;
use crate::record::{Member, StepError};
use anyhow::{Context, Result, anyhow, ensure};
use etcd_client::{Client, MemberAddOptions};
use std::time::Duration;

const CALL_LIMIT: Duration = Duration::from_secs(10);
/// etcd changes the membership only when its peers have been connected for 5 s, and promotes only a learner that has
/// caught up.
const READY_LIMIT: Duration = Duration::from_secs(20);
const NOT_YET: [&str; 3] = ["unhealthy cluster", "not enough started members", "in sync with leader"];

/// Asks again only after a refusal that says that nothing was done and that it is too early.
async fn change<T, F>(lab: &Lab, via: &Member, what: String, call: impl Fn(Client) -> F) -> Result<T, StepError>
where
    F: Future<Output = Result<T, etcd_client::Error>>,
{
    let attempt = || async {
        match lab.etcd.call(via, CALL_LIMIT, &call).await {
            Err(error) if NOT_YET.iter().any(|refusal| error.to_string().contains(refusal)) => Err(error),
            outcome => Ok(outcome),
        }
    };
    let expected = format!("etcd to {what}");
    let outcome = wait::within(&what, READY_LIMIT, attempt)
        .await
        .map_err(|last| StepError::late("membership", &expected, &last))?;
    outcome.map_err(|error| StepError::Failed { check: "membership", expected, saw: error.to_string(), timed: true })
}

/// A member that has not started has no name in the membership, only its URL.
async fn id_of(lab: &Lab, leader: &Member, member: &Member) -> Result<u64, StepError> {
    let listed =
        change(lab, leader, "list its members".to_owned(), |mut client| async move { client.member_list().await })
            .await?;
    let at_its_host = |url: &String| url.contains(&format!("//{}:", member.host));
    let found =
        listed.members().iter().find(|one| one.name() == member.name || one.peer_urls().iter().any(at_its_host));
    Ok(found.with_context(|| format!("{} is not in the membership", member.name))?.id())
}

impl Lab {
    pub async fn promote(&self, leader: &Member, member: &Member) -> Result<(), StepError> {
        let id = id_of(self, leader, member).await?;
        let call = |mut client: Client| async move { client.member_promote(id).await };
        change(self, leader, format!("promote {}", member.name), call).await.map(drop)
    }

    pub async fn update_member(&self, leader: &Member, member: &Member, peer_url: &str) -> Result<(), StepError> {
        let (id, url) = (id_of(self, leader, member).await?, &self.fill(peer_url.to_owned(), Some(member)).await?);
        let call = |mut client: Client| async move { client.member_update(id, [url.clone()]).await };
        change(self, leader, format!("give {} the peer URL {url}", member.name), call).await.map(drop)
    }
}

impl Faults {
    /// Starts it with the settings of the member that it stands in for, or else with the leader's. Returns it.
    pub async fn add_member(
        &self,
        lab: &Lab,
        leader: &Member,
        learner: bool,
        instead_of: Option<&Member>,
    ) -> Result<Member, StepError> {
        let containers = lab.containers()?;
        let service = match instead_of {
            Some(old) if lab.view.members().iter().any(|member| member.name == old.name) => {
                return Err(anyhow!("{} is still a member; `remove-member` comes first", old.name).into());
            }
            Some(old) => containers.service(&old.name)?,
            None => {
                let unused =
                    (0..).map(|number| containers.member(number)).find(|one| containers.service(&one.name).is_err());
                let (member, mut program) =
                    (unused.context("there is no number left")?, containers.service(&leader.name)?.program());
                program.command.0.iter_mut().for_each(|flag| *flag = flag.replace(&leader.host, &member.host));
                program.command.set(&[format!("--name={}", member.name)]);
                containers.add_member(&member, program, &lab.pki).await?
            }
        };
        let (name, Program { image, mut command }) = (&service.member.name, service.program());
        service.shell.run(&format!("rm -rf {}", super::data::folders(&command).join(" "))).await?;
        service.shell.run(&self.refill_script(name, "added")).await?;
        service.announce();
        containers.publish(|_| ()).await?;

        let usual = format!("http://{}:{}", service.member.host, service.member.ports.peer);
        let url = &command.value("--initial-advertise-peer-urls").map_or(usual, str::to_owned);
        let options = || learner.then(|| MemberAddOptions::new().with_is_learner());
        let call = |mut client: Client| async move { client.member_add([url], options()).await };
        let added = change(lab, leader, format!("add {name}"), call).await?;
        let peers = added.member_list().iter().flat_map(|one| {
            let known = |theirs: &String| format!("{}={theirs}", if theirs == url { name } else { one.name() });
            one.peer_urls().iter().map(known)
        });
        let cluster = format!("--initial-cluster={}", peers.collect::<Vec<_>>().join(","));
        command.set(&[cluster, "--initial-cluster-state=existing".to_owned()]);
        service.set_program(Program { image, command });
        service.restart().await?;
        await_service(lab, name, self.is_out_of_service(lab, &service.member), |member| member.name == *name).await?;
        Ok(service.member.clone())
    }

    /// `via` is a member that stays, as one that removes itself may stop before it replies.
    pub async fn remove_member(&mut self, lab: &Lab, via: &Member, member: &Member) -> Result<(), StepError> {
        let id = id_of(lab, via, member).await?;
        let call = |mut client: Client| async move { client.member_remove(id).await };
        change(lab, via, format!("remove {}", member.name), call).await?;
        self.moment = lab.recorder.now();
        if let Ok(containers) = lab.containers() {
            containers.service(&member.name)?.stop(0).await?;
            lab.view.remove(&member.name);
            for open in &mut self.open {
                match &mut open.undo {
                    Undo::Restart(programs) => programs.retain(|(name, _)| *name != member.name),
                    // A member that is added in its place has the same address and disk, but was never paused.
                    Undo::Release(release) if release.is_pause() => {
                        release.spare_next_start(lab, &member.name);
                        open.consequences.out_of_service.retain(|name| *name != member.name);
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub async fn move_leader(&mut self, lab: &Lab, leader: &Member, to: &Member) -> Result<(), StepError> {
        let id = id_of(lab, leader, to).await?;
        let fault = self.began(lab, "move-leader", std::slice::from_ref(leader));
        let call = |mut client: Client| async move { client.move_leader(id).await };
        let moved = change(lab, leader, format!("make {} the leader", to.name), call).await;
        self.ended(lab, fault);
        if moved.is_err() {
            self.proved(lab, Ok("etcd was asked, and did not agree".to_owned()))?;
            return moved.map(drop);
        }
        let proof = wait::until("the new leader to say so", CALL_LIMIT, || async {
            let status = lab.etcd.call(to, CALL_LIMIT, |mut client| async move { client.status().await }).await?;
            ensure!(status.leader() == id, "it follows {:x}", status.leader());
            Ok(format!("{} leads in term {}", to.name, status.raft_term()))
        });
        Ok(self.proved(lab, proof.await)?)
    }
}
