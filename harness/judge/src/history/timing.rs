//! The election timeout, from which most of etcd's own waits follow.

use super::Micros;
use regex::Regex;
use std::sync::LazyLock;

pub const DEFAULT_ELECTION_TIMEOUT: Micros = 1_000_000;

/// etcd's structured logger prints a Go duration, and its older logger prints milliseconds.
static LOGGED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:"election-timeout": ?"|etcdserver: election = )(?:(\d+)m)?([\d.]+)(ms|s)\b"#)
        .expect("a valid pattern")
});

/// Returns the election timeout from a line that etcd logs as it starts, or `None` for any other line. The log has the
/// value in effect, whether it came from a flag, a variable or a file.
pub fn election_timeout_in_log(line: &str) -> Option<Micros> {
    let found = LOGGED.captures(line)?;
    let minutes: f64 = found.get(1).map_or(Ok(0.0), |minutes| minutes.as_str().parse()).ok()?;
    let number: f64 = found[2].parse().ok()?;
    let unit = if &found[3] == "ms" { 1e3 } else { 1e6 };
    Some((minutes * 60e6 + number * unit).round() as Micros)
}

#[cfg(test)]
mod tests {
    use super::election_timeout_in_log;

    #[test]
    fn both_of_etcds_loggers_are_read() {
        for (line, timeout) in [
            (
                r#"{"msg":"starting an etcd server","heartbeat-interval":"1s","election-timeout":"15s"}"#,
                Some(15_000_000),
            ),
            (r#"{"election-timeout":"1.5s"}"#, Some(1_500_000)),
            (r#"starting an etcd server {"election-timeout": "500ms"}"#, Some(500_000)),
            ("2019-01-01 00:00:00.000000 I | etcdserver: election = 2500ms", Some(2_500_000)),
            (
                r#"{"msg":"started as single-node; fast-forwarding election ticks","election-timeout":"1s"}"#,
                Some(1_000_000),
            ),
            (r#"{"heartbeat-interval":"100ms"}"#, None),
        ] {
            assert_eq!(election_timeout_in_log(line), timeout, "{line}");
        }
    }
}
