//! Each condition fails when it is false, and neither passes nor fails for an unrelated reason.

use crate::test_dir::TestDir;

const ONE_MEMBER: &str = "name: a\nlab: containers\netcd: {members: 1}\nworkload: none\n";

#[test]
fn each_condition_of_the_containers_lab_fails_when_it_is_false() {
    let dir = TestDir::with_docker();
    dir.write("containers.yaml", include_str!("../conditions/containers.yaml"));
    dir.run("run containers.yaml --jobs 2").assert_exit(0, &[]);
    assert_every_case_passed(&dir);
}

#[test]
#[ignore = "slow: starts a kind cluster"]
fn each_condition_that_needs_kubernetes_fails_when_it_is_false() {
    let dir = TestDir::with_docker();
    dir.write("kubernetes.yaml", include_str!("../conditions/kubernetes.yaml"));
    dir.run("run kubernetes.yaml").assert_exit(0, &[]);
    assert_every_case_passed(&dir);
}

/// The exit status alone would not show that a case was skipped.
fn assert_every_case_passed(dir: &TestDir) {
    for row in dir.report_rows() {
        assert_eq!(row["verdict"], "pass", "{row}");
    }
}

#[test]
fn no_quorum_is_inconclusive_if_the_members_are_only_unreachable() {
    let dir = TestDir::with_docker();
    let cases = "cases:
  - name: cut-off
  - {name: cut-off-or-down, set: {steps.1.expect: {quorum: true, within: 500ms, or-down: true}}}
  - {name: paused, set: {steps.0: {pause: all}}}
";
    let steps = "steps: [partition: {members: all, from: clients}, expect: {quorum: false}]";
    dir.write("a.yaml", format!("{ONE_MEMBER}{cases}{steps}"));
    dir.run("run a.yaml").assert_exit(3, &["may have a quorum"]);
    let verdicts: Vec<_> = dir.report_rows().iter().map(|row| row["verdict"].clone()).collect();
    assert_eq!(verdicts, ["inconclusive", "inconclusive", "pass"]);
}

#[test]
fn a_read_does_not_change_where_a_log_condition_starts_to_search() {
    let dir = TestDir::with_docker();
    let steps = "steps:
  - restart: all
  - expect: {log: {contains: became leader}, within: 5s}
  - get: {key: x, count: 0}
  - expect: {log: {contains: became leader}}
  - expect: {log: {contains: became leader, absent: true}}
";
    dir.write("a.yaml", format!("{ONE_MEMBER}{steps}"));
    dir.run("run a.yaml").assert_exit(1, &["a.yaml:10", "expected no line with `became leader`"]);
}

#[test]
fn a_failure_quotes_the_last_error_of_a_member_that_has_exited() {
    let dir = TestDir::with_docker();
    dir.write("a.yaml", format!("{ONE_MEMBER}steps: [expect: {{quorum: true}}]"));
    dir.run("run a.yaml --set etcd.flags=['--advertise-client-urls=http://::1:2379']")
        .assert_exit(1, &["etcd-0 exited with", "does not have the form"]);
}

#[test]
fn a_cluster_that_requires_a_login_is_inconclusive_and_not_down() {
    let dir = TestDir::with_docker();
    let etcdctl =
        |words| format!("  - exec: {{image: etcd, command: [etcdctl, '--endpoints=$(endpoints)', {words}]}}\n");
    let steps = ["user, add, 'root:secret'", "auth, enable"].map(etcdctl).concat();
    dir.write("a.yaml", format!("{ONE_MEMBER}steps:\n{steps}  - expect: {{quorum: true, within: 20s}}"));
    dir.run("run a.yaml").assert_exit(3, &["Quorate has no login"]);
}

#[test]
fn the_step_after_a_change_of_the_membership_sees_the_change() {
    let dir = TestDir::with_docker();
    let steps = "add-member: {learner: true}, expect: {learners: 1}, remove-member: last, expect: {learners: 0}";
    dir.write("a.yaml", format!("{ONE_MEMBER}steps: [{steps}]"));
    dir.run("run a.yaml").assert_exit(0, &[]);
}

#[test]
fn a_learner_serves_and_is_compared_at_the_end() {
    let dir = TestDir::with_docker();
    dir.write("a.yaml", format!("{ONE_MEMBER}steps: [add-member: {{learner: true}}, put: {{key: a, value: b}}]"));
    dir.run("run a.yaml").assert_exit(0, &[]);
    let checks = dir.report_rows()[0]["checks"].to_string();
    assert!(checks.contains("2 members served") && checks.contains("1 pair of hashes matched"), "{checks}");
}

#[test]
#[ignore = "slow: overwrites a key for 15 s in each of two labs"]
fn other_data_does_not_hide_that_overwrites_are_compacted_and_does_not_excuse_a_lack_of_compaction() {
    let dir = TestDir::with_docker();
    let puts: String = (0..40).map(|number| format!("put: {{key: /other/{number}, size: 1000000}}, ")).collect();
    let steps = format!("[{puts}overwrite: {{key: /a, total: 64MiB, over: 15s}}]");
    dir.write(
        "a.yaml",
        format!("{{name: a, lab: containers, etcd: {{members: 1}}, workload: {{kv: 2}}, steps: {steps}}}"),
    );
    dir.run("run a.yaml --set etcd.flags=[--auto-compaction-retention=2s]").assert_exit(0, &["1 passed"]);
    dir.run("run a.yaml").assert_exit(1, &["expected the database to stop growing within 15s"]);
}
