//! The `cargo test` entry point: every scenario file here, and the scenarios that need code.

use quorate::etcd_client::{GetOptions, PutOptions};
use quorate::{Error, Run, Suite};
use std::process::ExitCode;

fn main() -> ExitCode {
    let suite = Suite::new();
    // This folder, by its real name and not by the link that the package reaches it through.
    let here = std::fs::canonicalize("embedded/scenarios").expect("cargo runs tests in the package's root");
    suite
        .folder(here)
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
