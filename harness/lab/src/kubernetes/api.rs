//! A client of a lab's Kubernetes API, for objects of any kind.

use super::discovery::{Discovered, Kind, discover};
use super::error::{InvalidRequest, api_error};
use super::policy::{ChangePolicy, Unrestricted};
use crate::host::wait;
use crate::net::Dialer;
use anyhow::{Result, anyhow};
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DynamicObject, ListParams};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use parking_lot::Mutex;
use quorate_spec::{NAMESPACE, suggest};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

/// How long the API server may take to serve a new CRD.
pub(super) const NEW_KIND_LIMIT: Duration = Duration::from_secs(10);

/// Kubernetes keeps changing objects of these kinds by itself.
const VOLATILE_KINDS: [&str; 8] = [
    "Event",
    "Lease",
    "Endpoints",
    "EndpointSlice",
    "ComponentStatus",
    "CertificateSigningRequest",
    "IPAddress",
    "CSINode",
];

/// Clones share their state.
#[derive(Clone)]
pub(crate) struct KubeApi {
    pub client: Client,
    pub policy: Arc<dyn ChangePolicy>,
    /// The result of the latest discovery.
    known_kinds: Arc<Mutex<Vec<Kind>>>,
    /// The UIDs of the objects that the lab has applied.
    pub(super) applied_uids: Arc<Mutex<HashSet<String>>>,
    /// If set, this is the default namespace, and the only allowed one.
    only_namespace: Option<String>,
}

impl KubeApi {
    pub fn new(client: Client, policy: Arc<dyn ChangePolicy>) -> Self {
        Self { client, policy, known_kinds: Arc::default(), applied_uids: Arc::default(), only_namespace: None }
    }

    /// Returns a client whose inventories and deletions cover only this namespace.
    pub fn confined_to(&self, namespace: &str) -> Self {
        Self { only_namespace: Some(namespace.to_owned()), ..self.clone() }
    }

    /// Connects to an API server that Quorate has started, where a scenario may change anything.
    ///
    /// The client uses no proxy. It never retries a request, as that would hide a PodDisruptionBudget's refusal.
    pub async fn connect(kubeconfig: &str, dialer: Dialer) -> Result<Self> {
        let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        let dial = tower::service_fn(move |uri: http::Uri| {
            let dialer = dialer.clone();
            Box::pin(async move {
                let authority = uri.authority().map_or("", |authority| authority.as_str());
                let address = authority.parse().map_err(std::io::Error::other)?;
                dialer.connect(address).await.map(TokioIo::new)
            })
        });
        let connector = config.rustls_https_connector_with_connector(dial)?;
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(connector);
        let service = tower::ServiceBuilder::new().layer(config.base_uri_layer()).service(http);
        Ok(Self::new(Client::new(service, NAMESPACE), Arc::new(Unrestricted)))
    }

    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    pub fn in_namespace<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub fn in_scenario_namespace<K>(&self) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        self.in_namespace(self.policy.namespace())
    }

    /// Returns the namespaces whose objects the scenario may list, or `None` if it may list all objects.
    pub(super) fn allowed_namespaces(&self) -> Option<Vec<String>> {
        if let Some(only) = &self.only_namespace {
            return Some(vec![only.clone()]);
        }
        let mut namespaces = vec![self.policy.namespace().to_owned()];
        namespaces.extend(self.policy.target_namespaces()?.borrow().iter().cloned());
        Some(namespaces)
    }

    /// Returns the matching objects in the allowed namespaces.
    pub async fn list_allowed<K>(&self, query: &ListParams) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
    {
        let apis: Vec<Api<K>> = match self.allowed_namespaces() {
            Some(namespaces) => namespaces.iter().map(|namespace| self.in_namespace(namespace)).collect(),
            None => vec![Api::all(self.client.clone())],
        };
        let mut objects = Vec::new();
        for api in apis {
            objects.extend(api.list(query).await.map_err(api_error)?);
        }
        Ok(objects)
    }

    /// Returns the API of a kind such as `Deployment` or `EtcdCluster.etcd.database.coreos.com`. The default namespace is
    /// the scenario's. Waits briefly for an unknown kind, as its CRD may be new.
    pub async fn for_kind(
        &self,
        kind: &str,
        api_version: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<Api<DynamicObject>> {
        let (kind, group) = match kind.split_once('.') {
            Some((kind, group)) => (kind, Some(group)),
            None => (kind, api_version.map(group_of)),
        };
        let known = find_kind(&self.known_kinds.lock(), kind, group);
        let mut found = match known {
            Ok(known) => known,
            Err(_) => {
                let discover = || async {
                    let Discovered { kinds, unlisted } = self.discover().await?;
                    find_kind(&kinds, kind, group).map_err(|unknown| match unlisted.check_none() {
                        Ok(()) => unknown,
                        Err(unlisted) => unknown.context(unlisted),
                    })
                };
                wait::until(&format!("the API to serve the kind {kind}"), NEW_KIND_LIMIT, discover).await?
            }
        };
        if let Some(api_version) = api_version {
            found.resource.version = api_version.rsplit('/').next().unwrap_or_default().to_owned();
            api_version.clone_into(&mut found.resource.api_version);
        }
        let client = self.client.clone();
        Ok(if found.is_namespaced() {
            let namespace = namespace.or(self.only_namespace.as_deref()).unwrap_or(self.policy.namespace());
            Api::namespaced_with(client, namespace, &found.resource)
        } else {
            Api::all_with(client, &found.resource)
        })
    }

    /// Returns the kinds that the scenario may list, except for those that Kubernetes keeps changing by itself.
    pub async fn stable_kinds(&self) -> Result<Discovered> {
        let mut discovered = self.discover().await?;
        discovered.kinds.retain(|kind| kind.is_stored() && !VOLATILE_KINDS.contains(&kind.resource.kind.as_str()));
        if self.allowed_namespaces().is_some() {
            discovered.kinds.retain(Kind::is_namespaced);
        }
        Ok(discovered)
    }

    async fn discover(&self) -> Result<Discovered> {
        let discovered = discover(&self.client).await?;
        discovered.kinds.clone_into(&mut self.known_kinds.lock());
        Ok(discovered)
    }
}

/// Returns `apps` for `apps/v1`, and the empty name of the core group for `v1`.
pub(super) fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _version)| group)
}

/// If several groups have the kind, the shortest group name wins, which favours Kubernetes' own groups.
fn find_kind(kinds: &[Kind], name: &str, group: Option<&str>) -> Result<Kind> {
    let matches = |kind: &&Kind| kind.resource.kind == name && group.is_none_or(|group| kind.resource.group == group);
    let found = kinds.iter().filter(matches).min_by_key(|kind| kind.resource.group.len());
    let known_names = kinds.iter().map(|kind| &kind.resource.kind);
    found.cloned().ok_or_else(|| anyhow!(InvalidRequest(suggest(name, known_names))))
}
