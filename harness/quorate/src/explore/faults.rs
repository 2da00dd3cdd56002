//! The faults that schedules are made of. `left_out.rs` lists the fault steps that no schedule uses, with the reasons.

use super::search_space::Need;
use super::targeting::Harm;
use quorate_spec::Capability;

pub(super) const EXPECT_RECOVERY: &str =
    "expect: {recovered: true, same-cluster: true, same-data: true, within: {within}}";

/// Writes enough data for a compaction, a defragmentation or a full disk to matter.
pub(super) const FILL_DATABASE: &str = "put: {key: /bulk, size: 64KiB, times: 60, give-up-after: 5s}";

#[derive(Clone, Copy)]
pub(super) struct Fault {
    pub name: &'static str,
    /// The steps, in YAML. `{}` stands for the selector.
    pub steps: &'static [&'static str],
    /// The selectors to choose from. Empty if the fault does not act on chosen members.
    pub selectors: &'static [&'static str],
    pub harm: Harm,
    /// True if the fault cannot be injected, or would be an unfair test, once the cluster has been disturbed.
    pub needs_healthy_cluster: bool,
    /// True if the steps leave the cluster with one voter fewer.
    pub removes_voter: bool,
    pub needs: &'static [Need],
    /// An estimate of the time that the steps and the heal take.
    pub seconds: u64,
}

const fn fault(
    name: &'static str,
    steps: &'static [&'static str],
    selectors: &'static [&'static str],
    harm: Harm,
) -> Fault {
    Fault { name, steps, selectors, harm, needs_healthy_cluster: false, removes_voter: false, needs: &[], seconds: 1 }
}

impl Fault {
    pub fn has_own_disk(&self) -> bool {
        self.needs.contains(&Need::Lab(Capability::OwnDisk))
    }

    const fn on_healthy_cluster(self) -> Self {
        Self { needs_healthy_cluster: true, ..self }
    }

    const fn needs(self, needs: &'static [Need]) -> Self {
        Self { needs, ..self }
    }

    const fn takes(self, seconds: u64) -> Self {
        Self { seconds, ..self }
    }
}

/// Returns the name that a report gives to two overlapping faults.
pub(super) fn pair_name(first: &Fault, second: &Fault) -> String {
    format!("{} + {}", first.name, second.name)
}

const ONE_MEMBER: &[&str] = &["leader", "follower"];
const ONE_OR_MAJORITY: &[&str] = &["leader", "follower", "majority"];
const NODES: &[Need] = &[Need::Lab(Capability::Nodes)];
const PEERS: &[Need] = &[Need::Peers];
const OWN_DISK: &[Need] = &[Need::Lab(Capability::OwnDisk)];
const MEMBER_FLAGS: &[Need] = &[Need::Lab(Capability::MemberFlags)];
const POWER_CUTS: &[Need] = &[Need::Lab(Capability::PowerCuts)];

const FILL_MEMORY: &str = "put: {key: /bulk, size: 256KiB, times: 200, give-up-after: 5s}";
/// Writes more entries than a schedule's `--snapshot-count`.
pub(super) const FILL_LOG: &str = "put: {key: /traffic, value: x, times: 250}";
const REMOVE_DAMAGED: &str = "remove-member: last";

/// A member that has lost synced writes need not come back, and must not vote. So the fault strikes a follower, and its
/// steps end by removing that member, as an administrator would.
const fn losing_synced_writes(name: &'static str, steps: &'static [&'static str]) -> Fault {
    Fault {
        removes_voter: true,
        ..fault(name, steps, &["follower"], Harm::Down).on_healthy_cluster().needs(MEMBER_FLAGS).takes(8)
    }
}

/// Adding or reordering entries changes which schedules a seed generates.
pub(super) const FAULTS: &[Fault] = &[
    fault("kill", &["kill: {}"], &["leader", "follower", "majority", "all", "last"], Harm::Down),
    fault("pause", &["pause: {}"], ONE_OR_MAJORITY, Harm::Degraded),
    fault("restart", &["restart: {}"], ONE_MEMBER, Harm::None).on_healthy_cluster().takes(3),
    fault("move-leader", &["move-leader: {}"], &["follower"], Harm::None).on_healthy_cluster(),
    fault("partition", &["partition: {}"], ONE_MEMBER, Harm::Degraded).needs(PEERS),
    fault("one-way partition", &["partition: {members: {}, direction: inbound}"], ONE_MEMBER, Harm::Degraded)
        .needs(PEERS),
    fault("client partition", &["partition: {members: {}, from: clients}"], ONE_MEMBER, Harm::Degraded),
    fault("loss", &["loss: {members: {}, percent: 20}"], ONE_MEMBER, Harm::Degraded).needs(PEERS),
    fault("delay", &["delay: {members: {}, by: 150ms}"], ONE_MEMBER, Harm::Degraded).needs(PEERS),
    fault("bandwidth", &["bandwidth: {members: {}, per-second: 128KiB}"], ONE_MEMBER, Harm::Degraded).needs(PEERS),
    fault("slow disk", &["stall-disk: {members: {}, by: 100ms}"], ONE_OR_MAJORITY, Harm::Degraded).on_healthy_cluster(),
    fault("stalled disk", &["stall-disk: {members: {}, by: 1m}"], ONE_MEMBER, Harm::Degraded).on_healthy_cluster(),
    fault("full disk", &[FILL_DATABASE, "fill-disk: {members: {}, leave: 1MiB}"], ONE_MEMBER, Harm::Degraded)
        .on_healthy_cluster()
        .needs(OWN_DISK),
    fault("defragment", &["defragment: {via: {}, give-up-after: 3s}"], &["leader", "follower", "last"], Harm::None),
    fault("compact", &["compact: {revision: latest, give-up-after: 3s}"], &[], Harm::None),
    fault("restore", &["snapshot: saved", "wait: 1s", "restore: saved", EXPECT_RECOVERY], &[], Harm::None)
        .on_healthy_cluster()
        .needs(&[Need::Restore])
        .takes(6),
    fault("DNS down", &["stop: coredns"], &[], Harm::None).takes(2),
    fault("DNS errors", &["dns-fault: {code: SERVFAIL}"], &[], Harm::None).takes(5),
    fault("no reverse zone", &["corefile: {remove: in-addr.arpa}"], &[], Harm::None).needs(&[Need::Tls]).takes(5),
    fault("unpublish", &["unpublish: {}"], ONE_MEMBER, Harm::None).needs(&[Need::Lab(Capability::OwnDnsZone)]),
    fault("expired certificate", &["certificate: {members: {}, lifetime: 0s}"], ONE_MEMBER, Harm::Degraded)
        .needs(&[Need::Lab(Capability::MemberFiles), Need::Tls]),
    fault("kill-process", &["kill-process: {}"], ONE_OR_MAJORITY, Harm::Down)
        .needs(&[Need::Lab(Capability::NodeShell)])
        .takes(4),
    fault("wipe", &["expect: {pod: {state: Ready}, within: 1m, steady: 3s}", "wipe: {}"], ONE_MEMBER, Harm::Down)
        .on_healthy_cluster()
        .needs(&[Need::Claim("lifecycle/wiped-volume")])
        .takes(12),
    fault("restart-node", &["restart-node: {}"], ONE_MEMBER, Harm::Down).needs(NODES).takes(12),
    fault("power-cut", &["power-cut: {}"], ONE_OR_MAJORITY, Harm::Down).needs(POWER_CUTS).takes(8),
    fault("stop-node", &["stop-node: {}"], ONE_MEMBER, Harm::Down).needs(NODES).takes(12),
    fault("cut-node", &["cut-node: {}"], ONE_MEMBER, Harm::Degraded).needs(NODES).takes(3),
    fault("drain", &["drain: {members: {}, give-up-after: 5s}"], ONE_MEMBER, Harm::Down).needs(NODES).takes(8),
    fault("roll-nodes", &["roll-nodes: graceful"], &[], Harm::Down).on_healthy_cluster().needs(NODES).takes(50),
    fault("no room", &["taint: {nodes: all, key: quorate.test/full}"], &[], Harm::None).needs(NODES),
    fault("operator killed", &["operator: kill"], &[], Harm::None).needs(&[Need::Operator]),
    fault("operator down", &["operator: stop"], &[], Harm::None).needs(&[Need::Operator]).takes(4),
    fault("one link", &["partition: {members: {}, only: survivor}"], ONE_MEMBER, Harm::Degraded)
        .on_healthy_cluster()
        .needs(PEERS),
    fault("flapping link", &["partition: {members: {}, flap: {down: 1500ms, up: 1s}}"], ONE_MEMBER, Harm::Degraded)
        .needs(PEERS),
    fault("resets", &["reset-connections: {members: {}, from: everyone}"], ONE_OR_MAJORITY, Harm::Degraded),
    fault("CPU limit", &["limit-cpu: {members: {}, to: 20m}"], ONE_MEMBER, Harm::Degraded).on_healthy_cluster(),
    fault("memory limit", &["limit-memory: {members: {}, to: 64MiB}", FILL_MEMORY], &["follower"], Harm::Down)
        .on_healthy_cluster()
        .needs(MEMBER_FLAGS)
        .takes(4),
    fault("blocked log", &["block-log: {}"], ONE_MEMBER, Harm::Degraded).on_healthy_cluster(),
    fault("I/O errors", &["disk-errors: {}"], ONE_MEMBER, Harm::Down).on_healthy_cluster(),
    fault("read-only disk", &["read-only-disk: {}"], ONE_MEMBER, Harm::Down).on_healthy_cluster(),
    losing_synced_writes(
        "lying disk",
        &["ignore-syncs: {}", "wait: 1s", "power-cut: last", "wait: 2s", REMOVE_DAMAGED],
    ),
    losing_synced_writes(
        "truncated log",
        &[FILL_LOG, "truncate: {members: {}, file: wal}", "wait: 2s", REMOVE_DAMAGED],
    ),
    losing_synced_writes("torn log", &[FILL_LOG, "tear-wal: {}", "wait: 2s", REMOVE_DAMAGED]),
    losing_synced_writes(
        "truncated snapshot",
        &[FILL_LOG, "truncate: {members: {}, file: snapshot}", "wait: 2s", REMOVE_DAMAGED],
    ),
];
