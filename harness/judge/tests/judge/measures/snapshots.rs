//! During a snapshot, the workload's only write is a delete of a key that does not exist.

use super::{assert_near, budget_verdict};
use crate::script::*;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass};
use quorate_judge::history::*;
use std::ops::Range;

const SNAPSHOT: Range<u64> = 1000..5000;
const OUTAGES: [&str; 3] = ["write-outage", "owed-outage", "service-outage"];

fn delete_nothing(script: &mut Script, revision: i64) {
    script.op(delete("absent"), revision, OpResult::Delete { deleted: 0 });
}

/// Two clients write every 50 ms for 6 s, one of them through the Service. No write commits while `stopped`.
fn with_snapshot(stopped: Range<u64>) -> Script {
    let mut script = Script::workload();
    script.voters(&[0, 1, 2]).serve(&[0, 1, 2], 1, 2, 6000);
    let mut revision = 1;
    for at in (0..6000).step_by(50) {
        script.at(at);
        for member in ["etcd-0", "service/etcd"] {
            script.member = member;
            if stopped.contains(&at) {
                script.unknown(delete("absent"));
            } else if SNAPSHOT.contains(&at) {
                delete_nothing(&mut script, revision);
            } else {
                revision += 1;
                script.put("a", &revision.to_string(), revision);
            }
            script.op(get("absent"), revision, found(&[], false));
        }
    }
    script.at(SNAPSHOT.start).named_step("snapshot: backup", SNAPSHOT.end, StepOutcome::Done);
    script.at(6000).event(Event::WorkloadStopped);
    script
}

#[test]
fn a_cluster_that_commits_during_a_snapshot_has_no_outage() {
    let mut script = with_snapshot(0..0);
    assert_eq!(failed(&script.judge()), [""; 0]);
    assert_eq!(OUTAGES.map(|name| budget_verdict(&mut script, name, 0.1)), [Pass; 3]);
}

#[test]
fn a_cluster_that_stops_during_a_snapshot_misses_its_budget() {
    let mut script = with_snapshot(2000..4000);
    assert_eq!(OUTAGES.map(|name| budget_verdict(&mut script, name, 1.0)), [Fail; 3]);
    assert_eq!(OUTAGES.map(|name| budget_verdict(&mut script, name, 2.2)), [Pass; 3]);
}

#[test]
fn deletes_do_not_hide_that_a_cluster_over_its_quota_refuses_puts() {
    let outage = |error: &str| {
        let mut script = Script::workload();
        script.put("a", "a1", 2).call(Request::Op(put("a", "a2", 0)), 1, Outcome::Unknown { error: error.to_owned() });
        (50..3000).step_by(50).for_each(|at| delete_nothing(script.at(at), 2));
        script.at(3000).put("a", "a3", 3);
        (3050..9000).step_by(50).for_each(|at| delete_nothing(script.at(at), 3));
        script.at(9000).event(Event::WorkloadStopped).judge()
    };
    assert_near(&outage("etcdserver: mvcc: database space exceeded"), "write-outage", 3.0);
    assert_near(&outage("timed out"), "write-outage", 0.05);
}

#[test]
fn a_delete_of_nothing_is_no_write_for_enough_calls() {
    let mut script = Script::workload();
    (0..1000).step_by(50).for_each(|at| delete_nothing(script.at(at), 1));
    script.read_back(1, &[]);
    assert_eq!(check(&script.judge(), "enough-calls").verdict, Inconclusive);
    script.header.min_write_rate = Some(1.0);
    assert_eq!(check(&script.judge(), "enough-calls").verdict, Fail);
}

#[test]
fn snapshot_outage_counts_only_the_time_during_a_snapshot() {
    let verdict = |stopped| budget_verdict(&mut with_snapshot(stopped), "snapshot-outage", 0.5);
    assert_eq!([0..0, 2000..4000, SNAPSHOT.end..5900].map(verdict), [Pass, Fail, Pass]);
}

#[test]
fn the_time_of_a_snapshot_does_not_lower_the_write_rate() {
    let verdict = |minimum| {
        let mut script = with_snapshot(0..0);
        script.header.min_write_rate = Some(minimum);
        check(&script.judge(), "enough-calls").verdict
    };
    assert_eq!([19.0, 21.0].map(verdict), [Pass, Fail]);
}

#[test]
fn held_writes_are_left_out_of_the_rate_once_and_only_while_the_workload_runs() {
    // There are 40 writes. The workload runs for 6 s, and the snapshot takes 4 s of that.
    for (held, released, rate) in
        [(2000, Some(3000), 20.0), (500, Some(5500), 40.0), (5200, Some(9000), 33.3), (5500, None, 26.7)]
    {
        let verdict = |minimum| {
            let mut script = with_snapshot(0..0);
            script.at(held).event(Event::WritesHeld);
            if let Some(released) = released {
                script.at(released).event(Event::WritesReleased);
            }
            script.header.min_write_rate = Some(minimum);
            check(&script.judge(), "enough-calls").verdict
        };
        assert_eq!([rate - 1.0, rate + 1.0].map(verdict), [Pass, Fail], "held from {held} ms");
    }
}

#[test]
fn held_writes_excuse_no_outage() {
    let mut script = with_snapshot(2000..4000);
    script.at(SNAPSHOT.start).event(Event::WritesHeld).at(SNAPSHOT.end).event(Event::WritesReleased);
    assert_eq!(budget_verdict(&mut script, "write-outage", 1.0), Fail);
}

#[test]
fn a_missed_heal_excuses_only_a_later_outage() {
    let verdict = |missed_at| {
        let mut script = with_snapshot(2000..4000);
        script.at(missed_at).event(Event::MissedHeal { how: "the heal undid nothing".to_owned() });
        budget_verdict(&mut script, "write-outage", 1.0)
    };
    assert_eq!([1000, 5000].map(verdict), [Inconclusive, Fail]);
}
