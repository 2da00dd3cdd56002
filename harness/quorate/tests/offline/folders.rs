//! A run's evidence never overwrites the evidence of another scenario, or a file of the user's.

use crate::test_dir::TestDir;
use std::collections::BTreeSet;

fn scenario(name: &str, other_keys: &str) -> String {
    format!("name: {name}\nlab: containers\nsteps: [kill: leader]\n{other_keys}")
}

/// Returns the evidence folders in the report, in lower case because some file systems ignore case.
fn evidence_folders(dir: &TestDir) -> BTreeSet<String> {
    dir.report_rows().iter().map(|row| row["evidence"].as_str().unwrap().to_lowercase()).collect()
}

#[test]
fn scenarios_whose_names_map_to_one_folder_get_separate_folders() {
    let dir = TestDir::without_docker();
    let names = ["a", "a/b", "a/B", "a/1", "a/logs", "a/history.jsonl", "a/Corefile", "index.html", "report.json/a"];
    for (number, name) in names.iter().enumerate() {
        dir.write(&format!("in/{number}.yaml"), scenario(name, ""));
    }
    dir.write("in/cases.yaml", scenario("a", "cases: [name: b, {name: '2', set: {etcd.members: 5}}]"));
    for (flags, runs) in [("", 11), ("--repeat 2", 22), ("", 11)] {
        dir.run(&format!("run in {flags}")).assert_exit(3, &[&format!("{runs} inconclusive")]);
        assert_eq!(evidence_folders(&dir).len(), runs);
        // `check` exits with 2 if a folder holds the history of another scenario.
        dir.run("check quorate-out").assert_exit(3, &[&format!("{runs} inconclusive")]);
    }
}

#[test]
fn a_later_run_keeps_the_evidence_of_another_scenario() {
    let dir = TestDir::without_docker();
    dir.write("name.yaml", scenario("a/b", ""));
    dir.write("case.yaml", scenario("a", "cases: [name: b]"));
    dir.run("run name.yaml").assert_exit(3, &[]);
    let history = dir.read("quorate-out/a/b/history.jsonl");
    dir.run("run case.yaml").assert_exit(3, &[]);
    assert_eq!(evidence_folders(&dir), BTreeSet::from(["a/b+2".to_owned()]));
    assert_eq!(dir.read("quorate-out/a/b/history.jsonl"), history);
}

#[test]
fn merge_never_renames_a_folder_to_a_name_that_is_taken() {
    let dir = TestDir::without_docker();
    for (file, name) in [("one.yaml", "a/x"), ("two/1.yaml", "a"), ("two/2.yaml", "a-2")] {
        dir.write(file, scenario(name, ""));
    }
    dir.run("run one.yaml --out first").assert_exit(3, &[]);
    dir.run("run two --out second").assert_exit(3, &[]);
    dir.run("merge first second --out quorate-out").assert_exit(3, &[]);
    assert_eq!(evidence_folders(&dir).len(), 3);
    dir.run("check quorate-out").assert_exit(3, &["3 inconclusive"]);
}

#[test]
fn an_evidence_file_that_the_user_has_replaced_is_kept() {
    const MINE: &str = "{\n  \"format\": \"mine\"\n}";
    for (file, status) in [("a/Corefile", 3), ("a/events.txt", 3), ("a/timeline.html", 3), ("report.json", 2)] {
        let dir = TestDir::without_docker();
        dir.write("a.yaml", scenario("a", ""));
        dir.run("run a.yaml").assert_exit(3, &["1 inconclusive"]);
        dir.write(&format!("quorate-out/{file}"), MINE);
        dir.run("run a.yaml").assert_exit(status, &["is not Quorate's"]);
        assert_eq!(dir.read(&format!("quorate-out/{file}")), MINE);
    }
}

#[test]
fn an_earlier_runs_log_is_deleted_unless_the_user_has_changed_it() {
    let dir = TestDir::without_docker();
    dir.write("a.yaml", scenario("a", ""));
    dir.run("run a.yaml").assert_exit(3, &[]);
    let mut history = dir.read("quorate-out/a/history.jsonl");
    let log_line = |line: &str| format!("2026-01-01T00:00:00.000000Z {line}\n");
    // The history says that each log is the one line `started`. Only the first log still is.
    let logs = [log_line("started"), log_line("mine"), log_line("started") + "my note\n"];
    for (number, text) in logs.iter().enumerate() {
        let file = format!("logs/etcd-{number}.log");
        let log = serde_json::json!({"source": "etcd", "role": "member", "file": file, "line": "started"});
        history += &format!("{}\n", serde_json::json!({"at": 1, "event": {"log": log}}));
        dir.write(&format!("quorate-out/a/{file}"), text);
    }
    dir.write("quorate-out/a/history.jsonl", history);
    dir.run("run a.yaml").assert_exit(3, &["1 inconclusive"]);
    let kept = [0, 1, 2].map(|number| dir.path(&format!("quorate-out/a/logs/etcd-{number}.log")).exists());
    assert_eq!(kept, [false, true, true]);
}
