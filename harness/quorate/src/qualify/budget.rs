//! The user's own budgets.

use super::requirement_of;
use quorate_spec::{CALL_LIMIT, Plan, Span, suggest};
use std::collections::BTreeSet;
use std::str::FromStr;

/// `MEASURE=TIME`, or for one requirement `ID:MEASURE=TIME`.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    /// All that is before the `=`.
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

/// The measures that a budget can limit. Those of outages count only where the requirement is that service goes on.
fn measures(plan: &Plan) -> impl Iterator<Item = &str> {
    let serves = plan.scenario.budgets.contains_key("write-outage");
    let general = quorate_judge::MEASURES
        .iter()
        .copied()
        .filter(move |name| serves && (name.ends_with("-outage") || *name == "new-leader"));
    let latencies = quorate_judge::MEASURES.iter().copied().filter(|name| name.starts_with("latency-"));
    let has_fault = plan.steps.iter().any(|step| step.step.targets().is_some());
    plan.measures()
        .chain(["first-write", "set-up"])
        .chain(general)
        .chain(latencies.filter(move |_| serves && has_fault))
}

impl std::fmt::Display for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "--budget={}={}s", self.key, self.limit.0.as_secs_f64())
    }
}

impl Budget {
    fn parts(&self) -> (Option<&str>, &str) {
        self.key.split_once(':').map_or((None, &self.key), |(id, measure)| (Some(id), measure))
    }

    pub fn applies_to(&self, plan: &Plan) -> bool {
        let (id, measure) = self.parts();
        id.is_none_or(|id| id == requirement_of(plan).id) && measures(plan).any(|name| name == measure)
    }

    /// It can only tighten a requirement.
    pub fn impose(&self, plans: &mut [Plan]) -> Result<(), String> {
        let (id, measure) = self.parts();
        let ids: Vec<String> = plans.iter().map(|plan| requirement_of(plan).id.clone()).collect();
        let mut plans: Vec<&mut Plan> =
            plans.iter_mut().filter(|plan| id.is_none_or(|id| id == requirement_of(plan).id)).collect();
        if let Some(id) = id.filter(|_| plans.is_empty()) {
            return Err(format!("`{id}` is not among the requirements to run; {}", suggest(id, ids)));
        }
        let known: BTreeSet<&str> = plans.iter().flat_map(|plan| measures(plan)).collect();
        if !known.contains(measure) {
            return Err(format!("no requirement to run has the measure `{measure}`; {}", suggest(measure, known)));
        }
        if measure.starts_with("latency-") && self.limit.0 >= CALL_LIMIT {
            return Err(format!(
                "clients give up after {CALL_LIMIT:?}, so this budget on `{measure}` cannot fail; lower it"
            ));
        }
        plans.retain(|plan| self.applies_to(plan));
        for plan in plans {
            // A budget that is the requirement's own, or is given with its ID, needs its measure to occur.
            if id.is_some() {
                plan.suite_budgets.remove(measure);
            } else if !plan.scenario.budgets.contains_key(measure) {
                plan.suite_budgets.insert(measure.to_owned());
            }
            let limit = plan.scenario.budgets.entry(measure.to_owned()).or_insert(self.limit);
            *limit = self.limit.min(*limit);
        }
        Ok(())
    }
}
