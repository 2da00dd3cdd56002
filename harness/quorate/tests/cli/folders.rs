//! No run's evidence replaces another's, or a file of the user's.

use crate::desk::Desk;
use std::collections::BTreeSet;

fn scenario(name: &str, more: &str) -> String {
    format!("name: {name}\nlab: containers\nsteps: [kill: leader]\n{more}")
}

fn folders(desk: &Desk) -> BTreeSet<String> {
    desk.rows().iter().map(|row| row["evidence"].as_str().unwrap().to_lowercase()).collect()
}

#[test]
fn names_that_mean_the_same_folder_each_keep_their_own_history() {
    let desk = Desk::without_docker();
    let names = ["a", "a/b", "a/B", "a/1", "a/logs", "a/history.jsonl", "a/Corefile", "index.html", "report.json/a"];
    for (number, name) in names.iter().enumerate() {
        desk.write(&format!("in/{number}.yaml"), scenario(name, ""));
    }
    desk.write("in/cases.yaml", scenario("a", "cases: [name: b, {name: '2', set: {etcd.members: 5}}]"));
    for (flags, runs) in [("", 11), ("--repeat 2", 22), ("", 11)] {
        desk.run(&format!("run in {flags}")).ends(3, &[&format!("{runs} inconclusive")]);
        assert_eq!(folders(&desk).len(), runs);
        // It refuses a row whose folder has another run's history.
        desk.run("check quorate-out").ends(3, &[&format!("{runs} inconclusive")]);
    }
}

#[test]
fn a_later_command_leaves_the_evidence_of_another_scenario() {
    let desk = Desk::without_docker();
    desk.write("name.yaml", scenario("a/b", ""));
    desk.write("case.yaml", scenario("a", "cases: [name: b]"));
    desk.run("run name.yaml").ends(3, &[]);
    let history = desk.read("quorate-out/a/b/history.jsonl");
    desk.run("run case.yaml").ends(3, &[]);
    assert_eq!(folders(&desk), BTreeSet::from(["a/b+2".to_owned()]));
    assert_eq!(desk.read("quorate-out/a/b/history.jsonl"), history);
}

#[test]
fn a_merge_that_renames_a_folder_does_not_put_it_on_another() {
    let desk = Desk::without_docker();
    for (file, name) in [("one.yaml", "a/x"), ("two/1.yaml", "a"), ("two/2.yaml", "a-2")] {
        desk.write(file, scenario(name, ""));
    }
    desk.run("run one.yaml --out first").ends(3, &[]);
    desk.run("run two --out second").ends(3, &[]);
    desk.run("merge first second --out quorate-out").ends(3, &[]);
    assert_eq!(folders(&desk).len(), 3);
    desk.run("check quorate-out").ends(3, &["3 inconclusive"]);
}

#[test]
fn a_file_that_the_user_put_in_the_place_of_earlier_evidence_is_kept() {
    const MINE: &str = "{\n  \"format\": \"mine\"\n}";
    for (file, status) in [("a/Corefile", 3), ("a/events.txt", 3), ("a/timeline.html", 3), ("report.json", 2)] {
        let desk = Desk::without_docker();
        desk.write("a.yaml", scenario("a", ""));
        desk.run("run a.yaml").ends(3, &["1 inconclusive"]);
        desk.write(&format!("quorate-out/{file}"), MINE);
        desk.run("run a.yaml").ends(status, &["is not Quorate's"]);
        assert_eq!(desk.read(&format!("quorate-out/{file}")), MINE);
    }
}

#[test]
fn a_log_of_an_earlier_run_is_deleted_and_one_of_the_users_is_not() {
    let desk = Desk::without_docker();
    desk.write("a.yaml", scenario("a", ""));
    desk.run("run a.yaml").ends(3, &[]);
    let mut history = desk.read("quorate-out/a/history.jsonl");
    let stamped = |line: &str| format!("2026-01-01T00:00:00.000000Z {line}\n");
    let logs = [stamped("started"), stamped("mine"), stamped("started") + "my note\n"];
    for (number, text) in logs.iter().enumerate() {
        let file = format!("logs/etcd-{number}.log");
        let log = serde_json::json!({"source": "etcd", "role": "member", "file": file, "line": "started"});
        history += &format!("{}\n", serde_json::json!({"at": 1, "event": {"log": log}}));
        desk.write(&format!("quorate-out/a/{file}"), text);
    }
    desk.write("quorate-out/a/history.jsonl", history);
    desk.run("run a.yaml").ends(3, &["1 inconclusive"]);
    let kept = [0, 1, 2].map(|number| desk.path(&format!("quorate-out/a/logs/etcd-{number}.log")).exists());
    assert_eq!(kept, [false, true, true]);
}
