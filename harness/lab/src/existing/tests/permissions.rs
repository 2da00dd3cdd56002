//! Which flag each step needs.

use super::fake_run::{HARMLESS_STEPS, load_plan, loader};
use crate::existing::details::ClusterDetails;
use crate::existing::permissions::Review;
use crate::existing::{Access, node_access};

const FLAGS: [&str; 4] = ["--allow-dns", "--allow-drains", "--allow-programs", "--kind-cluster"];

/// Returns why the scenario is skipped. `target` and `scenario` are further keys of those files.
fn skip_reason(target: &str, scenario: &str, flags: &[&str]) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let plan = load_plan(folder.path(), target, scenario);
    let access = Access {
        allow_dns: flags.contains(&"--allow-dns"),
        allow_drains: flags.contains(&"--allow-drains"),
        allow_programs: flags.contains(&"--allow-programs"),
        kind_cluster: flags.contains(&"--kind-cluster").then(|| "kind".to_owned()),
        ..Access::default()
    };
    let cluster = ClusterDetails {
        corefile: Some(String::new()),
        dns_pods: vec!["rke2-coredns-abc".to_owned()],
        ..ClusterDetails::default()
    };
    Review::of_plan(&plan, &loader(), &access, &cluster).skip()
}

/// Asserts that this flag is enough, and that all the others together are not.
#[track_caller]
fn assert_needs(flag: &str, target: &str, scenario: &str) {
    assert_eq!(skip_reason(target, scenario, &[flag]), None, "{scenario}");
    let others: Vec<&str> = FLAGS.into_iter().filter(|other| *other != flag).collect();
    let why = skip_reason(target, scenario, &others);
    assert!(why.as_ref().is_some_and(|why| why.contains(flag)), "{scenario}: {why:?}");
}

fn pod(spec: &str) -> String {
    format!("apply: {{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {spec}}}")
}

#[test]
fn a_step_that_reaches_beyond_the_namespace_needs_its_flag() {
    let needs = |flag: &str, steps: &[&str]| {
        steps.iter().for_each(|step| assert_needs(flag, "", &format!("steps: [{step}]")));
    };
    needs("--allow-dns", &["corefile: {remove: errors}", "dns-fault: {code: SERVFAIL}", "stop: coredns"]);
    needs("--allow-dns", &["kill-pod: core", "kill-pod: rke2"]);
    needs("--allow-drains", &["drain: leader", "roll-nodes: graceful", "taint: {nodes: all, key: full}"]);
    needs("--kind-cluster", &["kill-process: leader", "pause: leader", "partition: leader", "wipe: leader"]);
    needs("--kind-cluster", &["loss: {members: leader, percent: 5}", "stall-disk: {members: leader, by: 1s}"]);
    needs("--kind-cluster", &["corrupt: {members: leader, file: db}", "firewall: {nodes: workers, port: 1}"]);
    needs("--kind-cluster", &["restart-node: leader", "power-cut: leader", "stop-node: leader", "cut-node: leader"]);
    needs("--allow-programs", &["run: [ls]", "exec: {command: [ls], node: control-plane}"]);
    needs("--allow-programs", &["exec: {command: [ls], node: all}"]);
    needs(
        "--allow-programs",
        &["patch: {kind: Deployment, name: d, merge: {spec: {template: {spec: {hostPID: true}}}}}"],
    );
    for spec in [
        "{nodeName: control-plane}",
        "{tolerations: [operator: Exists]}",
        "{nodeSelector: {node-role.kubernetes.io/control-plane: ''}}",
        "{volumes: [hostPath: {path: /}]}",
        "{hostNetwork: true}",
        "{containers: [securityContext: {privileged: true}]}",
    ] {
        needs("--allow-programs", &[&pod(spec)]);
    }
}

#[test]
fn a_step_that_changes_two_things_needs_both_flags() {
    for (step, flags) in [
        ("dns-fault: {code: TIMEOUT}", ["--allow-dns", "--kind-cluster"]),
        ("roll-nodes: power-cut", ["--allow-drains", "--kind-cluster"]),
    ] {
        let scenario = format!("steps: [{step}]");
        assert_eq!(skip_reason("", &scenario, &flags), None, "{step}");
        assert!(skip_reason("", &scenario, &[flags[0]]).unwrap().contains(flags[1]), "{step}");
        assert!(skip_reason("", &scenario, &[flags[1]]).unwrap().contains(flags[0]), "{step}");
    }
}

#[test]
fn a_step_in_before_needs_the_same_flag() {
    assert_needs("--allow-programs", "", "before: [exec: {command: [ls], node: all}]\nsteps: [kill: leader]");
    assert_needs("--allow-dns", "", "before: [stop: coredns]\nsteps: [kill: leader]");
}

#[test]
fn a_step_within_the_namespace_needs_no_flag() {
    let harmless = pod("{hostNetwork: false, tolerations: [{key: full, operator: Exists}]}");
    let execs = "exec: {command: [ls]}, exec: {command: [ls], node: workers, secrets: [tls]}";
    let steps = format!("steps: [kill: leader, restart: all, kill-pod: web, stop: web, {execs}, {harmless}]");
    assert_eq!(skip_reason("", &steps, &[]), None);
    let operator = pod("{tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}");
    assert_eq!(skip_reason(&format!("install: [{operator}]"), "steps: [kill: leader]", &[]), None);
}

#[test]
fn no_flag_allows_a_step_that_cannot_be_undone_or_that_changes_the_users_objects() {
    for step in [
        "delay: {members: leader, by: 1s}",
        "bandwidth: {members: leader, per-second: 1MiB}",
        "taint: {nodes: workers, key: full, effect: NoExecute}",
        "firewall: {nodes: all, port: 1}",
        "delete: {kind: Pod, metadata: {name: p, namespace: kube-system}}",
        "withdraw: {kind: Namespace, metadata: {name: default}}",
        "patch: {kind: StorageClass.storage.k8s.io, name: standard, merge: {a: b}}",
    ] {
        assert!(skip_reason("", &format!("steps: [{step}]"), &FLAGS).is_some(), "{step}");
    }
}

#[test]
fn a_targets_own_steps_need_their_flags_when_a_scenario_asks_for_them() {
    let backups = format!("backup: {HARMLESS_STEPS}\nrestore: [run: [ls]]");
    let reload = "certificates: {secrets: [{secret: s, ca: a, certificate: b, key: c}], reload: [run: [ls]]}";
    let previous = format!("parameters: {{how: {HARMLESS_STEPS}}}\ninstall: $(how)\nprevious: {{how: [run: [ls]]}}");
    for (target, steps) in [
        ("scale: [run: [ls]]", "scale: 5"),
        ("upgrade: {from: 3.4.23, to: 3.5.16, steps: [helm-uninstall: etcd]}", "upgrade: 3.5.16"),
        (&format!("backup: [run: [ls]]\nrestore: {HARMLESS_STEPS}"), "snapshot: a"),
        (&backups, "snapshot: a, restore: a"),
        ("delete: [run: [ls]]", "cluster: delete"),
        (reload, "certificates: {reload: true}"),
        (&previous, "release: previous"),
    ] {
        assert_needs("--allow-programs", target, &format!("steps: [{steps}]"));
        assert_eq!(skip_reason(target, "steps: [kill: leader]", &[]), None, "{target}");
    }
    assert_needs("--allow-programs", "create: [run: [ls]]", "steps: [kill: leader]");
    assert_needs("--allow-programs", &format!("install: [{}]", pod("{hostPID: true}")), "steps: [kill: leader]");
    assert_needs("--allow-dns", "operator: coredns", "steps: [operator: stop]");
    assert_needs("--allow-dns", "operator: coredns", "steps: [operator: kill]");
}

#[test]
fn a_kustomization_is_refused_if_its_pods_reach_a_node() {
    let refusal = |spec: serde_json::Value| {
        node_access::refuse_in_target(&[serde_json::json!({"metadata": {"name": "p"}, "spec": spec})]).err()
    };
    assert!(refusal(serde_json::json!({"hostPID": true})).unwrap().to_string().contains("--allow-programs"));
    assert!(refusal(serde_json::json!({"tolerations": [{"operator": "Exists"}]})).is_none());
}

#[test]
fn a_crd_whose_schema_has_a_host_path_is_not_refused() {
    let is_refused = |kind: &str| {
        let object = serde_json::json!({"kind": kind, "spec": {"properties": {"hostPath": {"type": "object"}}}});
        node_access::refuse_in_target(&[object]).is_err()
    };
    assert!(!is_refused("CustomResourceDefinition"));
    assert!(is_refused("EtcdCluster"));
}

#[test]
fn no_flag_allows_a_target_to_install_cert_manager() {
    let target = "cert-manager: [{apiVersion: v1, kind: Namespace, metadata: {name: cert-manager}}]";
    let why = skip_reason(target, "steps: [kill: leader]", &FLAGS);
    assert!(why.as_ref().is_some_and(|why| why.contains("installs cert-manager")), "{why:?}");
}
