//! What rules reason about. It has no times: whoever gathers it leaves out what is over and done with.

use super::Live;
use crate::history::{Certificate, DnsProbe, MemberStatus, Peer, Pod, Role};
use regex::Regex;

/// The step after which there is meant to be no cluster.
pub(super) const CLUSTER_DELETED: &str = "cluster: delete";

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
    /// Empty but for a live cluster.
    pub live: Live,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    pub check: String,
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Disruption {
    pub kind: String,
    pub members: Vec<String>,
    /// Each member that had a node when the fault came, and that node.
    pub placement: Vec<(String, String)>,
}

impl Evidence {
    pub(super) fn failure(&self, check: &str) -> Option<&Failure> {
        self.failures.iter().find(|failure| failure.check == check)
    }

    /// The lines that match a regular expression.
    pub(super) fn matching(&self, pattern: &str) -> impl Iterator<Item = Said<'_>> + use<'_> {
        let pattern = Regex::new(pattern).expect("a rule's pattern is valid");
        self.lines.iter().filter_map(move |line| {
            let groups = pattern.captures(&line.text)?;
            Some(Said { line, groups: groups.iter().map(|group| group.map_or("", |group| group.as_str())).collect() })
        })
    }

    pub(super) fn said(&self, pattern: &str) -> Option<Said<'_>> {
        self.matching(pattern).next()
    }

    pub(super) fn said_by(&self, role: Role, pattern: &str) -> Option<Said<'_>> {
        self.matching(pattern).find(|said| said.line.role == role)
    }

    pub(super) fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.name == name)
    }

    pub(super) fn down(&self) -> Vec<&str> {
        self.members.iter().filter(|member| member.status.is_none()).map(|member| member.name.as_str()).collect()
    }

    pub(super) fn is_healthy(&self) -> bool {
        !self.members.is_empty() && self.members.iter().all(Member::is_serving)
    }

    pub(super) fn has_lost_quorum(&self) -> bool {
        let deleted = self.steps.iter().any(|step| step == CLUSTER_DELETED);
        !deleted && !self.members.is_empty() && 2 * self.down().len() >= self.members.len()
    }
}

impl Member {
    pub(super) fn is_serving(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.leader != 0)
    }
}

/// A line that matched. Displays as its source and the matching words.
pub(super) struct Said<'a> {
    pub line: &'a Line,
    /// The whole match, then each group; one that took no part is empty.
    pub groups: Vec<&'a str>,
}

impl std::fmt::Display for Said<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words: String = self.groups[0].replace("\\\"", "\"").chars().take(240).collect();
        write!(f, "{} reported `{words}`", self.line.source)
    }
}
