//! Hosts that are unlike the usual one, or that are in trouble.

use crate::docker::{docker, owned_by};
use crate::test_dir::{TestDir, finish};

const SHORT: &str = "name: short\nlab: containers\netcd: {members: 1}\nsteps: [expect: {quorum: true}]";

#[test]
#[ignore = "needs user namespaces"]
fn with_only_dockers_socket_both_labs_work_and_a_false_expectation_still_fails() {
    let mut dir = TestDir::with_exclusive_docker();
    dir.run("images").assert_exit(0, &[]);
    dir.wrapper = vec!["unshare", "--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#];
    let steps = "[expect: {dns: {type: PTR, member: all}}, run: [kubectl, get, nodes]]";
    dir.write(
        "s/a.yaml",
        format!("{{name: a, lab: kind, kind: {{config: one-node}}, etcd: {{members: 1}}, steps: {steps}}}"),
    );
    dir.write("s/b.yaml", "{name: b, lab: containers, etcd: {members: 1}, steps: [expect: {quorum: false}]}");
    dir.run("doctor").assert_exit(0, &["through Docker's API"]);
    let finished = dir.run("run s network/partitions").assert_exit(1, &["FAIL b", "2 passed, 1 failed"]);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_disk_that_fills_is_named_and_the_lab_is_removed() {
    let mut dir = TestDir::with_exclusive_docker();
    dir.write("short.yaml", SHORT);
    let mount = r#"mkdir small && mount -t tmpfs -o size=48k none small && exec "$0" "$@""#;
    dir.wrapper = vec!["unshare", "--map-root-user", "--mount", "sh", "-c", mount];
    let finished = dir.run("run short.yaml --out small").assert_exit(3, &["small/short", "No space left on device"]);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}

#[test]
fn the_daemon_is_that_of_dockers_context() {
    let mut dir = TestDir::with_exclusive_docker();
    let (config, nowhere) = (dir.path("docker").display().to_string(), dir.path("no.sock").display().to_string());
    docker(&["--config", &config, "context", "create", "other", "--docker", &format!("host=unix://{nowhere}")]);
    dir.environment =
        vec![("DOCKER_CONFIG", config), ("DOCKER_HOST", String::new()), ("DOCKER_CONTEXT", "other".into())];
    dir.run("clean").assert_exit(3, &["Docker does not answer", &nowhere]);
    dir.environment[2].1 = "misspelt".into();
    dir.run("clean").assert_exit(2, &["context cannot be used", "misspelt"]);
    // It has no use for Docker, so it gets as far as its own mistake.
    dir.run("diagnose --target nonesuch").assert_exit(2, &["nonesuch"]);
}

#[test]
fn runs_and_jobs_side_by_side_find_networks_beside_one_that_is_taken() {
    let dir = TestDir::with_exclusive_docker();
    dir.write("short.yaml", SHORT);
    let taken = docker(&["network", "create", "--internal", "--subnet", "10.192.0.0/16", "quorate-test-taken"]);
    let runs = ["run short.yaml", "run short.yaml --repeat 3 --jobs 2 --shuffle"].map(|run| dir.start(run)).map(finish);
    docker(&["network", "rm", taken.trim()]);
    let [one, three] = runs;
    assert_eq!(
        [one.assert_exit(0, &["1 passed"]), three.assert_exit(0, &["3 passed"])].map(|finished| owned_by(finished.pid)),
        [[0; 3]; 2]
    );
}

#[test]
fn slowness_stretches_the_labs_deadlines_and_not_the_scenarios() {
    let mut dir = TestDir::with_exclusive_docker();
    let steps = "[pause: all, expect: {quorum: true, within: 1s}]";
    dir.write("a.yaml", format!("{{name: a, lab: containers, etcd: {{members: 1}}, workload: none, steps: {steps}}}"));
    dir.write("b.yaml", "{name: b, lab: containers, etcd: {members: 1, flags: [--misspelt]}, steps: [wait: 1s]}");
    dir.environment.push(("QUORATE_SLOWNESS", "2".into()));
    dir.run("run a.yaml b.yaml").assert_exit(1, &["quorum within 1s", "members within 60s"]);
    dir.environment[0].1 = "very".into();
    dir.run("run a.yaml").assert_exit(2, &["a number from 1 to 100"]);
}
