//! `qualify` and `merge`. Without Docker, what is not skipped is inconclusive, which still shows what was to run.

use crate::desk::{Desk, finish};
use serde_json::Value;
use std::collections::BTreeSet;

fn report(desk: &Desk, folder: &str) -> Value {
    serde_json::from_str(&desk.read(&format!("{folder}/report.json"))).unwrap()
}

/// The requirements that have this verdict.
fn with(report: &Value, verdict: &str) -> Vec<String> {
    let rows = report["scenarios"].as_array().unwrap().iter().filter(|row| row["verdict"] == verdict);
    rows.map(|row| row["trial"]["requirement"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn what_a_target_does_not_claim_is_skipped_and_each_requirement_is_claimed_by_one() {
    let desk = Desk::without_docker();
    desk.run("qualify --target reference").ends(3, &["UNDECIDED", "does not claim lifecycle/backup-restore"]);
    let reference = report(&desk, "quorate-out");
    assert_eq!(with(&reference, "skipped"), ["lifecycle/backup-restore"]);
    assert_eq!(with(&reference, "inconclusive").iter().filter(|id| id.starts_with("core/")).count(), 14);

    desk.run("qualify --target statefulset --out set").ends(3, &["has no `operator`"]);
    let skipped = with(&report(&desk, "set"), "skipped");
    let core: Vec<_> = skipped.iter().filter(|id| id.starts_with("core/")).collect();
    assert_eq!(core, ["core/operator-absence", "core/operator-restart"]);
    assert!(!skipped.contains(&"lifecycle/backup-restore".to_owned()));
}

#[test]
fn core_cannot_be_disclaimed_and_a_claim_needs_its_steps() {
    let desk = Desk::without_docker();
    desk.run("qualify --target single-pod").ends(2, &["core/clean-deletion cannot be run", "has no `delete`"]);
    desk.run("init --target").ends(0, &["quorate qualify --target target.yaml"]);
    desk.run("qualify --target target.yaml --profile core").ends(3, &["14 inconclusive"]);
    let whole = desk.read("target.yaml");
    let evasions = [
        (whole.replace("\noperator:", "\n#"), "has no `operator`"),
        (whole[..whole.find("\nstatus:").unwrap()].to_owned(), "has no `status`"),
        (whole.clone() + "requirements: {core/majority-loss: {deadline: 1s}}", "cannot be less than 90s"),
    ];
    for (text, wanted) in evasions {
        desk.write("evasive.yaml", text);
        desk.run("qualify --target evasive.yaml").ends(2, &[wanted]);
    }
    desk.run("qualify --target target.yaml --baseline quorate-out").ends(2, &["would replace its baseline"]);
    desk.write("target.yaml", desk.read("target.yaml").replace("claims: []", "claims: [tls/mutual, lifecycle/scale]"));
    desk.run("qualify --target target.yaml").ends(2, &["has no `scale`", "does not support `tls: mutual`"]);
}

#[test]
fn a_mistake_on_the_command_line_is_named_before_anything_runs() {
    let desk = Desk::without_docker();
    desk.write("plain.json", "{}");
    desk.write("cilium/cilium-etcd-operator.yaml", "");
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
    for (arguments, wanted) in mistakes {
        desk.run(&format!("qualify --target {arguments}")).ends(2, &[wanted]);
    }
    assert!(!desk.path("quorate-out").exists());
    desk.run("qualify --target cilium --set source=cilium").ends(3, &["1.21.2"]);
}

#[test]
fn shards_of_a_matrix_merge_only_when_all_are_there_and_alike() {
    let desk = Desk::without_docker();
    let matrix = "qualify --target reference --profile tls --kubernetes 1.32,1.34 --etcd 3.4.23,3.5.16";
    for shard in 1..=3 {
        desk.run(&format!("{matrix} --shard {shard}/3 --out {shard}")).ends(3, &[]);
    }
    desk.run(&format!("{matrix} --shard 3/3 --set defects=[orphans] --out other")).ends(3, &[]);
    desk.run("qualify --target chart --profile tls --out chart").ends(3, &[]);
    desk.run("merge 1 2 --out all").ends(2, &["3"]);
    desk.run("merge 1 2 other --out all").ends(2, &["other"]);
    assert!(!desk.path("all/report.json").exists());

    desk.run("merge 1 2 3 chart --out all").ends(3, &["1.32.3", "chart"]);
    let rows = report(&desk, "all")["scenarios"].as_array().unwrap().clone();
    assert_eq!((rows.len(), BTreeSet::from_iter(rows.iter().map(|row| row["trial"].to_string())).len()), (25, 25));
    desk.run("check all").ends(3, &["25 inconclusive"]);
}

#[test]
fn a_selection_records_the_whole_suite() {
    let desk = Desk::without_docker();
    desk.run("qualify --target reference --requirement core/spread").ends(3, &["profile core (1 of 14 requirements)"]);
    assert_eq!(report(&desk, "quorate-out")["qualification"]["suite"].as_array().unwrap().len(), 26);
}

#[test]
fn the_docs_list_every_requirement() {
    let desk = Desk::without_docker();
    desk.run("qualify --target reference").ends(3, &[]);
    let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/conformance.md")).unwrap();
    for one in report(&desk, "quorate-out")["qualification"]["requirements"].as_array().unwrap() {
        let [id, sentence] = ["id", "sentence"].map(|key| one[key].as_str().unwrap());
        let row = format!("| `{id}` | {sentence} | {} s |", one["deadline"].as_f64().unwrap());
        assert!(docs.contains(&row), "{row}");
    }
}

#[test]
#[ignore = "slow"]
fn an_interrupted_run_resumes_and_a_later_one_is_held_against_it() {
    let desk = Desk::with_docker();
    let qualify = "qualify --target reference --requirement core/bootstrap,core/spread";
    let child = desk.start_until(&format!("{qualify} --out good"), "[2/2]");
    assert!(std::process::Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
    finish(child).ends(3, &["UNDECIDED"]);
    desk.run(&format!("{qualify} --out good")).ends(0, &["with 1 trial done", "[1/1] core/spread", "PARTIAL"]);
    assert!(desk.read("good/summary.md").contains("sha256:"));

    let worse = "--set defects=[no-anti-affinity] --budget core/bootstrap:set-up=1ms --baseline good/report.json";
    desk.run(&format!("{qualify} {worse}")).ends(1, &["NO-GO", "its budget is 0.001 s"]);
    assert_eq!(report(&desk, "quorate-out")["changes"].as_array().unwrap().len(), 2);
}
