//! The exits of members' containers that no fault or step explains. Some fail `no-crash`, and a pass mentions the others.

use crate::rules::pod;
use crate::script::*;
use quorate_judge::Verdict;
use quorate_judge::history::*;

const STARTS: &str = r#"{"level":"info","msg":"starting an etcd server"}"#;
const FATAL: &str = r#"{"level":"fatal","msg":"failed to purge","error":"input/output error"}"#;
const SIGNALLED: &str = r#"{"level":"info","msg":"received signal; shutting down","signal":"terminated"}"#;
const FAILED: &str = "etcd: exit status 1";
const KILLED: &str = "etcd: exit status 137";
const OUT_OF_MEMORY: &str = "etcd: OOMKilled, exit status 137";

impl Script {
    /// Adds a record of etcd-1's pod.
    fn pod(&mut self, at: u64, state: &str, restarts: u32, reason: Option<&str>) -> &mut Script {
        let reason = reason.map(str::to_owned);
        self.at(at).event(Event::Pod(Pod { restarts, reason, ..pod("etcd-1", state) }.into()))
    }

    /// etcd-1 stops at `at`. A second later its pod is Ready with this many restarts, and it answers.
    fn exit(&mut self, at: u64, restarts: u32) -> &mut Script {
        self.exit_with(at, restarts, FAILED)
    }

    fn exit_with(&mut self, at: u64, restarts: u32, reason: &str) -> &mut Script {
        self.pod(at, "Crashing", restarts - 1, Some(reason)).stops();
        self.pod(at + 500, "Running", restarts, None).pod(at + 1000, "Ready", restarts, None).status(1, 1, 2, 9)
    }

    /// Like `exit`, after a signal.
    fn killed(&mut self, at: u64, restarts: u32) -> &mut Script {
        self.exit_with(at, restarts, KILLED)
    }

    fn fails_probe(&mut self) -> &mut Script {
        let message = "Container etcd failed liveness probe, will be restarted".to_owned();
        self.event(Event::KubeEvent { object: "Pod/etcd-1".into(), reason: "Killing".into(), message })
    }

    /// An expectation that ends at `at`, and says that these pods are stopped and that these members do not serve.
    fn expects(&mut self, at: u64, stopped: &[&str], not_serving: &[&str]) -> &mut Script {
        let [stopped, not_serving] =
            [stopped, not_serving].map(|names| names.iter().map(|name| name.to_string()).collect());
        self.done(at, "expect: {}").at(at).event(Event::ExpectationHeld { stopped, not_serving })
    }

    fn stops(&mut self) -> &mut Script {
        self.silent(1).event(Event::StoppedListening { member: "etcd-1".to_owned() })
    }

    fn done(&mut self, at: u64, text: &str) -> &mut Script {
        self.at(at).named_step(text, at + 100, StepOutcome::Done)
    }

    /// Returns the caveat of the pass, or an empty string.
    fn caveat(&self) -> String {
        let judgement = self.judge();
        assert_eq!(judgement.verdict, Verdict::Pass, "{:?}", judgement.reason);
        judgement.reason.unwrap_or_default()
    }

    fn has_crash(&self) -> bool {
        self.judge().reason.is_some_and(|reason| reason.contains("etcd-1 exited"))
    }

    fn no_crash(&self) -> Verdict {
        check(&self.judge(), "no-crash").verdict
    }
}

/// Three members, whose set-up ends at 5 s.
fn running() -> Script {
    let mut script = Script::new();
    script.named_step("set up: {members: 3}", 5000, StepOutcome::Done).pod(100, "Pending", 0, None);
    script.pod(4000, "Ready", 0, None).voters(&[0, 1, 2]).serve(&[0, 1, 2], 1, 2, 5000);
    script
}

#[test]
fn the_first_panic_of_a_pod_that_is_not_a_member_is_a_caveat() {
    let caveat = |source: &str, line: &str| {
        let mut script = running();
        script.event(Event::Pod(Pod { role: Role::Other, ..pod("operator", "Ready") }.into()));
        script.at(6000).log(source, Role::Other, line).at(7000).log(source, Role::Other, line).caveat()
    };
    for line in ["panic: runtime error: invalid memory address", "thread 'main' (1) panicked at src/main.rs:2:5:"] {
        assert!(caveat("operator", line).starts_with("operator panicked at 6.0 s, as "), "{line}");
        assert_eq!(caveat("run", line), "");
    }
    assert!(caveat("operator.manager", r#"{"msg":"Observed a panic"}"#).starts_with("operator.manager panicked"));
    assert_eq!(caveat("operator", "no panic: all is well"), "");
}

#[test]
fn a_member_that_served_fails_the_run_with_its_last_error_although_it_comes_back() {
    let mut script = running();
    assert_eq!((script.no_crash(), script.caveat()), (Verdict::Pass, String::new()));
    script.at(9900).log("etcd-1", Role::Member, FATAL).exit(10_000, 1);
    let first = "no-crash: a container of etcd-1 exited at 10.0 s with no fault to explain it (etcd: exit status 1), after \
        the error `failed to purge: input/output error`";
    let judgement = script.judge();
    assert_eq!((judgement.verdict, judgement.reason.unwrap()), (Verdict::Fail, first.to_owned()));
    assert_eq!(judgement.causes[0].name, "disk-error");
    assert_eq!(script.exit(20_000, 2).judge().reason.unwrap(), format!("{first}, and once more later"));
    assert_eq!(script.exit(30_000, 3).judge().reason.unwrap(), format!("{first}, and 2 more times later"));
}

#[test]
fn a_member_that_had_not_served_or_was_not_ready_is_a_caveat() {
    let new_pod = || {
        let mut script = running();
        script.pod(6000, "Gone", 0, None).silent(1).pod(7000, "Running", 0, None);
        script
    };
    assert!(new_pod().pod(8000, "Ready", 0, None).exit(10_000, 1).caveat().contains("etcd-1 exited at 10.0 s"));
    assert!(new_pod().at(9000).status(1, 1, 2, 9).exit(10_000, 1).caveat().contains("etcd-1 exited at 10.0 s"));
    assert_eq!(new_pod().pod(8000, "Ready", 0, None).status(1, 1, 2, 9).exit(10_000, 1).no_crash(), Verdict::Fail);
}

/// etcd-1 is down from 30 s to 32 s.
fn crashed() -> Script {
    let mut script = running();
    script.pod(30_000, "Crashing", 0, Some(FAILED)).stops().pod(32_000, "Ready", 1, None).status(1, 1, 2, 9);
    script
}

#[test]
fn a_scenario_can_expect_the_member_to_be_stopped_or_not_to_serve() {
    for (stopped, not_serving) in [(&["etcd-1"][..], &[][..]), (&[], &["etcd-1"])] {
        let verdicts = [25_000, 31_000, 34_000].map(|at| crashed().expects(at, stopped, not_serving).no_crash());
        assert_eq!(verdicts, [Verdict::Fail, Verdict::Pass, Verdict::Fail], "{stopped:?}");
    }
    assert_eq!(crashed().expects(31_000, &["etcd-2"], &["etcd-2"]).no_crash(), Verdict::Fail);
    assert_eq!(crashed().at(31_000).event(Event::StayedDown).no_crash(), Verdict::Pass);
}

#[test]
fn expecting_what_a_fault_does_allows_no_crash_during_that_fault() {
    for (kind, members) in [("partition", &["etcd-1"][..]), ("kill", &["etcd-0", "etcd-2"])] {
        let faulty = || {
            let mut script = crashed();
            script.at(29_500).inject(1, kind, members).at(31_500).heal(1);
            script
        };
        assert_eq!(faulty().expects(31_000, &[], &["etcd-1"]).no_crash(), Verdict::Fail, "{kind}");
        assert_eq!(faulty().at(31_000).event(Event::StayedDown).no_crash(), Verdict::Fail, "{kind}");
        assert_eq!(faulty().expects(31_000, &["etcd-1"], &[]).no_crash(), Verdict::Pass, "{kind}");
    }
}

#[test]
fn a_pod_with_a_new_name_inherits_the_open_faults_of_the_pod_that_it_replaces() {
    let verdict = |healed| {
        let mut script = Script::new();
        script.header.lab = "kind".to_owned();
        script.done(0, "wait: 1s").event(Event::Pod(pod("old", "Ready").into())).voters(&[0, 1, 2]);
        script.at(1000).inject(1, "limit-memory", &["old"]).at(healed).heal(1);
        script.at(3000).event(Event::Pod(pod("old", "Gone").into())).pod(4000, "Ready", 0, None).status(1, 1, 2, 9);
        script.exit_with(8000, 1, OUT_OF_MEMORY).no_crash()
    };
    assert_eq!([verdict(2000), verdict(20_000)], [Verdict::Fail, Verdict::Pass]);
}

#[test]
fn the_death_of_a_node_is_no_error_of_etcds_own() {
    assert!(!running().done(10_000, "run: [x]").exit_with(15_000, 1, "etcd: exit status 255").has_crash());
}

#[test]
fn a_history_that_does_not_say_what_an_expectation_allows_is_inconclusive() {
    assert_eq!(crashed().done(31_000, "expect: {quorum: false}").no_crash(), Verdict::Inconclusive);
    assert_eq!(crashed().done(31_000, "expect: {quorum: false}").exit(50_000, 2).no_crash(), Verdict::Fail);
    assert_eq!(crashed().done(34_000, "expect: {quorum: false}").no_crash(), Verdict::Fail);
    assert_eq!(crashed().done(31_000, "put: {value: 'quorum: false'}").no_crash(), Verdict::Fail);
}

#[test]
fn a_fault_explains_only_the_ends_that_it_can_bring_about() {
    let explained = |kind: &str, members: &[&str]| {
        [KILLED, FAILED, OUT_OF_MEMORY].map(|reason| {
            let mut script = running();
            script.at(9500).status(0, 1, 2, 9).at(10_000).inject(1, kind, members).at(20_000).heal(1);
            script.status(1, 1, 2, 9).exit_with(15_000, 1, reason).no_crash() == Verdict::Pass
        })
    };
    for (kind, members) in [
        ("loss", &["etcd-0"][..]),
        ("limit-memory", &["etcd-0"]),
        ("partial-partition", &["etcd-2"]),
        ("partition", &["etcd-1"]),
        ("stall-disk", &["etcd-1"]),
        ("drain", &["etcd-1"]),
        ("stop coredns", &[]),
        ("kill", &["etcd-0", "etcd-2"]),
    ] {
        assert_eq!(explained(kind, members), [true, false, false], "{kind}");
    }
    for kind in ["fill-disk", "disk-errors", "read-only-disk"] {
        assert_eq!(explained(kind, &["etcd-1"]), [true, true, false], "{kind}");
    }
    assert_eq!(explained("limit-memory", &["etcd-1"]), [true; 3]);
}

#[test]
fn the_log_and_the_kubelet_say_how_etcd_ended_if_its_status_is_missing_or_a_scripts() {
    let partitioned = || {
        let mut script = running();
        script.at(10_000).inject(1, "partition", &["etcd-1"]).at(20_000).heal(1).at(14_000);
        script
    };
    let restarted_after = |line| {
        let mut script = partitioned();
        script.log("etcd-1", Role::Member, line).at(14_100).stops().at(14_500).log("etcd-1", Role::Member, STARTS);
        // This error is the next process's.
        script.log("etcd-1", Role::Member, FATAL).pod(15_000, "Ready", 1, None).status(1, 1, 2, 9).no_crash()
    };
    assert_eq!([FATAL, SIGNALLED, "{}"].map(restarted_after), [Verdict::Fail, Verdict::Pass, Verdict::Pass]);
    assert_eq!(partitioned().log("etcd-1", Role::Member, SIGNALLED).exit(15_000, 1).no_crash(), Verdict::Pass);
    assert_eq!(partitioned().fails_probe().exit(15_000, 1).no_crash(), Verdict::Pass);
    let sidecars = "backup: OOMKilled, exit status 137";
    assert_eq!(partitioned().fails_probe().exit_with(15_000, 1, sidecars).no_crash(), Verdict::Pass);
}

#[test]
fn a_fault_explains_why_etcd_cannot_start_unless_it_runs_out_of_memory() {
    let caveat = |reason| {
        let mut script = running();
        script.at(10_000).inject(1, "kill", &["etcd-1"]).pod(10_010, "Crashing", 0, Some(KILLED)).stops().heal(1);
        script.pod(11_000, "Running", 1, None).exit_with(12_000, 2, reason).caveat()
    };
    assert_eq!(caveat(FAILED), "");
    assert!(caveat(OUT_OF_MEMORY).contains("OOMKilled"));
}

#[test]
fn the_users_own_manifest_or_command_explains_a_failed_probe_only_without_a_leader() {
    for step in ["apply: a.yaml", "patch: {}", "run: [x]", "delete: a.yaml"] {
        let verdict = |leader| {
            let mut script = running();
            script
                .done(10_000, step)
                .at(12_000)
                .status(1, leader, 2, 9)
                .at(14_000)
                .fails_probe()
                .killed(15_000, 1)
                .no_crash()
        };
        assert_eq!([verdict(0), verdict(1)], [Verdict::Pass, Verdict::Fail], "{step}");
    }
}

#[test]
fn a_panic_fails_only_its_own_check() {
    let judgement = running().at(9900).log("etcd-1", Role::Member, "panic: oh").exit(10_000, 1).judge();
    assert_eq!(failed(&judgement), ["no-panic"]);
}

#[test]
fn a_crash_during_the_set_up_says_so_even_after_the_manifests_were_applied() {
    let caveat = running().done(0, "apply: etcd.yaml").pod(2000, "Running", 1, None).caveat();
    assert_eq!(caveat, "a container of etcd-1 exited at 2.0 s, during the set-up, with no fault to explain it");
}

#[test]
fn the_error_is_found_although_etcd_had_started_again_before_the_kubelet_reported() {
    let mut script = running();
    script.at(9000).log("etcd-1", Role::Member, FATAL).silent(1).at(9500).log("etcd-1", Role::Member, STARTS);
    script.log("etcd-1", Role::Member, r#"{"level":"error","msg":"no leader yet"}"#);
    assert!(
        script
            .pod(10_000, "Running", 1, None)
            .judge()
            .reason
            .unwrap()
            .ends_with("`failed to purge: input/output error`")
    );
}

#[test]
fn a_sidecars_crash_does_not_quote_etcds_log() {
    let with_logs = || {
        let mut script = running();
        script.serve(&[1], 1, 2, 12_000).at(9000).log("etcd-1.backup", Role::Other, "cannot reach the bucket");
        script.log("etcd-1", Role::Member, r#"{"level":"error","msg":"survived"}"#);
        script
    };
    let named = with_logs().pod(10_000, "Crashing", 0, Some("backup: exit status 3")).caveat();
    assert!(named.ends_with("(backup: exit status 3), after the error `cannot reach the bucket`"), "{named}");
    assert!(with_logs().pod(10_000, "Ready", 1, None).caveat().ends_with("with no fault to explain it"));
}

#[test]
fn restarts_from_before_the_run_and_a_deleted_pod_are_no_crashes_but_a_new_pods_exit_is() {
    assert_eq!(Script::new().done(0, "wait: 1s").pod(100, "Ready", 4, None).pod(200, "Running", 4, None).caveat(), "");
    let mut script = running();
    script.pod(10_000, "Terminating", 1, Some("etcd: exit status 143")).pod(11_000, "Gone", 1, None);
    assert!(!script.pod(12_000, "Pending", 0, None).has_crash());
    assert!(script.exit(13_000, 1).has_crash());
}

#[test]
fn a_fault_that_ends_a_member_explains_its_exits_until_it_is_back() {
    for kind in ["kill", "kill-process", "wipe", "restart", "power-cut", "lose-node"] {
        let mut script = running();
        script.at(10_000).inject(1, kind, &["etcd-1"]).pod(10_010, "Exited", 0, None).silent(1).at(10_100).heal(1);
        assert!(!script.pod(11_000, "Running", 1, None).exit(40_000, 2).has_crash(), "{kind}");
        assert!(script.exit(43_000, 3).has_crash(), "{kind}");
    }
}

#[test]
fn once_the_member_is_back_a_fault_that_is_still_open_explains_only_the_signal_of_its_heal() {
    for (kind, of_signal) in [("drain", Verdict::Fail), ("stop-node", Verdict::Fail), ("corrupt", Verdict::Pass)] {
        let verdict = |at, reason| {
            let mut script = running();
            script.at(10_000).inject(1, kind, &["etcd-1"]).killed(10_100, 1).at(100_000).heal(1);
            script.exit_with(at, 2, reason).no_crash()
        };
        assert_eq!([verdict(13_000, OUT_OF_MEMORY), verdict(99_000, KILLED)], [Verdict::Fail, of_signal], "{kind}");
    }
}

#[test]
fn a_kill_explains_exits_whether_it_closely_follows_the_start_or_is_recorded_after_the_exit() {
    for injected in [4100, 4300] {
        let mut script = running();
        script.pod(3900, "Pending", 0, None).pod(4200, "Exited", 0, None);
        script.at(injected).inject(1, "kill", &["etcd-1"]).heal(1);
        assert!(!script.pod(6000, "Running", 1, None).exit(7000, 2).has_crash(), "{injected}");
    }
}

#[test]
fn a_kubelet_may_report_late_after_its_node_has_restarted() {
    let reported_at = |at| {
        let mut script = running();
        script.at(10_000).inject(1, "restart-node", &["etcd-1"]).heal(1).at(20_000).status(1, 1, 2, 9);
        script.pod(at, "Running", 1, None).pod(at + 2000, "Ready", 2, None).status(1, 1, 2, 9).has_crash()
    };
    assert_eq!([reported_at(60_000), reported_at(200_000)], [false, true]);
}

#[test]
fn another_fault_explains_an_exit_only_if_it_can_affect_the_member_at_that_time() {
    let is_crash = |kind: &str, members: &[&str], exit_at| {
        let mut script = running();
        script.at(9500).status(0, 1, 2, 9).at(10_000).inject(1, kind, members).at(20_000).heal(1).status(1, 1, 2, 9);
        script.killed(exit_at, 1).has_crash()
    };
    assert!(!is_crash("fill-disk", &["etcd-1"], 15_000));
    assert!(!is_crash("pause", &["etcd-1"], 25_000));
    assert!(!is_crash("stop coredns", &[], 15_000));
    assert!(!is_crash("kill etcd", &[], 10_000));
    assert!(!is_crash("kill", &["etcd-0", "etcd-2"], 15_000), "a liveness probe may need a quorum");
    assert!(!is_crash("stall-disk", &["etcd-0"], 15_000), "the leader holds up every probe");
    assert!(!is_crash(&FaultKind::PartialPartition.to_string(), &["etcd-2"], 15_000));
    assert!(is_crash("stall-disk", &["etcd-2"], 15_000));
    assert!(is_crash("kill", &["etcd-0"], 15_000));
    assert!(is_crash("stop etcd-operator", &[], 15_000));
    assert!(is_crash("move-leader", &["etcd-1"], 15_000));
    assert!(is_crash("pause", &["etcd-1"], 7000));
    assert!(is_crash("pause", &["etcd-1"], 40_000));
}

#[test]
fn a_step_that_stops_members_explains_one_exit() {
    let steps =
        ["upgrade: 3.6.0", "restore: backup", "cluster: stop", "cluster: recreate", "cluster: delete", "run: [x]"];
    for step in steps {
        let mut script = running();
        assert!(!script.done(10_000, step).killed(15_000, 1).has_crash(), "{step}");
        assert!(script.killed(18_000, 2).has_crash(), "{step}");
    }
    for step in ["wait: 1s", "exec: {}", "scale: 5", "snapshot: backup", "cluster: start"] {
        assert!(running().done(10_000, step).killed(15_000, 1).has_crash(), "{step}");
    }
}

#[test]
fn a_removed_member_is_meant_to_exit_unless_it_was_removed_for_crashing() {
    let is_crash = |step: &str, removed_at| {
        running().done(10_000, step).pod(20_000, "Exited", 0, None).at(removed_at).voters(&[0, 2]).has_crash()
    };
    assert_eq!(
        [is_crash("scale: 2", 21_000), is_crash("wait: 1s", 19_000), is_crash("wait: 1s", 21_000)],
        [false, false, true]
    );

    let removed =
        r#"{"level":"warn","msg":"server error","error":"the member has been permanently removed from the cluster"}"#;
    assert!(!running().at(9000).log("etcd-1", Role::Member, removed).exit(10_000, 1).has_crash());
    assert!(running().at(9000).voters(&[0, 2]).at(12_000).voters(&[0, 1, 2]).exit(20_000, 1).has_crash());
}

#[test]
fn a_fault_explains_a_failed_probe_for_as_long_as_the_member_has_no_leader() {
    for (kind, members) in [("kill", &["etcd-0", "etcd-2"][..]), ("partition", &["etcd-1"])] {
        let is_crash = |leader| {
            let mut script = running();
            script.at(10_000).inject(1, kind, members).heal(1).at(13_000).status(1, leader, 2, 9);
            script.killed(45_000, 1).has_crash()
        };
        assert_eq!([is_crash(0), is_crash(1)], [false, true], "{kind}");
    }
}

#[test]
fn a_step_explains_neither_running_out_of_memory_nor_an_error_of_etcds_own() {
    for step in ["apply: a.yaml", "run: [x]", "upgrade: 3.6.0", "certificates: {}", "cluster: stop"] {
        let judgement = running().done(10_000, step).exit_with(15_000, 1, OUT_OF_MEMORY).judge();
        assert_eq!((failed(&judgement), &*judgement.causes[0].name), (vec!["no-crash"], "out-of-memory"), "{step}");
        assert_eq!(running().done(10_000, step).exit(15_000, 1).no_crash(), Verdict::Fail, "{step}");
    }
}

#[test]
fn a_sidecars_crash_does_not_fail_although_etcd_has_just_missed_a_poll() {
    let mut script = running();
    script.at(9000).silent(1).at(9600).status(1, 1, 2, 9).pod(10_000, "Crashing", 0, Some("backup: exit status 3"));
    assert!(script.at(10_500).status(1, 1, 2, 9).caveat().contains("etcd-1 exited"));
}

#[test]
fn growing_from_one_voter_explains_a_failed_probe() {
    assert!(!running().voters(&[1]).done(10_000, "scale: 3").killed(15_000, 1).has_crash());
}

#[test]
fn a_fault_from_before_a_member_was_created_does_not_explain_its_crash() {
    let mut script = Script::new();
    script.done(0, "wait: 1s").at(10_000).inject(1, "stop coredns", &[]).at(20_000).heal(1);
    script.pod(200_000, "Ready", 0, None).status(1, 1, 2, 9);
    assert_eq!(script.killed(210_000, 1).no_crash(), Verdict::Fail);
}

#[test]
fn a_member_that_hangs_with_its_port_closed_until_it_is_killed_has_crashed() {
    let mut script = running();
    script.at(10_000).stops().pod(40_000, "Crashing", 0, Some("etcd: exit status 137"));
    assert_eq!(script.pod(43_000, "Ready", 1, None).status(1, 1, 2, 9).no_crash(), Verdict::Fail);
}
