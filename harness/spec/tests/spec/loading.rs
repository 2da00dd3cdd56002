//! Loading files: mistakes and their lines, overrides, and limits.

use quorate_spec::{Loader, Names, Plan, Source, Span, Step};
use std::time::Duration;

const HEAD: &str = "name: a/b\nlab: containers\n";
const KIND: &str = "name: a/b\nlab: kind\ntarget: t.yaml\nkind: {config: k.yaml}\n";
const TARGET: &str =
    "name: t\nparameters: {size: $(members)}\ncreate: [{apply: m.yaml}]\nmembers: {labels: {a: b}, service: s}\n";
const CONFIG: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";
const MANIFEST: &str = "apiVersion: v1\nkind: X\nmetadata: {name: x}\nspec: {n: $(size), s: \"$(size)\", mode: 0644, env: $(POD), kept: $$(date)}\n";

/// Loads `s.yaml`. `files` replace or add to a valid target, kind config and manifest.
fn load_with(scenario: &str, files: &[(&str, &str)], set: &[(&str, &str)]) -> Result<Vec<Plan>, Vec<String>> {
    let defaults = [("s.yaml", scenario), ("t.yaml", TARGET), ("k.yaml", CONFIG), ("m.yaml", MANIFEST)];
    let loader = Loader {
        bundle: defaults
            .iter()
            .chain(files)
            .map(|(name, text)| (name.to_string(), &*text.to_string().leak()))
            .collect(),
        names: Names {
            kubernetes: vec!["1.21.2", "1.34.3"],
            checks: vec!["durability"],
            causes: vec!["majority-down"],
            measures: vec!["write-outage"],
            deferred: vec![],
        },
        overrides: set.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
        ..Loader::default()
    };
    loader.load(&Source::Bundled("s.yaml".into())).map_err(|found| found.iter().map(ToString::to_string).collect())
}

fn load(scenario: &str) -> Result<Vec<Plan>, Vec<String>> {
    load_with(scenario, &[], &[])
}

#[track_caller]
fn assert_only_problem(outcome: Result<Vec<Plan>, Vec<String>>, wanted: &str) {
    let problems = outcome.expect_err(wanted);
    assert!(problems.len() == 1 && problems[0].contains(wanted), "wanted only {wanted:?}, got {problems:#?}");
}

#[test]
fn each_mistake_in_a_step_is_named_once_with_its_line() {
    for (step, wanted) in [
        ("kil: leader", "s.yaml:4: unknown step `kil`; did you mean `kill`?"),
        ("kill: leeder", "did you mean `leader`?"),
        ("kill:", "`kill` must be a member such as `leader`, but it is empty"),
        ("kill leader", "must be a name and its value"),
        ("{kill: leader, wait: 2s}", "has one key"),
        ("kill: etcd-3", "needs at least 4 members"),
        ("kill: last", "there is none"),
        ("restore: early", "no earlier step saves"),
        ("wait: 5", "did you mean `5s`?"),
        ("wait: -5s", "is not a duration"),
        ("wait: 25h", "longer than the limit"),
        ("heal: al", "did you mean `all`?"),
        ("expect: {qourum: true}", "did you mean `quorum`?"),
        ("expect: {quorum: yes}", "must be `true` or `false`"),
        ("expect: {within: 5s}", "has no condition"),
        ("expect: {quorum: true, quorum: false}", "duplicate key `quorum`"),
        ("expect: {quorum: true, measure: x}", "add `within`"),
        ("expect: {healthy-members: 9}", "from 0 to 7"),
        ("expect: {tls: {as: stranger}}", "has no `result`"),
        ("expect: {dns: {type: A}}", "either `name` or `member`"),
        ("expect: {log: {matches: '('}}", "not a regular expression"),
        ("expect: {log: {contains: ''}}", "with some text"),
        ("expect: {nodes: 3}", "use `lab: kind`"),
        ("roll-nodes: graceful", "use `lab: kind`"),
        ("corefile: {replace: a}", "`replace` and `with`"),
        ("wait: $(pause)", "unknown value `$(pause)`"),
        ("wait: !seconds 2s", "means nothing here"),
    ] {
        assert_only_problem(load(&format!("{HEAD}steps:\n  - {step}\n")), wanted);
    }
}

#[test]
fn each_mistake_in_the_set_up_is_named_once() {
    for (line, wanted) in [
        ("etcd: {member: 3}", "s.yaml:3: unknown key `member` in `etcd`; did you mean `members`?"),
        ("etcd: {members: three}", "a whole number from 1 to 7"),
        ("etcd: {version: 3.5}", "give all three numbers"),
        ("etcd: {tls: true}", "choose from none, server, mutual"),
        ("tags: smoke", "must be a list"),
        ("target: reference", "needs Kubernetes"),
        ("budgets: {write-outtage: 5s}", "did you mean `write-outage`?"),
        ("soak: 1h\nmust-fail: {check: durability}", "a soak cannot have `must-fail`"),
        ("soak: 1h\nbefore: [stop: coredns]", "a fault in `before` would be healed"),
        ("must-fail: {check: durabilty}", "did you mean `durability`?"),
        ("must-fail: {}", "must say how"),
        ("workload: {kv: 1, rate: 0}", "from 1 to"),
        ("workload: {kv: 1, watch-ahead: 1}", "`watch-ahead` watches what Kubernetes-style clients write"),
        ("cases: [{name: a}, {name: a}]", "another case"),
        ("cases: [{name: a, set: {etcd.verison: 3.5.16}}]", "did you mean `version`?"),
    ] {
        assert_only_problem(load(&format!("{HEAD}{line}\nsteps: [wait: 1s]\n")), wanted);
    }
    assert_only_problem(load("name: ../x\nlab: containers\nsteps: [wait: 1s]"), "cannot name a folder");
    assert_only_problem(load(HEAD), "has no `steps`");
    assert_only_problem(load("# nothing\n"), "is empty");
    assert_only_problem(load(&format!("{HEAD}steps: [wait: 1s]\n---\n{HEAD}")), "second YAML document");
}

#[test]
fn mistakes_of_every_kind_are_reported_together() {
    let steps = "  - kil: leader\n  - stop-node: leader\n  - corefile: {file: gone.conf}\n  - expect: {quorum: 1}\n";
    let problems = load(&format!("{HEAD}etdc: {{}}\nlab: kind\nsteps:\n{steps}")).unwrap_err();
    let lines: Vec<&str> = problems.iter().map(|problem| problem.split(':').nth(1).unwrap()).collect();
    assert_eq!(lines, ["3", "4", "6", "7", "8", "9"], "{problems:#?}");
}

#[test]
fn mistakes_in_other_files_name_those_files() {
    let scenario = format!("{KIND}steps: [wait: 1s]\n");
    let with = |name, text: String| load_with(&scenario, &[(name, &text)], &[]);
    assert_only_problem(with("t.yaml", format!("{TARGET}instal: []")), "t.yaml:5: unknown key `instal`");
    assert_only_problem(with("t.yaml", format!("{TARGET}tls: {{mutual: {{}}}}")), "mutual TLS needs `client`");
    assert_only_problem(
        with("m.yaml", "kind: X\napiVersion: v1".into()),
        "m.yaml:1: this Kubernetes object has no `metadata.name`",
    );
    assert_only_problem(with("k.yaml", format!("{CONFIG}nodes: [{{rol: worker}}]")), "k.yaml:3: unknown key `rol`");
    assert_only_problem(
        with("k.yaml", format!("{CONFIG}networking: {{podSubnet: 10.0.0.0/8}}")),
        "its own address ranges",
    );
    // A node's hosts file names one control plane, and no load balancer.
    assert_only_problem(
        with("k.yaml", format!("{CONFIG}nodes: [role: control-plane, role: control-plane, role: worker]")),
        "k.yaml:3: a lab must have exactly one control plane",
    );
    assert_only_problem(load(&format!("{scenario}parameters: {{sise: 1}}")), "did you mean `size`?");
    assert_only_problem(load(&format!("{KIND}steps: [roll-nodes: graceful]")), "has none");
}

#[test]
fn anchors_merges_comments_and_spellings_mean_the_same() {
    let text = "\u{feff}# one\r\nname: a/b # two\r\nlab: 'containers'\r\nsteps:\r\n- expect: &ok {quorum: True, within: 90s}\r\n- expect: {<<: *ok, within: 1m30s}\r\n- expect: *ok\r\n...\r\n";
    let plan = load(text).unwrap().remove(0);
    assert_eq!(plan.steps.len(), 3);
    for step in &plan.steps {
        let Step::Expect(expect) = &step.step else { panic!("{step:?}") };
        assert_eq!((expect.quorum, expect.within), (Some(true), Some(Span(Duration::from_secs(90)))));
    }
    assert_eq!(plan.steps[1].location, "s.yaml:6");
}

#[test]
fn set_overrides_cases_which_override_values() {
    let text = format!(
        "{HEAD}values: {{size: 1, pause: 1s}}\netcd: {{members: $(size)}}\ncases: [{{name: x}}, {{name: y, set: {{size: 5, pause: 2s}}}}]\nsteps: [wait: $(pause)]"
    );
    let plans = load_with(&text, &[], &[("pause", "3s"), ("etcd.version", "3.4.10")]).unwrap();
    let seen: Vec<_> = plans
        .iter()
        .map(|plan| {
            (plan.name(), plan.scenario.etcd.members, &*plan.steps[0].text, plan.scenario.etcd.version.as_deref())
        })
        .collect();
    assert_eq!(
        seen,
        [("a/b:x".into(), 1, "wait: 3s", Some("3.4.10")), ("a/b:y".into(), 5, "wait: 3s", Some("3.4.10"))]
    );
    assert_only_problem(load_with(&text, &[], &[("etcd.member", "3")]), "did you mean `members`?");
}

#[test]
fn values_in_manifests_keep_their_type_unless_quoted() {
    let plan = load(&format!("{KIND}etcd: {{members: 5}}\nsteps: [wait: 1s]")).unwrap().remove(0);
    let quorate_spec::InstallStep::Apply(manifest) = &plan.target.unwrap().definition.create[0] else { panic!() };
    assert_eq!(
        manifest.objects()[0]["spec"],
        serde_json::json!({"n": 5, "s": "5", "mode": 420, "env": "$(POD)", "kept": "$(date)"})
    );
}

#[test]
fn a_markdown_fence_or_a_no_break_space_is_named() {
    assert_only_problem(load(&format!("```yaml\n{HEAD}")), "line 1 is a Markdown fence");
    assert_only_problem(load("name:\u{a0}a\nlab: containers\n"), "line 1 has a no-break space");
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested_aliases: String = (1..12)
        .map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", ")))
        .collect();
    assert_only_problem(load(&format!("a0: &a0 x\n{nested_aliases}")), "expands past");
    assert_only_problem(load(&format!("a: {}{}", "[".repeat(100), "]".repeat(100))), "nested more than");

    assert_only_problem(load(&format!("[{}]", "a,".repeat(400_001))), "400000 of the characters");

    let many = |count: usize, item: &dyn Fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
    let big = format!("values: {{big: {}}}\n", "x".repeat(1 << 20));
    let wait = "steps: [wait: 1s]\n";
    let cases = format!("cases: [{}]\n", many(100, &|n| format!("{{name: c{n}}}")));
    assert_only_problem(load(&format!("{HEAD}{big}{cases}{wait}")), "expands past");
    let documents = "---\n{apiVersion: v1, kind: X, metadata: {name: x}, a: $(big)}\n".repeat(100);
    assert_only_problem(
        load_with(&format!("{KIND}{big}steps: [apply: n.yaml]"), &[("n.yaml", &documents)], &[]),
        "expands past",
    );
    let corefiles = format!("{HEAD}steps: [{}]", many(100, &|_| "corefile: {file: c}".into()));
    assert_only_problem(load_with(&corefiles, &[("c", &big)], &[]), "expands past");
    assert_only_problem(
        load(&format!("{HEAD}{wait}values: {{{}}}", many(2001, &|n| format!("k{n}: 1")))),
        "at most 2000 keys",
    );
    assert_only_problem(load(&format!("{HEAD}steps: [{}]", many(5001, &|_| "wait: 1s".into()))), "at most 5000 steps");
    assert_only_problem(load_with(&format!("{HEAD}{wait}"), &[], &[(&"a.".repeat(100), "1")]), "at most 64 parts");
    let problems = load(&format!("{HEAD}{wait}tags: [{}]", many(1000, &|_| "~".into()))).unwrap_err();
    assert!(problems.iter().any(|problem| problem.contains("reading stops here")));
}

#[test]
fn no_mutation_of_a_valid_file_panics_or_is_refused_without_a_message() {
    let valid = format!(
        "{HEAD}values: {{v: [a]}}\ncases: [{{name: c, set: {{steps.0.wait: 2s}}}}]\nsteps:\n  - wait: &t 1s\n  - expect: {{dns: {{type: A, name: x, answers: $(v)}}, for: *t}}\n"
    );
    assert!(load(&valid).is_ok());
    let mut refusals = 0;
    for at in 0..valid.len() {
        for inserted in ["", ":", "[", "*t", "$(v)", "\n- "] {
            if let Err(problems) = load(&format!("{}{inserted}{}", &valid[..at], &valid[at + 1..])) {
                assert!(!problems.is_empty());
                refusals += 1;
            }
        }
    }
    assert!(refusals > valid.len());
}
