//! What rules reason about. It has no times: whoever gathers it leaves out what is over and done with.

use super::Live;
use crate::history::{Certificate, DnsProbe, FaultKind, MemberStatus, Peer, Pod, Role, StepKind};
use crate::judgement::{CheckKind, FailureCode};
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// No outage makes one of these checks fail.
const NOT_ABOUT_SERVICE: &[CheckKind] = &[
    CheckKind::Durability,
    CheckKind::ClusterId,
    CheckKind::Linearizability,
    CheckKind::Watches,
    CheckKind::MembersAgree,
    CheckKind::OneLeader,
    CheckKind::Log,
    CheckKind::Leftovers,
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// Empty for a live cluster.
    pub failures: Vec<Failure>,
    /// Recent log lines, Kubernetes events, alarms, refusals and errors, the latest first.
    pub lines: Vec<Line>,
    /// What had been done, each step in its own words.
    pub steps: Vec<String>,
    /// The members that there should be, at the worst moment of the failure.
    pub members: Vec<Member>,
    pub membership: Vec<Peer>,
    /// Each cluster ID since the last restore, in order of appearance.
    pub clusters: Vec<u64>,
    /// The highest revision before the store went back, and the first after.
    pub revision_fell: Option<(i64, i64)>,
    /// Whether the cluster was deliberately restored from a snapshot.
    pub restored: bool,
    /// The latest answer to each question.
    pub dns: Vec<DnsProbe>,
    pub corefile: Option<String>,
    pub certificates: Vec<Certificate>,
    /// Each pod as it last was.
    pub pods: Vec<Pod>,
    /// The faults that the cluster had not yet got over.
    pub disruptions: Vec<Disruption>,
    /// The members that had exited by themselves. Empty for a live cluster.
    pub exits: Vec<Exit>,
    /// The PodDisruptionBudgets that selected a member at the latest drain. `None` if that was not recorded.
    pub disruption_budgets: Option<Vec<String>>,
    /// Empty but for a live cluster.
    pub live: Live,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    pub check: String,
    pub code: Option<FailureCode>,
    pub summary: String,
    pub counterexample: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub source: String,
    /// `Other` also for what clients were told.
    pub role: Role,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub name: String,
    /// `None` if it does not answer.
    pub status: Option<MemberStatus>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Disruption {
    pub kind: FaultKind,
    pub members: Vec<String>,
    /// Each voter that had a node when the fault came, and that node.
    pub placement: Vec<(String, String)>,
    /// If it was healed, `members` has only those that had not recovered from it.
    pub healed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exit {
    pub member: String,
    pub error: String,
}

impl Evidence {
    pub(super) fn failure(&self, check: CheckKind) -> Option<&Failure> {
        self.failures.iter().find(|failure| failure.check == check.into_str())
    }

    pub(super) fn has_step(&self, kind: &StepKind) -> bool {
        self.steps.iter().any(|step| StepKind::of(step) == *kind)
    }

    /// The lines that match a regular expression.
    pub(super) fn matching(&self, pattern: &str) -> impl Iterator<Item = LineMatch<'_>> + use<'_> {
        let pattern = compiled(pattern);
        self.lines.iter().filter_map(move |line| {
            let groups = pattern.captures(&line.text)?;
            Some(LineMatch {
                line,
                groups: groups.iter().map(|group| group.map_or("", |group| group.as_str())).collect(),
            })
        })
    }

    pub(super) fn first_match(&self, pattern: &str) -> Option<LineMatch<'_>> {
        self.matching(pattern).next()
    }

    pub(super) fn first_match_from(&self, role: Role, pattern: &str) -> Option<LineMatch<'_>> {
        self.matching(pattern).find(|matched| matched.line.role == role)
    }

    pub(super) fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.name == name)
    }

    /// Whether the membership has this member as a learner. It tells even when the member does not answer.
    pub fn lists_as_learner(&self, member: &str) -> bool {
        self.membership.iter().any(|peer| peer.learner && is_entry_of(peer, member))
    }

    pub(super) fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| match &member.status {
            Some(status) => !status.learner,
            None => !self.lists_as_learner(&member.name),
        })
    }

    /// Includes the voters of a live cluster that could not be asked.
    pub(super) fn voter_count(&self) -> usize {
        self.voters().count().max(self.live.voters)
    }

    pub(super) fn quorum(&self) -> usize {
        self.voter_count() / 2 + 1
    }

    pub(super) fn voters_down(&self) -> Vec<&str> {
        self.voters().filter(|voter| voter.status.is_none()).map(|voter| voter.name.as_str()).collect()
    }

    pub(super) fn is_healthy(&self) -> bool {
        !self.members.is_empty() && self.members.iter().all(Member::is_serving)
    }

    pub(super) fn has_lost_quorum(&self) -> bool {
        let deleted = self.has_step(&StepKind::DeleteCluster);
        let down = self.voters_down().len();
        !deleted && down > 0 && self.voter_count() - down < self.quorum()
    }

    /// False if all that failed are checks that an outage does not affect.
    pub(super) fn outage_could_explain(&self) -> bool {
        let is_about_service =
            |failure: &Failure| CheckKind::of(&failure.check).is_none_or(|check| !NOT_ABOUT_SERVICE.contains(&check));
        self.failures.is_empty() || self.failures.iter().any(is_about_service)
    }
}

impl Member {
    pub(super) fn is_serving(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.leader != 0)
    }

    pub(super) fn cluster(&self) -> Option<u64> {
        self.status.as_ref().map(|status| status.cluster)
    }

    pub(super) fn revision(&self) -> Option<i64> {
        self.status.as_ref().map(|status| status.revision)
    }
}

/// Rules call each other, and compiling their patterns takes far longer than matching them.
fn compiled(pattern: &str) -> Arc<Regex> {
    static KNOWN: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());
    let compile = || Arc::new(Regex::new(pattern).expect("a rule's pattern is valid"));
    KNOWN.lock().expect("a rule's pattern is valid").entry(pattern.to_owned()).or_insert_with(compile).clone()
}

/// Whether an entry of the membership has this member's name, or a peer URL with that name as its host or first label.
/// An entry has no name until its member has started.
pub(super) fn is_entry_of(peer: &Peer, member: &str) -> bool {
    let has_host = |url: &String| {
        let after_name = url.split_once("://").and_then(|(_, host)| host.strip_prefix(member));
        after_name.is_some_and(|rest| rest.starts_with(['.', ':']))
    };
    peer.name == member || peer.peer_urls.iter().any(has_host)
}

/// A line that matched. Displays as its source and the matching words.
pub(super) struct LineMatch<'a> {
    pub line: &'a Line,
    /// The whole match, then each group; one that took no part is empty.
    pub groups: Vec<&'a str>,
}

impl std::fmt::Display for LineMatch<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words: String = self.groups[0].replace("\\\"", "\"").chars().take(240).collect();
        write!(f, "{} reported `{words}`", self.line.source)
    }
}
