//! No secret that a step prints or sets reaches any output.

use crate::test_dir::TestDir;

#[test]
fn secrets_that_steps_print_or_set_are_redacted_but_expectations_still_match_them() {
    let dir = TestDir::with_docker();
    let scenario = r#"
name: a
lab: containers
etcd: {members: 1, tls: mutual}
workload: none
steps:
  - corefile: {replace: errors, with: "errors\n nosuchplugin {\n credentials me CANARYcorefile\n }\n", rejected: true}
  - exec: {command: [sh, -c, "base64 client.key; sed 's/^/> /' client.key; tail -c 90 client.key; echo CANARYcorefile"]}
  - expect: {log: {pod: exec, contains: CANARYcorefile, absent: true}}
"#;
    dir.write("a.yaml", scenario);
    dir.assert_no_canary(&dir.run("run a.yaml").assert_exit(1, &["a.yaml:9", "exec: (concealed)"]));
    let log = dir.read("quorate-out/a/logs/exec.log");
    assert!(log.lines().count() > 10, "{log}");
    for line in log.lines() {
        let (_timestamp, text) = line.split_once(' ').unwrap();
        assert!(!text.replace("(concealed)", "").contains(char::is_alphanumeric), "{log}");
    }
}
