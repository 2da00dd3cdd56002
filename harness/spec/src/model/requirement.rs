//! Conformance requirements, and whether a target can be held to a scenario.

use crate::model::{LabKind, Plan, Release, Scope, Step, Target, TargetAction};
use crate::problem::{Problems, suggest};
use crate::value::Span;
use crate::yaml::{self, Bundle, Node, Shape, Source, Values};
use schemars::JsonSchema;
use serde::Deserialize;

const FOLDER: &str = "scenarios/conformance/";
/// The profile that every target is held to.
pub const CORE: &str = "core";
/// A scenario that `breaks` a requirement can change nothing else of it.
const OWN_KEYS: [&str; 8] = ["name", "description", "source", "tags", "breaks", "target", "parameters", "must-fail"];

/// Makes a scenario a conformance requirement, whose sentence is its `description`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The profile and a name, such as `core/leader-loss`.
    pub id: String,
    /// `$(deadline)`, unless the target has its own.
    pub deadline: Span,
    /// How long it usually runs, which shards are split by.
    pub takes: Span,
}

impl Requirement {
    pub fn profile(&self) -> &str {
        profile(&self.id)
    }
}

pub(crate) fn profile(id: &str) -> &str {
    id.split('/').next().unwrap_or(id)
}

/// A built-in requirement's file is named after its ID.
pub(crate) fn ids(bundle: &Bundle) -> Vec<&str> {
    bundle.keys().filter_map(|path| path.strip_prefix(FOLDER)?.strip_suffix(".yaml")).collect()
}

/// Completes a scenario that has `breaks` with the requirement's set-up and steps, and returns where those come from.
pub(crate) fn inherit(root: &mut Node, bundle: &Bundle, problems: &mut Problems) -> Option<Source> {
    let (id, line) = (root.get("breaks")?.text().unwrap_or_default(), root.line_of("breaks"));
    let source = Source::Bundled(format!("{FOLDER}{id}.yaml"));
    let Ok(text) = source.read(bundle) else {
        problems.add(line, format!("unknown requirement `{id}`; {}", suggest(id, ids(bundle))));
        return None;
    };
    for entry in root.entries().iter().filter(|entry| !OWN_KEYS.contains(&entry.key.as_str())) {
        let advice = suggest(&entry.key, OWN_KEYS);
        problems
            .add(entry.line, format!("a requirement is broken as it is, so `{}` cannot be set; {advice}", entry.key));
    }
    if root.get("must-fail").is_none() {
        problems.add(line, "say how the requirement breaks; add `must-fail`");
    }
    let inherited = yaml::document(&text, problems)?;
    let inherited = inherited.entries().iter().filter(|entry| !OWN_KEYS.contains(&entry.key.as_str()));
    let own = root.entries().iter().filter(|entry| OWN_KEYS.contains(&entry.key.as_str()));
    root.shape = Shape::Map(own.chain(inherited).cloned().collect());
    Some(source)
}

/// Why a scenario is not run against its target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    pub reason: String,
    /// A qualification is whole without it: the target does not claim it, or it is about an operator and there is none.
    pub excused: bool,
}

/// Returns the key of a target file that the step needs, if the target lacks that key.
pub(crate) fn lacking(step: &Step, lab: LabKind, target: &Target) -> Option<&'static str> {
    if let Step::Expect(expect) = step {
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
        TargetAction::Delete => target.delete.is_empty().then_some("delete"),
        TargetAction::Certificates { .. } => target.certificates.is_none().then_some("certificates"),
    }
}

impl Plan {
    pub fn skip(&self) -> Option<Skip> {
        let (scenario, (target, _)) = (&self.scenario, self.target.as_ref()?);
        let skip = |why: String, excused| Some(Skip { reason: format!("the target {} {why}", target.name), excused });
        if let Some(requirement) = scenario.requirement.as_ref().filter(|requirement| requirement.profile() != CORE)
            && !target.claims.iter().any(|claim| *claim == requirement.id || claim == requirement.profile())
        {
            return skip(format!("does not claim {}", requirement.id), true);
        }
        if !target.supports(scenario.etcd.tls) {
            return skip(format!("does not support `tls: {}`", scenario.etcd.tls), false);
        }
        if let Some(count) = target.members.count.filter(|count| *count != scenario.etcd.members) {
            return skip(format!("starts with `members: {count}` only"), false);
        }
        if let Some(version) = scenario.kind.kubernetes.as_ref().filter(|version| !target.kubernetes.include(version)) {
            return skip(format!("needs Kubernetes {}, not {version}", target.kubernetes), false);
        }
        let start = (scenario.release == Release::Previous).then_some(Step::Release(Release::Previous));
        let steps = self.before.iter().chain(&self.steps).map(|step| &step.step).chain(&start);
        let key = steps.filter_map(|step| lacking(step, scenario.lab, target)).min_by_key(|key| *key != "operator")?;
        skip(format!("has no `{key}`"), key == "operator" && !target.has_operator())
    }
}

/// After a long partition etcd can wait 120 s for TCP to retransmit, whatever the target does.
const SLOWEST_REJOIN: Span = Span(std::time::Duration::from_secs(130));

/// Where there is a `$(deadline)`, defines `$(rejoin-deadline)` as the longer of that and etcd's own time to rejoin.
pub(crate) fn set_rejoin_deadline(values: &mut Values) {
    let Some(deadline) = values.by_name.get("deadline").and_then(Node::text) else { return };
    // A deadline that is no duration is reported where it is written.
    let limit = deadline.parse::<Span>().unwrap_or(SLOWEST_REJOIN).max(SLOWEST_REJOIN);
    values.by_name.entry("rejoin-deadline".to_owned()).or_insert_with(|| Node::plain(limit));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_have_at_least_the_deadline_to_rejoin() {
        for (deadline, wanted) in [("45s", "130s"), ("5m", "300s")] {
            let mut values = Values::default();
            values.set("deadline", deadline);
            set_rejoin_deadline(&mut values);
            assert_eq!(values.by_name["rejoin-deadline"].text(), Some(wanted));
        }
    }
}
