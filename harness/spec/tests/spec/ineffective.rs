//! Scenarios that load, but that have a part which can never do or test anything.

use quorate_spec::{Loader, Names, Plan, Source};

const TARGET: &str = "{name: t, create: [], members: {labels: {a: b}, service: s}, scale: [run: [scale]],
    upgrade: {from: 3.4.23, to: 3.5.16, steps: [run: [upgrade]]}}";

/// Returns a loader whose `s.yaml` has a `name` on line 1, and `text` from line 2.
fn loader(text: &str) -> Loader {
    let files = [
        ("s.yaml", format!("name: a\n{text}")),
        ("kind-configs/three-workers.yaml", "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4}".into()),
        ("fixtures/targets/reference.yaml", TARGET.into()),
        ("empty.yaml", "{apiVersion: v1, kind: List, items: []}".into()),
        ("sized.yaml", "{apiVersion: v1, kind: X, metadata: {name: x}, size: $(size)}".into()),
    ];
    Loader {
        bundle: files.into_iter().map(|(name, text)| (name.to_string(), &*text.leak())).collect(),
        names: Names {
            causes: vec!["majority-down"],
            measures: vec!["new-leader", "write-outage", "latency-p50-during", "set-up"],
            deferred: vec!["member.name".into()],
            ..Names::default()
        },
        ..Loader::default()
    }
}

fn load(loader: &Loader) -> Result<Vec<Plan>, String> {
    loader.load(&Source::Bundled("s.yaml".into())).map_err(|problems| format!("{problems:?}"))
}

fn ineffective(text: &str) -> Vec<String> {
    let plans = load(&loader(text)).expect(text);
    plans.iter().flat_map(|plan| &plan.ineffective).map(ToString::to_string).collect()
}

#[track_caller]
fn assert_reported(text: &str, line: usize, words: &str) {
    let found = ineffective(text);
    let is_reported =
        matches!(&found[..], [one] if one.starts_with(&format!("s.yaml:{line}: ")) && one.contains(words));
    assert!(is_reported, "wanted {words:?} on line {line} of\n{text}\ngot {found:#?}");
}

#[test]
fn each_ineffective_step_is_reported_at_its_line() {
    for (lab, step, words) in [
        ("containers", "heal: all", "nothing to heal"),
        ("containers", "heal: last", "nothing to heal"),
        ("containers", "wait: 0s", "does nothing"),
        ("containers", "move-leader: leader", "already leads"),
        ("containers", "expect: {quorum: true, for: 0s}", "holds for 0s"),
        ("containers", "expect: {quorum: true, within: 0ms}", "within 0s"),
        ("containers", "expect: {quorum: true, within: 1s, steady: 0s}", "steady for 0s"),
        ("containers", "expect: {pod: {state: Crashing, count: 0}}", "`Crashing`"),
        ("containers", "expect: {pod: {state: Ready}}", "`Ready`"),
        ("containers", "expect: {pod: {state: Terminating, count: 0}}", "`Terminating`"),
        ("containers", "expect: {pod: {state: Pending, count: 0}}", "`Pending`"),
        ("containers", "expect: {pod: {state: Gone}}", "`Gone`"),
        ("containers", "expect: {log: {matches: 'elected|'}}", "every line"),
        ("containers", "expect: {log: {contains: \"panic\\n\", absent: true}}", "line break"),
        ("containers", "corefile: {replace: errors, with: errors}", "the same text"),
        ("containers", "exec: {command: [ls], within: 0s}", "within 0s"),
        ("containers", "defragment: {give-up-after: 0s}", "before it is sent"),
        ("containers", "txn: {}", "compares and writes nothing"),
        ("containers", "txn: {else: [del: /a]}", "never runs"),
        ("containers", "compact: {revision: 0}", "nothing to compact"),
        ("kind", "patch: {kind: X, name: x, merge: {}}", "changes nothing"),
        ("kind", "withdraw: empty.yaml", "no objects"),
        ("kind", "scale: 3", "already 3"),
        ("kind", "upgrade: 3.4.23", "already runs"),
    ] {
        let text = format!("lab: {lab}\netcd: {{version: 3.4.23}}\nsteps:\n  - expect: {{quorum: true}}\n  - {step}\n");
        assert_reported(&text, 6, words);
    }
    assert_reported("lab: containers\nsteps:\n  - expect:\n      quorum: true\n      for: 0s\n", 6, "holds for 0s");
    assert_reported("lab: containers\nsteps:\n  - kill: leader\n  - heal: all\n  - heal: last\n", 6, "nothing to heal");
    assert_reported("lab: containers\netcd: {members: 1}\nsteps: [move-leader: etcd-0]", 4, "only member");
}

#[test]
fn each_ineffective_key_of_the_set_up_is_reported_at_its_line() {
    for (line, words) in [
        ("budgets: {new-leader: 1ms}", "no step is a fault"),
        ("budgets: {latency-p50-during: 1ms}", "no step is a fault"),
        ("etcd: {ready-within: 0s}", "within 0s"),
        ("soak: 0s", "repeats nothing"),
        ("must-fail: {check: set-up}", "add `says` or `cause`"),
        ("must-fail: {check: set-up, says: ''}", "empty `says`"),
        ("cases: [{name: a, set: {unused: 2}}]", "nothing uses `$(unused)`"),
        ("cases: [{name: a, set: {values.misspelt: 2}}]", "nothing uses `$(misspelt)`"),
        ("cases: [{name: a, set: {pause: 2s, steps.0.wait: 3s}}]", "nothing uses `$(pause)`"),
        ("matrix: {unused: [2]}", "nothing uses `$(unused)`"),
    ] {
        let text = format!("lab: containers\n{line}\nvalues: {{unused: 1, pause: 1s}}\nsteps: [wait: $(pause)]");
        assert_reported(&text, 3, words);
    }
}

#[test]
fn a_scenario_that_only_idles_is_reported() {
    assert_reported("lab: containers\nworkload: none\nsteps: [wait: 1s]", 4, "tests nothing");
    let cases = "cases: [{name: a}, {name: b, set: {fault: [kill: leader]}}]";
    let text = format!("lab: containers\nvalues: {{fault: []}}\nsteps: [$(fault), heal: all]\n{cases}");
    assert_reported(&text, 4, "only heals");
}

#[test]
fn a_step_that_does_nothing_in_every_case_is_reported() {
    let no_fault = "lab: containers\nbudgets: {write-outage: 5s}\nvalues: {f: []}\nsteps: [$(f), heal: all]";
    assert_reported(no_fault, 5, "nothing to heal");
    assert_reported(
        "lab: containers\nvalues: {f: [kill: all]}\nsteps: [$(f), heal: all, heal: all]",
        4,
        "nothing to heal",
    );
    let no_pause = "lab: containers\nvalues: {pause: 1s}\nmatrix: {pause: [0s, 2s]}\nsteps: [wait: $(pause), wait: 0s]";
    assert_eq!(ineffective(no_pause).len(), 2);
}

#[test]
fn a_step_that_does_something_in_another_case_is_not_reported() {
    for text in [
        "lab: containers\nvalues: {pause: 1s}\nmatrix: {pause: [0s, 2s]}\nsteps: [wait: $(pause)]",
        "lab: kind\nvalues: {n: 3}\nmatrix: {n: [3, 5]}\nsteps: [scale: $(n)]",
        "lab: kind\netcd: {version: 3.4.23}\nvalues: {to: 3.5.16}\nmatrix: {to: [3.4.23, 3.5.16]}\nsteps: [upgrade: $(to)]",
        "lab: containers\nvalues: {f: []}\ncases: [{name: a}, {name: b, set: {f: [kill: leader]}}]
steps: [$(f), heal: all, expect: {quorum: true}]",
    ] {
        assert_eq!(ineffective(text), [""; 0], "{text}");
    }
}

#[test]
fn what_can_do_or_test_something_is_not_reported() {
    for text in [
        "lab: containers\nsteps: [wait: 1s]",
        "lab: containers\nsteps: [move-leader: etcd-0]",
        "lab: containers\nsteps: [restart: leader, expect: {quorum: true}, heal: all]",
        "lab: kind\nsteps: [kill: leader, expect: {pod: {state: Ready}, within: 9s}, heal: all]",
        "lab: kind\nsteps: [scale: 5, scale: 3]",
        "lab: containers\nbefore: [unpublish: all]\nsteps: [heal: last, wait: 1s]",
        "lab: containers\nsteps: [remove-member: follower, expect: {pod: {state: Gone, member: last}}]",
        "lab: containers\nsteps: [expect: {log: {matches: '.*', absent: true}}, expect: {log: {matches: '^$'}}]",
        "lab: containers\nbudgets: {new-leader: 5s}\nsteps: [kill: follower]",
        "lab: containers\nbudgets: {write-outage: 5s}\nsteps: [wait: 1s]",
        "lab: containers\nworkload: none\nbudgets: {set-up: 5s}\nsteps: [wait: 1s]",
        "lab: containers\nworkload: none\nmust-fail: {check: set-up, says: exit status}\nsteps: [wait: 1s]",
        "lab: kind\nvalues: {size: 1}\ncases: [{name: a, set: {size: 2}}]\nsteps: [apply: sized.yaml]",
        "lab: containers\nsteps: [snapshot: a, restore: {snapshot: a, flags: [--name=$(member.name)]}]",
    ] {
        assert_eq!(ineffective(text), [""; 0], "{text}");
    }
}

#[test]
fn a_set_up_for_steps_in_rust_is_not_reported() {
    let set_up = "{name: a, lab: containers, workload: none, budgets: {new-leader: 5s}, values: {size: 1},
        cases: [{name: b, set: {size: 2}}]}";
    let plans = loader("").load_set_up(&Source::command_line(), set_up).unwrap();
    assert_eq!(plans[0].ineffective, []);
}

#[test]
fn a_flag_that_sets_something_unused_is_a_mistake() {
    let text = "lab: containers\nvalues: {unused: 1, pause: 1s}\nsteps: [wait: $(pause)]
cases: [{name: fixed, set: {steps.0.wait: 3s}}, {name: plain}]";
    let set = |key: &str, value: &str| load(&Loader { overrides: vec![(key.into(), value.into())], ..loader(text) });
    assert!(set("unused", "2").unwrap_err().contains("`--set unused`: nothing uses `$(unused)`"));
    assert!(set("values.puase", "2s").unwrap_err().contains("nothing uses `$(puase)`"));
    assert!(set("matrix.pause", "[2s]").unwrap_err().contains("cannot be overridden"));
    assert!(set("pause", "2s").unwrap().iter().all(|plan| plan.ineffective.is_empty()));
    let matrix = Loader { matrix: vec![("unused".into(), vec!["2".into()])], ..loader(text) };
    assert!(load(&matrix).unwrap_err().contains("`--matrix unused`"));
}

#[test]
fn the_first_fault_is_counted_with_the_steps_of_before() {
    let first_fault = |text: &str| load(&loader(&format!("lab: containers\n{text}"))).unwrap()[0].first_fault();
    assert_eq!(first_fault("steps: [put: {key: a, value: b}, expect: {quorum: true}]"), None);
    assert_eq!(first_fault("steps: [put: {key: a, value: b}, restart: all]"), Some(2));
    assert_eq!(first_fault("before: [unpublish: all]\nsteps: [kill: all]"), Some(1));
    assert_eq!(first_fault("before: [configure: {members: all, flags: [--a]}]\nsteps: [wait: 1s, kill: all]"), Some(3));
}

#[test]
fn must_fail_names_a_step_and_a_cause_that_exist() {
    let with = |keys: &str| load(&loader(&format!("lab: containers\nmust-fail: {{{keys}}}\nsteps: [kill: all]")));
    assert!(with("check: call, step: 1, not-cause: majority-down").is_ok());
    assert!(with("check: call, step: 2").unwrap_err().contains("there is no step 2"));
    assert!(with("check: call, not-cause: majority-dwon").unwrap_err().contains("did you mean"));
    assert!(with("cause: majority-down, not-cause: majority-down").unwrap_err().contains("are the same"));
}
