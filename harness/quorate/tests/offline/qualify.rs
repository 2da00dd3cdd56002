//! `qualify` and `merge`. Without Docker, every requirement that would have run is inconclusive, so the report still shows
//! what was selected.

use crate::test_dir::{TestDir, repository_path};
use serde_json::Value;
use std::collections::BTreeSet;

/// Returns the IDs of the requirements that have this verdict.
fn requirements_with(report: &Value, verdict: &str) -> Vec<String> {
    let rows = report["scenarios"].as_array().unwrap().iter().filter(|row| row["verdict"] == verdict);
    rows.map(|row| row["trial"]["requirement"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn unclaimed_requirements_are_skipped_and_some_built_in_target_claims_each() {
    let dir = TestDir::without_docker();
    dir.run("qualify --target reference").assert_exit(3, &["UNDECIDED", "does not claim lifecycle/backup-restore"]);
    let reference = dir.report("quorate-out");
    assert_eq!(requirements_with(&reference, "skipped"), ["lifecycle/backup-restore"]);
    assert_eq!(requirements_with(&reference, "inconclusive").iter().filter(|id| id.starts_with("core/")).count(), 14);

    dir.run("qualify --target statefulset --out set").assert_exit(3, &["has no `operator`"]);
    let skipped = requirements_with(&dir.report("set"), "skipped");
    let core: Vec<_> = skipped.iter().filter(|id| id.starts_with("core/")).collect();
    assert_eq!(core, ["core/operator-absence", "core/operator-restart"]);
    assert!(!skipped.contains(&"lifecycle/backup-restore".to_owned()));
}

#[test]
fn a_target_cannot_opt_out_of_core_or_claim_a_requirement_without_its_steps() {
    let dir = TestDir::without_docker();
    dir.run("qualify --target single-pod").assert_exit(2, &["core/clean-deletion cannot be run", "has no `delete`"]);
    dir.run("init --target").assert_exit(0, &["quorate qualify --target target.yaml"]);
    dir.run("qualify --target target.yaml --profile core").assert_exit(3, &["14 inconclusive"]);
    let template = dir.read("target.yaml");
    let incomplete_targets = [
        (template.replace("\noperator:", "\n#"), "has no `operator`"),
        (template[..template.find("\nstatus:").unwrap()].to_owned(), "has no `status`"),
        (template.clone() + "requirements: {core/majority-loss: {deadline: 1s}}", "cannot be less than 90s"),
    ];
    for (text, phrase) in incomplete_targets {
        dir.write("incomplete.yaml", text);
        dir.run("qualify --target incomplete.yaml").assert_exit(2, &[phrase]);
    }
    dir.run("qualify --target target.yaml --baseline quorate-out").assert_exit(2, &["would replace its baseline"]);
    dir.write("target.yaml", dir.read("target.yaml").replace("claims: []", "claims: [tls/mutual, lifecycle/scale]"));
    dir.run("qualify --target target.yaml").assert_exit(2, &["has no `scale`", "does not support `tls: mutual`"]);
}

#[test]
fn a_mistake_on_the_command_line_is_named_before_anything_runs() {
    let dir = TestDir::without_docker();
    dir.write("plain.json", "{}");
    dir.write("cilium/cilium-etcd-operator.yaml", "");
    let mistakes = [
        ("reference --requirement core/sprad", "did you mean `core/spread`?"),
        ("reference --set steps=[]", "the target has no parameter `steps`"),
        ("reference --budget write-outag=1s", "did you mean `write-outage`?"),
        ("reference --budget core/spread:failover=1s", "no requirement to run has the measure"),
        ("reference --budget write-outage=1", "did you mean `1s`?"),
        ("reference --etcd 3.5.x", "is not a release"),
        ("reference --etcd 3.5.16 --image etcd=mine:1", "put `{version}` in its name"),
        ("reference --baseline plain.json", "is not a Quorate report"),
        ("reference --requirement core/spread --shard 2/2", "is empty"),
        ("referense", "did you mean `reference`?"),
        ("cilium", "`source` is required (a checkout of"),
        ("cilium --set source=nowhere", "there is no file `nowhere/cilium-etcd-operator.yaml`"),
        ("cilium --set source=cilium --kubernetes 1.34", "needs Kubernetes 1.21 or earlier, not 1.34.3"),
    ];
    for (arguments, phrase) in mistakes {
        dir.run(&format!("qualify --target {arguments}")).assert_exit(2, &[phrase]);
    }
    assert!(!dir.path("quorate-out").exists());
    dir.run("qualify --target cilium --set source=cilium").assert_exit(3, &["1.21.2"]);
}

#[test]
fn shards_merge_only_if_all_are_present_and_have_the_same_settings() {
    let dir = TestDir::without_docker();
    let matrix = "qualify --target reference --profile tls --kubernetes 1.32,1.34 --etcd 3.4.23,3.5.16";
    for shard in 1..=3 {
        dir.run(&format!("{matrix} --shard {shard}/3 --out {shard}")).assert_exit(3, &[]);
    }
    dir.run(&format!("{matrix} --shard 3/3 --set defects=[orphans] --out other")).assert_exit(3, &[]);
    dir.run("qualify --target chart --profile tls --out chart").assert_exit(3, &[]);
    dir.run("merge 1 2 --out all").assert_exit(2, &["3"]);
    dir.run("merge 1 2 other --out all").assert_exit(2, &["other"]);
    assert!(!dir.path("all/report.json").exists());

    dir.run("merge 1 2 3 chart --out all").assert_exit(3, &["1.32.3", "chart"]);
    let rows = dir.report("all")["scenarios"].as_array().unwrap().clone();
    let distinct_trials = BTreeSet::from_iter(rows.iter().map(|row| row["trial"].to_string()));
    assert_eq!(rows.len(), 25);
    assert_eq!(distinct_trials.len(), 25);
    dir.run("check all").assert_exit(3, &["25 inconclusive"]);
}

#[test]
fn a_report_of_one_requirement_still_lists_the_whole_suite() {
    let dir = TestDir::without_docker();
    dir.run("qualify --target reference --requirement core/spread")
        .assert_exit(3, &["profile core (1 of 14 requirements)"]);
    assert_eq!(dir.report("quorate-out")["qualification"]["suite"].as_array().unwrap().len(), 26);
}

#[test]
fn the_docs_list_every_requirement() {
    let dir = TestDir::without_docker();
    dir.run("qualify --target reference").assert_exit(3, &[]);
    let docs = std::fs::read_to_string(repository_path("docs/conformance.md")).unwrap();
    for requirement in dir.report("quorate-out")["qualification"]["requirements"].as_array().unwrap() {
        let [id, sentence] = ["id", "sentence"].map(|key| requirement[key].as_str().unwrap());
        let row = format!("| `{id}` | {sentence} | {} s |", requirement["deadline"].as_f64().unwrap());
        assert!(docs.contains(&row), "{row}");
    }
}
