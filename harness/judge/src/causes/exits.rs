//! Causes for a member that exited by itself, from its last error.

use super::advice::{KEEP_ALL_DATA, replace_member};
use super::last_error::BAD_FLAG;
use super::{Evidence, Exit, Explanation, Line, RULES, explanation, last_error};
use crate::history::{OOM_KILLED, Pod, PodState, Role};
use regex::Regex;
use std::sync::LazyLock;

pub(super) const MEMBER_EXITED: &str = "member-exited";

static DOWNGRADE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("cluster cannot be downgraded|invalid downgrade").expect("a valid pattern"));
static DISK_ERROR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("input/output error|read-only file system").expect("a valid pattern"));
/// The errors of etcd's `wal` and `snap` packages, and then those of bbolt.
static DAMAGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        "crc mismatch|wal: (?:file not found|snapshot not found|max entry size limit exceeded|slice bounds out of range)",
        "|(?:read wal error|(?:read|repair) WAL).*(?:proto: |unexpected EOF|cannot be repaired)",
        "|failed to find database snapshot file|snap: snapshot file doesn't exist",
        "|invalid database|checksum error|freepages: failed|invalid page type|invalid freelist page",
        "|Page expected to be|page [0-9]+ already freed"
    ))
    .expect("a valid pattern")
});

/// Returns the last error of a pod in a live cluster. The evidence from a live cluster has only the log of the pod's
/// latest container.
pub(super) fn last_error_of_pod(evidence: &Evidence, pod: &str) -> Option<String> {
    let lines = evidence.lines.iter().rev().filter(|line| line.source == pod);
    last_error(&lines.map(|line| line.text.as_str()).collect::<Vec<_>>())
}

/// Returns the members' exits, in a run or in a live cluster.
pub(super) fn all_exits(evidence: &Evidence) -> impl Iterator<Item = Exit> {
    let is_live = evidence.is_live();
    let crashing =
        evidence.pods.iter().filter(move |pod| is_live && pod.role == Role::Member && pod.state == PodState::Crashing);
    let live = crashing
        .filter_map(|pod| Some(Exit { member: pod.name.clone(), error: last_error_of_pod(evidence, &pod.name)? }));
    evidence.exits.iter().cloned().chain(live)
}

fn exit_with(evidence: &Evidence, pattern: &Regex) -> Option<Exit> {
    all_exits(evidence).find(|exit| pattern.is_match(&exit.error))
}

pub(super) fn bad_flag(evidence: &Evidence) -> Option<Explanation> {
    let Exit { member, error } = exit_with(evidence, &BAD_FLAG)?;
    explanation(
        format!("etcd refused the flags of {member}, and exited: `{error}`."),
        format!(
            "Correct that setting of {member}, using `etcd --help` of the release that it runs. Its data is untouched."
        ),
    )
}

pub(super) fn out_of_memory(evidence: &Evidence) -> Option<Explanation> {
    let is_killed = |pod: &&Pod| pod.role == Role::Member && pod.state.has_exited() && pod.ran_out_of_memory();
    let exited = evidence.exits.iter().find(|exit| exit.error.contains(OOM_KILLED)).map(|exit| &exit.member);
    let member = exited.or(evidence.pods.iter().find(is_killed).map(|pod| &pod.name))?;
    explanation(
        format!("The kernel killed {member} for lack of memory ({OOM_KILLED})."),
        format!(
            "Raise the memory limit of {member}, and start it again with its data. etcd holds the entries since its last \
             snapshot in memory, and 5,000 more, so with large values also lower `--snapshot-count`."
        ),
    )
}

pub(super) fn disk_error(evidence: &Evidence) -> Option<Explanation> {
    let Exit { member, error } = exit_with(evidence, &DISK_ERROR)?;
    explanation(
        format!("{member} could not write to its disk, and exited: `{error}`."),
        format!("Repair the volume of {member}, or mount it writable, and start the member again with its data."),
    )
}

pub(super) fn downgrade_refused(evidence: &Evidence) -> Option<Explanation> {
    let Exit { member, error } = exit_with(evidence, &DOWNGRADE)?;
    explanation(
        format!("{member} was started with an older minor release than its cluster's, and exited: `{error}`."),
        format!(
            "Start {member} with the newer release again, and keep its data. Going back needs etcd's own downgrade \
             procedure, or a backup from before the upgrade, which lacks every later write."
        ),
    )
}

pub(super) fn data_corrupt(evidence: &Evidence) -> Option<Explanation> {
    let Exit { member, error } = exit_with(evidence, &DAMAGE)?;
    explanation(
        format!("{member} cannot read its write-ahead log or its database, and exited: `{error}`."),
        replace_member(evidence, &member).unwrap_or_else(|| KEEP_ALL_DATA.to_owned()),
    )
}

/// The last resort, for an error that no other rule knows.
pub(super) fn member_exited(evidence: &Evidence) -> Option<Explanation> {
    let Exit { member, error } = evidence.exits.iter().find(|exit| !has_own_rule(exit))?;
    explanation(
        format!("{member} exited by itself. Its last error was `{error}`."),
        format!("Fix that error, and start {member} again with its data. Its log has the details."),
    )
}

/// Whether another rule recognises this exit's error without any other evidence.
pub(super) fn has_own_rule(exit: &Exit) -> bool {
    let line = Line { source: exit.member.clone(), role: Role::Member, text: exit.error.clone() };
    let alone = Evidence { exits: vec![exit.clone()], lines: vec![line], ..Evidence::default() };
    RULES.iter().any(|(name, _, rule)| *name != MEMBER_EXITED && rule(&alone).is_some())
}
