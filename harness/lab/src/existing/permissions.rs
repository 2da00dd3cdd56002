//! What a scenario would touch in a user's cluster, and what keeps it from running there.
//!
//! No match here has a wildcard arm, so a new step does not compile until someone decides which flag it needs.
#![deny(clippy::wildcard_enum_match_arm)]

use super::journal::HARMLESS;
use super::{Access, Existing, is_worker, node_access};
use crate::containers::DNS;
use quorate_spec::{
    Exec, Firewall, GUEST_NAMESPACE, InstallStep, KindConfig, Loader, Manifest, Nodes, OperatorFault, Patch, Plan,
    PlannedStep, ResponseCode, Shutdown, Step, Taint, TaintEffect, Target,
};
use serde_json::Value;
use std::collections::BTreeSet;

/// The commonest kinds without a namespace. Any other is refused when it is applied.
const CLUSTER_WIDE: [&str; 8] = [
    "Namespace",
    "Node",
    "PersistentVolume",
    "StorageClass",
    "PriorityClass",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

#[derive(Debug, Default)]
pub struct Permissions {
    /// Outside Quorate's namespaces.
    pub touches: BTreeSet<String>,
    pub obstacles: BTreeSet<String>,
}

impl Permissions {
    /// Why the scenario is skipped, if it is.
    pub fn skip(&self) -> Option<String> {
        (!self.obstacles.is_empty()).then(|| Vec::from_iter(self.obstacles.clone()).join("; "))
    }

    fn require(&mut self, holds: bool, otherwise: String) {
        self.obstacles.extend((!holds).then_some(otherwise));
    }
}

#[derive(Clone, Copy)]
enum Flag {
    AllowDns,
    AllowDrains,
    AllowPrograms,
    KindCluster,
}

/// Who wrote a manifest.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    Scenario,
    Target,
}

/// Holds steps against the flags that the user gave. It needs no cluster.
pub(super) struct Review<'a> {
    pub access: &'a Access,
    pub has_corefile: bool,
    /// The names of the pods that serve the cluster's DNS.
    pub dns_pods: &'a [String],
    pub reach: Permissions,
}

impl Review<'_> {
    /// Reviews the target's installation, `before` and `steps`.
    pub fn plan(&mut self, plan: &Plan, loader: &Loader) {
        let Some(mut target) = plan.target.as_ref().map(|(target, _)| target.clone()) else { return };
        self.target_steps(&target.install);
        self.target_steps(&target.create);
        let mut members = plan.scenario.etcd.members;
        let mut release = plan.scenario.release;
        for planned in plan.before.iter().chain(&plan.steps) {
            // The target's steps are made of values that depend on its size and its release.
            if let Step::Scale(asked) = planned.step {
                members = asked;
            } else if let Step::Release(asked) = planned.step {
                release = asked;
            }
            if matches!(planned.step, Step::Scale(_) | Step::Release(_)) {
                match loader.target_for(plan, members, release) {
                    Ok(changed) => target = changed,
                    Err(problems) => self.reach.obstacles.extend(problems.iter().map(ToString::to_string)),
                }
            }
            self.step(planned, &target);
        }
    }

    fn touch(&mut self, what: &str, flag: Flag) {
        let (is_given, name) = match flag {
            Flag::AllowDns => (self.access.allow_dns, "--allow-dns"),
            Flag::AllowDrains => (self.access.allow_drains, "--allow-drains"),
            Flag::AllowPrograms => (self.access.allow_programs, "--allow-programs"),
            Flag::KindCluster => (self.access.kind_cluster.is_some(), "--kind-cluster"),
        };
        self.reach.touches.insert(what.to_owned());
        self.reach.require(is_given, format!("it {what}, which needs `{name}`"));
    }

    /// No flag allows it.
    fn refuse(&mut self, why: &str) {
        self.reach.obstacles.insert(why.to_owned());
    }

    fn dns(&mut self, what: &str) {
        self.touch(what, Flag::AllowDns);
        self.reach.require(self.has_corefile, "the cluster has no ConfigMap kube-system/coredns".to_owned());
    }

    fn program(&mut self, name: &str) {
        self.touch(&format!("runs `{name}` with your credentials"), Flag::AllowPrograms);
    }

    /// `fields` are the whole object, or those that a patch sets.
    fn object(&mut self, kind: &str, name: &str, namespace: Option<&str>, fields: &Value, author: Author) {
        // A kind may be followed by its group.
        let kind = kind.split('.').next().unwrap_or(kind);
        if HARMLESS.contains(&kind) {
            self.reach.touches.insert(format!("creates {kind} {name}, unless it is there"));
            return;
        }
        let inside = namespace.is_none_or(|namespace| namespace == GUEST_NAMESPACE) && !CLUSTER_WIDE.contains(&kind);
        self.reach.require(inside, format!("it changes {kind} {name}, outside Quorate's namespaces"));
        for access in node_access::of(fields) {
            let what = format!("lets the pods of {kind} {name} {access}");
            if access.is_usual_for_target() && author == Author::Target {
                self.reach.touches.insert(what);
            } else {
                self.touch(&what, Flag::AllowPrograms);
            }
        }
    }

    /// Without `is_applied` the objects are deleted, so only their names count.
    fn manifest(&mut self, manifest: &Manifest, is_applied: bool, author: Author) {
        for object in manifest.objects() {
            let kind = object["kind"].as_str().unwrap_or_default();
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let fields = if is_applied { object } else { &Value::Null };
            self.object(kind, name, object["metadata"]["namespace"].as_str(), fields, author);
        }
    }

    fn patch(&mut self, Patch { kind, name, namespace, merge }: &Patch, author: Author) {
        self.object(kind, name, namespace.as_deref(), &Value::Object(merge.clone()), author);
    }

    fn target_steps(&mut self, steps: &[InstallStep]) {
        for step in steps {
            match step {
                InstallStep::Apply(manifest) => self.manifest(manifest, true, Author::Target),
                InstallStep::Delete(manifest) => self.manifest(manifest, false, Author::Target),
                InstallStep::Patch(patch) => self.patch(patch, Author::Target),
                InstallStep::Kustomize(_) => {
                    let what = "creates the definitions and cluster roles of a kustomization, and stops at any other object outside";
                    self.reach.touches.insert(what.to_owned());
                }
                InstallStep::Helm(_) | InstallStep::HelmUninstall(_) => self.program("helm"),
                InstallStep::Run(words) => self.program(&words[0]),
                InstallStep::Wait(_) => {}
            }
        }
    }

    fn kill_pods(&mut self, prefix: &str) {
        let usual_name = [DNS, "kube-dns"].iter().any(|name| name.starts_with(prefix) || prefix.starts_with(name));
        if usual_name || self.dns_pods.iter().any(|pod| pod.starts_with(prefix)) {
            self.dns("deletes CoreDNS's pods");
        }
    }

    /// Any other Deployment is looked for in the scenario's namespace alone.
    fn stop(&mut self, deployment: &str) {
        if deployment == DNS {
            self.dns("scales CoreDNS to 0");
        }
    }

    fn exec(&mut self, exec: &Exec) {
        // The other keys stay within the command's pod and the scenario's namespace.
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
        match node {
            Some(Nodes::ControlPlane | Nodes::All) => {
                self.touch("runs a command in a pod on a control-plane node", Flag::AllowPrograms)
            }
            Some(Nodes::Workers) | None => {}
        }
    }

    fn step(&mut self, planned: &PlannedStep, target: &Target) {
        const CORDONS: &str = "cordons the members' nodes, and evicts its own pods from them";
        const STOPS_NODES: &str = "stops the members' nodes";
        let key = planned.text.split(':').next().unwrap_or_default();
        let inside_nodes = format!("makes `{key}` from inside a node");
        match &planned.step {
            Step::DnsFault(fault) if fault.code == Some(ResponseCode::Timeout) => {
                self.dns("drops questions to CoreDNS");
                self.touch(&inside_nodes, Flag::KindCluster);
            }
            Step::Corefile(_) | Step::DnsFault(_) => self.dns("changes the Corefile, and may restart CoreDNS"),
            Step::Stop(name) => self.stop(name),
            Step::KillPod(prefix) => self.kill_pods(prefix),
            Step::Operator(OperatorFault::Stop) => target.operator.iter().for_each(|name| self.stop(name)),
            Step::Operator(OperatorFault::Kill) => {
                target.operator.iter().for_each(|name| self.kill_pods(&format!("{name}-")))
            }

            Step::Drain(_) => self.touch(CORDONS, Flag::AllowDrains),
            Step::RollNodes(how) => {
                self.touch(CORDONS, Flag::AllowDrains);
                if self.access.kind_cluster.is_some() || *how == Shutdown::PowerCut {
                    self.touch(STOPS_NODES, Flag::KindCluster);
                }
            }
            Step::Taint(Taint { key, effect, nodes: _ }) => {
                self.touch(&format!("taints nodes with {key}:{effect:?}"), Flag::AllowDrains);
                match effect {
                    TaintEffect::NoSchedule => {}
                    TaintEffect::NoExecute => self.refuse("`NoExecute` would evict others' pods"),
                }
            }
            Step::RestartNode(_) | Step::PowerCut(_) | Step::StopNode(_) => self.touch(STOPS_NODES, Flag::KindCluster),
            Step::Firewall(Firewall { nodes: Nodes::All | Nodes::ControlPlane, port: _ }) => {
                self.refuse("it drops packets of the control plane, without which nothing could be undone")
            }
            Step::CutNode(_) | Step::Firewall(Firewall { nodes: Nodes::Workers, port: _ }) => {
                self.touch("drops packets of whole nodes", Flag::KindCluster)
            }
            Step::KillProcess(_)
            | Step::Pause(_)
            | Step::Partition(_)
            | Step::Loss(_)
            | Step::Wipe(_)
            | Step::Corrupt(_)
            | Step::StallDisk(_) => self.touch(&inside_nodes, Flag::KindCluster),
            Step::Delay(_) | Step::Bandwidth(_) => self.refuse(&format!("`{key}` could not be undone after a crash")),

            Step::Apply(manifest) => self.manifest(manifest, true, Author::Scenario),
            Step::Delete(manifest) | Step::Withdraw(manifest) => self.manifest(manifest, false, Author::Scenario),
            Step::Patch(patch) => self.patch(patch, Author::Scenario),
            Step::Run(words) => self.program(&words[0]),
            Step::Exec(exec) => self.exec(exec),

            Step::Scale(_) => self.target_steps(&target.scale),
            Step::Upgrade(_) => target.upgrade.iter().for_each(|upgrade| self.target_steps(&upgrade.steps)),
            Step::Release(_) => {
                self.target_steps(&target.install);
                self.target_steps(&target.create);
            }
            Step::Snapshot(_) => self.target_steps(&target.backup),
            Step::Restore(_) => self.target_steps(&target.restore),
            Step::Cluster(_) => self.target_steps(&target.delete),
            Step::Certificates(rotation) => {
                let reloaded = target.certificates.iter().filter(|_| rotation.reload);
                reloaded.for_each(|certificates| self.target_steps(&certificates.reload));
            }

            // Loading refuses these on Kubernetes.
            Step::Unpublish(_)
            | Step::Trust(_)
            | Step::Configure(_)
            | Step::AddMember(_)
            | Step::FillDisk(_)
            | Step::Apiserver(_) => self.refuse(&format!("`{key}` needs the containers lab")),
            // These act only on the scenario's own pods and Secrets.
            Step::Kill(_) | Step::Restart(_) | Step::Certificate(_) => {}
            // These are calls to the scenario's own etcd.
            Step::Promote(_)
            | Step::UpdateMember(_)
            | Step::RemoveMember(_)
            | Step::MoveLeader(_)
            | Step::Put(_)
            | Step::Get(_)
            | Step::Del(_)
            | Step::Txn(_)
            | Step::Watch(_)
            | Step::Lease(_)
            | Step::Revoke(_)
            | Step::Compact(_)
            | Step::Defragment(_)
            | Step::Disarm(_)
            | Step::Auth(_) => {}
            // An expectation changes nothing in Kubernetes, and `heal` undoes steps that were reviewed.
            Step::Wait(_) | Step::Heal(_) | Step::Expect(_) => {}
        }
    }
}

impl Existing {
    pub fn reach(&self, plan: &Plan, loader: &Loader) -> Permissions {
        let Some(config) = &plan.kind_config else { return Permissions::default() };
        let has_corefile = self.corefile.is_some();
        let mut review =
            Review { access: &self.access, has_corefile, dns_pods: &self.dns_pods, reach: Permissions::default() };
        review.plan(plan, loader);
        let mut reach = review.reach;
        let scenario = &plan.scenario;

        let (visit, workers) = (self.visit(), self.nodes.iter().filter(|node| is_worker(node)).count());
        reach.require(
            !config.name.contains(['.', '/']),
            format!("it needs a cluster of the kind config {}", config.name),
        );
        let is_usual = config.name == KindConfig::DEFAULT;
        let needed = if is_usual { config.workers.min(scenario.etcd.members) } else { config.workers };
        let fits = if needed == 0 { workers == 0 } else { workers >= needed };
        reach.require(fits, format!("it needs {needed} workers, and the cluster has {workers}"));
        let minor = |version: &str| version.rsplit_once('.').map(|(minor, _)| minor.to_owned());
        let wanted = scenario.kind.kubernetes.as_deref().unwrap_or(&visit.kubernetes);
        reach.require(
            minor(wanted) == minor(&visit.kubernetes),
            format!("it needs Kubernetes {wanted}, and the cluster has {}", visit.kubernetes),
        );
        let domain = &scenario.dns.domain;
        reach.require(
            *domain == visit.domain,
            format!("it needs the domain {domain}, and the cluster has {}", visit.domain),
        );
        reach
    }
}
