//! The calls that a scenario spells out, and what later steps may ask about them.

mod admin;
mod keys;
mod lease;
mod watch;

pub(super) use lease::Holder;
pub(super) use watch::Watcher;

use super::Stage;
use anyhow::{Context, Result};
use etcd_client::{Client, ResponseHeader};
use quorate_lab::{Etcd, Member, StepError};
use quorate_spec::{Route, Step};
use std::collections::HashMap;
use std::time::Duration;

/// Longer than a poll that goes unanswered.
const ROLES_LIMIT: Duration = Duration::from_millis(700);
/// etcd gives a request 5 s and two election timeouts. A call waits 3 s longer, so that etcd's own error is heard.
const LIMIT_BESIDES_ELECTIONS: Duration = Duration::from_secs(8);

/// What earlier calls have left, by name.
#[derive(Default)]
pub(super) struct Named {
    revisions: HashMap<String, i64>,
    pub watches: HashMap<String, Watcher>,
    pub leases: HashMap<String, Holder>,
}

impl Named {
    fn revision(&self, name: &str) -> Result<i64> {
        name.parse()
            .ok()
            .or(self.revisions.get(name).copied())
            .with_context(|| format!("no step saved the revision {name}"))
    }

    pub fn lease(&self, name: &str) -> Result<&Holder> {
        self.leases.get(name).with_context(|| format!("no step granted the lease {name}"))
    }
}

/// The way to one member.
#[derive(Clone)]
struct Line {
    etcd: Etcd,
    member: Member,
    limit: Duration,
}

/// Why a call did not do what its step says.
enum Miss {
    /// etcd's error, or the lack of an answer.
    Error(String),
    /// A reply with other content.
    Other {
        expected: String,
        saw: String,
    },
    Lab(anyhow::Error),
}

impl From<anyhow::Error> for Miss {
    fn from(error: anyhow::Error) -> Self {
        Self::Lab(error)
    }
}

/// The revision of the reply, where it has one.
type Outcome = Result<Option<i64>, Miss>;

fn revision_of(header: Option<&ResponseHeader>) -> Option<i64> {
    header.map(ResponseHeader::revision)
}

impl Line {
    async fn call<T, F>(&self, call: impl FnOnce(Client) -> F) -> Result<T, Miss>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        self.etcd.call(&self.member, self.limit, call).await.map_err(|error| Miss::Error(error.to_string()))
    }
}

/// Holds an outcome against the `error` that the step expects, or against none.
fn weigh(outcome: Outcome, error: Option<&str>, member: &str) -> Result<Option<i64>, StepError> {
    let failed = |expected: String, saw: String, timed| {
        Err(StepError::Failed { check: "call", expected: format!("{expected} from {member}"), saw, timed })
    };
    let expected = error.map_or("a reply".to_owned(), |error| format!("an error with `{error}`"));
    match (outcome, error) {
        (Err(Miss::Lab(error)), _) => Err(StepError::Broke(error)),
        (Ok(revision), None) => Ok(revision),
        (Ok(_) | Err(Miss::Other { .. }), Some(_)) => failed(expected, "a reply".to_owned(), false),
        (Err(Miss::Other { expected, saw }), None) => failed(expected, saw, false),
        (Err(Miss::Error(said)), Some(wanted)) if said.contains(wanted) => Ok(None),
        (Err(Miss::Error(said)), _) => {
            let timed = ["no answer", "timed out", "leader changed"].iter().any(|words| said.contains(words));
            failed(expected, said, timed)
        }
    }
}

impl Stage<'_> {
    /// The leader if there is one, and otherwise any member.
    async fn anyone(&self) -> Result<Member> {
        // A leader that an earlier step has deposed may not know it, so the others are heard first.
        let roles = || async { self.monitor.roles(self.stirred) };
        if let Ok(roles) = quorate_lab::wait::within("a leader", ROLES_LIMIT, roles).await {
            return Ok(roles.leader);
        }
        let answering = self.monitor.answering().into_iter().filter(|(member, _)| member.container.is_some());
        let best = answering
            .max_by_key(|(_, status)| (status.leader == status.id, status.leader != 0, !status.learner, status.term));
        let running = || self.lab.view.members().into_iter().min_by_key(|member| member.container.is_none());
        best.map(|(member, _)| member).or_else(running).context("there is no member to call")
    }

    pub(super) async fn call(&mut self, step: &Step, route: &Route) -> Result<(), StepError> {
        let members = match route.via {
            Some(selector) => self.aim(selector).await?,
            None => vec![self.anyone().await?],
        };
        let user = route.user.as_ref().and_then(|user| user.split_once(':'));
        let etcd = self.etcd.for_scripted_calls();
        let etcd = user.map_or(etcd.clone(), |(name, password)| etcd.logging_in(name, password));
        let limit = LIMIT_BESIDES_ELECTIONS + 2 * self.recorder.election_timeout();
        for member in members {
            let line = Line { etcd: etcd.clone(), member, limit };
            if let Some(patience) = route.give_up_after {
                match tokio::time::timeout(patience.0, self.send(&line, step, route)).await {
                    Ok(Err(Miss::Lab(error))) => return Err(error.into()),
                    _ => continue,
                }
            }
            let outcome = self.send(&line, step, route).await;
            let revision = weigh(outcome, route.error.as_deref(), &line.member.name)?;
            if let Some(name) = &route.save {
                self.named
                    .revisions
                    .insert(name.clone(), revision.context("this call's reply has no revision to save")?);
            }
        }
        Ok(())
    }

    async fn send(&mut self, line: &Line, step: &Step, route: &Route) -> Outcome {
        let named = &mut self.named;
        match step {
            Step::Put(put) => keys::put(line, &put.request, named).await,
            Step::Get(get) => keys::get(line, &get.request, named).await,
            Step::Del(del) => keys::del(line, &del.request).await,
            Step::Txn(txn) => keys::txn(line, &txn.request).await,
            Step::Watch(watch) => {
                let from = watch.request.from.as_ref().map(|from| named.revision(from)).transpose()?;
                let (watcher, revision) = Watcher::open(line, &watch.request, from, route.error.is_some()).await?;
                named.watches.insert(watch.request.name.clone(), watcher);
                Ok(revision)
            }
            Step::Lease(lease) => {
                let roams = route.via.is_none().then(|| self.lab.view.clone());
                let (holder, revision) = Holder::grant(line, &lease.request, roams).await?;
                named.leases.insert(lease.request.name.clone(), holder);
                Ok(revision)
            }
            Step::Revoke(revoke) => named.lease(&revoke.request.lease)?.revoke(line).await,
            Step::Compact(compact) => admin::compact(line, &compact.request.revision, named).await,
            Step::Defragment(_) => line.call(|mut client| async move { client.defragment().await }).await.map(|_| None),
            Step::Disarm(disarm) => admin::disarm(line, disarm.request.alarm).await,
            Step::Auth(auth) => admin::auth(line, &auth.request).await,
            _ => unreachable!("only calls have a route"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_holds_only_with_the_reply_or_the_error_that_the_step_names() {
        let denied = || Err(Miss::Error("permission denied".into()));
        let other = || Err(Miss::Other { expected: "a".into(), saw: "b".into() });
        let holds = |outcome, error| weigh(outcome, error, "etcd-0").is_ok();
        assert!(holds(Ok(None), None) && holds(denied(), Some("denied")));
        assert!(!holds(Ok(None), Some("denied")) && !holds(denied(), None) && !holds(denied(), Some("timed out")));
        assert!(!holds(other(), None) && !holds(other(), Some("b")));
    }
}
