//! Secrets in a step stay out of the step's text, which reports show.

use quorate_spec::{Loader, Source, scenario_schema};
use serde_json::Value;
use std::collections::BTreeSet;

/// An ordinary word, which is not concealed without a context, so each step must be redacted by its own keys.
const SECRET: &str = "sigill";

const CONTAINERS_STEPS: &[&str] = &[
    "put: {key: a, value: b, user: 'app:sigill'}",
    "get: {key: a, count: 1, user: 'app:sigill'}",
    "del: {key: a, user: 'app:sigill'}",
    "txn: {then: [del: a], user: 'app:sigill'}",
    "watch: {name: a, key: a, user: 'app:sigill'}",
    "lease: {name: a, key: a, ttl: 5s, user: 'app:sigill'}",
    "revoke: {lease: a, user: 'app:sigill'}",
    "lock: {name: a, lease: a, user: 'app:sigill'}",
    "unlock: {name: a, user: 'app:sigill'}",
    "campaign: {name: a, lease: a, value: b, user: 'app:sigill'}",
    "resign: {name: a, user: 'app:sigill'}",
    "compact: {revision: latest, user: 'app:sigill'}",
    "defragment: {user: 'app:sigill'}",
    "disarm: {alarm: NOSPACE, user: 'app:sigill'}",
    "auth: {users: [{name: app, password: sigill}], user: 'root:sigill'}",
    "corefile: {text: \". {\\n  tsig {\\n    secret a. sigill\\n  }\\n}\"}",
    "configure: {members: all, flags: [--discovery-password=sigill]}",
    "apiserver: {flags: [--password=sigill]}",
    "exec: {command: [etcdctl, --user, 'root:sigill']}",
    "snapshot: a",
    "restore: {snapshot: a, flags: [--password=sigill]}",
];

const KUBERNETES_STEPS: &[&str] = &[
    "apply: {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: sigill}}",
    "delete: {kind: Secret, metadata: {name: a}, data: {a: sigill}}",
    "withdraw: {kind: Secret, metadata: {name: a}, stringData: {a: sigill}}",
    "patch: {kind: Secret, name: a, merge: {stringData: {a: sigill}}}",
    "expect: {object: {kind: Secret, name: a, has: {data: {a: sigill}}}}",
    "run: [etcdctl, --password, sigill]",
];

/// Returns the text of each of the steps, as reports show it. `lab` may be followed by more lines of set-up.
fn step_texts(lab: &str, steps: &[&str]) -> Vec<String> {
    let bundle = [
        ("kind-configs/three-workers.yaml", "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4}"),
        ("fixtures/targets/reference.yaml", "{name: t, create: [], members: {labels: {a: b}, service: s}}"),
    ];
    let loader = Loader { bundle: bundle.map(|(path, text)| (path.to_owned(), text)).into(), ..Loader::default() };
    let scenario = format!("name: a\nlab: {lab}\nsteps:\n  - {}", steps.join("\n  - "));
    let plan = loader.load_text(&Source::Bundled("s.yaml".into()), &scenario).unwrap().remove(0);
    plan.steps.into_iter().map(|step| step.text).collect()
}

#[test]
fn a_secret_in_any_step_is_redacted() {
    for text in [step_texts("containers", CONTAINERS_STEPS), step_texts("kind", KUBERNETES_STEPS)].concat() {
        assert!(!text.contains(SECRET), "{text}");
    }
}

#[test]
fn the_name_of_a_user_or_a_secret_is_kept() {
    assert_eq!(step_texts("containers", &["del: {key: a, user: 'app:sigill'}"]), ["del: {key: a, user: app:...}"]);
    assert_eq!(step_texts("kind", &KUBERNETES_STEPS[..1]), ["apply: Secret a"]);
}

#[test]
fn a_short_password_is_redacted_from_a_step_before_the_one_that_shows_it_to_be_a_password() {
    let steps = ["exec: {command: [login, $(word)]}", "del: {key: a, user: 'app:$(word)'}"];
    let texts = step_texts("containers\nvalues: {word: psst}", &steps);
    assert_eq!(texts[0], "exec: {command: [login, (concealed)]}");
}

#[test]
fn a_short_password_that_one_step_declares_is_redacted_from_a_later_command() {
    let steps = ["auth: {users: [{name: bob, password: hunter}]}", "exec: {command: [echo, hunter]}"];
    assert_eq!(step_texts("containers", &steps)[1], "exec: {command: [echo, (concealed)]}");
}

#[test]
fn a_password_that_is_an_ordinary_word_or_a_number_is_redacted_from_a_later_command() {
    let users = "auth: {users: [{name: bob, password: sigbus}, {name: eve, password: '4711'}]}";
    let texts = step_texts("kind", &[users, "exec: {command: [login, sigbus]}", "run: [login, '4711']"]);
    assert!(!texts[1].contains("sigbus") && !texts[2].contains("4711"), "{texts:?}");
}

#[test]
fn the_name_of_a_secret_is_kept_in_a_step_before_the_one_that_creates_the_secret() {
    let steps = [
        "run: [install, $(peer-secret), $(client-secret)]",
        "apply: {apiVersion: v1, kind: Secret, metadata: {name: $(peer-secret)}}",
    ];
    let texts = step_texts("kind\nvalues: {peer-secret: made-later, client-secret: etcd-never-made}", &steps);
    assert_eq!(texts[0], "run: [install, made-later, (concealed)]");
}

#[test]
fn the_password_that_a_login_names_is_not_shown_as_a_parameter() {
    const TARGET: &str = "
name: t
members: {labels: {a: b}, service: s}
login: {user: root, secret: s, key: root}
parameters: {a: in-a-File, b: d2hpc3Q=, c: in-a-Patch, d: another-Entry}
create:
  - apply: secret.yaml
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: s}, data: {root: $(b)}}
  - patch: {kind: Secret, name: s, merge: {stringData: {root: $(c)}}}
";
    let manifest = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {root: $(a), other: $(d)}}";
    let bundle = [
        ("kind-configs/three-workers.yaml", "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4}"),
        ("fixtures/targets/reference.yaml", TARGET),
        ("fixtures/targets/secret.yaml", manifest),
    ];
    let loader = Loader { bundle: bundle.map(|(path, text)| (path.to_owned(), text)).into(), ..Loader::default() };
    let scenario = "name: a\nlab: kind\nsteps: [kill: leader]";
    let plan = loader.load_text(&Source::Bundled("s.yaml".into()), scenario).unwrap().remove(0);
    let shown = Vec::from_iter(plan.target_parameters().into_values());
    assert_eq!(shown, ["(concealed)", "(concealed)", "(concealed)", "another-Entry"]);
}

/// Whether a value of this schema can have a login, flags, a command or an arbitrary Kubernetes object, at any depth.
fn can_hold_secret(schema: &Value, root: &Value) -> bool {
    if let Some(pointer) = schema["$ref"].as_str() {
        return can_hold_secret(root.pointer(pointer.trim_start_matches('#')).unwrap(), root);
    }
    let has_risky_key =
        ["user", "password", "flags", "command"].iter().any(|key| schema["properties"].get(key).is_some());
    let is_any_object = schema["additionalProperties"] == true;
    let children: Vec<&Value> = match schema {
        Value::Object(fields) => fields.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => Vec::new(),
    };
    has_risky_key || is_any_object || children.into_iter().any(|child| can_hold_secret(child, root))
}

#[test]
fn every_kind_of_step_that_can_hold_a_secret_is_tested() {
    let examples = CONTAINERS_STEPS.iter().chain(KUBERNETES_STEPS).filter(|step| step.contains(SECRET));
    let tested: BTreeSet<&str> = examples.map(|step| step.split(':').next().unwrap()).collect();
    let schema = scenario_schema();
    let forms = schema["$defs"]["Step"]["oneOf"].as_array().unwrap();
    let risky_forms = forms.iter().filter(|form| can_hold_secret(form, &schema));
    let mut risky: BTreeSet<&str> = risky_forms.map(|form| form["required"][0].as_str().unwrap()).collect();
    // The schema describes these two only as text.
    risky.extend(["corefile", "run"]);
    assert_eq!(tested, risky);
}
