//! Which requirements a target claims in the configuration that is qualified.

use super::requirements::{requirement_of, target_of};
use quorate_spec::{CORE, Plan, Port, Tls};
use std::collections::BTreeSet;
use std::sync::Arc;

fn is_claimed(plan: &Plan) -> bool {
    let requirement = requirement_of(plan);
    let names_requirement = |claim: &String| *claim == requirement.id || claim == requirement.profile();
    requirement.profile() == CORE || target_of(plan).claims.iter().any(names_requirement)
}

/// Returns the IDs of the requirements that the target does not claim.
pub(super) fn unclaimed(plans: &[Plan]) -> BTreeSet<String> {
    plans.iter().filter(|plan| !is_claimed(plan)).map(|plan| requirement_of(plan).id.clone()).collect()
}

/// Withdraws the target's claim to each requirement that sets another TLS mode than `mode`, and returns their IDs. Such
/// a requirement would test a different deployment than the configuration that the report names. The `tls` requirements
/// are also withdrawn if only one port uses TLS.
pub(super) fn withdraw_for_other_tls(plans: &mut [Plan], configuration: &str, mode: Tls) -> BTreeSet<String> {
    let mut withdrawn = BTreeSet::new();
    let needs_other_tls = |plan: &Plan| {
        plan.scenario.etcd.tls != mode || (requirement_of(plan).profile() == "tls" && only_tls_port(plan).is_some())
    };
    for plan in plans.iter_mut().filter(|plan| needs_other_tls(plan) && is_claimed(plan)) {
        if let Some(target) = &mut plan.target {
            Arc::make_mut(&mut target.definition).claims.clear();
        }
        if !is_claimed(plan) {
            withdrawn.insert(requirement_of(plan).id.clone());
            plan.excuse = (mode == Tls::None).then(|| format!("the configuration {configuration} has no TLS"));
        }
    }
    withdrawn
}

/// Returns the plan's TLS mode, and its port if only one port uses TLS.
pub(super) fn describe_tls(plan: &Plan) -> String {
    match (plan.scenario.etcd.tls, only_tls_port(plan)) {
        (mode @ (Tls::Server | Tls::Mutual), Some(port)) => format!("{mode}, on the {port} port only"),
        (mode, _) => mode.to_string(),
    }
}

fn only_tls_port(plan: &Plan) -> Option<Port> {
    let ports = &target_of(plan).members.tls_ports;
    ports.first().copied().filter(|first| ports.iter().all(|port| port == first))
}
