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
mod relevance;
mod service;
mod tls;

pub use evidence::{
    Disruption, Evidence, Exit, Failure, Line, Member, Placement, RevisionDrop, WrongEndpoints, WrongEndpointsKind,
};

pub use last_error::last_error;
pub(crate) use last_error::{fatal_error, is_start_line, was_signalled};
pub use live::{
    AdvertisedUrl, Budget, Finding, KeyHash, Listener, Live, LiveMember, Unchecked, Validity, When, covers, diagnose,
};

use crate::history::{Cause, Event};
use crate::index::HistoryIndex;
use crate::judgement::{Check, CheckKind, Verdict};
use crate::measures::Measured;
use relevance::Harm;

/// What a rule says about a failure that it recognises.
struct Explanation {
    evidence: String,
    fix: String,
}

type Rule = fn(&Evidence) -> Option<Explanation>;

/// Each cause's name, its harm and its rule, the most specific first.
const RULES: &[(&str, Harm, Rule)] = &[
    ("stale-serializable-read", Harm::Data, cluster::stale_serializable_read),
    ("kubeadm-config-ignored", Harm::Data, kubernetes::kubeadm_config_ignored),
    ("separate-clusters", Harm::Data, cluster::separate_clusters),
    ("cluster-rebuilt-empty", Harm::Data, cluster::rebuilt_empty),
    ("restore-revision-went-back", Harm::Errors, cluster::restore_revision_went_back),
    ("bad-flag", Harm::Exit, exits::bad_flag),
    ("out-of-memory", Harm::Exit, exits::out_of_memory),
    ("disk-error", Harm::Exit, exits::disk_error),
    ("downgrade-refused", Harm::Exit, exits::downgrade_refused),
    ("member-data-corrupt", Harm::Data, exits::data_corrupt),
    ("member-lost-data", Harm::Data, cluster::member_lost_data),
    ("corefile-removed-directive", Harm::Errors, dns::removed_directive),
    ("dns-forwarding-loop", Harm::Errors, dns::forwarding_loop),
    ("peer-tls-no-reverse-dns", Harm::Errors, dns::no_reverse_dns),
    ("peer-tls-wrong-reverse-name", Harm::Errors, dns::wrong_reverse_name),
    ("dns-unready-not-published", Harm::Errors, dns::unready_not_published),
    ("dns-negative-cache", Harm::Errors, dns::negative_cache),
    ("dns-etcd-prefix-mismatch", Harm::Errors, dns::etcd_prefix_mismatch),
    ("missing-toleration", Harm::Errors, kubernetes::missing_toleration),
    ("missing-rbac", Harm::Errors, kubernetes::missing_rbac),
    ("service-has-no-endpoints", Harm::Errors, service::has_no_endpoints),
    ("service-keeps-unhealthy-member", Harm::Errors, service::keeps_unhealthy_member),
    ("ready-without-serving", Harm::Errors, kubernetes::ready_without_serving),
    ("members-not-kept-apart", Harm::Errors, kubernetes::members_not_kept_apart),
    ("client-secret-replaced", Harm::Errors, kubernetes::client_secret_replaced),
    ("members-owned-by-operator", Harm::Errors, kubernetes::members_owned_by_operator),
    ("objects-left-behind", Harm::Errors, kubernetes::objects_left_behind),
    ("certificate-expired", Harm::Errors, tls::expired),
    ("certificate-missing-usage", Harm::Errors, tls::missing_usage),
    ("wrong-pem", Harm::Errors, tls::wrong_pem),
    ("client-failover-wrong-name", Harm::Errors, tls::failover_wrong_name),
    ("certificate-name-mismatch", Harm::Errors, tls::name_mismatch),
    ("untrusted-ca", Harm::Errors, tls::untrusted_ca),
    ("client-certificate-missing", Harm::Errors, tls::client_certificate_missing),
    ("peer-url-scheme-mismatch", Harm::Errors, tls::peer_url_scheme_mismatch),
    ("plaintext-to-tls-port", Harm::Errors, tls::plaintext_to_tls_port),
    ("tls-to-plaintext-port", Harm::Errors, tls::tls_to_plaintext_port),
    ("member-of-another-cluster", Harm::Data, cluster::member_of_another_cluster),
    ("quota-exceeded", Harm::Errors, cluster::quota_exceeded),
    ("disk-full", Harm::Exit, cluster::disk_full),
    ("majority-on-one-node", Harm::Errors, kubernetes::majority_on_one_node),
    ("drain-broke-quorum", Harm::Errors, kubernetes::drain_broke_quorum),
    ("quorum-lost-for-good", Harm::Errors, kubernetes::quorum_lost_for_good),
    ("dns-unavailable", Harm::Outage, dns::unavailable),
    (exits::MEMBER_EXITED, Harm::Exit, exits::member_exited),
    ("slow-disk", Harm::Stall, cluster::slow_disk),
    ("dns-no-reverse-zone", Harm::Errors, dns::no_reverse_zone),
    ("clients-cut-off", Harm::Outage, outage::clients_cut_off),
    ("single-member-down", Harm::Outage, outage::single_member_down),
    ("majority-down", Harm::Outage, outage::majority_down),
];

/// Returns the name of every cause.
pub fn cause_names() -> Vec<&'static str> {
    let mut names: Vec<&str> = RULES.iter().map(|(name, ..)| *name).collect();
    names.extend(live::names().filter(|name| !RULES.iter().any(|(known, ..)| known == name)));
    names
}

/// Whether the cause explains this failed check. If its report does not say which checks it explains, that is decided by
/// the harm that the cause can do.
pub fn explains_check(cause: &Cause, check: &Check) -> bool {
    if !cause.checks.is_empty() {
        return cause.checks.contains(&check.name);
    }
    let mut rules = RULES.iter().filter(|(name, ..)| *name == cause.name);
    rules.all(|(_, harm, _)| harm.can_explain(&check.name, check.code))
}

/// Returns the causes that the evidence supports, and that can explain its failure. The most specific is first.
pub fn explain(evidence: &Evidence) -> Vec<Cause> {
    let relevant = RULES.iter().filter(|(_, harm, _)| evidence.may_be_due_to(*harm));
    let found = relevant.filter_map(|(name, _, rule)| {
        let Explanation { evidence, fix } = rule(evidence)?;
        Some(Cause { name: (*name).to_owned(), evidence, fix, checks: Vec::new() })
    });
    found.collect()
}

/// Returns the causes of a failed run. Each failed check is explained from the evidence around its own time. If a
/// `faultless` condition failed, the causes that its diagnosis found come first.
pub(crate) fn of_failure(history: &HistoryIndex, measured: &Measured, checks: &[Check]) -> Vec<Cause> {
    let failed = || checks.iter().filter(|check| check.verdict == Verdict::Fail);
    let mut explained = Vec::new();
    for check in failed() {
        let evidence = from_history::collect(history, measured, check, checks);
        explained.extend(explain(&evidence).into_iter().map(|cause| (cause, check)));
    }
    explained.sort_by_key(|(cause, _)| RULES.iter().position(|(name, ..)| *name == cause.name));
    let faultless = failed().filter(|check| check.is(CheckKind::Faultless));
    let diagnosed = faultless.flat_map(|check| last_diagnosis(history).iter().map(move |cause| (cause.clone(), check)));

    let mut causes: Vec<Cause> = Vec::new();
    for (cause, check) in diagnosed.chain(explained) {
        match causes.iter_mut().find(|known| known.name == cause.name) {
            Some(known) if known.checks.contains(&check.name) => {}
            Some(known) => known.checks.push(check.name.clone()),
            None => causes.push(Cause { checks: vec![check.name.clone()], ..cause }),
        }
    }
    causes
}

fn last_diagnosis<'a>(history: &HistoryIndex<'a>) -> &'a [Cause] {
    let diagnosis = history.observations.iter().rev().find_map(|record| match &record.event {
        Event::Diagnosis { causes } => Some(causes.as_slice()),
        _ => None,
    });
    diagnosis.unwrap_or_default()
}

fn explanation(evidence: impl Into<String>, fix: impl Into<String>) -> Option<Explanation> {
    Some(Explanation { evidence: evidence.into(), fix: fix.into() })
}
