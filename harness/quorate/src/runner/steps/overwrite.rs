//! The `overwrite` step, which shows whether a database stops growing under steady overwrites.
//!
//! Without compaction, etcd keeps every value, so its database is at least as large as all that was written. A database
//! that is half that size reuses its space, whatever its quota is.

use crate::runner::cluster::Cluster;
use quorate_lab::{Member, StepError};
use quorate_spec::Overwrite;
use std::time::Duration;
use tokio::time::MissedTickBehavior;

const CHECK: &str = "call";
const VALUE_BYTES: u64 = 64 << 10;
/// It is longer than etcd's own request timeout, so that etcd's error arrives first.
const CALL_LIMIT: Duration = Duration::from_secs(10);

/// Whether the database has been shown to reuse its space. An eighth of `total` is always written, because etcd reports
/// its size a moment late.
fn reuses_space(written: u64, largest_size: u64, total: u64) -> bool {
    written >= total / 8 && written >= 2 * largest_size
}

pub(in crate::runner) async fn run(cluster: &Cluster<'_>, member: &Member, step: &Overwrite) -> Result<(), StepError> {
    let (key, value) = (step.key.as_str(), &"x".repeat(VALUE_BYTES as usize));
    let puts = step.total.0 / VALUE_BYTES;
    let mut ticks = tokio::time::interval(step.over.0 / puts as u32);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let limit = cluster.recorder.allow_for_elections(CALL_LIMIT);
    let mut largest_size = 0;
    for written in (1..=puts).map(|count| count * VALUE_BYTES) {
        ticks.tick().await;
        let put_and_measure = |mut client: etcd_client::Client| async move {
            client.put(key, value.as_str(), None).await?;
            client.status().await
        };
        let status = cluster.etcd.call(member, limit, put_and_measure).await.map_err(|error| {
            let saw = format!("{error}, after {} MiB of overwrites", written >> 20);
            let timed = !saw.contains("database space exceeded");
            StepError::Failed { check: CHECK, expected: format!("a reply from {}", member.name), saw, timed }
        })?;
        largest_size = largest_size.max(status.db_size().unsigned_abs());
        if reuses_space(written, largest_size, step.total.0) {
            return Ok(());
        }
    }
    Err(StepError::Failed {
        check: CHECK,
        expected: format!("the database to stop growing within {}", step.over),
        saw: format!("it grow to {} MiB under {} MiB of overwrites", largest_size >> 20, step.total.0 >> 20),
        timed: true,
    })
}

#[cfg(test)]
mod tests {
    use super::reuses_space;

    #[test]
    fn only_a_database_that_stays_far_smaller_than_many_writes_reuses_its_space() {
        assert!(reuses_space(30, 15, 128));
        assert!(!reuses_space(128, 65, 128));
        assert!(!reuses_space(1, 0, 128));
    }
}
