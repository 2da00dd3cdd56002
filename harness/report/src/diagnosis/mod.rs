//! The result of `quorate diagnose`, as JSON and for a terminal.

mod member;

use crate::escape::one_line;
use crate::terminal::{Colours, labelled, wrapped};
use crate::text::counted;
use member::{COLUMNS, Member};
use quorate_judge::Verdict;
use quorate_judge::causes::{Evidence, Finding, LiveMember, Unchecked, When, diagnose};
use serde::Serialize;

#[derive(Serialize)]
pub struct Diagnosis {
    format: u32,
    pub verdict: Verdict,
    /// The namespace or the endpoints that were examined.
    place: String,
    clusters: Vec<ClusterDiagnosis>,
}

#[derive(Serialize)]
pub struct ClusterDiagnosis {
    /// Empty if no etcd was found.
    name: String,
    quorum: Option<bool>,
    leader: Option<String>,
    members: Vec<Member>,
    pub causes: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
}

impl ClusterDiagnosis {
    pub fn new(name: String, evidence: &Evidence, mut unchecked: Vec<Unchecked>) -> Self {
        let members = &evidence.live.members;
        let quorum = evidence.live.quorum();
        if quorum.is_none() && !unchecked.iter().any(|check| check.blocked) {
            unchecked.push(Unchecked {
                what: "the quorum".to_owned(),
                why: "no voter answered a linearizable read".to_owned(),
                blocked: true,
            });
        }
        let is_leader = |member: &&LiveMember| {
            member.serves == Some(Ok(())) && member.status.as_ref().is_some_and(|status| status.leader == status.id)
        };
        Self {
            name,
            quorum,
            leader: members.iter().find(is_leader).map(|member| member.name.clone()),
            members: members.iter().map(Member::of).collect(),
            causes: diagnose(evidence),
            unchecked,
        }
    }

    /// Returns the findings that are not just notes.
    pub fn faults(&self) -> impl Iterator<Item = &Finding> {
        self.causes.iter().filter(|finding| finding.when != When::Note)
    }

    /// Returns the table of members, each finding, and the list of skipped checks, as separate paragraphs.
    fn paragraphs(&self, colours: Colours) -> Vec<Vec<String>> {
        let mut paragraphs = Vec::new();
        if !self.members.is_empty() {
            paragraphs.push(self.member_table());
        }
        for Finding { when, cause } in &self.causes {
            let (label, style) = match when {
                When::Now => ("NOW", Verdict::Fail),
                When::Later => ("LATER", Verdict::Inconclusive),
                When::Note => ("NOTE", Verdict::Skipped),
            };
            let text = wrapped(&format!("{}\n{}", cause.name, cause.evidence));
            let mut lines = labelled(label, |label| colours.verdict(style, label), &text);
            lines.extend(labelled("fix", |label| colours.dim(label), &wrapped(&cause.fix)));
            paragraphs.push(lines);
        }
        if !self.unchecked.is_empty() {
            let mut lines = vec![format!("  {}", colours.dim("unchecked"))];
            for Unchecked { what, why, .. } in &self.unchecked {
                lines.extend(labelled("-", str::to_owned, &wrapped(&format!("{what}: {why}"))));
            }
            paragraphs.push(lines);
        }
        paragraphs
    }

    fn member_table(&self) -> Vec<String> {
        let quorum = match self.quorum {
            Some(true) => "it has a quorum",
            Some(false) => "it has no quorum",
            None => "its quorum is unchecked",
        };
        let mut lines =
            vec![format!("{}: {}, and {quorum}", one_line(&self.name), counted(self.members.len(), "member"))];
        let rows: Vec<_> = self.members.iter().map(|member| member.cells(self.leader.as_ref())).collect();
        let widths: [usize; COLUMNS] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        for row in &rows {
            let line: String = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
            lines.push(line.trim_end().to_owned());
        }
        lines
    }
}

impl Diagnosis {
    pub fn new(place: String, clusters: Vec<ClusterDiagnosis>) -> Self {
        let has_fault = clusters.iter().any(|cluster| cluster.faults().next().is_some());
        let was_blocked = clusters.iter().flat_map(|cluster| &cluster.unchecked).any(|check| check.blocked);
        let verdict = if has_fault {
            Verdict::Fail
        } else if was_blocked {
            Verdict::Inconclusive
        } else {
            Verdict::Pass
        };
        Self { format: 1, verdict, place, clusters }
    }

    pub fn terminal(&self, colour: bool) -> String {
        let colours = Colours { enabled: colour };
        let mut paragraphs = vec![colours.dim(&one_line(&self.place))];
        for cluster in &self.clusters {
            paragraphs.extend(cluster.paragraphs(colours).iter().map(|lines| lines.join("\n")));
        }
        paragraphs.push(colours.verdict(self.verdict, &self.tally()));
        paragraphs.join("\n\n")
    }

    fn tally(&self) -> String {
        let faults = || self.clusters.iter().flat_map(ClusterDiagnosis::faults);
        let count = |when: When| faults().filter(|finding| finding.when == when).count();
        let tally = match self.verdict {
            Verdict::Fail => format!("{} now, {} later", counted(count(When::Now), "fault"), count(When::Later)),
            Verdict::Pass => "no fault".to_owned(),
            Verdict::Inconclusive | Verdict::Skipped => "inconclusive".to_owned(),
        };
        let unchecked: usize = self.clusters.iter().map(|cluster| cluster.unchecked.len()).sum();
        if unchecked > 0 { format!("{tally}; {unchecked} unchecked") } else { tally }
    }
}
