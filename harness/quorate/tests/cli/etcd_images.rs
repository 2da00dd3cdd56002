//! Images of etcd that differ from Quorate's own.

use crate::docker::docker;
use crate::test_dir::TestDir;
use std::process::Command;

/// Runs `quorate ARGUMENTS` on a copy of the default etcd image, after the script `change` has run in the copy's root folder.
fn run_on_changed_image(
    dir: &TestDir,
    change: &str,
    path: &str,
    platform: &str,
    arguments: &str,
) -> crate::test_dir::Finished {
    const NAME: &str = "localhost/quorate-test/changed:v3.5.16";
    let container = docker(&["create", "--network", "none", &dir.image_name("etcd")]);
    docker(&["export", "--output", dir.path("old.tar").to_str().unwrap(), container.trim()]);
    docker(&["rm", container.trim()]);
    let script = format!("mkdir root; cd root; tar -xf ../old.tar; {change}; tar -cf ../new.tar .");
    assert!(Command::new("sh").args(["-ec", &script]).current_dir(dir.path("")).status().unwrap().success());
    let environment = format!("ENV PATH={path} LD_LIBRARY_PATH=/usr/lib/quorate");
    docker(&[
        "import",
        "--platform",
        platform,
        "--change",
        &environment,
        "--change",
        "USER 1001",
        dir.path("new.tar").to_str().unwrap(),
        NAME,
    ]);
    let finished = dir.run(&format!("{arguments} --image etcd={NAME}"));
    docker(&["rmi", NAME]);
    finished
}

#[test]
fn etcd_and_its_tools_are_found_on_the_images_path() {
    let dir = TestDir::with_docker();
    let change = "mkdir -p opt/etcd; mv usr/local/bin opt/etcd";
    run_on_changed_image(&dir, change, "/opt/etcd/bin", "linux/amd64", "run recovery/snapshot-restore")
        .assert_exit(0, &["passed, 0 failed"]);
}

/// Changes the machine type in the program's ELF header to one that no emulator runs.
const FOREIGN: &str = r"printf '\377\177' | dd of=usr/local/bin/etcd bs=1 seek=18 conv=notrunc status=none";

#[test]
#[ignore = "slow: waits for members that never start, and creates a kind cluster"]
fn an_etcd_for_another_architecture_is_inconclusive_in_both_labs() {
    let dir = TestDir::with_docker();
    let rest = "etcd: {members: 1}, steps: [expect: {quorum: true}]";
    dir.write("s/a.yaml", format!("{{name: a, lab: containers, {rest}}}"));
    dir.write("s/b.yaml", format!("{{name: b, lab: kind, kind: {{config: one-node}}, target: single-pod, {rest}}}"));
    run_on_changed_image(&dir, FOREIGN, "/usr/local/bin", "linux/s390x", "run s")
        .assert_exit(3, &["0 failed, 2 inconclusive"]);
    for row in dir.report_rows() {
        assert!(row["reason"].as_str().unwrap().contains("is for another processor architecture"), "{row}");
    }
}
