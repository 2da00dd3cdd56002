//! The rules for an `expect` step.

use super::rules::Rules;
use crate::model::{
    Condition, ConditionKind, DnsExpectation, Expect, LogExpectation, ObjectExpectation, PodExpectation, PodState,
    RecordKind,
};
use crate::problem::Problems;
use crate::yaml::Node;

/// `node` is the step's YAML. Each problem is reported at the line of the key that has the problem.
pub(super) fn check_expectation(expect: &Expect, node: &Node, problems: &mut Problems) {
    let line_of = |key: &str| node.line_of(&format!("expect.{key}"));
    // The conditions are counted in the YAML and not in `expect`, because a condition whose value is an undefined
    // `$(name)` is missing from `expect`.
    let is_condition = |key: &str| ConditionKind::all().any(|kind| kind.name() == key);
    let condition_count = node.entries_at("expect").iter().filter(|entry| is_condition(&entry.key)).count();
    if condition_count == 0 {
        problems.add(node.line_of("expect"), "`expect` has no condition; add one, such as `quorum: true`");
    }
    if expect.measure.is_some() && expect.within.is_none() {
        problems.add(line_of("measure"), "`measure` records how long the conditions take to become true; add `within`");
    }
    if expect.steady.is_some() && expect.steady >= expect.within {
        problems.add(line_of("steady"), "`steady` needs a longer `within`");
    }
    if expect.or_down && (expect.within.is_none() || expect.hold.is_some()) {
        problems.add(line_of("or-down"), "`or-down` needs `within`, and cannot be used with `for`");
    }
    if expect.since_fault && expect.within.is_none() {
        problems.add(line_of("since-fault"), "`since-fault` needs `within`");
    }
    let is_only_absent_line = condition_count == 1 && expect.log.as_ref().is_some_and(|log| log.absent);
    if is_only_absent_line && expect.within.is_some() {
        problems.add(
            line_of("within"),
            "with `absent`, this passes as soon as it is first checked; use `for`, not `within`",
        );
    }
    for condition in expect.conditions() {
        let line = line_of(condition.kind().name());
        check_condition(condition, &mut Rules { line, problems });
    }
}

#[deny(clippy::wildcard_enum_match_arm)]
fn check_condition(condition: Condition, rules: &mut Rules) {
    match condition {
        Condition::Recovered(recovered) => {
            rules.require(recovered, "`recovered` can only be true; to expect an outage, use `healthy-members`");
        }
        Condition::Replaced(replaced) => rules.require(replaced, "`replaced` can only be true"),
        Condition::Served(served) => rules.require(
            served.latest.is_some() || served.issuer.is_some() || served.names.is_some() || served.usages.is_some(),
            "`served` needs one of `latest`, `issuer`, `names` and `usages`",
        ),
        Condition::Dns(dns) => check_dns(dns, rules),
        Condition::Log(log) => check_log(log, rules),
        Condition::Pod(pod) => check_pod(pod, rules),
        Condition::Watch(watch) => {
            rules.require(watch.events.is_some() != watch.count.is_some(), "`watch` takes either `events` or `count`");
        }
        Condition::Object(object) => check_object(object, rules),
        Condition::Quorum(_)
        | Condition::HealthyMembers(_)
        | Condition::SameCluster(_)
        | Condition::SameData(_)
        | Condition::Nodes(_)
        | Condition::Spread(_)
        | Condition::Members(_)
        | Condition::Learners(_)
        | Condition::TrueStatus(_)
        | Condition::Service(_)
        | Condition::Leftovers(_)
        | Condition::Faultless(_)
        | Condition::Version(_)
        | Condition::Alarm(_)
        | Condition::Tls(_)
        | Condition::Apiserver(_)
        | Condition::Lease(_) => {}
    }
}

fn check_dns(dns: &DnsExpectation, rules: &mut Rules) {
    if dns.kind == Some(RecordKind::Srv) {
        rules.require(dns.name.is_some(), "an SRV query needs `name`");
    } else {
        rules.require(dns.name.is_some() != dns.member.is_some(), "`dns` takes either `name` or `member`");
    }
}

fn check_log(log: &LogExpectation, rules: &mut Rules) {
    let patterns: Vec<&String> = log.contains.iter().chain(&log.matches).collect();
    let has_one_pattern = matches!(patterns[..], [pattern] if !pattern.is_empty());
    rules.require(has_one_pattern, "`log` takes either `contains` or `matches`, with some text");
    rules.forbid(log.member.is_some() && log.pod.is_some(), "`log` takes `member` or `pod`, not both");
}

fn check_pod(pod: &PodExpectation, rules: &mut Rules) {
    rules
        .forbid(pod.state == PodState::Gone && pod.count.is_some(), "`Gone` means that no pod is left; remove `count`");
    rules.forbid(pod.member.is_some() && pod.name.is_some(), "`pod` takes `member` or `name`, not both");
}

fn check_object(object: &ObjectExpectation, rules: &mut Rules) {
    let selects_by_name = object.kind.is_some() && object.name.is_some() && object.labels.is_empty();
    let selects_by_labels = object.name.is_none() && !object.labels.is_empty();
    rules.require(selects_by_name || selects_by_labels, "`object` takes `kind` and `name`, or else `labels`");
    rules.forbid(object.absent && object.has.is_some(), "an object that is `absent` has no fields; remove `has`");
}
