//! `s3-backup`: asks the target for a backup, and compares what the target reports with what reaches the S3 store.

use super::object_store::answer;
use crate::backend::{Backend, values};
use crate::host::wait;
use crate::record::StepError;
use anyhow::{Result, anyhow, bail, ensure};
use quorate_spec::{BackupStatus, BackupToS3, Flag, ObjectExpectation, Plan, S3Backup};
use serde_json::Value;
use std::cell::RefCell;
use std::time::Duration;
use tokio::time::Instant;

const CHECK: &str = "target";
/// The least time between two requests for a backup.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Outcome {
    Succeeded,
    Failed,
}

/// What the target's status object says at one moment.
#[derive(Default)]
struct Report {
    /// `None` if there is no such object.
    uid: Option<String>,
    succeeded: bool,
    failed: bool,
    resource_version: Value,
    status: Value,
}

impl Report {
    fn of(object: &Value, status: &BackupStatus) -> Self {
        let is_set = |flag: &Flag| {
            let says_yes = |found: &&Value| flag.is_set_by(found.as_str().unwrap_or(&found.to_string()));
            flag.path().find(object).iter().any(says_yes)
        };
        let uid = object["metadata"]["uid"].as_str().map(str::to_owned);
        Self {
            uid,
            succeeded: is_set(&status.succeeded),
            failed: is_set(&status.failed),
            resource_version: object["metadata"]["resourceVersion"].clone(),
            status: object["status"].clone(),
        }
    }

    /// Returns the outcome of the backup that was requested after `before` was read. Fails if there is none yet.
    ///
    /// A target may report every backup in one object. The unwanted outcome may then be an earlier backup's, so it does
    /// not count.
    fn outcome(&self, wanted: Outcome, before: &Self) -> Result<Outcome> {
        ensure!(self.uid.is_some(), "no such object");
        let outcome = match (self.succeeded, self.failed) {
            (true, false) => Outcome::Succeeded,
            (false, true) => Outcome::Failed,
            (true, true) => bail!("it reported as both succeeded and failed"),
            (false, false) => bail!("it reported as neither succeeded nor failed"),
        };
        ensure!(outcome == wanted || self.uid != before.uid, "it reported as {outcome}");
        Ok(outcome)
    }
}

/// A success that was reported before the backup was requested, and so says nothing about that backup.
struct EarlierSuccess {
    uid: Option<String>,
    /// The object's status when the store was last seen without new data.
    status: Value,
    /// The object's version when the store was first seen with new data.
    resource_version: Option<Value>,
}

impl EarlierSuccess {
    fn of(before: &Report) -> Option<Self> {
        before.succeeded.then(|| Self {
            uid: before.uid.clone(),
            status: before.status.clone(),
            resource_version: None,
        })
    }

    /// Returns true unless the object has been replaced, or has changed since the new data arrived. `now` must have been
    /// read before the store was listed.
    fn still_stands(&mut self, now: &Report, has_new_data: bool) -> bool {
        if now.uid != self.uid {
            return false;
        }
        if !has_new_data {
            self.status = now.status.clone();
            return true;
        }
        let version = self.resource_version.get_or_insert_with(|| now.resource_version.clone());
        *version == now.resource_version && self.status == now.status
    }
}

pub async fn run(lab: &dyn Backend, plan: &Plan, how: &BackupToS3, step: &S3Backup) -> Result<(), StepError> {
    let retry_until = Instant::now() + step.retry_for.map_or(Duration::ZERO, |span| span.0);
    while Instant::now() < retry_until {
        if request(lab, plan, how, step, true).await? == Outcome::Succeeded {
            return Ok(());
        }
    }
    request(lab, plan, how, step, false).await.map(drop)
}

/// Asks for one backup. An outcome that the step does not want is an error, except for a failure if `may_retry`.
async fn request(
    lab: &dyn Backend,
    plan: &Plan,
    how: &BackupToS3,
    step: &S3Backup,
    may_retry: bool,
) -> Result<Outcome, StepError> {
    let target = lab.require_target()?;
    let store = target.object_store().await?;
    target.count_backup().await;
    let status = &how.status;
    let name = values::fill(lab, status.name.clone(), None).await?;
    let query = &ObjectExpectation { kind: Some(status.kind.clone()), name: Some(name.clone()), ..Default::default() };
    let read_report = || async {
        let found = lab.api()?.find(query).await?;
        anyhow::Ok(found.first().map(|(_, object)| Report::of(object, status)).unwrap_or_default())
    };
    let wanted = if step.fails { Outcome::Failed } else { Outcome::Succeeded };
    let before = read_report().await?;
    let objects_before = if step.fails { None } else { Some(answer(store.objects()).await??) };

    let earlier = RefCell::new(EarlierSuccess::of(&before));

    let started = Instant::now();
    target.run_steps(plan, &how.steps).await?;
    let check_ended = || async {
        let report = read_report().await?;
        if !report.succeeded || report.failed {
            *earlier.borrow_mut() = None;
        }
        // This may be an earlier backup's failure, but a needless request does no harm.
        if may_retry && report.failed {
            ensure!(started.elapsed() >= RETRY_INTERVAL, "it reported as failed");
            return Ok((Outcome::Failed, report.uid));
        }
        let outcome = report.outcome(wanted, &before)?;
        if let (Outcome::Succeeded, Some(objects_before)) = (outcome, &objects_before) {
            let has_new_data = store.objects().await?.difference(objects_before).any(|object| object.bytes > 0);
            let is_stale =
                earlier.borrow_mut().as_mut().is_some_and(|success| success.still_stands(&report, has_new_data));
            ensure!(has_new_data, "it reported as succeeded, with nothing new in the S3 store");
            ensure!(!is_stale, "only the success that it reported before this backup");
        }
        Ok((outcome, report.uid))
    };
    let expected = format!("{} {name} to report a backup that {wanted}, within {}", status.kind, step.within);
    let time_left = step.within.0.saturating_sub(started.elapsed());
    if time_left.is_zero() {
        let saw = "the target's steps take all of that time".to_owned();
        return Err(StepError::Failed { check: CHECK, expected, saw, timed: true });
    }
    let (outcome, uid) = match wait::within("the backup", time_left, check_ended).await {
        Ok(ended) => ended,
        Err(last_seen) => return Err(StepError::late(CHECK, expected, &last_seen)),
    };
    if outcome != wanted && !may_retry {
        return Err(StepError::Failed {
            check: CHECK,
            expected,
            saw: format!("it reported as {outcome}"),
            timed: false,
        });
    }
    if step.fails && before.failed && uid == before.uid {
        return Err(anyhow!("{} {name} reported a failure even before this backup", status.kind).into());
    }
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(uid: &str, succeeded: bool, failed: bool) -> Report {
        Report { uid: Some(uid.to_owned()), succeeded, failed, ..Report::default() }
    }

    fn success(version: &str, status: &str) -> Report {
        Report { resource_version: version.into(), status: status.into(), ..report("a", true, false) }
    }

    #[test]
    fn an_earlier_success_stands_until_its_object_changes_after_the_new_data() {
        let mut earlier = EarlierSuccess::of(&success("1", "old")).unwrap();
        assert!(earlier.still_stands(&success("2", "requested"), false));
        assert!(earlier.still_stands(&success("3", "requested"), true));
        assert!(earlier.still_stands(&success("3", "requested"), true));
        assert!(!earlier.still_stands(&success("4", "requested"), true));
    }

    #[test]
    fn a_status_that_changes_with_the_new_data_or_a_new_object_ends_an_earlier_success() {
        let earlier = || EarlierSuccess::of(&success("1", "old")).unwrap();
        assert!(!earlier().still_stands(&success("2", "new"), true));
        assert!(!earlier().still_stands(&report("b", true, false), true));
        assert!(EarlierSuccess::of(&Report::default()).is_none());
    }

    #[test]
    fn a_success_contradicts_an_expected_failure_only_in_a_new_object() {
        let before = report("a", true, false);
        let outcome = |now: Report| now.outcome(Outcome::Failed, &before).ok();
        assert_eq!(outcome(report("a", true, false)), None);
        assert_eq!(outcome(report("b", true, false)), Some(Outcome::Succeeded));
        assert_eq!(outcome(report("a", false, true)), Some(Outcome::Failed));
    }

    #[test]
    fn a_missing_silent_or_contradictory_status_is_no_outcome() {
        for now in [Report::default(), report("a", false, false), report("a", true, true)] {
            assert!(now.outcome(Outcome::Failed, &Report::default()).is_err());
        }
    }
}
