//! Polls every member's status, and the membership.

use anyhow::{Context, Result, ensure};
use quorate_judge::history::{Event, MemberStatus, Micros, Peer};
use quorate_lab::{Etcd, Member, Recorder, View, member_status, peer, wait};
use std::collections::{BTreeMap, HashMap};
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
                self.note(gone, self.recorder.now(), None);
                self.samples.lock().expect("no poll panics").remove(gone);
            }
            for member in members {
                under_way.entry(member.name.clone()).or_insert_with(|| polls.spawn(self.clone().poll(member)));
            }
        }
    }

    async fn poll(self: Arc<Self>, member: Member) {
        let asked = self.recorder.now();
        let reply = self
            .etcd
            .call(&member, wait::scaled(POLL_LIMIT), |mut client| async move { client.status().await })
            .await
            .ok();
        let status = reply.as_ref().and_then(member_status);
        self.note(&member.name, asked, status);
    }

    fn note(&self, member: &str, asked: Micros, status: Option<MemberStatus>) {
        let steady =
            |status: &Option<MemberStatus>| status.clone().map(|status| MemberStatus { revision: 0, ..status });
        let mut samples = self.samples.lock().expect("no poll panics");
        let same = samples
            .get(member)
            .filter(|old| steady(&old.status) == steady(&status) && asked < old.recorded + RECORD_EVERY);
        let record =
            || self.recorder.record(Event::Status { member: member.to_owned(), status: status.clone().map(Box::new) });
        let recorded = same.map_or_else(record, |old| old.recorded);
        samples.insert(member.to_owned(), Sample { asked, recorded, status });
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
