//! Changes to the membership, made through etcd's API as an administrator makes them. They are permanent.

use super::Faults;
use super::damage::DataFolders;
use super::fill_disk::refill_script;
use super::restart::await_serving;
use crate::backend::{Backend, values};
use crate::host::wait;
use crate::record::{Member, StepError};
use anyhow::{Context, anyhow};
use etcd_client::{Client, MemberAddOptions, MemberListResponse};
use std::time::Duration;

pub(super) const CALL_LIMIT: Duration = Duration::from_secs(10);
/// How long a request is retried. etcd changes the membership only after its peers have been connected for 5 s, and
/// promotes only a learner that has caught up.
const READY_LIMIT: Duration = Duration::from_secs(20);
/// An error from etcd that contains one of these phrases means that the request came too early, and changed nothing.
const TOO_EARLY: [&str; 3] = ["unhealthy cluster", "not enough started members", "in sync with leader"];

/// Makes a call through the member `via`, and retries only while etcd answers with a [`TOO_EARLY`] error. `what`
/// completes the phrase "expected etcd to ..." in a failure's message.
pub(super) async fn request<T, F>(
    lab: &dyn Backend,
    via: &Member,
    what: String,
    call: impl Fn(Client) -> F,
) -> Result<T, StepError>
where
    F: Future<Output = Result<T, etcd_client::Error>>,
{
    let attempt = || async {
        match lab.etcd().call(via, CALL_LIMIT, &call).await {
            Err(error) if TOO_EARLY.iter().any(|refusal| error.to_string().contains(refusal)) => Err(error),
            outcome => Ok(outcome),
        }
    };
    let expected = format!("etcd to {what}");
    match wait::within(&what, READY_LIMIT, attempt).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(error)) => Err(StepError::Failed { check: "membership", expected, saw: error.to_string(), timed: true }),
        Err(last) => Err(StepError::late("membership", expected, &last)),
    }
}

async fn list(lab: &dyn Backend, via: &Member) -> Result<MemberListResponse, StepError> {
    request(lab, via, "list its members".to_owned(), |mut client| async move { client.member_list().await }).await
}

/// Describes each listed member by its ID and its role, in order of ID.
fn roles(members: &[etcd_client::Member]) -> Vec<String> {
    let role = |member: &etcd_client::Member| if member.is_learner() { "learner" } else { "voter" };
    let mut roles = Vec::from_iter(members.iter().map(|member| format!("{:x} as a {}", member.id(), role(member))));
    roles.sort();
    roles
}

fn wrong_members(expected: String, members: &[etcd_client::Member]) -> StepError {
    StepError::Failed { check: "membership", expected, saw: roles(members).join(", "), timed: false }
}

pub(super) async fn expect_only_member(lab: &dyn Backend, member: &Member) -> Result<(), StepError> {
    match list(lab, member).await?.members() {
        [_] => Ok(()),
        members => Err(wrong_members(format!("{} to be the only member", member.name), members)),
    }
}

pub(super) async fn id_of(lab: &dyn Backend, via: &Member, member: &Member) -> Result<u64, StepError> {
    id_in(&list(lab, via).await?, member)
}

/// Returns a member's ID. A member that has never started has no name in the member list, so it is also matched by its
/// peer URL.
fn id_in(membership: &MemberListResponse, member: &Member) -> Result<u64, StepError> {
    let has_its_host = |url: &String| url.contains(&format!("//{}:", member.url_host()));
    let found = membership
        .members()
        .iter()
        .find(|listed| listed.name() == member.name || listed.peer_urls().iter().any(has_its_host));
    Ok(found.with_context(|| format!("{} is not in the membership", member.name))?.id())
}

pub async fn promote(lab: &dyn Backend, leader: &Member, member: &Member) -> Result<(), StepError> {
    let id = id_of(lab, leader, member).await?;
    let call = |mut client: Client| async move { client.member_promote(id).await };
    request(lab, leader, format!("promote {}", member.name), call).await.map(drop)
}

pub async fn update_peer_url(lab: &dyn Backend, leader: &Member, member: &Member, url: &str) -> Result<(), StepError> {
    let membership = list(lab, leader).await?;
    let id = id_in(&membership, member)?;
    let url = &values::fill(lab, url.to_owned(), Some(member)).await?;
    let call = |mut client: Client| async move { client.member_update(id, [url.clone()]).await };
    let before = roles(membership.members());
    let updated = request(lab, leader, format!("give {} the peer URL {url}", member.name), call).await?;
    // A target may change the membership at any time.
    if lab.target().is_none() && roles(updated.members()) != before {
        return Err(wrong_members(
            format!("the members to keep their roles, {}", before.join(", ")),
            updated.members(),
        ));
    }
    Ok(())
}

/// Adds a member, starts it with no data, and returns it. The new member gets the name and the settings of
/// `instead_of`. If that is `None`, the member gets a new name and the leader's settings.
pub async fn add(
    lab: &dyn Backend,
    faults: &Faults,
    leader: &Member,
    learner: bool,
    instead_of: Option<&Member>,
) -> Result<Member, StepError> {
    let programs = lab.require_programs()?;
    let program = match instead_of {
        Some(old) if lab.view().members().iter().any(|member| member.name == old.name) => {
            return Err(anyhow!("{} is still a member; `remove-member` comes first", old.name).into());
        }
        Some(old) => programs.program(&old.name)?,
        None => programs.add_member(leader).await?,
    };
    let member = program.member().clone();
    let name = &member.name;
    let mut command = program.command();
    program.shell().run(&DataFolders::of(&command).delete_script()).await?;
    program.shell().run(&refill_script(faults, name, "added")).await?;
    program.show_as_pending();
    let zone = programs.zone();
    zone.await_loaded(zone.write().await?).await?;

    let default_url = format!("http://{}:{}", member.url_host(), member.ports.peer);
    let url = &command.value("--initial-advertise-peer-urls").map_or(default_url, str::to_owned);
    let options = || learner.then(|| MemberAddOptions::new().with_is_learner());
    let call = |mut client: Client| async move { client.member_add([url], options()).await };
    let added = request(lab, leader, format!("add {name}"), call).await?;

    let mut peers = Vec::new();
    for listed in added.member_list() {
        for peer_url in listed.peer_urls() {
            // The new member has no name in the list until it has started.
            let peer_name = if peer_url == url { name } else { listed.name() };
            peers.push(format!("{peer_name}={peer_url}"));
        }
    }
    command.set(&[format!("--initial-cluster={}", peers.join(",")), "--initial-cluster-state=existing".to_owned()]);
    program.set_command(command);
    program.restart().await?;
    await_serving(lab, name, faults.is_out_of_service(lab, &member), |running| running.name == *name).await?;
    Ok(member)
}

/// Removes `member` through the member `via`. The two must differ, because a member that removes itself may stop before
/// it replies.
pub async fn remove(lab: &dyn Backend, faults: &mut Faults, via: &Member, member: &Member) -> Result<(), StepError> {
    let id = id_of(lab, via, member).await?;
    let call = |mut client: Client| async move { client.member_remove(id).await };
    request(lab, via, format!("remove {}", member.name), call).await?;
    faults.restart_clock(lab);
    if let Some(programs) = lab.programs() {
        programs.program(&member.name)?.stop(0).await?;
        lab.view().remove(&member.name);
        faults.program_was_removed(lab, &member.name)?;
    }
    Ok(())
}
