//! No secret that a step prints or sets reaches any output.

use crate::test_dir::{TestDir, all_text_in};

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

#[test]
fn a_short_password_that_a_command_prints_is_matched_but_not_saved() {
    let dir = TestDir::with_docker();
    let scenario = "
name: a
lab: containers
etcd: {members: 1}
workload: none
values: {password: letmein}
steps:
  - exec: {command: [echo, $(password)], output: $(password)}
  - exec: {command: [echo, 'key-$(password):'], output: something else}
";
    dir.write("a.yaml", scenario);
    let finished = dir.run("run a.yaml").assert_exit(1, &["a.yaml:9", "key-(concealed):"]);
    let text = finished.output + &all_text_in(&dir.path("quorate-out"));
    assert_eq!(text.lines().find(|line| line.contains("letmein")), None);
}
