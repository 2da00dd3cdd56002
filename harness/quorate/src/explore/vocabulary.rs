//! What schedules are made of. `{}` in a step stands for the members that it is aimed at.
//!
//! Each item `needs` things of its [`Ground`](super::ground::Ground): a lab, a key or a claim of the target, or TLS.

/// What a fault leaves of the members that it is aimed at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Harm {
    /// They are as before by the next step, or it is aimed at none.
    None,
    /// Their processes are still there, but may not serve.
    Ailing,
    Gone,
}

#[derive(Clone, Copy)]
pub(super) struct Fault {
    pub name: &'static str,
    pub steps: &'static [&'static str],
    /// The selectors that it can be aimed by. `survivor` stands in for `follower` once there has been harm.
    pub aims: &'static [&'static str],
    pub harm: Harm,
    /// It can be carried out, and is fair, only on a cluster that is whole.
    pub first: bool,
    pub needs: &'static [&'static str],
    /// About how long its steps and its healing take.
    pub seconds: u64,
}

const ONE: &[&str] = &["leader", "follower"];
const SOME: &[&str] = &["leader", "follower", "majority"];
const KIND: &[&str] = &["kind"];
const CONTAINERS: &[&str] = &["containers"];

const fn fault(name: &'static str, steps: &'static [&'static str], aims: &'static [&'static str], harm: Harm) -> Fault {
    Fault { name, steps, aims, harm, first: false, needs: &[], seconds: 1 }
}

impl Fault {
    const fn first(self) -> Self {
        Self { first: true, ..self }
    }

    const fn needs(self, needs: &'static [&'static str]) -> Self {
        Self { needs, ..self }
    }

    const fn takes(self, seconds: u64) -> Self {
        Self { seconds, ..self }
    }
}

/// A disturbance gives the database something to hold first.
const BULK: &str = "put: {key: /bulk, size: 64KiB, times: 60, give-up-after: 5s}";

const TRUE_STATUS: &str = "expect: {true-status: true, within: 45s}";

/// Left out: `corrupt`, and `wipe` with no operator to mend it. etcd is meant to stop on those, often by a panic.
pub(super) const FAULTS: &[Fault] = &[
    fault("kill", &["kill: {}"], &["leader", "follower", "majority", "all", "last"], Harm::Gone),
    fault("pause", &["pause: {}"], SOME, Harm::Ailing),
    fault("restart", &["restart: {}"], ONE, Harm::None).first().takes(3),
    fault("move-leader", &["move-leader: {}"], &["follower"], Harm::None).first(),
    fault("partition", &["partition: {}"], ONE, Harm::Ailing),
    fault("one-way partition", &["partition: {members: {}, direction: inbound}"], ONE, Harm::Ailing),
    fault("client partition", &["partition: {members: {}, from: clients}"], ONE, Harm::Ailing),
    fault("loss", &["loss: {members: {}, percent: 20}"], ONE, Harm::Ailing),
    fault("delay", &["delay: {members: {}, by: 150ms}"], ONE, Harm::Ailing),
    fault("bandwidth", &["bandwidth: {members: {}, per-second: 128KiB}"], ONE, Harm::Ailing),
    fault("slow disk", &["stall-disk: {members: {}, by: 100ms}"], SOME, Harm::Ailing).first(),
    fault("stalled disk", &["stall-disk: {members: {}, by: 1m}"], ONE, Harm::Ailing).first(),
    fault("full disk", &[BULK, "fill-disk: {members: {}, leave: 1MiB}"], ONE, Harm::Ailing).first().needs(CONTAINERS),
    fault("defragment", &["defragment: {via: {}, give-up-after: 3s}"], &["leader", "follower", "last"], Harm::None),
    fault("compact", &["compact: {revision: latest, give-up-after: 3s}"], &[], Harm::None),
    fault("restore", &["snapshot: saved", "wait: 1s", "restore: saved", super::RECOVERY], &[], Harm::None)
        .first()
        .needs(&["restore"])
        .takes(6),
    fault("DNS down", &["stop: coredns"], &[], Harm::None).takes(2),
    fault("DNS errors", &["dns-fault: {code: SERVFAIL}"], &[], Harm::None).takes(5),
    fault("no reverse zone", &["corefile: {remove: in-addr.arpa}"], &[], Harm::None).needs(&["tls"]).takes(5),
    fault("unpublish", &["unpublish: {}"], ONE, Harm::None).needs(CONTAINERS),
    fault("expired certificate", &["certificate: {members: {}, lifetime: 0s}"], ONE, Harm::Ailing)
        .needs(&["containers", "tls"]),
    fault("kill-process", &["kill-process: {}"], SOME, Harm::Gone).needs(KIND).takes(4),
    fault("wipe", &["expect: {pod: {state: Ready}, within: 1m, steady: 3s}", "wipe: {}"], ONE, Harm::Gone)
        .first()
        .needs(&["lifecycle/wiped-volume"])
        .takes(12),
    fault("restart-node", &["restart-node: {}"], ONE, Harm::Gone).needs(KIND).takes(12),
    fault("power-cut", &["power-cut: {}"], SOME, Harm::Gone).needs(KIND).takes(12),
    fault("stop-node", &["stop-node: {}"], ONE, Harm::Gone).needs(KIND).takes(12),
    fault("cut-node", &["cut-node: {}"], ONE, Harm::Ailing).needs(KIND).takes(3),
    fault("drain", &["drain: {members: {}, give-up-after: 5s}"], ONE, Harm::Gone).needs(KIND).takes(8),
    fault("roll-nodes", &["roll-nodes: graceful"], &[], Harm::Gone).first().needs(KIND).takes(50),
    fault("no room", &["taint: {nodes: all, key: quorate.test/full}"], &[], Harm::None).needs(KIND),
    fault("operator killed", &["operator: kill"], &[], Harm::None).needs(&["operator"]),
    fault("operator down", &["operator: stop"], &[], Harm::None).needs(&["operator"]).takes(4),
];

/// A time at which a fault is aimed.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub name: &'static str,
    pub opening: &'static [&'static str],
    /// Once all is healed.
    pub closing: &'static [&'static str],
    /// The member that the opening is aimed at, and what it leaves of it.
    pub harms: Option<(&'static str, Harm)>,
    /// Members come or go by themselves meanwhile.
    pub in_flux: bool,
    /// The opening leaves a voter fewer.
    pub removes: bool,
    pub needs: &'static [&'static str],
    pub seconds: u64,
}

pub(super) const CALM: Moment = Moment {
    name: "calm",
    opening: &[],
    closing: &[],
    harms: None,
    in_flux: false,
    removes: false,
    needs: &[],
    seconds: 0,
};

pub(super) const MOMENTS: &[Moment] = &[
    CALM,
    // Followers stand for election after one to two seconds of silence.
    Moment {
        name: "election",
        opening: &["pause: leader", "wait: 1s"],
        harms: Some(("leader", Harm::Ailing)),
        seconds: 1,
        ..CALM
    },
    Moment {
        name: "member change",
        opening: &["add-member: {learner: true}"],
        closing: &["promote: etcd-{members}"],
        in_flux: true,
        needs: &["containers", "learners"],
        seconds: 10,
        ..CALM
    },
    Moment {
        name: "member change",
        opening: &["remove-member: follower"],
        removes: true,
        in_flux: true,
        needs: CONTAINERS,
        seconds: 5,
        ..CALM
    },
    Moment {
        name: "member change",
        opening: &["scale: 5", "expect: {members: 4, within: 2m}"],
        in_flux: true,
        needs: &["lifecycle/scale"],
        seconds: 12,
        ..CALM
    },
    Moment {
        name: "upgrade",
        opening: &["configure: {members: follower, version: {next}, await: false}"],
        harms: Some(("follower", Harm::Ailing)),
        needs: CONTAINERS,
        seconds: 1,
        ..CALM
    },
    Moment {
        name: "upgrade",
        opening: &["upgrade: $(upgrade.to)", "wait: 3s"],
        closing: &["expect: {version: $(upgrade.to), recovered: true, within: 2m}"],
        in_flux: true,
        needs: &["lifecycle/etcd-upgrade"],
        seconds: 20,
        ..CALM
    },
    Moment {
        name: "compaction",
        opening: &[BULK, "compact: {revision: latest, give-up-after: 20ms}"],
        seconds: 1,
        ..CALM
    },
    Moment { name: "defragmentation", opening: &[BULK, "defragment: {give-up-after: 5ms}"], seconds: 1, ..CALM },
    // A leader keeps 5,000 entries behind its snapshot, and sends a follower that is further behind the snapshot itself.
    Moment {
        name: "snapshot transfer",
        opening: &[
            "partition: follower",
            "put: {key: /traffic, value: x, times: 5500, give-up-after: 15s}",
            "heal: all",
        ],
        harms: Some(("follower", Harm::Ailing)),
        needs: CONTAINERS,
        seconds: 6,
        ..CALM
    },
    Moment {
        name: "long illness",
        // The target must first have seen the member well.
        opening: &[TRUE_STATUS, "partition: follower", TRUE_STATUS, "wait: 15s"],
        harms: Some(("follower", Harm::Ailing)),
        needs: &["status"],
        seconds: 18,
        ..CALM
    },
];

/// What a target owes at rest. `before` prepares it, and `steps` end the schedule.
pub(super) struct Promise {
    pub name: &'static str,
    pub before: &'static [&'static str],
    pub steps: &'static [&'static str],
    pub needs: &'static [&'static str],
}

const fn promise(name: &'static str, steps: &'static [&'static str], needs: &'static [&'static str]) -> Promise {
    Promise { name, before: &[], steps, needs }
}

pub(super) const PROMISES: &[Promise] = &[
    promise("spread", &["expect: {spread: true, within: 5s}"], KIND),
    promise("true status", &[TRUE_STATUS], &["status"]),
    promise("no anonymous", &["expect: {tls: {as: anonymous, result: refused}, within: 5s}"], &["tls"]),
    promise("no strangers", &["expect: {tls: {as: stranger, port: peer, result: refused}, within: 5s}"], &["tls"]),
    Promise {
        before: &["certificates: {issuer: user}"],
        ..promise("own secrets", &["expect: {served: {issuer: user}, within: 5s}"], &["tls", "tls/user-secrets"])
    },
    Promise {
        before: &["taint: {nodes: workers, key: node-role.kubernetes.io/control-plane}"],
        ..promise("tainted nodes", &[], &["lifecycle/control-plane-nodes"])
    },
    promise("deletion", &["cluster: delete", "expect: {leftovers: false, within: 45s}"], &["delete"]),
];
