//! The expectations that a schedule can end with, once the cluster has recovered.

use super::moments::EXPECT_TRUE_STATUS;
use super::search_space::Need;
use quorate_spec::Capability;

/// The name of the promise that progress notifications are correct. It has no steps: the workload's watches test it.
pub(super) const PROGRESS: &str = "progress";

/// The name of the promise that a watch delivers nothing from before its start. The `watch-ahead` watchers test it.
pub(super) const WATCH_AHEAD: &str = "watches that start ahead";

/// The name of the promise that a transaction whose read is refused has no effect. The `api` clients test it.
pub(super) const REVISIONS_IN_TXN: &str = "revisions in transactions";

pub(super) struct Promise {
    pub name: &'static str,
    /// The steps that go into the schedule's `before`.
    pub before: &'static [&'static str],
    /// The steps that go at the end of the schedule.
    pub steps: &'static [&'static str],
    pub needs: &'static [Need],
}

const fn promise(name: &'static str, steps: &'static [&'static str], needs: &'static [Need]) -> Promise {
    Promise { name, before: &[], steps, needs }
}

pub(super) const PROMISES: &[Promise] = &[
    promise("spread", &["expect: {spread: true, within: 5s}"], &[Need::Lab(Capability::Nodes)]),
    promise("true status", &[EXPECT_TRUE_STATUS], &[Need::Status]),
    promise("no anonymous", &["expect: {tls: {as: anonymous, result: refused}, within: 5s}"], &[Need::Tls]),
    promise("no strangers", &["expect: {tls: {as: stranger, port: peer, result: refused}, within: 5s}"], &[Need::Tls]),
    Promise {
        before: &["certificates: {issuer: user}"],
        ..promise(
            "own secrets",
            &["expect: {served: {issuer: user}, within: 5s}"],
            &[Need::Tls, Need::Claim("tls/user-secrets")],
        )
    },
    Promise {
        before: &["taint: {nodes: workers, key: node-role.kubernetes.io/control-plane}"],
        ..promise("tainted nodes", &[], &[Need::Claim("lifecycle/control-plane-nodes")])
    },
    promise("deletion", &["cluster: delete", "expect: {leftovers: false, within: 45s}"], &[Need::Delete]),
];
