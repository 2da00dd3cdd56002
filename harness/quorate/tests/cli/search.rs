//! `explore` and `shrink`.

use crate::docker::owned_by;
use crate::test_dir::{TestDir, finish, send_signal};
use serde_json::Value;

/// Always fails, because the partitioned follower serves stale reads. It has steps that `shrink` can remove.
const PADDED: &str = "\
name: padded
lab: containers
workload: {kv: 3, reads: serializable-judged-strictly, rate: 50}
steps: [wait: 100ms, partition: follower, wait: 1500ms, heal: all, expect: {recovered: true, within: 30s}]
";

fn count_steps(dir: &TestDir, file: &str) -> usize {
    dir.read(file).lines().filter(|line| line.starts_with("  - ")).count()
}

#[test]
#[ignore = "slow: explores and shrinks on kind"]
fn explore_finds_a_planted_defect_and_shrink_reduces_it_to_one_step() {
    let dir = TestDir::with_docker();
    let explore = "explore --target reference --set parameters.defects=[no-client-certificates] --budget 2m --first";
    dir.run(&format!("{explore} --seed 1")).assert_exit(1, &["Finding 1  tls", "Covered "]);
    let found = format!("quorate-out/{}/scenario", dir.report_rows().last().unwrap()["evidence"].as_str().unwrap());
    assert!(count_steps(&dir, &format!("{found}.yaml")) > 3);
    dir.run(&format!("shrink {found}.yaml --tries 1")).assert_exit(0, &["Hit rate: 1 of 1 run"]);
    assert_eq!(count_steps(&dir, &format!("{found}.shrunk.yaml")), 1);
}

#[test]
#[ignore = "slow: runs two generated schedules"]
fn shards_of_a_search_run_different_schedules_and_merge() {
    let dir = TestDir::with_docker();
    for shard in [1, 2] {
        dir.run(&format!(
            "explore --budget 1s --seed 1 --set workload.revisions-in-txn=false --shard {shard}/2 --out {shard}"
        ))
        .assert_exit(0, &["1 passed"]);
    }
    dir.run("merge 1 2 --out quorate-out").assert_exit(0, &["2 passed", "Covered "]);
    let names = Vec::from_iter(dir.report_rows().iter().map(|row| row["name"].clone()));
    assert_eq!(names, ["explore/1-0001", "explore/1-0002"].map(Value::from));
    dir.run("validate quorate-out/explore/1-0002/scenario.yaml").assert_exit(0, &[]);
}

#[test]
#[ignore = "slow: runs three labs with a workload"]
fn an_interrupted_shrink_writes_a_scenario_that_still_fails() {
    let dir = TestDir::with_docker();
    dir.write("padded.yaml", PADDED);
    let child = dir.start_until("shrink padded.yaml", "without");
    send_signal(&child, "INT");
    let finished = finish(child).assert_exit(3, &["wrote padded.shrunk.yaml"]);
    assert_eq!(owned_by(finished.pid), [0; 3]);
    dir.run("run padded.shrunk.yaml").assert_exit(1, &["stale-serializable-read"]);
}

#[test]
fn a_scenario_that_does_not_fail_is_not_shrunk() {
    let dir = TestDir::with_docker();
    dir.write("a.yaml", "{name: a, lab: containers, etcd: {members: 1}, steps: [wait: 500ms]}");
    dir.run("shrink a.yaml --tries 2 --jobs 3").assert_exit(3, &["a.yaml did not fail in 2 runs"]);
    assert_eq!(std::fs::read_dir(dir.path("quorate-shrink/shrink")).unwrap().count(), 2);
    assert!(!dir.path("a.shrunk.yaml").exists());
}

#[test]
fn a_cluster_has_not_recovered_while_a_voter_is_down() {
    let dir = TestDir::with_docker();
    let steps = "kill: leader, pause: survivor, heal: last, expect: {recovered: true, within: 4s}";
    dir.write("a.yaml", format!("{{name: a, lab: containers, workload: none, steps: [{steps}]}}"));
    dir.run("run a.yaml").assert_exit(1, &["expected every voter to serve"]);
}
