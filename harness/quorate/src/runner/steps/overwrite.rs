//! The `overwrite` step, which shows whether a database stops growing under steady overwrites.
//!
//! Without compaction, etcd keeps every value, so its database is at least as large as all that was written. A database
//! that is half that size reuses its space, whatever its quota is. Other data can keep it larger than that. It is
//! then enough that the history never holds half of the overwrites.

use super::auto_compaction::{AutoCompaction, PERIODS_NEEDED};
use crate::runner::cluster::Cluster;
use anyhow::{Result, ensure};
use etcd_client::{Client, GetOptions};
use quorate_lab::{Member, StepError};
use quorate_spec::{Overwrite, Span};
use std::time::Duration;
use tokio::time::{Instant, MissedTickBehavior};

const CHECK: &str = "call";
const VALUE_BYTES: u64 = 64 << 10;
/// It is longer than etcd's own request timeout, so that etcd's error arrives first.
const CALL_LIMIT: Duration = Duration::from_secs(10);

/// Whether the database has been shown to reuse its space. An eighth of `total` is always written, because etcd reports
/// its size a moment late.
fn reuses_space(written: u64, largest_size: u64, total: u64) -> bool {
    written >= total / 8 && written >= 2 * largest_size
}

/// Returns the revision of the put that half of all `puts` have followed, once there is one.
fn oldest_to_check(put_revisions: &[i64], puts: u64) -> Option<i64> {
    put_revisions.iter().rev().nth((puts / 2) as usize).copied()
}

async fn is_compacted(mut client: Client, key: &str, revision: i64) -> Result<bool, etcd_client::Error> {
    match client.get(key, Some(GetOptions::new().with_revision(revision).with_count_only())).await {
        Err(error) if error.to_string().contains("required revision has been compacted") => Ok(true),
        reply => reply.map(|_| false),
    }
}

/// Fails if the member compacts by itself, but too seldom for that to show within the step's time. The cluster has made
/// `revisions` in `elapsed`.
fn check_compaction_was_due(
    cluster: &Cluster<'_>,
    member: &Member,
    step: &Overwrite,
    revisions: u64,
    elapsed: Duration,
) -> Result<()> {
    let Some(setting) = AutoCompaction::of_member(&cluster.lab.logs, &member.name)? else { return Ok(()) };
    let needed = setting.time_to_decide(revisions, elapsed);
    ensure!(
        step.over.0 >= needed,
        "the database kept growing, but {} compacts by itself too seldom for that to show within {}; set the deadline \
         (`over`) to at least {}m, or shorten the auto-compaction retention",
        member.name,
        step.over,
        needed.as_secs().div_ceil(60)
    );
    Ok(())
}

/// Fails if the target says that it compacts too seldom for that to show within `over`.
fn check_period_fits(compacts_every: Span, over: Span) -> Result<()> {
    let needed = Span(compacts_every.0.saturating_mul(PERIODS_NEEDED));
    ensure!(
        over >= needed,
        "the target has `compacts-every: {compacts_every}`, which is too seldom to show within {over}; set the \
         deadline (`over`) to at least {needed}, or compact more often"
    );
    Ok(())
}

/// `compacts_every` is the target's key of that name.
pub(in crate::runner) async fn run(
    cluster: &Cluster<'_>,
    member: &Member,
    step: &Overwrite,
    compacts_every: Option<Span>,
) -> Result<(), StepError> {
    compacts_every.map_or(Ok(()), |period| check_period_fits(period, step.over))?;
    let (key, value) = (step.key.as_str(), &"x".repeat(VALUE_BYTES as usize));
    let puts = step.total.0 / VALUE_BYTES;
    let mut ticks = tokio::time::interval(step.over.0 / puts as u32);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let limit = cluster.recorder.allow_for_elections(CALL_LIMIT);
    let mut largest_size = 0;
    let started = Instant::now();
    // The cluster's revision after each put.
    let mut put_revisions: Vec<i64> = Vec::new();
    let mut history_stayed_short = true;
    let mut revisions = 0;
    let no_reply = |saw: String, timed: bool| StepError::Failed {
        check: CHECK,
        expected: format!("a reply from {}", member.name),
        saw,
        timed,
    };
    for written in (1..=puts).map(|count| count * VALUE_BYTES) {
        ticks.tick().await;
        let put_and_measure = |mut client: Client| async move {
            client.put(key, value.as_str(), None).await?;
            client.status().await
        };
        let status = match cluster.etcd.call(member, limit, put_and_measure).await {
            Ok(status) => status,
            Err(error) => {
                let saw = format!("{error}, after {} MiB of overwrites", written >> 20);
                let is_full = saw.contains("database space exceeded");
                if is_full {
                    check_compaction_was_due(cluster, member, step, revisions, started.elapsed())?;
                }
                return Err(no_reply(saw, !is_full));
            }
        };
        let revision: i64 = status.header().map_or(0, |header| header.revision());
        put_revisions.push(revision);
        revisions = revision.abs_diff(put_revisions[0]);
        largest_size = largest_size.max(status.db_size().unsigned_abs());
        if reuses_space(written, largest_size, step.total.0) {
            return Ok(());
        }
        if history_stayed_short && let Some(old) = oldest_to_check(&put_revisions, puts) {
            let compacted = cluster.etcd.call(member, limit, |client| is_compacted(client, key, old)).await;
            history_stayed_short = compacted.map_err(|error| no_reply(error.to_string(), true))?;
        }
    }
    if history_stayed_short {
        return Ok(());
    }
    check_compaction_was_due(cluster, member, step, revisions, started.elapsed())?;
    Err(StepError::Failed {
        check: CHECK,
        expected: format!("the database to stop growing within {}", step.over),
        saw: format!("it grow to {} MiB under {} MiB of overwrites", largest_size >> 20, step.total.0 >> 20),
        timed: true,
    })
}

#[cfg(test)]
mod tests {
    use super::{check_period_fits, oldest_to_check, reuses_space};

    #[test]
    fn from_halfway_on_each_put_needs_the_one_half_a_step_earlier_to_be_compacted() {
        let revisions = [10, 20, 30, 40, 50, 60];
        let checked = [1, 2, 3, 4, 5, 6].map(|count| oldest_to_check(&revisions[..count], 6));
        assert_eq!(checked, [None, None, None, Some(10), Some(20), Some(30)]);
    }

    #[test]
    fn a_target_that_compacts_seldom_needs_five_of_its_periods() {
        let check = |period: &str, over: &str| check_period_fits(period.parse().unwrap(), over.parse().unwrap());
        assert!(check("24s", "2m").is_ok());
        assert!(check("25s", "2m").unwrap_err().to_string().contains("to at least 125s"));
    }

    #[test]
    fn only_a_database_that_stays_far_smaller_than_many_writes_reuses_its_space() {
        assert!(reuses_space(30, 15, 128));
        assert!(!reuses_space(128, 65, 128));
        assert!(!reuses_space(1, 0, 128));
    }
}
