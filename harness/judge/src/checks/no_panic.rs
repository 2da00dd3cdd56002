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

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let mut lines = 0;
    let mut removed_at = HashMap::new();
    let mut with_disk_errors = HashSet::new();
    let mut excused = String::new();
    let expects_panic = history.header.must_fail.as_ref().is_some_and(|must_fail| {
        must_fail.check.iter().chain(&must_fail.also).any(|check| CheckKind::of(check) == Some(CheckKind::NoPanic))
    });
    let mut first: Option<(&str, Violation)> = None;
    let losses = history.lost_synced_writes();
    for record in &history.observations {
        let Event::Log { source, role: Role::Member, file, line } = &record.event else { continue };
        lines += 1;
        if DISK_ERRORS.iter().any(|error| line.contains(error)) {
            with_disk_errors.insert(source);
        }
        if line.contains("removed member") {
            removed_at.insert(source, record.at);
        }
        if line.contains(POLLED_WHILE_LEAVING)
            && removed_at.get(source).is_some_and(|at| record.at < at.saturating_add(SECOND))
        {
            excused = format!(", except that {source} panicked when it was polled just after its removal");
        } else if PANIC.is_match(line) {
            let lacks_writes =
                losses.iter().any(|loss| loss.member == source.as_str() && loss.during.contains(&record.at));
            let has_disk_errors = with_disk_errors.contains(source);
            if (lacks_writes || (has_disk_errors && has_failing_disk(history, record.at)))
                && !BUG.is_match(line)
                && !expects_panic
            {
                excused = format!(", except that {source} stopped itself because of the fault on its disk");
                continue;
            }
            let Some((first_source, violation)) = &mut first else {
                let words = vec![line.chars().take(400).collect(), format!("The stack is in {file}.")];
                let violation = Violation::new(record.at, FailureCode::MemberPanicked, words);
                first = Some((source, violation.with_summary(format!("{source} panicked"))));
                continue;
            };
            // One crash logs several such lines.
            if *first_source != source.as_str() || record.at > violation.at.saturating_add(SECOND) {
                violation
                    .counterexample
                    .push(format!("A second panic came at {:.1} s, in {file}.", seconds(record.at)));
                break;
            }
        }
    }
    if let Some((_, violation)) = first {
        return Some(Conclusion::Failed(violation));
    }
    if let Some(end) = history.logs_cut_short().find(|end| end.is_of_member) {
        return Some(Conclusion::TooLittleEvidence(end.description, Vec::new()));
    }
    (lines > 0)
        .then(|| Conclusion::Passed(format!("no panic in {} of the members' logs{excused}", count(lines, "line"))))
}
