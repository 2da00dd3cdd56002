//! Each fault's proof fails in a real lab if the fault's injection is skipped.

use crate::test_dir::TestDir;
use quorate_judge::history::{Event, FaultKindName, History};

/// The steps that make one kind of fault. A fault that works differently in two labs has a step for each.
struct Steps {
    containers: &'static [&'static str],
    kind: &'static [&'static str],
}

/// A new kind of fault does not compile until it has a step here.
fn steps_for(fault: FaultKindName) -> Steps {
    let containers = |steps| Steps { containers: steps, kind: &[] };
    let kind = |steps| Steps { containers: &[], kind: steps };
    match fault {
        FaultKindName::Kill => containers(&["kill: leader"]),
        FaultKindName::KillProcess => containers(&["kill-process: leader"]),
        FaultKindName::KillPod => kind(&["kill-pod: coredns"]),
        FaultKindName::Stop => Steps { containers: &["stop: coredns"], kind: &["stop: coredns"] },
        FaultKindName::Pause => containers(&["pause: leader"]),
        FaultKindName::Restart => {
            Steps { containers: &["restart: leader"], kind: &["restart: leader", "cluster: restart"] }
        }
        FaultKindName::MoveLeader => containers(&["move-leader: follower"]),
        FaultKindName::Partition => containers(&["partition: leader"]),
        FaultKindName::PartitionClients => containers(&["partition: {members: leader, from: clients}"]),
        FaultKindName::Loss => containers(&["loss: {members: leader, percent: 50}"]),
        FaultKindName::Delay => containers(&["delay: {members: leader, by: 10ms}"]),
        FaultKindName::Bandwidth => containers(&["bandwidth: {members: leader, per-second: 1MiB}"]),
        FaultKindName::Firewall => kind(&["firewall: {nodes: workers, port: 10250}"]),
        FaultKindName::Corefile => containers(&["corefile: {remove: errors}"]),
        FaultKindName::DnsFault => {
            containers(&["dns-fault: {member: leader, code: NXDOMAIN}", "dns-fault: {member: leader, code: TIMEOUT}"])
        }
        FaultKindName::DnsUnpublish => containers(&["unpublish: leader"]),
        FaultKindName::Certificate => containers(&["certificate: {members: leader}"]),
        FaultKindName::Wipe => Steps { containers: &["wipe: leader"], kind: &["wipe: leader"] },
        FaultKindName::Corrupt => containers(&[
            "corrupt: {members: leader, file: db}",
            "corrupt: {members: leader, file: wal}",
            "corrupt: {members: leader, text: members_removed}",
        ]),
        FaultKindName::FillDisk => containers(&["fill-disk: leader"]),
        FaultKindName::StallDisk => containers(&["stall-disk: {members: leader, by: 100ms}"]),
        FaultKindName::PartialPartition => containers(&["partition: {members: leader, only: follower}"]),
        FaultKindName::ResetConnections => containers(&["reset-connections: {members: leader, from: clients}"]),
        FaultKindName::IgnoreSyncs => containers(&["ignore-syncs: leader"]),
        FaultKindName::DiskErrors => containers(&["disk-errors: leader"]),
        FaultKindName::ReadOnlyDisk => containers(&["read-only-disk: leader"]),
        FaultKindName::Truncate => containers(&["truncate: {members: leader, file: wal}"]),
        FaultKindName::TearWal => containers(&["tear-wal: leader"]),
        FaultKindName::LimitCpu => containers(&["limit-cpu: {members: leader, to: 100m}"]),
        FaultKindName::LimitMemory => containers(&["limit-memory: {members: leader, to: 256MiB}"]),
        FaultKindName::BlockLog => containers(&["block-log: leader"]),
        FaultKindName::StopNode => kind(&["stop-node: leader"]),
        FaultKindName::RestartNode => kind(&["restart-node: leader"]),
        FaultKindName::PowerCut => Steps { containers: &["power-cut: leader"], kind: &["power-cut: leader"] },
        FaultKindName::CutNode => kind(&["cut-node: leader"]),
        FaultKindName::Drain => kind(&["drain: leader"]),
        FaultKindName::Taint => kind(&["taint: {nodes: workers, key: proof}"]),
        FaultKindName::Withdraw => kind(&["withdraw: {apiVersion: v1, kind: Service, metadata: {name: etcd}}"]),
        FaultKindName::LoseNode => kind(&["lose-node: leader"]),
        FaultKindName::ObjectStore => kind(&["object-store: down", "object-store: full", "object-store: hung"]),
        FaultKindName::Unknown => unreachable!("no step makes a fault of an unknown kind"),
    }
}

/// Runs one scenario for each step, with injection skipped. Each must be inconclusive because of that fault's proof.
fn assert_proofs_fail(
    mut dir: TestDir,
    set_up: &str,
    flags: &str,
    steps_of: impl Fn(Steps) -> &'static [&'static str],
) {
    let mut cases = Vec::new();
    for fault in FaultKindName::all() {
        for step in steps_of(steps_for(fault)) {
            let name = format!("case-{}", cases.len());
            let needs_peer =
                matches!(fault, FaultKindName::MoveLeader | FaultKindName::Partition | FaultKindName::PartialPartition);
            let members = if needs_peer { 2 } else { 1 };
            let set_up = set_up.replace("MEMBERS", &members.to_string());
            dir.write(
                &format!("cases/{name}.yaml"),
                format!("name: {name}\n{set_up}\nworkload: none\nsteps:\n  - {step}\n"),
            );
            cases.push((name, fault, step));
        }
    }
    dir.environment.push(("QUORATE_TEST_SKIP_INJECTION", "1".to_owned()));
    let finished = dir.run(&format!("run cases {flags}")).assert_exit(3, &[]);

    let rows = dir.report_rows();
    for (name, fault, step) in cases {
        let row = rows.iter().find(|row| row["name"] == name).unwrap();
        assert_eq!(row["verdict"], "inconclusive", "{step}: {}", finished.output);
        let history = History::read(&dir.path(&format!("quorate-out/{name}/history.jsonl"))).unwrap();
        let mut kinds = Vec::new();
        let mut proofs = Vec::new();
        for record in &history.records {
            match &record.event {
                Event::FaultInjected { kind, .. } => kinds.push(FaultKindName::from(kind)),
                Event::FaultProof { effective, .. } => proofs.push(*effective),
                _ => {}
            }
        }
        assert_eq!((kinds, proofs), (vec![fault], vec![false]), "{step}: {}", row["reason"]);
    }
}

#[test]
fn no_fault_of_the_containers_lab_is_proved_without_its_injection() {
    // These labs only wait for their proofs to time out, so more than one can run on each core.
    let set_up = "lab: containers\netcd: {members: MEMBERS, tls: mutual, disk: 256MiB}";
    assert_proofs_fail(TestDir::with_docker(), set_up, "--jobs 4", |steps| steps.containers);
}

#[test]
#[ignore = "slow: starts a kind cluster"]
fn no_fault_of_kubernetes_is_proved_without_its_injection() {
    let set_up = "lab: kind\ntarget: statefulset";
    assert_proofs_fail(TestDir::with_docker(), set_up, "", |steps| steps.kind);
}
