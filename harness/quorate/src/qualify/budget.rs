//! The limits that the user gives with `--budget`.

use super::requirements::requirement_of;
use quorate_judge::{MEASURES, SERVICE_OUTAGE, SNAPSHOT_OUTAGE};
use quorate_spec::{CALL_LIMIT, Plan, Span, suggest};
use std::collections::BTreeSet;
use std::str::FromStr;

/// `MEASURE=TIME` for all requirements, or `ID:MEASURE=TIME` for one.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    /// The text before the `=`.
    pub key: String,
    pub limit: Span,
}

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, limit) =
            text.split_once('=').ok_or("write it like write-outage=3s or core/leader-loss:recovery=20s")?;
        Ok(Self { key: key.to_owned(), limit: limit.parse()? })
    }
}

impl std::fmt::Display for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "--budget={}={}s", self.key, self.limit.0.as_secs_f64())
    }
}

/// Returns the plan's measures that `--budget` can limit. Outages and latencies count only if the requirement expects
/// the cluster to keep serving. Such a requirement has its own budget on `write-outage`.
fn limitable_measures(plan: &Plan) -> Vec<&str> {
    let mut measures: Vec<&str> = plan.measures().chain(["first-write", "set-up"]).collect();
    measures.extend(plan.scenario.budgets.contains_key(SNAPSHOT_OUTAGE).then_some(SNAPSHOT_OUTAGE));
    if plan.scenario.budgets.contains_key("write-outage") {
        let has_service = plan.target_definition().is_some_and(|target| target.client_service.is_some());
        let can_occur = |name: &str| name != SNAPSHOT_OUTAGE && (has_service || name != SERVICE_OUTAGE);
        let outages = MEASURES.iter().filter(|name| name.ends_with("-outage") && can_occur(name));
        measures.extend(outages.chain(&["new-leader"]));
        let acts_on_members = plan.steps.iter().any(|planned| planned.step.info(plan.scenario.lab).targets.is_some());
        if acts_on_members {
            measures.extend(MEASURES.iter().filter(|name| name.starts_with("latency-")));
        }
    }
    measures
}

impl Budget {
    pub fn applies_to(&self, plan: &Plan) -> bool {
        self.selects(plan) && limitable_measures(plan).contains(&self.measure())
    }

    /// Adds the budget to each plan that it applies to. If a plan already has a lower limit, that limit stays.
    pub fn apply(&self, plans: &mut [Plan]) -> Result<(), String> {
        self.validate(plans)?;
        let measure = self.measure();
        for plan in plans.iter_mut().filter(|plan| self.applies_to(plan)) {
            // A suite-wide budget is ignored in a run that lacks its measure. Any other budget requires the run to have
            // the measure.
            if self.requirement().is_some() {
                plan.suite_budgets.remove(measure);
            } else if !plan.scenario.budgets.contains_key(measure) {
                plan.suite_budgets.insert(measure.to_owned());
            }
            let limit = plan.scenario.budgets.entry(measure.to_owned()).or_insert(self.limit);
            *limit = self.limit.min(*limit);
        }
        Ok(())
    }

    fn validate(&self, plans: &[Plan]) -> Result<(), String> {
        let selected: Vec<&Plan> = plans.iter().filter(|plan| self.selects(plan)).collect();
        if let Some(id) = self.requirement()
            && selected.is_empty()
        {
            let ids = plans.iter().map(|plan| &requirement_of(plan).id);
            return Err(format!("`{id}` is not among the requirements to run; {}", suggest(id, ids)));
        }
        let measure = self.measure();
        let known: BTreeSet<&str> = selected.into_iter().flat_map(limitable_measures).collect();
        if !known.contains(measure) {
            return Err(format!("no requirement to run has the measure `{measure}`; {}", suggest(measure, known)));
        }
        if measure.starts_with("latency-") && self.limit.0 >= CALL_LIMIT {
            return Err(format!(
                "clients give up after {CALL_LIMIT:?}, so this budget on `{measure}` cannot fail; lower it"
            ));
        }
        Ok(())
    }

    fn requirement(&self) -> Option<&str> {
        self.key.split_once(':').map(|(id, _)| id)
    }

    fn measure(&self) -> &str {
        self.key.split_once(':').map_or(&self.key, |(_, measure)| measure)
    }

    fn selects(&self, plan: &Plan) -> bool {
        self.requirement().is_none_or(|id| id == requirement_of(plan).id)
    }
}
