//! Hosts that are unlike the usual one, or that are in trouble.

use crate::desk::{Desk, docker, finish, owned_by};

const SHORT: &str = "name: short\nlab: containers\netcd: {members: 1}\nsteps: [expect: {quorum: true}]";

#[test]
#[ignore = "needs user namespaces"]
fn with_only_dockers_socket_both_labs_work_and_a_false_expectation_still_fails() {
    let mut desk = Desk::with_docker();
    desk.run("images").ends(0, &[]);
    desk.wrapper = vec!["unshare", "--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#];
    let steps = "[expect: {dns: {type: PTR, member: all}}, run: [kubectl, get, nodes]]";
    desk.write(
        "s/a.yaml",
        format!("{{name: a, lab: kind, kind: {{config: one-node}}, etcd: {{members: 1}}, steps: {steps}}}"),
    );
    desk.write("s/b.yaml", "{name: b, lab: containers, etcd: {members: 1}, steps: [expect: {quorum: false}]}");
    desk.run("doctor").ends(0, &["through Docker's API"]);
    let ran = desk.run("run s network/partitions").ends(1, &["FAIL b", "2 passed, 1 failed"]);
    assert_eq!(owned_by(ran.pid), [0, 0, 0]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_disk_that_fills_is_named_and_the_lab_is_removed() {
    let mut desk = Desk::with_docker();
    desk.write("short.yaml", SHORT);
    let mount = r#"mkdir small && mount -t tmpfs -o size=48k none small && exec "$0" "$@""#;
    desk.wrapper = vec!["unshare", "--map-root-user", "--mount", "sh", "-c", mount];
    let ran = desk.run("run short.yaml --out small").ends(3, &["small/short", "No space left on device"]);
    assert_eq!(owned_by(ran.pid), [0, 0, 0]);
}

#[test]
fn the_daemon_is_that_of_dockers_context() {
    let mut desk = Desk::with_docker();
    let (config, nowhere) = (desk.path("docker").display().to_string(), desk.path("no.sock").display().to_string());
    docker(&["--config", &config, "context", "create", "other", "--docker", &format!("host=unix://{nowhere}")]);
    desk.environment =
        vec![("DOCKER_CONFIG", config), ("DOCKER_HOST", String::new()), ("DOCKER_CONTEXT", "other".into())];
    desk.run("clean").ends(3, &["Docker does not answer", &nowhere]);
    desk.environment[2].1 = "misspelt".into();
    desk.run("clean").ends(2, &["context cannot be used", "misspelt"]);
    // It has no use for Docker, so it gets as far as its own mistake.
    desk.run("diagnose --target nonesuch").ends(2, &["nonesuch"]);
}

#[test]
fn runs_and_jobs_side_by_side_find_networks_beside_one_that_is_taken() {
    let desk = Desk::with_docker();
    desk.write("short.yaml", SHORT);
    let taken = docker(&["network", "create", "--internal", "--subnet", "10.192.0.0/16", "quorate-test-taken"]);
    let runs =
        ["run short.yaml", "run short.yaml --repeat 3 --jobs 2 --shuffle"].map(|run| desk.start(run)).map(finish);
    docker(&["network", "rm", taken.trim()]);
    let [one, three] = runs;
    assert_eq!([one.ends(0, &["1 passed"]), three.ends(0, &["3 passed"])].map(|ran| owned_by(ran.pid)), [[0; 3]; 2]);
}

#[test]
fn slowness_stretches_the_labs_deadlines_and_not_the_scenarios() {
    let mut desk = Desk::with_docker();
    let steps = "[pause: all, expect: {quorum: true, within: 1s}]";
    desk.write("a.yaml", format!("{{name: a, lab: containers, etcd: {{members: 1}}, workload: none, steps: {steps}}}"));
    desk.write("b.yaml", "{name: b, lab: containers, etcd: {members: 1, flags: [--misspelt]}, steps: [wait: 1s]}");
    desk.environment.push(("QUORATE_SLOWNESS", "2".into()));
    desk.run("run a.yaml b.yaml").ends(1, &["quorum within 1s", "members within 60s"]);
    desk.environment[0].1 = "very".into();
    desk.run("run a.yaml").ends(2, &["a number from 1 to 100"]);
}
