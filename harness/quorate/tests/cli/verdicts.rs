//! Runs in the `containers` lab that must fail or be inconclusive.

use crate::docker::{docker, owned_by};
use crate::test_dir::{TestDir, finish, send_signal};
use serde_json::Value;

#[test]
fn a_false_expectation_fails_with_status_1_and_check_gives_the_same_verdict() {
    let mut dir = TestDir::with_docker();
    dir.write(
        "false.yaml",
        "name: false\nlab: containers\nsteps:\n  - kill: majority\n  - expect: {quorum: true, within: 2s}\n",
    );
    let phrases =
        ["FAIL false", "false.yaml:5", "expected quorum within 2s", "majority-down", "quorate run false.yaml --seed 7"];
    let finished = dir.run("run false.yaml --seed 7").assert_exit(1, &phrases);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
    assert_eq!(dir.report_rows()[0]["verdict"], "fail");
    assert!(dir.read("quorate-out/junit.xml").contains("<failure"));
    assert!(dir.read("quorate-out/false/logs/etcd-0.log").contains("ready to serve"));
    assert!(dir.read("quorate-out/false/Corefile").contains("in-addr.arpa"));

    dir.disable_docker();
    dir.run("check quorate-out").assert_exit(1, &phrases);
    let history = dir.read("quorate-out/false/history.jsonl");
    dir.write("quorate-out/false/history.jsonl", &history[..history.find("fault-injected").unwrap()]);
    dir.run("check quorate-out").assert_exit(3, &["cut short"]);
    dir.run("check quorate-out/false").assert_exit(3, &["cut short"]);
    dir.write("quorate-out/false/history.jsonl", "{\"other\": 1}\n");
    dir.run("check quorate-out").assert_exit(2, &["history.jsonl"]);
}

#[test]
fn every_expectation_can_fail() {
    // The check that must fail, and the condition.
    let cases = [
        ("quorum", "{quorum: false}"),
        ("healthy-members", "{healthy-members: 2, within: 300ms}"),
        ("same-cluster", "{same-cluster: false}"),
        ("same-data", "{same-data: false}"),
        ("tls", "{tls: {as: stranger, result: accepted}}"),
        ("tls", "{tls: {as: anonymous, result: unknown-ca}}"),
        ("dns", "{dns: {type: AAAA, name: etcd-0.etcd.quorate.svc.cluster.local}}"),
        ("log", "{log: {contains: never logged}, within: 300ms}"),
        ("log", "{log: {matches: 'ready to s.rve', absent: true}}"),
        ("log", "{log: {pod: misspelt, contains: anything, absent: true}}"),
        ("pod", "{pod: {state: Exited}}"),
        ("pod", "{pod: {name: misspelt, state: Gone}}"),
    ];
    let case_lines = cases.iter().enumerate().map(|(index, (check, expect))| {
        format!("  - {{name: c{index}, set: {{steps.0.expect: {expect}}}, must-fail: {{check: {check}}}}}\n")
    });
    let dir = TestDir::with_docker();
    let set_up = "name: each\nlab: containers\netcd: {members: 1, tls: mutual}\nworkload: none\nsteps: [expect: {quorum: true}]\n";
    dir.write("each.yaml", format!("{set_up}cases:\n{}", case_lines.collect::<String>()));
    dir.run("run each.yaml").assert_exit(0, &[&format!("{} passed", cases.len())]);
}

#[test]
#[ignore = "slow: runs four labs"]
fn a_for_condition_a_budget_a_wrong_must_fail_and_a_bad_flag_each_fail() {
    let dir = TestDir::with_docker();
    let set_up = "lab: containers\netcd: {members: 3}\n";
    let no_election = "expect: {log: {contains: became leader, absent: true}, for: 10s}";
    dir.write("a.yaml", format!("name: a\n{set_up}workload: none\nsteps: [kill: leader, {no_election}]"));
    dir.write(
        "b.yaml",
        format!("name: b\n{set_up}budgets: {{write-outage: 500ms}}\nsteps: [pause: all, wait: 1s, heal: all]"),
    );
    dir.write(
        "c.yaml",
        format!("name: c\n{set_up}workload: none\nmust-fail: {{check: tls}}\nsteps: [expect: {{healthy-members: 1}}]"),
    );
    dir.write("d.yaml", "name: d\nlab: containers\netcd: {members: 1, flags: [--no-such-flag]}\nsteps: [wait: 1s]");
    dir.run("run .").assert_exit(
        1,
        &["for 10s, which held for", "write-outage", "etcd-0 end with exit status", "0 passed, 4 failed"],
    );
}

#[test]
fn a_fault_without_effect_is_inconclusive() {
    let dir = TestDir::with_docker();
    dir.write(
        "a.yaml",
        "name: a\nlab: containers\netcd: {members: 1}\nsteps: [corefile: {replace: errors, with: erors}, expect: {quorum: true}]",
    );
    dir.run("run a.yaml").assert_exit(3, &["CoreDNS kept its old Corefile"]);
}

#[test]
fn a_failure_after_a_heal_that_undid_nothing_is_inconclusive_while_an_older_fault_stays() {
    let dir = TestDir::with_docker();
    let set_up = "name: a\nlab: containers\nworkload: none\n";
    let steps = "pause: etcd-0, kill: etcd-1, restart: etcd-1, heal: last, expect: {healthy-members: 5, within: 2s}";
    dir.write("a.yaml", format!("{set_up}etcd: {{members: 5}}\nsteps: [{steps}]"));
    dir.run("run a.yaml").assert_exit(3, &[]);
    let reason = dir.report_rows()[0]["reason"].to_string();
    assert!(reason.contains("undid nothing") && reason.contains("the `pause` of step 1 stayed active"), "{reason}");
}

#[test]
fn a_lab_that_breaks_is_inconclusive_even_where_an_outage_is_expected() {
    let dir = TestDir::with_docker();
    dir.write(
        "a.yaml",
        "name: a\nlab: containers\netcd: {members: 1}\nworkload: none\nsteps: [expect: {quorum: false, within: 60s}]",
    );
    let child = dir.start_until("run a.yaml", "expect:");
    let sandboxes =
        docker(&["ps", "--filter", "name=etcd-0-sandbox", "--format", "{{.ID}} {{.Label \"quorate.owner\"}}"]);
    let our_sandbox = sandboxes.lines().find(|line| line.contains(&format!("/{}/", child.id()))).unwrap();
    docker(&["kill", our_sandbox.split(' ').next().unwrap()]);
    finish(child).assert_exit(3, &["the sandbox of etcd-0 has stopped"]);
}

#[test]
fn a_budget_missed_while_the_harness_is_stalled_is_inconclusive() {
    let dir = TestDir::with_docker();
    let set_up = "name: a\nlab: containers\netcd: {members: 1}\nbudgets: {write-outage: 500ms}\n";
    dir.write("a.yaml", format!("{set_up}steps: [pause: all, wait: 4s, heal: all]"));
    let child = dir.start_until("run a.yaml", "wait: 4s");
    send_signal(&child, "STOP");
    std::thread::sleep(std::time::Duration::from_secs(2));
    send_signal(&child, "CONT");
    finish(child).assert_exit(3, &["its budget is 0.5 s; but"]);
}

/// How closely the outage matches the pause depends on the host. The `accuracy` benchmark measures that.
#[test]
fn write_outage_is_at_least_as_long_as_a_pause() {
    let dir = TestDir::with_docker();
    dir.run("run recovery/lone-member-pause --repeat 2").assert_exit(0, &["median"]);
    let rows = dir.report_rows();
    assert_eq!(rows.len(), 2);
    for row in rows {
        let seconds = |value: &Value| value.as_f64().unwrap();
        let pause = seconds(&row["recoveries"][0]["healed"]) - seconds(&row["recoveries"][0]["injected"]);
        let outage = seconds(&row["measures"]["write-outage"]);
        assert!(pause >= 2.0, "the pause took {pause}");
        let after_set_up = seconds(&row["seconds"]) - seconds(&row["measures"]["set-up"]);
        assert!(outage >= pause - 0.05 && outage < after_set_up, "an outage of {outage} for a pause of {pause}");
    }
}

#[test]
fn durability_is_checked_when_a_cluster_recovers_after_or_down() {
    let dir = TestDir::with_docker();
    let down = "pause: all, expect: {quorum: true, within: 500ms, or-down: true}";
    dir.write("a.yaml", format!("{{name: a, lab: containers, etcd: {{members: 1}}, steps: [{down}, heal: all]}}"));
    dir.run("run a.yaml").assert_exit(0, &[]);
    let checks = dir.report_rows()[0]["checks"].as_array().unwrap().clone();
    assert!(checks.iter().any(|check| check["name"] == "durability" && check["verdict"] == "pass"), "{checks:?}");
}
