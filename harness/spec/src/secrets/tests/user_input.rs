//! What is concealed of the values that a user gives. All tests share what is remembered, so each has its own words.

use crate::problem::collect_problems;
use crate::secrets::{
    CONCEALED, Redactor, redact, redact_container_log, redact_input, redact_log, redact_output, redact_value,
    remember_environment_variable, remember_in_node, remember_pod_name, remember_secret_name, remember_set_flag,
    with_stand_ins,
};
use crate::yaml::parse_document;

fn read(yaml: &str) {
    remember_in_node(&collect_problems("", |problems| parse_document(yaml, problems)).unwrap());
}

fn is_concealed(value: &str) -> bool {
    redact(&format!("saw {value}.")) == "saw (concealed)."
}

#[test]
fn a_value_that_only_looks_like_the_name_of_a_secret_is_concealed() {
    remember_set_flag("client-secret", "etcd-rocks");
    remember_set_flag("peer-secret", "'swordfish'");
    remember_set_flag("parameters.existingSecret", "tls-first,tls-second");
    remember_environment_variable("TLS_SECRET", "etcd-from-outside");
    read("values: {secret: ca-in-values, ca: ca.crt, ca-secret: ca-beside-it}");
    read("cases: [{name: a, set: {pull-secret: certs-in-case}}]");
    read("helm: {values: {client: {id: a, secret: oauth-creds}, login: {user: a, secret: login-creds}}}");
    read("run: [sh, -c, 'install --secret plain-words']");
    for value in ["etcd-rocks", "swordfish", "tls-first", "tls-second", "etcd-from-outside", "ca-in-values"] {
        assert!(is_concealed(value), "{value}");
    }
    for value in ["ca-beside-it", "certs-in-case", "oauth-creds", "login-creds", "plain-words"] {
        assert!(is_concealed(value), "{value}");
    }
    assert_eq!(redact_value("client-secret", "etcd-unseen"), CONCEALED);
    assert_eq!(redact("--client-secret=correct-horse-battery"), "--client-secret=(concealed)");
}

#[test]
fn a_value_is_shown_once_a_file_has_or_refers_to_a_secret_of_that_name() {
    let files = [
        "{kind: Secret, metadata: {name: NAME}}",
        "expect: {object: {kind: Secret, name: NAME}}",
        "client: {secret: NAME, ca: ca.crt}",
        "peer: {secret: leaf-of-peer, ca-secret: NAME, ca: ca.crt}",
        "certificates: {secrets: [{secret: NAME, ca: a, certificate: b, key: c}]}",
        "login: {user: root, secret: NAME, key: password}",
        "certificate: {secret: {secret: NAME, ca: ca.crt}}",
        "exec: {command: [ls], secrets: [NAME]}",
        "volumes: [{name: tls, secret: {secretName: NAME}}]",
        "sources: [secret: {name: NAME}]",
        "env: [{name: A, valueFrom: {secretKeyRef: {name: NAME, key: a}}}]",
        "envFrom: [secretRef: {name: NAME}]",
        "imagePullSecrets: [name: NAME]",
        "auth: {existingSecret: NAME}",
    ];
    for (file, letter) in files.into_iter().zip('a'..='z') {
        let name = format!("real-k8s-{letter}");
        remember_set_flag("peer-secret", &name);
        assert!(is_concealed(&name), "{file}");
        read(&file.replace("NAME", &name));
        assert_eq!(redact_value("peer-secret", &name), name, "{file}");
        let text = format!("peerSecret: {name}, secret: {name}");
        assert_eq!(redact(&text), text, "{file}");
    }
}

#[test]
fn a_password_stays_concealed_although_a_secret_has_the_same_name() {
    remember_set_flag("password", "same-as-flag");
    read("stringData: {secret: same-as-entry, ca: ca.crt}");
    for value in ["same-as-flag", "same-as-entry"] {
        remember_secret_name(value);
        assert!(is_concealed(value), "{value}");
    }
}

#[test]
fn pods_that_are_named_after_a_possible_secret_keep_their_names() {
    remember_set_flag("tls-secret", "my-release");
    assert!(is_concealed("my-release"));
    remember_pod_name("my-release-0");
    let names = "my-release-0 at etcd-0.my-release.quorate.svc";
    assert_eq!(redact_log(names), names);
    assert_eq!(redact("key-my-release, my-release-1"), "key-(concealed), (concealed)-1");
}

#[test]
fn a_short_password_is_concealed_where_the_input_is_quoted() {
    read("values: {word: toor, other: kept}");
    read("put: {user: 'app:toor'}");
    assert_eq!(
        redact_input(r#"[kept, toor, "a\ntoor", tooring]"#),
        r#"[kept, (concealed), "a\n(concealed)", tooring]"#
    );
    assert_eq!(redact_value("command", "[login, toor]"), "[login, (concealed)]");
    assert_eq!(redact("`login toor` failed as toor"), "`login (concealed)` failed as toor");

    read("auth: {users: [app:pw9]}");
    assert_eq!(redact("it is `app:pw9`"), "it is `app:(concealed)`");
    read("values: {secret: abc}");
    assert_eq!(redact("{secret: abc}"), "{secret: (concealed)}");
}

#[test]
fn a_saved_scenario_keeps_the_names_that_equal_a_short_password() {
    read("parameters: {password: admin}");
    let text = r#"[{name: admin, password: admin}, {user: "admin:admin"}, run: [login, admin], kill: admin-0]"#;
    let wanted = r#"[{name: admin, password: X}, {user: "admin:X"}, run: [login, X], kill: admin-0]"#;
    assert_eq!(with_stand_ins(text), wanted.replace('X', "concealed001"));
}

#[test]
fn a_nested_password_is_remembered_and_a_reference_to_a_secret_is_not() {
    read("auth: [{rootPassword: {value: Nested1}}, {passwords: {root: Nested2, app: {value: Nested3}}}]");
    read("passwords: [Nested4, {name: Shown1, value: Nested5}]");
    remember_set_flag("auth.rootPassword.value", "Nested6");
    remember_set_flag("passwords.root", "Nested7");
    (1..=7).for_each(|number| assert!(is_concealed(&format!("Nested{number}")), "{number}"));

    read("password: {secretKeyRef: {name: Shown2, key: Shown3}}");
    read("password: {secret: shown-four, key: Shown5}");
    read("passwords: {root: {valueFrom: {secretKeyRef: {name: Shown6, key: Shown7}}}}");
    let shown = "Shown1 Shown2 Shown3 shown-four Shown5 Shown6 Shown7";
    assert_eq!(redact_output(shown), shown);

    read("helm: {passwords: {root: tiny}, rootPassword: {value: wee}}");
    assert_eq!(redact_input("{root: tiny}, {value: wee}"), "{root: (concealed)}, {value: (concealed)}");
}

#[test]
fn what_is_no_password_in_a_log_or_a_command_is_one_in_a_setting() {
    for (name, value) in [
        ("pass", "Test1234x"),
        ("api-token", "jwtS3cretValue"),
        ("auth-token", "jwtS3cretValue"),
        ("api-token", "simple"),
        ("root-password", "$UPERSECRET"),
        ("pwd", "/Zq9xx"),
        ("rootPass", "Zq9xx"),
        ("dbPwd", "Zq9xx"),
    ] {
        assert_eq!(redact_value(name, value), CONCEALED, "{name}");
    }
    for (name, value) in [("auth-token", "jwt,ttl=5m"), ("bypass", "Zq9xx"), ("password", "$(word)"), ("PWD", "/lab")] {
        assert_eq!(redact_value(name, value), value);
    }
    read("run: [login, --password, $FIRST, --password=$SECOND, -u, 'me:$THIRD']");
    let text = "--- PASS: TestLogin --password=$FIRST $SECOND $THIRD";
    assert_eq!(redact(text), text);
}

#[test]
fn a_short_password_is_concealed_in_all_output_and_in_logs_unless_checks_read_the_word() {
    read("[password: letmein, password: leader, password: '731']");
    let text = "letmein: key-letmein, letmein-1 letmeinside became leader at term 731";
    let in_log = "(concealed): key-(concealed), (concealed)-1 letmeinside became leader at term 731";
    assert_eq!(redact_log(text), in_log);
    assert_eq!(redact_output(text), in_log.replace("leader", CONCEALED).replace("731", CONCEALED));
}

#[test]
fn a_short_password_is_concealed_in_the_base64_of_a_secret() {
    remember_set_flag("password", "opensez");
    assert_eq!(redact("a: b3BlbnNleg== b: b3BlbnNlego="), "a: (concealed) b: (concealed)");
}

#[test]
fn an_ordinary_password_is_concealed_in_a_log_except_in_the_lines_that_checks_read() {
    read("[password: scratch, password: '54321']");
    let assert_saved_as = |line: &str, wanted: &str| {
        assert_eq!(Redactor::default().line(line), wanted);
        assert_eq!(redact_container_log(&format!("starting\n{line}")), format!("starting\n{wanted}"));
    };
    for start in ["creating root with", "10:00:00.00 INFO  ==> using", "[INFO] using", "do not panic, it is"] {
        for password in ["scratch", "54321"] {
            assert_saved_as(&format!("{start} {password}"), &format!("{start} (concealed)"));
        }
    }
    for line in [
        r#"{"level":"info","msg":"from scratch","index":54321}"#,
        "2026-01-01T00:00:00.000Z\tinfo\tetcdserver/server.go:1\tfrom scratch",
        "2026-01-01 00:00:00.000000 I | etcdserver: from scratch",
        "raft2026/01/01 00:00:00 INFO: 1 is starting a new election at term 54321",
        "flag provided but not defined: -scratch",
        "[ERROR] plugin/errors: 2 scratch. A: i/o timeout",
        "/etc/coredns/Corefile:3 - Error during parsing: Unknown directive 'scratch'",
        "panic: freepages: failed to get page 54321",
        "raft: 1 became leader at term 54321",
        r#"time="2026-01-01T00:00:00Z" level=info msg="replacing scratch""#,
    ] {
        assert_saved_as(line, line);
    }
}

#[test]
fn a_declared_password_is_concealed_in_other_steps_unless_the_judge_reads_the_word() {
    read("auth: {users: [{name: bob, password: hunter}, {name: eve, password: destroy}]}");
    let step = r#"exec: {command: [sh, -c, "echo hunter | etcdctl"]}"#;
    assert_eq!(redact_input(step), step.replace("hunter", CONCEALED));
    assert_eq!(with_stand_ins(step), step.replace("hunter", "concealed001"));
    assert_eq!(redact_input("cluster: destroy"), "cluster: destroy");
}
