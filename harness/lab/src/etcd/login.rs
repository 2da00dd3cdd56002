//! Quorate's own login, and the tokens that the members have given for it.
//!
//! A member is asked for a token only once it has refused a call. Logging in needs a quorum and costs the member a bcrypt
//! hash, so all clients share one token for each member, and keep it for as long as the member accepts it.

use crate::record::Member;
use etcd_client::{Channel, Client};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, select_all, select_ok};
use http::HeaderValue;
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use tonic::Status;

/// A login that was forwarded to a dead leader is never answered. So another is sent after this time, beside the first.
const SEND_AGAIN_AFTER: Duration = Duration::from_secs(1);
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);
const NOT_ENABLED: &str = "etcdserver: authentication is not enabled";
const LEARNER_REFUSAL: &str = "etcdserver: rpc not supported for learner";

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// Clones share the login and its tokens, because the login becomes known while clients are running.
#[derive(Clone, Default)]
pub(super) struct Sessions {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    login: Option<Login>,
    /// By member name.
    sessions: HashMap<String, Session>,
}

#[derive(Default)]
struct Session {
    /// The IDs of the containers that the member has had. A caller may still hold a description with an earlier one.
    containers: HashSet<String>,
    token: Option<HeaderValue>,
    /// The latest channel to the member.
    channel: Option<tonic::transport::Channel>,
    pending: Vec<(Instant, PendingLogin)>,
}

/// A login stays in flight if its caller times out, and the next caller gets its token.
type PendingLogin = Shared<BoxFuture<'static, Result<HeaderValue, Status>>>;

impl Sessions {
    pub fn set_login(&self, login: Login) {
        self.state.lock().login = Some(login);
    }

    pub fn login(&self) -> Option<Login> {
        self.state.lock().login.clone()
    }

    pub fn has_login(&self) -> bool {
        self.state.lock().login.is_some()
    }

    pub fn token(&self, member: &str) -> Option<HeaderValue> {
        self.state.lock().sessions.get(member)?.token.clone()
    }

    /// A token names a Raft index, and etcd blocks a call until it has applied that index. So the tokens of a cluster
    /// must be dropped when it is replaced, because its index starts again.
    pub fn forget_tokens(&self) {
        for session in self.state.lock().sessions.values_mut() {
            session.token = None;
        }
    }

    /// Drops the member's token if the member has a new container, which may belong to a new cluster.
    pub fn observe(&self, member: &Member) {
        let mut state = self.state.lock();
        if let Some(session) = state.sessions.get_mut(&member.name)
            && let Some(container) = &member.container
            && session.containers.insert(container.clone())
        {
            session.token = None;
        }
    }

    pub fn add_channel(&self, member: &Member, channel: tonic::transport::Channel) {
        let mut state = self.state.lock();
        let new_session = || Session { containers: member.container.iter().cloned().collect(), ..Session::default() };
        state.sessions.entry(member.name.clone()).or_insert_with(new_session).channel = Some(channel);
    }

    /// Logs in through `channel`, unless another call has already replaced the token that `member` has `refused`.
    pub async fn renew(
        &self,
        member: &str,
        channel: &tonic::transport::Channel,
        refused: Option<&HeaderValue>,
    ) -> Result<(), Status> {
        while let Some(pending) = self.pending_logins(member, channel, refused) {
            let Ok((outcome, ..)) = tokio::time::timeout(SEND_AGAIN_AFTER, select_all(pending)).await else { continue };
            let mut state = self.state.lock();
            let session = state.sessions.entry(member.to_owned()).or_default();
            session.pending.retain(|(_, login)| login.peek().is_none());
            session.token = match outcome {
                // Before 3.4.28 and 3.5.10, etcd refuses an old token even after authentication has been turned off.
                Err(refusal) if refusal.message() == NOT_ENABLED => None,
                outcome => Some(outcome?),
            };
            session.pending.clear();
            break;
        }
        Ok(())
    }

    /// Returns the logins to wait for, and starts one if none is recent. Returns `None` if no login is needed.
    fn pending_logins(
        &self,
        member: &str,
        channel: &tonic::transport::Channel,
        refused: Option<&HeaderValue>,
    ) -> Option<Vec<PendingLogin>> {
        let mut state = self.state.lock();
        let login = state.login.clone()?;
        let others = state.sessions.iter().filter(|(name, _)| *name != member);
        let other_channels = others.filter_map(|(_, session)| session.channel.clone()).collect();
        let session = state.sessions.entry(member.to_owned()).or_default();
        if session.token.is_some() && session.token.as_ref() != refused {
            return None;
        }
        session.pending.retain(|(sent, _)| sent.elapsed() < GIVE_UP_AFTER);
        if session.pending.iter().all(|(sent, _)| sent.elapsed() >= SEND_AGAIN_AFTER) {
            session.pending.push((Instant::now(), log_in(login, channel.clone(), other_channels).boxed().shared()));
        }
        Some(session.pending.iter().map(|(_, login)| login.clone()).collect())
    }
}

/// A learner gives no token, but accepts one that another member has given.
async fn log_in(
    login: Login,
    channel: tonic::transport::Channel,
    other_channels: Vec<tonic::transport::Channel>,
) -> Result<HeaderValue, Status> {
    match request_token(&login, channel).await {
        Err(refusal) if refusal.message() == LEARNER_REFUSAL && !other_channels.is_empty() => {
            let requests = other_channels.into_iter().map(|channel| request_token(&login, channel).boxed());
            select_ok(requests).await.map(|(token, _)| token).map_err(|_| refusal)
        }
        outcome => outcome,
    }
}

async fn request_token(login: &Login, channel: tonic::transport::Channel) -> Result<HeaderValue, Status> {
    let client = Client::from_channel(Channel::Tonic(channel), None).await.map_err(to_status)?;
    let reply = client.auth_client().authenticate(login.user.clone(), login.password.clone()).await;
    let reply = reply.map_err(to_status)?;
    let mut token = HeaderValue::from_str(reply.token()).map_err(|_| Status::internal("the token is not text"))?;
    token.set_sensitive(true);
    Ok(token)
}

pub(super) fn to_status(error: etcd_client::Error) -> Status {
    match error {
        etcd_client::Error::GRpcStatus(status) => status,
        other => Status::internal(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_container_that_is_new_drops_the_token() {
        let sessions = Sessions::default();
        let keeps_token = |container: &str| {
            sessions.state.lock().sessions.entry("etcd-0".into()).or_default().token = Some(HeaderValue::from(1));
            sessions.observe(&Member { name: "etcd-0".into(), container: Some(container.into()), ..Member::default() });
            sessions.token("etcd-0").is_some()
        };
        assert_eq!(["a", "a", "b", "a", "b"].map(keeps_token), [false, true, false, true, true]);
    }
}
