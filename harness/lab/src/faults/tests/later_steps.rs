//! What `heal` does after a later step has ended a fault.

use super::fake::FakeLab;
use super::fake_parts::FakePrograms;
use super::{drain, taint};
use crate::backend::{Backend, ObjectControl};
use crate::faults::fault::{FaultPlan, Start};
use crate::faults::open_fault::OpenFault;
use crate::faults::restart::{Restart, start_api_server};
use crate::faults::stop::Stop;
use crate::faults::withdraw::Withdraw;
use crate::faults::{Fault, Faults, certificate};
use crate::record::{Member, StepError};
use anyhow::Result;
use async_trait::async_trait;
use quorate_judge::history::FaultKind;
use quorate_spec::{Issue, Manifest, Rotation, TlsSecret};
use serde_json::{from_value, json};

fn lab_with_programs() -> FakeLab {
    let mut lab = FakeLab::new();
    lab.programs = Some(FakePrograms::default());
    lab
}

fn member(name: &str) -> Member {
    Member { name: name.to_owned(), ..Member::default() }
}

fn next_step(faults: &mut Faults) -> &mut Faults {
    faults.step += 1;
    faults
}

/// Returns why a failure of the next step would be inconclusive, or `None` if the failure would count.
fn excuse(faults: &Faults) -> Option<String> {
    let failure = StepError::Failed { check: "quorum", expected: "quorum".into(), saw: "none".into(), timed: true };
    match faults.excuse(failure) {
        StepError::Failed { .. } => None,
        StepError::Broke(error) => Some(error.to_string()),
    }
}

/// A kill of these members as on Kubernetes, where it has no undo.
struct KillPods(Vec<Member>);

#[async_trait(?Send)]
impl Fault for KillPods {
    fn kind(&self) -> FaultKind {
        FaultKind::Kill
    }
    async fn plan(&mut self, _: &dyn Backend, _: &Faults) -> Result<FaultPlan> {
        Ok(FaultPlan::new(&self.0, Start::BeforeInjection, Vec::new()))
    }
    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        open.leave_recovery_to_kubernetes(lab);
        Ok(())
    }
    async fn prove(&self, _: &dyn Backend) -> Result<String> {
        Ok("gone".to_owned())
    }
}

#[tokio::test]
async fn a_failure_is_inconclusive_while_a_fault_stays_that_an_empty_heal_may_have_meant() {
    let lab = lab_with_programs();
    let mut faults = Faults::default();
    next_step(&mut faults).run(&lab, drain(&["a"])).await.unwrap();
    next_step(&mut faults).run(&lab, Stop::new("etcd-0")).await.unwrap();
    next_step(&mut faults).run(&lab, Restart::new(&member("etcd-0"), false)).await.unwrap();
    assert_eq!(excuse(&faults), None);

    next_step(&mut faults).heal_last(&lab).await.unwrap();
    assert!(lab.broken.borrow().contains("a is cordoned"));
    let reason = excuse(&faults).unwrap();
    let start = "`heal: last` in step 4 undid nothing, as step 3 had ended the `stop etcd-0` of step 2, so the `drain` \
        of step 1 stayed active.";
    assert!(reason.starts_with(start) && reason.contains("expected quorum; saw none"), "{reason}");

    next_step(&mut faults).run(&lab, taint()).await.unwrap();
    next_step(&mut faults).heal_last(&lab).await.unwrap();
    assert_eq!(excuse(&faults), Some(reason));

    next_step(&mut faults).heal_last(&lab).await.unwrap();
    assert!(lab.broken.borrow().is_empty());
    assert_eq!(excuse(&faults), None);
}

#[tokio::test]
async fn an_empty_heal_excuses_nothing_if_no_older_fault_was_active() {
    let lab = lab_with_programs();
    let mut faults = Faults::default();
    faults.run(&lab, Stop::new("etcd-0")).await.unwrap();
    faults.run(&lab, Restart::new(&member("etcd-0"), false)).await.unwrap();
    faults.heal_last(&lab).await.unwrap();
    faults.run(&lab, drain(&["a"])).await.unwrap();
    assert_eq!(excuse(&faults), None);
}

#[tokio::test]
async fn a_kill_on_kubernetes_is_ended_only_by_a_restart_of_all_its_members() {
    let restarts: [&[&str]; 4] = [&[], &["etcd-0"], &["etcd-0", "etcd-2"], &["etcd-0", "etcd-1"]];
    let mut is_excused = Vec::new();
    for restarted in restarts {
        let lab = lab_with_programs();
        let mut faults = Faults::default();
        faults.run(&lab, drain(&["a"])).await.unwrap();
        faults.run(&lab, KillPods(vec![member("etcd-0"), member("etcd-1")])).await.unwrap();
        for name in restarted {
            faults.run(&lab, Restart::new(&member(name), false)).await.unwrap();
        }
        faults.heal_last(&lab).await.unwrap();
        assert!(lab.broken.borrow().contains("a is cordoned"));
        is_excused.push(excuse(&faults).is_some());
    }
    assert_eq!(is_excused, [false, false, false, true]);
}

#[tokio::test]
async fn an_apiserver_step_ends_a_stop_of_the_api_server() {
    let lab = lab_with_programs();
    let mut faults = Faults::default();
    faults.run(&lab, Stop::new("apiserver")).await.unwrap();
    assert!(faults.keeps_down("apiserver"));
    start_api_server(&lab, &mut faults, &from_value(json!({})).unwrap()).await.unwrap();
    assert!(!faults.keeps_down("apiserver"));

    faults.run(&lab, taint()).await.unwrap();
    faults.heal_all(&lab).await.unwrap();
    assert_eq!(*lab.programs.as_ref().unwrap().changes.lock(), ["stop apiserver", "start apiserver"]);
    assert_eq!(lab.fault_events(), ["injected 1", "proved 1", "healed 1", "injected 2", "proved 2", "healed 2"]);
}

#[tokio::test]
async fn healing_a_withdrawal_leaves_alone_an_object_that_was_created_again() {
    let lab = FakeLab::new();
    let mut faults = Faults::default();
    let object = |name: &str, data: &str| json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": data});
    let originals = vec![object("recreated", "old"), object("missing", "old")];
    lab.objects.apply(&originals).await.unwrap();
    faults.run(&lab, Withdraw::new(&Manifest::Loaded(originals))).await.unwrap();
    assert_eq!(lab.objects.data_of("missing"), None);

    lab.objects.apply(&[object("recreated", "new")]).await.unwrap();
    faults.heal_all(&lab).await.unwrap();
    assert_eq!(lab.objects.data_of("recreated"), Some(json!("new")));
    assert_eq!(lab.objects.data_of("missing"), Some(json!("old")));
}

#[tokio::test]
async fn a_certificates_step_ends_a_fault_on_the_same_secret_and_on_no_other() {
    let lab = FakeLab::new();
    let mut faults = Faults::default();
    let keys = |secret: &str| json!({"secret": secret, "ca": "ca.crt", "certificate": "tls.crt", "key": "tls.key"});
    let secrets: Vec<TlsSecret> = from_value(json!([keys("other"), keys("rotated")])).unwrap();
    certificate::rotate_secrets(&lab, &mut faults, &secrets, &Rotation::default()).await.unwrap();
    let original_of_other = lab.objects.data_of("other");
    for name in ["other", "rotated"] {
        let issue: Issue = from_value(json!({"secret": keys(name)})).unwrap();
        certificate::replace(&lab, &mut faults, &[], &issue).await.unwrap();
    }
    assert_ne!(lab.objects.data_of("other"), original_of_other);

    certificate::rotate_secrets(&lab, &mut faults, &secrets[1..], &Rotation::default()).await.unwrap();
    let rotated = lab.objects.data_of("rotated");
    faults.heal_last(&lab).await.unwrap();
    assert!(excuse(&faults).is_some());
    faults.heal_all(&lab).await.unwrap();
    assert_eq!(lab.objects.data_of("rotated"), rotated);
    assert_eq!(lab.objects.data_of("other"), original_of_other);
    assert_eq!(lab.fault_events(), ["injected 1", "proved 1", "injected 2", "proved 2", "healed 2", "healed 1"]);
}
