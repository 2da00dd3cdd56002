//! How a target's images reach the lab, and what happens when its file does not match its pods.

use crate::docker::docker;
use crate::test_dir::TestDir;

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
#[ignore = "slow: creates a kind cluster"]
fn a_local_image_is_loaded_despite_its_pull_policy_and_a_wrong_target_file_is_inconclusive() {
    let dir = TestDir::with_docker();
    docker(&["tag", &dir.image_name("etcd"), "localhost/unlisted-etcd"]);
    dir.write("target.yaml", TARGET);
    dir.write("base/pod.yaml", POD);
    dir.write("base/kustomization.yaml", "resources: [pod.yaml]");
    dir.write("s.yaml", SCENARIO);
    let finished = dir.run("run s.yaml");
    docker(&["rmi", "localhost/unlisted-etcd"]);

    finished.assert_exit(3, &["1 passed, 0 failed, 3 inconclusive"]);
    let rows = dir.report_rows();
    assert!(rows[0]["images"]["localhost/unlisted-etcd:latest"].as_str().unwrap().contains("sha256:"));
    let reasons = [
        "(app=other) matched 0 pods in the namespace quorate; these labels exist: [app=etcd]",
        "`members.container` is `etcd-main`, and etcd has no such container",
        "a pod needs the image 127.0.0.1:1/absent:1",
    ];
    for (row, reason) in rows[1..].iter().zip(reasons) {
        assert!(row["reason"].as_str().unwrap().contains(reason), "{}", row["reason"]);
    }
}
