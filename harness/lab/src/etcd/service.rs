//! The Service that applications connect to, as it is now. The Kubernetes backend keeps it up to date.

use super::Etcd;
use crate::net::Dialer;
use crate::record::{Member, Ports};
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use quorate_judge::history::SERVICE_PREFIX;
use rand::seq::IndexedRandom;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

/// Clones share the same state.
#[derive(Clone)]
pub struct LiveService {
    pub name: String,
    /// The name that the members' certificates are checked against.
    host: String,
    uses_tls: bool,
    state: Arc<Mutex<State>>,
}

struct State {
    route: Route,
    ready: Vec<ReadyEndpoint>,
}

/// How a client gets from the Service's name to a member.
#[derive(Clone)]
pub(crate) enum Route {
    /// The target has no such Service, or the Service has no such port. The text says which.
    Missing(String),
    /// Through kube-proxy's rules. `dialer` connects from inside the cluster.
    ClusterIp { address: SocketAddr, dialer: Dialer },
    /// A headless Service's name resolves to its ready endpoints, and the client picks one.
    Headless { port: u16 },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReadyEndpoint {
    pub pod: String,
    pub address: IpAddr,
}

/// One connection through the Service. It opens at its first call.
pub struct ServiceConnection {
    pub etcd: Etcd,
    /// Stands for whichever member the connection leads to.
    pub member: Member,
}

impl LiveService {
    pub(crate) fn new(name: String, host: String, uses_tls: bool) -> Self {
        let state = State { route: Route::missing_service(&name), ready: Vec::new() };
        Self { name, host, uses_tls, state: Arc::new(Mutex::new(state)) }
    }

    pub(crate) fn set_route(&self, route: Route) {
        self.state.lock().route = route;
    }

    pub(crate) fn set_ready(&self, ready: Vec<ReadyEndpoint>) {
        self.state.lock().ready = ready;
    }

    /// Returns the names of the pods that the Service sends new connections to.
    pub fn ready_pods(&self) -> Vec<String> {
        let mut pods: Vec<String> = self.state.lock().ready.iter().map(|endpoint| endpoint.pod.clone()).collect();
        pods.sort();
        pods.dedup();
        pods
    }

    /// Fails if the cluster has no Service with the name and port that the target's file gives.
    pub fn check_exists(&self) -> Result<()> {
        match &self.state.lock().route {
            Route::Missing(reason) => bail!("{reason}"),
            Route::ClusterIp { .. } | Route::Headless { .. } => Ok(()),
        }
    }

    /// Returns a new connection with the credentials of `etcd`. If the Service leads nowhere, the connection has no
    /// address, and its calls are never sent.
    pub fn connect(&self, etcd: &Etcd) -> ServiceConnection {
        let mut etcd = etcd.with_own_connections();
        let state = self.state.lock();
        let address = match &state.route {
            Route::Missing(_) => None,
            Route::ClusterIp { address, dialer } => {
                etcd.dialer = dialer.clone();
                Some(*address)
            }
            Route::Headless { port } => {
                state.ready.choose(&mut rand::rng()).map(|endpoint| SocketAddr::new(endpoint.address, *port))
            }
        };
        let member = Member {
            name: format!("{SERVICE_PREFIX}{}", self.name),
            address: address.map(|address| address.ip()),
            ports: Ports { client: address.map_or(0, |address| address.port()), ..Ports::DEFAULT },
            host: self.host.clone(),
            tls: self.uses_tls,
            ..Member::default()
        };
        ServiceConnection { etcd, member }
    }

    /// Makes a linearizable read over a new connection.
    pub async fn read(&self, etcd: &Etcd, limit: std::time::Duration) -> Result<()> {
        let ServiceConnection { etcd, member } = self.connect(etcd);
        let reply = etcd.call(&member, limit, |mut client| async move { client.get("/", None).await }).await;
        reply.map(drop).with_context(|| format!("a read through the Service {} fail", self.name))
    }
}

impl Route {
    pub fn missing_service(name: &str) -> Self {
        Self::Missing(format!("`client-service` names {name}, and there is no such Service"))
    }
}
