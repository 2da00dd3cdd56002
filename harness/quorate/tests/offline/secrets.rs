//! No password, key or control character reaches any output.

use crate::test_dir::{Finished, TestDir, all_text_in};

const SCENARIO_WITH_LOGINS: &str = r#"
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
        let dir = TestDir::without_docker();
        dir.write("a.yaml", SCENARIO_WITH_LOGINS);
        dir.assert_no_canary(&dir.run(&format!("run a.yaml {flags}")).assert_exit(3, &[]));
        assert!(dir.report_rows()[0]["again"].as_str().unwrap().contains("(concealed)"), "{flags}");
    }
}

#[track_caller]
fn assert_nowhere(dir: &TestDir, finished: &Finished, password: &str) {
    let text = format!("{}{}", finished.output, all_text_in(&dir.path("quorate-out")));
    assert_eq!(text.lines().find(|line| line.contains(password)), None);
}

#[test]
fn a_flag_is_concealed_unless_the_target_has_a_secret_of_that_name() {
    let dir = TestDir::without_docker();
    let target = "name: t\nparameters: {client-secret: unset, peer-secret: unset}\n\
        members: {labels: {app: etcd}, service: etcd}\ncreate: [run: [install, $(client-secret)],\n\
        \x20 apply: {apiVersion: v1, kind: Secret, metadata: {name: $(peer-secret)}}]";
    dir.write("t.yaml", target);
    dir.write("a.yaml", "{name: a, lab: kind, target: t.yaml, steps: [wait: 1s]}");
    let flags = "--set parameters.client-secret=etcd-rocks --matrix parameters.peer-secret=peers-a,peers-b";
    assert_nowhere(&dir, &dir.run(&format!("run a.yaml {flags}")).assert_exit(3, &[]), "etcd-rocks");
    let row = &dir.report_rows()[0];
    assert_eq!(row["case"], "peers-a");
    let again = row["again"].as_str().unwrap();
    assert!(again.contains("client-secret=(concealed)") && again.contains("peer-secret=peers-a,peers-b"), "{again}");
}

#[test]
fn a_short_ordinary_password_is_in_no_again_line_case_name_or_error() {
    let dir = TestDir::without_docker();
    dir.write("a.yaml", SCENARIO_WITH_LOGINS);
    for flags in ["--set password=qwerty", "--set word=qwerty", "--matrix word=qwerty,other"] {
        assert_nowhere(&dir, &dir.run(&format!("run a.yaml {flags}")).assert_exit(3, &[]), "qwerty");
    }
    let steps = "[expect: {quorum: $(password)}, auth: {users: [app:azerty]}]";
    dir.write("b.yaml", format!("name: b\nlab: containers\nvalues: {{password: unset}}\nsteps: {steps}"));
    let finished = dir.run("run b.yaml --set password=qwerty").assert_exit(2, &["(concealed)"]);
    assert_nowhere(&dir, &finished, "qwerty");
    assert_nowhere(&dir, &finished, "azerty");
}

#[test]
fn a_saved_scenario_has_no_short_password() {
    let dir = TestDir::without_docker();
    let target = "name: t\nparameters: {word: unset}\nmembers: {labels: {app: etcd}, service: etcd}\n\
        create: [run: [install, --password, $(word)]]";
    dir.write("t.yaml", target);
    let finished = dir.run("explore --target t.yaml --budget 1s --set parameters.word=qwerty").assert_exit(3, &[]);
    assert_nowhere(&dir, &finished, "qwerty");
    assert!(all_text_in(&dir.path("quorate-out")).contains("concealed"));
}

#[test]
fn cases_of_a_password_matrix_are_numbered_and_other_values_are_still_shown() {
    let dir = TestDir::without_docker();
    dir.write("a.yaml", SCENARIO_WITH_LOGINS);
    dir.run("run a.yaml --matrix password=one,two --case password-2 --set etcd.members=1").assert_exit(3, &[]);
    assert_eq!(dir.report_rows()[0]["evidence"], "a/password-2");
    let again = dir.report_rows()[0]["again"].to_string();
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
        let dir = TestDir::without_docker();
        dir.write("t.yaml", target);
        dir.assert_no_canary(&dir.run(command).assert_exit(3, &[]));
        assert!(all_text_in(&dir.path("quorate-out")).contains("concealed"), "{command}");
    }
}

#[test]
fn an_error_that_quotes_the_input_leaves_its_password_out() {
    let dir = TestDir::without_docker();
    let steps =
        ["auth: {users: [root:CANARY1]}", "auth: {users: [{name: a, password:CANARY2}]}", "kill: http://a:CANARY3@b"];
    dir.write("a.yaml", format!("name: a\nlab: containers\nsteps: [{}]", steps.join(", ")));
    for command in
        ["validate a.yaml", "run --seed password=CANARY", "diagnose --endpoints ftp://root:CANARY/x@127.0.0.1"]
    {
        dir.assert_no_canary(&dir.run(command).assert_exit(2, &[]));
    }
}

#[test]
fn a_diagnosis_names_an_endpoint_without_its_password() {
    let dir = TestDir::without_docker();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    for format in ["", "--json"] {
        let finished = dir.run(&format!("diagnose --endpoints http://root:CANARY@{address} {format}"));
        dir.assert_no_canary(&finished.assert_exit(3, &[&address]));
    }
}

#[test]
fn no_command_prints_a_control_character_of_a_users_file() {
    let dir = TestDir::without_docker();
    let text = r#""x\e[31m\x7f\x9b\u202e\r\a\nforged""#;
    let fields = format!("description: {text}\nsource: {text}\ntags: [{text}]");
    dir.write("a\u{1b}.yaml", format!("name: a\nlab: containers\n{fields}\nsteps: [put: {{key: {text}, value: a}}]"));
    for command in
        ["list .", "list . --json", "list . --markdown", "validate .", "run . --out o\u{1b}", "check o\u{1b}"]
    {
        let output = dir.run(command).output;
        assert!(!output.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{command}: {output:?}");
        assert!(!output.contains("\nforged"), "{command}: {output:?}");
    }
    let rows: serde_json::Value = serde_json::from_str(&dir.run("list . --json").stdout).unwrap();
    assert_eq!(rows[0]["tags"][0], "x\u{1b}[31m\u{7f}\u{9b}\u{202e}\r\u{7}\nforged");
}

#[test]
fn a_list_shows_no_password_of_a_matrix() {
    for axis in [
        "auth: [{rootPassword: {value: CANARY1}}, {passwords: {root: CANARY2}}]",
        "pass: [TestCANARY]",
        "api-token: [jwtCANARY]",
        "root-password: [$CANARY]",
        "rootPass: [CANARY]",
    ] {
        let (key, _) = axis.split_once(':').unwrap();
        let dir = TestDir::without_docker();
        let steps = format!("[apply: {{apiVersion: a/v1, kind: A, metadata: {{name: a}}, spec: {{a: $({key})}}}}]");
        dir.write("a.yaml", format!("name: a\nlab: kind\nvalues: {{{key}: ''}}\nmatrix: {{{axis}}}\nsteps: {steps}"));
        let output = dir.run("list a.yaml").assert_exit(0, &[&format!("{key}-1")]).output;
        assert!(!output.contains("CANARY"), "{output}");
    }
}

#[test]
fn an_error_conceals_a_short_password_that_only_looks_like_a_name() {
    for text in ["$(password):", "$(password)-1"] {
        let dir = TestDir::without_docker();
        dir.write(
            "a.yaml",
            format!("name: a\nlab: containers\nvalues: {{password: letmein}}\nsteps: [wait: '{text}']"),
        );
        let output = dir.run("validate a.yaml").assert_exit(2, &["(concealed)"]).output;
        assert!(!output.contains("letmein"), "{output}");
    }
}
