//! Clients that use every option of etcd's requests, and send requests that etcd must refuse. Each call goes to a member
//! that is drawn at random. `quorate_judge::history::api` explains their sessions.

mod contest;
mod grpc;
mod requests;
mod watch;

use super::client::{Client, PAUSE_AFTER_ERROR};
use super::monitor::PolledMember;
use contest::Owner;
use etcd_client::WatchStream;
use grpc::{Answer, Prefix};
use quorate_judge::history::api::{Call, Contest, Filter, Keys, Op, Outcome, Put, Range, Refusal, Request, Watch};
use quorate_judge::history::{self, Micros};
use quorate_lab::Member;
use quorate_spec::{CALL_LIMIT, Workload};
use rand::Rng;
use rand::seq::IteratorRandom;
use requests::{Known, Requests, all_keys};

/// A session ends after this many revisions, which keeps the judge's model of it small.
const SESSION_LENGTH: usize = 200;
/// How many revisions ahead a watch may start.
const MOST_AHEAD: i64 = 100;

pub(super) async fn run(mut client: Client, settings: Workload) {
    while client.wait_for_next_call().await {
        let id = client.shared.calls.unique_id();
        let pauses = client.shared.gate.subscribe_to_pauses();
        let known = Known::default();
        let mut session =
            Session { client: &mut client, settings: &settings, id, prefix: Prefix::of(id), known, pauses };
        let _ = session.run().await;
    }
}

/// The session's keys are no longer known, or the workload has stopped.
struct Ended;

struct Session<'a> {
    client: &'a mut Client,
    settings: &'a Workload,
    id: u64,
    prefix: Prefix,
    known: Known,
    /// A restore may take the session's writes back, so the session ends with the first pause.
    pauses: tokio::sync::watch::Receiver<()>,
}

impl Session<'_> {
    async fn run(&mut self) -> Result<(), Ended> {
        while self.known.revisions.len() < SESSION_LENGTH {
            match self.client.random.random_range(0..100) {
                0..3 => self.watch_from_past().await?,
                3..5 => self.watch_from_future().await?,
                5 if self.settings.compact => self.compact_and_watch().await?,
                6 | 7 => self.contend().await?,
                8..14 => self.change_leases().await?,
                _ => self.random_op().await?,
            }
        }
        Ok(())
    }

    fn requests(&mut self) -> Requests<'_> {
        Requests {
            random: &mut self.client.random,
            known: &self.known,
            revisions_in_txn: self.settings.revisions_in_txn,
        }
    }

    fn revision(&self) -> i64 {
        self.known.revisions.last().copied().unwrap_or(0)
    }

    /// Waits until the next call is due, and draws a member that follows a leader.
    async fn next_member(&mut self) -> Result<Member, Ended> {
        while self.client.wait_for_next_call().await {
            let answering = self.client.shared.monitor.answering().into_iter();
            let serving = answering.filter(|polled| polled.status.leader != 0 && !polled.status.learner);
            match serving.choose(&mut self.client.random) {
                Some(polled) => return Ok(polled.member),
                None => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
            }
        }
        Err(Ended)
    }

    async fn random_op(&mut self) -> Result<(), Ended> {
        let (member, op) = (self.next_member().await?, self.requests().op());
        let may_write = !matches!(op, Op::Range(_));
        if matches!(self.send(&member, Request::Op(op)).await?, Outcome::Refused(_)) && may_write {
            // A refused request must have no effect on any member.
            for polled in self.client.shared.monitor.answering() {
                self.send(&polled.member, Request::Op(Op::Range(Range { keys: all_keys(), ..Range::default() })))
                    .await?;
            }
        }
        Ok(())
    }

    async fn change_leases(&mut self) -> Result<(), Ended> {
        let member = self.next_member().await?;
        let request = match (self.requests().lease(), self.client.random.random_range(0..6)) {
            (0, _) | (_, 0..3) => {
                let lease = self.client.shared.calls.unique_id() as i64;
                self.known.leases.push(lease);
                Request::Grant { lease }
            }
            (lease, 3) => Request::Grant { lease },
            (lease, _) => Request::Revoke { lease },
        };
        self.send(&member, request).await.map(drop)
    }

    /// Makes a call, and records it.
    async fn send(&mut self, member: &Member, request: Request) -> Result<Outcome, Ended> {
        let shared = self.client.shared.clone();
        let _permit = shared.gate.enter().await;
        self.check_not_paused()?;
        let invoked = shared.calls.now();
        let send = async |client: etcd_client::Client| -> Answer {
            match &request {
                Request::Op(op) => self.prefix.send(client, op).await,
                Request::Grant { lease } => grpc::grant(client, *lease).await,
                Request::Revoke { lease } => grpc::revoke(client, *lease).await,
                Request::Watch(_) | Request::Contend(_) => unreachable!("neither is a single call"),
            }
        };
        let result = self.client.etcd.call(member, CALL_LIMIT, send).await;
        let had_no_effect =
            matches!(request, Request::Op(Op::Range(_))) || result.as_ref().is_err_and(quorate_lab::never_sent);
        let outcome = match result {
            Ok((revision, reply)) => Outcome::Ok { revision, reply },
            Err(error) => {
                let error = error.to_string();
                Refusal::with_message(&error).map_or(Outcome::Unknown { error }, Outcome::Refused)
            }
        };
        let is_serializable = matches!(request, Request::Op(Op::Range(Range { serializable: true, .. })));
        self.record(member, invoked, request, outcome.clone());
        match outcome {
            Outcome::Ok { revision, .. } if revision > self.revision() && !is_serializable => {
                self.known.revisions.push(revision)
            }
            Outcome::Unknown { .. } if !had_no_effect => return Err(Ended),
            _ => {}
        }
        Ok(outcome)
    }

    fn was_paused(&self) -> bool {
        self.pauses.has_changed().unwrap_or(true)
    }

    fn check_not_paused(&self) -> Result<(), Ended> {
        if self.was_paused() || self.client.shared.calls.is_stopped() { Err(Ended) } else { Ok(()) }
    }

    fn record(&self, member: &Member, invoked: Micros, request: Request, outcome: Outcome) {
        self.client.shared.calls.api_call(Call {
            session: self.id,
            member: member.name.clone(),
            invoked,
            request,
            outcome,
        });
    }

    async fn watch_from_past(&mut self) -> Result<(), Ended> {
        let from = self.requests().revision();
        self.watch(from).await
    }

    async fn watch_from_future(&mut self) -> Result<(), Ended> {
        let from = self.revision() + self.client.random.random_range(1..=MOST_AHEAD);
        self.watch(from).await
    }

    /// Compacts at one of the session's revisions, which may be that of a deletion, and watches from exactly there.
    async fn compact_and_watch(&mut self) -> Result<(), Ended> {
        let (member, revision) = (self.next_member().await?, self.requests().revision());
        self.check_not_paused()?;
        if revision > 0 {
            self.client.call_member(&member, history::Request::Compact { revision }).await;
        }
        self.watch(revision).await
    }

    /// Opens a watch, goes on with other calls until the store has reached `from`, and then reads the watch's events.
    async fn watch(&mut self, from: i64) -> Result<(), Ended> {
        let member = self.next_member().await?;
        let filter = self.requests().pick(&[None, None, Some(Filter::NoPut), Some(Filter::NoDelete)]);
        let watch = Watch { from: from.max(1), prev_kv: self.requests().chance(0.5), filter };
        let Some((invoked, stream)) = self.open_watch(&member, watch).await? else { return Ok(()) };
        self.random_op().await?;
        while self.revision() < from {
            self.random_op().await?;
        }
        let key = watch::LAST_KEY.to_owned();
        let put = self.until_done(Op::Put(Put { key: key.clone(), value: key.clone(), ..Put::default() })).await?;
        let delete = self.until_done(Op::Delete { keys: Keys { key, end: None }, prev_kv: false }).await?;
        let last = if filter == Some(Filter::NoDelete) { put } else { delete };
        let has_last = |polled: &PolledMember| polled.member.name == member.name && polled.status.revision >= last;
        let member_has_last = || self.client.shared.monitor.answering().iter().any(has_last);
        let reply = watch::read_until(stream, &self.prefix, last, member_has_last).await;
        // A watch that is still silent when the workload stops must be recorded too.
        if self.was_paused() {
            return Err(Ended);
        }
        self.record(&member, invoked, Request::Watch(watch), Outcome::Ok { revision: 0, reply });
        Ok(())
    }

    /// Returns when the watch was opened, and its stream. Records a watch that could not be opened.
    async fn open_watch(&self, member: &Member, watch: Watch) -> Result<Option<(Micros, WatchStream)>, Ended> {
        let Client { etcd, shared, .. } = &*self.client;
        // Without the permit, the watch could reach the cluster that a restore is replacing.
        let _permit = shared.gate.enter().await;
        self.check_not_paused()?;
        let invoked = shared.calls.now();
        let opened = etcd.call(member, CALL_LIMIT, |client| watch::open(client, &self.prefix, watch)).await;
        if let Err(error) = &opened {
            self.record(member, invoked, Request::Watch(watch), Outcome::Unknown { error: error.to_string() });
        }
        Ok(opened.ok().map(|stream| (invoked, stream)))
    }

    /// Sends a write until one has reached a member, and returns its revision.
    async fn until_done(&mut self, op: Op) -> Result<i64, Ended> {
        loop {
            let member = self.next_member().await?;
            if let Outcome::Ok { revision, .. } = self.send(&member, Request::Op(op.clone())).await? {
                return Ok(revision);
            }
        }
    }

    async fn contend(&mut self) -> Result<(), Ended> {
        let (first, second) = (self.next_member().await?, self.next_member().await?);
        let contest = self.requests().pick(&[Contest::Lock, Contest::Election]);
        let Client { etcd, shared, .. } = &*self.client;
        let _permit = shared.gate.enter().await;
        self.check_not_paused()?;
        let invoked = shared.calls.now();
        // A contest's keys lie outside the session's prefix, so its outcome does not matter to the session.
        let name = Prefix::of(shared.calls.unique_id()).0 + "contest";
        let owner = |client: etcd_client::Client| Owner { client, lease: shared.calls.unique_id() as i64 };
        let contend = async {
            let other = etcd.call(&second, CALL_LIMIT, async |client| Ok(client)).await?;
            etcd.call(&first, CALL_LIMIT, |client| contest::contend(contest, &name, [owner(client), owner(other)]))
                .await
        };
        let outcome = match contend.await {
            Ok((revision, reply)) => Outcome::Ok { revision, reply },
            Err(error) => Outcome::Unknown { error: error.to_string() },
        };
        self.record(&first, invoked, Request::Contend(contest), outcome);
        Ok(())
    }
}
