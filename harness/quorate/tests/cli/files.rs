//! What needs no Docker.

use crate::desk::Desk;
use serde_json::Value;

#[test]
fn init_writes_a_valid_scenario_and_never_overwrites() {
    let desk = Desk::without_docker();
    desk.run("init").ends(0, &["quorate run scenario.yaml"]);
    desk.run("init sub/On_Kind.yaml --lab kind").ends(0, &[]);
    desk.run("validate .").ends(0, &["mine/scenario (containers, 4 steps)", "mine/on-kind (kind, 4 steps)"]);
    assert!(desk.read("sub/On_Kind.yaml").contains("$schema=scenario.schema.json"));
    assert_eq!(desk.read("sub/scenario.schema.json"), desk.run("schema").stdout);
    desk.write("scenario.yaml", "mine");
    desk.run("init").ends(2, &["cannot create scenario.yaml"]);
    assert_eq!(desk.read("scenario.yaml"), "mine");
}

#[test]
fn every_built_in_scenario_loads_and_is_named_after_its_file() {
    let desk = Desk::without_docker();
    let rows: Vec<Value> = serde_json::from_str(&desk.run("list --json").ends(0, &[]).stdout).unwrap();
    for row in &rows {
        assert_eq!(row["file"], format!("scenarios/{}.yaml", row["name"].as_str().unwrap()));
    }
    assert_eq!(desk.run("list --tag smoke").stdout.lines().count(), 6);
    let embedded = concat!(env!("CARGO_MANIFEST_DIR"), "/embedded");
    desk.run(&format!("validate {embedded}/kind-configs {embedded}/fixtures/targets")).ends(0, &["no problems"]);
}

#[test]
fn the_mistakes_of_all_files_stop_a_run_before_it_starts() {
    let desk = Desk::without_docker();
    desk.write("a.yaml", "name: a\nlab: containers\nsteps:\n  - \"kil\\e[31m\": leader\n");
    desk.write("b.yaml", "name: b\nlab: kind\nsteps:\n  - apply: pod.yml\n");
    desk.write("c.yaml", [0xff, 0xfe, b'n', 0]);
    let wanted =
        ["a.yaml:4: unknown step", "b.yaml:4: there is no file `pod.yml`", "c.yaml: cannot read", "3 problems"];
    assert!(!desk.run("run a.yaml b.yaml c.yaml").ends(2, &wanted).said.contains('\x1b'));
    assert!(!desk.path("quorate-out").exists());
}

#[test]
fn a_selection_that_matches_nothing_is_bad_usage() {
    let desk = Desk::without_docker();
    desk.run("run --tag smoek").ends(2, &["did you mean `smoke`?"]);
    desk.run("run quorum/leader-kil").ends(2, &["did you mean `quorum/leader-kill`?"]);
    desk.run("run .").ends(2, &["there is no scenario"]);
    desk.run("run tls --shard 9/9").ends(2, &["is empty"]);
    desk.run("run operator --target referense").ends(2, &["did you mean `reference`?"]);
    desk.run("run tls --set etcd.member=3").ends(2, &["did you mean `members`?"]);
}

#[test]
fn a_misspelling_is_bad_usage_beside_a_valid_name_too() {
    let desk = Desk::without_docker();
    desk.run("run checks/stale-reads:as-serializable checks/stale-reads:as-linearisable")
        .ends(2, &["did you mean `as-linearizable`?"]);
    desk.run("list quorum/leader-kill quorum/leader-kill:any").ends(2, &["there is no case `any`"]);
    desk.run("run quorum/leader-kill quorum/leader-kil").ends(2, &["did you mean `quorum/leader-kill`?"]);
    desk.run("run --tag smoke --tag smoek").ends(2, &["did you mean `smoke`?"]);
    desk.run("run quorum/leader-kill --set values.pause=1s").ends(2, &["nothing uses `$(pause)`"]);
    desk.run("qualify --target reference --requirement core/spread,core/spraed").ends(2, &["did you mean"]);
    desk.run("qualify --target reference --profile core,tsl").ends(2, &["tsl"]);
}

#[test]
fn a_scenario_that_can_test_nothing_opens_and_is_inconclusive_without_a_lab() {
    let only_heal = "etcd: {members: 1}\nworkload: none\nsteps: [heal: all]";
    let budget_without_fault = "budgets: {new-leader: 1ms}\nsteps: [wait: 1ms]";
    for (rest, wanted) in [
        (only_heal, "a.yaml:5: no fault is open"),
        (budget_without_fault, "a.yaml:3: `new-leader` is measured around a fault"),
    ] {
        let desk = Desk::without_docker();
        desk.write("a.yaml", format!("name: a\nlab: containers\n{rest}"));
        desk.run("list a.yaml").ends(0, &["containers"]);
        desk.run("validate a.yaml").ends(2, &[wanted]);
        assert!(!desk.run("run a.yaml").ends(3, &[wanted]).stdout.contains("Docker"));
        desk.run("check quorate-out").ends(3, &[wanted]);
    }
}

#[test]
fn no_built_in_scenario_has_a_part_that_can_do_nothing() {
    let desk = Desk::without_docker();
    let rows: Vec<Value> = serde_json::from_str(&desk.run("list --json").ends(0, &[]).stdout).unwrap();
    let names = std::collections::BTreeSet::from_iter(rows.iter().map(|row| row["name"].as_str().unwrap()));
    let all = Vec::from_iter(names).join(" ");
    desk.run(&format!("validate {all}")).ends(0, &[&format!("no problems, {} scenarios", rows.len())]);
}

#[test]
fn shards_cover_the_selection_once() {
    let desk = Desk::without_docker();
    let mut names = Vec::new();
    for shard in 1..=4 {
        desk.run(&format!("run --tag smoke --shard {shard}/4")).ends(3, &[]);
        names.extend(desk.rows().iter().map(|row| row["name"].to_string()));
    }
    assert_eq!((names.len(), std::collections::BTreeSet::from_iter(&names).len()), (6, 6));
}

#[test]
fn without_docker_a_run_is_inconclusive_and_doctor_has_the_fix() {
    let desk = Desk::without_docker();
    desk.run("run quorum/leader-kill").ends(3, &["Docker does not answer"]);
    assert_eq!(desk.rows()[0]["verdict"], "inconclusive");
    desk.run("doctor").ends(3, &["PROBLEM  Docker daemon", "fix  ./bootstrap.sh starts it"]);
}

#[test]
fn a_run_in_which_everything_is_skipped_is_not_a_pass() {
    let desk = Desk::without_docker();
    desk.run("run operator/bootstrap --set etcd.tls=server").ends(3, &["does not support `tls: server`"]);
    assert_eq!(desk.rows()[0]["verdict"], "skipped");
    desk.run("run operator/bootstrap --target statefulset --set etcd.members=1").ends(3, &["`members: 3` only"]);
}

#[test]
fn an_unwritable_output_folder_is_named() {
    let desk = Desk::without_docker();
    desk.write("file", "");
    desk.run("run tls --out file/out").ends(2, &["cannot write a report in file/out"]);
}

#[test]
fn the_schema_knows_the_steps() {
    let schema: Value = serde_json::from_str(&Desk::without_docker().run("schema").ends(0, &[]).stdout).unwrap();
    assert_eq!(schema["additionalProperties"], false);
    assert!(
        schema["$defs"]["Step"]["oneOf"].as_array().unwrap().iter().any(|step| step["required"][0] == "roll-nodes")
    );
}

#[test]
fn no_file_of_the_users_is_replaced_by_a_report_or_by_evidence() {
    let desk = Desk::without_docker();
    for (file, status) in
        [("a/index.html", 2), ("b/junit.xml", 2), ("c/report.json", 2), ("d/tls/rotation/Corefile", 3)]
    {
        desk.write(file, "{\"format\": \"mine\"}");
        desk.run(&format!("run tls/rotation --out {}", &file[..1])).ends(status, &["is not Quorate's"]);
        assert_eq!(desk.read(file), "{\"format\": \"mine\"}");
    }
    for _ in 0..2 {
        desk.run("run tls/rotation --out e").ends(3, &["1 inconclusive"]);
    }
}

#[test]
fn the_seed_decides_a_shuffled_order() {
    let desk = Desk::without_docker();
    let order = |flags: &str| {
        desk.run(&format!("run quorum --lab containers --repeat 2 {flags}")).ends(3, &[]);
        desk.rows().iter().map(|row| format!("{} {}", row["name"], row["repeat"])).collect::<Vec<_>>()
    };
    let (plain, mut shuffled) = (order("--seed 1"), order("--seed 1 --shuffle"));
    assert!(shuffled != plain && shuffled == order("--seed 1 --shuffle") && shuffled != order("--seed 2 --shuffle"));
    shuffled.sort();
    assert_eq!(shuffled, plain);
}
