//! `quorate diagnose --endpoints`, on labs that are kept as their scenarios left them.

use crate::diagnosis::causes;
use crate::docker::docker;
use crate::test_dir::{Finished, TestDir};

/// Diagnoses the first three members, once with each of `flags`.
fn diagnose<const N: usize>(scenario: &str, scheme: &str, flags: [&str; N]) -> [Finished; N] {
    let dir = TestDir::with_exclusive_docker();
    dir.write("s.yaml", format!("name: s\nlab: containers\nworkload: none\n{scenario}"));
    let output = dir.run("run s.yaml --keep").assert_exit(0, &[]).output;
    let label = output.split_whitespace().find(|word| word.starts_with("label=")).unwrap();
    let all = docker(&["ps", "--quiet", "--filter", label]);
    let format = "--format={{.Config.Hostname}} {{.Id}} {{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
    let all = docker(&[vec!["inspect", format], all.lines().collect()].concat());
    let mut sandboxes: Vec<Vec<&str>> = all.lines().map(|line| line.split_whitespace().collect()).collect();
    sandboxes.retain(|words| words.len() == 3 && words[0].starts_with("etcd-"));
    sandboxes.sort();
    for file in ["ca.crt", "client.crt", "client.key"].iter().filter(|_| scheme == "https") {
        dir.write(file, docker(&["exec", sandboxes[0][1], "cat", &format!("/lab/{file}")]));
    }
    let urls: Vec<String> = sandboxes[..3].iter().map(|words| format!("{scheme}://{}:2379", words[2])).collect();
    let finished = flags.map(|flags| dir.run(&format!("diagnose --endpoints {} {flags}", urls.join(","))));
    dir.run("clean").assert_exit(0, &[]);
    finished
}

#[test]
fn a_sound_cluster_has_no_fault_and_one_that_cannot_be_asked_is_inconclusive() {
    let flags = [
        "--cacert ca.crt --cert client.crt --key client.key",
        "--cacert ca.crt",
        "--cacert client.key",
        "--json --cacert client.crt",
    ];
    let [sound, anonymous, no_ca, other_ca] =
        diagnose("etcd: {tls: mutual, urls: addresses}\nsteps: [put: {key: a, value: b}]", "https", flags);
    assert!(
        !sound.assert_exit(0, &["it has a quorum", "leader", "of 2048 MiB", "no fault"]).output.contains("PRIVATE")
    );
    anonymous.assert_exit(3, &["demands a client certificate"]);
    no_ca.assert_exit(2, &["no PEM certificate"]);
    assert_eq!(causes(&other_ca.assert_exit(1, &[]).stdout), ["untrusted-ca later"]);
}

#[test]
fn faults_of_the_store_are_named() {
    let changed = "corrupt: {members: follower, text: treasure-0}, expect: {healthy-members: 3, within: 15s}";
    let full = "put: {key: /big, size: 16KiB, times: 500, error: database space exceeded}, expect: {alarm: NOSPACE, within: 5s}";
    let small = "etcd: {flags: [--quota-backend-bytes=1048576]}";
    let cases = [
        (
            format!(
                "steps: [put: {{key: a, value: treasure-0}}, get: {{key: a, value: treasure-0, via: all}}, {changed}]"
            ),
            "members-diverge now",
        ),
        (format!("{small}\nsteps: [{full}]"), "quota-exceeded now"),
        (format!("{small}\nsteps: [put: {{key: /big, size: 860KiB}}, restart: all]"), "database-near-quota later"),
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
