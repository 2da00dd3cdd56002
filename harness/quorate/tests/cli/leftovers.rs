//! What stays in Docker and on disk after a run is interrupted, killed, or started with `--keep`.

use crate::docker::owned_by;
use crate::test_dir::{TestDir, finish, send_signal};
use std::process::Command;

const LONG: &str = "name: long\nlab: containers\netcd: {members: 1}\nsteps: [pause: leader, wait: 2m]";

#[test]
fn an_interrupted_run_writes_its_report_and_removes_its_lab() {
    let dir = TestDir::with_docker();
    dir.write("long.yaml", LONG);
    dir.write("quorate-out/long/logs/notes.log", "mine");
    let child = dir.start_until("run long.yaml --repeat 3", "wait: 2m");
    send_signal(&child, "TERM");
    let finished = finish(child).assert_exit(3, &["interrupted"]);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
    assert_eq!(dir.report_rows().iter().map(|row| &row["verdict"]).collect::<Vec<_>>(), ["inconclusive"]);
    assert_eq!(dir.read("quorate-out/long/logs/notes.log"), "mine");
}

#[test]
fn clean_removes_the_lab_of_a_killed_run_but_not_of_a_live_one() {
    let dir = TestDir::with_docker();
    dir.write("long.yaml", LONG);
    let mut child = dir.start_until("run long.yaml", "wait: 2m");
    dir.run("clean").assert_exit(0, &[]);
    assert_eq!(owned_by(child.id()), [4, 2, 1]);

    child.kill().unwrap();
    let finished = finish(child);
    dir.run("check quorate-out/long").assert_exit(3, &["cut short"]);
    dir.run("clean").assert_exit(0, &["removed"]);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}

#[test]
fn a_lab_that_is_kept_with_its_faults_does_not_pass_without_its_final_check() {
    let dir = TestDir::with_docker();
    dir.write("s.yaml", "name: s\nlab: containers\netcd: {members: 1}\nworkload: none\nsteps: [kill: all]");
    let kept = dir.run("run s.yaml --keep");
    dir.run("clean").assert_exit(0, &[]);
    kept.assert_exit(3, &["1 inconclusive"]);
    assert!(dir.report_rows()[0]["reason"].as_str().unwrap().contains("its members were not checked at the end"));
}

#[test]
fn a_kept_lab_stays_until_clean() {
    let dir = TestDir::with_docker();
    dir.write(
        "short.yaml",
        "name: short\nlab: containers\netcd: {members: 1}\nworkload: none\nsteps: [expect: {quorum: true}]",
    );
    let finished = dir.run("run short.yaml --keep").assert_exit(0, &["kept the lab of short"]);
    assert_eq!(owned_by(finished.pid), [4, 2, 1]);
    dir.run("clean").assert_exit(0, &[]);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}

#[test]
#[ignore = "slow: starts a kind cluster"]
fn a_run_interrupted_while_kind_starts_removes_the_nodes() {
    let dir = TestDir::with_docker();
    dir.write("a.yaml", "{name: a, lab: kind, kind: {config: one-node}, dns: {domain: half.test}, steps: [wait: 1m]}");
    let child = dir.start_until("run a.yaml", "creating a kind cluster");
    let started = std::time::Instant::now();
    let has_container = || matches!(owned_by(child.id()), [containers, _, _] if containers > 0);
    while !has_container() {
        assert!(started.elapsed().as_secs() < 60, "no node was made");
    }
    send_signal(&child, "INT");
    assert_eq!(owned_by(finish(child).assert_exit(3, &["interrupted"]).pid), [0, 0, 0]);
    assert_eq!(dir.report_rows()[0]["verdict"], "inconclusive");
}

#[test]
fn a_private_key_has_mode_600_and_reaches_no_report_even_if_a_step_prints_it() {
    let dir = TestDir::with_docker();
    let steps = "  - exec: {command: [stat, -c, '%a', ca.key], output: '600'}\n  - exec: {command: [cat, ca.key], output: something else}";
    dir.write("a.yaml", format!("name: a\nlab: containers\netcd: {{members: 1}}\nworkload: none\nsteps:\n{steps}"));
    dir.run("run a.yaml").assert_exit(1, &["a.yaml:7", "(concealed)"]);
    // The pattern matches the first line of a key in PEM.
    let search =
        Command::new("grep").args(["-Erl", "M[A-I][A-Za-z0-9+/]{62}"]).arg(dir.path("quorate-out")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&search.stdout), "");
    assert_eq!(search.status.code(), Some(1));
}
