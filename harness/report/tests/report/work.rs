//! Sharing the work among shards, and resuming it.

use crate::plan::*;
use crate::sample;
use quorate_judge::Verdict::{Fail, Inconclusive};
use quorate_report::{Qualification, Report, Shard, Work};

fn share(index: usize, count: usize, change: fn(&mut Qualification)) -> Vec<(usize, usize, u32)> {
    let plan = Qualification { shard: Some(Shard { index, count }), ..fresh(change).qualification.unwrap() };
    plan.work().iter().map(|work| (work.subject, work.requirement, work.repeat)).collect()
}

#[test]
fn the_longest_work_goes_first_onto_the_lightest_shard() {
    assert_eq!([1, 2].map(|index| share(index, 2, |_| {})), [vec![(0, 1, 1)], vec![(0, 0, 1), (0, 2, 1)]]);
    assert_eq!(share(2, 3, |plan| plan.requirements.iter_mut().for_each(|each| each.takes = 0.0)), [(0, 1, 1)]);
}

#[test]
fn shards_cover_all_work_once() {
    let matrix = |plan: &mut Qualification| {
        plan.repeat = 2;
        plan.subjects.push(subject("chart", "3.6.4"));
    };
    for count in 1..15 {
        let mut all: Vec<_> = (1..=count).flat_map(|index| share(index, count, matrix)).collect();
        all.sort_unstable();
        assert_eq!((all.len(), all), (12, share(1, 1, matrix)));
    }
}

#[test]
fn resuming_keeps_failures_and_runs_inconclusive_work_again() {
    let earlier = Report { seed: 9, started: "then".into(), interrupted: true, ..passing(|_| {}) };
    let mut report = fresh(|_| {});
    assert_eq!(report.resume(with(with(earlier, 0, Fail), 1, Inconclusive)), Ok(2));
    assert_eq!((report.seed, report.started.as_str(), report.interrupted), (9, "then", false));
    assert_eq!(report.remaining(), [Work { subject: 0, requirement: 1, repeat: 1 }]);
    assert_eq!(report.verdict(), Fail);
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
        let mut report = fresh(|_| {});
        assert_says(&report.resume(earlier).unwrap_err(), why);
        assert_eq!(report, fresh(|_| {}));
    }
}
