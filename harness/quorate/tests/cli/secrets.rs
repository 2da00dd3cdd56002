//! No password, key or control character reaches any output.

use crate::desk::{Desk, Ran};
use std::path::Path;

/// The name and the content of everything in a folder.
fn everything_in(path: &Path) -> String {
    let content = match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| everything_in(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned(),
    };
    format!("{}\n{content}\n", path.display())
}

#[track_caller]
fn assert_no_canary(desk: &Desk, ran: &Ran) {
    let output = format!("{}{}", ran.said, everything_in(&desk.path("quorate-out")));
    assert_eq!(output.lines().find(|line| line.contains("CANARY")), None);
}

const LOGS_IN: &str = r#"
name: a
lab: containers
values: {password: first, word: second}
steps:
  - put: {key: a, value: b, user: "app:$(password)"}
  - put: {key: a, value: b, user: "app:$(word)"}
"#;

#[test]
fn a_password_on_the_command_line_is_in_no_report_case_name_or_folder() {
    for flags in [
        "--set password=CANARY",
        "--set word=CANARY",
        "--set steps.0.put.user=app:CANARY",
        "--matrix password=CANARY1,CANARY2",
        "--matrix word=CANARY1,CANARY2",
        "--registry me:CANARY@registry.test:5000/mirror",
    ] {
        let desk = Desk::without_docker();
        desk.write("a.yaml", LOGS_IN);
        assert_no_canary(&desk, &desk.run(&format!("run a.yaml {flags}")).ends(3, &[]));
        assert!(desk.rows()[0]["again"].as_str().unwrap().contains("(concealed)"), "{flags}");
    }
}

#[test]
fn a_matrix_of_passwords_numbers_its_cases_and_other_values_are_still_shown() {
    let desk = Desk::without_docker();
    desk.write("a.yaml", LOGS_IN);
    desk.run("run a.yaml --matrix password=one,two --case password-2 --set etcd.members=1").ends(3, &[]);
    assert_eq!(desk.rows()[0]["evidence"], "a/password-2");
    let again = desk.rows()[0]["again"].to_string();
    assert!(again.contains("--set=etcd.members=1 '--matrix=password=(concealed),(concealed)'"), "{again}");
}

#[test]
fn a_qualification_and_a_search_save_no_password() {
    let target = "name: t\nparameters: {root-password: none}\nmembers: {labels: {app: etcd}, service: etcd}\n\
        create: [run: [install, $(root-password)]]";
    for command in [
        "qualify --target t.yaml --requirement core/bootstrap --set root-password=CANARY",
        "explore --target t.yaml --budget 1s --set parameters.root-password=CANARY",
    ] {
        let desk = Desk::without_docker();
        desk.write("t.yaml", target);
        assert_no_canary(&desk, &desk.run(command).ends(3, &[]));
        assert!(everything_in(&desk.path("quorate-out")).contains("concealed"), "{command}");
    }
}

#[test]
fn an_error_that_quotes_the_input_leaves_its_password_out() {
    let desk = Desk::without_docker();
    let steps =
        ["auth: {users: [root:CANARY1]}", "auth: {users: [{name: a, password:CANARY2}]}", "kill: http://a:CANARY3@b"];
    desk.write("a.yaml", format!("name: a\nlab: containers\nsteps: [{}]", steps.join(", ")));
    for command in
        ["validate a.yaml", "run --seed password=CANARY", "diagnose --endpoints ftp://root:CANARY/x@127.0.0.1"]
    {
        assert_no_canary(&desk, &desk.run(command).ends(2, &[]));
    }
}

#[test]
fn a_diagnosis_names_an_endpoint_without_its_password() {
    let desk = Desk::without_docker();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    for format in ["", "--json"] {
        let ran = desk.run(&format!("diagnose --endpoints http://root:CANARY@{address} {format}"));
        assert_no_canary(&desk, &ran.ends(3, &[&address]));
    }
}

#[test]
fn no_command_prints_a_control_character_of_a_users_file() {
    let desk = Desk::without_docker();
    let text = r#""x\e[31m\x7f\x9b\u202e\r\a\nforged""#;
    let fields = format!("description: {text}\nsource: {text}\ntags: [{text}]");
    desk.write("a\u{1b}.yaml", format!("name: a\nlab: containers\n{fields}\nsteps: [put: {{key: {text}, value: a}}]"));
    for command in
        ["list .", "list . --json", "list . --markdown", "validate .", "run . --out o\u{1b}", "check o\u{1b}"]
    {
        let said = desk.run(command).said;
        assert!(!said.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{command}: {said:?}");
        assert!(!said.contains("\nforged"), "{command}: {said:?}");
    }
    let rows: serde_json::Value = serde_json::from_str(&desk.run("list . --json").stdout).unwrap();
    assert_eq!(rows[0]["tags"][0], "x\u{1b}[31m\u{7f}\u{9b}\u{202e}\r\u{7}\nforged");
}

#[test]
fn what_steps_print_or_set_is_concealed_and_expectations_still_see_it() {
    let desk = Desk::with_docker();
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
    desk.write("a.yaml", scenario);
    assert_no_canary(&desk, &desk.run("run a.yaml").ends(1, &["a.yaml:9", "exec: (concealed)"]));
    let log = desk.read("quorate-out/a/logs/exec.log");
    let mut lines = log.lines().map(|line| line.split_once(' ').unwrap().1.replace("(concealed)", ""));
    assert!(log.lines().count() > 10 && lines.all(|rest| !rest.contains(char::is_alphanumeric)), "{log}");
}
