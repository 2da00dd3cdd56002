//! Unusual hosts: no route to the lab, a full disk, a Docker context, a subnet in use, or a slow machine.

use crate::docker::{docker, owned_by};
use crate::test_dir::{TestDir, finish};

const SHORT: &str = "name: short\nlab: containers\netcd: {members: 1}\nsteps: [expect: {quorum: true}]";

#[test]
#[ignore = "needs user namespaces"]
fn without_a_route_to_the_lab_both_labs_work_and_a_false_expectation_still_fails() {
    let mut dir = TestDir::with_docker();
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
fn as_on_macos_both_labs_work_through_the_relay_with_programs_from_another_build() {
    let mut dir = TestDir::with_docker();
    dir.run("images").assert_exit(0, &[]);
    let image = dir.image_name("operator");
    let unreadable = r#"ip link set lo up && install -m 111 "$0" unreadable &&
        exec setpriv --bounding-set=-dac_override,-dac_read_search --inh-caps=-all ./unreadable "$@""#;
    dir.wrapper = vec!["unshare", "--map-root-user", "--net", "sh", "-c", unreadable];
    let rest = "etcd: {members: 1}, steps: [expect: {quorum: true}]";
    dir.write("s/a.yaml", format!("{{name: a, lab: kind, kind: {{config: one-node}}, {rest}}}"));
    dir.write("s/b.yaml", format!("{{name: b, lab: containers, {rest}}}"));
    dir.run("run s/b.yaml").assert_exit(3, &["--image operator=IMAGE"]);
    dir.run(&format!("run s --image operator={image}")).assert_exit(0, &["2 passed"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn members_that_this_process_cannot_see_still_have_their_waits_measured() {
    let mut dir = TestDir::with_docker();
    dir.wrapper = vec!["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    dir.write("a.yaml", "{name: a, lab: containers, etcd: {members: 1}, steps: [expect: {quorum: true, for: 3s}]}");
    dir.run("run a.yaml").assert_exit(0, &["1 passed"]);
    assert!(dir.read("quorate-out/a/history.jsonl").contains("\"member-waits\""));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_output_disk_is_reported_and_the_lab_is_removed() {
    let mut dir = TestDir::with_docker();
    dir.write("short.yaml", SHORT);
    let mount = r#"mkdir small && mount -t tmpfs -o size=48k none small && exec "$0" "$@""#;
    dir.wrapper = vec!["unshare", "--map-root-user", "--mount", "sh", "-c", mount];
    let finished = dir.run("run short.yaml --out small").assert_exit(3, &["small/short", "No space left on device"]);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}

#[test]
fn the_docker_context_selects_the_daemon() {
    let mut dir = TestDir::with_docker();
    let config = dir.path("docker").display().to_string();
    let missing_socket = dir.path("no.sock").display().to_string();
    docker(&["--config", &config, "context", "create", "other", "--docker", &format!("host=unix://{missing_socket}")]);
    dir.environment =
        vec![("DOCKER_CONFIG", config), ("DOCKER_HOST", String::new()), ("DOCKER_CONTEXT", "other".into())];
    dir.run("clean").assert_exit(3, &["Docker does not answer", &missing_socket]);
    dir.environment.push(("DOCKER_CONTEXT", "misspelt".into()));
    dir.run("clean").assert_exit(2, &["context cannot be used", "misspelt"]);
    // `diagnose` does not use Docker, so it ignores the bad context and reports the unknown target.
    dir.run("diagnose --target nonesuch").assert_exit(2, &["nonesuch"]);
}

#[test]
#[ignore = "slow: runs four labs, three at a time"]
fn parallel_runs_and_jobs_avoid_a_subnet_that_is_in_use() {
    let dir = TestDir::with_docker();
    dir.write("short.yaml", SHORT);
    let taken = docker(&["network", "create", "--internal", "--subnet", "10.192.0.0/16", "quorate-test-taken"]);
    let runs = ["run short.yaml", "run short.yaml --repeat 3 --jobs 2 --shuffle"].map(|run| dir.start(run)).map(finish);
    docker(&["network", "rm", taken.trim()]);
    let [single, repeated] = runs;
    assert_eq!(owned_by(single.assert_exit(0, &["1 passed"]).pid), [0, 0, 0]);
    assert_eq!(owned_by(repeated.assert_exit(0, &["3 passed"]).pid), [0, 0, 0]);
}

#[test]
#[ignore = "slow: waits for a 60 s timeout"]
fn quorate_slowness_lengthens_set_up_timeouts_but_not_a_scenarios_deadlines() {
    let mut dir = TestDir::with_docker();
    let steps = "[pause: all, expect: {quorum: true, within: 1s}]";
    dir.write("a.yaml", format!("{{name: a, lab: containers, etcd: {{members: 1}}, workload: none, steps: {steps}}}"));
    dir.write("b.yaml", "{name: b, lab: containers, etcd: {members: 1, flags: [--misspelt]}, steps: [wait: 1s]}");
    dir.environment.push(("QUORATE_SLOWNESS", "2".into()));
    dir.run("run a.yaml b.yaml").assert_exit(1, &["quorum within 1s", "members within 60s"]);
    dir.environment.push(("QUORATE_SLOWNESS", "very".into()));
    dir.run("run a.yaml").assert_exit(2, &["a number from 1 to 100"]);
}
