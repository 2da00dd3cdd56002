//! Target files: their mistakes, and how their images reach the lab.

use crate::desk::{Desk, docker};

const SOUND: &str = "name: t\ncreate: [run: [\"true\"]]\nmembers: {labels: {app: etcd}, service: etcd}\n";

#[test]
fn a_mistake_in_a_target_names_its_line_and_field() {
    let desk = Desk::without_docker();
    let mistakes = [
        ("claims: [tsl]", "`claims` has `tsl`"),
        ("requirements: {core/sprad: {deadline: 1m}}", "did you mean `core/spread`?"),
        ("requirements: {core/spread: {known-failure: {link: later}}}", "`link` is `later`"),
        ("status: {kind: K, name: n, size: 'status size'}", "`size`: `status size` is not a JSONPath"),
        ("kubernetes: {min: new}", "`new` is not a release of Kubernetes"),
        ("upgrade: {from: 3.5.16, to: v3.5.16, steps: []}", "to itself"),
        ("previous: {image: old}", "the target has no parameter `image`"),
        ("install: [helm: {chart: chart, release: r}]", "there is no file `chart`"),
        ("install: [kustomize: {namespace: n}]", "`kustomize` needs a folder, or a list of `resources`"),
        ("certificates: {secrets: []}", "`secrets` is empty"),
    ];
    for (line, wanted) in mistakes {
        desk.write("t.yaml", format!("{SOUND}{line}\n"));
        desk.run("validate t.yaml").ends(2, &["t.yaml:4: ", wanted]);
    }
}

#[test]
fn a_target_chooses_a_requirements_deadline_and_a_scenario_that_breaks_one_changes_nothing_of_it() {
    let desk = Desk::without_docker();
    desk.write("s.yaml", "name: s\nbreaks: core/spread\nmust-fail: {check: spread}\n");
    desk.run("validate s.yaml").ends(0, &["s (kind, 1 step)"]);
    desk.write("s.yaml", "name: s\nbreaks: core/spread\nworkload: none\n");
    desk.run("validate s.yaml").ends(2, &["s.yaml:3: a requirement is broken as it is", "add `must-fail`"]);
    desk.write("s.yaml", "name: s\nbreaks: core/sprad\n");
    desk.run("validate s.yaml").ends(2, &["did you mean `core/spread`?"]);

    // Too short a deadline for the requirement's `steady` shows that it has reached the steps.
    desk.write("t.yaml", format!("{SOUND}requirements: {{lifecycle/wiped-volume: {{deadline: 1s}}}}"));
    desk.run("qualify --target t.yaml").ends(2, &["`steady` needs a longer `within`"]);
}

const TARGET: &str = "
name: kustomized
parameters: {image: null, label: etcd, container: etcd}
create:
  - kustomize:
      resources: [base]
      patches: [{target: {kind: Pod}, patch: '- {op: replace, path: /spec/containers/0/image, value: \"$(image)\"}'}]
members: {labels: {app: $(label)}, container: $(container), service: etcd}
";
const POD: &str = "
apiVersion: v1
kind: Pod
metadata: {name: etcd, labels: {app: etcd}}
spec:
  containers:
    - name: etcd
      imagePullPolicy: Always
      args: [etcd, --listen-client-urls=http://0.0.0.0:2379, --advertise-client-urls=http://etcd:2379]
";
const SCENARIO: &str = "
name: s
lab: kind
kind: {config: one-node}
target: target.yaml
etcd: {members: 1}
workload: none
parameters: {image: localhost/unlisted-etcd}
cases:
  - name: sound
  - {name: label, set: {parameters.label: other}}
  - {name: container, set: {parameters.container: etcd-main}}
  # Nothing listens on port 1 of this machine.
  - {name: image, set: {parameters.image: '127.0.0.1:1/absent:1'}}
steps: [expect: {quorum: true}]
";

#[test]
fn an_unlisted_image_that_is_always_pulled_reaches_the_lab_and_a_misfit_is_not_the_systems_failure() {
    let desk = Desk::with_docker();
    let built = desk.run("images etcd").ends(0, &[]).stdout;
    docker(&["tag", built.split_whitespace().nth(1).unwrap(), "localhost/unlisted-etcd"]);
    let files = [
        ("target.yaml", TARGET),
        ("base/pod.yaml", POD),
        ("base/kustomization.yaml", "resources: [pod.yaml]"),
        ("s.yaml", SCENARIO),
    ];
    files.iter().for_each(|(name, text)| desk.write(name, text));
    let ran = desk.run("run s.yaml");
    docker(&["rmi", "localhost/unlisted-etcd"]);

    ran.ends(3, &["1 passed, 0 failed, 3 inconclusive"]);
    let rows = desk.rows();
    assert!(rows[0]["images"]["localhost/unlisted-etcd:latest"].as_str().unwrap().contains("sha256:"));
    let wanted = [
        "(app=other) matched 0 pods in the namespace quorate; these labels exist: [app=etcd]",
        "`members.container` is `etcd-main`, and etcd has no such container",
        "a pod needs the image 127.0.0.1:1/absent:1",
    ];
    for (row, wanted) in rows[1..].iter().zip(wanted) {
        assert!(row["reason"].as_str().unwrap().contains(wanted), "{}", row["reason"]);
    }
}
