//! A quorum counts only from when it no longer rests on a temporary etcd.

use super::Cluster;
use super::readiness::{CannotTell, late_unless_cannot_tell, not_counted_as_up, start_limit};
use super::start_scripts::StartScripts;
use anyhow::{Result, anyhow, bail, ensure};
use quorate_judge::history::Micros;
use quorate_lab::{StepError, wait};
use quorate_spec::Capability;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

/// A member may serve for this long before a poll shows it.
const POLL_LAG: Micros = 1_000_000;

/// For a quorum that held at `held_at`, waits until a majority of the voters run their lasting etcd. Returns when the
/// last member of that majority began to answer, or `None` if the majority was there at `held_at`.
pub(in crate::runner) async fn wait_for_lasting_quorum(
    cluster: &Cluster<'_>,
    held_at: Micros,
    time_left: Duration,
) -> Result<Option<Micros>, StepError> {
    if !cluster.can(Capability::PodReadiness) {
        return Ok(None);
    }
    let scripts = StartScripts::new(cluster);
    let answering = || Vec::from_iter(cluster.monitor.answering().into_iter().map(|polled| polled.member.name));
    let new_members = || not_counted_as_up(cluster, answering());
    let have_answered = RefCell::new(BTreeSet::new());
    let attempt = async || {
        have_answered.borrow_mut().extend(answering());
        if let Some(since) = majority_since(cluster, &new_members()) {
            return Ok(since);
        }
        let looked = scripts.look(&new_members()).await;
        let (doubted, lasting): (Vec<_>, Vec<_>) =
            new_members().into_iter().partition(|name| scripts.doubt(name).is_some());
        if let Some(since) = majority_since(cluster, &doubted) {
            scripts.count_as_up(&lasting);
            return Ok(since);
        }
        looked?;
        if let Some(doubt) = doubted.iter().find_map(|name| scripts.doubt(name)) {
            bail!(doubt);
        }
        let monitor = &cluster.monitor;
        let has_stopped = |name: &String| monitor.has_refused_since(name, held_at) || monitor.is_starting(name);
        let unseen = UnseenMajority {
            member_has_stopped: have_answered.borrow().iter().any(has_stopped),
            has_open_fault: !cluster.open_faults().is_empty(),
            polls_have_caught_up: cluster.recorder.now() > held_at + POLL_LAG,
        };
        unseen.check_quorum_stands().map(|()| held_at)
    };
    // A temporary etcd may use up one whole wait before the lasting one starts.
    let since = wait_for(time_left.max(2 * start_limit(cluster)), attempt).await?;
    Ok((since > held_at + POLL_LAG).then_some(since))
}

async fn wait_for(limit: Duration, attempt: impl AsyncFn() -> Result<Micros>) -> Result<Micros, StepError> {
    wait::within("a lasting quorum", limit, || attempt())
        .await
        .map_err(|last_seen| late_unless_cannot_tell("quorum", format!("a lasting quorum within {limit:?}"), last_seen))
}

/// What is known when a write has committed, but no majority answers the polls.
struct UnseenMajority {
    member_has_stopped: bool,
    has_open_fault: bool,
    polls_have_caught_up: bool,
}

impl UnseenMajority {
    /// An open fault may hide a part of the majority from the polls. The quorum then stands, unless a member has stopped.
    fn check_quorum_stands(&self) -> Result<()> {
        ensure!(!self.member_has_stopped, "a member has stopped, and no majority answers");
        if !self.has_open_fault {
            // The majority may be out of Quorate's reach, which is no failure of the cluster.
            return Err(anyhow!("a write committed, but no majority answers Quorate's polls").context(CannotTell));
        }
        ensure!(self.polls_have_caught_up, "the polls may not have seen every member yet");
        Ok(())
    }
}

/// Returns since when a majority of the voters have answered, if they follow a leader and are not among `left_out`.
fn majority_since(cluster: &Cluster, left_out: &[String]) -> Option<Micros> {
    let mut following = cluster.monitor.answering();
    following.retain(|polled| polled.status.leader != 0 && !polled.status.learner);
    let names = following.iter().map(|polled| &polled.member.name).filter(|name| !left_out.contains(name));
    let mut up_since = Vec::from_iter(names.filter_map(|name| cluster.monitor.up_since(name)));
    up_since.sort_unstable();
    up_since.get(cluster.monitor.voters() / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn outcome(member_has_stopped: bool, has_open_fault: bool) -> Result<Micros, StepError> {
        let unseen = UnseenMajority { member_has_stopped, has_open_fault, polls_have_caught_up: true };
        wait_for(Duration::from_mins(4), async || unseen.check_quorum_stands().map(|()| 7)).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_majority_that_commits_unseen_is_the_clusters_failure_only_if_a_member_has_stopped() {
        assert!(matches!(outcome(false, true).await, Ok(7)));
        let Err(StepError::Broke(error)) = outcome(false, false).await else { panic!("the lab is not blamed") };
        assert!(format!("{error:#}").ends_with("no majority answers Quorate's polls"), "{error:#}");
        for has_open_fault in [false, true] {
            assert!(matches!(outcome(true, has_open_fault).await, Err(StepError::Failed { check: "quorum", .. })));
        }
    }
}
