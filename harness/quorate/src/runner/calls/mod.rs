//! Steps that are calls to etcd, such as `put` and `watch`. The history does not record them as client calls, so each
//! step checks its own reply.

mod admin;
mod keys;
mod lease;
mod lock;
mod txn;
mod watch;

pub(super) use lease::LeaseHolder;
pub(super) use watch::ScriptedWatch;

use super::cluster::Cluster;
use crate::workload::lock::Won;
use anyhow::{Context, Result};
use etcd_client::{Client, ResponseHeader};
use quorate_lab::{Etcd, Member, StepError};
use quorate_spec::{Alarm, Auth, Compact, Delete, Get, Lease, Lock, Put, Revoke, Route, Txn, Watch};
use std::collections::HashMap;
use std::time::Duration;

/// A call's timeout is this plus two election timeouts. etcd's request timeout is 5 s plus two election timeouts, so
/// etcd's error arrives first.
const BASE_TIMEOUT: Duration = Duration::from_secs(8);
/// An error with one of these phrases could be caused by a slow host.
const TIMING_ERRORS: [&str; 3] = ["no answer", "timed out", "leader changed"];

/// What a step asks etcd to do.
#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Put(&'a Put),
    Get(&'a Get),
    Delete(&'a Delete),
    Txn(&'a Txn),
    Watch(&'a Watch),
    Lease(&'a Lease),
    Revoke(&'a Revoke),
    /// With a value, this is a campaign in an election.
    Contend(&'a Lock, Option<&'a str>),
    /// Releases the lock, or resigns from the election, of this name.
    GiveUp(&'a str),
    Compact(&'a Compact),
    Defragment,
    Disarm(Alarm),
    Auth(&'a Auth),
}

/// The revisions, watches, leases and locks of earlier steps, by the names that those steps gave them.
#[derive(Default)]
pub(super) struct ScriptedState {
    revisions: HashMap<String, i64>,
    watches: HashMap<String, ScriptedWatch>,
    pub leases: HashMap<String, LeaseHolder>,
    locks: HashMap<String, Won>,
}

impl ScriptedState {
    fn revision(&self, number_or_name: &str) -> Result<i64> {
        let number = number_or_name.parse().ok();
        let saved = self.revisions.get(number_or_name).copied();
        number.or(saved).with_context(|| format!("no step saved the revision {number_or_name}"))
    }

    pub fn watch(&self, name: &str) -> Result<&ScriptedWatch> {
        self.watches.get(name).with_context(|| format!("no step opened the watch {name}"))
    }

    pub fn lease(&self, name: &str) -> Result<&LeaseHolder> {
        self.leases.get(name).with_context(|| format!("no step granted the lease {name}"))
    }
}

/// A client of one member.
#[derive(Clone)]
struct MemberClient {
    etcd: Etcd,
    member: Member,
    timeout: Duration,
}

impl MemberClient {
    async fn call<T, F>(&self, call: impl FnOnce(Client) -> F) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        self.etcd.call(&self.member, self.timeout, call).await.map_err(|error| CallError::Etcd(error.to_string()))
    }
}

enum CallError {
    /// etcd returned an error, or did not answer.
    Etcd(String),
    /// etcd replied, but not with what the step expects.
    WrongReply { expected: String, saw: String },
    /// The call could not be made, so nothing is known about etcd.
    Lab(anyhow::Error),
}

impl From<anyhow::Error> for CallError {
    fn from(error: anyhow::Error) -> Self {
        Self::Lab(error)
    }
}

/// On success, the revision of the reply, if the reply has one.
type CallResult = Result<Option<i64>, CallError>;

fn revision_of(header: Option<&ResponseHeader>) -> Option<i64> {
    header.map(ResponseHeader::revision)
}

/// Sends the request through each of `members` in turn, and checks each result against the `error` that `route`
/// expects, if any.
pub(super) async fn perform(
    cluster: &Cluster<'_>,
    state: &mut ScriptedState,
    members: Vec<Member>,
    request: Request<'_>,
    route: &Route,
) -> Result<(), StepError> {
    let mut etcd = cluster.etcd.for_scripted_calls();
    if let Some((user, password)) = route.user.as_ref().and_then(|login| login.split_once(':')) {
        etcd = etcd.with_login(user, password);
    }
    let timeout = BASE_TIMEOUT + 2 * cluster.recorder.election_timeout();
    for member in members {
        let client = MemberClient { etcd: etcd.clone(), member, timeout };
        let sending = send(cluster, state, &client, request, route);
        if let Some(give_up_after) = route.give_up_after {
            // This call is only meant to disturb the cluster, so it may succeed, fail or time out.
            if let Ok(Err(CallError::Lab(error))) = tokio::time::timeout(give_up_after.0, sending).await {
                return Err(error.into());
            }
            continue;
        }
        let revision = check_result(sending.await, route.error.as_deref(), &client.member.name)?;
        if let Some(name) = &route.save {
            let revision = revision.context("this call's reply has no revision to save")?;
            state.revisions.insert(name.clone(), revision);
        }
    }
    Ok(())
}

async fn send(
    cluster: &Cluster<'_>,
    state: &mut ScriptedState,
    client: &MemberClient,
    request: Request<'_>,
    route: &Route,
) -> CallResult {
    match request {
        Request::Put(put) => keys::put(client, put, state).await,
        Request::Get(get) => keys::get(client, get, state).await,
        Request::Delete(delete) => keys::delete(client, delete).await,
        Request::Txn(txn) => txn::run(client, txn, state).await,
        Request::Watch(watch) => {
            let start_revision = watch.from.as_ref().map(|from| state.revision(from)).transpose()?;
            let expects_error = route.error.is_some();
            let (opened, revision) = ScriptedWatch::open(client, watch, start_revision, expects_error).await?;
            state.watches.insert(watch.name.clone(), opened);
            Ok(revision)
        }
        Request::Lease(lease) => {
            // Unless the step names a member with `via`, the keep-alive client may fail over to any member.
            let failover = route.via.is_none().then(|| cluster.lab.view.clone());
            let (holder, revision) = LeaseHolder::grant(client, lease, failover).await?;
            state.leases.insert(lease.name.clone(), holder);
            Ok(revision)
        }
        Request::Revoke(revoke) => state.lease(&revoke.lease)?.revoke(client).await,
        Request::Contend(lock, value) => lock::contend(client, lock, value, state).await,
        Request::GiveUp(name) => lock::give_up(client, name, state).await,
        Request::Compact(compact) => admin::compact(client, &compact.revision, state).await,
        Request::Defragment => admin::defragment(client).await,
        Request::Disarm(alarm) => admin::disarm(client, alarm).await,
        Request::Auth(auth) => admin::auth(client, auth, &cluster.plan.scenario.etcd).await,
    }
}

/// Returns the reply's revision if the call ended as the step expects: with an error that contains `expected_error`, or
/// with the right reply if there is no `expected_error`.
fn check_result(result: CallResult, expected_error: Option<&str>, member: &str) -> Result<Option<i64>, StepError> {
    let failed = |expected: String, saw: String, timed| {
        Err(StepError::Failed { check: "call", expected: format!("{expected} from {member}"), saw, timed })
    };
    let expected = expected_error.map_or("a reply".to_owned(), |error| format!("an error with `{error}`"));
    match result {
        Err(CallError::Lab(error)) => Err(StepError::Broke(error)),
        Ok(_) | Err(CallError::WrongReply { .. }) if expected_error.is_some() => {
            failed(expected, "a reply".to_owned(), false)
        }
        Ok(revision) => Ok(revision),
        Err(CallError::WrongReply { expected, saw }) => failed(expected, saw, false),
        Err(CallError::Etcd(message)) if expected_error.is_some_and(|error| message.contains(error)) => Ok(None),
        Err(CallError::Etcd(message)) => {
            let timed = TIMING_ERRORS.iter().any(|phrase| message.contains(phrase));
            failed(expected, message, timed)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_passes_only_with_the_reply_or_the_error_that_the_step_expects() {
        let denied = || Err(CallError::Etcd("permission denied".into()));
        let wrong_reply = || Err(CallError::WrongReply { expected: "a".into(), saw: "b".into() });
        let passes = |result, expected_error| check_result(result, expected_error, "etcd-0").is_ok();
        assert!(passes(Ok(None), None));
        assert!(passes(denied(), Some("denied")));
        assert!(!passes(Ok(None), Some("denied")));
        assert!(!passes(denied(), None));
        assert!(!passes(denied(), Some("timed out")));
        assert!(!passes(wrong_reply(), None));
        assert!(!passes(wrong_reply(), Some("b")));
    }
}
