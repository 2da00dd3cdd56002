//! Histories of several rounds.

use crate::rules::pod;
use crate::script::*;
use quorate_judge::history::*;
use quorate_judge::{Judgement, Soak, Verdict, judge, judge_file};

const ROUND: u64 = 10_000;

impl Script {
    fn round(&mut self, number: u64) -> &mut Script {
        self.at((number - 1) * ROUND).event(Event::RoundStarted { round: number as u32 }).event(Event::WorkloadStarted)
    }

    /// Writes and reads three keys from the revision `first` on. The read-back has the first `kept` of them, and `others`.
    fn keys(&mut self, first: i64, kept: usize, others: &[(&str, &str, i64)]) -> &mut Script {
        let values = [0, 1, 2].map(|index| format!("v{}", first + index));
        let kvs: Vec<_> =
            ["a", "b", "c"].into_iter().zip(&values).zip(first..).map(|((k, v), at)| (k, &**v, at)).collect();
        for (count, &(key, value, revision)) in (1..).zip(&kvs) {
            self.put(key, value, revision).list(revision, &kvs[..count]);
        }
        self.read_back(first + 9, &[&kvs[..kept], others].concat())
    }
}

fn judge_with(history: &History, judge_round: impl Fn(&History) -> Judgement) -> (History, Judgement) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::create(file.path(), &history.header).unwrap();
    history.records.iter().for_each(|record| writer.append(record).unwrap());
    writer.flush().unwrap();
    judge_file(file.path(), |round| judge_round(round)).unwrap()
}

fn soak(script: &Script) -> Judgement {
    judge_with(&script.history(), judge).1
}

fn first_round() -> Script {
    let mut script = Script::workload();
    script.keys(2, 3, &[]);
    script
}

#[test]
fn a_history_of_one_round_is_judged_as_it_is() {
    let history = first_round().history();
    assert_eq!(judge_with(&history, judge), (history.clone(), judge(&history)));
}

#[test]
fn a_soak_that_passes_shows_its_last_round_with_the_worst_measures_and_caveats_of_all() {
    let measure = |seconds| Event::Measure { name: "failover".to_owned(), seconds, open: false };
    let mut script = first_round();
    script.event(measure(2.0)).event(Event::Caveat { how: "only in the first".to_owned() });
    script.round(2).keys(20, 3, &[]).event(measure(3.0)).round(3).keys(40, 3, &[]).event(measure(1.0));
    let (shown, judgement) = judge_with(&script.history(), judge);
    assert_eq!((judgement.verdict, judgement.reason.as_deref()), (Verdict::Pass, Some("only in the first")));
    assert_eq!(judgement.soak, Some(Soak { rounds: 3, failed: 0, calls: 21, shown: 3 }));
    assert_eq!((shown.start(), judgement.measures["failover"]), (2 * ROUND * 1000, 3.0));
}

#[test]
fn a_write_that_any_round_loses_fails_the_soak() {
    for bad in 1..=3 {
        let kept = |round| if round == bad { 2 } else { 3 };
        let mut script = Script::workload();
        script.keys(2, kept(1), &[]).round(2).keys(20, kept(2), &[]).round(3).keys(40, kept(3), &[]);
        let judgement = soak(&script);
        assert_eq!((judgement.verdict, check(&judgement, "durability").verdict), (Verdict::Fail, Verdict::Fail));
        assert_eq!(judgement.soak, Some(Soak { rounds: 3, failed: 1, calls: 21, shown: bad }));
    }
}

#[test]
fn a_round_that_is_cut_short_or_has_too_little_evidence_keeps_the_soak_from_passing() {
    assert_eq!(judge_with(&first_round().round(2).unfinished_history(), judge).1.verdict, Verdict::Inconclusive);
    assert_eq!(soak(first_round().round(2).round(3).keys(40, 3, &[])).verdict, Verdict::Inconclusive);
    let failed_too = soak(first_round().round(2).round(3).keys(40, 2, &[]));
    assert_eq!((failed_too.verdict, failed_too.also_inconclusive), (Verdict::Fail, true));
}

#[test]
fn only_a_recent_write_of_unknown_outcome_may_take_effect_in_a_later_round() {
    let verdict = |round, late| {
        let mut script = Script::workload();
        script.unknown(put("z", "late", 0)).keys(2, 3, &[]).round(2).keys(20, 3, &[]);
        soak(script.round(round).keys(40, 3, &[("z", late, 45)])).verdict
    };
    assert_eq!(
        [verdict(3, "late"), verdict(40, "late"), verdict(3, "v2")],
        [Verdict::Pass, Verdict::Fail, Verdict::Fail]
    );
}

#[test]
fn a_write_that_never_returned_may_take_effect_in_the_next_round() {
    let mut script = Script::workload();
    script.event(Event::Invoke {
        call: 99,
        client: 1,
        member: "etcd-0".into(),
        request: Request::Op(put("z", "late", 0)),
    });
    assert_eq!(soak(script.keys(2, 3, &[]).round(2).keys(20, 3, &[("z", "late", 25)])).verdict, Verdict::Pass);
}

#[test]
fn a_write_that_timed_out_in_an_earlier_round_is_no_part_of_the_latency() {
    let mut script = Script::workload();
    script.call(Request::Op(put("z", "late", 0)), 2000, Outcome::Unknown { error: "timed out".to_owned() });
    script.keys(2, 3, &[]).round(2).list(19, &[]).at(ROUND + 100).inject(1, "pause", &["etcd-1"]).heal(1);
    assert_eq!(soak(script.keys(20, 3, &[])).measures["latency-p99-before"], 0.001);
}

#[test]
fn a_round_knows_the_cluster_and_the_pods_of_the_round_before() {
    let served = || {
        let mut script = first_round();
        script.event(Event::Pod(pod("etcd-1", "Ready").into())).status(1, 1, 2, 9).round(2);
        script
    };
    let mut other_cluster = served();
    other_cluster.cluster += 1;
    assert_eq!(failed(&soak(other_cluster.keys(20, 3, &[]))), ["cluster-id"]);

    let exit = |after, status: &str| {
        let mut script = served();
        let crashing = Pod { reason: Some(format!("etcd: exit status {status}")), ..pod("etcd-1", "Crashing") };
        script.keys(20, 3, &[]).at(ROUND + after).event(Event::Pod(crashing.into()));
        check(&soak(&script), "no-crash").verdict
    };
    assert_eq!(
        [exit(5000, "1"), exit(5000, "137"), exit(20_000, "137")],
        [Verdict::Fail, Verdict::Inconclusive, Verdict::Fail]
    );
}

#[test]
fn a_budget_applies_to_each_round_unless_it_is_of_the_set_up() {
    let verdict = |name: &str, in_set_up: bool| {
        let measure = Event::Measure { name: name.to_owned(), seconds: 1.0, open: false };
        let mut script = Script::workload();
        script.header.budgets.insert(name.to_owned(), 2.0);
        script.event(Event::StepStarted { step: 0, text: "set up".to_owned(), location: String::new() });
        script.at(10).event(Event::StepEnded { step: 0, outcome: StepOutcome::Done });
        script.at(if in_set_up { 5 } else { 15 }).event(measure);
        soak(script.at(20).keys(2, 3, &[]).round(2).keys(20, 3, &[])).verdict
    };
    assert_eq!([verdict("set-up", true), verdict("failover", false)], [Verdict::Pass, Verdict::Inconclusive]);
}

#[test]
fn a_known_bug_in_one_round_does_not_hide_a_failure_in_a_later_one() {
    let mut script = Script::workload();
    script.keys(2, 2, &[]).round(2).keys(20, 3, &[]).log("etcd-0", Role::Member, "panic: oh").round(3).keys(40, 2, &[]);
    let (_, judgement) = judge_with(&script.history(), |round| {
        let mut judgement = judge(round);
        let losses =
            judgement.checks.iter_mut().filter(|check| check.verdict == Verdict::Fail && check.name != "no-panic");
        losses.for_each(|check| check.known_bug = Some("a link".to_owned()));
        judgement
    });
    assert_eq!(judgement.soak, Some(Soak { rounds: 3, failed: 3, calls: 21, shown: 2 }));
    assert_eq!(failed(&judgement), ["no-panic", "durability", "linearizability"]);
    assert_eq!(check(&judgement, "durability").counterexample.last().unwrap(), "This was in round 1.");
    assert_eq!(check(&judgement, "no-panic").counterexample.last().unwrap(), "This was in round 2.");
}

#[test]
fn several_rounds_are_never_judged_as_one() {
    let judgement = first_round().round(2).keys(20, 3, &[]).judge();
    assert!(judgement.reason.unwrap().contains("malformed"));
}
