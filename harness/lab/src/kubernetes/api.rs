//! A lab's Kubernetes API: a client that goes through the dialer, and objects of any kind.

use crate::existing::{Journal, Undo};
use crate::host::wait;
use crate::net::Dialer;
use crate::record::StepError;
use anyhow::{Context, Result, anyhow, ensure};
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::discovery::{ApiCapabilities, ApiResource, Discovery, Scope};
use kube::{Api, Client, Config, Resource};
use quorate_spec::{GUEST_NAMESPACE, NAMESPACE, ObjectWait, suggest};
use serde_json::Value;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) type Kind = (ApiResource, ApiCapabilities);
/// How long a new CRD may take to be served.
const NEW_KIND_LIMIT: Duration = Duration::from_secs(10);
const CONDITION_LIMIT: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub struct Objects {
    pub(crate) client: Client,
    /// The scenario's.
    pub(crate) namespace: &'static str,
    /// There is one in a user's cluster.
    pub(crate) journal: Option<Journal>,
    kinds: Arc<Mutex<Vec<Kind>>>,
    /// The UIDs of the objects that the lab has written.
    pub(crate) written: Arc<Mutex<HashSet<String>>>,
}

pub(crate) fn status_of(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// The result's error, unless it has the status that means that the work is already done.
pub(crate) fn ignore_status<T>(done: u16, result: kube::Result<T>) -> kube::Result<()> {
    result.map(drop).or_else(|error| if status_of(&error) == Some(done) { Ok(()) } else { Err(error) })
}

impl Objects {
    /// The stack has no proxy, and no retry layer, which would hide a disruption budget's refusal.
    pub async fn connect(kubeconfig: &str, dialer: Dialer) -> Result<Self> {
        let config =
            Config::from_custom_kubeconfig(Kubeconfig::from_yaml(kubeconfig)?, &KubeConfigOptions::default()).await?;
        let dial = tower::service_fn(move |uri: http::Uri| {
            let dialer = dialer.clone();
            Box::pin(async move {
                let address = uri
                    .authority()
                    .map_or("", |authority| authority.as_str())
                    .parse()
                    .map_err(std::io::Error::other)?;
                dialer.connect(address).await.map(TokioIo::new)
            })
        });
        let connector = config.rustls_https_connector_with_connector(dial)?;
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(connector);
        let service = tower::ServiceBuilder::new().layer(config.base_uri_layer()).service(http);
        Ok(Self::new(Client::new(service, NAMESPACE), None))
    }

    pub(crate) fn new(client: Client, journal: Option<Journal>) -> Self {
        let namespace = if journal.is_some() { GUEST_NAMESPACE } else { NAMESPACE };
        Self { client, namespace, journal, kinds: Arc::default(), written: Arc::default() }
    }

    /// All of a kind that are the lab's business: in a user's cluster, those in the scenario's namespace.
    pub(crate) fn ours<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        if self.journal.is_some() { self.here() } else { Api::all(self.client.clone()) }
    }

    /// Those in the scenario's namespace.
    pub(crate) fn here<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    /// In a user's cluster, records how to undo a change that is about to be made.
    pub(crate) async fn record_undo(&self, undo: Undo) -> Result<()> {
        if let Some(journal) = &self.journal { journal.add(undo).await } else { Ok(()) }
    }

    /// Whether an object is to be changed. In a user's cluster, one that must not be is an error.
    async fn may_change(&self, api: &Api<DynamicObject>, kind: &str, name: &str) -> Result<bool> {
        if let Some(journal) = &self.journal { journal.claim(api, kind, name).await } else { Ok(true) }
    }

    pub(crate) async fn discover(&self) -> Result<Vec<Kind>> {
        let discovery = Discovery::new(self.client.clone()).run().await?;
        let kinds: Vec<Kind> = discovery.groups().flat_map(|group| group.resources_by_stability()).collect();
        kinds.clone_into(&mut self.kinds.lock().expect("no client panics"));
        Ok(kinds)
    }

    /// `kind` is like `Deployment` or `EtcdCluster.etcd.database.coreos.com`.
    pub(crate) async fn api(
        &self,
        kind: &str,
        api_version: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<Api<DynamicObject>> {
        let group = api_version.map(|version| version.rsplit_once('/').map_or("", |(group, _)| group));
        let (kind, group) = kind.split_once('.').map_or((kind, group), |(kind, group)| (kind, Some(group)));
        let find = |kinds: &[Kind]| {
            let fitting =
                kinds.iter().filter(|(one, _)| one.kind == kind && group.is_none_or(|group| one.group == group));
            let found = fitting.min_by_key(|(one, _)| one.group.len()).cloned();
            found.ok_or_else(|| anyhow!(Mistake(suggest(kind, kinds.iter().map(|(one, _)| &one.kind)))))
        };
        let known = find(&self.kinds.lock().expect("no client panics"));
        let (mut resource, capabilities) = match known {
            Ok(known) => known,
            Err(_) => {
                wait::until(&format!("the API to serve the kind {kind}"), NEW_KIND_LIMIT, || async {
                    find(&self.discover().await?)
                })
                .await?
            }
        };
        if let Some(api_version) = api_version {
            resource.version = api_version.rsplit('/').next().unwrap_or_default().to_owned();
            api_version.clone_into(&mut resource.api_version);
        }
        Ok(match capabilities.scope {
            Scope::Cluster => Api::all_with(self.client.clone(), &resource),
            Scope::Namespaced => {
                Api::namespaced_with(self.client.clone(), namespace.unwrap_or(self.namespace), &resource)
            }
        })
    }

    async fn api_of<'a>(&self, object: &'a Value) -> Result<(Api<DynamicObject>, &'a str, String)> {
        let (kind, metadata) = (object["kind"].as_str().context("an object has no kind")?, &object["metadata"]);
        let name = metadata["name"].as_str().context("an object has no name")?;
        Ok((
            self.api(kind, object["apiVersion"].as_str(), metadata["namespace"].as_str()).await?,
            name,
            format!("{kind} {name}"),
        ))
    }

    /// Unknown fields are errors.
    pub async fn apply(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            let (api, name, shown) = self.api_of(object).await?;
            if !self.may_change(&api, object["kind"].as_str().unwrap_or_default(), name).await? {
                continue;
            }
            let options = PatchParams::apply("quorate").force().validation_strict();
            let applied = api.patch(name, &options, &Patch::Apply(object)).await;
            let applied = applied.map_err(api_error).with_context(|| format!("cannot apply {shown}"))?;
            self.written.lock().expect("no client panics").extend(applied.metadata.uid);
            if object["kind"] == "CustomResourceDefinition" {
                holds(&api, name, Some("Established"), wait::scaled(NEW_KIND_LIMIT)).await?;
            }
        }
        Ok(())
    }

    pub async fn patch(&self, patch: &quorate_spec::Patch, merge: Value) -> Result<()> {
        let api = self.api(&patch.kind, None, patch.namespace.as_deref()).await?;
        ensure!(self.may_change(&api, &patch.kind, &patch.name).await?, "{} was there before Quorate", patch.name);
        let patched = api.patch(&patch.name, &PatchParams::default().validation_strict(), &Patch::Merge(merge)).await;
        patched.map(drop).map_err(api_error).with_context(|| format!("cannot patch {} {}", patch.kind, patch.name))
    }

    /// An object that is not there is an error, as the step would otherwise have done nothing. Returns them as they were.
    pub async fn delete(&self, objects: &[Value]) -> Result<Vec<Value>> {
        let mut deleted = Vec::new();
        for object in objects.iter().rev() {
            let (api, name, shown) = self.api_of(object).await?;
            if !self.may_change(&api, object["kind"].as_str().unwrap_or_default(), name).await? {
                continue;
            }
            let found = api.get(name).await.map_err(api_error).with_context(|| format!("cannot delete {shown}"))?;
            let uid = found.metadata.uid.clone();
            deleted.insert(0, serde_json::to_value(found)?);
            api.delete(name, &DeleteParams::background())
                .await
                .map_err(api_error)
                .with_context(|| format!("cannot delete {shown}"))?;
            wait::within(&format!("{shown} to go"), CONDITION_LIMIT, || async {
                let left = api.get_opt(name).await?.filter(|left| left.metadata.uid == uid);
                left.map_or(Ok(()), |left| Err(anyhow!(Stuck(left.metadata.finalizers.unwrap_or_default()))))
            })
            .await?;
        }
        Ok(deleted)
    }

    pub async fn wait_for(&self, wanted: &ObjectWait) -> Result<(), StepError> {
        let api = self.api(&wanted.kind, None, wanted.namespace.as_deref()).await?;
        let (condition, limit) =
            (wanted.condition.as_deref(), wanted.within.map_or(wait::scaled(CONDITION_LIMIT), |span| span.0));
        let expected =
            format!("{} {} to be {} within {limit:?}", wanted.kind, wanted.name, condition.unwrap_or("there"));
        holds(&api, &wanted.name, condition, limit).await.map_err(|last| StepError::late("set-up", expected, &last))
    }
}

async fn holds(api: &Api<DynamicObject>, name: &str, condition: Option<&str>, limit: Duration) -> Result<()> {
    wait::within(name, limit, || async {
        let object = api.get(name).await.map_err(api_error)?;
        let Some(condition) = condition else { return Ok(()) };
        let found =
            object.data["status"]["conditions"].as_array().into_iter().flatten().find(|one| one["type"] == condition);
        let found = found.context("no such condition")?;
        ensure!(found["status"] == "True", "{} ({})", found["status"], found["message"]);
        Ok(())
    })
    .await
}

/// A request that no API server would grant, as opposed to one that this one could not serve.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Mistake(String);

/// An object that was deleted, and that is still there.
#[derive(Debug, thiserror::Error)]
#[error("it has the finalizers {0:?}")]
pub(crate) struct Stuck(Vec<String>);

pub fn is_mistake(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<Mistake>())
}

/// The API server's own message, without the structure around it.
pub(crate) fn api_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if (400..500).contains(&status.code) && status.code != 429 => {
            anyhow!(Mistake(status.message))
        }
        kube::Error::Api(status) => anyhow!(status.message),
        other => crate::kubernetes::kubeconfig::discreet(other),
    }
}
