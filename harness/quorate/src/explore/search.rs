//! Chooses the next schedule, based on what earlier schedules tried and found.

use super::generator::generate;
use super::promises::{PROGRESS, REVISIONS_IN_TXN, WATCH_AHEAD};
use super::schedule::{Feature, Schedule};
use super::{SearchSpace, states};
use quorate_judge::FailureCode;
use quorate_judge::history::{Event, History, StepOutcome};
use quorate_report::Explored;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::collections::{BTreeSet, HashMap};

/// Each schedule that runs is the best of this many random candidates.
const CANDIDATES: usize = 200;
/// After this many schedules, the weight of an untried feature is squared, so that slow faults get their turn too.
const BOOST_UNTRIED_AFTER: u32 = 20;
/// The factor by which a feature's value is multiplied if its latest run reached a new cluster state.
const NEW_STATE_BONUS: f64 = 1.5;

#[derive(Clone, Copy, Default)]
struct FeatureHistory {
    runs: u32,
    /// True if the feature's latest run reached a new state.
    found_new_state: bool,
}

pub(crate) struct Search {
    space: SearchSpace,
    seed: u64,
    features: HashMap<String, FeatureHistory>,
    seen_states: BTreeSet<String>,
    /// The promises and moments that have failed. They are not tried again, because a failure hides the steps after it.
    avoided: Vec<&'static str>,
    schedules_chosen: u32,
}

impl Search {
    pub fn new(space: SearchSpace, seed: u64) -> Self {
        Self {
            space,
            seed,
            features: HashMap::new(),
            seen_states: BTreeSet::new(),
            avoided: Vec::new(),
            schedules_chosen: 0,
        }
    }

    /// Returns the schedule with this number. The seed and the number decide the candidates, and the results so far
    /// decide which candidate is best.
    pub fn choose(&mut self, number: u32) -> Schedule {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(number.into());
        let candidates = (0..CANDIDATES).map(|_| generate(&self.space, &self.avoided, &mut random));
        let schedule = candidates.max_by(|a, b| self.score(a).total_cmp(&self.score(b))).expect("there are candidates");
        for feature in &schedule.features {
            self.history_of(feature).runs += 1;
        }
        self.schedules_chosen += 1;
        schedule
    }

    /// Records the result of a schedule that ended `seconds` after the search began, and returns what it covered.
    pub fn learn(&mut self, schedule: &Schedule, history: &History, seconds: f64) -> Explored {
        let states = states::seen_in(history);
        let found_new_state = !states.is_subset(&self.seen_states);
        self.seen_states.extend(states.iter().cloned());
        for feature in &schedule.features {
            self.history_of(feature).found_new_state = found_new_state;
        }
        let mut completed = 0;
        let mut a_step_failed = false;
        for record in &history.records {
            match record.event {
                Event::StepEnded { step, outcome: StepOutcome::Done } => completed = completed.max(step),
                Event::StepEnded { outcome: StepOutcome::Failed { .. }, .. } => a_step_failed = true,
                _ => {}
            }
        }
        self.record_end(schedule, completed, a_step_failed);
        Explored { after: seconds, covered: schedule.covered(completed), states }
    }

    /// Keeps later schedules from triggering this failure again, if a change to the workload can prevent it.
    pub fn avoid(&mut self, failure: FailureCode) {
        if failure.is_about_progress_notifications() {
            self.avoided.push(PROGRESS);
        }
        if failure == FailureCode::WatchBeganEarly {
            self.avoided.push(WATCH_AHEAD);
        }
        if matches!(failure, FailureCode::WrongReply | FailureCode::HashMismatch | FailureCode::DuplicateRevision) {
            self.avoided.push(REVISIONS_IN_TXN);
        }
    }

    /// Returns the value of the schedule's features, discounted by the schedule's duration. The time spent waiting with
    /// faults open is not counted, or the search would never choose a long fault.
    fn score(&self, schedule: &Schedule) -> f64 {
        let value: f64 = schedule.features.iter().map(|feature| self.value_of(feature)).sum();
        value / ((schedule.seconds - schedule.hold_seconds) as f64).sqrt()
    }

    fn value_of(&self, feature: &Feature) -> f64 {
        let FeatureHistory { runs, found_new_state } = self.features.get(&feature.name).copied().unwrap_or_default();
        let is_overdue = runs == 0 && self.schedules_chosen >= BOOST_UNTRIED_AFTER;
        let weight = if is_overdue { feature.weight * feature.weight } else { feature.weight };
        let bonus = if found_new_state { NEW_STATE_BONUS } else { 1.0 };
        weight * bonus / f64::from(runs + 1).powi(2)
    }

    /// Lowers the run count of each feature that the schedule did not reach, because `choose` counted it in advance.
    /// Also notes the promise or the moment that failed, if any.
    fn record_end(&mut self, schedule: &Schedule, completed: usize, a_step_failed: bool) {
        for feature in schedule.unreached_features(completed) {
            self.history_of(feature).runs -= 1;
        }
        if a_step_failed {
            self.avoided.extend(schedule.promise_of_next_step(completed));
            self.avoided.extend(schedule.moment_of_next_step(completed));
        }
    }

    fn history_of(&mut self, feature: &Feature) -> &mut FeatureHistory {
        self.features.entry(feature.name.clone()).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_report::Coverage;
    use quorate_spec::{Loader, Source};

    fn search(seed: u64) -> Search {
        let loader = Loader { target: Some("reference".to_owned()), ..crate::scenarios::loader() };
        let plans = loader.load_text(&Source::command_line(), "{name: any, lab: kind}").unwrap();
        Search::new(SearchSpace::of(&plans[0]), seed)
    }

    #[test]
    fn every_fault_and_moment_is_tried_within_25_schedules() {
        for seed in 1..=3 {
            let mut search = search(seed);
            let each = (1..=25).map(|number| search.choose(number).covered(usize::MAX));
            let covered = each.reduce(Coverage::union).unwrap();
            let possible = search.space.full_coverage();
            assert_eq!(covered.faults, possible.faults);
            assert_eq!(covered.moments, possible.moments);
        }
    }

    #[test]
    fn watches_stop_requesting_progress_once_a_progress_notification_was_wrong() {
        for (failure, stops) in [(FailureCode::WatchWentBack, false), (FailureCode::ProgressOvertookEvent, true)] {
            let mut search = search(1);
            search.avoid(failure);
            assert_eq!((1..=5).any(|number| search.choose(number).to_yaml("any").contains("progress: false")), stops);
        }
    }

    #[test]
    fn no_watcher_starts_ahead_with_a_target_or_once_a_watch_has_begun_early() {
        let starts_ahead =
            |search: &mut Search| (1..=15).any(|number| search.choose(number).to_yaml("any").contains("watch-ahead"));
        assert!(!starts_ahead(&mut search(1)));
        let plans =
            crate::scenarios::loader().load_text(&Source::command_line(), "{name: any, lab: containers}").unwrap();
        for (failure, goes_on) in [(FailureCode::WatchWentBack, true), (FailureCode::WatchBeganEarly, false)] {
            let mut search = Search::new(SearchSpace::of(&plans[0]), 1);
            search.avoid(failure);
            assert_eq!(starts_ahead(&mut search), goes_on);
        }
    }

    #[test]
    fn a_moment_that_fails_to_start_is_not_tried_again() {
        let mut search = search(1);
        let mut schedules = (1..).map(|number| search.choose(number));
        let schedule = schedules.find(|schedule| schedule.moment.is_some_and(|(_, steps)| steps > 0)).unwrap();
        let (name, _) = schedule.moment.unwrap();
        search.record_end(&schedule, schedule.before.len(), true);
        assert!((100..130).all(|number| search.choose(number).moment.unwrap().0 != name));
    }

    #[test]
    fn a_broken_promise_is_not_tried_again_but_the_promises_after_it_are() {
        let mut search = search(1);
        let first = search.choose(1);
        let promises = Vec::from_iter((0..30).filter_map(|steps| Some((steps, first.promise_of_next_step(steps)?))));
        let (completed, broken) = promises[0];
        let (_, unreached) = promises[promises.len() - 1];
        search.record_end(&first, completed, true);
        assert_eq!(search.features[broken].runs, 1);
        assert_eq!(search.features[unreached].runs, 0);
        (2..=12).for_each(|number| _ = search.choose(number));
        assert_eq!(search.features[broken].runs, 1);
        assert!(search.features[unreached].runs > 0);
    }
}
