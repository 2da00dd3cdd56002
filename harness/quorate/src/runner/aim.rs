//! From a selector to members.

use super::Stage;
use anyhow::{anyhow, ensure};
use quorate_lab::{Member, StepError, wait};
use quorate_spec::Selector;
use rand::seq::{IteratorRandom, SliceRandom};
use std::time::Duration;

/// Many elections long.
const LEADER_LIMIT: Duration = Duration::from_secs(15);
const STATUS_LIMIT: Duration = Duration::from_millis(500);

/// A member keeps its number while its pod is away, until one with a new name takes its place.
fn renumber(roster: &mut Vec<String>, present: &[&str]) {
    for name in present {
        if !roster.iter().any(|known| known == name) {
            match roster.iter_mut().find(|known| !present.contains(&known.as_str())) {
                Some(vacant) => *vacant = (*name).to_owned(),
                None => roster.push((*name).to_owned()),
            }
        }
    }
}

impl Stage<'_> {
    /// A member serves a moment before its kubelet says which container it is in, and a fault needs to know that.
    pub(super) async fn located(&self, members: Vec<Member>) -> Vec<Member> {
        let now = || -> Vec<Member> {
            let all = self.lab.view.members();
            members.iter().map(|old| all.iter().find(|now| now.name == old.name).unwrap_or(old).clone()).collect()
        };
        let known = || async {
            for member in now().iter().filter(|member| member.container.is_none() && member.node.is_some()) {
                let status = self.etcd.call(member, STATUS_LIMIT, |mut client| async move { client.status().await });
                ensure!(status.await.is_err(), "{} answers from a container that is not known", member.name);
            }
            Ok(())
        };
        // If it never does, the fault says that it found no process.
        let _ = wait::until("the kubelet's report", LEADER_LIMIT, known).await;
        now()
    }

    /// Never empty.
    pub(crate) async fn aim(&mut self, selector: Selector) -> Result<Vec<Member>, StepError> {
        let all = self.lab.view.members();
        let chosen = match selector {
            Selector::All => all,
            Selector::Crowded => {
                let beside =
                    |one: &Member| all.iter().filter(|other| other.node == one.node).cloned().collect::<Vec<_>>();
                all.iter().filter(|member| member.node.is_some()).map(beside).max_by_key(Vec::len).unwrap_or_default()
            }
            Selector::Member(index) => {
                renumber(&mut self.roster, &all.iter().map(|member| member.name.as_str()).collect::<Vec<_>>());
                let absent = |name: &String| Member { name: name.clone(), ..Member::default() };
                self.roster
                    .get(index)
                    .map(|name| all.iter().find(|member| member.name == *name).cloned().unwrap_or_else(|| absent(name)))
                    .into_iter()
                    .collect()
            }
            // A member whose pod is gone keeps its name, so that its log can still be asked for.
            Selector::Last => {
                self.last.iter().map(|old| all.iter().find(|now| now.name == old.name).unwrap_or(old).clone()).collect()
            }
            Selector::Survivor => {
                let spared = |member: &Member| !self.last.iter().any(|hit| hit.name == member.name);
                let answering = self.monitor.answering().into_iter().map(|(member, _)| member);
                answering.filter(spared).choose(&mut self.random).into_iter().collect()
            }
            by_role => {
                let asked = self.recorder.now();
                let limit = self.recorder.allow_for_elections(LEADER_LIMIT);
                let roles = wait::until("a leader", limit, || async { self.monitor.roles(asked) }).await;
                let mut roles = roles.map_err(|last| {
                    StepError::late("leader", format!("a leader to aim `{selector}` by, within {limit:?}"), &last)
                })?;
                roles.followers.shuffle(&mut self.random);
                let (leaders, followers) = match by_role {
                    Selector::Leader => (1, 0),
                    Selector::Follower => (0, 1),
                    Selector::Majority => (1, roles.voters / 2),
                    Selector::Minority => (0, (roles.voters - 1) / 2),
                    _ => (0, roles.followers.len()),
                };
                if roles.followers.len() < followers {
                    return Err(anyhow!(
                        "`{selector}` needs {followers} followers, and {} answer",
                        roles.followers.len()
                    )
                    .into());
                }
                [roles.leader].into_iter().take(leaders).chain(roles.followers.into_iter().take(followers)).collect()
            }
        };
        if chosen.is_empty() { Err(anyhow!("`{selector}` matches no member").into()) } else { Ok(chosen) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_does_not_pass_to_a_neighbour() {
        let mut roster = ["b", "c", "d"].map(String::from).to_vec();
        super::renumber(&mut roster, &["c", "d"]);
        assert_eq!(roster, ["b", "c", "d"]);
        super::renumber(&mut roster, &["a", "c", "d", "e"]);
        assert_eq!(roster, ["a", "c", "d", "e"]);
    }
}
