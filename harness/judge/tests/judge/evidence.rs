//! Which parts of a history count as evidence for a cause, and which are too old to count.

use crate::data::three_keys;
use crate::rules::{NO_REVERSE_ZONES, REJECTED, pod, probe};
use crate::script::*;
use quorate_judge::history::*;

fn causes(script: &Script) -> Vec<String> {
    script.judge().causes.into_iter().map(|cause| cause.name).collect()
}

#[test]
fn the_cause_of_missing_reverse_zones_names_the_peer_and_the_corefile_line() {
    let mut script = Script::new();
    script.event(Event::Corefile { text: NO_REVERSE_ZONES.to_owned(), loaded: true }).serve(&[0, 1, 2], 1, 2, 5000);
    script.inject(1, "kill", &["etcd-2"]).silent(2).serve(&[0, 1], 1, 2, 35_000).at(34_000).log(
        "etcd-0",
        Role::Member,
        REJECTED,
    );
    script.at(5000).fail(35_000, "2").event(Event::Dns(Box::new(probe(
        "PTR",
        "10.244.131.5",
        Some("etcd-2"),
        "NXDOMAIN",
        &[],
    ))));
    let causes = script.judge().causes;
    assert_eq!(causes.len(), 1, "{causes:?}");
    assert_eq!(
        causes[0].evidence,
        "etcd-0 rejected etcd-2 (10.244.131.5): its certificate has only wildcard names, and that address has no PTR \
         record. The Corefile's `kubernetes` block does not list `in-addr.arpa`."
    );
    assert_eq!(causes[0].fix, "kubernetes cluster.local in-addr.arpa ip6.arpa { ... }");
}

#[test]
fn noise_from_before_the_cluster_was_healthy_is_not_blamed() {
    let mut script = Script::new();
    script.log("etcd-0", Role::Member, REJECTED).log("etcd-1", Role::Member, "request cluster ID mismatch");
    script.at(2000).serve(&[0, 1, 2], 1, 2, 4000).inject(1, "kill", &["etcd-0", "etcd-1"]).silent(0).silent(1);
    assert_eq!(causes(script.serve(&[2], 0, 2, 9000).at(4000).fail(9000, "none")), ["majority-down"]);
}

#[test]
fn a_refused_tls_probe_counts_only_if_it_had_a_valid_certificate() {
    let with = |identity: &str| {
        let [member, port, identity, refusal] = ["etcd-0", "client", identity, "unknown-ca"].map(str::to_owned);
        let mut script = Script::new();
        script.serve(&[0, 1, 2], 1, 2, 2000).event(Event::Tls(Box::new(TlsProbe {
            member,
            port,
            identity,
            refusal: Some(refusal),
        })));
        script.log("etcd-0", Role::Member, "rejected connection: x509: certificate signed by unknown authority");
        causes(script.fail(2100, "something else"))
    };
    assert_eq!(with("client"), ["untrusted-ca"]);
    assert!(with("stranger").is_empty());
}

#[test]
fn an_old_error_counts_only_from_a_program_that_is_still_down() {
    let with = |state| {
        let mut script = Script::new();
        script
            .log("etcd-2", Role::Member, "member 3 has already been bootstrapped")
            .event(Event::Pod(Box::new(pod("etcd-2", state))));
        causes(script.serve(&[0, 1], 1, 2, 60_000).at(55_000).fail(60_000, "2"))
    };
    assert_eq!(with("Crashing"), ["member-lost-data"]);
    assert!(with("Ready").is_empty());
}

#[test]
fn a_cluster_that_came_back_empty_is_named_with_or_without_a_new_id() {
    for cluster in [0xc1, 0xc2] {
        let mut script = three_keys();
        script.status(0, 1, 2, 4).at(500).silent(0).at(1000).cluster = cluster;
        assert_eq!(causes(script.status(0, 1, 2, 1).read_back(1, &[])), ["cluster-rebuilt-empty"]);
    }
}

#[test]
fn a_restore_after_the_failure_is_not_a_rebuilt_cluster() {
    let mut script = Script::new();
    script.status(0, 1, 2, 4).event(Event::Snapshot { name: "s".to_owned(), revision: 4 });
    script.at(500).status(0, 1, 2, 9).fail(1000, "2").at(2000).event(Event::Restore { snapshot: "s".to_owned() });
    assert!(causes(script.at(3000).status(0, 1, 2, 4)).is_empty());
}

#[test]
fn a_deposed_leader_with_an_old_revision_is_not_a_rebuilt_cluster() {
    let mut script = Script::new();
    script.status(0, 1, 2, 4).at(500).silent(0).at(1000).status(1, 2, 3, 9).at(2000).status(0, 1, 2, 4);
    assert!(!causes(script.fail(3000, "2")).iter().any(|cause| cause == "cluster-rebuilt-empty"));
}

#[test]
fn an_exceeded_budget_is_explained_by_the_worst_of_its_outage() {
    let mut script = Script::new();
    script.header.budgets = [("new-leader".to_owned(), 2.0)].into();
    script.serve(&[0, 1, 2], 1, 2, 1000).inject(1, "kill", &["etcd-0", "etcd-1"]).at(1040).silent(0).silent(1);
    script.serve(&[2], 0, 2, 5000).heal(1).at(5200).serve(&[0, 1], 0, 2, 5200).at(6000).serve(&[0, 1, 2], 3, 3, 8000);
    assert_eq!(causes(&script), ["majority-down"]);
}

#[test]
fn a_panic_from_polling_a_removed_member_is_excused_only_just_after_its_removal() {
    let verdict = |removed: &str, then: u64| {
        let mut script = Script::new();
        script.log(removed, Role::Member, r#"{"msg":"removed member"}"#).at(then);
        check(
            &script.log("etcd-0", Role::Member, "panic: failed to find local ID in cluster members").judge(),
            "no-panic",
        )
        .verdict
    };
    use quorate_judge::Verdict::{Fail, Pass};
    assert_eq!([verdict("etcd-0", 5), verdict("etcd-0", 5000), verdict("etcd-1", 5)], [Pass, Fail, Fail]);
}

#[test]
fn a_second_panic_is_mentioned_but_a_second_line_of_the_first_is_not() {
    let mention = |source: &str, at: u64| {
        let mut script = Script::new();
        script.log("etcd-0", Role::Member, "panic: first").at(at).log(source, Role::Member, "[signal SIGSEGV");
        check(&script.judge(), "no-panic").counterexample.get(2).cloned()
    };
    assert_eq!(mention("etcd-0", 100), None);
    assert_eq!(mention("etcd-1", 100).unwrap(), "A second panic came at 0.1 s, in etcd-1.log.");
    assert_eq!(mention("etcd-0", 3000).unwrap(), "A second panic came at 3.0 s, in etcd-0.log.");
}

/// Three members serve for 2 s, each in a pod of its own.
fn three_members() -> Script {
    let mut script = Script::new();
    for name in ["etcd-0", "etcd-1", "etcd-2"] {
        script.event(Event::Pod(Box::new(Pod { node: Some(format!("node-of-{name}")), ..pod(name, "Ready") })));
    }
    script.serve(&[0, 1, 2], 1, 2, 2000);
    script
}

#[test]
fn the_symptoms_of_a_healed_fault_explain_no_later_failure() {
    for (kind, line, cause) in
        [("stall-disk", "slow fdatasync", "slow-disk"), ("fill-disk", "no space left on device", "disk-full")]
    {
        let mut script = three_members();
        script.inject(1, kind, &["etcd-2"]).log("etcd-2", Role::Member, line);
        script.serve(&[0, 1, 2], 1, 2, 6000).at(5000).fail(6000, "2");
        assert_eq!(causes(&script), [cause]);
        assert_eq!(causes(script.at(3000).heal(1)), [""; 0]);
    }
}

#[test]
fn a_missed_budget_is_explained_by_its_whole_period_although_an_election_ended_it() {
    let mut script = three_members();
    script.header.budgets.insert("without-state".to_owned(), 2.0);
    script.inject(1, "stall-disk", &["etcd-0", "etcd-1", "etcd-2"]).serve(&[0, 1, 2], 1, 2, 5000);
    script.log("etcd-2", Role::Member, "slow fdatasync").serve(&[0, 1, 2], 0, 3, 8000).heal(1);
    script.serve(&[0, 1, 2], 2, 3, 9500).step(9500, StepOutcome::Done);
    script.event(Event::Measure { name: "without-state".to_owned(), seconds: 7.5, open: false });
    assert_eq!(causes(&script), ["slow-disk"]);
}

#[test]
fn a_drain_from_which_its_member_recovered_is_not_blamed() {
    let mut script = three_members();
    script.inject(1, "kill", &["etcd-2"]).at(2100).silent(2).serve(&[0, 1], 1, 2, 2100);
    script.at(3000).inject(2, "drain", &["etcd-0"]).silent(0).at(4000).heal(2).at(4100).serve(&[0, 1], 1, 3, 8000);
    script.inject(3, "drain", &["etcd-1"]).silent(1).serve(&[0], 0, 3, 10_000).at(8000).fail(10_000, "none");
    let evidence = &script.judge().causes[0].evidence;
    assert!(evidence.starts_with("Drains evicted etcd-1 before"), "{evidence}");
}

#[test]
fn drains_that_are_still_open_are_not_blamed_once_the_cluster_has_recovered() {
    let mut script = three_members();
    for (fault, member, at) in [(1, "etcd-1", 2000), (2, "etcd-2", 5000)] {
        let evidence = EvictedPods(vec![member.to_owned()]).to_string();
        script.at(at).inject(fault, "drain", &[member]).event(Event::FaultProof { fault, effective: true, evidence });
        script.at(at + 100).silent(fault as usize).at(at + 1000).serve(&[0, 1, 2], 1, 2, at + 3000);
    }
    script.inject(3, "pause", &["etcd-0", "etcd-1"]).at(8100).silent(0).silent(1).serve(&[2], 0, 2, 12_000);
    assert_eq!(causes(script.at(8100).fail(12_000, "none")), ["majority-down"]);
}

#[test]
fn only_a_target_without_a_disruption_budget_is_told_to_add_one() {
    let fix = |names: Option<Vec<String>>| {
        let mut script = three_members();
        names.into_iter().for_each(|names| _ = script.event(Event::DisruptionBudgets { names }));
        script.inject(1, "drain", &["etcd-0", "etcd-1"]).at(2100).silent(0).silent(1).serve(&[2], 0, 2, 5000);
        script.at(2100).fail(5000, "none").judge().causes.remove(0).fix
    };
    assert!(fix(Some(Vec::new())).starts_with("Add a PodDisruptionBudget"));
    assert!(fix(Some(Vec::new())).contains("`podManagementPolicy: Parallel`"));
    assert!(fix(Some(vec!["etcd-budget".to_owned()])).starts_with("Give etcd-budget"));
    assert!(fix(None).starts_with("Check that"));
}

#[test]
fn a_drain_whose_eviction_was_refused_is_not_blamed() {
    let mut script = three_members();
    script.inject(1, "kill", &["etcd-0", "etcd-1"]).at(2100).silent(0).silent(1).inject(2, "drain", &["etcd-2"]);
    script.event(Event::FaultProof { fault: 2, effective: true, evidence: "evicted []".to_owned() });
    assert_eq!(causes(script.serve(&[2], 0, 2, 5000).at(2100).fail(5000, "none")), ["majority-down"]);
}

#[test]
fn a_members_last_error_is_quoted_unless_a_fault_killed_the_member() {
    let mut script = three_members();
    script.log("etcd-2", Role::Member, r#"{"level":"error","msg":"failed to purge","error":"read-only"}"#);
    script.at(2200).silent(2).event(Event::Pod(Box::new(pod("etcd-2", "Exited"))));
    script.serve(&[0, 1], 1, 2, 60_000).at(55_000).fail(60_000, "2");
    let cause = script.judge().causes.remove(0);
    assert_eq!(cause.name, "member-exited");
    assert_eq!(cause.evidence, "etcd-2 exited by itself. Its last error was `failed to purge: read-only`.");
    assert_eq!(causes(script.at(2100).inject(1, "kill", &["etcd-2"])), [""; 0]);
}

#[test]
fn an_exit_is_quoted_until_the_member_answers_again_although_its_container_runs() {
    let causes_if = |level: &str, state: &str, answers_again: bool| {
        let mut script = three_members();
        script.log(
            "etcd-2",
            Role::Member,
            &format!(r#"{{"level":"{level}","msg":"discovery failed","error":"no peer"}}"#),
        );
        script.at(2200).silent(2).event(Event::Pod(Box::new(pod("etcd-2", "Exited"))));
        script.at(3000).event(Event::Pod(Box::new(pod("etcd-2", state))));
        if answers_again {
            script.at(4000).status(2, 1, 2, 1).at(4100).silent(2);
        }
        let causes = script.serve(&[0, 1], 1, 2, 60_000).at(55_000).fail(60_000, "2").judge().causes;
        Vec::from_iter(
            causes.into_iter().filter(|cause| cause.checks.contains(&"quorum".to_owned())).map(|cause| cause.name),
        )
    };
    for state in ["Running", "Ready"] {
        assert_eq!(causes_if("fatal", state, false), ["member-exited"]);
        assert_eq!(causes_if("fatal", state, true), [""; 0]);
        assert_eq!(causes_if("error", state, false), [""; 0]);
    }
}

#[test]
fn a_budget_is_not_blamed_for_counting_a_member_that_stayed_ready() {
    let fix_if = |state: &str, fault: &str, members: &[&str]| {
        let mut script = three_members();
        script.event(Event::Pod(Box::new(pod("etcd-0", state))));
        script.at(2050).inject(1, fault, members);
        script.at(2100).event(Event::DisruptionBudgets { names: vec!["etcd".to_owned()] });
        script.inject(2, "drain", &["etcd-1"]).at(2200).silent(0).silent(1);
        let causes = script.serve(&[2], 0, 2, 5000).at(2200).fail(5000, "none").judge().causes;
        causes.into_iter().find(|cause| cause.name == "drain-broke-quorum").unwrap().fix
    };
    assert!(fix_if("Ready", "partition", &["etcd-0"]).starts_with("Give the members a readiness probe"));
    assert!(fix_if("Ready", "partition", &["etcd-0", "etcd-1"]).starts_with("Give etcd an integer `minAvailable`"));
    for (state, fault) in [("Running", "partition"), ("Ready", "delay"), ("Ready", "cut-node")] {
        assert!(
            fix_if(state, fault, &["etcd-0"]).starts_with("Give etcd an integer `minAvailable`"),
            "{state}, {fault}"
        );
    }
}

#[test]
fn clusters_that_elect_their_leaders_after_they_are_first_seen_are_separate() {
    let mut script = Script::new();
    for member in 0..3 {
        script.cluster = 0xc1 + member as u64;
        script.at(100).status(member, 0, 1, 1).at(1000).serve(&[member], member as u64 + 1, 2, 8000);
    }
    assert_eq!(causes(script.at(100).fail(8000, "3 clusters")), ["separate-clusters"]);
}

#[test]
fn a_member_that_does_not_serve_at_the_end_has_its_cause() {
    let mut script = three_members();
    script.inject(1, "kill", &["etcd-2"]).silent(2).at(3000).heal(1).at(3200);
    script.log("etcd-2", Role::Member, r#"{"level":"fatal","msg":"discovery failed","error":"walpb: crc mismatch"}"#);
    script.event(Event::Pod(Box::new(pod("etcd-2", "Exited")))).serve(&[0, 1], 1, 2, 60_000);
    let down = DownMember { name: "etcd-2".to_owned(), saw: "it exited".to_owned(), exited: true };
    script.event(Event::FinalMembers(Box::new(FinalMembers { down: vec![down], ..Default::default() })));
    let causes = script.judge().causes;
    assert_eq!(causes.iter().map(|cause| &cause.name).collect::<Vec<_>>(), ["member-data-corrupt"]);
    assert!(causes[0].fix.contains("replace etcd-2 alone"), "{causes:?}");
}

#[test]
fn the_objects_left_behind_are_those_that_the_failed_step_saw() {
    let mut script = Script::new();
    script.event(Event::StepStarted { step: 0, text: "cluster: delete".to_owned(), location: "s.yaml:5".to_owned() });
    script.at(100).event(Event::StepEnded { step: 0, outcome: StepOutcome::Done });
    let saw = ObjectsLeft("Service etcd".to_owned()).to_string();
    script.step(200, StepOutcome::Failed { check: "leftovers".into(), expected: "none".into(), saw, timed: false });
    let cause = script.judge().causes.into_iter().find(|cause| cause.name == "objects-left-behind").unwrap();
    assert_eq!(cause.evidence, "These objects still existed after `cluster: delete`: Service etcd.");
}
