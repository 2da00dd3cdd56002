//! Checks that no member panicked. An exit because of a bad configuration is not a panic.

use super::Conclusion;
use crate::history::{Event, Role};
use crate::index::{HistoryIndex, SECOND, count};
use crate::judgement::FailureCode;
use crate::store::Violation;
use regex::Regex;
use std::collections::HashMap;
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

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let mut lines = 0;
    let mut removed_at = HashMap::new();
    let mut excused = String::new();
    for record in &history.observations {
        let Event::Log { source, role: Role::Member, file, line } = &record.event else { continue };
        lines += 1;
        if line.contains("removed member") {
            removed_at.insert(source, record.at);
        }
        if line.contains(POLLED_WHILE_LEAVING)
            && removed_at.get(source).is_some_and(|at| record.at < at.saturating_add(SECOND))
        {
            excused = format!(", except that {source} panicked when it was polled just after its removal");
        } else if PANIC.is_match(line) {
            let words = vec![line.chars().take(400).collect(), format!("The stack is in {file}.")];
            return Some(Conclusion::Failed(
                Violation::new(record.at, FailureCode::MemberPanicked, words)
                    .with_summary(format!("{source} panicked")),
            ));
        }
    }
    if let Some(end) = history.logs_cut_short().find(|end| end.is_of_member) {
        return Some(Conclusion::TooLittleEvidence(end.description, Vec::new()));
    }
    (lines > 0)
        .then(|| Conclusion::Passed(format!("no panic in {} of the members' logs{excused}", count(lines, "line"))))
}
