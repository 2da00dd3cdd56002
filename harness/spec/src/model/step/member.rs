//! Changes to members, the membership and the members' storage.

use crate::model::{Port, Tls};
use crate::value::{Selector, Size, Span};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Configuration {
    pub members: Selector,
    /// Each is `--name=value`, and replaces a flag of that name.
    #[serde(default)]
    pub flags: Vec<String>,
    /// The names of flags to take away.
    #[serde(default)]
    pub without: Vec<String>,
    pub version: Option<String>,
    /// An image to use instead of a version's: local, from a registry, or `archive:FILE`.
    pub image: Option<String>,
    pub tls: Option<Tls>,
    /// With `tls`. The default is both.
    pub port: Option<Port>,
    /// A pod's manifest in the member's `/lab`, as kubeadm writes. Its flags replace all of the member's.
    pub static_pod: Option<String>,
    /// Whether each member must serve before the next is restarted. The default is true.
    #[serde(rename = "await")]
    pub awaited: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NewMember {
    #[serde(default)]
    pub learner: bool,
    /// Takes the name and address of this member, which an earlier step has removed. The default is the next number.
    pub instead_of: Option<Selector>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct MemberUpdate {
    pub members: Selector,
    /// Such as `https://$(member.host):2380`.
    pub peer_url: String,
}

/// Takes `file` or `text`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Corruption {
    pub members: Selector,
    /// Overwrites the start of this file, so that etcd cannot read it.
    pub file: Option<DataFile>,
    /// Changes one bit wherever the database holds this text, so that etcd reads it and does not notice.
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DataFile {
    Db,
    Wal,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum FillChoice {
    Members(Selector),
    Detailed(Fill),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fill {
    pub members: Selector,
    /// At most this much stays free.
    pub leave: Option<Size>,
}

impl FillChoice {
    pub fn resolve(self) -> Fill {
        match self {
            Self::Members(members) => Fill { members, leave: None },
            Self::Detailed(fill) => fill,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stall {
    pub members: Selector,
    pub by: Span,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum RestoreChoice {
    Snapshot(String),
    Detailed(Restore),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    pub snapshot: String,
    /// Further flags for `snapshot restore`, such as `--mark-compacted`.
    #[serde(default)]
    pub flags: Vec<String>,
}

impl RestoreChoice {
    pub fn resolve(&self) -> Restore {
        match self {
            Self::Snapshot(snapshot) => Restore { snapshot: snapshot.clone(), flags: Vec::new() },
            Self::Detailed(restore) => restore.clone(),
        }
    }
}
