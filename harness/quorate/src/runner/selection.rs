//! Turns a selector, such as `leader` or `etcd-1`, into members.

use super::cluster::Cluster;
use crate::workload::Roles;
use anyhow::{Context, Result, anyhow, bail, ensure};
use quorate_judge::history::Micros;
use quorate_lab::{Faults, Member, StepError, wait};
use quorate_spec::{AllMeans, Selector};
use rand::SeedableRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use std::time::Duration;

/// How long a selector such as `leader` waits for a leader. That is enough for many elections.
const LEADER_LIMIT: Duration = Duration::from_secs(15);
/// How long a call without `via` waits for a leader. It is longer than the monitor's timeout for one poll.
const CALL_LEADER_LIMIT: Duration = Duration::from_millis(700);
/// How long a step waits for the kubelet to report a member's container.
const KUBELET_LIMIT: Duration = Duration::from_secs(15);
const STATUS_LIMIT: Duration = Duration::from_millis(500);

pub(super) struct MemberSelection {
    random: ChaCha8Rng,
    /// The members that the latest fault acted on, which the selector `last` returns.
    last: Vec<Member>,
    /// The member's name for each N in the selector `etcd-N`.
    numbered: Vec<String>,
}

impl MemberSelection {
    pub fn new(seed: u64) -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(seed), last: Vec::new(), numbered: Vec::new() }
    }

    pub fn last(&self) -> &[Member] {
        &self.last
    }

    pub fn set_last(&mut self, member: Member) {
        self.last = vec![member];
    }

    /// Numbers the members from 0, in the order given.
    pub fn number_members(&mut self, members: &[Member]) {
        self.numbered = members.iter().map(|member| member.name.clone()).collect();
    }

    /// Returns at least one member, or fails.
    pub async fn select(&mut self, cluster: &Cluster<'_>, selector: Selector) -> Result<Vec<Member>, StepError> {
        let all = cluster.members();
        let selected = match selector {
            Selector::All => all,
            Selector::Crowded => on_most_crowded_node(&all),
            Selector::Member(number) => Vec::from_iter(self.member_with_number(number, &all)),
            Selector::Last => refreshed(&self.last, &all),
            Selector::Survivor => {
                let was_spared = |member: &Member| !self.last.iter().any(|target| target.name == member.name);
                let answering = cluster.monitor.answering().into_iter().map(|polled| polled.member);
                Vec::from_iter(answering.filter(was_spared).choose(&mut self.random))
            }
            Selector::Leader => vec![self.shuffled_roles(cluster, selector).await?.leader],
            Selector::Followers => self.shuffled_roles(cluster, selector).await?.followers,
            Selector::Follower => first_followers(&self.shuffled_roles(cluster, selector).await?, 1, selector)?,
            Selector::Minority => {
                let roles = self.shuffled_roles(cluster, selector).await?;
                first_followers(&roles, (roles.voters - 1) / 2, selector)?
            }
            Selector::Majority => {
                let roles = self.shuffled_roles(cluster, selector).await?;
                let followers = first_followers(&roles, roles.voters / 2, selector)?;
                [vec![roles.leader], followers].concat()
            }
        };
        if selected.is_empty() {
            return Err(anyhow!("`{selector}` matches no member").into());
        }
        Ok(selected)
    }

    /// Like [`Self::select`], but leaves out the members that the current step acts on.
    pub async fn select_others(&mut self, cluster: &Cluster<'_>, selector: Selector) -> Result<Vec<Member>, StepError> {
        let wants_one = selector == Selector::Follower;
        let mut selected = self.select(cluster, if wants_one { Selector::Followers } else { selector }).await?;
        selected.retain(|member| !self.last.iter().any(|target| target.name == member.name));
        selected.truncate(if wants_one { 1 } else { usize::MAX });
        if selected.is_empty() {
            return Err(anyhow!("`{selector}` matches only the step's own `members`").into());
        }
        Ok(selected)
    }

    pub async fn leader(&mut self, cluster: &Cluster<'_>) -> Result<Member, StepError> {
        Ok(self.select(cluster, Selector::Leader).await?.remove(0))
    }

    /// Selects the members that a step acts on, and remembers them as `last`.
    pub async fn select_targets(
        &mut self,
        cluster: &Cluster<'_>,
        faults: &Faults,
        selector: Selector,
        all_means: AllMeans,
    ) -> Result<Vec<Member>, StepError> {
        let selected = self.select(cluster, selector).await?;
        let mut targets = wait_for_container_ids(cluster, &selected).await;
        let is_running = |member: &Member| member.container.is_some();
        if selector == Selector::All && targets.iter().any(is_running) {
            targets.retain(|member| match all_means {
                AllMeans::EveryMember => true,
                AllMeans::Running => is_running(member),
                AllMeans::RunningOrExited => is_running(member) || !faults.keeps_down(&member.name),
            });
        }
        self.last.clone_from(&targets);
        Ok(targets)
    }

    /// Returns the member that `etcd-N` selects. If the member's pod is gone, the result has only a name.
    fn member_with_number(&mut self, number: usize, present: &[Member]) -> Option<Member> {
        let present_names: Vec<&str> = present.iter().map(|member| member.name.as_str()).collect();
        number_new_members(&mut self.numbered, &present_names);
        let name = self.numbered.get(number)?;
        let member = present.iter().find(|member| member.name == *name).cloned();
        Some(member.unwrap_or_else(|| Member { name: name.clone(), ..Member::default() }))
    }

    /// Waits for a leader, and returns it with its followers in random order. `selector` is only for the error message.
    async fn shuffled_roles(&mut self, cluster: &Cluster<'_>, selector: Selector) -> Result<Roles, StepError> {
        let since = cluster.recorder.now();
        let limit = cluster.recorder.allow_for_elections(LEADER_LIMIT);
        let roles = wait::until("a leader", limit, || async { cluster.monitor.roles(since) }).await;
        let mut roles = roles.map_err(|last_seen| {
            StepError::late("leader", format!("a leader to aim `{selector}` by, within {limit:?}"), &last_seen)
        })?;
        roles.followers.shuffle(&mut self.random);
        Ok(roles)
    }
}

/// Returns the only member of `members`, which `selector` chose. Fails if there are several.
pub(super) fn only_member(members: &[Member], selector: Selector) -> Result<&Member> {
    match members {
        [member] => Ok(member),
        _ => bail!("`{selector}` matches {} members, but exactly one is needed", members.len()),
    }
}

/// Returns the member for a call without `via`: the leader if there is one, and otherwise the best other member.
///
/// Only polls sent at or after `since` are used to find the leader, because a leader that an earlier step deposed may
/// still claim to lead in older polls.
pub(super) async fn leader_or_any_member(cluster: &Cluster<'_>, since: Micros) -> Result<Member> {
    if let Ok(roles) = wait::within("a leader", CALL_LEADER_LIMIT, || async { cluster.monitor.roles(since) }).await {
        return Ok(roles.leader);
    }
    let answering = cluster.monitor.answering().into_iter().filter(|polled| polled.member.container.is_some());
    let best = answering.max_by_key(|polled| {
        let status = &polled.status;
        let claims_to_lead = status.leader == status.id;
        let knows_a_leader = status.leader != 0;
        (claims_to_lead, knows_a_leader, !status.learner, status.term)
    });
    let running_or_any = || cluster.members().into_iter().min_by_key(|member| member.container.is_none());
    best.map(|polled| polled.member).or_else(running_or_any).context("there is no member to call")
}

fn first_followers(roles: &Roles, count: usize, selector: Selector) -> Result<Vec<Member>> {
    let answering = roles.followers.len();
    ensure!(answering >= count, "`{selector}` needs {count} followers, and {answering} answer");
    Ok(roles.followers[..count].to_vec())
}

fn on_most_crowded_node(all: &[Member]) -> Vec<Member> {
    let on_same_node =
        |member: &Member| -> Vec<Member> { all.iter().filter(|other| other.node == member.node).cloned().collect() };
    let scheduled = all.iter().filter(|member| member.node.is_some());
    scheduled.map(on_same_node).max_by_key(Vec::len).unwrap_or_default()
}

/// Returns the current details of each of `members`. A member whose pod is gone keeps its old details, so that a
/// condition can still read its log.
fn refreshed(members: &[Member], current: &[Member]) -> Vec<Member> {
    let refresh = |old: &Member| current.iter().find(|new| new.name == old.name).unwrap_or(old).clone();
    members.iter().map(refresh).collect()
}

/// Returns the members' current details, once each member that answers has a container ID. A fault needs that ID, and
/// the kubelet reports it a moment after the member starts to serve.
async fn wait_for_container_ids(cluster: &Cluster<'_>, members: &[Member]) -> Vec<Member> {
    let ensure_reported = || async {
        for member in refreshed(members, &cluster.members()) {
            if member.container.is_none() && member.node.is_some() {
                let answers = cluster.status(&member, STATUS_LIMIT).await.is_ok();
                ensure!(!answers, "{} answers, but its container has not been reported", member.name);
            }
        }
        Ok(())
    };
    // A timeout is not an error here, because the fault then reports that it found no process.
    let _ = wait::until("the kubelet's report", KUBELET_LIMIT, ensure_reported).await;
    refreshed(members, &cluster.members())
}

/// Gives each new name the number of a member that is gone, or else the next number. Other members keep their numbers.
fn number_new_members(numbered: &mut Vec<String>, present: &[&str]) {
    for name in present {
        if numbered.iter().any(|known| known == name) {
            continue;
        }
        match numbered.iter_mut().find(|known| !present.contains(&known.as_str())) {
            Some(gone) => *gone = (*name).to_owned(),
            None => numbered.push((*name).to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::number_new_members;

    #[test]
    fn a_missing_member_keeps_its_number_until_a_new_member_replaces_it() {
        let mut numbered = ["b", "c", "d"].map(String::from).to_vec();
        number_new_members(&mut numbered, &["c", "d"]);
        assert_eq!(numbered, ["b", "c", "d"]);
        number_new_members(&mut numbered, &["a", "c", "d", "e"]);
        assert_eq!(numbered, ["a", "c", "d", "e"]);
    }
}
