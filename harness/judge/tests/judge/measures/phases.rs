//! The phases of a recovery count only the time in which something was really missing.

use super::{assert_near, pulse};
use crate::script::*;
use quorate_judge::history::*;
use std::slice::from_ref;

/// The leader's node is drained at 2 s. The leader closes its client port at 3 s, leads on, and hands over at 10 s.
/// Its successor shows at 10.26 s, the node is healed at 12 s, and the member is back at 15 s.
fn drain_leader(script: &mut Script, kind: &str) {
    script.at(0).serve(&[0], 1, 2, 2000).inject(1, kind, &["etcd-0"]).at(3000).silent(0);
    script.at(0).serve(&[1, 2], 1, 2, 10_000).at(10_260).serve(&[1, 2], 2, 3, 18_000);
    script.at(12_000).heal(1).at(15_000).serve(&[0], 2, 3, 18_000);
}

#[test]
fn a_leader_that_commits_behind_a_closed_port_still_leads() {
    for kind in ["drain", "restart", "stop-node", "kill"] {
        let mut script = pulse(18_000, from_ref(&(10_000..10_240)));
        drain_leader(&mut script, kind);
        let judgement = script.judge();
        assert_near(&judgement, "new-leader", 0.26);
        assert_near(&judgement, "rejoined", 3.0);
    }
}

#[test]
fn a_handover_that_holds_up_no_write_takes_no_time() {
    let mut script = pulse(18_000, &[]);
    drain_leader(&mut script, "drain");
    assert_near(&script.judge(), "new-leader", 0.04);
}

#[test]
fn with_no_workload_the_log_or_the_followers_show_how_long_the_leader_led() {
    let mut script = Script::new();
    drain_leader(&mut script, "drain");
    assert_near(&script.judge(), "new-leader", 2.26);
    script.at(10_000).log("etcd-0", Role::Member, "1 [term 2] starts to transfer leadership to 2");
    assert_near(&script.judge(), "new-leader", 0.26);
}

#[test]
fn writes_under_the_successor_do_not_shorten_an_election_that_is_polled_late() {
    let mut script = pulse(6000, from_ref(&(2000..3200)));
    script.serve(&[0, 1, 2], 1, 2, 2000).inject(1, "kill", &["etcd-0"]).at(2040).silent(0);
    script.at(4600).serve(&[1, 2], 2, 3, 6000);
    assert_near(&script.judge(), "new-leader", 2.6);
}

#[test]
fn a_silent_leader_that_commits_to_the_end_needs_no_successor() {
    let mut script = pulse(6000, &[]);
    script.serve(&[0], 1, 2, 2000).inject(1, "drain", &["etcd-0"]).at(3000).silent(0).at(0).serve(&[1, 2], 1, 2, 6000);
    let judgement = script.judge();
    assert!(!judgement.measures.contains_key("new-leader") && !judgement.not_recovered.contains_key("new-leader"));
}

#[test]
fn an_election_is_followed_past_the_next_fault_and_one_that_never_ends_has_a_lower_bound() {
    let mut script = Script::new();
    script.serve(&[0, 1, 2], 1, 2, 2000).inject(1, "kill", &["etcd-0"]).at(2040).silent(0).heal(1);
    script.at(2500).inject(2, "taint", &[]).at(3000).serve(&[1, 2], 0, 2, 9000);
    assert_eq!(script.judge().not_recovered["new-leader"], 7.0);
    assert_near(&script.at(9500).serve(&[1, 2], 2, 3, 11_000).judge(), "new-leader", 7.5);
}

#[test]
fn a_member_that_serves_on_after_its_fault_is_not_yet_missing() {
    for healed in [2010, 20_000] {
        let mut script = Script::new();
        script.serve(&[0, 1], 1, 2, 20_000).at(2000).inject(1, "restart", &["etcd-2"]).at(healed).heal(1);
        script.at(0).serve(&[2], 1, 2, 9000).silent(2).at(12_000).serve(&[2], 1, 2, 20_000);
        let judgement = script.judge();
        assert_near(&judgement, "rejoined", 3.0);
        assert_near(&judgement, "full-redundancy", 3.0);
    }
}

#[test]
fn a_member_has_rejoined_only_once_it_stays() {
    let mut script = Script::new();
    script.serve(&[0, 1], 1, 2, 12_000).at(0).serve(&[2], 1, 2, 2000).inject(1, "kill", &["etcd-2"]).heal(1);
    script.at(2040).silent(2).at(4000).status(2, 1, 2, 9).at(4040).silent(2).at(5500).serve(&[2], 1, 2, 12_000);
    assert_near(&script.judge(), "rejoined", 3.5);
}

#[test]
fn a_fault_before_the_set_up_does_not_hide_the_measures_of_later_faults() {
    let mut script = Script::new();
    script.inject(1, "taint", &[]).at(1000).serve(&[0, 1, 2], 1, 2, 2000).inject(2, "kill", &["etcd-0"]);
    script.at(2040).silent(0).at(3200).serve(&[1, 2], 2, 3, 5000);
    assert_near(&script.judge(), "new-leader", 1.2);
}

#[test]
fn a_member_that_stops_again_by_itself_was_not_back() {
    let rejoined = |stopped: &str, step: &str| {
        let mut script = Script::new();
        script.at(0).serve(&[0, 1], 1, 2, 20_000).at(0).serve(&[2], 1, 2, 2000);
        script.at(2000).inject(1, "kill", &["etcd-2"]).heal(1).at(2040).silent(2).at(4000).serve(&[2], 1, 2, 9000);
        script.at(8000).event(Event::StepStarted { step: 2, text: step.to_owned(), location: String::new() });
        script.at(9000).event(Event::StoppedListening { member: stopped.to_owned() }).silent(2);
        script.at(12_000).serve(&[2], 1, 2, 20_000);
        script.judge()
    };
    assert_near(&rejoined("etcd-2", "wait: 9s"), "rejoined", 10.0);
    assert_near(&rejoined("etcd-2", "wait: 9s"), "full-redundancy", 10.0);
    assert_near(&rejoined("etcd-1", "wait: 9s"), "rejoined", 2.0);
    assert_near(&rejoined("etcd-2", "release: current"), "rejoined", 2.0);
}
