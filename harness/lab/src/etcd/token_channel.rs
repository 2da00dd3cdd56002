//! A gRPC channel that adds Quorate's token to each call, and logs in when etcd asks for that.
//!
//! A call is sent again only if etcd has refused it for its token. etcd gives such a call no effect.

use super::error::LOGIN_ERRORS;
use super::login::{Sessions, to_status};
use etcd_client::{Channel, Client, GetOptions};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use quorate_judge::history::STALE_TOKEN_ERRORS;
use std::time::Duration;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{BoxError, ServiceExt};

/// The calls that cannot be sent again, because their messages keep flowing.
const STREAMS: [&str; 5] = [
    "/etcdserverpb.Watch/Watch",
    "/etcdserverpb.Lease/LeaseKeepAlive",
    "/etcdserverpb.Maintenance/Snapshot",
    "/etcdserverpb.KV/RangeStream",
    "/v3electionpb.Election/Observe",
];
/// The second login is for a member that restarts just after the first.
const LOGINS_PER_CALL: usize = 2;
/// A learner refuses another member's token until it has applied that login. A new login would start the same race again.
const TIME_TO_APPLY_LOGIN: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct TokenChannel {
    pub member: String,
    pub channel: tonic::transport::Channel,
    pub sessions: Sessions,
}

impl TokenChannel {
    pub async fn into_client(self) -> Result<Client, etcd_client::Error> {
        let service = tower::service_fn(move |request| self.clone().call(request));
        Client::from_channel(Channel::Custom(tower::util::BoxCloneSyncService::new(service)), None).await
    }

    fn call(self, request: Request<Body>) -> BoxFuture<'static, Result<Response<Body>, BoxError>> {
        async move {
            if !self.sessions.has_login() {
                self.send(request, None).await
            } else if STREAMS.contains(&request.uri().path()) {
                self.open_stream(request).await
            } else {
                self.call_unary(request).await
            }
        }
        .boxed()
    }

    async fn send(&self, mut request: Request<Body>, token: Option<HeaderValue>) -> Result<Response<Body>, BoxError> {
        request.headers_mut().extend(token.map(|token| (http::HeaderName::from_static("token"), token)));
        Ok(self.channel.clone().oneshot(request).await?)
    }

    /// Makes a read first, which needs no quorum and renews the token if necessary. If that fails, as a login does during
    /// an election, the stream fails with the same error. A user may lack permission for the read and still have it for
    /// the stream.
    async fn open_stream(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let mut client = self.clone().into_client().await.map_err(to_status)?;
        let read = client.get("/", Some(GetOptions::new().with_serializable().with_count_only())).await;
        match read.map_err(to_status) {
            Err(status) if status.code() != Code::PermissionDenied => Err(status.into()),
            _ => self.send(request, self.sessions.token(&self.member)).await,
        }
    }

    async fn call_unary(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (request, body) = request.into_parts();
        let message = body.collect().await?.to_bytes();
        let mut logins = 0;
        let mut token_is_new = false;
        loop {
            let token = self.sessions.token(&self.member);
            let attempt = Request::from_parts(request.clone(), Body::new(Full::new(message.clone())));
            let (response, body) = self.send(attempt, token.clone()).await?.into_parts();
            let body = body.collect().await?;
            // etcd puts an error in the trailers over TLS, and otherwise in the headers.
            let status = Status::from_header_map(body.trailers().unwrap_or(&response.headers));
            let mended_by_login: &[&str] = if token.is_some() { &STALE_TOKEN_ERRORS } else { &LOGIN_ERRORS };
            let is_refused = status.is_some_and(|status| mended_by_login.contains(&status.message()));
            if !is_refused || (logins == LOGINS_PER_CALL && !token_is_new) {
                return Ok(Response::from_parts(response, Body::new(body)));
            }
            if token_is_new {
                tokio::time::sleep(TIME_TO_APPLY_LOGIN).await;
            } else {
                self.sessions.renew(&self.member, &self.channel, token.as_ref()).await?;
                logins += 1;
            }
            token_is_new = !token_is_new;
        }
    }
}
