//! The validation rules for steps, cases and matrices.

use quorate_spec::{Loader, Names, Plan, Source};

fn load_with(text: &str, matrix: &[(&str, &[&str])]) -> Result<Vec<Plan>, Vec<String>> {
    let files = [
        ("s.yaml", format!("name: a\n{text}")),
        ("kind-configs/three-workers.yaml", "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4}".into()),
        ("fixtures/targets/reference.yaml", "{name: t, create: [], members: {labels: {a: b}, service: s}}".into()),
    ];
    let loader = Loader {
        bundle: files.into_iter().map(|(name, text)| (name.to_string(), &*text.leak())).collect(),
        names: Names { deferred: vec!["member.host".into()], ..Names::default() },
        matrix: matrix
            .iter()
            .map(|(key, values)| (key.to_string(), values.iter().map(|value| value.to_string()).collect()))
            .collect(),
        ..Loader::default()
    };
    loader.load(&Source::Bundled("s.yaml".into())).map_err(|found| found.iter().map(ToString::to_string).collect())
}

#[track_caller]
fn assert_only_problem(text: &str, wanted: &str) {
    let problems = load_with(text, &[]).expect_err(wanted);
    assert!(problems.len() == 1 && problems[0].contains(wanted), "wanted only {wanted:?}, got {problems:#?}");
}

#[test]
fn each_mistake_in_a_fault_or_a_call_is_named_once() {
    for (step, wanted) in [
        ("loss: {members: all, percent: 100}", "from 1 to 99"),
        ("bandwidth: {members: all, per-second: 1mbps}", "is not a number of bytes"),
        ("delay: {members: all, by: 0s}", "at least 1ms"),
        ("dns-fault: {member: all}", "either `code` or `answers`"),
        ("dns-fault: {answers: [a.test]}", "needs a record `type`"),
        ("dns-fault: {type: A, code: TIMEOUT}", "needs `name` or `member`"),
        ("dns-fault: {type: TXT, answers: ['a\" }']}", "cannot be put in a DNS record"),
        ("certificate: {issuer: other}", "one of `members`, `name` and `secret`"),
        ("certificate: {name: 'a;b'}", "cannot name a file"),
        ("certificate: {name: a, names: ['$(member.host)']}", "`$(member...)` has no value"),
        ("configure: {members: all}", "changes nothing"),
        ("configure: {members: all, flags: [quota=1]}", "is not a flag"),
        ("fill-disk: all", "add `etcd.disk`"),
        ("corrupt: {members: all}", "either `file` or `text`"),
        ("stop: corends", "choose from coredns, apiserver"),
        ("get: {key: /a, min-mod-revision: latest, count: 1}", "a filter needs a number"),
        ("txn: {then: [get: {key: /a, max-create-revision: latest}]}", "a filter needs a number"),
        ("get: {key: /a, count-only: true, returns: []}", "can only expect a `count`"),
        ("txn: {if: [absent: /a], else: [get: {key: /a, value: b}]}", "would not be checked"),
        ("txn: {then: [txn: {if: [absent: /a], then: [get: {key: /a, count: 0}], holds: false}]}", "rules out"),
        ("txn: {then: [get: {key: /a, value: b}], error: denied}", "no reply to check"),
        ("del: {key: /a, previous: [b], error: denied}", "no reply to check"),
        ("put: {key: /a}", "either `value` or `size`"),
        ("put: {key: /a, value: b, vai: leader}", "did you mean `via`?"),
        ("put: {key: /quorate/a, value: b}", "reserved for Quorate"),
        ("del: {key: /, prefix: true}", "reserved for Quorate"),
        ("get: {key: /a}", "expects `value`, `count` or `returns`"),
        ("get: {key: /a, count: 0, user: app}", "name:password"),
        ("txn: {then: [set: /a]}", "unknown then `set`"),
        ("watch: {name: w, key: /a, from: early}", "no earlier step saves the revision `early`"),
        ("lease: {name: l, key: /a, ttl: 1500ms}", "whole seconds"),
        ("exec: {command: [ls], fails: true}", "give some of its `output`"),
        ("put: {key: /a, value: $(member.host)}", "and not here"),
        ("put: {key: /a, value: b, save: latest}", "`save` needs a name"),
        ("exec: {command: []}", "needs a program"),
        ("exec: {command: [ls], files: {../a: b}}", "cannot name a file"),
        ("apply: {apiVersion: v1, kind: A, metadata: {name: a}}", "an `apiserver` step"),
        ("kill: crowded", "use `lab: kind`"),
        ("expect: {watch: {name: w, count: 1}}", "no earlier step saves the watch `w`"),
        ("expect: {served: {}}", "needs one of"),
    ] {
        assert_only_problem(&format!("lab: containers\nsteps:\n  - {step}\n"), wanted);
    }
    assert_only_problem("lab: kind\nsteps: [configure: {members: all, version: 3.5.16}]", "needs `lab: containers`");
    assert_only_problem("lab: kind\nsteps: [expect: {object: {kind: Pod}}]", "`kind` and `name`, or else `labels`");
}

#[test]
fn a_step_before_the_members_start_cannot_need_them() {
    assert_only_problem("lab: containers\nbefore: [kill: all]\nsteps: [wait: 1s]", "this `kill` needs running members");
    assert_only_problem(
        "lab: containers\nbefore: [unpublish: leader]\nsteps: [wait: 1s]",
        "`leader` needs running members",
    );
    assert_only_problem("lab: containers\nbefore: [expect: {quorum: false}]\nsteps: [wait: 1s]", "move it to `steps`");
}

#[test]
fn a_member_can_be_named_only_once_it_has_been_added() {
    assert_only_problem("lab: containers\nsteps: [kill: etcd-3, add-member: {}]", "needs at least 4 members");
    assert!(load_with("lab: containers\nsteps: [add-member: {}, kill: etcd-3]", &[]).is_ok());
}

#[test]
fn tries_need_a_hit_rate_that_was_measured() {
    let with = |rest: &str| format!("lab: containers\nmust-fail: {{check: watch, {rest}}}\nsteps: [wait: 1s]");
    assert_only_problem(&with("tries: 3"), "go together");
    assert_only_problem(&with("tries: 3, hit-rate: 0/5"), "is not a hit rate");
    assert_only_problem(&with("tries: 99, hit-rate: 1/5"), "from 2 to 50");
    assert!(load_with(&with("tries: 3, hit-rate: 4/5"), &[]).is_ok());
}

#[test]
fn a_value_stands_for_several_steps_but_a_scenario_keeps_at_least_one() {
    let text = |more: &str| format!("lab: containers\nvalues: {{more: {more}}}\nsteps: [$(more)]");
    let plan = load_with(&text("[wait: 1s, heal: all]"), &[]).unwrap().remove(0);
    assert_eq!(plan.steps.iter().map(|step| &step.text).collect::<Vec<_>>(), ["wait: 1s", "heal: all"]);
    assert_only_problem(&text("[]"), "has no `steps`");
}

#[test]
fn a_matrix_crosses_the_cases_and_the_command_line_replaces_an_axis() {
    let text = "lab: containers\ncases: [{name: x}, {name: y}]\nmatrix: {etcd.members: [1, 3]}\nsteps: [wait: 1s]";
    let seen = |matrix| {
        let plans = load_with(text, matrix).unwrap();
        plans.iter().map(|plan| format!("{} {}", plan.name(), plan.scenario.etcd.members)).collect::<Vec<_>>()
    };
    assert_eq!(seen(&[]), ["a:x-1 1", "a:x-3 3", "a:y-1 1", "a:y-3 3"]);
    assert_eq!(seen(&[("etcd.members", &["5"]), ("etcd.version", &["3.4.23"])]), ["a:x-5-3.4.23 5", "a:y-5-3.4.23 5"]);
    assert_only_problem("lab: containers\nmatrix: {etcd.members: 3}\nsteps: [wait: 1s]", "must give each key a list");
    assert_only_problem(
        "lab: containers\nmatrix: {etcd.members: [3, 3]}\nsteps: [wait: 1s]",
        "another case is named `3`",
    );
    let many = format!("[{}]", (0..11).map(|n| n.to_string()).collect::<Vec<_>>().join(", "));
    assert_only_problem(
        &format!("lab: containers\nvalues: {{a: 1, b: 1}}\nmatrix: {{a: {many}, b: {many}}}\nsteps: [wait: 1s]"),
        "more than 100",
    );
}

#[test]
fn the_domain_reaches_values_and_makes_another_kind_cluster() {
    let text =
        "lab: kind\ndns: {domain: $(zone)}\nvalues: {zone: corp.test, name: a.$(domain)}\nsteps: [stop: $(name)]";
    let plan = load_with(text, &[]).unwrap().remove(0);
    assert_eq!(plan.steps[0].text, "stop: a.corp.test");
    assert!(plan.kind_config.unwrap().document.to_string().contains("dnsDomain: corp.test"));
    assert_only_problem("lab: containers\ndns: {domain: 'a b'}\nsteps: [wait: 1s]", "a domain is lower-case");
}

#[test]
fn a_step_on_the_whole_cluster_needs_its_counterpart() {
    for (steps, wanted) in [
        ("expect: {replaced: true}", "put `lose-node` before"),
        ("expect: {quorum: true, within: 1s, since-fault: true}", "counts from an earlier fault"),
        ("kill: leader, expect: {quorum: true, since-fault: true}", "`since-fault` needs `within`"),
        ("cluster: start", "put `cluster: stop` before"),
        ("cluster: stop", "add a later `cluster: start`"),
        ("cluster: destroy", "add a later `cluster: restore`"),
        ("s3-backup: {within: 1m, restore-point: true}, cluster: restore", "put `cluster: destroy` before"),
        ("s3-backup: {within: 1m}, cluster: destroy, cluster: restore", "`restore-point: true`"),
        ("s3-backup: {within: 1m, fails: true, restore-point: true}", "cannot be a `restore-point`"),
        ("s3-backup: {within: 1m, fails: true, retry-for: 1m}", "cannot have `retry-for`"),
        ("overwrite: {key: /a, total: 1MiB, over: 1m}", "at least 64MiB"),
    ] {
        assert_only_problem(&format!("lab: kind\nsteps: [{steps}]"), wanted);
    }
}

#[test]
fn another_ip_family_makes_another_kind_cluster() {
    let networking = |family: &str| {
        let plan = load_with(&format!("lab: kind\nip-family: {family}\nsteps: [wait: 1s]"), &[]).unwrap().remove(0);
        plan.kind_config.unwrap().document["networking"].to_string()
    };
    assert_eq!(["ipv4", "ipv6", "dual"].map(networking), ["null", r#"{"ipFamily":"ipv6"}"#, r#"{"ipFamily":"dual"}"#]);
}

#[test]
fn a_fault_in_a_records_is_a_mistake_if_the_members_have_none() {
    let text = |family: &str| {
        format!("lab: containers\nip-family: {family}\nsteps: [dns-fault: {{member: all, type: A, code: NXDOMAIN}}]")
    };
    assert_only_problem(&text("ipv6"), "the members have no A records");
    assert!(load_with(&text("dual"), &[]).is_ok());
}
