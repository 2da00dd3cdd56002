//! Derives smaller scenarios from a given one.
//!
//! A *position* is an index into a candidate's own steps, counting the steps of `before`.

use super::fairness::Fairness;
use quorate_spec::{Draft, Effect, Plan, Step, Tls, Urls, WorkloadChoice};
use std::ops::Range;
use std::time::Duration;

/// A `wait` shorter than this can be removed, but is never halved.
const MIN_WAIT_TO_HALVE: Duration = Duration::from_secs(2);
/// This many actions (steps that change something) before the failure are each tried as the only action. For earlier
/// actions, halving the scenario is quicker.
const MAX_ACTIONS_TRIED_ALONE: usize = 4;

/// The original scenario, or a smaller version of it.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub draft: Draft,
    /// For each position, the index of that step in the original scenario.
    pub(super) kept: Vec<usize>,
}

/// A smaller candidate.
pub(super) struct Reduction {
    /// How the candidate differs, such as `without clients`.
    pub description: String,
    pub candidate: Candidate,
}

impl Candidate {
    pub(super) fn original(draft: Draft) -> Self {
        Self { kept: (0..draft.before.len() + draft.steps.len()).collect(), draft }
    }

    pub fn step_count(&self) -> usize {
        self.kept.len()
    }

    /// Removes the steps at `positions`, which must be in order, and returns their text.
    pub(super) fn remove_steps(&mut self, positions: &[usize]) -> Vec<String> {
        let mut removed = Vec::new();
        for &position in positions.iter().rev() {
            self.kept.remove(position);
            removed.push(match position.checked_sub(self.draft.before.len()) {
                Some(index) => self.draft.steps.remove(index),
                None => self.draft.before.remove(position),
            });
        }
        removed
    }

    /// Returns the candidates with fewer steps that `fairness` allows, roughly with the largest reductions first.
    /// `failed` is the position of the step during which the failure happened.
    pub(super) fn with_fewer_steps(&self, failed: Option<usize>, fairness: &Fairness) -> Vec<Reduction> {
        let count = self.step_count();
        if count < 2 {
            return Vec::new();
        }
        let mut reductions = self.with_single_actions(failed, fairness);
        for range in removable_ranges(count, failed) {
            reductions.push(self.without_steps(|position| range.contains(&position)));
        }
        for Reduction { candidate, .. } in &mut reductions {
            candidate.remove_steps(&fairness.ineffective_heals(&candidate.kept));
        }
        reductions.retain(|Reduction { candidate, .. }| {
            candidate.step_count() < count && !candidate.draft.steps.is_empty() && fairness.allows(&candidate.kept)
        });
        reductions
    }

    /// Returns candidates with no action or only one, because most failures need no more. Each keeps the failed step
    /// and its preconditions. A candidate with an action also keeps the check just before that action, the waits just
    /// after it, and all later heals.
    fn with_single_actions(&self, failed: Option<usize>, fairness: &Fairness) -> Vec<Reduction> {
        let end = failed.unwrap_or(self.step_count() - 1);
        let effect = |position: usize| fairness.effect(self.kept[position]);
        let is_required =
            |position: usize| position == end || (position < end && fairness.must_keep(self.kept[position]));
        let belongs_to = |action: usize, position: usize| {
            if position < action {
                return position + 1 == action && effect(position) == Effect::None;
            }
            let is_action_or_its_wait = (action + 1..=position).all(|next| effect(next) == Effect::Wait);
            position < end && (is_action_or_its_wait || matches!(effect(position), Effect::Heal(_)))
        };
        let is_action = |position: &usize| !matches!(effect(*position), Effect::Wait | Effect::Heal(_) | Effect::None);

        let mut reductions = vec![self.without_steps(|position| !is_required(position))];
        for action in (0..end).filter(is_action).rev().take(MAX_ACTIONS_TRIED_ALONE) {
            reductions.push(self.without_steps(|position| !is_required(position) && !belongs_to(action, position)));
        }
        reductions
    }

    /// Returns candidates with a smaller workload. `plan` is this candidate's plan. With `keep_budgets`, each candidate
    /// keeps its budgets and at least one client, because budgets measure calls.
    pub(super) fn with_fewer_clients(&self, plan: &Plan, keep_budgets: bool) -> Vec<Reduction> {
        let Some(workload) = plan.scenario.workload.resolve() else { return Vec::new() };
        let mut reductions = Vec::new();
        if !keep_budgets {
            let without_budgets = self.edited("without budgets", |draft| draft.remove("budgets"));
            reductions.push(without_budgets.candidate.edited("without clients", |draft| draft.set("workload", "none")));
            if !plan.scenario.budgets.is_empty() {
                reductions.push(without_budgets);
            }
        }
        if workload.watch_for.is_some() {
            reductions.push(self.edited("without `watch-for`", |draft| draft.remove("workload.watch-for")));
        }

        let counts = [
            ("kv", workload.kv),
            ("kubernetes", workload.kubernetes),
            ("cilium", workload.cilium),
            ("api", workload.api),
            ("replay", workload.replay),
            ("watch-ahead", workload.watch_ahead),
        ];
        let is_preset = matches!(plan.scenario.workload, WorkloadChoice::Preset(_));
        for lower in [0, 1] {
            for (reduced_key, _) in counts.into_iter().filter(|(_, count)| *count > lower) {
                let new_counts = counts.map(|(key, count)| (key, if key == reduced_key { lower } else { count }));
                // Skip a workload that names no client, because it would get the clients of the preset `light`.
                if new_counts.iter().all(|&(key, count)| matches!(key, "replay" | "watch-ahead") || count == 0) {
                    continue;
                }
                reductions.push(self.edited(&format!("with `{reduced_key}: {lower}`"), |draft| {
                    if is_preset {
                        draft.remove("workload");
                    }
                    for (key, count) in new_counts {
                        let path = format!("workload.{key}");
                        if count == 0 { draft.remove(&path) } else { draft.set(&path, &count.to_string()) }
                    }
                }));
            }
        }
        reductions
    }

    /// Returns candidates with fewer members, or with one setting of `etcd` removed.
    pub(super) fn with_simpler_set_up(&self, plan: &Plan, fairness: &Fairness, keep_tls: bool) -> Vec<Reduction> {
        let etcd = &plan.scenario.etcd;
        let mut reductions = Vec::new();
        for size in [1, 3].into_iter().filter(|size| *size < etcd.members && fairness.may_remove_members()) {
            let description = format!("with `members: {size}`");
            reductions.push(self.edited(&description, |draft| draft.set("etcd.members", &size.to_string())));
        }
        let settings = [
            ("etcd.tls", etcd.tls != Tls::None && !keep_tls),
            ("etcd.disk", etcd.disk.is_some()),
            ("etcd.flags", !etcd.flags.is_empty() && etcd.disk.is_none()),
            ("etcd.cpu", etcd.cpu.is_some()),
            ("etcd.memory", etcd.memory.is_some()),
            ("etcd.urls", etcd.urls != Urls::Names),
        ];
        for (path, _) in settings.into_iter().filter(|(_, is_removable)| *is_removable) {
            reductions.push(self.edited(&format!("without `{path}`"), |draft| draft.remove(path)));
        }
        reductions
    }

    pub(super) fn with_shorter_waits(&self, plan: &Plan) -> Vec<Reduction> {
        let mut reductions = Vec::new();
        for (index, planned) in plan.steps.iter().enumerate() {
            if let Step::Wait(span) = planned.step
                && span.0 >= MIN_WAIT_TO_HALVE
            {
                let step = format!("wait: {}s", span.0.as_secs() / 2);
                reductions.push(self.edited(&format!("with `{step}`"), |draft| draft.steps[index].clone_from(&step)));
            }
        }
        reductions
    }

    fn without_steps(&self, is_removed: impl Fn(usize) -> bool) -> Reduction {
        let positions = Vec::from_iter((0..self.step_count()).filter(|position| is_removed(*position)));
        let mut candidate = self.clone();
        let description = match &candidate.remove_steps(&positions)[..] {
            [step] => format!("without `{}`", step.split(':').next().unwrap_or(step)),
            steps => format!("without {} steps", steps.len()),
        };
        Reduction { description, candidate }
    }

    fn edited(&self, description: &str, edit: impl FnOnce(&mut Draft)) -> Reduction {
        let mut candidate = self.clone();
        edit(&mut candidate.draft);
        Reduction { description: description.to_owned(), candidate }
    }
}

/// Returns the ranges of positions to try removing: the steps after the failure, then halves, quarters and so on down
/// to single steps, and then every two or three adjacent steps.
fn removable_ranges(count: usize, failed: Option<usize>) -> Vec<Range<usize>> {
    let mut ranges = Vec::from_iter(failed.map(|failed| failed + 1..count).filter(|range| !range.is_empty()));
    let mut size = count;
    while size > 1 {
        size = size.div_ceil(2);
        ranges.extend((0..count).step_by(size).map(|from| from..count.min(from + size)));
    }
    // Some steps, such as a fault and its heal, can only be removed together.
    for size in 2..=3 {
        ranges.extend((size..=count).map(|to| to - size..to));
    }
    ranges
}
