//! Recognises the log lines that checks and causes read. A password such as `leader` or `2` is ordinary text in them.

use regex::RegexSet;
use std::sync::LazyLock;

const PATTERNS: &[&str] = &[
    // etcd: zap's JSON and console formats, capnslog, and the loggers of raft and gRPC in 3.4.
    r#"^\{"level": ?"[a-z]+","#,
    r"^[0-9][^\t ]*\t(?i:debug|info|warn|error|dpanic|panic|fatal)\t",
    r"^(?:[0-9-]+ [0-9:.]+ )?[CEWNIDT] \| ",
    r"^raft[0-9/]{10} [0-9:]{8} ",
    r"^(?:INFO|WARNING|ERROR): [0-9/]{10} [0-9:]{8} ",
    // etcd's errors from before it has a logger.
    r#"^(?:flag provided but not defined|flag needs an argument|bad flag syntax|invalid (?:boolean )?value ".*" for )"#,
    // CoreDNS: its logger, its version, and its errors at start, which have no level.
    r"^\[(?:DEBUG|INFO|WARNING|ERROR|FATAL)\] (?:plugin/|Reloading|Restart|SIG[A-Z]|\S+:[0-9]+ - )",
    r"^(?:CoreDNS-|plugin/[a-z0-9_]+: )|Corefile:[0-9]+ ",
    // Go's panics and runtime faults.
    r"^(?:[0-9]{4}-[^ ]+ )?(?:panic: |fatal error: |\[signal SIG|SIG(?:SEGV|BUS|ILL|FPE): )",
    r"runtime error: |http2?: panic serving ",
    // What checks read from a member, whatever the format is.
    r"became leader at term [0-9]|removed member|failed to find local ID|has been permanently removed from the cluster",
    // What causes read from an operator that logs with logrus.
    r#"^time="[^"]+" level=.*(?i:replac|regenerat|recreat|overwr|changed|quorum|pods are dead|is forbidden)"#,
];

static READ_BY_CHECKS: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(PATTERNS).expect("valid patterns"));

/// Whether etcd or CoreDNS wrote `line`, or a check or a cause needs its words. `line` has no timestamp from Docker or
/// the kubelet.
pub(super) fn is_read_by_checks(line: &str) -> bool {
    READ_BY_CHECKS.is_match(line)
}
