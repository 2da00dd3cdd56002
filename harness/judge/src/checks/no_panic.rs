//! No member panicked. Exiting over a bad configuration is not a panic.

use super::Conclusion;
use crate::history::{Event, Role};
use crate::run::{Run, count};
use crate::store::Violation;
use regex::Regex;
use std::sync::LazyLock;

/// Go's own words for a panic or a fault in its runtime, perhaps after a time stamp; zap's panic level; and a runtime
/// error that a server recovered from.
static PANIC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(?:[0-9]{4}-[^ ]+ )?(?:panic: |fatal error: |\[signal SIG)|^\{"level":"panic"|runtime error: "#)
        .unwrap()
});

pub(super) fn check(run: &Run) -> Option<Conclusion> {
    let mut lines = 0;
    for record in &run.observations {
        let Event::Log { source, role: Role::Member, file, line } = &record.event else { continue };
        lines += 1;
        if PANIC.is_match(line) {
            let words = vec![line.chars().take(400).collect(), format!("The stack is in {file}.")];
            return Some(Conclusion::Broken(Violation::new(record.at, format!("{source} panicked"), words)));
        }
    }
    (lines > 0).then(|| Conclusion::Holds(format!("no panic in {} of the members' logs", count(lines, "line"))))
}
