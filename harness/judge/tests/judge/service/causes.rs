//! The causes in a Service's endpoints, from whole histories.

use super::{SERVICE, two_clients};
use crate::rules::pod;
use crate::script::*;
use quorate_judge::Verdict;
use quorate_judge::history::*;

const ALL: [&str; 3] = ["etcd-0", "etcd-1", "etcd-2"];
const NO_ENDPOINTS: &str = "service-has-no-endpoints";
const KEEPS_UNHEALTHY: &str = "service-keeps-unhealthy-member";

fn endpoints<'s>(script: &'s mut Script, ready: &[&str]) -> &'s mut Script {
    let ready = ready.iter().map(|name| name.to_string()).collect();
    script.event(Event::ServiceEndpoints { service: "etcd".to_owned(), ready })
}

/// Adds three members whose pods are in `state`. Those in `serving` serve for 10 s, and the others stop after 1 s.
fn cluster(mut script: Script, state: &str, serving: &[usize]) -> Script {
    for name in ALL {
        script.event(Event::Pod(pod(name, state).into()));
    }
    script.voters(&[0, 1, 2]).serve(&[0, 1, 2], 1, 2, 0);
    for member in (0..3).filter(|member| !serving.contains(member)) {
        script.at(1000).silent(member);
    }
    script.at(1000).serve(serving, 1, 2, 10_000).at(0);
    script
}

fn fail<'s>(script: &'s mut Script, check: &str) -> &'s mut Script {
    let outcome =
        StepOutcome::Failed { check: check.into(), expected: "more".into(), saw: "less".to_owned(), timed: true };
    script.at(1000).step(9000, outcome)
}

/// Returns the causes about the Service, each as its name and its fix.
fn causes(script: &Script) -> Vec<(String, String)> {
    let judgement = script.judge();
    assert_eq!(judgement.verdict, Verdict::Fail, "{:?}", judgement.reason);
    let about_service = judgement.causes.into_iter().filter(|cause| cause.name.starts_with("service-"));
    about_service.map(|cause| (cause.name, cause.fix)).collect()
}

#[track_caller]
fn assert_cause(script: &Script, name: &str, in_fix: &str) {
    let causes = causes(script);
    assert!(matches!(&causes[..], [(found, fix)] if found == name && fix.contains(in_fix)), "{causes:?}");
}

#[test]
fn an_empty_service_is_blamed_on_its_selector_or_on_the_readiness_probe() {
    for check in ["service", "set-up"] {
        for (state, in_fix) in [("Ready", "`selector`"), ("Running", "readiness probe")] {
            let mut script = cluster(Script::new(), state, &[0, 1, 2]);
            assert_cause(fail(endpoints(&mut script, &[]), check), NO_ENDPOINTS, in_fix);
        }
    }
}

#[test]
fn an_empty_service_is_no_cause_without_a_quorum_or_of_another_failure() {
    let empty =
        |serving: &[usize], check| causes(fail(endpoints(&mut cluster(Script::new(), "Running", serving), &[]), check));
    assert_eq!(empty(&[0], "service"), []);
    assert_eq!(empty(&[0, 1], "set-up"), []);
    assert_eq!(empty(&[0, 1, 2], "quorum"), []);
}

#[test]
fn endpoints_that_were_not_recorded_or_have_only_just_changed_are_no_cause() {
    let mut script = cluster(Script::new(), "Ready", &[0, 1, 2]);
    assert_eq!(causes(fail(&mut script, "service")), []);
    endpoints(script.at(0), &ALL);
    assert_eq!(causes(endpoints(script.at(8500), &[])), []);
}

#[test]
fn the_fix_for_a_listed_member_that_does_not_serve_depends_on_why_it_is_listed() {
    let listed = |fault: &str, state: &str| {
        let mut script = cluster(Script::new(), "Ready", &[0, 1]);
        endpoints(&mut script, &ALL).at(1000).inject(1, fault, &["etcd-2"]);
        fail(script.at(1500).event(Event::Pod(pod("etcd-2", state).into())), "service");
        script
    };
    assert_cause(&listed("partition", "Ready"), KEEPS_UNHEALTHY, "a readiness probe that needs a quorum");
    assert_cause(&listed("partition", "Running"), KEEPS_UNHEALTHY, "without `publishNotReadyAddresses`");
    assert_cause(&listed("stop-node", "Exited"), KEEPS_UNHEALTHY, "No readiness probe shortens this");
    assert_cause(&listed("lose-node", "Ready"), KEEPS_UNHEALTHY, "No readiness probe shortens this");
    assert_eq!(causes(&listed("partition-clients", "Ready")), []);
    assert_eq!(causes(endpoints(listed("partition", "Running").at(3000), &ALL[..2])), []);
}

#[test]
fn a_listed_pod_that_is_no_member_is_blamed_on_the_selector() {
    let mut script = cluster(Script::new(), "Ready", &[0, 1, 2]);
    script.event(Event::Pod(Pod { role: Role::Other, ..pod("backup", "Ready") }.into()));
    assert_cause(fail(endpoints(&mut script, &["backup", "etcd-0"]), "service"), KEEPS_UNHEALTHY, "`selector`");
}

#[test]
fn a_missed_budget_is_blamed_on_the_endpoints_only_while_the_cluster_committed() {
    let missed = |member_outage, budget: &str| {
        let mut script = cluster(two_clients(10_000, member_outage, 2000..7000), "Ready", &[0, 1, 2]);
        script.header.budgets = [(budget.to_owned(), 1.0)].into();
        endpoints(&mut script, &ALL);
        endpoints(script.at(2000), &[]);
        endpoints(script.at(7000), &ALL);
        script
    };
    assert_cause(&missed(0..0, "service-outage"), NO_ENDPOINTS, "`selector`");
    assert_eq!(causes(&missed(2000..6000, "service-outage")), []);
    assert_eq!(causes(&missed(7000..9000, "write-outage")), []);
}

#[test]
fn an_error_from_the_service_explains_only_a_failure_of_the_service() {
    let names = |check| {
        let mut script = cluster(Script::workload(), "Ready", &[0, 1, 2]);
        script.member = SERVICE;
        let error = "x509: certificate is valid for etcd-1.etcd, localhost, not etcd-client.default.svc".to_owned();
        script.at(8000).call(Request::Op(get("a")), 1, Outcome::NotSent { error });
        Vec::from_iter(fail(&mut script, check).judge().causes.into_iter().map(|cause| cause.name))
    };
    assert_eq!([names("service"), names("quorum")], [vec!["certificate-name-mismatch"], vec![]]);
}
