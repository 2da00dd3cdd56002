//! The diagnosis of a cluster that is running: every rule for a failure, and those for one that is still to come.

mod certificates;
mod names;
mod placement;
mod seat;
mod store;

pub use certificates::covers;
pub use seat::{Budget, Listener, Live, Seat};

use super::Evidence;
use crate::Cause;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    Now,
    /// At the next restart, reconnection or drain, or with time.
    Later,
    /// No fault, but worth knowing.
    Note,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub when: When,
    #[serde(flatten)]
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unchecked {
    pub what: String,
    pub why: String,
    /// Something was in the way, as opposed to a check that cannot be made of such a cluster.
    pub blocked: bool,
}

/// With the evidence, and the fix.
type Found = Option<(When, String, String)>;
type Rule = fn(&Evidence) -> Found;

/// A name that a rule for failures has too is the same cause, seen before it strikes. The most specific come first.
const RULES: &[(&str, Rule)] = &[
    ("corefile-not-loaded", names::corefile_not_loaded),
    ("dns-unready-not-published", names::unready_not_published),
    ("dns-member-unresolved", names::member_unresolved),
    ("certificate-expired", certificates::out_of_date),
    ("certificate-expires-soon", certificates::expires_soon),
    ("certificate-missing-usage", certificates::missing_usage),
    ("certificate-name-mismatch", certificates::name_mismatch),
    ("untrusted-ca", certificates::untrusted),
    ("peer-url-scheme-mismatch", certificates::peer_scheme),
    ("plaintext-to-tls-port", certificates::plaintext_to_tls),
    ("tls-to-plaintext-port", certificates::tls_to_plaintext),
    ("corruption-alarm", store::corruption_alarm),
    ("members-diverge", store::diverge),
    ("database-near-quota", store::near_quota),
    ("learner-not-promoted", store::learner),
    ("pod-pending", placement::pending),
    ("pod-crashing", placement::crashing),
    ("majority-on-one-node", placement::one_node),
    ("majority-in-one-zone", placement::one_zone),
    ("no-disruption-budget", placement::no_budget),
    ("useless-disruption-budget", placement::useless_budget),
    ("data-on-emptydir", placement::fleeting_data),
    ("too-few-members", placement::too_few),
    ("clients-cut-off", store::cut_off),
    ("no-quorum", store::no_quorum),
    ("member-not-serving", store::not_serving),
];

/// The causes whose fix may restart the members or change their pod template.
const FIX_MAY_RECREATE_PODS: &[&str] = &[
    "bad-flag",
    "certificate-expired",
    "certificate-expires-soon",
    "certificate-missing-usage",
    "certificate-name-mismatch",
    "clients-cut-off",
    "dns-member-unresolved",
    "downgrade-refused",
    "majority-in-one-zone",
    "majority-on-one-node",
    "missing-toleration",
    "plaintext-to-tls-port",
    "slow-disk",
    "tls-to-plaintext-port",
    "untrusted-ca",
    "useless-disruption-budget",
    "wrong-pem",
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    RULES.iter().map(|(name, _)| *name)
}

fn found(when: When, evidence: impl Into<String>, fix: impl Into<String>) -> Found {
    Some((when, evidence.into(), fix.into()))
}

/// What is wrong now comes first, and within that a cause before its symptoms.
pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let when = |name: &str| match name {
        // Members that could not be asked are missing from the evidence, and these count heads.
        "majority-down" | "quorum-lost-for-good" if evidence.live.quorum() != Some(false) => None,
        // It is not the cause of a rejection, so nothing here needs the zone.
        "dns-no-reverse-zone" => Some(When::Note),
        "quota-exceeded" | "separate-clusters" | "missing-rbac" | "certificate-expired" | "dns-unavailable" => {
            Some(When::Now)
        }
        _ => Some(evidence.live.urgency()),
    };
    let timed = |cause: Cause| Some(Finding { when: when(&cause.name)?, cause });
    let mut findings: Vec<Finding> = super::explain(evidence).into_iter().filter_map(timed).collect();
    for (name, rule) in RULES {
        if let Some((when, evidence, fix)) =
            rule(evidence).filter(|_| findings.iter().all(|one| one.cause.name != *name))
        {
            findings.push(Finding { when, cause: Cause { name: (*name).to_owned(), evidence, fix } });
        }
    }
    if evidence.live.seats.iter().any(|seat| seat.fleeting.is_some()) {
        for finding in
            findings.iter_mut().filter(|finding| FIX_MAY_RECREATE_PODS.contains(&finding.cause.name.as_str()))
        {
            finding.cause.fix = format!(
                "Save a snapshot first, and change one member at a time: a member here loses its data with its pod. {}",
                finding.cause.fix
            );
        }
    }
    let is_symptom = |name: &str| ["majority-down", "no-quorum", "member-not-serving"].contains(&name);
    findings.sort_by_key(|finding| (finding.when, is_symptom(&finding.cause.name)));
    findings
}
