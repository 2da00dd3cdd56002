//! What a scenario would touch in a user's cluster, and what keeps it from running there.

use super::journal::HARMLESS;
use super::{Access, Existing, is_worker};
use crate::containers::DNS;
use quorate_spec::{
    GUEST_NAMESPACE, InstallStep, KindConfig, Manifest, Nodes, Plan, ResponseCode, Shutdown, Step, TaintEffect,
};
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
pub struct Reach {
    /// Outside Quorate's namespaces.
    pub touches: BTreeSet<String>,
    pub obstacles: BTreeSet<String>,
}

impl Reach {
    /// Why the scenario is skipped, if it is.
    pub fn skip(&self) -> Option<String> {
        (!self.obstacles.is_empty()).then(|| Vec::from_iter(self.obstacles.clone()).join("; "))
    }

    fn require(&mut self, holds: bool, otherwise: String) {
        self.obstacles.extend((!holds).then_some(otherwise));
    }

    fn touch(&mut self, what: &str, (allowed, flag): (bool, &str)) {
        self.touches.insert(what.to_owned());
        self.require(allowed, format!("it {what}, which needs `{flag}`"));
    }

    fn object(&mut self, kind: &str, name: &str, namespace: Option<&str>) {
        if HARMLESS.contains(&kind) {
            self.touches.insert(format!("creates {kind} {name}, unless it is there"));
        }
        let inside = namespace.is_none_or(|namespace| namespace == GUEST_NAMESPACE) && !CLUSTER_WIDE.contains(&kind);
        self.require(
            inside || HARMLESS.contains(&kind),
            format!("it changes {kind} {name}, outside Quorate's namespaces"),
        );
    }

    fn manifest(&mut self, manifest: &Manifest) {
        for object in manifest.objects() {
            let [kind, name] =
                [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
            self.object(kind, name, object["metadata"]["namespace"].as_str());
        }
    }

    fn program(&mut self, name: &str, access: &Access) {
        self.touch(&format!("runs `{name}` with your credentials"), (access.allow_programs, "--allow-programs"));
    }

    fn install(&mut self, steps: &[InstallStep], access: &Access) {
        for step in steps {
            match step {
                InstallStep::Apply(manifest) | InstallStep::Delete(manifest) => self.manifest(manifest),
                InstallStep::Patch(patch) => self.object(&patch.kind, &patch.name, patch.namespace.as_deref()),
                InstallStep::Kustomize(_) => {
                    _ = self.touches.insert("creates the definitions and cluster roles of a kustomization, and stops at any other object outside".to_owned())
                }
                InstallStep::Helm(_) | InstallStep::HelmUninstall(_) => self.program("helm", access),
                InstallStep::Run(words) => self.program(&words[0], access),
                InstallStep::Wait(_) => {}
            }
        }
    }

    /// `key` is the step's own name.
    fn step(&mut self, step: &Step, key: &str, access: &Access, has_coredns: bool) {
        let (drains, nodes) =
            ((access.allow_drains, "--allow-drains"), (access.kind_cluster.is_some(), "--kind-cluster"));
        let inside_nodes = format!("makes `{key}` from inside a node");
        let dns = |this: &mut Self, what: &str| {
            this.touch(what, (access.allow_dns, "--allow-dns"));
            this.require(has_coredns, "the cluster has no ConfigMap kube-system/coredns".to_owned());
        };
        match step {
            Step::DnsFault(fault) if fault.code == Some(ResponseCode::Timeout) => {
                dns(self, "drops questions to CoreDNS");
                self.touch(&inside_nodes, nodes);
            }
            Step::Corefile(_) | Step::DnsFault(_) => dns(self, "changes the Corefile, and may restart CoreDNS"),
            Step::Stop(name) if name == DNS => dns(self, "scales CoreDNS to 0"),
            Step::KillPod(prefix)
                if [DNS, "kube-dns"].iter().any(|name| name.starts_with(prefix) || prefix.starts_with(name)) =>
            {
                dns(self, "deletes CoreDNS's pods");
            }
            Step::Drain(_) | Step::RollNodes(_) => {
                self.touch("cordons the members' nodes, and evicts its own pods from them", drains);
                if matches!(step, Step::RollNodes(how) if nodes.0 || *how == Shutdown::PowerCut) {
                    self.touch("stops the members' nodes", nodes);
                }
            }
            Step::Taint(taint) => {
                self.touch(&format!("taints nodes with {}:{:?}", taint.key, taint.effect), drains);
                self.require(
                    taint.effect == TaintEffect::NoSchedule,
                    "`NoExecute` would evict others' pods".to_owned(),
                );
            }
            Step::RestartNode(_) | Step::PowerCut(_) | Step::StopNode(_) => {
                self.touch("stops the members' nodes", nodes)
            }
            Step::Firewall(firewall) if firewall.nodes != Nodes::Workers => {
                self.require(
                    false,
                    "it drops packets of the control plane, without which nothing could be undone".to_owned(),
                );
            }
            Step::CutNode(_) | Step::Firewall(_) => self.touch("drops packets of whole nodes", nodes),
            Step::KillProcess(_)
            | Step::Pause(_)
            | Step::Partition(_)
            | Step::Loss(_)
            | Step::Wipe(_)
            | Step::Corrupt(_)
            | Step::StallDisk(_) => self.touch(&inside_nodes, nodes),
            Step::Delay(_) | Step::Bandwidth(_) => {
                self.require(false, format!("`{key}` could not be undone after a crash"))
            }
            Step::Apply(manifest) | Step::Delete(manifest) | Step::Withdraw(manifest) => self.manifest(manifest),
            Step::Patch(patch) => self.object(&patch.kind, &patch.name, patch.namespace.as_deref()),
            Step::Run(words) => self.program(&words[0], access),
            _ => {}
        }
    }
}

impl Existing {
    pub fn reach(&self, plan: &Plan) -> Reach {
        let (mut reach, access, scenario) = (Reach::default(), &self.access, &plan.scenario);
        let (Some((target, _)), Some(config)) = (&plan.target, &plan.kind_config) else { return reach };
        reach.install(&target.install, access);
        reach.install(&target.create, access);
        for planned in plan.before.iter().chain(&plan.steps) {
            reach.step(
                &planned.step,
                planned.text.split(':').next().unwrap_or_default(),
                access,
                self.corefile.is_some(),
            );
            let asked = match &planned.step {
                Step::Scale(_) => Some(&target.scale),
                Step::Upgrade(_) => target.upgrade.as_ref().map(|upgrade| &upgrade.steps),
                Step::Snapshot(_) => Some(&target.backup),
                Step::Restore(_) => Some(&target.restore),
                Step::Cluster(_) => Some(&target.delete),
                Step::Certificates(rotation) if rotation.reload => target.certificates.as_ref().map(|all| &all.reload),
                _ => None,
            };
            reach.install(asked.map_or(&[], Vec::as_slice), access);
        }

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
