//! Files that Quorate 0.1.0 wrote or accepted must still open, with nothing lost.

use super::contract_path;
use crate::test_dir::{TestDir, read_tree};
use quorate_judge::history::History;
use serde_json::Value;

/// Returns a folder with a copy of the saved files.
fn saved_files() -> TestDir {
    let dir = TestDir::without_docker();
    for (name, text) in read_tree(&contract_path("v0.1.0")) {
        dir.write(&name, text);
    }
    dir
}

/// Asserts that `new` has every value that `old` has. It may have more keys. `path` names the place in a failure.
#[track_caller]
fn assert_nothing_lost(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, value) in fields {
                assert_nothing_lost(value, &new[key], &format!("{path}.{key}"));
            }
        }
        (Value::Array(old_items), Value::Array(new_items)) if old_items.len() == new_items.len() => {
            for (index, item) in old_items.iter().enumerate() {
                assert_nothing_lost(item, &new_items[index], &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(old, new, "at {path}"),
    }
}

#[test]
fn scenarios_and_targets_are_still_valid() {
    let dir = saved_files();
    dir.run("validate scenarios").assert_exit(0, &["no problems"]);
    for target in ["reference", "statefulset"] {
        dir.run(&format!("qualify --target targets/{target}.yaml --profile core --out {target}"))
            .assert_exit(3, &["inconclusive"]);
    }
}

#[test]
fn every_field_of_a_history_is_read_and_written_back() {
    let dir = saved_files();
    for name in ["many-events", "reverse-zones"] {
        let file = format!("histories/{name}/history.jsonl");
        let lines: Vec<Value> = dir.read(&file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let history = History::read(&dir.path(&file)).unwrap();
        let (first_line, records) = lines.split_first().unwrap();
        assert_nothing_lost(&first_line["header"], &serde_json::to_value(&history.header).unwrap(), name);
        assert_nothing_lost(&Value::from(records), &serde_json::to_value(&history.records).unwrap(), name);
    }
}

#[test]
fn histories_get_the_same_verdicts() {
    let dir = saved_files();
    dir.run("check histories/control").assert_exit(0, &["PASS"]);
    dir.run("check histories/lost-put").assert_exit(1, &["FAIL", "durability"]);
}

#[test]
fn every_field_of_a_report_survives_a_merge() {
    let dir = saved_files();
    dir.run("merge run --out merged").assert_exit(1, &[]);
    assert_nothing_lost(&dir.report("run")["scenarios"], &dir.report("merged")["scenarios"], "scenarios");
}

#[test]
fn shards_of_a_qualification_merge_with_nothing_lost() {
    let dir = saved_files();
    dir.run("merge qualification/shard-1 qualification/shard-2 --out merged").assert_exit(0, &["2 passed"]);
    let merged = dir.report("merged");
    for shard in ["qualification/shard-1", "qualification/shard-2"] {
        let old = dir.report(shard);
        for key in ["hosts", "budgets", "repeat", "requirements", "subjects"] {
            assert_nothing_lost(&old["qualification"][key], &merged["qualification"][key], key);
        }
        let old_row = &old["scenarios"][0];
        let new_row = merged["scenarios"].as_array().unwrap().iter().find(|row| row["name"] == old_row["name"]);
        assert_nothing_lost(old_row, new_row.unwrap(), shard);
    }
}

#[test]
fn a_qualification_serves_as_a_baseline() {
    let dir = saved_files();
    dir.run("qualify --target statefulset --requirement core/leader-loss --baseline qualification/shard-1/report.json")
        .assert_exit(3, &[]);
    let report = dir.report("quorate-out");
    let baseline = &report["qualification"]["comparison"]["counterparts"][0]["requirements"]["core/leader-loss"];
    assert_eq!(baseline["verdict"], "pass");
    assert_eq!(baseline["measures"]["recovery"]["median"], 6.2);
}
