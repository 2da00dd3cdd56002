//! Mistakes in target files.

use crate::test_dir::TestDir;

const VALID_TARGET: &str = "name: t\ncreate: [run: [\"true\"]]\nmembers: {labels: {app: etcd}, service: etcd}\n";

#[test]
fn a_mistake_in_a_target_names_its_line_and_field() {
    let dir = TestDir::without_docker();
    let mistakes = [
        ("claims: [tsl]", "`claims` has `tsl`"),
        ("requirements: {core/sprad: {deadline: 1m}}", "did you mean `core/spread`?"),
        ("requirements: {core/spread: {known-failure: {link: later}}}", "`link` is `later`"),
        ("status: {kind: K, name: n, size: 'status size'}", "`size`: `status size` is not a JSONPath"),
        ("kubernetes: {min: new}", "`new` is not a release of Kubernetes"),
        ("upgrade: {from: 3.5.16, to: v3.5.16, steps: []}", "to itself"),
        ("previous: {image: old}", "the target has no parameter `image`"),
        ("configurations: {big: {parameters: {size: 5}}}", "the target has no parameter `size`"),
        ("configurations: {safe: {tls: mutual}}", "the target does not support `tls: mutual`"),
        ("configurations: {safe: {tls: mutual}}\ntls: {none: {}, mutual: }", "does not support `tls: mutual`"),
        ("install: [helm: {chart: chart, release: r}]", "there is no file `chart`"),
        ("install: [kustomize: {namespace: n}]", "`kustomize` needs a folder, or a list of `resources`"),
        ("cert-manager: [cert-manager.yaml]", "there is no file `cert-manager.yaml`"),
        ("certificates: {secrets: []}", "`secrets` is empty"),
    ];
    for (line, phrase) in mistakes {
        dir.write("t.yaml", format!("{VALID_TARGET}{line}\n"));
        dir.run("validate t.yaml").assert_exit(2, &["t.yaml:4: ", phrase]);
    }
}

#[test]
fn a_scenario_with_breaks_cannot_change_the_requirement() {
    let dir = TestDir::without_docker();
    dir.write("s.yaml", "name: s\nbreaks: core/spread\nmust-fail: {check: spread}\n");
    dir.run("validate s.yaml").assert_exit(0, &["s (kind, 1 step)"]);
    dir.write("s.yaml", "name: s\nbreaks: core/spread\nworkload: none\n");
    dir.run("validate s.yaml")
        .assert_exit(2, &["s.yaml:3: with `breaks`, `workload` comes from the requirement", "add `must-fail`"]);
    dir.write("s.yaml", "name: s\nbreaks: core/sprad\n");
    dir.run("validate s.yaml").assert_exit(2, &["did you mean `core/spread`?"]);
}

#[test]
fn a_targets_own_deadline_is_used_in_the_requirements_steps() {
    let dir = TestDir::without_docker();
    // The deadline is shorter than the requirement's `steady`, so using it causes this error.
    dir.write("t.yaml", format!("{VALID_TARGET}requirements: {{lifecycle/wiped-volume: {{deadline: 1s}}}}"));
    dir.run("qualify --target t.yaml").assert_exit(2, &["`steady` needs a longer `within`"]);
}
