//! Steps that act on Kubernetes' nodes and objects.

use crate::value::{Selector, Span};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Shutdown {
    Graceful,
    PowerCut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Nodes {
    All,
    Workers,
    ControlPlane,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum DrainChoice {
    Members(Selector),
    Detailed(Drain),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Drain {
    pub members: Selector,
    /// Goes on to the next step once a PodDisruptionBudget has blocked an eviction for this long. Without this key, an
    /// eviction that stays blocked fails the step.
    pub give_up_after: Option<Span>,
}

impl DrainChoice {
    /// Returns the detailed form.
    pub fn resolve(&self) -> Drain {
        match self {
            Self::Members(members) => Drain { members: *members, give_up_after: None },
            Self::Detailed(drain) => drain.clone(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub nodes: Nodes,
    pub key: String,
    #[serde(default)]
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum TaintEffect {
    #[default]
    NoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Firewall {
    pub nodes: Nodes,
    #[schemars(range(min = 1))]
    pub port: u16,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Manifest {
    File(String),
    Object(Map<String, Value>),
    /// The objects. Loading turns `File` and `Object` into this.
    #[serde(skip)]
    Loaded(Vec<Value>),
}

impl Manifest {
    /// Returns the objects, or none if the manifest has not been loaded yet.
    pub fn objects(&self) -> &[Value] {
        match self {
            Self::Loaded(objects) => objects,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// Such as `Deployment`, or with its group, `EtcdCluster.etcd.database.coreos.com`.
    pub kind: String,
    pub name: String,
    /// The default is the scenario's namespace.
    pub namespace: Option<String>,
    /// A JSON merge patch.
    pub merge: Map<String, Value>,
}
