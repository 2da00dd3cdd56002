//! The driver, against a fake lab.

mod fake;
mod fake_parts;
mod later_steps;

use super::drain::{Drain, roll_nodes};
use super::node_power::StopNodes;
use super::taint::TaintNodes;
use super::{Faults, Targets};
use fake::FakeLab;
use quorate_spec::Shutdown;

fn stop(nodes: &[&str]) -> StopNodes {
    StopNodes::until_healed(FakeLab::targets(nodes)).unwrap()
}

fn drain(nodes: &[&str]) -> Drain {
    Drain::new(FakeLab::targets(nodes), Default::default()).unwrap()
}

fn taint() -> TaintNodes {
    TaintNodes::new(&serde_json::from_str(r#"{"nodes": "workers", "key": "k", "effect": "NoSchedule"}"#).unwrap())
}

#[test]
fn a_fault_cannot_have_no_targets() {
    assert!(Targets::new(&[]).is_err());
}

#[tokio::test]
async fn undos_are_journalled_before_the_injection_and_faults_heal_in_reverse() {
    let lab = FakeLab::new();
    let mut faults = Faults::default();
    faults.run(&lab, drain(&["a"])).await.unwrap();
    faults.run(&lab, stop(&["b"])).await.unwrap();
    assert_eq!(faults.stopped_nodes(), ["b"]);
    faults.heal_all(&lab).await.unwrap();
    assert_eq!(
        *lab.changes.borrow(),
        [
            "journal: uncordon a",
            "cordon a",
            "evict a",
            "journal: start b",
            "stop b",
            "start b",
            "await b",
            "uncordon a"
        ]
    );
    let events = ["injected 1", "proved 1", "proved 1", "injected 2", "proved 2", "healed 2", "healed 1"];
    assert_eq!(lab.fault_events(), events);
}

#[tokio::test]
async fn nothing_changes_if_the_plan_or_the_journal_fails() {
    let lab = FakeLab::new();
    let mut faults = Faults::default();
    assert!(faults.run(&lab, stop(&["a", "control-plane"])).await.is_err());
    lab.failing.replace(Some("journal: start b"));
    assert!(faults.run(&lab, stop(&["a", "b"])).await.is_err());
    assert_eq!(*lab.changes.borrow(), ["journal: start a", "journal: start b"]);
    assert!(lab.fault_events().is_empty());
}

#[tokio::test]
async fn an_injection_that_fails_half_way_has_no_proof_and_can_be_healed() {
    let lab = FakeLab::new();
    let mut faults = Faults::default();
    lab.failing.replace(Some("taint b"));
    assert!(faults.run(&lab, taint()).await.is_err());
    assert!(lab.broken.borrow().contains("a is tainted"));
    faults.heal_all(&lab).await.unwrap();
    assert!(lab.broken.borrow().is_empty());
    assert_eq!(lab.fault_events(), ["injected 1", "not proved 1", "healed 1"]);
}

#[tokio::test]
async fn a_change_that_reports_success_and_does_nothing_has_no_proof() {
    let mut lab = FakeLab::new();
    lab.ignores_changes = true;
    let mut faults = Faults::default();
    assert!(faults.run(&lab, stop(&["a"])).await.is_err());
    assert!(faults.run(&lab, drain(&["a"])).await.is_err());
    assert!(faults.run(&lab, taint()).await.is_err());
    assert_eq!(lab.fault_events().iter().filter(|event| event.starts_with("not proved")).count(), 3);
}

#[tokio::test]
async fn a_heal_that_fails_leaves_the_fault_open_and_can_run_again() {
    let lab = FakeLab::new();
    let mut faults = Faults::default();
    faults.run(&lab, stop(&["a", "b"])).await.unwrap();
    lab.failing.replace(Some("start b"));
    assert!(faults.heal_last(&lab).await.is_err());
    assert_eq!(faults.stopped_nodes(), ["a", "b"]);
    lab.failing.replace(None);
    faults.heal_last(&lab).await.unwrap();
    assert!(lab.broken.borrow().is_empty());
    assert_eq!(lab.fault_events(), ["injected 1", "proved 1", "healed 1"]);
}

#[tokio::test]
async fn a_power_cut_without_disks_is_an_error_and_not_a_kill() {
    let lab = FakeLab::new();
    let cut = StopNodes::and_start(FakeLab::targets(&["a"]), Shutdown::PowerCut).unwrap();
    assert!(matches!(Faults::default().run(&lab, cut).await, Err(crate::record::StepError::Broke(_))));
    assert!(lab.changes.borrow().is_empty());
}

#[tokio::test]
async fn a_restarted_node_counts_as_stopped_until_a_later_step_has_waited_for_it() {
    let lab = FakeLab::new();
    let mut faults = Faults::default();
    faults.run(&lab, StopNodes::and_start(FakeLab::targets(&["a"]), Shutdown::Graceful).unwrap()).await.unwrap();
    assert_eq!(*lab.changes.borrow(), ["journal: start a", "stop a", "start a"]);
    assert_eq!(faults.stopped_nodes(), ["a"]);
    faults.await_nodes(&lab).await.unwrap();
    assert!(faults.stopped_nodes().is_empty());
    assert_eq!(lab.fault_events(), ["injected 1", "proved 1", "healed 1"]);
}

#[tokio::test]
async fn a_rolled_node_is_uncordoned_only_after_its_kubelet_is_back() {
    let lab = FakeLab::new();
    roll_nodes(&lab, &mut Faults::default(), Shutdown::Graceful, Default::default()).await.unwrap();
    assert_eq!(lab.changes.borrow()[2..], ["cordon b", "evict b", "stop b", "start b", "await b", "uncordon b"]);
}

#[tokio::test]
async fn rolling_the_nodes_leaves_a_drained_node_cordoned() {
    let lab = FakeLab::new();
    let mut faults = Faults::default();
    faults.run(&lab, drain(&["b"])).await.unwrap();
    roll_nodes(&lab, &mut faults, Shutdown::Graceful, Default::default()).await.unwrap();
    assert!(lab.broken.borrow().contains("b is cordoned"));
    faults.heal_all(&lab).await.unwrap();
    assert!(lab.broken.borrow().is_empty());
}

#[tokio::test]
async fn the_clean_up_heals_earlier_faults_after_a_later_one_has_failed_to_heal() {
    let lab = FakeLab::new();
    let mut faults = Faults::default();
    faults.run(&lab, drain(&["a"])).await.unwrap();
    faults.run(&lab, stop(&["b"])).await.unwrap();
    lab.failing.replace(Some("start b"));
    assert!(faults.heal_for_reuse(&lab).await.is_err());
    assert_eq!(Vec::from_iter(lab.broken.take()), ["b is stopped"]);
}
