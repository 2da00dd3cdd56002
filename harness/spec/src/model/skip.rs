//! Decides whether a target supports everything that a scenario needs.

use super::{CORE, LabKind, Release, SERVICE_OUTAGE, Scenario, Scope, Step, Target, TargetAction};
use crate::value::Version;

/// Why a scenario is not run against its target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    pub reason: String,
    /// Whether a qualification is complete without this scenario. That is so if the target does not claim the
    /// requirement, or if the scenario tests an operator or a client Service and the target has none.
    pub excused: bool,
}

pub(super) fn find<'a>(scenario: &Scenario, steps: impl Iterator<Item = &'a Step>, target: &Target) -> Option<Skip> {
    let skip = |reason: String| Skip { reason: format!("the target {} {reason}", target.name), excused: false };
    if let Some(requirement) = &scenario.requirement
        && requirement.profile() != CORE
        && !target.claims.iter().any(|claim| *claim == requirement.id || claim == requirement.profile())
    {
        return Some(Skip { excused: true, ..skip(format!("does not claim {}", requirement.id)) });
    }
    if !target.supports(scenario.etcd.tls) {
        return Some(skip(format!("does not support `tls: {}`", scenario.etcd.tls)));
    }
    if !target.supports_auth(scenario.etcd.auth) {
        return Some(skip(format!("does not support `auth: {}`", scenario.etcd.auth)));
    }
    if let (true, Some(bundled), Some(wanted)) = (target.etcd.bundled, &target.etcd.version, &scenario.etcd.version)
        && Version::strip_v(bundled) != Version::strip_v(wanted)
    {
        return Some(skip(format!("brings its own etcd {bundled}, and cannot run {wanted}")));
    }
    if let Some(count) = target.members.count
        && count != scenario.etcd.members
    {
        return Some(skip(format!("starts with `members: {count}` only")));
    }
    if let Some(version) = &scenario.kind.kubernetes
        && !target.kubernetes.include(version)
    {
        return Some(skip(format!("needs Kubernetes {}, not {version}", target.kubernetes)));
    }

    let mut missing_keys = Vec::new();
    for step in steps {
        missing_keys.extend(missing_target_key(step, scenario.lab, target));
        // Without the period, a CronJob that has not run yet could not be told from no compaction at all.
        if matches!(step, Step::Overwrite(_)) && scenario.requirement.is_some() && target.compacts_every.is_none() {
            missing_keys.push("compacts-every");
        }
    }
    if scenario.release == Release::Previous && target.previous.is_none() {
        missing_keys.push("previous");
    }
    if scenario.budgets.contains_key(SERVICE_OUTAGE) && target.client_service.is_none() {
        missing_keys.push("client-service");
    }
    // The two keys that can excuse the scenario go first.
    if missing_keys.contains(&"client-service") {
        return Some(Skip { excused: true, ..skip("names no `client-service`".to_owned()) });
    }
    if missing_keys.contains(&"operator") {
        return Some(Skip { excused: !target.has_operator(), ..skip("has no `operator`".to_owned()) });
    }
    missing_keys.first().map(|key| skip(format!("has no `{key}`")))
}

/// Returns the key of a target file that the step needs, if the target lacks that key.
pub(crate) fn missing_target_key(step: &Step, lab: LabKind, target: &Target) -> Option<&'static str> {
    if let Step::Expect(expect) = step {
        if expect.service.is_some() && target.client_service.is_none() {
            return Some("client-service");
        }
        let needs_status = expect.true_status.is_some() && target.has_operator();
        return (needs_status && target.status.is_none()).then_some("status");
    }
    let scope = step.info(lab).scope;
    if let Scope::Operator(_) = scope {
        return target.operator.is_none().then_some("operator");
    }
    let Scope::Target(action) = scope else { return None };
    match action {
        TargetAction::Scale => target.scale.is_empty().then_some("scale"),
        TargetAction::Upgrade => target.upgrade.is_none().then_some("upgrade"),
        TargetAction::Release => target.previous.is_none().then_some("previous"),
        TargetAction::Backup => target.backup.is_empty().then_some("backup"),
        TargetAction::Restore => target.restore.is_empty().then_some("restore"),
        TargetAction::Stop => target.stop.is_empty().then_some("stop"),
        TargetAction::Start => target.start.is_empty().then_some("start"),
        TargetAction::S3Backup => target.s3_backup.is_none().then_some("s3-backup"),
        TargetAction::S3Restore => target.s3_restore.is_empty().then_some("s3-restore"),
        TargetAction::Delete | TargetAction::Recreate => target.delete.is_empty().then_some("delete"),
        TargetAction::Certificates { .. } => target.certificates.is_none().then_some("certificates"),
    }
}
