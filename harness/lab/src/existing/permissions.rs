//! What a scenario would change in a user's cluster, and which flags that needs.
//!
//! No `match` here has a wildcard arm, so a new variant of `Scope` does not compile until someone decides which flag it
//! needs.
#![deny(clippy::wildcard_enum_match_arm)]

use super::details::ClusterDetails;
use super::guard::{ALLOWED_CLUSTER_KINDS, without_group};
use super::locations::{Locations, ObjectName, is_reserved};
use super::{Access, node_access};
use crate::backend::DNS_PROGRAM;
use quorate_spec::{
    Exec, InstallStep, LabKind, Loader, Manifest, Nodes, OperatorFault, Patch, Plan, PlannedStep, Scope, Shutdown,
    Step, Taint, TaintEffect, Target, TargetAction,
};
use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub struct Permissions {
    /// What the scenario changes outside Quorate's namespaces.
    pub changes: BTreeSet<String>,
    /// The reasons why the scenario cannot run.
    pub obstacles: BTreeSet<String>,
}

impl Permissions {
    /// Returns why the scenario must be skipped, or `None` if it can run.
    pub fn skip(&self) -> Option<String> {
        (!self.obstacles.is_empty()).then(|| Vec::from_iter(self.obstacles.clone()).join("; "))
    }
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "kebab-case")]
enum Flag {
    AllowDns,
    AllowDrains,
    AllowPrograms,
    KindCluster,
}

/// Which file a manifest or a patch comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Scenario,
    Target,
}

/// Checks a scenario's steps against the flags that the user gave. It makes no request to the cluster.
pub(super) struct Review<'a> {
    access: &'a Access,
    cluster: &'a ClusterDetails,
    locations: Locations,
    permissions: Permissions,
}

impl<'a> Review<'a> {
    /// Reviews the target's `install` and `create` steps, and the scenario's `before` and `steps`.
    pub fn of_plan(plan: &Plan, loader: &Loader, access: &'a Access, cluster: &'a ClusterDetails) -> Permissions {
        let Some(mut target) = plan.target_definition().cloned() else {
            return Permissions::default();
        };
        let locations = Locations::new(&access.allowed_namespaces);
        let mut review = Self { access, cluster, locations, permissions: Permissions::default() };
        for name in &access.allowed_namespaces {
            review.note(&format!("uses the namespace {name}, and deletes whatever is new in it"));
        }
        if !target.cert_manager.is_empty() {
            review.refuse("it installs cert-manager for the whole cluster; leave out the target's `cert-manager`");
        }
        review.target_steps(&target.install);
        review.target_steps(&target.create);
        let mut members = plan.scenario.etcd.members;
        let mut release = plan.scenario.release;
        for planned in plan.before.iter().chain(&plan.steps) {
            // The target's steps depend on the cluster's size and on the target's release, so reload the target when
            // either changes.
            if let Step::Scale(new_size) = planned.step {
                members = new_size;
            } else if let Step::Release(new_release) = planned.step {
                release = new_release;
            }
            if matches!(planned.step, Step::Scale(_) | Step::Release(_)) {
                match loader.target_for(plan, members, release) {
                    Ok(reloaded) => target = reloaded,
                    Err(problems) => review.permissions.obstacles.extend(problems.iter().map(ToString::to_string)),
                }
            }
            review.step(planned, &target);
        }
        review.permissions
    }

    fn step(&mut self, planned: &PlannedStep, target: &Target) {
        const DRAINS_NODES: &str = "cordons the members' nodes, and evicts its own pods from them";
        const STOPS_NODES: &str = "stops the members' nodes";
        let key = planned.text.split(':').next().unwrap_or_default();
        let enters_nodes = format!("runs `{key}` from inside a node");
        match planned.step.info(LabKind::Existing).scope {
            Scope::Namespace => {}

            Scope::Corefile => self.changes_dns("changes the Corefile, and may restart CoreDNS"),
            Scope::DnsPackets => {
                self.changes_dns("drops queries to CoreDNS");
                self.needs(Flag::KindCluster, &enters_nodes);
            }
            Scope::StopDeployment(name) => self.stop_deployment(name),
            Scope::KillPods(prefix) => self.kill_pods(prefix),
            Scope::Operator(OperatorFault::Stop) => target.operator.iter().for_each(|name| self.stop_deployment(name)),
            Scope::Operator(OperatorFault::Kill) => {
                target.operator.iter().for_each(|name| self.kill_pods(&format!("{name}-")));
            }

            Scope::Drain => self.needs(Flag::AllowDrains, DRAINS_NODES),
            Scope::RollNodes(how) => {
                self.needs(Flag::AllowDrains, DRAINS_NODES);
                // Without `--kind-cluster`, a graceful roll only drains the nodes.
                if self.access.kind_cluster.is_some() || how == Shutdown::PowerCut {
                    self.loses_nodes(STOPS_NODES);
                }
            }
            Scope::Taint(Taint { key, effect, nodes: _ }) => {
                self.needs(Flag::AllowDrains, &format!("taints nodes with {key}:{effect:?}"));
                match effect {
                    TaintEffect::NoSchedule => {}
                    TaintEffect::NoExecute => self.refuse("`NoExecute` would evict pods that are not the scenario's"),
                }
            }
            Scope::NodePower => self.loses_nodes(STOPS_NODES),
            Scope::NodePackets => self.loses_nodes("drops packets of whole nodes"),
            Scope::InsideNode => self.needs(Flag::KindCluster, &enters_nodes),

            Scope::Apply(manifest) => self.apply(manifest, Origin::Scenario),
            Scope::Delete(manifest) | Scope::Withdraw(manifest) => self.delete(manifest),
            Scope::Patch(patch) => self.patch(patch, Origin::Scenario),
            Scope::HostProgram(words) => self.run_program(&words[0]),
            Scope::Exec(exec) => self.exec(exec),
            Scope::Target(action) => self.target_action(action, target),

            Scope::Forbidden(reason) => self.refuse(&format!("`{key}` {reason}")),
        }
    }

    fn target_action(&mut self, action: TargetAction, target: &Target) {
        match action {
            TargetAction::Scale => self.target_steps(&target.scale),
            TargetAction::Upgrade => target.upgrade.iter().for_each(|upgrade| self.target_steps(&upgrade.steps)),
            TargetAction::Release => {
                self.target_steps(&target.install);
                self.target_steps(&target.create);
            }
            TargetAction::Backup => self.target_steps(&target.backup),
            TargetAction::Restore => self.target_steps(&target.restore),
            TargetAction::Delete => self.target_steps(&target.delete),
            TargetAction::Stop => self.target_steps(&target.stop),
            TargetAction::Start => self.target_steps(&target.start),
            TargetAction::Recreate => {
                self.target_steps(&target.delete);
                self.target_steps(&target.create);
            }
            TargetAction::S3Backup => target.s3_backup.iter().for_each(|backup| self.target_steps(&backup.steps)),
            TargetAction::S3Restore => self.target_steps(&target.s3_restore),
            TargetAction::Certificates { reload: true } => {
                target.certificates.iter().for_each(|certificates| self.target_steps(&certificates.reload));
            }
            TargetAction::Certificates { reload: false } => {}
        }
    }

    fn target_steps(&mut self, steps: &[InstallStep]) {
        for step in steps {
            match step {
                InstallStep::Apply(manifest) => self.apply(manifest, Origin::Target),
                InstallStep::Delete(manifest) => self.delete(manifest),
                InstallStep::Patch(patch) => self.patch(patch, Origin::Target),
                InstallStep::Kustomize(_) => {
                    self.locations.has_unknown_namespaces = true;
                    self.note(
                        "creates a kustomization's CRDs, cluster roles and namespaces, and stops if it has any other \
                         object outside those namespaces",
                    );
                }
                InstallStep::Helm(chart) => {
                    self.run_program("helm");
                    if let Some(name) = chart.namespace.as_deref().filter(|name| !is_reserved(name)) {
                        self.create_namespace(name);
                    }
                }
                InstallStep::HelmUninstall(_) => self.run_program("helm"),
                InstallStep::Run(words) => self.run_program(&words[0]),
                InstallStep::Wait(_) => {}
            }
        }
    }

    /// Records a change that needs no flag.
    fn note(&mut self, change: &str) {
        self.permissions.changes.insert(change.to_owned());
    }

    /// Records a change, and refuses the scenario unless the user gave `flag`.
    fn needs(&mut self, flag: Flag, change: &str) {
        let is_given = match flag {
            Flag::AllowDns => self.access.allow_dns,
            Flag::AllowDrains => self.access.allow_drains,
            Flag::AllowPrograms => self.access.allow_programs,
            Flag::KindCluster => self.access.kind_cluster.is_some(),
        };
        self.note(change);
        if !is_given {
            self.refuse(&format!("it {change}, which needs `--{flag}`"));
        }
    }

    fn refuse(&mut self, reason: &str) {
        self.permissions.obstacles.insert(reason.to_owned());
    }

    fn changes_dns(&mut self, change: &str) {
        self.needs(Flag::AllowDns, change);
        if self.cluster.corefile.is_none() {
            self.refuse("the cluster has no ConfigMap kube-system/coredns");
        }
    }

    fn loses_nodes(&mut self, change: &str) {
        self.needs(Flag::KindCluster, change);
        if self.cluster.has_only_control_plane_workers() {
            self.refuse(&format!("it {change}, and every worker is also a control-plane node"));
        }
    }

    fn create_namespace(&mut self, name: &str) {
        if self.locations.add_namespace(name) {
            self.note(&format!("creates the namespace {name}, unless it exists"));
        }
    }

    fn run_program(&mut self, name: &str) {
        self.needs(Flag::AllowPrograms, &format!("runs `{name}` with your credentials"));
    }

    fn kill_pods(&mut self, prefix: &str) {
        let overlaps_prefix = |name: &&str| name.starts_with(prefix) || prefix.starts_with(name);
        let matches_usual_name = [DNS_PROGRAM, "kube-dns"].iter().any(overlaps_prefix);
        if matches_usual_name || self.cluster.dns_pods.iter().any(|pod| pod.starts_with(prefix)) {
            self.changes_dns("deletes CoreDNS's pods");
        }
    }

    /// CoreDNS is the only Deployment outside the scenario's and the target's namespaces that `stop` can find.
    fn stop_deployment(&mut self, name: &str) {
        if name == DNS_PROGRAM {
            self.changes_dns("scales CoreDNS to 0");
        }
    }

    fn exec(&mut self, exec: &Exec) {
        // Every field is listed, so that a new field must be reviewed. The ignored fields affect only the command's
        // pod.
        let Exec {
            node,
            command: _,
            image: _,
            version: _,
            files: _,
            on: _,
            secrets: _,
            fails: _,
            output: _,
            within: _,
        } = exec;
        let is_on_control_plane = match node {
            Some(Nodes::ControlPlane | Nodes::All) => true,
            Some(Nodes::Workers) => self.cluster.has_only_control_plane_workers(),
            None => false,
        };
        if is_on_control_plane {
            self.needs(Flag::AllowPrograms, "runs a command in a pod on a control-plane node");
        }
    }

    fn apply(&mut self, manifest: &Manifest, origin: Origin) {
        for object in manifest.objects() {
            let name = ObjectName::of(object);
            if name.kind == "Namespace" && !is_reserved(name.name) {
                self.create_namespace(name.name);
                continue;
            }
            self.check_location(&name);
            self.check_node_access(&name, object, origin);
        }
    }

    fn delete(&mut self, manifest: &Manifest) {
        manifest.objects().iter().for_each(|object| self.check_location(&ObjectName::of(object)));
    }

    fn patch(&mut self, Patch { kind, name, namespace, merge }: &Patch, origin: Origin) {
        let name = ObjectName { kind: without_group(kind), name, namespace: namespace.as_deref() };
        self.check_location(&name);
        self.check_node_access(&name, &Value::Object(merge.clone()), origin);
    }

    /// Refuses an object outside the scenario's and the target's namespaces, unless a run may create objects of its kind.
    fn check_location(&mut self, object: &ObjectName) {
        let ObjectName { kind, name, .. } = object;
        if ALLOWED_CLUSTER_KINDS.contains(kind) {
            self.note(&format!("creates {kind} {name}, unless it exists"));
        } else if !self.locations.allow(object) {
            self.refuse(&format!("it changes {kind} {name}, outside Quorate's namespaces"));
        }
    }

    /// `fields` is the whole object, or the part of it that a patch sets.
    fn check_node_access(&mut self, &ObjectName { kind, name, .. }: &ObjectName, fields: &Value, origin: Origin) {
        // These kinds create no pods.
        if ALLOWED_CLUSTER_KINDS.contains(&kind) {
            return;
        }
        for access in node_access::find_in(fields) {
            let change = format!("lets the pods of {kind} {name} {access}");
            if origin == Origin::Target && access.is_allowed_for_target() {
                self.note(&change);
            } else {
                self.needs(Flag::AllowPrograms, &change);
            }
        }
    }
}
