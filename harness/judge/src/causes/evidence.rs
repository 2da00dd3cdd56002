//! The evidence that the rules for causes examine. It has no timestamps, so the code that collects it must leave out
//! whatever is too old to matter.

use super::{Harm, Live};
use crate::history::{Certificate, DnsProbe, FaultKind, MemberStatus, Peer, Pod, Role, StepKind};
use crate::judgement::{CheckKind, FailureCode};
use regex::Regex;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// The failure to explain. `None` for a live cluster.
    pub failure: Option<Failure>,
    /// Whether any check of the whole history failed in the run, as opposed to a step.
    pub failed_a_check_of_history: bool,
    /// Recent log lines, Kubernetes events, alarms, refusals and errors, the latest first.
    pub lines: Vec<Line>,
    /// The text of each step that ran.
    pub steps: Vec<String>,
    /// Every expected member, answering or not, at the worst moment of the failure.
    pub members: Vec<Member>,
    pub membership: Vec<Peer>,
    /// Each cluster ID since the last restore, in order of appearance.
    pub clusters: Vec<u64>,
    /// Set if the store's revision went down.
    pub revision_fell: Option<RevisionDrop>,
    /// Whether the cluster was deliberately restored from a snapshot.
    pub restored: bool,
    /// The latest answer to each DNS query.
    pub dns: Vec<DnsProbe>,
    pub corefile: Option<String>,
    pub certificates: Vec<Certificate>,
    /// The last known state of each pod.
    pub pods: Vec<Pod>,
    /// The faults from which the cluster had not yet recovered.
    pub disruptions: Vec<Disruption>,
    /// The members that had exited by themselves. Empty for a live cluster.
    pub exits: Vec<Exit>,
    /// The PodDisruptionBudgets that selected a member at the latest drain. `None` if that was not recorded.
    pub disruption_budgets: Option<Vec<String>>,
    /// What was wrong with the client Service's endpoints while the cluster served. Empty unless the failure is about
    /// that Service.
    pub wrong_endpoints: Vec<WrongEndpoints>,
    /// The facts that only a live cluster gives. It is empty for a history.
    pub live: Live,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    pub check: String,
    pub code: Option<FailureCode>,
    pub summary: String,
    /// If a step failed: what it saw in place of what it expected.
    pub saw: Option<String>,
    pub counterexample: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub source: String,
    /// Errors that clients received have the role `Other`.
    pub role: Role,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub name: String,
    /// `None` if the member does not answer.
    pub status: Option<MemberStatus>,
}

/// One of the scenario's own faults.
#[derive(Clone, Debug, PartialEq)]
pub struct Disruption {
    pub kind: FaultKind,
    pub members: Vec<String>,
    /// Where each voter was running when the fault was injected.
    pub placement: Vec<Placement>,
    /// Whether the fault had been healed. If so, `members` has only the affected members that had not yet recovered.
    pub healed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub member: String,
    pub node: String,
    /// Whether the member's pod was Ready.
    pub ready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RevisionDrop {
    /// The highest revision before the drop.
    pub from: i64,
    /// The first revision after the drop.
    pub to: i64,
}

/// A member that exited by itself, and its last error.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exit {
    pub member: String,
    pub error: String,
}

/// Pods that a Service should have listed as ready endpoints, or should not have.
#[derive(Clone, Debug, PartialEq)]
pub struct WrongEndpoints {
    pub service: String,
    pub kind: WrongEndpointsKind,
    pub pods: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WrongEndpointsKind {
    /// The Service lists no pod, although these members serve and are Ready.
    OmitsReadyMember,
    /// The Service lists no pod. These members serve, and none of them is Ready.
    NoMemberIsReady,
    /// The Service lists pods that are not members.
    ListsOtherPod,
    /// The Service lists members that do not serve, and whose kubelets a fault has stopped or cut off.
    ListsMemberOnUnreachableNode,
    /// The Service lists members that do not serve and are not Ready.
    ListsUnreadyMember,
    /// The Service lists members that do not serve, and are Ready all the same.
    ListsFalselyReadyMember,
}

impl Evidence {
    /// Whether the evidence is of a live cluster, and not of a history.
    pub(super) fn is_live(&self) -> bool {
        !self.live.members.is_empty()
    }

    /// Returns the failure, if it is one of this check.
    pub(super) fn failure(&self, check: CheckKind) -> Option<&Failure> {
        self.failure.as_ref().filter(|failure| failure.check == check.into_str())
    }

    pub(super) fn has_step(&self, kind: &StepKind) -> bool {
        self.steps.iter().any(|step| StepKind::of(step) == *kind)
    }

    /// Returns the lines that match a regular expression, the latest first.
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

    /// Whether the membership lists this member as a learner. This works even if the member does not answer.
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
        let down = self.voters_down().len();
        !self.is_down_on_purpose() && down > 0 && self.voter_count() - down < self.quorum()
    }

    /// Whether a step deleted or stopped the cluster, and no later step asked for the cluster again.
    pub(super) fn is_down_on_purpose(&self) -> bool {
        let mut kinds = self.steps.iter().map(|step| StepKind::of(step));
        let last = kinds.rfind(|kind| kind.stops_every_member() || *kind == StepKind::StartCluster);
        matches!(last, Some(StepKind::DeleteCluster | StepKind::StopCluster))
    }

    /// Whether a cause with this harm could explain the failure. In a live cluster, any cause counts.
    pub(super) fn may_be_due_to(&self, harm: Harm) -> bool {
        self.failure.as_ref().is_none_or(|failure| harm.can_explain(&failure.check, failure.code))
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

/// Returns a compiled pattern from a cache. Rules call each other, and compiling takes far longer than matching.
fn compiled(pattern: &str) -> Rc<Regex> {
    thread_local! {
        static CACHE: RefCell<BTreeMap<String, Rc<Regex>>> = const { RefCell::new(BTreeMap::new()) };
    }
    let compile = || Rc::new(Regex::new(pattern).expect("a rule's pattern is valid"));
    CACHE.with_borrow_mut(|cache| cache.entry(pattern.to_owned()).or_insert_with(compile).clone())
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

/// A line that matched a pattern. It displays as the line's source and the matching words.
pub(super) struct LineMatch<'a> {
    pub line: &'a Line,
    /// The whole match, and then each capture group. A group that did not match is empty.
    pub groups: Vec<&'a str>,
}

impl std::fmt::Display for LineMatch<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = super::last_error::shorten(&self.groups[0].replace("\\\"", "\""), 240);
        write!(f, "{} reported `{words}`", self.line.source)
    }
}
