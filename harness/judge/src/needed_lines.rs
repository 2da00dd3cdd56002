//! Which lines of a log a history must have, however long the log is.

use crate::causes::marks_start_or_exit;
use crate::checks::no_panic::PANIC;
use crate::history::election_timeout_in_log;
use crate::measures::HANDOVER;
use regex::Regex;
use std::sync::LazyLock;

static READ_BY_SAFETY_CHECKS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"panic|fatal error|runtime error: |\[signal SIG|SIGSEGV|became leader|removed member")
        .expect("a valid pattern")
});

/// Whether a check, a measure or the reason for an exit would be wrong without this line.
pub fn is_needed_log_line(line: &str) -> bool {
    PANIC.is_match(line)
        || READ_BY_SAFETY_CHECKS.is_match(line)
        || marks_start_or_exit(line)
        || line.contains(HANDOVER)
        || election_timeout_in_log(line).is_some()
}
