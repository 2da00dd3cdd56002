//! Polls every member's status, and the membership.

use anyhow::{Context, Result, ensure};
use quorate_judge::history::{Event, MemberStatus, Micros, Peer};
use quorate_lab::{Etcd, Member, Recorder, View, member_status, peer, timed_out, wait};
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::MissedTickBehavior;

const POLL_EVERY: Duration = Duration::from_millis(40);
const POLL_LIMIT: Duration = Duration::from_millis(500);
const RECORD_EVERY: Micros = 1_000_000;

#[derive(Clone)]
pub(crate) struct Monitor {
    shared: Arc<Shared>,
    /// Polling ends with the last clone.
    _polling: Arc<JoinSet<()>>,
}

struct Shared {
    etcd: Etcd,
    view: View,
    recorder: Recorder,
    samples: Mutex<BTreeMap<String, Sample>>,
    membership: Mutex<Vec<Peer>>,
}

#[derive(Clone)]
struct Sample {
    asked: Micros,
    recorded: Micros,
    status: Option<MemberStatus>,
    process: Process,
}

/// What the polls show of a member's process. A timeout does not show that it has ended, but any other error does.
#[derive(Clone, Copy, Default)]
struct Process {
    /// When the latest poll was sent that found no process.
    last_absent: Micros,
    /// When the current process first answered.
    up_since: Option<Micros>,
    address: Option<IpAddr>,
    /// The member ID in its latest answer, or in that of an earlier process.
    id: Option<u64>,
}

pub(crate) struct Roles {
    pub leader: Member,
    /// The voters that answer and follow it.
    pub followers: Vec<Member>,
    pub voters: usize,
}

impl Monitor {
    pub fn start(etcd: &Etcd, view: &View, recorder: &Recorder) -> Self {
        let (etcd, view, recorder) = (etcd.clone(), view.clone(), recorder.clone());
        let shared = Arc::new(Shared { etcd, view, recorder, samples: Mutex::default(), membership: Mutex::default() });
        let mut polling = JoinSet::new();
        polling.spawn(shared.clone().poll_statuses());
        polling.spawn(shared.clone().poll_membership());
        Self { shared, _polling: Arc::new(polling) }
    }

    pub fn members(&self) -> Vec<Member> {
        self.shared.view.members()
    }

    /// The members that answered their latest poll, with what they said.
    pub fn answering(&self) -> Vec<(Member, MemberStatus)> {
        self.shared.answering(0)
    }

    fn process(&self, member: &str) -> Process {
        self.shared.samples.lock().expect("no poll panics").get(member).map(|sample| sample.process).unwrap_or_default()
    }

    /// Since when the member's current process has answered.
    pub fn up_since(&self, member: &str) -> Option<Micros> {
        self.process(member).up_since
    }

    /// Whether the member's current process, if it has one, has never answered.
    pub fn is_starting(&self, member: &str) -> bool {
        self.up_since(member).is_none()
    }

    /// Whether a poll that was sent after `moment` found no process.
    pub fn has_stopped_since(&self, member: &str, moment: Micros) -> bool {
        self.process(member).last_absent > moment
    }

    /// The name of the pod that runs the member with this ID, if that pod is still there.
    pub fn name_of(&self, id: u64) -> Option<String> {
        let samples = self.shared.samples.lock().expect("no poll panics");
        samples.iter().find(|(_, sample)| sample.process.id == Some(id)).map(|(name, _)| name.clone())
    }

    pub fn membership(&self) -> Vec<Peer> {
        self.shared.membership.lock().expect("no poll panics").clone()
    }

    pub fn voters(&self) -> usize {
        self.shared.membership.lock().expect("no poll panics").iter().filter(|peer| !peer.learner).count()
    }

    pub fn learners(&self) -> usize {
        self.shared.membership.lock().expect("no poll panics").iter().filter(|peer| peer.learner).count()
    }

    /// Fails unless a majority, asked from `since` on, names the same leader and that one agrees.
    pub fn roles(&self, since: Micros) -> Result<Roles> {
        let fresh = self.shared.answering(since);
        // Waiting for every member that is still answering makes the choice among followers depend on the seed alone.
        ensure!(fresh.len() == self.answering().len(), "some members have not answered");
        let leading =
            fresh.iter().filter(|(_, status)| status.leader == status.id).max_by_key(|(_, status)| status.term);
        let (leader, lead) =
            leading.with_context(|| format!("none of the {} members that answer leads", fresh.len()))?;
        let follows = |status: &MemberStatus| status.leader == lead.id && status.id != lead.id && !status.learner;
        let followers: Vec<Member> =
            fresh.iter().filter(|(_, status)| follows(status)).map(|(member, _)| member.clone()).collect();
        let voters = self.voters();
        ensure!(
            voters > 0 && followers.len() >= voters / 2,
            "{} leads, but only {} of {voters} voters follow",
            leader.name,
            followers.len()
        );
        Ok(Roles { leader: leader.clone(), followers, voters })
    }
}

impl Shared {
    fn answering(&self, since: Micros) -> Vec<(Member, MemberStatus)> {
        let members = self.view.members();
        let samples = self.samples.lock().expect("no poll panics");
        let status = |member: &Member| samples.get(&member.name).filter(|sample| sample.asked >= since)?.status.clone();
        members.into_iter().filter_map(|member| status(&member).map(|status| (member, status))).collect()
    }

    /// A member that hangs holds up only its own polls.
    async fn poll_statuses(self: Arc<Self>) {
        let (mut polls, mut under_way) = (JoinSet::new(), HashMap::<String, AbortHandle>::new());
        let mut ticks = tokio::time::interval(wait::scaled(POLL_EVERY));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            while polls.try_join_next().is_some() {}
            under_way.retain(|_, poll| !poll.is_finished());
            let members = self.view.members();
            let known: Vec<String> = self.samples.lock().expect("no poll panics").keys().cloned().collect();
            for gone in known.iter().filter(|name| !members.iter().any(|member| member.name == **name)) {
                self.note(gone, self.recorder.now(), None, Process::default());
                self.samples.lock().expect("no poll panics").remove(gone);
            }
            for member in members {
                under_way.entry(member.name.clone()).or_insert_with(|| polls.spawn(self.clone().poll(member)));
            }
        }
    }

    async fn poll(self: Arc<Self>, member: Member) {
        let asked = self.recorder.now();
        let reply =
            self.etcd.call(&member, wait::scaled(POLL_LIMIT), |mut client| async move { client.status().await }).await;
        let status = reply.as_ref().ok().and_then(member_status);
        let known = self.samples.lock().expect("no poll panics").get(&member.name).map(|sample| sample.process);
        let mut process = known.unwrap_or_default();
        let has_ended = reply.as_ref().is_err_and(|error| !timed_out(error) || member.container.is_none());
        if has_ended {
            process.last_absent = asked;
        }
        if has_ended || process.address != member.address {
            process.up_since = None;
        }
        process.address = member.address;
        if let Some(status) = &status {
            process.up_since.get_or_insert(self.recorder.now());
            process.id = Some(status.id);
        }
        self.note(&member.name, asked, status, process);
    }

    fn note(&self, member: &str, asked: Micros, status: Option<MemberStatus>, process: Process) {
        let steady =
            |status: &Option<MemberStatus>| status.clone().map(|status| MemberStatus { revision: 0, ..status });
        let mut samples = self.samples.lock().expect("no poll panics");
        let same = samples
            .get(member)
            .filter(|old| steady(&old.status) == steady(&status) && asked < old.recorded + RECORD_EVERY);
        let record =
            || self.recorder.record(Event::Status { member: member.to_owned(), status: status.clone().map(Box::new) });
        let recorded = same.map_or_else(record, |old| old.recorded);
        samples.insert(member.to_owned(), Sample { asked, recorded, status, process });
    }

    async fn poll_membership(self: Arc<Self>) {
        loop {
            // The leader's list is the freshest.
            let source =
                self.answering(0).into_iter().max_by_key(|(_, status)| (status.term, status.leader == status.id));
            let listed = match &source {
                Some((member, _)) => self
                    .etcd
                    .call(member, wait::scaled(POLL_LIMIT), |mut client| async move { client.member_list().await })
                    .await
                    .ok(),
                None => None,
            };
            if let Some(listed) = &listed {
                let members: Vec<Peer> = listed.members().iter().map(peer).collect();
                if std::mem::replace(&mut *self.membership.lock().expect("no poll panics"), members.clone()) != members
                {
                    self.recorder.record(Event::Membership { members });
                }
            }
            tokio::time::sleep(wait::scaled(POLL_EVERY) * if listed.is_some() { 6 } else { 1 }).await;
        }
    }
}
