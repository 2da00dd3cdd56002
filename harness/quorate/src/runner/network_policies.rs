//! What a verdict is worth if the cluster has NetworkPolicies.

use super::cluster::Cluster;
use anyhow::{Result, anyhow};
use quorate_judge::history::Event;
use quorate_lab::StepError;
use quorate_spec::{Capability, ObjectExpectation, Scope, Step};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const LOOK_LIMIT: Duration = Duration::from_secs(5);

/// The policies that the lab does not enforce.
#[derive(Default)]
pub(super) struct IgnoredPolicies {
    /// The `spec` of each, by a name such as `NetworkPolicy etcd`.
    all: BTreeMap<String, Value>,
    /// One that a step of the scenario has created or changed, and that later steps may therefore rely on.
    of_scenario: Option<String>,
}

impl IgnoredPolicies {
    /// Records each way in which the lab does not test the cluster's current policies.
    pub async fn look(&mut self, cluster: &Cluster<'_>) -> Result<()> {
        self.all.extend(record_caveats(cluster).await?);
        Ok(())
    }

    /// Like [`Self::look`], for when an open fault may hide the API server.
    pub async fn look_despite_faults(&mut self, cluster: &Cluster<'_>) {
        if let Some(event) = event_if_unlisted(self.look(cluster), cluster.can(Capability::NetworkPolicies)).await {
            cluster.recorder.record(event);
        }
    }

    /// An operator may create a policy at any time. The step may have it deleted, and must not be taken for its author.
    pub async fn look_before(&mut self, cluster: &Cluster<'_>, scope: Scope<'_>) -> Result<()> {
        if may_change_policies(scope) { self.look(cluster).await } else { Ok(()) }
    }

    pub async fn look_after(&mut self, cluster: &Cluster<'_>, scope: Scope<'_>) -> Result<()> {
        if may_change_policies(scope) {
            let is_scenarios_own = !matches!(scope, Scope::Target(_));
            let known = self.all.clone();
            self.look(cluster).await?;
            let new = self.all.iter().find(|(name, spec)| is_scenarios_own && known.get(*name) != Some(spec));
            self.of_scenario = self.of_scenario.take().or(new.map(|(name, _)| name.clone()));
        }
        Ok(())
    }

    /// Makes a step's failure inconclusive if the step may have expected an ignored policy to block something.
    pub fn excuse(&self, step: &Step, error: StepError) -> StepError {
        let of_target = self.all.keys().next().filter(|_| matches!(step, Step::Exec(_) | Step::Run(_)));
        match (error, self.of_scenario.as_ref().or(of_target)) {
            (StepError::Failed { expected, saw, .. }, Some(name)) => StepError::Broke(anyhow!(
                "{}. That may be why this step failed (expected {expected}; saw {saw})",
                not_enforced(name)
            )),
            (error, _) => error,
        }
    }
}

/// Returns what to record if `look` fails or hangs. A policy may have been created since the last look, and only a user's
/// own cluster is trusted to enforce every policy.
async fn event_if_unlisted(look: impl Future<Output = Result<()>>, is_trusted: bool) -> Option<Event> {
    if let Ok(Ok(())) = tokio::time::timeout(LOOK_LIMIT, look).await {
        return None;
    }
    let how = "the API server did not list the NetworkPolicies at the end".to_owned();
    Some(if is_trusted { Event::Caveat { how } } else { Event::TestedLess { how } })
}

fn may_change_policies(scope: Scope<'_>) -> bool {
    matches!(scope, Scope::Apply(_) | Scope::Patch(_) | Scope::HostProgram(_) | Scope::Target(_))
}

fn not_enforced(policy: &str) -> String {
    format!("the lab does not enforce the {policy} without `--image kube-router=IMAGE`")
}

/// Returns the policies that the lab ignores.
async fn record_caveats(cluster: &Cluster<'_>) -> Result<Vec<(String, Value)>> {
    let Some(target) = cluster.plan.target_definition() else { return Ok(Vec::new()) };
    let record = |how: String| cluster.recorder.record(Event::TestedLess { how });
    let note = |how: String| cluster.recorder.record(Event::Caveat { how });
    let mut ignored = Vec::new();
    for (name, policy) in cluster.lab.backend().require_target()?.network_policies().await? {
        if cluster.can(Capability::NetworkPolicies) {
            note(format!("Quorate did not check that this cluster enforces the {name}"));
            continue;
        }
        if !cluster.lab.enforces_network_policies() {
            record(not_enforced(&name));
            ignored.push((name, policy["spec"].clone()));
            continue;
        }
        if !admits_everyone(&policy, target.members.ports.client) {
            note(format!("Quorate's own clients are exempt from the {name}"));
        }
        // kube-router puts the rules of both directions in one chain, so between two pods that the policy selects, a
        // rule of either direction allows a connection. Kubernetes requires one of each.
        if restricts(&policy, "Ingress") && restricts(&policy, "Egress") {
            record(format!(
                "kube-router does not fully enforce the {name} between its own pods, as it has both Ingress and Egress"
            ));
        }
        // A node lets a connection between two of its own pods through as soon as kube-router knows one of them.
        let pods = pods_of_target(cluster).await?;
        let members = cluster.members();
        let is_member = |pod: &&Value| members.iter().any(|member| pod["metadata"]["name"] == *member.name);
        if any_share_a_node(&Vec::from_iter(pods.iter().filter(is_member).cloned())) {
            record(format!("members that share a node may have connected before the {name} was enforced"));
        } else if any_share_a_node(&pods) {
            // Such a pod still has to reach the members on the other nodes under the policy.
            note(format!("pods that share a node may have connected before the {name} was enforced"));
        }
    }
    Ok(ignored)
}

/// Returns every pod except the lab's own. The operator may be in any namespace.
async fn pods_of_target(cluster: &Cluster<'_>) -> Result<Vec<Value>> {
    let objects = cluster.lab.objects()?;
    let all = |kind: &str| ObjectExpectation { kind: Some(kind.to_owned()), ..Default::default() };
    let mut pods = Vec::new();
    for (_, namespace) in objects.find(&all("Namespace")).await? {
        let namespace = namespace["metadata"]["name"].as_str().map(str::to_owned);
        let found = objects.find(&ObjectExpectation { namespace, ..all("Pod") }).await?;
        pods.extend(found.into_iter().map(|(_, pod)| pod).filter(|pod| !belongs_to_lab(pod)));
    }
    Ok(pods)
}

/// Whether `pod` is CoreDNS or a node agent.
fn belongs_to_lab(pod: &Value) -> bool {
    let labels = &pod["metadata"]["labels"];
    labels["k8s-app"] == "kube-dns" || labels["app"] == "quorate-agent"
}

/// Whether two of `pods` are on one node. A pod on its node's network does not count, as no policy keeps it out.
fn any_share_a_node(pods: &[Value]) -> bool {
    let on_pod_network = pods.iter().filter(|pod| pod["spec"]["hostNetwork"].as_bool() != Some(true));
    let nodes: Vec<&str> = on_pod_network.filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect();
    BTreeSet::from_iter(&nodes).len() < nodes.len()
}

/// `direction` is `Ingress` or `Egress`. The API server always fills in `policyTypes`.
fn restricts(policy: &Value, direction: &str) -> bool {
    policy["spec"]["policyTypes"].as_array().is_some_and(|types| types.contains(&direction.into()))
}

/// Whether `policy` lets any source connect to this TCP port of its pods. A named port is not resolved, and does not count.
fn admits_everyone(policy: &Value, port: u16) -> bool {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let has_port = |entry: &Value| {
        let is_in_range = match entry["port"].as_u64() {
            Some(first) => (first..=entry["endPort"].as_u64().unwrap_or(first)).contains(&port.into()),
            None => entry["port"].is_null(),
        };
        is_in_range && entry["protocol"].as_str().unwrap_or("TCP") == "TCP"
    };
    let is_open = |rule: &Value| {
        let ports = items(&rule["ports"]);
        items(&rule["from"]).is_empty() && (ports.is_empty() || ports.iter().any(has_port))
    };
    !restricts(policy, "Ingress") || items(&policy["spec"]["ingress"]).iter().any(is_open)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn an_ignored_policy_excuses_only_a_step_that_may_have_relied_on_it() {
        let is_excused = |policies: &IgnoredPolicies, step: Value| {
            let failure = StepError::Failed { check: "", expected: String::new(), saw: String::new(), timed: false };
            matches!(policies.excuse(&serde_json::from_value(step).unwrap(), failure), StepError::Broke(_))
        };
        let excused = |policies: &IgnoredPolicies| {
            [json!({"exec": {"command": ["nc"]}}), json!({"expect": {"quorum": false}})]
                .map(|step| is_excused(policies, step))
        };
        let mut policies = IgnoredPolicies::default();
        assert_eq!(excused(&policies), [false, false]);
        policies.all.insert("NetworkPolicy closed".to_owned(), json!({}));
        assert_eq!(excused(&policies), [true, false]);
        policies.of_scenario = policies.all.keys().next().cloned();
        assert_eq!(excused(&policies), [true, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn policies_that_cannot_be_listed_count_as_untested_in_a_lab_that_may_ignore_them() {
        use std::future::{pending, ready};
        assert_eq!(event_if_unlisted(ready(Ok(())), false).await, None);
        assert!(matches!(event_if_unlisted(pending(), false).await, Some(Event::TestedLess { .. })));
        let refused = ready(Err(anyhow!("connection refused")));
        assert!(matches!(event_if_unlisted(refused, false).await, Some(Event::TestedLess { .. })));
        assert!(matches!(event_if_unlisted(pending(), true).await, Some(Event::Caveat { .. })));
    }

    #[test]
    fn only_scheduled_pods_on_the_pod_network_share_a_node() {
        let on = |node: &str| json!({"spec": {"nodeName": node}});
        assert!(any_share_a_node(&[on("a"), on("b"), on("a")]));
        assert!(!any_share_a_node(&[on("a"), on("b")]));
        assert!(!any_share_a_node(&[on("a"), json!({"spec": {"nodeName": "a", "hostNetwork": true}})]));
        assert!(!any_share_a_node(&[json!({"spec": {}}), json!({"spec": {}})]));
    }

    #[test]
    fn only_a_rule_without_sources_opens_its_ports_to_everyone() {
        let admits =
            |rule: Value| admits_everyone(&json!({"spec": {"policyTypes": ["Ingress"], "ingress": [rule]}}), 2379);
        assert!(admits(json!({})));
        assert!(admits(json!({"ports": [{"port": 2379}]})));
        assert!(admits(json!({"ports": [{"port": 2000, "endPort": 3000}]})));
        assert!(!admits(json!({"ports": [{"port": 2380}, {"port": 2379, "protocol": "UDP"}, {"port": "client"}]})));
        assert!(!admits(json!({"from": [{"podSelector": {}}]})));
        assert!(!admits_everyone(&json!({"spec": {"policyTypes": ["Ingress"]}}), 2379));
        assert!(admits_everyone(&json!({"spec": {"policyTypes": ["Egress"]}}), 2379));
    }
}
