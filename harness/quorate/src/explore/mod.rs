//! The search for failures that nobody wrote down: which schedule comes next.

mod ground;
mod schedule;
mod states;
mod vocabulary;

pub(crate) use ground::Ground;
pub(crate) use schedule::Schedule;

use quorate_judge::history::{Event, History, StepOutcome};
use quorate_report::{Explored, Symptom};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use schedule::Trait;
use std::collections::{BTreeSet, HashMap};

/// What is owed once all is healed.
const RECOVERY: &str = "expect: {recovered: true, same-cluster: true, same-data: true, within: {within}}";
/// Each schedule is the most promising of this many.
const DRAWN: usize = 200;
/// After so many schedules, a weighty trait that is still untried goes first, however long it takes.
const PATIENCE: u32 = 20;

/// What has come of a trait so far.
#[derive(Clone, Copy, Default)]
struct Record {
    runs: u32,
    /// Whether its latest run reached a new state.
    fruitful: bool,
}

pub(crate) struct Search {
    ground: Ground,
    seed: u64,
    traits: HashMap<String, Record>,
    states: BTreeSet<String>,
    /// The promises that have failed. To try one again would only hide what comes after it.
    broken: Vec<&'static str>,
    chosen: u32,
}

impl Search {
    pub fn new(ground: Ground, seed: u64) -> Self {
        Self { ground, seed, traits: HashMap::new(), states: BTreeSet::new(), broken: Vec::new(), chosen: 0 }
    }

    /// New traits count most, and then those that have led to new states. A long schedule needs more of them,
    /// but its holds are free, or else none would be long.
    fn promise(&self, schedule: &Schedule) -> f64 {
        let worth = |Trait { name, weight, .. }: &Trait| {
            let Record { runs, fruitful } = self.traits.get(name).copied().unwrap_or_default();
            let weight = if runs == 0 && self.chosen >= PATIENCE { weight * weight } else { *weight };
            weight * (if fruitful { 1.5 } else { 1.0 }) / f64::from(runs + 1).powi(2)
        };
        schedule.traits.iter().map(worth).sum::<f64>() / ((schedule.seconds - schedule.held) as f64).sqrt()
    }

    /// The seed and the number decide what is drawn, and what has been seen so far decides among that.
    pub fn choose(&mut self, number: u32) -> Schedule {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(number.into());
        let drawn = (0..DRAWN).map(|_| Schedule::draw(&self.ground, &self.broken, &mut random));
        let schedule = drawn.max_by(|a, b| self.promise(a).total_cmp(&self.promise(b))).expect("some are drawn");
        schedule.traits.iter().for_each(|one| self.record(one).runs += 1);
        self.chosen += 1;
        schedule
    }

    /// Takes in what a schedule has shown, `after` so many seconds of the search.
    pub fn learn(&mut self, schedule: &Schedule, history: &History, after: f64) -> Explored {
        let states = states::of(history);
        let fruitful = !states.is_subset(&self.states);
        self.states.extend(states.iter().cloned());
        schedule.traits.iter().for_each(|one| self.record(one).fruitful = fruitful);
        let done = history.records.iter().filter_map(|record| match record.event {
            Event::StepEnded { step, outcome: StepOutcome::Done } => Some(step),
            _ => None,
        });
        let done = done.max().unwrap_or(0);
        let failed = |event: &Event| matches!(event, Event::StepEnded { outcome: StepOutcome::Failed { .. }, .. });
        self.ended(schedule, done, history.records.iter().any(|record| failed(&record.event)));
        Explored { after, covered: schedule.covered(done), states }
    }

    /// Later schedules keep clear of a finding, where clients need only stop asking.
    pub fn avoid(&mut self, finding: &Symptom) {
        let is_of_progress = finding.gist.as_ref().is_some_and(|gist| gist.contains("progress notification"));
        self.broken.extend(is_of_progress.then_some(schedule::PROGRESS));
    }

    /// What a failure kept a schedule from is still to be tried.
    fn ended(&mut self, schedule: &Schedule, done: usize, failed: bool) {
        schedule.unreached(done).for_each(|one| self.record(one).runs -= 1);
        self.broken.extend(schedule.promise_after(done).filter(|_| failed));
    }

    fn record(&mut self, one: &Trait) -> &mut Record {
        self.traits.entry(one.name.clone()).or_default()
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
        Search::new(Ground::of(&plans[0]), seed)
    }

    #[test]
    fn every_fault_and_moment_is_tried_within_25_schedules() {
        for seed in 1..=3 {
            let mut search = search(seed);
            let all = (1..=25).map(|number| search.choose(number).covered(usize::MAX)).reduce(Coverage::union).unwrap();
            let space = search.ground.space();
            assert_eq!((all.faults, all.moments), (space.faults, space.moments));
        }
    }

    #[test]
    fn watches_stop_asking_for_progress_once_that_has_failed() {
        for (gist, stops) in [("a watch went back in time", false), ("a progress notification overtook an event", true)]
        {
            let mut search = search(1);
            search.avoid(&Symptom { check: "watches".to_owned(), gist: Some(gist.to_owned()), cause: None });
            assert_eq!((1..=5).any(|number| search.choose(number).text("any").contains("progress: false")), stops);
        }
    }

    #[test]
    fn a_broken_promise_is_not_tried_again_and_what_it_hid_is() {
        let mut search = search(1);
        let first = search.choose(1);
        let promises = Vec::from_iter((0..30).filter_map(|done| Some((done, first.promise_after(done)?))));
        let ((done, broken), (_, hidden)) = (promises[0], promises[promises.len() - 1]);
        search.ended(&first, done, true);
        assert_eq!((search.traits[broken].runs, search.traits[hidden].runs), (1, 0));
        (2..=12).for_each(|number| _ = search.choose(number));
        assert_eq!(search.traits[broken].runs, 1);
        assert!(search.traits[hidden].runs > 0);
    }
}
