//! etcd's own compaction, and how long overwrites must go on to show its effect.

use anyhow::{Context, Result};
use quorate_lab::Logs;
use regex::Regex;
use std::sync::LazyLock;
use std::time::Duration;

/// A database holds up to two periods of history, and twice its size must be written. The fifth period is a margin.
pub(super) const PERIODS_NEEDED: u32 = 5;
/// How often etcd compacts in the mode `revision`.
const REVISION_PERIOD: Duration = Duration::from_mins(5);

/// Matches etcd's start line if the retention is not `0s`. `auto-compaction-interval` is the retention as a Go duration,
/// whatever the log's format is.
static CONFIGURED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"starting an etcd server.*"auto-compaction-mode": ?"(\w*)".*"auto-compaction-interval": ?"([1-9][^"]*)""#,
    )
    .expect("a valid pattern")
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum AutoCompaction {
    /// Keeps the history of this much time.
    Periodic(Duration),
    /// Keeps this many revisions.
    Revision(u64),
}

impl AutoCompaction {
    /// Returns `None` unless the member has logged that it compacts by itself.
    pub fn of_member(logs: &Logs, member: &str) -> Result<Option<Self>> {
        logs.find(member, 0, &CONFIGURED)?.map_or(Ok(None), |line| Self::from_line(&line))
    }

    fn from_line(line: &str) -> Result<Option<Self>> {
        let Some(found) = CONFIGURED.captures(line) else { return Ok(None) };
        let (mode, text) = (&found[1], &found[2]);
        let retention = text.replace('µ', "u").parse::<jiff::SignedDuration>();
        let retention = retention.with_context(|| format!("cannot read the retention `{text}`"))?.unsigned_abs();
        // etcd logs a number of revisions as that many nanoseconds.
        Ok(Some(match mode {
            "revision" => Self::Revision(retention.as_nanos() as u64),
            _ => Self::Periodic(retention),
        }))
    }

    /// Returns the time that shows whether this compaction works, in a cluster that made `revisions` in `elapsed`.
    pub fn time_to_decide(self, revisions: u64, elapsed: Duration) -> Duration {
        let period = match self {
            Self::Periodic(retention) => retention,
            Self::Revision(kept) => {
                let seconds_kept = elapsed.as_secs().saturating_mul(kept) / revisions.max(1);
                REVISION_PERIOD.max(Duration::from_secs(seconds_kept))
            }
        };
        period.saturating_mul(PERIODS_NEEDED)
    }
}

#[cfg(test)]
mod tests {
    use super::AutoCompaction::{self, Periodic, Revision};
    use std::time::Duration;

    #[test]
    fn the_start_line_gives_the_mode_and_the_retention() {
        let read = |mode: &str, time: &str| {
            let line = format!(
                r#"{{"msg":"starting an etcd server","auto-compaction-mode":"{mode}","auto-compaction-retention":"{time}","auto-compaction-interval":"{time}","discovery-url":""}}"#
            );
            AutoCompaction::from_line(&line).unwrap()
        };
        assert_eq!(read("periodic", "0s"), None);
        assert_eq!(read("periodic", "30m0s"), Some(Periodic(Duration::from_mins(30))));
        assert_eq!(read("", "72h0m0s"), Some(Periodic(Duration::from_hours(72))));
        assert_eq!(read("revision", "1.5µs"), Some(Revision(1500)));
    }

    #[test]
    fn it_takes_five_periods_to_decide() {
        let minutes = |setting: AutoCompaction| setting.time_to_decide(2000, Duration::from_mins(2)).as_secs() / 60;
        assert_eq!(minutes(Periodic(Duration::from_mins(30))), 150);
        assert_eq!(minutes(Revision(1000)), 25);
        assert_eq!(minutes(Revision(10_000)), 50);
    }
}
