//! What a run leaves behind when it does not end by itself.

use crate::desk::{Desk, finish, owned_by};
use std::process::Command;

const LONG: &str = "name: long\nlab: containers\netcd: {members: 1}\nsteps: [pause: leader, wait: 2m]";

#[test]
fn an_interrupted_run_writes_its_report_and_removes_its_lab() {
    let desk = Desk::with_docker();
    desk.write("long.yaml", LONG);
    desk.write("quorate-out/long/logs/notes.log", "mine");
    let child = desk.start_until("run long.yaml --repeat 3", "wait: 2m");
    assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap().success());
    let ran = finish(child).ends(3, &["interrupted"]);
    assert_eq!(owned_by(ran.pid), [0, 0, 0]);
    assert_eq!(desk.rows().iter().map(|row| &row["verdict"]).collect::<Vec<_>>(), ["inconclusive"]);
    assert_eq!(desk.read("quorate-out/long/logs/notes.log"), "mine");
}

#[test]
fn clean_removes_the_lab_of_a_killed_run_but_not_of_a_live_one() {
    let desk = Desk::with_docker();
    desk.write("long.yaml", LONG);
    let mut child = desk.start_until("run long.yaml", "wait: 2m");
    desk.run("clean").ends(0, &[]);
    assert_eq!(owned_by(child.id()), [4, 2, 1]);

    child.kill().unwrap();
    let ran = finish(child);
    desk.run("check quorate-out/long").ends(3, &["cut short"]);
    desk.run("clean").ends(0, &["removed"]);
    assert_eq!(owned_by(ran.pid), [0, 0, 0]);
}

#[test]
fn a_kept_lab_stays_until_clean() {
    let desk = Desk::with_docker();
    desk.write(
        "short.yaml",
        "name: short\nlab: containers\netcd: {members: 1}\nworkload: none\nsteps: [expect: {quorum: true}]",
    );
    let ran = desk.run("run short.yaml --keep").ends(0, &["kept the lab of short"]);
    assert_eq!(owned_by(ran.pid), [4, 2, 1]);
    desk.run("clean").ends(0, &[]);
    assert_eq!(owned_by(ran.pid), [0, 0, 0]);
}

#[test]
fn a_cluster_that_is_half_made_is_removed_too() {
    let desk = Desk::with_docker();
    desk.write("a.yaml", "{name: a, lab: kind, kind: {config: one-node}, dns: {domain: half.test}, steps: [wait: 1m]}");
    let child = desk.start_until("run a.yaml", "creating a kind cluster");
    let started = std::time::Instant::now();
    while owned_by(child.id())[0] == 0 {
        assert!(started.elapsed().as_secs() < 60, "no node was made");
    }
    assert!(Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    assert_eq!(owned_by(finish(child).ends(3, &["interrupted"]).pid), [0, 0, 0]);
    assert_eq!(desk.rows()[0]["verdict"], "inconclusive");
}

#[test]
fn a_key_is_private_and_reaches_no_report_even_if_a_step_prints_it() {
    let desk = Desk::with_docker();
    let steps = "  - exec: {command: [stat, -c, '%a', ca.key], output: '600'}\n  - exec: {command: [cat, ca.key], output: something else}";
    desk.write("a.yaml", format!("name: a\nlab: containers\netcd: {{members: 1}}\nworkload: none\nsteps:\n{steps}"));
    desk.run("run a.yaml").ends(1, &["a.yaml:7", "(concealed)"]);
    let search =
        Command::new("grep").args(["-Erl", "M[A-I][A-Za-z0-9+/]{62}"]).arg(desk.path("quorate-out")).output().unwrap();
    assert_eq!((search.status.code(), &search.stdout[..]), (Some(1), &b""[..]));
}
