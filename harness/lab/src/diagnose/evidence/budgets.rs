//! Calculates how many evictions each PodDisruptionBudget allows.

use crate::diagnose::observations::{DisruptionBudget, KubernetesCluster, MemberPod};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use quorate_judge::causes::Budget;

/// Returns the namespace's budgets, or `None` if they are not known or do not matter.
pub(super) fn of(cluster: &KubernetesCluster, members_without_pod: usize) -> Option<Vec<Budget>> {
    // A drain does not evict static pods.
    if cluster.members.iter().all(|member| member.settings.is_static_pod) {
        return None;
    }
    let budgets = cluster.namespace.budgets.as_ref()?;
    Some(budgets.iter().map(|budget| evaluate(budget, &cluster.members, members_without_pod)).collect())
}

fn evaluate(budget: &DisruptionBudget, members: &[MemberPod], members_without_pod: usize) -> Budget {
    let expected_pods = (budget.selected_pods.len() + members_without_pod) as i64;
    let allowed_evictions = match (&budget.max_unavailable, &budget.min_available) {
        (Some(max_unavailable), _) => number_of_pods(max_unavailable, expected_pods),
        (None, Some(min_available)) => expected_pods - number_of_pods(min_available, expected_pods),
        (None, None) => 0,
    };
    // For anything but an integer `minAvailable`, Kubernetes asks the pods' controller how many pods there should be.
    let needs_controller = !matches!(budget.min_available, Some(IntOrString::Int(_)));
    let lacks_controller = needs_controller && members.iter().any(|member| !member.settings.has_owner);
    let controller_error = lacks_controller.then(|| "no controller says how many pods there should be".to_owned());
    let is_selected = |member: &&MemberPod| budget.selected_pods.iter().any(|pod| pod == member.name());
    Budget {
        name: budget.name.clone(),
        selected_members: members.iter().filter(is_selected).count(),
        allowed_evictions,
        error: budget.sync_error.clone().or(controller_error),
    }
}

/// Converts a count or a percentage to a count. Like Kubernetes, it rounds up.
fn number_of_pods(amount: &IntOrString, expected_pods: i64) -> i64 {
    match amount {
        IntOrString::Int(count) => i64::from(*count),
        IntOrString::String(percentage) => {
            let percent: i64 = percentage.trim_end_matches('%').parse().unwrap_or(0);
            (percent * expected_pods + 99) / 100
        }
    }
}
