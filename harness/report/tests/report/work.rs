//! Dividing trials among shards, and resuming a qualification.

use crate::plan::*;
use crate::sample;
use quorate_judge::Verdict::{Fail, Inconclusive};
use quorate_report::{PlannedTrial, Qualification, Report, Shard, resume_qualification, verdict_of};

/// Returns the subject, requirement and repeat of each trial in one shard.
fn trials_of_shard(index: usize, count: usize, change: fn(&mut Qualification)) -> Vec<(usize, usize, u32)> {
    let plan = Qualification { shard: Some(Shard { index, count }), ..planned(change).qualification.unwrap() };
    plan.planned_trials().iter().map(|trial| (trial.subject, trial.requirement, trial.repeat)).collect()
}

#[test]
fn the_longest_trial_is_assigned_first_to_the_least_loaded_shard() {
    assert_eq!([1, 2].map(|index| trials_of_shard(index, 2, |_| {})), [vec![(0, 1, 1)], vec![(0, 0, 1), (0, 2, 1)]]);
    assert_eq!(
        trials_of_shard(2, 3, |plan| plan.requirements.iter_mut().for_each(|each| each.takes = 0.0)),
        [(0, 1, 1)]
    );
}

#[test]
fn shards_cover_all_work_once() {
    let matrix = |plan: &mut Qualification| {
        plan.repeat = 2;
        plan.subjects.push(subject("chart", "3.6.4"));
    };
    for count in 1..15 {
        let mut all: Vec<_> = (1..=count).flat_map(|index| trials_of_shard(index, count, matrix)).collect();
        all.sort_unstable();
        assert_eq!((all.len(), all), (12, trials_of_shard(1, 1, matrix)));
    }
}

#[test]
fn resuming_keeps_failures_and_runs_inconclusive_work_again() {
    let earlier = Report { seed: 9, started: "then".into(), interrupted: true, ..passing(|_| {}) };
    let mut report = planned(|_| {});
    assert_eq!(resume_qualification(&mut report, with_verdict(with_verdict(earlier, 0, Fail), 1, Inconclusive)), Ok(2));
    assert_eq!((report.seed, report.started.as_str(), report.interrupted), (9, "then", false));
    assert_eq!(report.remaining_trials(), [PlannedTrial { subject: 0, requirement: 1, repeat: 1 }]);
    assert_eq!(verdict_of(&report), Fail);
    let plan = report.qualification.unwrap();
    assert_eq!((plan.again.as_str(), plan.hosts.len()), ("quorate qualify --seed 9", 1));
}

#[test]
fn another_qualification_is_not_resumed() {
    for (earlier, why) in [
        (sample::report(vec![]), "not a qualification"),
        (Report { version: "0.0.0".into(), ..passing(|_| {}) }, "version of Quorate differs (0.0.0 and"),
        (passing(|plan| plan.requirements.truncate(2)), "requirements differ (only one has tls/mutual)"),
        (passing(|plan| plan.requirements[0].deadline = None), "definition of core/bootstrap"),
        (passing(|plan| plan.subjects[0].key.etcd = "3.6.4".into()), "subjects differ"),
        (passing(|plan| plan.subjects[0].fingerprint = "other".into()), "fingerprint of reference"),
        (passing(|plan| plan.budgets = [("failover".into(), 2.0)].into()), "budgets differ"),
        (passing(|plan| plan.repeat = 2), "repeats differs"),
        (shard(1, 2), "shard 1 of 2 and no shard"),
    ] {
        let mut report = planned(|_| {});
        assert_contains(&resume_qualification(&mut report, earlier).unwrap_err(), why);
        assert_eq!(report, planned(|_| {}));
    }
}
