//! The `kind` lab: scenarios can fail there, and a cluster is reused only while no scenario has changed it.

use crate::docker::{docker, owned_by};
use crate::test_dir::TestDir;
use std::os::unix::fs::PermissionsExt;

/// A StatefulSet of one member with no volume, so deleting the pod deletes the data.
const TARGET: &str = "
name: forgetful
install: [run: [kubectl, create, service, clusterip, etcd, --clusterip=None, --namespace, $(namespace)]]
create:
  - apply:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: etcd}
      spec:
        selector: {matchLabels: {app: etcd}}
        template:
          metadata: {labels: {app: etcd}}
          spec:
            containers:
              - name: etcd
                image: $(image.etcd)
                args: [etcd, --listen-client-urls=http://0.0.0.0:2379, --advertise-client-urls=http://etcd:2379, --initial-cluster-token=$(UID)]
                env: [{name: UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}]
members: {labels: {app: etcd}, service: etcd}
";
const SET_UP: &str = "lab: kind\nkind: {config: one-node}\ntarget: ../target.yaml\netcd: {members: 1}\n";

#[test]
#[ignore = "slow: creates a kind cluster"]
fn a_false_expectation_fails_with_status_1_and_so_does_a_cluster_that_comes_back_empty() {
    let dir = TestDir::with_docker();
    dir.write("target.yaml", TARGET);
    dir.write("s/a.yaml", format!("name: a\n{SET_UP}workload: none\nsteps:\n  - expect: {{nodes: 3}}\n"));
    dir.write(
        "s/b.yaml",
        format!("name: b\n{SET_UP}steps: [kill: leader, expect: {{healthy-members: 1, within: 60s}}]"),
    );
    dir.write("s/c.yaml", format!("name: c\n{SET_UP}workload: none\nsteps: [kill: leader, expect: {{quorum: true, within: 60s}}, expect: {{same-data: true}}]"));
    let phrases = [
        "a.yaml:8",
        "expected members on 3 nodes; saw 1",
        "cluster-rebuilt-empty",
        "saw 0 of the 20 keys",
        "0 passed, 3 failed",
    ];
    let finished = dir.run("run s").assert_exit(1, &phrases);

    let checks = dir.report_rows()[1]["checks"].as_array().unwrap().clone();
    let failed: Vec<_> =
        checks.iter().filter(|check| check["verdict"] == "fail").map(|check| check["name"].as_str().unwrap()).collect();
    assert!(failed.contains(&"durability") && failed.contains(&"cluster-id"), "{failed:?}");
    assert!(finished.output.matches("creating a kind cluster").count() <= 1, "{}", finished.output);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}

#[test]
#[ignore = "slow: creates two kind clusters"]
fn with_two_clusters_two_scenarios_run_at_once_and_neither_sees_the_other() {
    let dir = TestDir::with_docker();
    dir.write("target.yaml", TARGET);
    dir.write("s/a.yaml", format!("name: a\n{SET_UP}workload: none\nsteps: [expect: {{healthy-members: 1, for: 3s}}]"));
    let finished = dir.run("run s --repeat 6 --clusters 2").assert_exit(0, &["6 passed"]);
    assert_eq!(finished.output.matches("creating a kind cluster").count(), 2, "{}", finished.output);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}

#[test]
#[ignore = "slow: creates two kind clusters"]
fn a_scenario_does_not_start_on_the_data_that_an_earlier_one_left_on_a_node() {
    let dir = TestDir::with_docker();
    let on_node = TARGET
        .replace(
            "args: [etcd,",
            "volumeMounts: [{name: data, mountPath: /data}]\n                args: [etcd, --data-dir=/data,",
        )
        .replace("containers:", "volumes: [{name: data, hostPath: {path: /var/etcd}}]\n            containers:");
    dir.write("target.yaml", on_node);
    let steps = "steps: [get: {key: /a, count: 0}, put: {key: /a, value: b}]";
    dir.write("s/a.yaml", format!("name: a\n{SET_UP}workload: none\n{steps}"));
    dir.run("run s --repeat 2").assert_exit(0, &["2 passed", "could write to a `hostPath`"]);
}

#[test]
#[ignore = "slow: creates two kind clusters"]
fn a_scenarios_own_daemon_set_in_kube_system_is_watched_like_any_other() {
    let dir = TestDir::with_docker();
    dir.write("target.yaml", TARGET);
    let pod = "{volumes: [{name: a, hostPath: {path: /var/a}}], containers: [{name: a, image: $(image.tools), \
        command: [sleep, '600'], volumeMounts: [{name: a, mountPath: /a}]}]}";
    let daemon_set = format!(
        "{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: writer, namespace: kube-system}}, spec: \
         {{selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {pod}}}}}}}"
    );
    let steps = format!("steps: [apply: {daemon_set}, expect: {{pod: {{name: writer, state: Ready}}, within: 30s}}]");
    dir.write("s/a.yaml", format!("name: a\n{SET_UP}workload: none\n{steps}"));
    dir.run("run s --repeat 2").assert_exit(0, &["2 passed", "could write to a `hostPath`"]);
}

#[test]
#[ignore = "slow: creates a kind cluster"]
fn a_member_that_its_liveness_probe_kills_fails_the_run_although_it_comes_back() {
    let dir = TestDir::with_docker();
    let probe = "livenessProbe: {tcpSocket: {port: 1}, initialDelaySeconds: 20, periodSeconds: 1, failureThreshold: 1}";
    dir.write("target.yaml", TARGET.replace("args: [etcd,", &format!("{probe}\n                args: [etcd,")));
    let steps = "steps: [expect: {healthy-members: 1}, wait: 25s, expect: {healthy-members: 1, within: 30s}]";
    dir.write("s/a.yaml", format!("name: a\n{SET_UP}workload: none\n{steps}"));
    dir.run("run s").assert_exit(1, &["no-crash: a container of", "with no fault to explain it"]);
}

#[test]
#[ignore = "slow: creates two kind clusters"]
fn a_warm_lab_is_reused_until_a_scenario_changes_it() {
    let mut dir = TestDir::with_docker();
    dir.use_own_cache();
    dir.write("target.yaml", TARGET);
    // `kubectl create` fails if the earlier scenario's object is still there.
    let lease = "apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: added, namespace: kube-system}";
    dir.write("s/lease.txt", lease);
    let add_objects = "run: [kubectl, create, clusterrole, added, --verb=get, --resource=pods], run: [kubectl, create, -f, lease.txt]";
    dir.write("s/a.yaml", format!("name: a\n{SET_UP}workload: none\nsteps: [{add_objects}]"));
    dir.write(
        "s/b.yaml",
        format!(
            "name: b\n{SET_UP}workload: none\nsteps: [{add_objects}, run: [kubectl, label, nodes, --all, dirty=yes]]"
        ),
    );

    // The assertions come after `lab down`, so that a failure leaves no cluster behind.
    let up = dir.run("lab up --config one-node");
    let status = dir.run("lab status");
    let first = dir.run("run s");
    let second = dir.run("run s/a.yaml");
    dir.run("lab down").assert_exit(0, &["removed the warm lab"]);
    up.assert_exit(0, &["is ready"]);
    status.assert_exit(0, &["export KUBECONFIG="]);
    assert!(!first.assert_exit(0, &["2 passed", "was changed"]).output.contains("creating a kind cluster"));
    second.assert_exit(0, &["rebuilding the warm lab"]);
    dir.run("lab status").assert_exit(0, &["there is no warm lab"]);
}

#[test]
#[ignore = "slow: creates a kind cluster, and needs openssl"]
fn a_certificate_has_its_chosen_name_and_a_failure_saves_the_status_the_budget_and_the_endpoints() {
    let dir = TestDir::with_docker();
    let certificate =
        r#"kubectl get secret etcd-client --namespace $(namespace) --output "jsonpath={.data.tls\.crt}" | base64 -d"#;
    let has_name = format!("run: [sh, -c, '{certificate} | openssl x509 -noout -subject | grep application']");
    let set_up = "name: a, lab: kind, target: statefulset, etcd: {tls: mutual}, workload: none";
    dir.write("a.yaml", format!("{{{set_up}, steps: [{has_name}, expect: {{members: 2, within: 1s}}]}}"));
    dir.run("run a.yaml").assert_exit(1, &["within 1s"]);

    let objects: serde_json::Value = serde_json::from_str(&dir.read("quorate-out/a/objects.json")).unwrap();
    let of_kind = |kind: &str| {
        let mut items = objects["items"].as_array().unwrap().iter();
        items.find(|item| item["kind"] == kind).unwrap_or_else(|| panic!("no {kind} in {objects}"))
    };
    assert_eq!(of_kind("StatefulSet")["apiVersion"], "apps/v1");
    assert_eq!(of_kind("StatefulSet")["status"]["readyReplicas"], 3);
    assert_eq!(of_kind("PodDisruptionBudget")["status"]["expectedPods"], 3);
    assert_eq!(of_kind("EndpointSlice")["endpoints"].as_array().unwrap().len(), 3);
}

#[test]
#[ignore = "downloads kind into an empty cache"]
fn an_installed_kind_is_used_for_kubernetes_1_36_only_if_it_is_new_enough() {
    const NOT_A_NODE: &str = "localhost/not-a-node:v1.36.4";
    let mut dir = TestDir::with_docker();
    docker(&["tag", &dir.image_name("tools"), NOT_A_NODE]);
    dir.environment.push(("QUORATE_CACHE", dir.path("cache").display().to_string()));
    dir.environment.push(("PATH", format!("{}:{}", dir.path("bin").display(), std::env::var("PATH").unwrap())));
    let [new, old] = ["0.32.0", "0.31.0"].map(|version| {
        let script = format!("#!/bin/sh\necho 'kind v{version} go1.26 linux/amd64'\n[ \"$1\" = version ]\n");
        dir.write("bin/kind", script);
        std::fs::set_permissions(dir.path("bin/kind"), PermissionsExt::from_mode(0o755)).unwrap();
        dir.run(&format!("lab up --node-image {NOT_A_NODE}"))
    });
    docker(&["rmi", NOT_A_NODE]);
    new.assert_exit(3, &["kind v0.32.0"]);
    old.assert_exit(3, &["downloading kind and more from Debian forky", "Preparing nodes"]);
}

#[test]
#[ignore = "slow: creates a kind cluster"]
fn a_network_policy_that_the_lab_ignores_passes_only_with_allow_partial() {
    let dir = TestDir::with_docker();
    let policy =
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}";
    dir.write("target.yaml", TARGET.replace("create:\n", &format!("create:\n  - apply: {policy}\n")));
    dir.write("s/a.yaml", format!("name: a\n{SET_UP}steps: [expect: {{quorum: true}}]"));
    let reason = || dir.report_rows()[0]["reason"].as_str().unwrap().to_owned();

    dir.run("run s").assert_exit(3, &["1 inconclusive"]);
    let ignored = "the lab does not enforce the NetworkPolicy closed without `--image kube-router=IMAGE`";
    assert_eq!(
        reason(),
        format!("nothing failed, but {ignored}. To accept that as a pass, run with `--allow-partial`")
    );

    dir.run("run s --allow-partial").assert_exit(0, &["1 passed"]);
    assert_eq!(reason(), ignored);
    assert!(dir.report_rows()[0]["again"].as_str().unwrap().contains(" --allow-partial "));

    // The scenario's own policy counts in any namespace, and excuses a step that expects it to block something.
    dir.write("target.yaml", TARGET);
    let elsewhere = policy.replace("name: closed", "name: closed, namespace: kube-public");
    dir.write("s/a.yaml", format!("name: a\n{SET_UP}steps: [apply: {elsewhere}, expect: {{healthy-members: 0}}]"));
    dir.run("run s").assert_exit(3, &["1 inconclusive"]);
    assert!(reason().contains("NetworkPolicy kube-public/closed") && reason().contains("may be why"), "{}", reason());
}
