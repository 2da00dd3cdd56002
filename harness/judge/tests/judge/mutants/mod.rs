//! Takes histories that were recorded from a real etcd, makes each illegal in one way, and requires that none passes.
//!
//! A mutator must pick only targets where its change is certain to be illegal. For example, a key that is missing from
//! a read is legal if a delete of unknown outcome could have removed it.

mod calls;
mod format;
mod headers;
mod key_leases;
mod leases;
mod members;
mod mutant;
mod reads;
mod recording;
mod watches;

use mutant::Mutant;
use quorate_judge::{Judgement, Verdict, judge};
use recording::Recording;
use std::sync::LazyLock;

/// The histories in `tests/recorded`. They are as Quorate wrote them, without the log lines that no check reads.
static RECORDINGS: LazyLock<Vec<Recording>> = LazyLock::new(Recording::read_all);

/// What the judge must say of a mutant.
#[derive(Clone, Copy, Debug)]
enum Expected {
    /// This check fails.
    Failure(&'static str),
    /// The run is inconclusive, and etcd is not blamed.
    Malformed,
    /// Evidence is missing, which is a failure or inconclusive.
    NoPass,
}

impl Expected {
    fn is_met_by(self, judgement: &Judgement) -> bool {
        match self {
            Expected::Failure(check) => {
                judgement.verdict == Verdict::Fail && crate::script::failed(judgement).contains(&check)
            }
            Expected::Malformed => {
                judgement.verdict == Verdict::Inconclusive
                    && judgement.reason.as_ref().is_some_and(|reason| reason.contains("malformed"))
            }
            Expected::NoPass => matches!(judgement.verdict, Verdict::Fail | Verdict::Inconclusive),
        }
    }
}

/// Runs mutators, and gathers every problem so that one run of a test shows them all.
struct MutantRunner {
    seeds: u64,
    judged: usize,
    problems: Vec<String>,
}

impl MutantRunner {
    /// Applies `mutate` to each recording, and judges the result. `mutate` returns `None` if the recording has nothing
    /// that it could change.
    fn add(&mut self, name: &str, expected: Expected, mutate: impl Fn(&mut Mutant) -> Option<()>) {
        let judged_before = self.judged;
        for recording in RECORDINGS.iter() {
            for seed in 0..self.seeds {
                let mut mutant = Mutant::new(recording, name, seed);
                if mutate(&mut mutant).is_none() {
                    continue;
                }
                self.judged += 1;
                let judgement = judge(&mutant.history);
                if !expected.is_met_by(&judgement) {
                    let Judgement { verdict, reason, .. } = judgement;
                    let place = format!("{}, seed {seed}, {}", recording.name, mutant.picked.join(", "));
                    self.problems.push(format!("{name} ({place}): expected {expected:?}, got {verdict:?} {reason:?}"));
                }
            }
        }
        if self.judged == judged_before {
            self.problems.push(format!("{name}: it applies to no recording"));
        }
    }
}

fn require_caught(seeds: u64, mutators: fn(&mut MutantRunner)) {
    let mut runner = MutantRunner { seeds, judged: 0, problems: Vec::new() };
    mutators(&mut runner);
    println!("{} mutants were judged", runner.judged);
    assert!(runner.problems.is_empty(), "\n{}", runner.problems.join("\n"));
}

#[test]
fn every_recording_passes_as_it_is() {
    assert!(!RECORDINGS.is_empty());
    for recording in RECORDINGS.iter() {
        let judgement = judge(&recording.history);
        assert_eq!(judgement.verdict, Verdict::Pass, "{}: {:?}", recording.name, judgement.reason);
    }
}

#[test]
fn no_wrong_read_passes() {
    require_caught(1, reads::mutate);
}

#[test]
fn no_wrong_write_or_compaction_passes() {
    require_caught(1, calls::mutate);
}

#[test]
fn no_wrong_header_passes() {
    require_caught(1, headers::mutate);
}

#[test]
fn no_wrong_watch_passes() {
    require_caught(1, watches::mutate);
}

#[test]
fn no_wrong_lease_passes() {
    require_caught(1, leases::mutate);
}

#[test]
fn no_key_with_a_wrong_lease_passes() {
    require_caught(1, key_leases::mutate);
}

#[test]
fn no_wrong_hash_status_or_log_passes() {
    require_caught(1, members::mutate);
}

#[test]
fn no_malformed_or_incomplete_history_passes() {
    require_caught(1, format::mutate);
}

#[test]
#[ignore = "slow; run with --release"]
fn no_mutant_passes_with_twenty_seeds() {
    require_caught(20, |runner| {
        let groups = [reads::mutate, calls::mutate, headers::mutate, watches::mutate, leases::mutate, members::mutate];
        groups
            .into_iter()
            .chain([format::mutate as fn(&mut MutantRunner), key_leases::mutate])
            .for_each(|mutate| mutate(runner));
    });
}
