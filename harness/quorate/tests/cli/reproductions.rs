//! `must-fail`, which marks a scenario that reproduces a failure.

use crate::test_dir::TestDir;

#[test]
#[ignore = "slow: runs 10 labs"]
fn calls_commands_and_conditions_on_cluster_state_can_fail() {
    // The check that must fail, a phrase of its failure, and the steps.
    let cases = [
        ("call", "`b` at /a from etcd-0; saw `a`", "get: {key: /a, value: b}"),
        ("call", "saw a reply", "put: {key: /b, value: b, error: denied}"),
        ("call", "saw that the guards do not hold", "txn: {if: [absent: /a]}"),
        ("exec", "status 3", "exec: {command: [sh, -c, exit 3]}"),
        ("exec", "no end within", "exec: {command: [sleep, '60'], within: 500ms}"),
        ("restart", "exit status", "configure: {members: all, flags: [--no-such-flag]}"),
        ("membership", "learner", "promote: etcd-0"),
        (
            "no-panic",
            "invalid database",
            "corrupt: {members: all, file: db}, expect: {pod: {state: Exited}, within: 15s}",
        ),
        (
            "apiserver",
            "saw it ready",
            "apiserver: {}, expect: {apiserver: ready, within: 60s}, expect: {apiserver: unready, for: 1s}",
        ),
        ("apiserver", "saw it ready", "apiserver: {}, expect: {apiserver: unready, for: 500ms}"),
        ("lease", "saw the key /l", "expect: {lease: {name: l, state: gone}}"),
    ];
    let case_lines = cases.iter().enumerate().map(|(index, (check, says, step))| {
        format!("  - {{name: c{index}, set: {{step: [{step}]}}, must-fail: {{check: {check}, says: {says:?}}}}}\n")
    });
    let dir = TestDir::with_docker();
    let set_up = "name: each\nlab: containers\netcd: {members: 1}\nworkload: none\nvalues: {step: []}\n";
    let steps = "steps: [put: {key: /a, value: a}, lease: {name: l, key: /l, ttl: 1m}, $(step)]\n";
    dir.write("each.yaml", format!("{set_up}{steps}cases:\n{}", case_lines.collect::<String>()));
    dir.run("run each.yaml").assert_exit(0, &[&format!("{} passed", cases.len())]);
}

#[test]
fn a_reproduction_is_tried_again_only_if_nothing_failed() {
    let dir = TestDir::with_docker();
    let set_up = "lab: containers\netcd: {members: 1}\nworkload: none\n";
    let must_fail = "must-fail: {check: call, says: saw 7, tries: 2, hit-rate: 1/2}\n";
    dir.write("a.yaml", format!("name: a\n{set_up}{must_fail}steps: [get: {{key: /a, count: 0}}]"));
    dir.write("b.yaml", format!("name: b\n{set_up}{must_fail}steps: [get: {{key: /a, count: 1}}]"));
    dir.run("run .").assert_exit(1, &["FAIL a try 2 of 2", "but it passed", "FAIL b try 1 of 2", "0 passed, 2 failed"]);
    assert_eq!(dir.report_rows()[0]["evidence"], "a/try-2");
    assert!(dir.path("quorate-out/a/history.jsonl").exists());
    dir.run("check quorate-out").assert_exit(1, &["FAIL a try 2 of 2"]);
}

#[test]
fn a_failure_before_the_first_fault_is_not_a_reproduction() {
    let dir = TestDir::with_docker();
    let set_up = "name: a\nlab: containers\netcd: {members: 1}\nworkload: none\n";
    let steps = "steps: [get: {key: greting, value: hello}, kill: all, put: {key: a, value: b}]\n";
    let cases = "cases:
  - {name: any-step, must-fail: {check: call}}
  - {name: last-step, must-fail: {check: call, step: 3}}
  - {name: first-step, must-fail: {check: call, step: 1}}";
    dir.write("a.yaml", format!("{set_up}{steps}{cases}"));
    let phrases = ["before the first fault (step 2)", "outside step 3", "1 passed, 2 failed"];
    dir.run("run a.yaml").assert_exit(1, &phrases);
    dir.run("check quorate-out").assert_exit(1, &phrases);
}
