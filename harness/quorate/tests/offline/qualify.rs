//! `qualify` and `merge`. Without Docker, every requirement that would have run is inconclusive, so the report still shows
//! what was selected.

use crate::test_dir::{TestDir, read_tree, repository_path};
use serde_json::Value;
use std::collections::BTreeSet;

/// Returns the IDs of the requirements that have this verdict.
fn requirements_with(report: &Value, verdict: &str) -> Vec<String> {
    let rows = report["scenarios"].as_array().unwrap().iter().filter(|row| row["verdict"] == verdict);
    rows.map(|row| row["trial"]["requirement"].as_str().unwrap().to_owned()).collect()
}

/// Returns the number of requirements whose ID starts with `prefix`.
fn count_requirements(prefix: &str) -> usize {
    read_tree(&repository_path("scenarios/conformance")).keys().filter(|path| path.starts_with(prefix)).count()
}

#[test]
fn unclaimed_requirements_are_skipped_and_some_built_in_target_claims_each() {
    let dir = TestDir::without_docker();
    dir.run("qualify --target reference").assert_exit(3, &["UNDECIDED", "does not claim lifecycle/backup-restore"]);
    let reference = dir.report("quorate-out");
    let unclaimed = requirements_with(&reference, "skipped");
    assert_eq!(
        unclaimed,
        ["lifecycle/backup-restore", "recovery/failed-backup", "recovery/s3-restore", "recovery/scale-to-zero"]
    );
    assert_eq!(
        requirements_with(&reference, "inconclusive").iter().filter(|id| id.starts_with("core/")).count(),
        count_requirements("core/")
    );

    dir.run("qualify --target statefulset --out set").assert_exit(3, &["has no `operator`"]);
    let skipped = requirements_with(&dir.report("set"), "skipped");
    let core: Vec<_> = skipped.iter().filter(|id| id.starts_with("core/")).collect();
    assert_eq!(core, ["core/operator-absence", "core/operator-restart"]);
    assert!(unclaimed.iter().all(|id| !skipped.contains(id)), "{skipped:?}");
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
    dir.write("target.yaml", dir.read("target.yaml").replace("tls/mutual, lifecycle/scale", "recovery/quota"));
    dir.run("qualify --target target.yaml").assert_exit(2, &["has no `compacts-every`"]);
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
        .assert_exit(3, &[&format!("profile core (1 of {} requirements)", count_requirements("core/"))]);
    assert_eq!(dir.report("quorate-out")["qualification"]["suite"].as_array().unwrap().len(), count_requirements(""));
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

#[test]
fn a_required_feature_that_the_target_lacks_is_a_no_go() {
    let dir = TestDir::without_docker();
    let reason = "required, but not claimed by reference: lifecycle/backup-restore";
    dir.run("qualify --target reference --requirement core/spread --require tls/mutual,lifecycle")
        .assert_exit(1, &["NO-GO", reason]);
    let report = dir.report("quorate-out");
    assert_eq!(requirements_with(&report, "inconclusive").iter().filter(|id| id.starts_with("tls/")).count(), 1);
    assert!(report["qualification"]["again"].as_str().unwrap().contains("--require=tls/mutual,lifecycle"));
    dir.run("check quorate-out").assert_exit(1, &[reason]);

    dir.run("qualify --target statefulset --require core --require tls --out all").assert_exit(3, &["UNDECIDED"]);
    let plan = &dir.report("all")["qualification"];
    let count = |key: &str| plan[key].as_array().unwrap().len();
    assert_eq!(count("requirements"), count("suite"), "`--require` alone does not narrow the selection");
    dir.run("qualify --target statefulset --profile tls --require core/operator-restart --out one")
        .assert_exit(1, &["required, but not applicable to statefulset: core/operator-restart"]);
    dir.run("qualify --target reference --require lifecycel").assert_exit(2, &["did you mean `lifecycle`?"]);
}

const CONFIGURED: &str = "\
name: mine
parameters: {tag: old, label: plain, size: 1, auth: {rootPassword: CANARY-default}, env: [], passwords: {root: CANARY-map}}
tls: {none: {}, mutual: {}}
configurations:
  defaults: {description: As it ships., tls: none}
  hardened:
    parameters:
      tag: 1.10
      label: $(size),$$(literal)
      size: 2
      auth: {rootPassword: tiger, user: admin}
      env: [{name: ROOT_PASSWORD, value: CANARY-env}]
create:
  - run: [echo, '$(label)', '$(size)']
members: {labels: {app: etcd}, service: etcd}
client: {secret: etcd-tls, ca: ca.crt, certificate: tls.crt, key: tls.key}
claims: [tls/mutual]
";

#[test]
fn a_configuration_sets_parameters_beneath_set_and_the_report_conceals_their_passwords() {
    let dir = TestDir::without_docker();
    dir.write("mine.yaml", CONFIGURED);
    let qualify = "qualify --target mine.yaml --requirement core/spread";
    let finished = dir
        .run(&format!("{qualify} --configuration hardened --set size=5 --set auth.token=CANARY-flag"))
        .assert_exit(3, &["Configuration: hardened", "TLS mode: mutual", "Parameter size: 5"]);
    dir.assert_no_canary(&finished);
    let report = dir.report("quorate-out");
    let expected = serde_json::json!({
        "tag": "1.10",
        "label": "\"$(size),$$(literal)\"",
        "size": "5",
        "passwords": "(concealed)",
        "auth": "{rootPassword: (concealed), user: admin, token: (concealed)}",
        "env": "[{name: ROOT_PASSWORD, value: (concealed)}]",
    });
    assert_eq!(report["qualification"]["subjects"][0]["parameters"], expected);
    assert!(report["scenarios"][0]["again"].as_str().unwrap().contains("--configuration=hardened"));

    let finished = dir.run(&format!("{qualify} --fresh")).assert_exit(3, &["TLS mode: mutual", "Parameter size: 1"]);
    dir.assert_no_canary(&finished);
    dir.run(&format!("{qualify} --configuration hard")).assert_exit(2, &["it has defaults, hardened"]);
    dir.write("mine.yaml", CONFIGURED.replace("tls: none}", "tls: server, parameters: {sise: 3}}"));
    dir.run(&format!("{qualify} --configuration defaults"))
        .assert_exit(2, &["mine.yaml:5", "did you mean `size`?", "does not support `tls: server`"]);
}

#[test]
fn configurations_merge_side_by_side_and_one_without_mutual_tls_does_not_claim_tls() {
    let dir = TestDir::without_docker();
    dir.write("mine.yaml", CONFIGURED);
    let qualify = "qualify --target mine.yaml --requirement core/spread --require tls/mutual";
    let reason = "the configuration defaults has no TLS";
    let finished = dir
        .run(&format!("{qualify} --configuration defaults --out defaults"))
        .assert_exit(1, &["TLS mode: none", reason]);
    let output = &finished.output;
    assert!(output.lines().any(|line| line.contains("SKIP") && line.contains(reason)), "{output}");
    assert!(!output.contains("does not claim tls/mutual") && !output.contains("which has `tls:"), "{output}");
    dir.run(&format!("{qualify} --configuration hardened --out hardened")).assert_exit(3, &["2 inconclusive"]);
    dir.run("merge defaults hardened --out both").assert_exit(1, &["not claimed by mine:defaults: tls/mutual"]);
    let subjects = dir.report("both")["subjects"].as_array().unwrap().clone();
    let decisions = Vec::from_iter(subjects.iter().map(|each| format!("{} {}", each["target"], each["decision"])));
    assert_eq!(decisions, [r#""mine:defaults" "no-go""#, r#""mine:hardened" "undecided""#]);
}

#[test]
fn a_configuration_with_tls_on_one_port_shows_its_ports_and_does_not_claim_tls() {
    let qualify = "qualify --target chart --configuration passwords --requirement core/spread --require tls/mutual";
    let shown = ["TLS mode: mutual, on the peer port only", "Parameter client-port: 4001", "does not claim tls/mutual"];
    TestDir::without_docker().run(qualify).assert_exit(1, &shown);
}

#[test]
fn resume_conflicts_with_fresh() {
    let dir = TestDir::without_docker();
    dir.run("qualify --target reference --resume --fresh").assert_exit(2, &["--resume", "cannot be used with"]);
}
