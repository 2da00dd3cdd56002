//! A look at etcd clusters that are running, which writes nothing to them. It gathers evidence, and judges none.

mod capture;
mod certificates;
mod corefile;
mod inside;
mod logs;
mod member;
mod names;
mod objects;
mod outside;
mod pod;
mod scene;
mod store;

pub use capture::Capture;
pub use inside::{ClusterCollector, Way};
pub use outside::Endpoints;

use crate::kubernetes::api_error;
use anyhow::{Context, Result};
use quorate_judge::causes::{Evidence, Unchecked};
use std::cell::RefCell;
use std::time::Duration;
use tokio::time::Instant;

const LIMIT: Duration = Duration::from_secs(14);
const NO_TIME: &str = "there was no time left for it";
const API_LIMIT: Duration = Duration::from_secs(3);

/// One etcd cluster, or with no seats the operators of a namespace that has none.
pub struct Site {
    pub name: String,
    pub evidence: Evidence,
    pub unchecked: Vec<Unchecked>,
    pods: Vec<pod::EtcdPod>,
}

#[derive(Clone)]
struct Gaps {
    all: RefCell<Vec<Unchecked>>,
    /// What is not done by then is a gap too.
    deadline: Instant,
}

impl Gaps {
    fn new(began: Instant) -> Self {
        Self { all: RefCell::default(), deadline: began + LIMIT }
    }

    async fn in_time<T>(&self, what: &str, work: impl Future<Output = Result<T>>) -> Option<T> {
        self.or(what, tokio::time::timeout_at(self.deadline, work).await.context(NO_TIME).flatten())
    }

    fn add(&self, what: impl Into<String>, why: impl Into<String>, blocked: bool) {
        let (gap, mut all) = (Unchecked { what: what.into(), why: why.into(), blocked }, self.all.borrow_mut());
        if !all.contains(&gap) {
            all.push(gap);
        }
    }

    fn or<T>(&self, what: &str, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(what, format!("{error:#}"), true)).ok()
    }

    /// The answer to a request of the API, on which `what` depends.
    async fn ask<T>(&self, what: &str, request: impl Future<Output = kube::Result<T>>) -> Option<T> {
        self.in_time(what, timely(request)).await
    }
}

async fn timely<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(API_LIMIT, request).await;
    answer.map_err(|_| anyhow::anyhow!("the API server gave no answer within {API_LIMIT:?}"))?.map_err(api_error)
}

#[derive(Clone, Debug, PartialEq)]
struct Url {
    tls: bool,
    host: String,
    port: u16,
}

impl Url {
    /// The host may still hold a shell's variables, which a strict parser would refuse.
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let (host, port) = rest.trim_end_matches('/').rsplit_once(':')?;
        let url =
            Self { tls: scheme == "https", host: host.trim_matches(['[', ']']).to_owned(), port: port.parse().ok()? };
        (["http", "https"].contains(&scheme) && !url.host.is_empty()).then_some(url)
    }

    fn all<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<Self> {
        texts.into_iter().filter_map(|text| Self::parse(text)).collect()
    }
}
