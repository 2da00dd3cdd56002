//! `quorate diagnose --endpoints`, on `containers` labs that a scenario has broken and `--keep` has left running.

use crate::diagnosis::causes;
use crate::docker::docker;
use crate::test_dir::{Finished, TestDir};

/// The container that holds a member's address and files.
struct Sandbox {
    member: String,
    container: String,
    address: String,
}

/// Returns the members' sandboxes among the containers that match a Docker filter, ordered by member.
fn sandboxes(filter: &str) -> Vec<Sandbox> {
    let containers = docker(&["ps", "--quiet", "--filter", filter]);
    let format = "--format={{.Config.Hostname}} {{.Id}} {{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
    let inspected = docker(&[vec!["inspect", format], containers.lines().collect()].concat());
    let mut sandboxes = Vec::new();
    for line in inspected.lines().filter(|line| line.starts_with("etcd-")) {
        // Only a sandbox has an address of its own.
        if let [member, container, address] = line.split_whitespace().collect::<Vec<_>>()[..] {
            sandboxes.push(Sandbox { member: member.into(), container: container.into(), address: address.into() });
        }
    }
    sandboxes.sort_by_key(|sandbox| sandbox.member.clone());
    sandboxes
}

/// Runs a scenario, and then diagnoses its first three members once with each of `flag_sets`.
fn diagnose<const N: usize>(scenario: &str, scheme: &str, flag_sets: [&str; N]) -> [Finished; N] {
    let dir = TestDir::with_docker();
    dir.write("s.yaml", format!("name: s\nlab: containers\nworkload: none\n{scenario}"));
    let output = dir.run("run s.yaml --keep --allow-partial").assert_exit(0, &[]).output;
    let filter = output.split_whitespace().find(|word| word.starts_with("label=")).unwrap();
    let sandboxes = sandboxes(filter);
    if scheme == "https" {
        for file in ["ca.crt", "client.crt", "client.key"] {
            dir.write(file, docker(&["exec", &sandboxes[0].container, "cat", &format!("/lab/{file}")]));
        }
    }
    let urls: Vec<String> =
        sandboxes[..3].iter().map(|sandbox| format!("{scheme}://{}:2379", sandbox.address)).collect();
    let diagnoses = flag_sets.map(|flags| dir.run(&format!("diagnose --endpoints {} {flags}", urls.join(","))));
    dir.run("clean").assert_exit(0, &[]);
    diagnoses
}

#[test]
fn a_healthy_cluster_has_no_cause_and_wrong_credentials_are_explained() {
    let flags = [
        "--cacert ca.crt --cert client.crt --key client.key",
        "--cacert ca.crt",
        "--cacert client.key",
        "--json --cacert client.crt",
    ];
    let [healthy, anonymous, no_ca, other_ca] =
        diagnose("etcd: {tls: mutual, urls: addresses}\nsteps: [put: {key: a, value: b}]", "https", flags);
    assert!(
        !healthy.assert_exit(0, &["it has a quorum", "leader", "of 2048 MiB", "no fault"]).output.contains("PRIVATE")
    );
    anonymous.assert_exit(3, &["demands a client certificate"]);
    no_ca.assert_exit(2, &["no PEM certificate"]);
    assert_eq!(causes(&other_ca.assert_exit(1, &[]).stdout), ["untrusted-ca later"]);
}

/// Returns a scenario with authentication on, which adds the user `admin` and then runs `last_step`.
fn scenario_with_login(last_step: &str) -> String {
    let etcdctl = |words: &str| {
        format!(
            r#"exec: {{image: etcd, command: [etcdctl, "--endpoints=$(endpoints)", "--user=$(etcd.login)", {words}]}}"#
        )
    };
    let add_user = etcdctl(r#"user, add, "admin:CANARY-right""#);
    let grant_role = etcdctl("user, grant-role, admin, root");
    format!("etcd: {{auth: password, version: 3.5.30}}\nsteps: [{add_user}, {grant_role}, {last_step}]")
}

#[test]
fn a_cluster_with_authentication_is_unchecked_without_the_right_login_and_no_password_is_printed() {
    let flags = [
        "--user admin:CANARY-right",
        "--json",
        "--json --user admin:CANARY-wrong",
        "--user admin:CANARY-wrong",
        "--user CANARY-alone",
    ];
    let diagnoses = diagnose(&scenario_with_login("put: {key: a, value: b}"), "http", flags);
    for finished in &diagnoses {
        assert!(!finished.output.contains("CANARY"), "{}", finished.output);
    }
    let [right, anonymous, wrong, wrong_on_terminal, malformed] = diagnoses;
    right.assert_exit(0, &["it has a quorum", "3.5.30", "no fault"]);
    assert_eq!(causes(&anonymous.assert_exit(3, &["it needs a login; give one with `--user`"]).stdout), [""; 0]);
    assert_eq!(causes(&wrong.assert_exit(3, &["it rejected the user name or password"]).stdout), [""; 0]);
    wrong_on_terminal.assert_exit(3, &["its quorum is unchecked"]);
    malformed.assert_exit(2, &["needs a name, a colon and a password"]);
}

#[test]
#[ignore = "slow: waits for logins that cannot succeed"]
fn members_that_hide_the_member_list_are_found_not_to_serve_and_their_quorum_is_unchecked() {
    let flags = ["--json", "--json --user admin:CANARY-right"];
    for finished in diagnose(&scenario_with_login("pause: followers"), "http", flags) {
        assert_eq!(causes(&finished.assert_exit(1, &[r#""quorum": null"#]).stdout), ["member-not-serving now"]);
    }
}

#[test]
#[ignore = "slow: runs five labs"]
fn problems_with_data_quota_and_membership_are_named() {
    let corrupt_member = "corrupt: {members: follower, text: treasure-0}, expect: {healthy-members: 3, within: 15s}";
    let exceed_quota = "put: {key: /big, size: 16KiB, times: 500, error: database space exceeded}, expect: {alarm: NOSPACE, within: 5s}";
    let small_quota = "etcd: {flags: [--quota-backend-bytes=1048576]}";
    let cases = [
        (
            format!(
                "steps: [put: {{key: a, value: treasure-0}}, get: {{key: a, value: treasure-0, via: all}}, {corrupt_member}]"
            ),
            "members-diverge now",
        ),
        (format!("{small_quota}\nsteps: [{exceed_quota}]"), "quota-exceeded now"),
        (
            format!("{small_quota}\nsteps: [put: {{key: /big, size: 860KiB}}, restart: all]"),
            "database-near-quota later",
        ),
        (
            "steps: [add-member: {learner: true}, expect: {learners: 1, within: 10s}]".to_owned(),
            "learner-not-promoted later",
        ),
        ("steps: [pause: followers]".to_owned(), "majority-down now"),
    ];
    for (scenario, cause) in cases {
        let [finished] = diagnose(&scenario, "http", ["--json"]);
        assert_eq!(causes(&finished.assert_exit(1, &[]).stdout)[0], cause);
    }
}
