//! A set-up or a recovery never passes on an etcd that its own container stops again.

use crate::cluster::Cluster;
use crate::test_dir::TestDir;

#[test]
#[ignore = "slow: runs a scenario on kind"]
fn a_temporary_etcd_is_found_without_access_to_the_nodes() {
    let mut cluster = Cluster::up(TestDir::with_docker(), "three-workers");
    let [etcd, tools] = ["etcd", "tools"].map(|component| cluster.dir.image_name(component));
    let steps = "[expect: {log: {member: all, contains: starting the lasting etcd, since: start}}]";
    let target = "target: chart, parameters: {temporary-start: true}";
    cluster.dir.write("s.yaml", format!("{{name: s, lab: kind, {target}, steps: {steps}}}"));
    // This run also gives the images to the nodes.
    cluster.dir.run("run s.yaml").assert_exit(0, &["1 passed"]);
    cluster.dir.disable_docker();
    let images = format!("--relay {} --image etcd={etcd} --image tools={tools}", cluster.relay_image);
    let through_api = format!("run s.yaml --kubeconfig admin {images} --allow-programs");
    cluster.dir.run(&through_api).assert_exit(0, &["1 passed"]);
    assert!(!cluster.dir.report_rows()[0].to_string().contains("counted as up"));
}

/// One member. Its container has busybox in `/tools`, and `{start}` gives the rest of the container's keys.
const TARGET: &str = "
name: one-pod
create:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: etcd, labels: {app: etcd}}
      spec:
        terminationGracePeriodSeconds: 1
        volumes: [{name: tools, emptyDir: {}}]
        initContainers:
          - {name: tools, image: $(image.tools), command: [cp, /bin/busybox, /tools], volumeMounts: &mounts [{name: tools, mountPath: /tools}]}
        containers:
          - name: etcd
            image: $(image.etcd)
            volumeMounts: *mounts
            env:
              - {name: ETCD_DATA_DIR, value: /tools/data}
              - {name: ETCD_LISTEN_CLIENT_URLS, value: 'http://0.0.0.0:2379'}
              - {name: ETCD_ADVERTISE_CLIENT_URLS, value: 'http://etcd:2379'}
            {start}
members: {labels: {app: etcd}, service: etcd}
";

fn write_scenario(dir: &TestDir, start: &str, steps: &str) {
    dir.write("target.yaml", TARGET.replace("{start}", &start.replace('\n', "\n            ")));
    let set_up = "lab: kind, kind: {config: one-node}, target: target.yaml, etcd: {members: 1}, workload: none";
    dir.write("s.yaml", format!("{{name: s, {set_up}, steps: {steps}}}"));
}

#[test]
#[ignore = "slow: runs scenarios on kind"]
fn a_temporary_etcd_that_no_process_gives_away_is_found_afterwards() {
    let cluster = Cluster::up(TestDir::with_docker(), "one-node");
    // The script only waits for etcd. The readiness probe stops etcd when it runs for the tenth time.
    let start = "command: [/tools/busybox, sh, -c, 'etcd; /tools/busybox sleep 1; exec etcd']
readinessProbe:
  periodSeconds: 1
  exec: {command: [/tools/busybox, sh, -c, 'echo >>/tools/n; [ `/tools/busybox wc -l </tools/n` != 10 ] || /tools/busybox killall etcd']}";
    write_scenario(&cluster.dir, start, "[expect: {quorum: true}, wait: 15s]");
    cluster.dir.run("run s.yaml").assert_exit(3, &["1 inconclusive"]);
    assert!(cluster.dir.report_rows()[0].to_string().contains("but on a temporary etcd"));

    write_scenario(
        &cluster.dir,
        start.lines().next().unwrap(),
        "[kill-process: etcd-0, expect: {healthy-members: 1, within: 60s}]",
    );
    cluster.dir.run("run s.yaml").assert_exit(0, &["1 passed"]);
}

#[test]
#[ignore = "slow: runs scenarios on kind"]
fn an_unknown_launcher_gets_the_whole_wait_even_where_there_is_no_shell() {
    let mut cluster = Cluster::up(TestDir::with_docker(), "one-node");
    let [etcd, tools] = ["etcd", "tools"].map(|component| cluster.dir.image_name(component));
    // `time` is a compiled program that starts etcd and waits for it.
    write_scenario(&cluster.dir, "command: [/tools/busybox, time, etcd]", "[expect: {quorum: true}]");
    cluster.dir.run("run s.yaml").assert_exit(0, &["1 passed"]);
    assert!(cluster.dir.report_rows()[0].to_string().contains("the container of etcd runs `time`"));

    cluster.dir.disable_docker();
    let images = format!("--relay {} --image etcd={etcd} --image tools={tools}", cluster.relay_image);
    cluster.dir.run(&format!("run s.yaml --kubeconfig admin {images}")).assert_exit(0, &["1 passed"]);
    assert!(cluster.dir.report_rows()[0].to_string().contains("its image has no shell"));
}
