//! The moments at which faults are injected: what the cluster is busy with at the time.

use super::faults::FILL_DATABASE;
use super::search_space::Need;
use super::targeting::Harm;
use quorate_spec::Capability;

pub(super) const EXPECT_TRUE_STATUS: &str = "expect: {true-status: true, within: 45s}";
pub(super) const UPGRADE_BY_TARGET: Need = Need::Claim("lifecycle/etcd-upgrade");
pub(super) const SCALING_BY_TARGET: Need = Need::Claim("lifecycle/scale");
const MEMBER_FLAGS: &[Need] = &[Need::Lab(Capability::MemberFlags)];

#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub name: &'static str,
    /// The steps that come before the faults.
    pub start: &'static [&'static str],
    /// The steps that come after the faults are healed and the cluster has recovered.
    pub after_recovery: &'static [&'static str],
    /// The selector that `start` acts on, and the harm that `start` does to the selected members.
    pub harms: Option<(&'static str, Harm)>,
    /// True if members are added, removed or replaced while the faults are open.
    pub changes_members: bool,
    /// True if `start` removes a voter.
    pub removes_voter: bool,
    pub needs: &'static [Need],
    /// An estimate of the time that the steps take.
    pub seconds: u64,
}

pub(super) const CALM: Moment = Moment {
    name: "calm",
    start: &[],
    after_recovery: &[],
    harms: None,
    changes_members: false,
    removes_voter: false,
    needs: &[],
    seconds: 0,
};

pub(super) const MOMENTS: &[Moment] = &[
    CALM,
    // Followers start an election after one to two seconds of silence.
    Moment {
        name: "election",
        start: &["pause: leader", "wait: 1s"],
        harms: Some(("leader", Harm::Degraded)),
        seconds: 1,
        ..CALM
    },
    Moment {
        name: "member change",
        start: &["add-member: {learner: true}"],
        after_recovery: &["promote: etcd-{members}"],
        changes_members: true,
        needs: &[Need::Lab(Capability::MemberFlags), Need::Learners],
        seconds: 10,
        ..CALM
    },
    Moment {
        name: "member change",
        start: &["remove-member: follower"],
        removes_voter: true,
        changes_members: true,
        needs: MEMBER_FLAGS,
        seconds: 5,
        ..CALM
    },
    Moment {
        name: "member change",
        start: &["scale: 5", "expect: {members: 4, within: 2m}"],
        changes_members: true,
        needs: &[SCALING_BY_TARGET],
        seconds: 12,
        ..CALM
    },
    Moment {
        name: "upgrade",
        start: &["configure: {members: follower, version: {next}, await: false}"],
        harms: Some(("follower", Harm::Degraded)),
        needs: MEMBER_FLAGS,
        seconds: 1,
        ..CALM
    },
    Moment {
        name: "upgrade",
        start: &["upgrade: $(upgrade.to)", "wait: 3s"],
        after_recovery: &["expect: {version: $(upgrade.to), recovered: true, within: 2m}"],
        changes_members: true,
        needs: &[UPGRADE_BY_TARGET],
        seconds: 20,
        ..CALM
    },
    Moment {
        name: "compaction",
        start: &[FILL_DATABASE, "compact: {revision: latest, give-up-after: 20ms}"],
        seconds: 1,
        ..CALM
    },
    Moment { name: "defragmentation", start: &[FILL_DATABASE, "defragment: {give-up-after: 5ms}"], seconds: 1, ..CALM },
    // A leader keeps 5,000 log entries after a snapshot. A follower that is further behind is sent the snapshot.
    Moment {
        name: "snapshot transfer",
        start: &["partition: follower", "put: {key: /traffic, value: x, times: 5500, give-up-after: 15s}", "heal: all"],
        harms: Some(("follower", Harm::Degraded)),
        needs: MEMBER_FLAGS,
        seconds: 6,
        ..CALM
    },
    Moment {
        name: "long illness",
        // The first expectation makes sure that the target has seen the member healthy.
        start: &[EXPECT_TRUE_STATUS, "partition: follower", EXPECT_TRUE_STATUS, "wait: 15s"],
        harms: Some(("follower", Harm::Degraded)),
        needs: &[Need::Status],
        seconds: 18,
        ..CALM
    },
];
