//! What `quorate diagnose` found, for programs and for people.

use crate::terminal::{Paint, wrapped};
use crate::text::{counted, line};
use quorate_judge::Verdict;
use quorate_judge::causes::{Evidence, Finding, LiveMember, Unchecked, When, diagnose};
use serde::Serialize;

#[derive(Serialize)]
pub struct Diagnosis {
    format: u32,
    pub verdict: Verdict,
    /// What was looked at, in words.
    place: String,
    clusters: Vec<ClusterDiagnosis>,
}

#[derive(Serialize)]
pub struct ClusterDiagnosis {
    /// Empty where no etcd was found.
    name: String,
    quorum: Option<bool>,
    leader: Option<String>,
    members: Vec<Member>,
    pub causes: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Member {
    name: String,
    serves: Option<bool>,
    learner: bool,
    node: Option<String>,
    zone: Option<String>,
    address: Option<String>,
    version: Option<String>,
    /// In hexadecimal.
    cluster_id: Option<String>,
    revision: Option<i64>,
    database_bytes: Option<i64>,
    quota_bytes: Option<i64>,
    certificates: Vec<Served>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Served {
    port: String,
    issuer: String,
    names: Vec<String>,
    usages: Vec<String>,
    seconds_left: i64,
    trusted: Option<bool>,
}

impl Member {
    fn of(seat: &LiveMember) -> Self {
        let served = seat.client.iter().chain(&seat.peer).filter_map(|listener| {
            let one = listener.certificate.clone()?;
            let (names, trusted) = ([one.dns_names, one.addresses].concat(), listener.trusted);
            Some(Served {
                port: one.port,
                issuer: one.issuer,
                names,
                usages: one.usages,
                seconds_left: one.seconds_left,
                trusted,
            })
        });
        Self {
            name: seat.name.clone(),
            serves: seat.serves.as_ref().map(Result::is_ok),
            learner: seat.is_learner(),
            node: seat.node.clone(),
            zone: seat.zone.clone(),
            address: seat.address.clone(),
            version: seat.status.as_ref().map(|status| status.version.clone()),
            cluster_id: seat.status.as_ref().map(|status| format!("{:x}", status.cluster)),
            revision: seat.status.as_ref().map(|status| status.revision),
            database_bytes: seat.database_bytes,
            quota_bytes: seat.quota_bytes,
            certificates: served.collect(),
        }
    }

    fn cells(&self, leader: Option<&String>) -> [String; 6] {
        let role = match self.serves {
            Some(true) if self.learner => "learner",
            Some(true) if leader == Some(&self.name) => "leader",
            Some(true) => "follower",
            Some(false) => "not serving",
            None => "unchecked",
        };
        let mebibytes = |bytes: i64| bytes as f64 / f64::from(1 << 20);
        let quota = self.quota_bytes.map_or(String::new(), |quota| format!(" of {:.0}", mebibytes(quota)));
        let size = self.database_bytes.map(|size| format!("{:.2}{quota} MiB", mebibytes(size)));
        let revision = self.revision.map(|revision| format!("revision {revision}"));
        [Some(self.name.clone()), Some(role.to_owned()), self.version.clone(), revision, size, self.node.clone()]
            .map(|cell| line(&cell.unwrap_or_default()))
    }
}

impl ClusterDiagnosis {
    pub fn new(name: String, evidence: &Evidence, mut unchecked: Vec<Unchecked>) -> Self {
        let (live, quorum) = (&evidence.live, evidence.live.quorum());
        if quorum.is_none() && !unchecked.iter().any(|gap| gap.blocked) {
            unchecked.push(Unchecked {
                what: "the quorum".to_owned(),
                why: "no voter answered a linearizable read".to_owned(),
                blocked: true,
            });
        }
        let leads = |seat: &&LiveMember| {
            seat.serves == Some(Ok(())) && seat.status.as_ref().is_some_and(|status| status.leader == status.id)
        };
        let leader = live.members.iter().find(leads).map(|seat| seat.name.clone());
        Self {
            name,
            quorum,
            leader,
            members: live.members.iter().map(Member::of).collect(),
            causes: diagnose(evidence),
            unchecked,
        }
    }

    pub fn faults(&self) -> impl Iterator<Item = &Finding> {
        self.causes.iter().filter(|finding| finding.when != When::Note)
    }

    fn lines(&self, paint: Paint) -> Vec<String> {
        let quorum = self
            .quorum
            .map_or("its quorum is unchecked", |held| if held { "it has a quorum" } else { "it has no quorum" });
        let mut lines = Vec::from_iter(
            (!self.members.is_empty())
                .then(|| format!("{}: {}, and {quorum}", line(&self.name), counted(self.members.len(), "member"))),
        );
        let rows: Vec<[String; 6]> = self.members.iter().map(|member| member.cells(self.leader.as_ref())).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        lines.extend(rows.iter().map(|row| {
            row.iter()
                .enumerate()
                .map(|(column, cell)| format!("  {cell:0$}", width(column)))
                .collect::<String>()
                .trim_end()
                .to_owned()
        }));

        let mut field = |label: String, width: usize, text: &str| {
            let margin =
                |index: usize| if index == 0 { format!("  {label}{}", " ".repeat(7 - width)) } else { " ".repeat(9) };
            lines.extend(wrapped(text).iter().enumerate().map(|(index, text)| format!("{}{text}", margin(index))));
        };
        for Finding { when, cause } in &self.causes {
            let (label, tone) = match when {
                When::Now => ("NOW", Verdict::Fail),
                When::Later => ("LATER", Verdict::Inconclusive),
                When::Note => ("NOTE", Verdict::Skipped),
            };
            field(
                format!("\n  {}", paint.verdict(tone, label)),
                label.len(),
                &format!("{}\n{}", cause.name, cause.evidence),
            );
            field(paint.dim("fix"), 3, &cause.fix);
        }
        for (index, Unchecked { what, why, .. }) in self.unchecked.iter().enumerate() {
            field(
                if index == 0 { format!("\n  {}\n  -", paint.dim("unchecked")) } else { "-".to_owned() },
                1,
                &format!("{what}: {why}"),
            );
        }
        lines
    }
}

impl Diagnosis {
    pub fn new(place: String, clusters: Vec<ClusterDiagnosis>) -> Self {
        let verdict = match () {
            () if clusters.iter().any(|cluster| cluster.faults().next().is_some()) => Verdict::Fail,
            () if clusters.iter().any(|cluster| cluster.unchecked.iter().any(|gap| gap.blocked)) => {
                Verdict::Inconclusive
            }
            () => Verdict::Pass,
        };
        Self { format: 1, verdict, place, clusters }
    }

    pub fn terminal(&self, colour: bool) -> String {
        let paint = Paint(colour);
        let count = |when: When| {
            self.clusters.iter().flat_map(ClusterDiagnosis::faults).filter(|finding| finding.when == when).count()
        };
        let unchecked = self.clusters.iter().map(|cluster| cluster.unchecked.len()).sum::<usize>();
        let tally = match self.verdict {
            Verdict::Fail => format!("{} now, {} later", counted(count(When::Now), "fault"), count(When::Later)),
            Verdict::Pass => "no fault".to_owned(),
            _ => "inconclusive".to_owned(),
        };
        let tally = if unchecked > 0 { format!("{tally}; {unchecked} unchecked") } else { tally };
        let clusters = self
            .clusters
            .iter()
            .map(|cluster| cluster.lines(paint).join("\n").replace("  \n", "\n").trim_start_matches('\n').to_owned());
        [paint.dim(&line(&self.place))]
            .into_iter()
            .chain(clusters)
            .chain([paint.verdict(self.verdict, &tally)])
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}
