//! Named explanations of a failure. Each rule is a pure function of [`Evidence`], which comes from a history or from a
//! live cluster.

mod advice;
mod cluster;
mod dns;
mod evidence;
mod exits;
mod from_history;
mod kubernetes;
mod last_error;
mod live;
mod outage;
mod service;
mod tls;

pub use evidence::{
    Disruption, Evidence, Exit, Failure, Line, Member, Placement, RevisionDrop, WrongEndpoints, WrongEndpointsKind,
};

pub(crate) use last_error::is_start_line;
pub use last_error::last_error;
pub use live::{
    AdvertisedUrl, Budget, Finding, KeyHash, Listener, Live, LiveMember, Unchecked, Validity, When, covers, diagnose,
};

use crate::history::{Cause, Event};
use crate::index::HistoryIndex;
use crate::judgement::{Check, CheckKind};
use crate::measures::Measured;

/// What a rule says about a failure that it recognises.
struct Explanation {
    evidence: String,
    fix: String,
}

type Rule = fn(&Evidence) -> Option<Explanation>;

/// Each cause's name and its rule, the most specific first.
const RULES: &[(&str, Rule)] = &[
    ("stale-serializable-read", cluster::stale_serializable_read),
    ("kubeadm-config-ignored", kubernetes::kubeadm_config_ignored),
    ("separate-clusters", cluster::separate_clusters),
    ("cluster-rebuilt-empty", cluster::rebuilt_empty),
    ("restore-revision-went-back", cluster::restore_revision_went_back),
    ("bad-flag", exits::bad_flag),
    ("out-of-memory", exits::out_of_memory),
    ("disk-error", exits::disk_error),
    ("downgrade-refused", exits::downgrade_refused),
    ("member-data-corrupt", exits::data_corrupt),
    ("member-lost-data", cluster::member_lost_data),
    ("corefile-removed-directive", dns::removed_directive),
    ("dns-forwarding-loop", dns::forwarding_loop),
    ("peer-tls-no-reverse-dns", dns::no_reverse_dns),
    ("peer-tls-wrong-reverse-name", dns::wrong_reverse_name),
    ("dns-unready-not-published", dns::unready_not_published),
    ("dns-negative-cache", dns::negative_cache),
    ("dns-etcd-prefix-mismatch", dns::etcd_prefix_mismatch),
    ("missing-toleration", kubernetes::missing_toleration),
    ("missing-rbac", kubernetes::missing_rbac),
    ("service-has-no-endpoints", service::has_no_endpoints),
    ("service-keeps-unhealthy-member", service::keeps_unhealthy_member),
    ("ready-without-serving", kubernetes::ready_without_serving),
    ("members-not-kept-apart", kubernetes::members_not_kept_apart),
    ("client-secret-replaced", kubernetes::client_secret_replaced),
    ("members-owned-by-operator", kubernetes::members_owned_by_operator),
    ("objects-left-behind", kubernetes::objects_left_behind),
    ("certificate-expired", tls::expired),
    ("certificate-missing-usage", tls::missing_usage),
    ("wrong-pem", tls::wrong_pem),
    ("client-failover-wrong-name", tls::failover_wrong_name),
    ("certificate-name-mismatch", tls::name_mismatch),
    ("untrusted-ca", tls::untrusted_ca),
    ("client-certificate-missing", tls::client_certificate_missing),
    ("peer-url-scheme-mismatch", tls::peer_url_scheme_mismatch),
    ("plaintext-to-tls-port", tls::plaintext_to_tls_port),
    ("tls-to-plaintext-port", tls::tls_to_plaintext_port),
    ("member-of-another-cluster", cluster::member_of_another_cluster),
    ("quota-exceeded", cluster::quota_exceeded),
    ("disk-full", cluster::disk_full),
    ("majority-on-one-node", kubernetes::majority_on_one_node),
    ("drain-broke-quorum", kubernetes::drain_broke_quorum),
    ("quorum-lost-for-good", kubernetes::quorum_lost_for_good),
    ("dns-unavailable", dns::unavailable),
    (exits::MEMBER_EXITED, exits::member_exited),
    ("slow-disk", cluster::slow_disk),
    ("dns-no-reverse-zone", dns::no_reverse_zone),
    ("clients-cut-off", outage::clients_cut_off),
    ("single-member-down", outage::single_member_down),
    ("majority-down", outage::majority_down),
];

/// The causes that can make etcd lose data or answer wrongly. `slow-disk` is one because a stalled leader can end a
/// lease early.
const CAUSES_OF_WRONG_DATA: &[&str] = &[
    "stale-serializable-read",
    "kubeadm-config-ignored",
    "separate-clusters",
    "cluster-rebuilt-empty",
    "restore-revision-went-back",
    "member-data-corrupt",
    "member-lost-data",
    "member-of-another-cluster",
    "slow-disk",
];

/// Returns the name of every cause.
pub fn cause_names() -> Vec<&'static str> {
    let mut names: Vec<&str> = RULES.iter().map(|(name, _)| *name).collect();
    names.extend(live::names().filter(|name| !RULES.iter().any(|(known, _)| known == name)));
    names
}

/// Returns the causes that the evidence supports, the most specific first.
pub fn explain(evidence: &Evidence) -> Vec<Cause> {
    let cause = |(name, rule): &(&str, Rule)| {
        rule(evidence).map(|Explanation { evidence, fix }| Cause { name: (*name).to_owned(), evidence, fix })
    };
    let fits = |(name, _): &&(&str, Rule)| CAUSES_OF_WRONG_DATA.contains(name) || !evidence.is_only_about_wrong_data();
    RULES.iter().filter(fits).filter_map(cause).collect()
}

/// Returns the causes of a failed run. If a `faultless` condition failed, the causes that its diagnosis found come
/// first.
pub(crate) fn of_failure(history: &HistoryIndex, measured: &Measured, checks: &[Check]) -> Vec<Cause> {
    let evidence = Evidence::from_history(history, measured, checks);
    let diagnosed = history.observations.iter().rev().find_map(|record| match &record.event {
        Event::Diagnosis { causes } => evidence.failure(CheckKind::Faultless).map(|_| causes.clone()),
        _ => None,
    });
    let mut causes = diagnosed.unwrap_or_default();
    let others: Vec<Cause> =
        explain(&evidence).into_iter().filter(|cause| causes.iter().all(|known| known.name != cause.name)).collect();
    causes.extend(others);
    causes
}

fn explanation(evidence: impl Into<String>, fix: impl Into<String>) -> Option<Explanation> {
    Some(Explanation { evidence: evidence.into(), fix: fix.into() })
}
