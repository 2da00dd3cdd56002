//! The rules for a scenario's set-up, which is every key other than the steps.

use super::Names;
use super::formats::{check_archives_exist, check_flags, check_name, check_release};
use crate::model::{
    AuthMode, CALL_LIMIT, Capability, IpFamily, LabKind, MustFail, Plan, Reads, SERVICE_OUTAGE, Step, Tls, Workload,
};
use crate::problem::{Problems, suggest};
use crate::yaml::Node;

pub(crate) fn check_set_up(plan: &Plan, names: &Names, problems: &mut Problems) {
    let scenario = &plan.scenario;
    let root = &plan.yaml.set_up;
    check_name(&scenario.name, root.line_of("name"), problems);
    check_release(scenario.etcd.version.as_ref(), root.line_of("etcd.version"), problems);
    check_release(scenario.kind.kubernetes.as_ref(), root.line_of("kind.kubernetes"), problems);
    check_domain(&scenario.dns.domain, root.line_of("dns.domain"), problems);
    check_keys_suit_lab(scenario.lab, root, problems);
    check_auth(plan, problems);
    check_dns_faults_suit_family(plan, problems);
    check_flags(&scenario.etcd.flags, root.line_of("etcd.flags"), problems);
    check_archives_exist(scenario.etcd.image.as_slice(), &plan.source, root.line_of("etcd.image"), problems);
    check_archives_exist(&scenario.images, &plan.source, root.line_of("images"), problems);
    if let Some(workload) = scenario.workload.resolve() {
        check_workload(&workload, root, problems);
    }
    check_budgets(plan, names, problems);
    check_deadline(plan, problems);
    if let Some(must_fail) = &scenario.must_fail {
        check_must_fail_names(must_fail, names, root, problems);
        check_must_fail(must_fail, plan, problems);
    }
    if scenario.soak.is_some() {
        check_soak(plan, root.line_of("soak"), problems);
    }
}

fn check_soak(plan: &Plan, line: usize, problems: &mut Problems) {
    let lab = plan.scenario.lab;
    if plan.scenario.must_fail.is_some() {
        problems.add(line, "a soak cannot have `must-fail`; use `must-fail.tries` for a rare failure");
    }
    if plan.before.iter().any(|planned| planned.step.info(lab).is_fault) {
        problems.add(line, "a fault in `before` would be healed after a soak's first round; move it to `steps`");
    }
    if lab.can(Capability::Target) && plan.steps.iter().any(|planned| matches!(planned.step, Step::Snapshot(_))) {
        problems.add(line, "a target cannot take a backup of the same name twice, so a soak cannot have `snapshot`");
    }
}

fn check_domain(domain: &str, line: usize, problems: &mut Problems) {
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    if !domain.split('.').all(is_label) {
        problems.add(line, "a domain is lower-case labels joined by dots, as in `cluster.local`");
    }
}

/// Reports the keys that have no meaning in this kind of lab.
fn check_keys_suit_lab(lab: LabKind, root: &Node, problems: &mut Problems) {
    for key in ["kind", "target", "parameters", "images", "release", "requirement"] {
        if root.get(key).is_some() && !lab.can(Capability::KubeApi) {
            problems.add(root.line_of(key), format!("`{key}` needs Kubernetes; remove it, or use `lab: kind`"));
        }
    }
    for key in ["flags", "disk", "cpu", "memory", "urls"] {
        let path = format!("etcd.{key}");
        if root.at(&path).is_some() && lab.can(Capability::Target) {
            let message = format!("on Kubernetes the target sets etcd's {key}; use the target's `parameters`");
            problems.add(root.line_of(&path), message);
        }
    }
}

fn check_auth(plan: &Plan, problems: &mut Problems) {
    let settings = &plan.scenario.etcd;
    if settings.auth != AuthMode::Certificate {
        return;
    }
    let line = plan.yaml.set_up.line_of("etcd.auth");
    if plan.scenario.lab.can(Capability::Target) {
        problems
            .add(line, "on Kubernetes the target turns authentication on; `auth: certificate` needs `lab: containers`");
    } else if settings.tls != Tls::Mutual {
        problems.add(line, "`auth: certificate` needs client certificates; use `tls: mutual`");
    }
}

/// Reports a fault in the members' A records if they have none. Its proof would succeed, and no member would notice it.
fn check_dns_faults_suit_family(plan: &Plan, problems: &mut Problems) {
    if plan.scenario.ip_family != IpFamily::Ipv6 {
        return;
    }
    for step in plan.yaml.all_steps() {
        if step.text_at("dns-fault.type") == Some("A") && step.at("dns-fault.name").is_none() {
            let message = "with `ip-family: ipv6` the members have no A records; use `type: AAAA`, or remove `type`";
            problems.add(step.line_of("dns-fault.type"), message);
        }
    }
}

fn check_workload(workload: &Workload, root: &Node, problems: &mut Problems) {
    if workload.kv == 0 && workload.reads != Reads::Linearizable {
        let message = "`reads` applies to key-value clients, and there are none; add `kv: 1`";
        problems.add(root.line_of("workload.reads"), message);
    }
    for (key, watchers) in [("replay", workload.replay), ("watch-ahead", workload.watch_ahead)] {
        if workload.kubernetes == 0 && watchers > 0 {
            let message =
                format!("`{key}` watches what Kubernetes-style clients write, and there are none; add `kubernetes: 1`");
            problems.add(root.line_of(&format!("workload.{key}")), message);
        }
    }
}

fn check_budgets(plan: &Plan, names: &Names, problems: &mut Problems) {
    let root = &plan.yaml.set_up;
    let has_workload = plan.scenario.workload.resolve().is_some();
    let known_measures: Vec<&str> = plan.measures().chain(names.measures.iter().copied()).collect();
    for (measure, budget) in &plan.scenario.budgets {
        let is_latency = measure.starts_with("latency-");
        if !has_workload && (is_latency || measure.ends_with("-outage")) {
            let message = format!("`{measure}` is measured by the workload; remove `workload: none`");
            problems.add(root.line_of("budgets"), message);
        }
        if measure == SERVICE_OUTAGE && !plan.scenario.lab.can(Capability::Target) {
            problems.add(root.line_of("budgets"), format!("`{measure}` needs a target's Service; use `lab: kind`"));
        }
        if has_workload && is_latency && budget.0 >= CALL_LIMIT {
            let message =
                format!("calls time out after {CALL_LIMIT:?}, so this budget on `{measure}` cannot fail; lower it");
            problems.add(root.line_of("budgets"), message);
        }
        // Steps in Rust name their measures only as they run.
        if !plan.steps.is_empty() {
            check_known("measure", measure, &known_measures, root.line_of(&format!("budgets.{measure}")), problems);
        }
    }
}

/// Reports a target that shortens the deadline of a requirement that uses `or-down`. An expectation with `or-down`
/// passes if the cluster is still down at the deadline. A target could therefore pass such a requirement just by
/// shortening the deadline.
fn check_deadline(plan: &Plan, problems: &mut Problems) {
    let Some(requirement) = &plan.scenario.requirement else { return };
    let is_shortened = plan.steps.iter().any(|planned| {
        matches!(&planned.step, Step::Expect(expect) if expect.or_down && expect.within < Some(requirement.deadline))
    });
    if is_shortened {
        let message = format!(
            "{} observes the cluster until its deadline, so the target's deadline cannot be less than {}",
            requirement.id, requirement.deadline
        );
        problems.add(plan.yaml.set_up.line_of("requirement"), message);
    }
}

fn check_must_fail_names(must_fail: &MustFail, names: &Names, root: &Node, problems: &mut Problems) {
    let checks = names.all_checks();
    if let Some(check) = &must_fail.check {
        check_known("check", check, &checks, root.line_of("must-fail.check"), problems);
    }
    for check in &must_fail.also {
        check_known("check", check, &checks, root.line_of("must-fail.also"), problems);
    }
    if let Some(cause) = &must_fail.cause {
        check_known("cause", cause, &names.causes, root.line_of("must-fail.cause"), problems);
    }
    if let Some(cause) = &must_fail.not_cause {
        check_known("cause", cause, &names.causes, root.line_of("must-fail.not-cause"), problems);
    }
}

/// `noun` says what `name` is meant to be, such as `check`.
fn check_known(noun: &str, name: &str, known: &[&str], line: usize, problems: &mut Problems) {
    if !known.contains(&name) {
        problems.add(line, format!("unknown {noun} `{name}`; {}", suggest(name, known)));
    }
}

fn check_must_fail(must_fail: &MustFail, plan: &Plan, problems: &mut Problems) {
    let root = &plan.yaml.set_up;
    let line = root.line_of("must-fail");
    if must_fail.check.is_none() && must_fail.cause.is_none() {
        problems.add(line, "`must-fail` must say how the scenario fails; add `check`, `cause` or both");
    }
    if must_fail.not_cause.is_some() && must_fail.not_cause == must_fail.cause {
        problems.add(root.line_of("must-fail.not-cause"), "`cause` and `not-cause` are the same; remove one");
    }
    let has_steps_in_rust = plan.yaml.steps.is_empty();
    let last_step = plan.yaml.all_steps().count();
    if let Some(step) = must_fail.step
        && step > last_step
        && !has_steps_in_rust
    {
        problems.add(root.line_of("must-fail.step"), format!("there is no step {step}; the last is step {last_step}"));
    }
    // This reads the YAML and not `must_fail`, because a key with a wrong value is missing from `must_fail`.
    if root.at("must-fail.tries").is_some() != root.at("must-fail.hit-rate").is_some() {
        problems.add(line, "`tries` and `hit-rate` go together; give both, and use `--repeat` to measure the rate");
    }
    if let Some(rate) = &must_fail.hit_rate
        && !is_hit_rate(rate)
    {
        problems.add(line, format!("`{rate}` is not a hit rate; write it as hits out of runs, such as `7/20`"));
    }
}

/// Whether `text` is `HITS/RUNS`, with at least one hit and no more hits than runs.
fn is_hit_rate(text: &str) -> bool {
    let Some((hits, runs)) = text.split_once('/') else { return false };
    match (hits.parse::<u32>(), runs.parse::<u32>()) {
        (Ok(hits), Ok(runs)) => (1..=runs).contains(&hits),
        _ => false,
    }
}
