//! What `Step::info` and `Expect::conditions` say about each step and condition.

use quorate_spec::{
    AllMeans, Capability, ConditionKind, Effect, Heal, InBefore, LabKind, Scope, Selector, Step, StepInfo, parse_yaml,
    scenario_schema,
};
use serde_json::Value;
use std::collections::BTreeSet;

/// A step, its effect in the containers lab, and the name of its scope. Each kind of step has at least one row.
const ROWS: &[(&str, Effect, &str)] = &[
    ("kill: leader", Effect::UntilHealed, "Namespace"),
    ("kill-process: leader", Effect::UntilHealed, "InsideNode"),
    ("pause: leader", Effect::UntilHealed, "InsideNode"),
    ("kill-pod: coredns", Effect::UntilHealed, "KillPods"),
    ("stop: coredns", Effect::UntilHealed, "StopDeployment"),
    ("partition: leader", Effect::UntilHealed, "InsideNode"),
    ("loss: {members: leader, percent: 5}", Effect::UntilHealed, "InsideNode"),
    ("delay: {members: leader, by: 1s}", Effect::UntilHealed, "Forbidden"),
    ("bandwidth: {members: leader, per-second: 1KiB}", Effect::UntilHealed, "Forbidden"),
    ("corefile: {remove: cache}", Effect::UntilHealed, "Corefile"),
    ("dns-fault: {member: leader, code: NXDOMAIN}", Effect::UntilHealed, "Corefile"),
    ("dns-fault: {code: TIMEOUT}", Effect::UntilHealed, "DnsPackets"),
    ("unpublish: leader", Effect::UntilHealed, "Forbidden"),
    ("certificate: {members: leader}", Effect::UntilHealed, "Namespace"),
    ("certificate: {secret: {secret: a, ca: b}, lasting: true}", Effect::Permanent, "Namespace"),
    ("trust: {members: leader, issuers: [lab]}", Effect::Permanent, "Forbidden"),
    ("configure: {members: leader, tls: none}", Effect::Permanent, "Forbidden"),
    ("restart: leader", Effect::Brief, "Namespace"),
    ("add-member: {instead-of: leader}", Effect::Permanent, "Forbidden"),
    ("promote: leader", Effect::Permanent, "Namespace"),
    ("update-member: {members: leader, peer-url: a}", Effect::Permanent, "Namespace"),
    ("remove-member: leader", Effect::Permanent, "Namespace"),
    ("move-leader: leader", Effect::Brief, "Namespace"),
    ("force-new-cluster: leader", Effect::Permanent, "Forbidden"),
    ("wipe: leader", Effect::UntilHealed, "InsideNode"),
    ("corrupt: {members: leader, file: db}", Effect::UntilHealed, "InsideNode"),
    ("fill-disk: leader", Effect::UntilHealed, "Forbidden"),
    ("stall-disk: {members: leader, by: 1s}", Effect::UntilHealed, "InsideNode"),
    ("ignore-syncs: leader", Effect::UntilHealed, "InsideNode"),
    ("disk-errors: leader", Effect::UntilHealed, "InsideNode"),
    ("read-only-disk: leader", Effect::UntilHealed, "InsideNode"),
    ("truncate: {members: leader, file: wal}", Effect::UntilHealed, "InsideNode"),
    ("tear-wal: leader", Effect::UntilHealed, "InsideNode"),
    ("limit-cpu: {members: leader, to: 100m}", Effect::UntilHealed, "InsideNode"),
    ("limit-memory: {members: leader, to: 64MiB}", Effect::UntilHealed, "InsideNode"),
    ("block-log: leader", Effect::UntilHealed, "InsideNode"),
    ("reset-connections: leader", Effect::UntilHealed, "InsideNode"),
    ("snapshot: a", Effect::Permanent, "Target"),
    ("restore: {snapshot: a, flags: [--mark-compacted]}", Effect::Permanent, "Target"),
    ("scale: 5", Effect::Permanent, "Target"),
    ("upgrade: 3.5.16", Effect::Permanent, "Target"),
    ("release: current", Effect::Permanent, "Target"),
    ("certificates: {}", Effect::Permanent, "Target"),
    ("operator: kill", Effect::UntilHealed, "Operator"),
    ("cluster: delete", Effect::Permanent, "Target"),
    ("cluster: restart", Effect::Brief, "Namespace"),
    ("cluster: stop", Effect::Permanent, "Target"),
    ("cluster: start", Effect::Permanent, "Target"),
    ("cluster: recreate", Effect::Permanent, "Target"),
    ("cluster: destroy", Effect::Permanent, "Target"),
    ("cluster: restore", Effect::Permanent, "Target"),
    ("kill-joiner: {within: 1s}", Effect::Brief, "InsideNode"),
    ("s3-backup: {within: 1s}", Effect::Permanent, "Target"),
    ("object-store: full", Effect::UntilHealed, "Namespace"),
    ("object-store: hung", Effect::UntilHealed, "InsideNode"),
    ("overwrite: {key: a, total: 64MiB, over: 1m}", Effect::Permanent, "Namespace"),
    ("put: {key: a, value: b}", Effect::Permanent, "Namespace"),
    ("put: {key: a, value: b, give-up-after: 1s}", Effect::Brief, "Namespace"),
    ("get: {key: a, count: 1}", Effect::None, "Namespace"),
    ("del: {key: a}", Effect::Permanent, "Namespace"),
    ("txn: {then: [del: a]}", Effect::Permanent, "Namespace"),
    ("watch: {name: a, key: a}", Effect::Permanent, "Namespace"),
    ("lease: {name: a, key: a, ttl: 5s}", Effect::Permanent, "Namespace"),
    ("revoke: {lease: a}", Effect::Permanent, "Namespace"),
    ("lock: {name: a, lease: a}", Effect::Permanent, "Namespace"),
    ("unlock: {name: a}", Effect::Permanent, "Namespace"),
    ("campaign: {name: a, lease: a, value: b}", Effect::Permanent, "Namespace"),
    ("resign: {name: a}", Effect::Permanent, "Namespace"),
    ("compact: {revision: latest}", Effect::Permanent, "Namespace"),
    ("defragment: {}", Effect::Brief, "Namespace"),
    ("disarm: {alarm: NOSPACE}", Effect::Permanent, "Namespace"),
    ("auth: {enabled: false}", Effect::Permanent, "Namespace"),
    ("exec: {command: [ls]}", Effect::Permanent, "Exec"),
    ("apiserver: {}", Effect::Permanent, "Forbidden"),
    ("restart-node: leader", Effect::Brief, "NodePower"),
    ("power-cut: leader", Effect::Brief, "NodePower"),
    ("stop-node: leader", Effect::UntilHealed, "NodePower"),
    ("lose-node: leader", Effect::UntilHealed, "Forbidden"),
    ("cut-node: leader", Effect::UntilHealed, "NodePackets"),
    ("roll-nodes: graceful", Effect::Brief, "RollNodes"),
    ("drain: leader", Effect::UntilHealed, "Drain"),
    ("taint: {nodes: workers, key: a}", Effect::UntilHealed, "Taint"),
    ("firewall: {nodes: workers, port: 2380}", Effect::UntilHealed, "NodePackets"),
    ("firewall: {nodes: all, port: 2380}", Effect::UntilHealed, "Forbidden"),
    ("withdraw: a.yaml", Effect::UntilHealed, "Withdraw"),
    ("apply: a.yaml", Effect::Permanent, "Apply"),
    ("patch: {kind: A, name: a, merge: {}}", Effect::Permanent, "Patch"),
    ("delete: a.yaml", Effect::Permanent, "Delete"),
    ("run: [kubectl]", Effect::Permanent, "HostProgram"),
    ("wait: 1s", Effect::Wait, "Namespace"),
    ("heal: last", Effect::Heal(Heal::Last), "Namespace"),
    ("expect: {quorum: true}", Effect::None, "Namespace"),
];

fn parse(yaml: &str) -> Step {
    serde_json::from_value(parse_yaml("", yaml).unwrap().remove(0)).expect(yaml)
}

fn key_of(yaml: &str) -> &str {
    yaml.split(':').next().unwrap()
}

/// Returns the keys of the steps for which `predicate` is true, in the order of `ROWS`.
fn keys_where(lab: LabKind, predicate: impl Fn(&StepInfo) -> bool) -> String {
    let matching = ROWS.iter().filter(|(yaml, ..)| predicate(&parse(yaml).info(lab)));
    let mut keys: Vec<&str> = matching.map(|(yaml, ..)| key_of(yaml)).collect();
    keys.dedup();
    keys.join(" ")
}

#[test]
fn every_kind_of_step_has_a_row() {
    let schema = scenario_schema();
    let forms = schema["$defs"]["Step"]["oneOf"].as_array().unwrap();
    let in_schema: BTreeSet<&str> = forms.iter().map(|form| form["required"][0].as_str().unwrap()).collect();
    let in_rows: BTreeSet<&str> = ROWS.iter().map(|(yaml, ..)| key_of(yaml)).collect();
    assert_eq!(in_rows, in_schema);
}

#[test]
fn each_step_has_its_effect_and_its_scope() {
    for (yaml, effect, scope) in ROWS {
        let step = parse(yaml);
        let info = step.info(LabKind::Containers);
        assert_eq!(info.effect, *effect, "{yaml}");
        assert_eq!(format!("{:?}", info.scope).split('(').next(), Some(*scope), "{yaml}");
    }
}

#[test]
fn a_step_that_names_members_targets_them() {
    for (yaml, ..) in ROWS {
        let names_the_leader = yaml.contains(" leader");
        let targets = parse(yaml).info(LabKind::Containers).targets;
        assert_eq!(targets, names_the_leader.then_some(Selector::Leader), "{yaml}");
    }
}

#[test]
fn a_selector_that_only_says_where_to_call_or_look_is_not_a_target() {
    for yaml in [
        "del: {key: a, via: leader}",
        "exec: {command: [ls], on: leader}",
        "expect: {log: {member: leader, contains: a}}",
    ] {
        let step = parse(yaml);
        let info = step.info(LabKind::Containers);
        assert_eq!(info.targets, None, "{yaml}");
        assert_eq!(Vec::from_iter(info.selectors()), [Selector::Leader], "{yaml}");
    }
}

#[test]
fn damage_to_data_leaves_nothing_to_heal_on_kubernetes() {
    for yaml in ["wipe: leader", "corrupt: {members: leader, file: db}"] {
        assert_eq!(parse(yaml).info(LabKind::Kind).effect, Effect::Brief, "{yaml}");
    }
}

#[test]
fn the_runner_is_told_how_each_step_behaves() {
    let lab = LabKind::Containers;
    assert_eq!(keys_where(lab, |info| info.only_reads), "snapshot s3-backup get watch wait expect");
    assert_eq!(
        keys_where(lab, |info| info.waits_for_members),
        "configure restart force-new-cluster restore scale upgrade release certificates cluster"
    );
    assert_eq!(
        keys_where(lab, |info| !info.is_fault && info.route.is_none()),
        "snapshot s3-backup overwrite exec apiserver apply patch delete run wait heal expect"
    );
    assert_eq!(keys_where(lab, |info| info.isolates_members), "partition cut-node");
    assert_eq!(
        keys_where(lab, |info| info.image.is_some()),
        "delay bandwidth configure upgrade cluster s3-backup object-store exec apiserver"
    );
}

#[test]
fn all_includes_members_that_are_down_only_if_the_step_can_use_them() {
    let every_member = keys_where(LabKind::Containers, |info| info.all_means == AllMeans::EveryMember);
    assert_eq!(every_member, "certificate trust configure update-member force-new-cluster");
    let includes_exited = |info: &StepInfo| info.all_means == AllMeans::RunningOrExited;
    assert_eq!(keys_where(LabKind::Containers, includes_exited), "restart wipe corrupt truncate tear-wal");
    assert_eq!(keys_where(LabKind::Kind, includes_exited), "");
}

#[test]
fn each_lab_refuses_the_steps_that_it_cannot_perform() {
    let impossible_in = |lab: LabKind| keys_where(lab, |info| info.needs.iter().any(|need| !lab.can(need.capability)));
    assert_eq!(
        impossible_in(LabKind::Containers),
        "certificate scale upgrade release certificates operator cluster kill-joiner s3-backup object-store \
         restart-node stop-node lose-node cut-node roll-nodes drain taint firewall withdraw run"
    );
    let containers_only =
        "unpublish certificate trust configure add-member force-new-cluster fill-disk restore apiserver";
    assert_eq!(impossible_in(LabKind::Kind), containers_only);
    assert_eq!(impossible_in(LabKind::Existing), containers_only);
}

#[test]
fn only_steps_that_need_no_running_member_are_allowed_in_before() {
    let keys = |wanted: InBefore| keys_where(LabKind::Containers, |info| info.in_before == wanted);
    assert_eq!(keys(InBefore::SetsUpMembers), "certificate trust configure certificates");
    assert_eq!(
        keys(InBefore::Allowed),
        "kill-pod stop corefile dns-fault unpublish fill-disk exec apiserver taint firewall withdraw apply patch \
         delete run wait heal"
    );
}

#[test]
fn no_step_that_needs_nodes_claims_to_stay_in_its_namespace() {
    let needs_nodes = |info: &StepInfo| info.needs.iter().any(|need| need.capability == Capability::Nodes);
    assert_eq!(keys_where(LabKind::Existing, |info| needs_nodes(info) && matches!(info.scope, Scope::Namespace)), "");
}

#[test]
fn every_key_of_expect_is_a_condition_or_says_how_to_wait() {
    let schema = scenario_schema();
    let properties: &Value = &schema["$defs"]["Expect"]["properties"];
    let keys: BTreeSet<&str> = properties.as_object().unwrap().keys().map(String::as_str).collect();
    let waiting = ["within", "for", "steady", "or-down", "measure", "since-fault"];
    let known: BTreeSet<&str> = ConditionKind::all().map(ConditionKind::name).chain(waiting).collect();
    assert_eq!(keys, known);
}

#[test]
fn each_key_of_expect_gives_the_condition_of_the_same_name() {
    for kind in ConditionKind::all() {
        let value = match kind.name() {
            "healthy-members" | "nodes" | "members" | "learners" => "3",
            "version" => "3.5.16",
            "alarm" => "NOSPACE",
            "tls" => "{result: accepted}",
            "dns" => "{type: A}",
            "served" | "log" | "object" => "{}",
            "pod" => "{state: Ready}",
            "watch" => "{name: a}",
            "lease" => "{name: a, state: kept}",
            "apiserver" => "ready",
            _ => "true",
        };
        let Step::Expect(expect) = parse(&format!("expect: {{{kind}: {value}}}")) else { unreachable!() };
        assert_eq!(Vec::from_iter(expect.conditions().iter().map(|condition| condition.kind())), [kind]);
    }
}
