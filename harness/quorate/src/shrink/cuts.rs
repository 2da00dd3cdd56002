//! The scenarios that are one cut smaller than a given one.

use super::fairness::{Fairness, Role};
use quorate_spec::{Draft, Plan, Step, Tls, Urls};
use std::time::Duration;

/// A wait that is shorter is tried without, and not halved.
const LEAST_HALVED: Duration = Duration::from_secs(2);
/// So many actions before a failure are tried alone. In a longer scenario, halving is quicker.
const MOST_SINGLE: usize = 4;

/// What is left of the first scenario.
#[derive(Clone)]
pub(crate) struct Remains {
    pub draft: Draft,
    /// The first scenario's index of each step, with those of `before`.
    pub(super) kept: Vec<usize>,
}

/// A smaller scenario, and how it differs.
pub(super) type Cut = (String, Remains);

impl Remains {
    pub(super) fn of(draft: Draft) -> Self {
        Self { kept: (0..draft.before.len() + draft.steps.len()).collect(), draft }
    }

    /// Removes the steps at `places`, which are in order, and returns their texts.
    pub(super) fn remove_steps(&mut self, places: &[usize]) -> Vec<String> {
        let mut texts = Vec::new();
        for &place in places.iter().rev() {
            self.kept.remove(place);
            texts.push(match place.checked_sub(self.draft.before.len()) {
                Some(place) => self.draft.steps.remove(place),
                None => self.draft.before.remove(place),
            });
        }
        texts
    }

    /// `is_gone` takes a step's place in this scenario.
    fn without(&self, is_gone: impl Fn(usize) -> bool) -> Cut {
        let mut rest = self.clone();
        let texts = rest.remove_steps(&Vec::from_iter((0..self.kept.len()).filter(|place| is_gone(*place))));
        let what = match &texts[..] {
            [one] => format!("`{}`", one.split(':').next().unwrap_or(one)),
            several => format!("{} steps", several.len()),
        };
        (format!("without {what}"), rest)
    }

    /// Most failures need one action at most. Each of these keeps none or one, with the expectation just before it, its
    /// waits and the healing after it. It ends with the step at `failed`, and keeps what that takes for granted.
    fn single_actions(&self, failed: Option<usize>, fairness: &Fairness) -> Vec<Cut> {
        let end = failed.unwrap_or(self.kept.len() - 1);
        let role = |place: usize| fairness.role(self.kept[place]);
        let goes_with = |action: usize, place: usize| {
            let follows = (action..end).contains(&place)
                && (matches!(role(place), Role::Heal(_)) || (action + 1..=place).all(|next| role(next) == Role::Wait));
            follows || (place + 1 == action && role(place) == Role::Look)
        };
        let actions = (0..end).filter(|place| !matches!(role(*place), Role::Wait | Role::Heal(_) | Role::Look));
        let only = |action: Option<usize>| {
            let is_needed = |place: usize| place == end || (place < end && fairness.needs(self.kept[place]));
            self.without(|place| !is_needed(place) && action.is_none_or(|action| !goes_with(action, place)))
        };
        [None].into_iter().chain(actions.rev().take(MOST_SINGLE).map(Some)).map(only).collect()
    }

    /// First the boldest cuts, then the steps after the one at `failed`, then long stretches before short ones.
    pub(super) fn fewer_steps(&self, failed: Option<usize>, fairness: &Fairness) -> Vec<Cut> {
        let count = self.kept.len();
        if count < 2 {
            return Vec::new();
        }
        let unreached = failed.map(|failed| failed + 1..count).filter(|rest| !rest.is_empty());
        let sizes = std::iter::successors(Some(count.div_ceil(2)), |size| (*size > 1).then(|| size.div_ceil(2)));
        let aligned = sizes.flat_map(|size| (0..count).step_by(size).map(move |from| from..count.min(from + size)));
        // A fault and its healing may only go together.
        let neighbours = (2..=3).flat_map(|size| (size..=count).map(move |to| to - size..to));
        let stretches = unreached.into_iter().chain(aligned).chain(neighbours);
        let mut cuts = self.single_actions(failed, fairness);
        cuts.extend(stretches.map(|gone| self.without(|place| gone.contains(&place))));
        for (_, rest) in &mut cuts {
            rest.remove_steps(&fairness.ineffective_heals(&rest.kept));
        }
        cuts.retain(|(_, rest)| rest.kept.len() < count && !rest.draft.steps.is_empty() && fairness.allows(&rest.kept));
        cuts
    }

    fn with(&self, what: &str, edit: impl FnOnce(&mut Draft)) -> Cut {
        let mut rest = self.clone();
        edit(&mut rest.draft);
        (what.to_owned(), rest)
    }

    /// `plan` is that of the draft.
    pub(super) fn fewer_clients(&self, plan: &Plan, needs_budgets: bool) -> Vec<Cut> {
        let Some(workload) = plan.scenario.workload.resolve() else { return Vec::new() };
        let no_budgets = self.with("without budgets", |draft| draft.remove("budgets"));
        let none = no_budgets.1.with("without clients", |draft| draft.set("workload", "none"));
        let mut cuts = if needs_budgets { Vec::new() } else { vec![none] };
        cuts.extend((!needs_budgets && !plan.scenario.budgets.is_empty()).then_some(no_budgets));

        cuts.extend(
            workload.watch_for.map(|_| self.with("without `watch-for`", |draft| draft.remove("workload.watch-for"))),
        );

        let counts = [
            ("kv", workload.kv),
            ("kubernetes", workload.kubernetes),
            ("cilium", workload.cilium),
            ("replay", workload.replay),
        ];
        let is_preset = matches!(plan.scenario.workload, quorate_spec::WorkloadChoice::Preset(_));
        for fewer in [0, 1] {
            for (style, _) in counts.into_iter().filter(|(_, count)| *count > fewer) {
                let counts = counts.map(|(other, count)| (other, if other == style { fewer } else { count }));
                // With no client at all, a workload has those of `light`.
                if counts[..3].iter().any(|(_, count)| *count > 0) {
                    cuts.push(self.with(&format!("with `{style}: {fewer}`"), |draft| {
                        if is_preset {
                            draft.remove("workload");
                        }
                        for (path, count) in counts.map(|(style, count)| (format!("workload.{style}"), count)) {
                            if count == 0 { draft.remove(&path) } else { draft.set(&path, &count.to_string()) }
                        }
                    }));
                }
            }
        }
        cuts
    }

    /// `plain_text` is whether the failure could be the same without TLS.
    pub(super) fn plainer_set_up(&self, plan: &Plan, fairness: &Fairness, plain_text: bool) -> Vec<Cut> {
        let etcd = &plan.scenario.etcd;
        let sizes = [1, 3].into_iter().filter(|size| *size < etcd.members && fairness.may_resize());
        let resized = |size: usize| {
            self.with(&format!("with `members: {size}`"), |draft| draft.set("etcd.members", &size.to_string()))
        };
        let extras = [
            ("etcd.tls", etcd.tls != Tls::None && plain_text),
            ("etcd.disk", etcd.disk.is_some()),
            ("etcd.flags", !etcd.flags.is_empty() && etcd.disk.is_none()),
            ("etcd.urls", etcd.urls != Urls::Names),
        ];
        let without = |(path, _): (&str, bool)| self.with(&format!("without `{path}`"), |draft| draft.remove(path));
        sizes.map(resized).chain(extras.into_iter().filter(|(_, has)| *has).map(without)).collect()
    }

    pub(super) fn shorter_waits(&self, plan: &Plan) -> Vec<Cut> {
        let halve = |(index, planned): (usize, &quorate_spec::PlannedStep)| match planned.step {
            Step::Wait(span) if span.0 >= LEAST_HALVED => {
                let step = format!("wait: {}s", span.0.as_secs() / 2);
                Some(self.with(&format!("with `{step}`"), |draft| draft.steps[index].clone_from(&step)))
            }
            _ => None,
        };
        plan.steps.iter().enumerate().filter_map(halve).collect()
    }
}
