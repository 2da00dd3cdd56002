//! The diagnosis of a running cluster. It applies the rules that explain a failed scenario, and further rules that
//! predict a failure.

mod certificates;
mod cluster;
mod dns;
mod etcd;
mod placement;

pub use certificates::covers;
pub use cluster::{AdvertisedUrl, Budget, KeyHash, Listener, Live, LiveMember, Validity};

use super::Evidence;
use crate::history::Cause;
use serde::{Deserialize, Serialize};

/// When a finding affects the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    Now,
    /// At the next restart, reconnection or drain, or on a future date.
    Later,
    /// Not a fault, but worth knowing.
    Note,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub when: When,
    #[serde(flatten)]
    pub cause: Cause,
}

/// A check that a diagnosis did not make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unchecked {
    pub what: String,
    pub why: String,
    /// True if something prevented the check. False if the check does not apply to this cluster.
    pub blocked: bool,
}

/// A finding without the name of its cause.
struct RuleMatch {
    when: When,
    evidence: String,
    fix: String,
}

type Found = Option<RuleMatch>;
type Rule = fn(&Evidence) -> Found;

/// The most specific rules come first. If a name is also in `super::RULES`, the rule here predicts the cause that the
/// rule there finds after a failure.
const RULES: &[(&str, Rule)] = &[
    ("corefile-not-loaded", dns::corefile_not_loaded),
    ("dns-unready-not-published", dns::unready_not_published),
    ("dns-member-unresolved", dns::member_unresolved),
    ("certificate-expired", certificates::expired_or_not_yet_valid),
    ("certificate-expires-soon", certificates::expires_soon),
    ("certificate-missing-usage", certificates::missing_usage),
    ("certificate-name-mismatch", certificates::name_mismatch),
    ("untrusted-ca", certificates::untrusted),
    ("peer-url-scheme-mismatch", certificates::peer_scheme),
    ("plaintext-to-tls-port", certificates::plaintext_to_tls),
    ("tls-to-plaintext-port", certificates::tls_to_plaintext),
    ("corruption-alarm", etcd::corruption_alarm),
    ("members-diverge", etcd::diverge),
    ("database-near-quota", etcd::near_quota),
    ("learner-not-promoted", etcd::learner_not_promoted),
    ("pod-pending", placement::pending),
    ("pod-crashing", placement::crashing),
    ("majority-on-one-node", placement::one_node),
    ("majority-in-one-zone", placement::one_zone),
    ("no-disruption-budget", placement::no_budget),
    ("useless-disruption-budget", placement::useless_budget),
    ("data-on-emptydir", placement::ephemeral_data),
    ("too-few-members", placement::too_few),
    ("clients-cut-off", etcd::clients_cut_off),
    ("no-quorum", etcd::no_quorum),
    ("member-not-serving", etcd::not_serving),
];

/// The causes whose fix may restart the members or change their pod template.
const FIX_MAY_RECREATE_PODS: &[&str] = &[
    "bad-flag",
    "certificate-expired",
    "certificate-expires-soon",
    "certificate-missing-usage",
    "certificate-name-mismatch",
    "clients-cut-off",
    "disk-full",
    "dns-member-unresolved",
    "downgrade-refused",
    "majority-in-one-zone",
    "majority-on-one-node",
    "missing-toleration",
    "peer-url-scheme-mismatch",
    "plaintext-to-tls-port",
    "slow-disk",
    "tls-to-plaintext-port",
    "untrusted-ca",
    "useless-disruption-budget",
    "wrong-pem",
];

const SAVE_A_SNAPSHOT_FIRST: &str = "Save a snapshot first, and change one member at a time, because members of this cluster lose their data with their pods.";

/// The causes that other findings usually explain.
const SYMPTOMS: &[&str] = &["majority-down", "no-quorum", "member-not-serving"];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    RULES.iter().map(|(name, _)| *name)
}

fn found(when: When, evidence: impl Into<String>, fix: impl Into<String>) -> Found {
    Some(RuleMatch { when, evidence: evidence.into(), fix: fix.into() })
}

/// Takes a cause that [`super::explain`] found, and returns when that cause affects the live cluster. Returns `None` if
/// the cause must not be reported.
fn urgency_of(cause: &Cause, live: &Live) -> Option<When> {
    match cause.name.as_str() {
        // These two rules count a member that could not be checked as down.
        "majority-down" | "quorum-lost-for-good" if live.quorum() != Some(false) => None,
        // Only a note, because this rule matches only while the missing zone has not caused any peer to be rejected.
        "dns-no-reverse-zone" => Some(When::Note),
        "quota-exceeded" | "separate-clusters" | "missing-rbac" | "certificate-expired" | "dns-unavailable" => {
            Some(When::Now)
        }
        _ => Some(live.urgency()),
    }
}

/// Returns the findings, the most urgent first. Among findings of the same urgency, causes come before symptoms.
pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for cause in super::explain(evidence) {
        if let Some(when) = urgency_of(&cause, &evidence.live) {
            findings.push(Finding { when, cause });
        }
    }
    for (name, rule) in RULES {
        let is_reported = findings.iter().any(|finding| finding.cause.name == *name);
        if !is_reported && let Some(RuleMatch { when, evidence, fix }) = rule(evidence) {
            findings
                .push(Finding { when, cause: Cause { name: (*name).to_owned(), evidence, fix, checks: Vec::new() } });
        }
    }
    let has_ephemeral_storage = evidence.live.members.iter().any(|member| member.ephemeral_storage.is_some());
    for Finding { cause, .. } in &mut findings {
        if has_ephemeral_storage && FIX_MAY_RECREATE_PODS.contains(&cause.name.as_str()) {
            cause.fix = format!("{SAVE_A_SNAPSHOT_FIRST} {}", cause.fix);
        }
    }
    findings.sort_by_key(|finding| (finding.when, SYMPTOMS.contains(&finding.cause.name.as_str())));
    findings
}
