//! Keeps a requirement's workload from triggering the known bugs of the etcd releases that it runs on.
//!
//! A requirement judges the target, and a target cannot fix etcd. Other scenarios keep their whole workload,
//! because they are how such bugs are found.

use crate::known_bugs::{BUGS, Trigger};
use quorate_spec::{Plan, StepImage, Workload};

/// Returns the plan's workload. For a requirement, it leaves out whatever triggers a known bug in the versions that the
/// members are `running`, or in a version that the plan upgrades them to.
pub(crate) fn workload_of(plan: &Plan, running: &[String]) -> Option<Workload> {
    let mut workload = plan.scenario.workload.resolve()?;
    if plan.scenario.requirement.is_none() {
        return Some(workload);
    }
    let steps = || plan.steps.iter().map(|planned| planned.step.info(plan.scenario.lab));
    let mut versions: Vec<&str> = running.iter().map(String::as_str).collect();
    for step in steps() {
        if let Some(StepImage::Etcd(version)) = step.image {
            versions.push(version);
        }
    }
    let is_unsafe = |trigger: Trigger| {
        let mut bugs = BUGS.iter().filter(|bug| bug.triggers.contains(&trigger));
        running.is_empty() || bugs.any(|bug| versions.iter().any(|version| bug.affects(version)))
    };
    workload.progress &= !is_unsafe(Trigger::ProgressRequest);
    workload.compact &= !is_unsafe(Trigger::Compaction);
    if steps().any(|step| step.isolates_members) && is_unsafe(Trigger::WatchOnIsolatedMember) {
        // Kubernetes-style clients watch, and key-value clients do not.
        workload.kv += std::mem::take(&mut workload.kubernetes);
        (workload.replay, workload.watch_ahead) = (0, 0);
    }
    Some(workload)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenarios;
    use quorate_spec::{Loader, Source, Step};

    fn requirements() -> Vec<Plan> {
        let loader = Loader { target: Some("reference".to_owned()), ..scenarios::loader() };
        scenarios::select::plans(&loader, &["conformance".to_owned()]).unwrap()
    }

    /// Returns the triggers that remain in the plan's workload.
    fn triggers(plan: &Plan, running: &[&str]) -> String {
        let running: Vec<String> = running.iter().map(|version| (*version).to_owned()).collect();
        let workload = workload_of(plan, &running).unwrap();
        assert_eq!(workload.kv + workload.kubernetes, 2);
        let all = [("watch", workload.kubernetes > 0), ("compact", workload.compact), ("progress", workload.progress)];
        all.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| *name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_requirement_triggers_no_known_bug_of_any_release_that_it_runs() {
        let plans = requirements();
        for (id, running, expected) in [
            ("core/leader-loss", &["3.3.25"][..], "watch"),
            ("core/leader-loss", &["3.4.23"], "watch"),
            ("core/leader-loss", &["3.4.38"], "watch compact progress"),
            ("core/leader-loss", &["3.5.17"], "watch"),
            ("core/leader-loss", &["3.5.18"], "watch compact"),
            ("core/leader-loss", &["3.5.22"], "watch compact progress"),
            ("core/leader-loss", &["3.6.1"], "watch compact"),
            ("core/leader-loss", &["3.7.0"], "watch compact progress"),
            ("core/leader-loss", &["3.5.30", "3.5.16"], "watch"),
            ("core/leader-loss", &["3.6.0-rc.1"], "watch"),
            ("core/leader-loss", &[], "watch"),
            ("core/partition", &["3.5.21"], "compact"),
            ("core/partition", &["3.5.30"], "watch compact progress"),
            // The reference target upgrades to 3.5.16.
            ("lifecycle/etcd-upgrade", &["3.4.42"], "watch"),
        ] {
            let plan = plans.iter().find(|plan| plan.scenario.requirement.as_ref().unwrap().id == id).unwrap();
            assert_eq!(triggers(plan, running), expected, "{id} on {running:?}");
        }
    }

    #[test]
    fn the_other_watchers_are_left_out_with_the_kubernetes_clients() {
        let mut plan = requirements().into_iter().find(|plan| plan.name().ends_with("core/partition")).unwrap();
        let workload = Workload { replay: 1, watch_ahead: 1, ..plan.scenario.workload.resolve().unwrap() };
        plan.scenario.workload = quorate_spec::WorkloadChoice::Custom(workload);
        let watchers =
            |version: &str| workload_of(&plan, &[version.to_owned()]).map(|left| left.replay + left.watch_ahead);
        assert_eq!([watchers("3.5.21"), watchers("3.5.30")], [Some(0), Some(2)]);
    }

    #[test]
    fn a_planted_defect_runs_as_its_requirement_does_and_any_other_scenario_keeps_its_workload() {
        let load = |name: &str| scenarios::loader().load(&Source::Bundled(format!("scenarios/{name}.yaml"))).unwrap();
        assert_eq!(triggers(&load("defects/hasty-upgrade")[0], &["3.4.23"]), "watch");
        assert_eq!(triggers(&load("nodes/rolling-restart")[0], &["3.4.23"]), "watch compact progress");
    }

    /// In every etcd release, a leader that was paused or stalled revokes live leases. In most releases, a pause also
    /// causes stale reads.
    #[test]
    fn no_requirement_holds_a_lease_or_pauses_a_member() {
        for plan in requirements() {
            let is_risky =
                |step: &Step| matches!(step, Step::Pause(_) | Step::StallDisk(_) | Step::BlockLog(_) | Step::Lease(_));
            assert!(!plan.steps.iter().any(|step| is_risky(&step.step)), "{}", plan.name());
            assert_eq!(plan.scenario.workload.resolve().unwrap().cilium, 0, "{}", plan.name());
        }
    }
}
