//! Steps that stop the whole cluster, and the loss of a node, which nothing heals.

use super::{assert_near, budget_verdict, owed_outage_verdict, pulse};
use crate::script::*;
use quorate_judge::Verdict::{Fail, Pass};
use quorate_judge::history::*;

#[test]
fn a_cluster_that_a_step_stops_is_not_missing_because_of_an_earlier_fault() {
    let is_blamed = |step: &str| {
        let mut script = Script::new();
        script.serve(&[0, 1, 2], 1, 2, 2000).inject(1, "loss", &["etcd-2"]);
        script.serve(&[0, 1, 2], 1, 2, 3000).heal(1).at(4000).named_step(step, 4100, StepOutcome::Done);
        script.silent(0).silent(1).silent(2).at(9000).silent(0).judge().not_recovered.contains_key("rejoined")
    };
    let steps = ["cluster: stop", "cluster: start", "cluster: recreate", "wait: 1s"];
    assert_eq!(steps.map(is_blamed), [false, false, false, true]);
}

#[test]
fn no_service_is_owed_until_the_members_that_a_step_stopped_answer_again() {
    let verdict = |step: &str, back_at: u64| {
        owed_outage_verdict(|script| {
            script.named_step(step, 1100, StepOutcome::Done).silent(0).silent(1).silent(2);
            script.at(back_at).status(0, 0, 2, 9).status(1, 0, 2, 9);
        })
    };
    assert_eq!([verdict("cluster: stop", 12_000), verdict("cluster: recreate", 12_000)], [Pass; 2]);
    assert_eq!([verdict("cluster: stop", 2000), verdict("wait: 1s", 12_000)], [Fail; 2]);
}

#[test]
fn the_replacement_of_a_lost_member_counts_as_a_voter_again() {
    let verdict = |is_replaced: bool| {
        owed_outage_verdict(|script| {
            script.inject(1, "lose-node", &["etcd-0"]).inject(2, "pause", &["etcd-1"]).at(1100).silent(0);
            if is_replaced {
                script.at(2000).status(0, 0, 2, 9);
            }
        })
    };
    assert_eq!([verdict(true), verdict(false)], [Fail, Pass]);
}

#[test]
fn a_lost_node_is_measured_from_its_loss_and_not_charged_with_a_later_fault() {
    let mut script = pulse(12_000, &[1000..1500, 8000..11_000]);
    script.serve(&[0, 1], 1, 2, 12_000).at(0).serve(&[2], 1, 2, 1000).inject(1, "lose-node", &["etcd-2"]);
    script.at(1040).silent(2).at(3000).heal(1).at(5000).serve(&[2], 1, 2, 12_000);
    let judgement = script.at(8000).inject(2, "object-store", &[]).at(11_000).heal(2).judge();
    assert_near(&judgement, "rejoined", 4.0);
    let loss = &judgement.recoveries[0];
    assert_eq!((loss.healed, (loss.phases["write-outage"] * 10.0).round()), (None, 5.0));
}

#[test]
fn a_huge_election_timeout_does_not_overflow() {
    let mut script = Script::new();
    script.event(Event::ElectionTimeout { member: "etcd-0".to_owned(), timeout: Micros::MAX });
    script.serve(&[0, 1, 2], 1, 2, 2000).inject(1, "partition", &["etcd-2"]);
    script.at(2100).named_step("scale: 5", 2200, StepOutcome::Done).at(4000).silent(2).serve(&[0, 1], 1, 2, 9000);
    assert_eq!(budget_verdict(&mut script, "rejoined", 1.0), Fail);
}
