//! Runs of several rounds, in the `containers` lab.

use crate::test_dir::TestDir;

#[test]
fn a_soak_repeats_its_steps_on_one_cluster_and_check_gives_the_same_verdict() {
    let mut dir = TestDir::with_docker();
    let set_up = "name: soak\nlab: containers\nsoak: 5s\nbudgets: {set-up: 1m}\n";
    let workload = "workload: {kv: 1, kubernetes: 1, replay: 1, compact: false, progress: false}\n";
    let steps =
        "steps:\n  - kill: follower\n  - heal: all\n  - expect: {healthy-members: 3, same-data: true, within: 30s}\n";
    dir.write("soak.yaml", [set_up, workload, steps].concat());
    dir.run("run soak.yaml").assert_exit(0, &["PASS soak", " rounds)"]);
    let soak = &dir.report_rows()[0]["soak"];
    assert!(soak["rounds"].as_u64().unwrap() >= 2 && soak["shown"] == soak["rounds"], "{soak}");
    assert!(dir.read("quorate-out/soak/timeline.html").contains(&format!("round {}", soak["shown"])));
    dir.disable_docker();
    dir.run("check quorate-out").assert_exit(0, &[&format!("{} calls in {} rounds", soak["calls"], soak["rounds"])]);
}

#[test]
fn a_soak_that_cannot_go_on_is_inconclusive() {
    let dir = TestDir::with_docker();
    let steps = "steps:\n  - configure: {members: follower, flags: [--no-such-flag], await: false}\n  - expect: {healthy-members: 2, within: 10s}\n";
    dir.write("soak.yaml", format!("name: soak\nlab: containers\nsoak: 1h\n{steps}"));
    dir.run("run soak.yaml").assert_exit(3, &["the soak stopped early"]);
}

#[test]
fn a_log_line_of_an_earlier_round_does_not_count() {
    let dir = TestDir::with_docker();
    let steps = "steps: [expect: {log: {contains: ready to serve, since: start}}]";
    dir.write("soak.yaml", format!("name: soak\nlab: containers\nsoak: 1m\n{steps}\n"));
    dir.run("run soak.yaml").assert_exit(1, &["2 rounds, of which 1 failed", "This was in round 2."]);
}
