//! Polls every member's status and the cluster's member list, and records them.

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use quorate_judge::history::{Event, MemberStatus, Micros, Peer};
use quorate_lab::{
    Etcd, Member, Recorder, View, connection_refused, member_status, peer, timed_out, token_refused, wait,
};
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::MissedTickBehavior;

const POLL_EVERY: Duration = Duration::from_millis(40);
const MEMBER_LIST_EVERY: Duration = Duration::from_millis(240);
const POLL_LIMIT: Duration = Duration::from_millis(500);
/// A status is recorded this often if nothing but its revision has changed. Any other change is recorded at once.
const RECORD_EVERY: Micros = 1_000_000;

#[derive(Clone)]
pub(crate) struct Monitor {
    poller: Arc<Poller>,
    /// Polling ends when the last clone of the monitor is dropped.
    _tasks: Arc<JoinSet<()>>,
}

/// A member, and the status from its latest poll.
pub(crate) struct PolledMember {
    pub member: Member,
    pub status: MemberStatus,
}

pub(crate) struct Roles {
    pub leader: Member,
    /// The voters that answer and that follow the leader.
    pub followers: Vec<Member>,
    /// The number of voters in the member list, whether or not they answer.
    pub voters: usize,
}

struct Poller {
    etcd: Etcd,
    view: View,
    recorder: Recorder,
    /// By member name.
    latest_polls: Mutex<BTreeMap<String, Poll>>,
    /// For each member, the send time of the latest poll whose answer named a leader. It outlives the member's pod.
    last_with_leader: Mutex<HashMap<String, Micros>>,
    membership: Mutex<Vec<Peer>>,
    /// Held while the member list is read, so that an older list cannot replace a newer one.
    reading_membership: tokio::sync::Mutex<()>,
}

struct Poll {
    sent_at: Micros,
    /// When this member's status was last written to the history.
    recorded_at: Micros,
    /// `None` if the poll failed.
    status: Option<MemberStatus>,
    process: Process,
}

/// What the polls so far show about a member's process.
#[derive(Clone, Copy, Default)]
struct Process {
    /// The send time of the latest poll that found no process running.
    last_absent: Micros,
    /// The send time of the latest poll that found nothing listening.
    last_refused: Micros,
    /// Whether a poll has been answered since then.
    was_listening: bool,
    /// When the current process first answered.
    up_since: Option<Micros>,
    address: Option<IpAddr>,
    /// The member ID in the latest answer, which may have come from an earlier process.
    member_id: Option<u64>,
}

impl Monitor {
    pub fn start(etcd: &Etcd, view: &View, recorder: &Recorder) -> Self {
        let poller = Arc::new(Poller {
            etcd: etcd.clone(),
            view: view.clone(),
            recorder: recorder.clone(),
            latest_polls: Mutex::default(),
            last_with_leader: Mutex::default(),
            membership: Mutex::default(),
            reading_membership: tokio::sync::Mutex::default(),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(poller.clone().poll_statuses());
        tasks.spawn(poller.clone().poll_membership());
        Self { poller, _tasks: Arc::new(tasks) }
    }

    pub fn members(&self) -> Vec<Member> {
        self.poller.view.members()
    }

    /// Returns the members that answered their latest poll.
    pub fn answering(&self) -> Vec<PolledMember> {
        self.poller.answered_since(0)
    }

    /// Returns when the member's current process first answered.
    pub fn up_since(&self, member: &str) -> Option<Micros> {
        self.poller.process(member).up_since
    }

    /// Returns true if the member has no process, or its current process has never answered.
    pub fn is_starting(&self, member: &str) -> bool {
        self.up_since(member).is_none()
    }

    /// Returns true if a poll that was sent after `moment` found that the member's process was not running.
    pub fn has_stopped_since(&self, member: &str, moment: Micros) -> bool {
        self.poller.process(member).last_absent > moment
    }

    /// Returns true if a poll that was sent after `moment` found nothing listening on the member's client port.
    pub fn has_refused_since(&self, member: &str, moment: Micros) -> bool {
        self.poller.process(member).last_refused > moment
    }

    /// Returns true if the member named a leader in a poll that was sent after `moment`.
    pub fn has_followed_since(&self, member: &str, moment: Micros) -> bool {
        self.poller.last_with_leader.lock().get(member).is_some_and(|at| *at > moment)
    }

    /// Returns the name of the pod that runs the member with this ID, if that pod still exists.
    pub fn pod_name_of(&self, member_id: u64) -> Option<String> {
        let polls = self.poller.latest_polls.lock();
        polls.iter().find(|(_, poll)| poll.process.member_id == Some(member_id)).map(|(name, _)| name.clone())
    }

    /// Returns etcd's member list, as last read.
    pub fn membership(&self) -> Vec<Peer> {
        self.poller.membership.lock().clone()
    }

    /// Reads the member list now, as the last one may predate a change. It stays as it is if no member answers.
    pub async fn refresh_membership(&self) {
        self.poller.refresh_membership().await;
    }

    pub fn voters(&self) -> usize {
        self.poller.membership.lock().iter().filter(|peer| !peer.learner).count()
    }

    pub fn learners(&self) -> usize {
        self.poller.membership.lock().iter().filter(|peer| peer.learner).count()
    }

    /// Returns the leader and its followers, by the polls sent at or after `since`. Fails unless a majority of the
    /// voters, including the leader itself, name the same leader.
    pub fn roles(&self, since: Micros) -> Result<Roles> {
        let fresh = self.poller.answered_since(since);
        // Wait for every member that is up, so that a random choice of follower depends on the seed and not on timing.
        ensure!(fresh.len() == self.answering().len(), "some members have not answered");
        let claimed_leaders = fresh.iter().filter(|polled| polled.status.leader == polled.status.id);
        let leader = claimed_leaders
            .max_by_key(|polled| polled.status.term)
            .with_context(|| format!("none of the {} members that answer leads", fresh.len()))?;
        let leader_id = leader.status.id;
        let follows = |status: &MemberStatus| status.leader == leader_id && status.id != leader_id && !status.learner;
        let followers: Vec<Member> =
            fresh.iter().filter(|polled| follows(&polled.status)).map(|polled| polled.member.clone()).collect();
        let voters = self.voters();
        ensure!(
            voters > 0 && followers.len() >= voters / 2,
            "{} leads, but only {} of {voters} voters follow",
            leader.member.name,
            followers.len()
        );
        Ok(Roles { leader: leader.member.clone(), followers, voters })
    }
}

impl Poller {
    /// Returns the members whose latest poll was sent at or after `since`, and was answered.
    fn answered_since(&self, since: Micros) -> Vec<PolledMember> {
        let members = self.view.members();
        let polls = self.latest_polls.lock();
        let with_status = |member: Member| {
            let poll = polls.get(&member.name).filter(|poll| poll.sent_at >= since)?;
            Some(PolledMember { member, status: poll.status.clone()? })
        };
        members.into_iter().filter_map(with_status).collect()
    }

    fn process(&self, member: &str) -> Process {
        self.latest_polls.lock().get(member).map(|poll| poll.process).unwrap_or_default()
    }

    /// Each poll is a task of its own, so a member that hangs does not delay the polls of the others.
    async fn poll_statuses(self: Arc<Self>) {
        let mut tasks = JoinSet::new();
        let mut in_flight = HashMap::<String, AbortHandle>::new();
        let mut ticks = tokio::time::interval(wait::scaled(POLL_EVERY));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            // Drop the polls that have finished.
            while tasks.try_join_next().is_some() {}
            in_flight.retain(|_, task| !task.is_finished());
            let members = self.view.members();
            self.forget_all_but(&members);
            for member in members {
                in_flight.entry(member.name.clone()).or_insert_with(|| tasks.spawn(self.clone().poll_status(member)));
            }
        }
    }

    /// Records that each member whose pod is gone has no status, and forgets that member.
    fn forget_all_but(&self, members: &[Member]) {
        let known: Vec<String> = self.latest_polls.lock().keys().cloned().collect();
        for name in known {
            if !members.iter().any(|member| member.name == name) {
                self.store(&name, self.recorder.now(), None, Process::default());
                self.latest_polls.lock().remove(&name);
            }
        }
    }

    async fn poll_status(self: Arc<Self>, member: Member) {
        let sent_at = self.recorder.now();
        let reply =
            self.etcd.call(&member, wait::scaled(POLL_LIMIT), |mut client| async move { client.status().await }).await;
        let status = reply.as_ref().ok().and_then(member_status);
        let mut process = self.process(&member.name);
        // A process that times out may only be slow or paused, and one that refuses a token runs.
        let may_run = |error: &anyhow::Error| token_refused(error) || (timed_out(error) && member.container.is_some());
        let is_absent = reply.as_ref().is_err_and(|error| !may_run(error));
        if is_absent {
            process.last_absent = sent_at;
        }
        if reply.as_ref().is_err_and(connection_refused) {
            process.last_refused = sent_at;
            if std::mem::take(&mut process.was_listening) {
                self.recorder.record(Event::StoppedListening { member: member.name.clone() });
            }
        }
        if is_absent || process.address != member.address {
            process.up_since = None;
        }
        process.address = member.address;
        if let Some(status) = &status {
            process.up_since.get_or_insert(self.recorder.now());
            process.was_listening = true;
            if status.leader != 0 {
                self.last_with_leader.lock().insert(member.name.clone(), sent_at);
            }
            process.member_id = Some(status.id);
        }
        self.store(&member.name, sent_at, status, process);
    }

    /// Stores the result of a poll, and writes the status to the history if it has changed or is due.
    fn store(&self, member: &str, sent_at: Micros, status: Option<MemberStatus>, process: Process) {
        let without_revision =
            |status: &Option<MemberStatus>| status.clone().map(|status| MemberStatus { revision: 0, ..status });
        let is_recorded = |previous: &Poll| {
            without_revision(&previous.status) == without_revision(&status)
                && sent_at < previous.recorded_at + RECORD_EVERY
        };
        let mut polls = self.latest_polls.lock();
        let recorded_at = match polls.get(member) {
            Some(previous) if is_recorded(previous) => previous.recorded_at,
            _ => {
                self.recorder.record(Event::Status { member: member.to_owned(), status: status.clone().map(Box::new) })
            }
        };
        polls.insert(member.to_owned(), Poll { sent_at, recorded_at, status, process });
    }

    async fn poll_membership(self: Arc<Self>) {
        loop {
            let pause = if self.refresh_membership().await { MEMBER_LIST_EVERY } else { POLL_EVERY };
            tokio::time::sleep(wait::scaled(pause)).await;
        }
    }

    /// Returns whether a member gave its list.
    async fn refresh_membership(&self) -> bool {
        let _reading = self.reading_membership.lock().await;
        let Some(members) = self.read_member_list().await else { return false };
        let previous = std::mem::replace(&mut *self.membership.lock(), members.clone());
        if previous != members {
            self.recorder.record(Event::Membership { members });
        }
        true
    }

    /// Reads the member list from a member in the highest term. Prefers the leader, whose list is the most recent.
    async fn read_member_list(&self) -> Option<Vec<Peer>> {
        let answering = self.answered_since(0).into_iter();
        let source = answering.max_by_key(|polled| (polled.status.term, polled.status.leader == polled.status.id))?;
        let list = |mut client: etcd_client::Client| async move { client.member_list().await };
        let reply = self.etcd.call(&source.member, wait::scaled(POLL_LIMIT), list).await.ok()?;
        Some(reply.members().iter().map(peer).collect())
    }
}
