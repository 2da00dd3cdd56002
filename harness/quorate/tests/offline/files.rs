//! `init`, `list`, `validate` and `schema`, and how `run` selects scenarios and writes its output.

use crate::test_dir::TestDir;
use serde_json::Value;
use std::collections::BTreeSet;

#[test]
fn init_writes_a_valid_scenario_and_never_overwrites() {
    let dir = TestDir::without_docker();
    dir.run("init").assert_exit(0, &["quorate run scenario.yaml"]);
    dir.run("init sub/On_Kind.yaml --lab kind").assert_exit(0, &[]);
    dir.run("validate .").assert_exit(0, &["mine/scenario (containers, 4 steps)", "mine/on-kind (kind, 4 steps)"]);
    assert!(dir.read("sub/On_Kind.yaml").contains("$schema=scenario.schema.json"));
    assert_eq!(dir.read("sub/scenario.schema.json"), dir.run("schema").stdout);
    dir.write("scenario.yaml", "mine");
    dir.run("init").assert_exit(2, &["cannot create scenario.yaml"]);
    assert_eq!(dir.read("scenario.yaml"), "mine");
}

#[test]
fn every_built_in_scenario_loads_and_is_named_after_its_file() {
    let dir = TestDir::without_docker();
    let rows: Vec<Value> = serde_json::from_str(&dir.run("list --json").assert_exit(0, &[]).stdout).unwrap();
    for row in &rows {
        assert_eq!(row["file"], format!("scenarios/{}.yaml", row["name"].as_str().unwrap()));
    }
    assert_eq!(dir.run("list --tag smoke").stdout.lines().count(), 6);
    let embedded = concat!(env!("CARGO_MANIFEST_DIR"), "/embedded");
    dir.run(&format!("validate {embedded}/kind-configs {embedded}/fixtures/targets")).assert_exit(0, &["no problems"]);
}

#[test]
fn the_mistakes_in_all_files_are_reported_before_a_run_starts() {
    let dir = TestDir::without_docker();
    dir.write("a.yaml", "name: a\nlab: containers\nsteps:\n  - \"kil\\e[31m\": leader\n");
    dir.write("b.yaml", "name: b\nlab: kind\nsteps:\n  - apply: pod.yml\n");
    dir.write("c.yaml", [0xff, 0xfe, b'n', 0]);
    let expected =
        ["a.yaml:4: unknown step", "b.yaml:4: there is no file `pod.yml`", "c.yaml: cannot read", "3 problems"];
    assert!(!dir.run("run a.yaml b.yaml c.yaml").assert_exit(2, &expected).output.contains('\x1b'));
    assert!(!dir.path("quorate-out").exists());
}

#[test]
fn a_selection_that_matches_nothing_is_bad_usage() {
    let dir = TestDir::without_docker();
    dir.run("run --tag smoek").assert_exit(2, &["did you mean `smoke`?"]);
    dir.run("run quorum/leader-kil").assert_exit(2, &["did you mean `quorum/leader-kill`?"]);
    dir.run("run .").assert_exit(2, &["there is no scenario"]);
    dir.run("run tls --shard 9/9").assert_exit(2, &["is empty"]);
    dir.run("run operator --target referense").assert_exit(2, &["did you mean `reference`?"]);
    dir.run("run tls --set etcd.member=3").assert_exit(2, &["did you mean `members`?"]);
}

#[test]
fn a_misspelt_name_is_bad_usage_even_beside_a_valid_one() {
    let dir = TestDir::without_docker();
    dir.run("run checks/stale-reads:as-serializable checks/stale-reads:as-linearisable")
        .assert_exit(2, &["did you mean `as-linearizable`?"]);
    dir.run("list quorum/leader-kill quorum/leader-kill:any").assert_exit(2, &["there is no case `any`"]);
    dir.run("run quorum/leader-kill quorum/leader-kil").assert_exit(2, &["did you mean `quorum/leader-kill`?"]);
    dir.run("run --tag smoke --tag smoek").assert_exit(2, &["did you mean `smoke`?"]);
    dir.run("run quorum/leader-kill --set values.pause=1s").assert_exit(2, &["nothing uses `$(pause)`"]);
    dir.run("qualify --target reference --requirement core/spread,core/spraed").assert_exit(2, &["did you mean"]);
    dir.run("qualify --target reference --profile core,tsl").assert_exit(2, &["tsl"]);
}

#[test]
fn a_scenario_that_tests_nothing_is_inconclusive_without_starting_a_lab() {
    let only_heal = "etcd: {members: 1}\nworkload: none\nsteps: [heal: all]";
    let budget_without_fault = "budgets: {new-leader: 1ms}\nsteps: [wait: 1ms]";
    for (rest, expected) in [
        (only_heal, "a.yaml:5: no fault is open"),
        (budget_without_fault, "a.yaml:3: `new-leader` is measured around a fault"),
    ] {
        let dir = TestDir::without_docker();
        dir.write("a.yaml", format!("name: a\nlab: containers\n{rest}"));
        dir.run("list a.yaml").assert_exit(0, &["containers"]);
        dir.run("validate a.yaml").assert_exit(2, &[expected]);
        assert!(!dir.run("run a.yaml").assert_exit(3, &[expected]).stdout.contains("Docker"));
        dir.run("check quorate-out").assert_exit(3, &[expected]);
    }
}

#[test]
fn no_built_in_scenario_has_an_ineffective_step_or_budget() {
    let dir = TestDir::without_docker();
    let rows: Vec<Value> = serde_json::from_str(&dir.run("list --json").assert_exit(0, &[]).stdout).unwrap();
    let names = BTreeSet::from_iter(rows.iter().map(|row| row["name"].as_str().unwrap()));
    let all = Vec::from_iter(names).join(" ");
    dir.run(&format!("validate {all}")).assert_exit(0, &[&format!("no problems, {} scenarios", rows.len())]);
}

#[test]
fn shards_cover_the_selection_once() {
    let dir = TestDir::without_docker();
    let mut names = Vec::new();
    for shard in 1..=4 {
        dir.run(&format!("run --tag smoke --shard {shard}/4")).assert_exit(3, &[]);
        names.extend(dir.report_rows().iter().map(|row| row["name"].to_string()));
    }
    assert_eq!(names.len(), 6);
    assert_eq!(BTreeSet::from_iter(&names).len(), 6);
}

#[test]
fn without_docker_a_run_is_inconclusive_and_doctor_gives_the_fix() {
    let dir = TestDir::without_docker();
    dir.run("run quorum/leader-kill").assert_exit(3, &["Docker does not answer"]);
    assert_eq!(dir.report_rows()[0]["verdict"], "inconclusive");
    dir.run("doctor").assert_exit(3, &["PROBLEM  Docker daemon", "fix  ./bootstrap.sh starts it"]);
}

#[test]
fn a_run_in_which_everything_is_skipped_is_not_a_pass() {
    let dir = TestDir::without_docker();
    dir.run("run operator/bootstrap --set etcd.tls=server").assert_exit(3, &["does not support `tls: server`"]);
    assert_eq!(dir.report_rows()[0]["verdict"], "skipped");
    dir.run("run operator/bootstrap --target statefulset --set etcd.members=1").assert_exit(3, &["`members: 3` only"]);
}

#[test]
fn an_unwritable_output_folder_is_named() {
    let dir = TestDir::without_docker();
    dir.write("file", "");
    dir.run("run tls --out file/out").assert_exit(2, &["cannot write a report in file/out"]);
}

#[test]
fn the_schema_lists_the_steps_and_refuses_unknown_keys() {
    let schema: Value =
        serde_json::from_str(&TestDir::without_docker().run("schema").assert_exit(0, &[]).stdout).unwrap();
    assert_eq!(schema["additionalProperties"], false);
    assert!(
        schema["$defs"]["Step"]["oneOf"].as_array().unwrap().iter().any(|step| step["required"][0] == "roll-nodes")
    );
}

#[test]
fn a_report_or_evidence_never_overwrites_a_users_file() {
    let dir = TestDir::without_docker();
    for (file, status) in
        [("a/index.html", 2), ("b/junit.xml", 2), ("c/report.json", 2), ("d/tls/rotation/Corefile", 3)]
    {
        dir.write(file, "{\"format\": \"mine\"}");
        let (out, _) = file.split_once('/').unwrap();
        dir.run(&format!("run tls/rotation --out {out}")).assert_exit(status, &["is not Quorate's"]);
        assert_eq!(dir.read(file), "{\"format\": \"mine\"}");
    }
    // A run does overwrite an earlier run's files.
    for _ in 0..2 {
        dir.run("run tls/rotation --out e").assert_exit(3, &["1 inconclusive"]);
    }
}

#[test]
fn the_seed_decides_a_shuffled_order() {
    let dir = TestDir::without_docker();
    let order = |flags: &str| {
        dir.run(&format!("run quorum --lab containers --repeat 2 {flags}")).assert_exit(3, &[]);
        dir.report_rows().iter().map(|row| format!("{} {}", row["name"], row["repeat"])).collect::<Vec<_>>()
    };
    let plain = order("--seed 1");
    let mut shuffled = order("--seed 1 --shuffle");
    assert_ne!(shuffled, plain);
    assert_eq!(shuffled, order("--seed 1 --shuffle"));
    assert_ne!(shuffled, order("--seed 2 --shuffle"));
    shuffled.sort();
    assert_eq!(shuffled, plain);
}
