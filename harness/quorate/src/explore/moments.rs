//! The moments at which faults are injected: what the cluster is busy with at the time.

use super::faults::{FILL_DATABASE, FILL_LOG};
use super::search_space::Need;
use super::targeting::Harm;
use quorate_spec::Capability;

pub(super) const EXPECT_TRUE_STATUS: &str = "expect: {true-status: true, within: 45s}";
pub(super) const UPGRADE_BY_TARGET: Need = Need::Claim("lifecycle/etcd-upgrade");
pub(super) const SCALING_BY_TARGET: Need = Need::Claim("lifecycle/scale");
const MEMBER_FLAGS: &[Need] = &[Need::Lab(Capability::MemberFlags)];
const LEARNERS: &[Need] = &[Need::Lab(Capability::MemberFlags), Need::Learners];
const ADD_VOTER: &str = "add-member: {}";
const ADD_LEARNER: &str = "add-member: {learner: true}";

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
    /// The numbers of members that the cluster may start with.
    pub sizes: &'static [usize],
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
    sizes: &[1, 3, 5],
    seconds: 0,
};

const WITH_FOLLOWERS: Moment = Moment { sizes: &[3, 5], ..CALM };
const LEARNER_CHANGE: Moment = Moment {
    after_recovery: &["promote: etcd-{members}"],
    changes_members: true,
    needs: LEARNERS,
    seconds: 10,
    ..CALM
};
/// Its steps end with three members, two of which have joined under load.
const FORCED_CLUSTER: Moment = Moment { changes_members: true, needs: MEMBER_FLAGS, sizes: &[3], seconds: 12, ..CALM };

pub(super) const MOMENTS: &[Moment] = &[
    CALM,
    // Followers start an election after one to two seconds of silence.
    Moment {
        name: "election",
        start: &["pause: leader", "wait: 1s"],
        harms: Some(("leader", Harm::Degraded)),
        seconds: 1,
        ..WITH_FOLLOWERS
    },
    Moment { name: "member change", start: &[ADD_LEARNER], ..LEARNER_CHANGE },
    Moment {
        name: "peer URL update",
        start: &[ADD_LEARNER, r#"update-member: {members: last, peer-url: "{scheme}://$(member.host):2380"}"#],
        ..LEARNER_CHANGE
    },
    // Only with five members do the other voters stay a majority while the new one starts.
    Moment {
        name: "growth with a member down",
        start: &["kill: follower", ADD_VOTER],
        harms: Some(("follower", Harm::Down)),
        changes_members: true,
        needs: MEMBER_FLAGS,
        sizes: &[5],
        seconds: 10,
        ..CALM
    },
    Moment {
        name: "cluster forced after a crash",
        start: &["wait: 1s", "kill: all", "force-new-cluster: etcd-0", ADD_VOTER, ADD_VOTER],
        ..FORCED_CLUSTER
    },
    Moment {
        name: "cluster forced from a stale member",
        start: &["partition: follower", "wait: 1s", "force-new-cluster: last", ADD_VOTER, ADD_VOTER],
        ..FORCED_CLUSTER
    },
    Moment {
        name: "cluster forced in a member change",
        start: &[ADD_LEARNER, FILL_LOG, "force-new-cluster: leader", ADD_VOTER, ADD_VOTER],
        needs: LEARNERS,
        ..FORCED_CLUSTER
    },
    Moment {
        name: "member change",
        start: &["remove-member: follower"],
        removes_voter: true,
        changes_members: true,
        needs: MEMBER_FLAGS,
        seconds: 5,
        ..WITH_FOLLOWERS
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
        name: "mixed releases",
        start: &["configure: {members: follower, version: {other}, await: false}"],
        harms: Some(("follower", Harm::Degraded)),
        needs: &[Need::Lab(Capability::MemberFlags), Need::OtherRelease],
        seconds: 1,
        ..WITH_FOLLOWERS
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
        ..WITH_FOLLOWERS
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
