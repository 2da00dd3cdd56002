//! The `existing` lab: scenarios on a user's cluster, which Quorate reaches only through the Kubernetes API.

use crate::cluster::Cluster;
use crate::docker::{docker, owned_by};
use crate::registry::Registry;
use crate::test_dir::{TestDir, finish};
use std::collections::BTreeMap;

/// A script that prints every part of the cluster that a run may change.
const PRINT_STATE: &str = "kubectl get namespaces,crds,pv -o name; kubectl get jobs -A -o name; kubectl -n kube-system get configmap coredns -o jsonpath={.data}
    kubectl -n kube-system get deployment coredns -o jsonpath={.spec.replicas}; kubectl get nodes -o jsonpath={..spec}";

/// Disables Docker for the program, and returns the flags that select the cluster by a kubeconfig.
fn use_api_only(cluster: &mut Cluster, kubeconfig: &str) -> String {
    cluster.dir.disable_docker();
    let relay = &cluster.relay_image;
    format!("--kubeconfig {kubeconfig} --relay {relay} --image etcd=localhost/quorate/etcd:v{{version}}")
}

/// Returns the verdict on each `core` requirement, by a name such as `leader-loss`.
fn verdicts(dir: &TestDir) -> BTreeMap<String, String> {
    let mut verdicts = BTreeMap::new();
    for row in dir.report_rows() {
        let name = row["name"].as_str().unwrap().replace("conformance/core/", "");
        verdicts.insert(name, row["verdict"].as_str().unwrap().to_owned());
    }
    verdicts
}

#[test]
#[ignore = "slow: qualifies a target twice on kind"]
fn core_gives_the_same_verdicts_through_the_relay_as_directly() {
    let mut cluster = Cluster::up(TestDir::with_docker(), "three-workers");
    cluster.add_user("quorate-run", &["run", "allow-dns", "allow-drains"]);
    let qualify = "qualify --target reference --fresh --set defects=[orphans]";
    let flags = use_api_only(&mut cluster, "quorate-run");
    let before = cluster.sh(PRINT_STATE);
    let finished =
        cluster.dir.run(&format!("{qualify} --profile core {flags} --allow-dns --allow-drains --allow-partial"));
    finished.assert_exit(
        1,
        &["9 passed, 1 failed, 5 skipped", "needs `--kind-cluster`", "--allow-dns", "drained, and not restarted"],
    );
    assert_eq!(cluster.sh(PRINT_STATE), before);
    let mut relayed = verdicts(&cluster.dir);
    relayed.retain(|_, verdict| verdict != "skipped");
    assert!(["leader-loss", "rolling-drain", "dns-outage"].iter().all(|name| relayed[*name] == "pass"));

    let without_allow_dns = format!(
        "qualify --target reference --fresh --requirement core/bootstrap,core/dns-outage,core/leader-loss {flags}"
    );
    cluster.dir.run(&without_allow_dns).assert_exit(3, &["1 passed", "scales CoreDNS to 0, which needs `--allow-dns`"]);
    assert_eq!(verdicts(&cluster.dir)["leader-loss"], "inconclusive", "a kill through the API is weaker");

    cluster.dir.enable_docker();
    let not_skipped: Vec<String> = relayed.keys().map(|name| format!("core/{name}")).collect();
    cluster.dir.run(&format!("{qualify} --requirement {}", not_skipped.join(","))).assert_exit(1, &[]);
    assert_eq!(verdicts(&cluster.dir), relayed);
}

#[test]
#[ignore = "slow: runs several scenarios on kind"]
fn a_cluster_is_restored_after_a_refused_killed_or_broken_run() {
    let mut cluster = Cluster::up(TestDir::with_docker(), "three-workers");
    let flags = use_api_only(&mut cluster, "admin");
    let dir = &cluster.dir;
    let before = cluster.sh(PRINT_STATE);

    // A dry run and a refused run change nothing.
    let faults = "corefile: {remove: ip6.arpa}, corefile: {remove: errors}, drain: follower, taint: {nodes: all, key: full}, stop: coredns";
    dir.write("long.yaml", format!("name: long\nlab: existing\nsteps: [{faults}, wait: 2m]"));
    let run_long = format!("run long.yaml {flags} --allow-dns --allow-drains");
    dir.run("run long.yaml --kubeconfig admin").assert_exit(2, &["--relay IMAGE"]);
    dir.run(&format!("{run_long} --dry-run"))
        .assert_exit(0, &["changes the Corefile", "cordons", "taints nodes with full", "etcdclusters"]);
    dir.run(&format!("run long.yaml {flags} --allow-dns")).assert_exit(3, &["SKIP", "needs `--allow-drains`"]);
    dir.write(
        "theirs.yaml",
        "name: theirs\nlab: existing\nsteps: [delete: {kind: Namespace, metadata: {name: quorate}}]",
    );
    dir.run(&format!("run theirs.yaml {flags}")).assert_exit(3, &["outside Quorate's namespaces"]);
    assert_eq!(cluster.sh(PRINT_STATE), before);

    // `clean` undoes the faults of a run that was killed, but not those of a live run.
    let mut child = dir.start_until(&run_long, "wait: 2m");
    dir.run("clean --kubeconfig admin").assert_exit(3, &["another run is using this cluster"]);
    assert_ne!(cluster.sh(PRINT_STATE), before);
    child.kill().unwrap();
    finish(child);
    cluster.sh("kubectl -n quorate-lab wait --for=delete jobs --all --timeout=30s");
    dir.run("clean --kubeconfig admin")
        .assert_exit(0, &["put the Corefile back", "uncordon", "scale coredns to 1", "take the taint full"]);
    assert_eq!(cluster.sh(PRINT_STATE), before);

    // A run that loses its relay is inconclusive, and still cleans up.
    dir.write("held.yaml", "name: held\nlab: existing\ntarget: statefulset\nbudgets: {write-outage: 1s}\nsteps: [expect: {quorum: true, for: 2m}]");
    let child = dir.start_until(&format!("run held.yaml {flags}"), "for: 2m");
    cluster.sh("kubectl -n quorate-lab delete pods --all --wait=false");
    finish(child).assert_exit(3, &["INCONCLUSIVE", "the relay was lost"]);
    assert_eq!(cluster.sh(PRINT_STATE), before);

    // With `--kind-cluster`, `clean` also undoes faults on the nodes.
    cluster.dir.enable_docker();
    let dir = &cluster.dir;
    let kind_flag = format!("--kind-cluster {}", cluster.name);
    dir.run("clean --kind-cluster no-such").assert_exit(2, &[&cluster.name]);
    dir.write(
        "off.yaml",
        "name: off\nlab: kind\ntarget: statefulset\nsteps: [cut-node: follower, stop-node: leader, wait: 2m]",
    );
    let mut child = dir.start_until(&format!("run off.yaml {kind_flag}"), "wait: 2m");
    child.kill().unwrap();
    let killed = finish(child);
    dir.run(&format!("clean {kind_flag}")).assert_exit(0, &["start quorate-", "take the packet filters off"]);
    cluster.sh("kubectl wait --for=condition=Ready nodes --all --timeout=60s");
    let finished = dir
        .run(&format!("qualify --target statefulset --requirement core/node-loss,core/partition {kind_flag}"))
        .assert_exit(0, &["2 passed"]);
    assert_eq!(cluster.sh(PRINT_STATE), before);
    assert_eq!(owned_by(killed.pid), [0, 0, 0]);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}

/// A stand-in for an operator in a namespace of its own, and one etcd pod that has a volume.
const TARGET_WITH_OWN_NAMESPACE: &str = r#"
name: own-namespace
required: {image: the operator's image}
parameters: {pull: IfNotPresent}
operator: manager
install:
  - apply: {apiVersion: v1, kind: Namespace, metadata: {name: etcd-operator-system}}
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: manager, namespace: etcd-operator-system}
      spec:
        selector: {matchLabels: {app: manager}}
        template:
          metadata: {labels: {app: manager}}
          spec:
            terminationGracePeriodSeconds: 1
            containers:
              - {name: manager, image: $(image), imagePullPolicy: $(pull), command: [sh, -c, "echo managing; sleep 600"]}
  - wait: {kind: Deployment, name: manager, namespace: etcd-operator-system, condition: Available}
create:
  - apply: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  - apply: &policy {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}
  - apply: &etcd
      apiVersion: v1
      kind: Pod
      metadata: {name: etcd, labels: {app: etcd}}
      spec:
        volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
        containers:
          - name: etcd
            image: $(image.etcd)
            command: [/usr/local/bin/etcd, --data-dir=/data/etcd, "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://etcd:2379"]
            volumeMounts: [{name: data, mountPath: /data}]
delete: [delete: *etcd, delete: *policy]
members: {labels: {app: etcd}, service: etcd}
"#;

/// A CRD, and an object of its kind whose finalizer nobody removes.
const STUCK_CUSTOM_RESOURCE: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: example.test/v1, kind: Widget, metadata: {name: stuck, finalizers: [example.test/in-use]}}
";

/// Registers an aggregated API whose Service does not exist.
fn break_api(cluster: &Cluster, group: &str) {
    let spec = format!(
        "{{group: {group}, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, \
         service: {{namespace: kube-system, name: missing}}}}"
    );
    cluster.sh(&format!(
        "kubectl create -f - <<'END'\napiVersion: apiregistration.k8s.io/v1\nkind: APIService\nmetadata: {{name: v1.{group}}}\nspec: {spec}\nEND
        kubectl wait --for=condition=Available=false apiservice/v1.{group}"
    ));
}

/// Looks for `reason` in the report, because the terminal wraps long lines.
#[track_caller]
fn assert_inconclusive(dir: &TestDir, arguments: &str, reason: &str) {
    let finished = dir.run(arguments).assert_exit(3, &["1 inconclusive"]);
    assert!(dir.report_rows()[0].to_string().contains(reason), "no `{reason}` in:\n{}", finished.output);
}

#[test]
#[ignore = "slow: runs several scenarios on kind, and needs docker-registry"]
fn an_operator_with_its_own_namespace_and_digests_runs_on_a_lone_control_plane_with_a_broken_api() {
    let mut cluster = Cluster::up(TestDir::with_docker(), "one-node");
    let dir = &cluster.dir;
    let registry = Registry::start(dir);
    let etcd = registry.push(&dir.image_name("etcd"), "etcd");
    let manager = registry.push(&dir.image_name("tools"), "manager");
    let tagged_manager = manager.replace('@', ":ignored@");
    dir.write("target.yaml", TARGET_WITH_OWN_NAMESPACE);
    dir.write("widget.yaml", STUCK_CUSTOM_RESOURCE);
    let write_scenario = |name: &str, keys: &str, steps: &str| {
        let common =
            format!("lab: kind\ntarget: target.yaml\nparameters: {{image: '{tagged_manager}'}}\netcd: {{members: 1}}");
        dir.write(&format!("{name}.yaml"), format!("name: {name}\n{common}\nworkload: none\n{keys}\nsteps: [{steps}]"));
    };
    let has_logged = "expect: {log: {pod: manager, contains: managing, since: start}}";
    let nothing_is_left = "cluster: delete, expect: {leftovers: false, within: 20s}";
    write_scenario("own", "kind: {config: one-node}", &format!("{has_logged}, {nothing_is_left}, apply: widget.yaml"));
    write_scenario(
        "faults",
        "",
        &format!("{has_logged}, operator: kill, operator: stop, heal: all, {nothing_is_left}"),
    );
    break_api(&cluster, "metrics.k8s.io");
    let before = cluster.sh(PRINT_STATE);

    // In the kind lab, both forms of a digest are loaded and recorded, and the warm lab survives the clean-up.
    dir.run(&format!("run own.yaml --allow-partial --image etcd={etcd}")).assert_exit(0, &[]);
    let images = &dir.report_rows()[0]["images"];
    assert!(images["etcd"].as_str().unwrap().starts_with(&format!("{etcd} sha256:")), "{images}");
    assert!(images[&tagged_manager].as_str().unwrap().starts_with(&format!("{tagged_manager} sha256:")), "{images}");
    assert_eq!(cluster.sh(PRINT_STATE), before);
    docker(&["rmi", &etcd, &manager]);
    assert_eq!(docker(&["images", "--quiet", "localhost/quorate/by-digest"]), "");
    // Only Docker's containerd image store keeps the manifest that a forced pull needs.
    if !docker(&["info", "--format", "{{.DriverStatus}}"]).contains("io.containerd.snapshotter") {
        assert_inconclusive(dir, "run own.yaml --set parameters.pull=Always", "use `IfNotPresent`");
    }

    // In a user's cluster, the run creates the namespace and removes it again.
    let as_admin = format!("run faults.yaml --allow-partial {}", use_api_only(&mut cluster, "admin"));
    cluster.dir.run(&as_admin).assert_exit(0, &["1 passed"]);
    assert!(cluster.dir.report_rows()[0]["images"][&tagged_manager].is_string());
    let row = cluster.dir.report_rows()[0].to_string();
    assert!(!row.contains("checked for leftovers"), "this target cannot create anything elsewhere: {row}");
    assert!(row.contains("did not check that this cluster enforces the NetworkPolicy closed"), "{row}");
    assert_eq!(cluster.sh(PRINT_STATE), before);

    // A prepared namespace needs the flag. The run reaches the check for leftovers, which another broken API blocks.
    cluster.add_user("quorate-run", &["run", "allow-namespace"]);
    break_api(&cluster, "broken.example.test");
    let as_user = format!("run faults.yaml --allow-partial {}", use_api_only(&mut cluster, "quorate-run"));
    assert_inconclusive(&cluster.dir, &as_user, "only with `--allow-namespace etcd-operator-system`");
    cluster.dir.run(&format!("{as_user} --allow-namespace quorate-lab")).assert_exit(2, &["cannot name quorate-lab"]);
    let with_flag = format!("{as_user} --allow-namespace etcd-operator-system");
    let unlisted = "left anything behind: cannot list the objects of broken.example.test";
    assert_inconclusive(&cluster.dir, &with_flag, unlisted);
    assert_eq!(cluster.sh("kubectl -n etcd-operator-system get deployments,pods,roles -o name").lines().count(), 1);

    cluster.sh("kubectl annotate storageclass standard storageclass.kubernetes.io/is-default-class-");
    assert_inconclusive(&cluster.dir, &with_flag, "the cluster has no default StorageClass");
}
