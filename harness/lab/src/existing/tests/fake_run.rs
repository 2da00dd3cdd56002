//! A run of one scenario in a fake cluster. Everything is real but the API server and the relay.

use super::fake_api::FakeApi;
use crate::backend::{Backend, LabContext};
use crate::etcd::Etcd;
use crate::existing::details::ClusterDetails;
use crate::existing::guard::{Limits, guarded_api};
use crate::existing::provider::UserCluster;
use crate::existing::session::{self, Session};
use crate::existing::target_namespaces;
use crate::faults::drain::Drain;
use crate::faults::{Fault, Faults, Targets};
use crate::host::Progress;
use crate::images::{ImageSettings, Images};
use crate::kubernetes::KubernetesBackend;
use crate::net::{Stream, Transport, TransportError};
use crate::record::{Logs, Member, Recorder, StepError, View};
use anyhow::{Result, anyhow};
use async_trait::async_trait;
use kube::Api;
use kube::api::ListParams;
use quorate_judge::history::Header;
use quorate_spec::{ClusterFacts, Loader, Plan, Source};
use serde_json::{Value, json};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

/// Dropping a run without [`FakeRun::finish`] is like a crash: its heartbeat stops, and nothing is undone.
pub struct FakeRun {
    pub lab: Box<dyn Backend>,
    faults: Faults,
    session: Session,
    client: kube::Client,
    _folder: tempfile::TempDir,
}

impl FakeRun {
    /// Starts a run that has neither `--allow-programs` nor `--kind-cluster`.
    pub async fn start(api: &FakeApi) -> Result<Self> {
        Self::start_with_namespaces(api, &[]).await
    }

    /// Starts a run that has `--allow-namespace` for each of these names.
    pub async fn start_with_namespaces(api: &FakeApi, allowed: &[&str]) -> Result<Self> {
        let client = api.client();
        let folder = tempfile::tempdir()?;
        let mut session = Session::default();
        let journal = session.lock_cluster(&client, &no_docker()).await?;
        for name in allowed {
            target_namespaces::borrow(&journal, name).await?;
        }
        let details = read_details(api).await;
        let kube =
            guarded_api(&journal, Limits { allow_programs: false, control_plane: details.control_plane_names() });
        let nodes = details.usable_nodes()?;
        let provider = UserCluster {
            journal,
            kubeconfig_variable: "".into(),
            can_access_nodes: false,
            service_relays: Arc::new(NoNetwork),
        };
        let version = "1.34.0".to_owned();
        let cluster =
            provider.into_cluster(kube, nodes, version, folder.path().into(), Arc::new(NoNetwork), &no_docker());

        let recorder = Recorder::create(&folder.path().join("history"), Header::default())?;
        let context = LabContext {
            view: View::new(&recorder),
            logs: Logs::new(folder.path(), &recorder)?,
            recorder,
            dialer: cluster.dialer(),
            etcd: Etcd::new(cluster.dialer()),
            pki: Arc::default(),
            shapers: None,
        };
        let plan = load_plan(folder.path(), "", "steps: [kill: leader]");
        let lab = Box::new(KubernetesBackend::start(Arc::new(cluster), &plan, context).await?);
        Ok(Self { lab, faults: Faults::default(), session, client, _folder: folder })
    }

    pub async fn apply(&self, object: Value) -> Result<()> {
        self.lab.api()?.apply(&[object]).await
    }

    pub async fn inject(&mut self, fault: impl Fault + 'static) -> Result<()> {
        self.faults.run(&*self.lab, fault).await.map_err(|error| match error {
            StepError::Broke(error) => error,
            failure => panic!("the fake cluster cannot fail a step, but gave {failure:?}"),
        })
    }

    pub async fn drain(&mut self, node: &str) -> Result<()> {
        let member = Member { node: Some(node.to_owned()), ..Member::default() };
        self.inject(Drain::new(Targets::new(&[member])?, Default::default())?).await
    }

    /// Ends the scenario and the run. The faults are not healed first, so the journal alone must undo them.
    pub async fn finish(self) -> Result<()> {
        self.lab.finish(Ok(())).await?;
        self.session.close(&self.client, &no_docker()).await
    }
}

/// Does what `quorate clean` does, and returns what it would print.
pub async fn clean(api: &FakeApi) -> Result<Vec<String>> {
    session::clean_up_after_dead_run(&api.client(), &no_docker()).await
}

pub async fn read_details(api: &FakeApi) -> ClusterDetails {
    let nodes = Api::all(api.client()).list(&ListParams::default()).await.unwrap().items;
    ClusterDetails::read(&api.client(), nodes, &[]).await
}

pub fn no_docker() -> Images {
    Images { docker: None, settings: ImageSettings::default(), progress: Progress(Arc::new(|_| ())) }
}

pub fn loader() -> Loader {
    let facts = ClusterFacts { kubernetes: "1.34.0".to_owned(), domain: "cluster.local".to_owned() };
    Loader { existing_cluster: Some(facts), ..Loader::default() }
}

/// Target steps that need no flag.
pub const HARMLESS_STEPS: &str = "[wait: {kind: Pod, name: etcd-0}]";

/// Loads a minimal scenario and target from `folder`. `target_keys` and `scenario_keys` are added to those files.
pub fn load_plan(folder: &Path, target_keys: &str, scenario_keys: &str) -> Plan {
    let kind_config = "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, nodes: [role: control-plane, role: worker]}";
    std::fs::write(folder.join("kind.yaml"), kind_config).unwrap();
    let create = if target_keys.contains("create:") { String::new() } else { format!("create: {HARMLESS_STEPS}") };
    let target = format!("name: t\nmembers: {{labels: {{app: etcd}}, service: etcd}}\n{create}\n{target_keys}");
    std::fs::write(folder.join("target.yaml"), target).unwrap();
    let scenario = format!("name: s\nlab: existing\ntarget: target.yaml\nkind: {{config: kind.yaml}}\n{scenario_keys}");
    loader().load_text(&Source::Disk(folder.join("s.yaml")), &scenario).unwrap().remove(0)
}

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// `kind` is `ClusterRole` or `ClusterRoleBinding`.
pub fn rbac_object(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}})
}

/// Returns the CRD `widgets.example.test`.
pub fn widget_crd() -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.test"},
        "spec": {
            "group": "example.test",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true}],
        },
    })
}

#[track_caller]
pub fn assert_fails_with<T>(result: Result<T>, expected: &str) {
    let Err(error) = result else { panic!("expected an error with `{expected}`") };
    assert!(format!("{error:#}").contains(expected), "{error:#}");
}

/// Stands in for the relay, and connects to nothing.
struct NoNetwork;

#[async_trait]
impl Transport for NoNetwork {
    async fn connect(&self, _address: SocketAddr) -> Result<Stream, TransportError> {
        Err(TransportError::local(anyhow!("the fake cluster has no network")))
    }

    async fn exchange(&self, _server: SocketAddr, _message: &[u8]) -> Result<Vec<u8>, TransportError> {
        Err(TransportError::local(anyhow!("the fake cluster has no network")))
    }

    async fn check(&self) -> Result<()> {
        Ok(())
    }

    fn is_relay(&self) -> bool {
        true
    }
}

#[async_trait::async_trait]
impl crate::kubernetes::ServiceRelays for NoNetwork {
    async fn open(&self, _address: std::net::IpAddr) -> Result<Arc<dyn Transport>> {
        Ok(Arc::new(NoNetwork))
    }
}
