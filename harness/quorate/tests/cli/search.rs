//! `explore` and `shrink`.

use crate::desk::{Desk, finish, owned_by};
use serde_json::Value;

/// Strict reads through a follower that is cut off are stale, whatever else is done.
const PADDED: &str = "\
name: padded
lab: containers
workload: {kv: 3, reads: serializable-judged-strictly, rate: 50}
steps: [wait: 100ms, partition: follower, wait: 1500ms, heal: all, expect: {recovered: true, within: 30s}]
";

fn steps(desk: &Desk, file: &str) -> usize {
    desk.read(file).lines().filter(|line| line.starts_with("  - ")).count()
}

#[test]
fn a_seeded_campaign_finds_a_planted_defect_and_it_shrinks() {
    let desk = Desk::with_docker();
    let explore = "explore --target reference --set parameters.defects=[no-client-certificates] --budget 2m --first";
    desk.run(&format!("{explore} --seed 1")).ends(1, &["Finding 1  tls", "Covered "]);
    let found = format!("quorate-out/{}/scenario", desk.rows().last().unwrap()["evidence"].as_str().unwrap());
    assert!(steps(&desk, &format!("{found}.yaml")) > 3);
    desk.run(&format!("shrink {found}.yaml --tries 1")).ends(0, &["Hit rate: 1 of 1 run"]);
    assert_eq!(steps(&desk, &format!("{found}.shrunk.yaml")), 1);
}

#[test]
#[ignore = "slow"]
fn shards_of_a_campaign_have_their_own_schedules_and_merge() {
    let desk = Desk::with_docker();
    for shard in [1, 2] {
        desk.run(&format!("explore --budget 1s --seed 1 --shard {shard}/2 --out {shard}")).ends(0, &["1 passed"]);
    }
    desk.run("merge 1 2 --out quorate-out").ends(0, &["2 passed", "Covered "]);
    let names = Vec::from_iter(desk.rows().iter().map(|row| row["name"].clone()));
    assert_eq!(names, ["explore/1-0001", "explore/1-0002"].map(Value::from));
    desk.run("validate quorate-out/explore/1-0002/scenario.yaml").ends(0, &[]);
}

#[test]
fn an_interrupted_shrink_keeps_a_scenario_that_fails() {
    let desk = Desk::with_docker();
    desk.write("padded.yaml", PADDED);
    let child = desk.start_until("shrink padded.yaml", "without");
    std::process::Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
    let ran = finish(child).ends(3, &["wrote padded.shrunk.yaml"]);
    assert_eq!(owned_by(ran.pid), [0; 3]);
    desk.run("run padded.shrunk.yaml").ends(1, &["stale-serializable-read"]);
}

#[test]
fn a_scenario_that_does_not_fail_is_not_shrunk() {
    let desk = Desk::with_docker();
    desk.write("a.yaml", "{name: a, lab: containers, etcd: {members: 1}, steps: [wait: 500ms]}");
    desk.run("shrink a.yaml --tries 2 --jobs 3").ends(3, &["a.yaml did not fail in 2 runs"]);
    assert_eq!(std::fs::read_dir(desk.path("quorate-shrink/shrink")).unwrap().count(), 2);
    assert!(!desk.path("a.shrunk.yaml").exists());
}

#[test]
fn mistakes_are_refused_before_anything_starts() {
    let desk = Desk::without_docker();
    desk.write("padded.yaml", PADDED);
    desk.run("explore --lab containers --target reference").ends(2, &["`--target` needs `--lab kind`"]);
    desk.run("explore --shard 1/2").ends(2, &["--seed"]);
    desk.run("shrink padded.yaml --check leeses").ends(2, &["unknown check `leeses`", "leases"]);
    desk.run("shrink padded.yaml --set lab=kind --jobs 2").ends(2, &["`--jobs` is only for `containers`"]);
    desk.write("padded.shrunk.yaml", "mine");
    desk.run("shrink padded.yaml").ends(2, &["is not Quorate's"]);
    assert_eq!(desk.read("padded.shrunk.yaml"), "mine");
}

#[test]
fn a_cluster_has_not_recovered_while_a_voter_is_down() {
    let desk = Desk::with_docker();
    let steps = "kill: leader, pause: survivor, heal: last, expect: {recovered: true, within: 4s}";
    desk.write("a.yaml", format!("{{name: a, lab: containers, workload: none, steps: [{steps}]}}"));
    desk.run("run a.yaml").ends(1, &["expected every voter to serve"]);
}
