//! The search for failures that nobody wrote down: which schedule comes next.

mod ground;
mod schedule;
mod states;
mod vocabulary;

pub(crate) use ground::Ground;
pub(crate) use schedule::Schedule;

use quorate_judge::history::{Event, History, StepOutcome};
use quorate_report::Explored;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::collections::{BTreeSet, HashMap};

/// What is owed once all is healed.
const RECOVERY: &str = "expect: {recovered: true, same-cluster: true, same-data: true, within: {within}}";
/// Each schedule is the most promising of this many.
const DRAWN: usize = 8;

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
}

impl Search {
    pub fn new(ground: Ground, seed: u64) -> Self {
        Self { ground, seed, traits: HashMap::new(), states: BTreeSet::new() }
    }

    /// New traits count most, and then those that have led to new states. A long schedule needs more of them.
    fn promise(&self, schedule: &Schedule) -> f64 {
        let worth = |name: &String| {
            let Record { runs, fruitful } = self.traits.get(name).copied().unwrap_or_default();
            (if fruitful { 1.5 } else { 1.0 }) / f64::from(runs + 1).powi(2)
        };
        schedule.traits.iter().map(worth).sum::<f64>() / (schedule.seconds as f64).sqrt()
    }

    /// The seed and the number decide what is drawn, and what has been seen so far decides among that.
    pub fn choose(&mut self, number: u32) -> Schedule {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(number.into());
        let drawn = (0..DRAWN).map(|_| Schedule::draw(&self.ground, &mut random));
        let schedule = drawn.max_by(|a, b| self.promise(a).total_cmp(&self.promise(b))).expect("some are drawn");
        schedule.traits.iter().for_each(|name| self.traits.entry(name.clone()).or_default().runs += 1);
        schedule
    }

    /// Takes in what a schedule has shown, `after` so many seconds of the search.
    pub fn learn(&mut self, schedule: &Schedule, history: &History, after: f64) -> Explored {
        let states = states::of(history);
        let fruitful = !states.is_subset(&self.states);
        self.states.extend(states.iter().cloned());
        schedule.traits.iter().for_each(|name| self.traits.entry(name.clone()).or_default().fruitful = fruitful);
        let done = history.records.iter().filter_map(|record| match record.event {
            Event::StepEnded { step, outcome: StepOutcome::Done } => Some(step),
            _ => None,
        });
        Explored { after, covered: schedule.covered(done.max().unwrap_or(0)), states }
    }
}
