//! A power cut loses unsynced writes or is inconclusive, and its loop devices go with the lab.

use crate::docker::{docker, owned_by};
use crate::test_dir::{TestDir, finish};

const ONE_MEMBER: &str = "name: a\nlab: containers\nworkload: none\netcd: {members: 1}\n";

#[test]
fn clean_releases_the_loop_device_of_a_killed_run() {
    let dir = TestDir::with_docker();
    dir.write("a.yaml", format!("{ONE_MEMBER}steps: [power-cut: all, wait: 2m]"));
    let mut child = dir.start_until("run a.yaml", "wait: 2m");
    let holders = docker(&["ps", "--filter=name=etcd-0-disk", r#"--format={{.ID}} {{.Label "quorate.owner"}}"#]);
    let holder =
        holders.lines().find(|line| line.contains(&child.id().to_string())).unwrap().split(' ').next().unwrap();
    let device = docker(&["exec", holder, "findmnt", "--noheadings", "--output=MAJ:MIN", "/disk"]);
    // The kernel counts each attachment of a file, so another lab that takes the device later has another number.
    let sequence = format!("/sys/dev/block/{}/diskseq", device.trim());
    let attached = std::fs::read_to_string(&sequence).unwrap();

    child.kill().unwrap();
    let finished = finish(child);
    assert_eq!(std::fs::read_to_string(&sequence).unwrap(), attached);
    dir.run("clean").assert_exit(0, &["removed"]);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
    assert_ne!(std::fs::read_to_string(&sequence).unwrap_or_default(), attached);
}

#[test]
fn a_host_that_cannot_make_the_disk_is_inconclusive_and_doctor_says_so() {
    let dir = TestDir::with_docker();
    dir.write("a.yaml", format!("{ONE_MEMBER}steps: [power-cut: all]"));
    dir.run("doctor").assert_exit(0, &["ok       power cuts"]);
    // This image cannot make an ext4 file system.
    let image = format!("--image disk-tools={}", dir.image_name("tools"));
    dir.run(&format!("doctor {image}")).assert_exit(0, &["missing  power cuts"]);
    dir.run(&format!("run a.yaml {image}")).assert_exit(3, &["1 inconclusive"]);
    assert!(dir.report_rows()[0].to_string().contains("cannot make a disk that loses unsynced writes"));
}

#[test]
fn data_outside_the_disk_is_inconclusive() {
    let dir = TestDir::with_docker();
    dir.write("a.yaml", format!("{ONE_MEMBER}steps: [power-cut: all]"));
    dir.run("run a.yaml --set etcd.flags=[--wal-dir=/lab/wal]").assert_exit(3, &["1 inconclusive"]);
    assert!(dir.report_rows()[0].to_string().contains("keeps data outside /lab/disk"));
}

const TARGET_ON_HOST_PATH: &str = "
name: host-path
parameters: {path: /var/lib/quorate/volumes/etcd}
create:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: etcd, labels: {app: etcd}}
      spec:
        volumes: [{name: data, hostPath: {path: $(path)}}]
        containers:
          - name: etcd
            image: $(image.etcd)
            command: [etcd, --data-dir=/data, --listen-client-urls=http://0.0.0.0:2379, --advertise-client-urls=http://etcd:2379]
            volumeMounts: [{name: data, mountPath: /data}]
members: {labels: {app: etcd}, service: etcd}
";

#[test]
#[ignore = "slow: runs scenarios on kind"]
fn a_host_path_loses_power_only_on_the_nodes_disk() {
    let dir = TestDir::with_docker();
    dir.write("target.yaml", TARGET_ON_HOST_PATH);
    let set_up = "lab: kind, kind: {config: one-node}, target: target.yaml, etcd: {members: 1}";
    let cases = "[{name: elsewhere, set: {parameters.path: /var/etcd}}, {name: on-disk}]";
    let steps = "[power-cut: all, expect: {healthy-members: 1, same-data: true, within: 2m}]";
    dir.write("a.yaml", format!("{{name: a, {set_up}, cases: {cases}, steps: {steps}}}"));
    dir.run("run a.yaml").assert_exit(3, &["1 passed", "1 inconclusive"]);
    assert!(dir.report_rows()[0].to_string().contains("where a power cut would lose nothing"));
}
