//! Checks that no member panicked. An exit because of a bad configuration is not a panic.

use super::Conclusion;
use crate::history::{Event, FaultKind, Micros, Role};
use crate::index::{HistoryIndex, SECOND, count, seconds};
use crate::judgement::{CheckKind, FailureCode};
use crate::store::Violation;
use regex::Regex;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

/// Matches Go's message for a panic or a runtime fault, a line at zap's `panic` level, or a panic that a server
/// recovered from.
static PANIC: LazyLock<Regex> = LazyLock::new(|| {
    let crashed = r"^(?:[0-9]{4}-[^ ]+ )?(?:panic: |fatal error: |\[signal SIG|SIG(?:SEGV|BUS|ILL|FPE): )";
    let logged = r#"^\{"level":"panic""#;
    let recovered = "runtime error: |http2?: panic serving ";
    Regex::new(&[crashed, logged, recovered].join("|")).unwrap()
});

/// A member that has just been removed panics with these words if it is asked for its status. The harness's own polls
/// provoke that panic, so the check mentions it but does not fail.
const POLLED_WHILE_LEAVING: &str = "failed to find local ID";

/// The start of the sentence with which a failure of `no-panic` says that it was not the run's only panic.
pub const SECOND_PANIC: &str = "A second panic";

const DISK_ERRORS: [&str; 3] = ["input/output error", "read-only file system", "no space left on device"];
/// Matches a crash that etcd did not choose.
static BUG: LazyLock<Regex> = LazyLock::new(|| Regex::new("runtime error: |fatal error: |SIG[A-Z]+").unwrap());

/// etcd is meant to stop if it cannot write, and it does that with a panic in many places. A fault follows its member to a
/// pod with a new name, so the caller goes by the member's own errors, and not by the fault's members.
fn has_failing_disk(history: &HistoryIndex, at: Micros) -> bool {
    // The fault is recorded, and a line is logged, a moment after the call has failed.
    history.faults.iter().any(|fault| {
        matches!(fault.kind, FaultKind::DiskErrors | FaultKind::ReadOnlyDisk | FaultKind::FillDisk)
            && fault.injected <= at.saturating_add(SECOND)
            && fault.healed.is_none_or(|healed| at <= healed.saturating_add(SECOND))
    })
}

/// A log line of a member that tells of a panic.
pub(super) struct Panic<'a> {
    pub at: Micros,
    pub member: &'a str,
    file: &'a str,
    line: &'a str,
    /// Why the panic does not fail the check.
    excuse: Option<&'static str>,
}

pub(super) fn find<'a>(history: &HistoryIndex<'a>) -> Vec<Panic<'a>> {
    let mut panics = Vec::new();
    let mut removed_at = HashMap::new();
    let mut with_disk_errors = HashSet::new();
    let expects_panic = history.header.must_fail.as_ref().is_some_and(|must_fail| {
        must_fail.check.iter().chain(&must_fail.also).any(|check| CheckKind::of(check) == Some(CheckKind::NoPanic))
    });
    let losses = history.lost_synced_writes();
    for record in &history.observations {
        let Event::Log { source, role: Role::Member, file, line } = &record.event else { continue };
        let (at, member) = (record.at, source.as_str());
        if DISK_ERRORS.iter().any(|error| line.contains(error)) {
            with_disk_errors.insert(member);
        }
        if line.contains("removed member") {
            removed_at.insert(member, at);
        }
        let excuse = if line.contains(POLLED_WHILE_LEAVING)
            && removed_at.get(member).is_some_and(|removed| at < removed.saturating_add(SECOND))
        {
            Some("panicked when it was polled just after its removal")
        } else if PANIC.is_match(line) {
            let lacks_writes = losses.iter().any(|loss| loss.member == member && loss.during.contains(&at));
            let cannot_write = with_disk_errors.contains(member) && has_failing_disk(history, at);
            ((lacks_writes || cannot_write) && !BUG.is_match(line) && !expects_panic)
                .then_some("stopped itself because of the fault on its disk")
        } else {
            continue;
        };
        panics.push(Panic { at, member, file, line, excuse });
    }
    panics
}

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let panics = find(history);
    let mut unexcused = panics.iter().filter(|panic| panic.excuse.is_none());
    if let Some(first) = unexcused.next() {
        let mut words = vec![first.line.chars().take(400).collect(), format!("The stack is in {}.", first.file)];
        // One crash logs several such lines.
        let second = unexcused.find(|next| next.member != first.member || next.at > first.at.saturating_add(SECOND));
        words.extend(second.map(|next| format!("{SECOND_PANIC} came at {:.1} s, in {}.", seconds(next.at), next.file)));
        let violation = Violation::new(first.at, FailureCode::MemberPanicked, words);
        return Some(Conclusion::Failed(violation.with_summary(format!("{} panicked", first.member))));
    }
    if let Some(end) = history.logs_cut_short().find(|end| end.is_of_member) {
        return Some(Conclusion::TooLittleEvidence(end.description, Vec::new()));
    }
    let lines =
        history.observations.iter().filter(|record| matches!(record.event, Event::Log { role: Role::Member, .. }));
    let lines = lines.count();
    let excused = panics.last().and_then(|last| Some(format!(", except that {} {}", last.member, last.excuse?)));
    let summary = format!("no panic in {} of the members' logs{}", count(lines, "line"), excused.unwrap_or_default());
    (lines > 0).then_some(Conclusion::Passed(summary))
}
