//! The steps that change members, the member list and the members' storage.

use crate::model::{Port, Tls};
use crate::value::{Cpu, Selector, Size, Span};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Configuration {
    pub members: Selector,
    /// Flags to set, each as `--name=value`. A flag replaces any existing flag of the same name.
    #[serde(default)]
    pub flags: Vec<String>,
    /// The names of flags to remove.
    #[serde(default)]
    pub without: Vec<String>,
    /// Another release of etcd.
    pub version: Option<String>,
    /// Another etcd image: local, from a registry, or `archive:FILE`.
    pub image: Option<String>,
    pub tls: Option<Tls>,
    /// With `tls`, changes only this port. The default is both ports.
    pub port: Option<Port>,
    /// The path of a static pod manifest under the member's `/lab`, such as kubeadm writes. Its flags replace all of
    /// the member's flags.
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
    /// Reuses the name and address of this member, which an earlier step has removed. By default the new member gets
    /// the next free number.
    pub instead_of: Option<Selector>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct MemberUpdate {
    pub members: Selector,
    /// The new peer URL, such as `https://$(member.host):2380`.
    pub peer_url: String,
}

/// Takes `file` or `text`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Corruption {
    pub members: Selector,
    /// Overwrites the start of this file, so that etcd cannot read it.
    pub file: Option<DataFile>,
    /// Flips one bit in every copy of this text in the database. etcd can still read the database, and does not notice.
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DataFile {
    Db,
    Wal,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Truncation {
    pub members: Selector,
    pub file: TruncatedFile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TruncatedFile {
    /// The write-ahead log loses its last few entries.
    Wal,
    /// The latest `.snap` file loses its second half.
    Snapshot,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CpuLimit {
    pub members: Selector,
    pub to: Cpu,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemoryLimit {
    pub members: Selector,
    pub to: Size,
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
    /// The most space to leave free.
    pub leave: Option<Size>,
}

impl FillChoice {
    /// Returns the detailed form.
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
    /// How long each fsync waits.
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
    /// Extra flags for etcd's `snapshot restore`, such as `--mark-compacted`.
    #[serde(default)]
    pub flags: Vec<String>,
}

impl RestoreChoice {
    /// Returns the detailed form.
    pub fn resolve(&self) -> Restore {
        match self {
            Self::Snapshot(snapshot) => Restore { snapshot: snapshot.clone(), flags: Vec::new() },
            Self::Detailed(restore) => restore.clone(),
        }
    }
}
