//! The `cargo test` entry point: every scenario file here, and the scenarios that need code.

use quorate::etcd_client::{GetOptions, PutOptions};
use quorate::{Error, Run, Suite};
use std::process::ExitCode;

/// Scenarios that the nightly tiers run, to keep `cargo test` short. They have no `slow` tag, because that would also
/// turn them into ignored tests in the suites of users who name them.
const NIGHTLY: &[&str] = &[
    "dns/records",
    "dns/removed-plugin",
    "founding/bootkube/client-certificates",
    "founding/cilium/operator-removed",
    "founding/cilium/readme-corefile",
    "founding/cilium/reverse-zones",
    "founding/cilium/user-secrets",
    "founding/coredns/leader-kill",
    "founding/kops/locked-down",
    "founding/kops/missing-rbac",
    "founding/kops/only-control-plane",
    "founding/kops/rolling-update",
    "founding/kubeadm/local-etcd",
    "incidents/dns-prefix-mismatch",
    "incidents/removed-plugin",
    "incidents/server-only-usage",
    "quorum/leader-partition",
    "quorum/majority-kill",
    "recovery/lone-member-pause",
];

fn main() -> ExitCode {
    let suite = Suite::new();
    // This folder, by its real name and not by the link that the package reaches it through.
    let here = std::fs::canonicalize("embedded/scenarios").expect("cargo runs tests in the package's root");
    suite
        .folder(here)
        .ignore(NIGHTLY)
        .rust("{name: rust/lease-survives-failover, lab: containers, etcd: {tls: mutual}}", lease_survives_failover)
        .main()
}

async fn lease_survives_failover(run: &mut Run<'_>) -> Result<(), Error> {
    let mut leader = run.client("leader").await?;
    let lease = leader.lease_grant(60, None).await?.id();
    leader.put("/agents/one", "alive", Some(PutOptions::new().with_lease(lease))).await?;

    run.step("kill: leader").await?;
    run.step("expect: {quorum: true, within: 8s}").await?;

    let agents = run.client("leader").await?.get("/agents/", Some(GetOptions::new().with_prefix())).await?;
    let leases: Vec<i64> = agents.kvs().iter().map(|kv| kv.lease()).collect();
    run.ensure(leases == [lease], "one key, on its lease", format!("keys on the leases {leases:?}"))
}
