//! `explore` and `shrink`, as far as they work without Docker.

use crate::test_dir::TestDir;

#[test]
fn mistakes_are_refused_before_anything_starts() {
    let dir = TestDir::without_docker();
    dir.write("padded.yaml", "{name: padded, lab: containers, steps: [wait: 100ms, partition: follower, heal: all]}");
    dir.run("explore --lab containers --target reference").assert_exit(2, &["`--target` needs `--lab kind`"]);
    for lab in ["--lab kind", "--set lab=kind"] {
        dir.run(&format!("explore {lab} --jobs 2")).assert_exit(2, &["kind schedules take turns on one cluster"]);
    }
    dir.run("explore --shard 1/2").assert_exit(2, &["--seed"]);
    dir.run("shrink padded.yaml --check leeses").assert_exit(2, &["unknown check `leeses`", "leases"]);
    dir.run("shrink padded.yaml --set soak=1h").assert_exit(2, &["a soak cannot be shrunk"]);
    dir.run("explore --set soak=1h").assert_exit(2, &["cannot be a soak"]);
    dir.run("shrink padded.yaml --set lab=kind --jobs 2").assert_exit(2, &["`--jobs` is only for `containers`"]);
    dir.write("padded.shrunk.yaml", "mine");
    dir.run("shrink padded.yaml").assert_exit(2, &["is not Quorate's"]);
    assert_eq!(dir.read("padded.shrunk.yaml"), "mine");
}

/// People repeat a search by its seed, so only a deliberate change to what it draws may change these.
#[test]
fn a_seed_always_gives_the_same_first_schedule() {
    let in_containers = "\
steps:
  - limit-cpu: {members: leader, to: 20m}
  - wait: 5s
  - compact: {revision: latest, give-up-after: 3s}
  - wait: 12s
  - heal: all
";
    let on_kind = "\
steps:
  - delay: {members: leader, by: 150ms}
  - wait: 2s
  - partition: {members: survivor, from: clients}
  - wait: 12s
  - heal: all
";
    for (flags, seed, expected) in [("--lab containers", 1, in_containers), ("--target statefulset", 3, on_kind)] {
        let dir = TestDir::without_docker();
        dir.run(&format!("explore {flags} --seed {seed} --budget 1s")).assert_exit(3, &[]);
        let schedule = dir.read(&format!("quorate-out/explore/{seed}-0001/scenario.yaml"));
        assert!(schedule.contains(expected), "{schedule}");
    }
}
