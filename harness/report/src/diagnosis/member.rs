//! One member in a diagnosis.

use crate::escape::one_line;
use quorate_judge::causes::LiveMember;
use serde::Serialize;

pub(super) const COLUMNS: usize = 6;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Member {
    name: String,
    /// `None` if Quorate could not check whether the member serves.
    serves: Option<bool>,
    learner: bool,
    node: Option<String>,
    zone: Option<String>,
    address: Option<String>,
    version: Option<String>,
    /// In hexadecimal.
    cluster_id: Option<String>,
    revision: Option<i64>,
    database_bytes: Option<i64>,
    quota_bytes: Option<i64>,
    certificates: Vec<ServedCertificate>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct ServedCertificate {
    port: String,
    issuer: String,
    names: Vec<String>,
    usages: Vec<String>,
    seconds_left: i64,
    trusted: Option<bool>,
}

impl Member {
    pub fn of(member: &LiveMember) -> Self {
        let certificates = member.client.iter().chain(&member.peer).filter_map(|listener| {
            let certificate = listener.certificate.clone()?;
            Some(ServedCertificate {
                port: certificate.port,
                issuer: certificate.issuer,
                names: [certificate.dns_names, certificate.addresses].concat(),
                usages: certificate.usages,
                seconds_left: certificate.seconds_left,
                trusted: listener.trusted,
            })
        });
        let status = member.status.as_ref();
        Self {
            name: member.name.clone(),
            serves: member.serves.as_ref().map(Result::is_ok),
            learner: member.is_learner(),
            node: member.node.clone(),
            zone: member.zone.clone(),
            address: member.address.clone(),
            version: status.map(|status| status.version.clone()),
            cluster_id: status.map(|status| format!("{:x}", status.cluster)),
            revision: status.map(|status| status.revision),
            database_bytes: member.database_bytes,
            quota_bytes: member.quota_bytes,
            certificates: certificates.collect(),
        }
    }

    /// Returns the member's row of the terminal's table.
    pub fn cells(&self, leader: Option<&String>) -> [String; COLUMNS] {
        let role = match self.serves {
            Some(true) if self.learner => "learner",
            Some(true) if leader == Some(&self.name) => "leader",
            Some(true) => "follower",
            Some(false) => "not serving",
            None => "unchecked",
        };
        let mebibytes = |bytes: i64| bytes as f64 / f64::from(1 << 20);
        let quota = self.quota_bytes.map_or(String::new(), |quota| format!(" of {:.0}", mebibytes(quota)));
        let size = self.database_bytes.map(|size| format!("{:.2}{quota} MiB", mebibytes(size)));
        let revision = self.revision.map(|revision| format!("revision {revision}"));
        [Some(self.name.clone()), Some(role.to_owned()), self.version.clone(), revision, size, self.node.clone()]
            .map(|cell| one_line(&cell.unwrap_or_default()))
    }
}
