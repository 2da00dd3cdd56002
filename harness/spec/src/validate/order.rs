//! The rules for the order of steps: whatever a step refers to, an earlier step must have created.

use super::rules::Rules;
use crate::model::{
    Capability, ClusterAction, ClusterChange, Guard, Lock, Plan, Route, Side, Step, StepInfo, Txn, TxnOperation,
};
use crate::problem::{Problems, suggest};
use crate::value::Selector;

/// The largest cluster that a target can be scaled to.
const MAX_MEMBERS: usize = 7;

/// Reports the steps that depend on something that no earlier step provides. Call this only if every step in the plan's
/// YAML was read.
pub(crate) fn check_order(plan: &Plan, problems: &mut Problems) {
    let lab = plan.scenario.lab;
    let mut names = DefinedNames::default();
    // A target's cluster can be resized in many ways, so its size at a given step is not known in advance.
    let mut member_count = if lab.can(Capability::Target) { MAX_MEMBERS } else { plan.scenario.etcd.members };
    let mut is_last_defined = false;
    let mut has_api_server = lab.can(Capability::KubeApi);
    let mut is_cluster_deleted = false;
    let mut has_fault = false;
    let mut pairs = OpenPairs::default();

    for (planned, node) in plan.all_steps().zip(plan.yaml.all_steps()) {
        let step = &planned.step;
        let info = step.info(lab);
        let rules = &mut Rules { line: node.line, problems };
        names.check_and_record(step, info.route, rules);
        pairs.check_and_record(step, rules);
        check_enough_members(step, &info, member_count, rules);
        rules.forbid(
            !is_last_defined && info.selectors().any(|selector| selector == Selector::Last),
            "`last` means the members of an earlier fault, and there is none; name a member",
        );
        rules.forbid(
            info.uses_api_server && !has_api_server,
            "this step needs a Kubernetes API server; use `lab: kind`, or start one with an `apiserver` step",
        );
        rules.forbid(
            !is_cluster_deleted && matches!(step, Step::Expect(expect) if expect.leftovers.is_some()),
            "`leftovers` checks what remains of a deleted cluster; put `cluster: delete` before this step",
        );
        rules.forbid(
            !has_fault && matches!(step, Step::Expect(expect) if expect.since_fault),
            "`since-fault` counts from an earlier fault, and there is none",
        );

        has_fault |= info.is_fault;
        is_cluster_deleted |= matches!(step, Step::Cluster(ClusterAction::Delete));
        has_api_server |= matches!(step, Step::Apiserver(_));
        is_last_defined |= info.targets.is_some() || info.cluster_change == ClusterChange::AddsMember;
        if matches!(step, Step::AddMember(new) if new.instead_of.is_none()) {
            member_count += 1;
        }
    }
    if let Some((action, line)) = pairs.cluster_down {
        let closing = if action == ClusterAction::Stop { "start" } else { "restore" };
        problems.add(line, format!("the members must serve at the end of a run; add a later `cluster: {closing}`"));
    }
}

/// The steps so far that a later step must complete.
#[derive(Default)]
struct OpenPairs {
    /// The `cluster: stop` or `cluster: destroy` that has left no member running, and its line.
    cluster_down: Option<(ClusterAction, usize)>,
    has_restore_point: bool,
    has_lost_node: bool,
}

impl OpenPairs {
    fn check_and_record(&mut self, step: &Step, rules: &mut Rules) {
        let down_by = self.cluster_down.map(|(action, _line)| action);
        match step {
            Step::LoseNode(_) => self.has_lost_node = true,
            Step::Expect(expect) if expect.replaced.is_some() => {
                rules
                    .require(self.has_lost_node, "`replaced` is about a lost member; put `lose-node` before this step");
            }
            Step::S3Backup(backup) if !backup.fails => self.has_restore_point = backup.restore_point,
            Step::Cluster(action @ (ClusterAction::Stop | ClusterAction::Destroy)) => {
                self.cluster_down = Some((*action, rules.line));
            }
            Step::Cluster(ClusterAction::Start) => {
                rules.require(down_by == Some(ClusterAction::Stop), "put `cluster: stop` before `cluster: start`");
                self.cluster_down = None;
            }
            Step::Cluster(ClusterAction::Restore) => {
                let is_destroyed = down_by == Some(ClusterAction::Destroy);
                rules.require(is_destroyed, "put `cluster: destroy` before `cluster: restore`");
                rules.require(self.has_restore_point, "the latest `s3-backup` must have `restore-point: true`");
                self.cluster_down = None;
            }
            _ => {}
        }
    }
}

fn check_enough_members(step: &Step, info: &StepInfo, member_count: usize, rules: &mut Rules) {
    if let Step::Partition(partition) = step {
        let partition = partition.resolve();
        let selects_every_member = partition.members == Selector::All || member_count == 1;
        rules.forbid(
            selects_every_member && partition.from == Side::Peers,
            "no peer is left on the other side of this partition; cut off fewer members, or use `from: clients`",
        );
    }
    for selector in info.selectors() {
        let needed = selector.min_cluster_size();
        if needed > member_count {
            let advice = format!("the members are etcd-0 to etcd-{}", member_count - 1);
            rules.problems.add(rules.line, format!("`{selector}` needs at least {needed} members; {advice}"));
        }
    }
}

/// Something that one step names and later steps refer to.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum NameKind {
    Snapshot,
    Lease,
    Lock,
    Election,
    Watch,
    Revision,
    Certificate,
}

/// The names that the steps so far have defined.
#[derive(Default)]
struct DefinedNames<'a>(Vec<(NameKind, &'a str)>);

impl<'a> DefinedNames<'a> {
    /// Checks the names that the step refers to, and records those that it defines.
    fn check_and_record(&mut self, step: &'a Step, route: Option<&'a Route>, rules: &mut Rules) {
        match step {
            Step::Snapshot(name) => self.define(NameKind::Snapshot, name, rules),
            Step::Restore(restore) => self.require(NameKind::Snapshot, Some(&restore.resolve().snapshot), rules),
            Step::Put(put) => self.require(NameKind::Lease, put.request.lease.as_ref(), rules),
            Step::Get(get) => get.request.revisions().for_each(|revision| self.require_revision(Some(revision), rules)),
            Step::Txn(txn) => self.check_txn(&txn.request, rules),
            Step::Compact(compact) => self.require_revision(Some(&compact.request.revision), rules),
            Step::Lease(lease) => self.define(NameKind::Lease, &lease.request.name, rules),
            Step::Revoke(revoke) => self.require(NameKind::Lease, Some(&revoke.request.lease), rules),
            Step::Lock(lock) => self.contend(NameKind::Lock, &lock.request, rules),
            Step::Campaign(campaign) => self.contend(NameKind::Election, &campaign.request.lock, rules),
            Step::Unlock(unlock) => self.require(NameKind::Lock, Some(&unlock.request.name), rules),
            Step::Resign(resign) => self.require(NameKind::Election, Some(&resign.request.name), rules),
            Step::Watch(watch) => {
                self.require_revision(watch.request.from.as_ref(), rules);
                self.define(NameKind::Watch, &watch.request.name, rules);
            }
            // A certificate may be issued again under the same name.
            Step::Certificate(issue) => self.0.extend(issue.name.as_deref().map(|name| (NameKind::Certificate, name))),
            Step::Expect(expect) => {
                self.require(NameKind::Watch, expect.watch.as_ref().map(|watch| &watch.name), rules);
                self.require(NameKind::Lease, expect.lease.as_ref().map(|lease| &lease.name), rules);
                let certificate = expect.tls.as_ref().and_then(|tls| tls.certificate.as_ref());
                self.require(NameKind::Certificate, certificate, rules);
            }
            // The other steps neither define a name nor refer to one.
            _ => {}
        }
        if let Some(name) = route.and_then(|route| route.save.as_ref()) {
            self.define(NameKind::Revision, name, rules);
        }
    }

    /// One owner after another may take the same lock, so its name can be defined again.
    fn contend(&mut self, kind: NameKind, lock: &'a Lock, rules: &mut Rules) {
        self.require(NameKind::Lease, Some(&lock.lease), rules);
        self.0.extend((!lock.waits).then_some((kind, lock.name.as_str())));
    }

    fn check_txn(&self, txn: &Txn, rules: &mut Rules) {
        for operation in txn.all_operations() {
            let TxnOperation::Get(read) = operation else { continue };
            read.get.revisions().for_each(|revision| self.require_revision(Some(revision), rules));
        }
        for guard in txn.all_guards() {
            let Guard::Compare(comparison) = guard else { continue };
            self.require_revision(comparison.create_revision.as_ref().or(comparison.mod_revision.as_ref()), rules);
            self.require(NameKind::Lease, comparison.lease.as_ref(), rules);
        }
    }

    fn define(&mut self, kind: NameKind, name: &'a str, rules: &mut Rules) {
        rules.forbid(self.0.contains(&(kind, name)), &format!("there is already a {kind} `{name}`; rename one"));
        self.0.push((kind, name));
    }

    /// Reports `name` if it is given, and no earlier step has defined it.
    fn require(&self, kind: NameKind, name: Option<&String>, rules: &mut Rules) {
        let Some(name) = name else { return };
        if !self.0.contains(&(kind, name.as_str())) {
            let known = self.0.iter().filter(|(other_kind, _)| *other_kind == kind).map(|(_, name)| name);
            let advice = suggest(name, known);
            rules.problems.add(rules.line, format!("no earlier step saves the {kind} `{name}`; {advice}"));
        }
    }

    /// A revision is a number, `latest`, or a name that an earlier call has saved.
    fn require_revision(&self, revision: Option<&String>, rules: &mut Rules) {
        let name = revision.filter(|revision| revision.parse::<u32>().is_err() && *revision != "latest");
        self.require(NameKind::Revision, name, rules);
    }
}
