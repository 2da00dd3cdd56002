//! Long histories of a simulated, correct etcd pass, and a single wrong reply in one of them is found.

use crate::corruption::corrupt;
use crate::simulator::{Config, Mix, simulate};
use quorate_judge::history::*;
use quorate_judge::{Verdict, judge};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn config(seed: u64) -> Config {
    let mut random = ChaCha8Rng::seed_from_u64(!seed);
    Config {
        seed,
        clients: random.random_range(1..17),
        calls: 900,
        keys: random.random_range(2..12),
        mix: [Mix::Transactions, Mix::Leases, Mix::Leases][random.random_range(0..3)],
        unknown: [0.0, 0.02, 0.1][random.random_range(0..3)],
        foreign: [0.0, 0.2][random.random_range(0..2)],
        latency: 100_000,
        watches: random.random_range(0..4),
        restore: seed.is_multiple_of(4),
    }
}

/// Asserts that no history fails, and returns the seeds on which the search gave up.
fn undecided(seeds: std::ops::Range<u64>) -> Vec<u64> {
    let gave_up = |seed: &u64| {
        let judgement = judge(&simulate(config(*seed)));
        let gave_up = judgement.verdict == Verdict::Inconclusive
            && judgement.checks.iter().any(|check| check.summary.starts_with("too many unknown writes"));
        assert!(gave_up || judgement.verdict == Verdict::Pass, "seed {seed}: {judgement:#?}");
        gave_up
    };
    seeds.filter(gave_up).collect()
}

#[test]
fn a_correct_etcd_passes() {
    assert_eq!(undecided(0..100), [0; 0]);
}

#[test]
#[ignore = "slow; run with --release"]
fn a_correct_etcd_never_fails_in_five_thousand_histories_and_is_undecided_once_at_most() {
    let undecided = undecided(0..5_000);
    assert!(undecided.len() <= 1, "{undecided:?}");
}

#[test]
fn a_correct_etcd_passes_when_a_third_of_calls_time_out() {
    for seed in 0..20 {
        let judgement = judge(&simulate(Config { unknown: 0.33, calls: 400, ..config(seed) }));
        assert_eq!(judgement.verdict, Verdict::Pass, "seed {seed}: {:?}", judgement.reason);
    }
}

#[test]
fn no_prefix_of_a_correct_history_passes_or_fails() {
    for seed in 0..40 {
        let mut history = simulate(config(seed));
        history.records.truncate(history.records.len() * (seed as usize + 1) / 42);
        let judgement = judge(&history);
        assert_eq!(judgement.verdict, Verdict::Inconclusive, "seed {seed}: {:?}", judgement.reason);
        assert!(judgement.reason.unwrap().contains("cut short"));
    }
}

#[test]
fn a_dropped_watch_event_fails_the_watch_check_alone() {
    for seed in 0..30 {
        let mut history =
            simulate(Config { watches: 3, restore: false, unknown: 0.0, mix: Mix::Transactions, ..config(seed) });
        let long = history.records.iter_mut().filter_map(|record| match &mut record.event {
            Event::WatchReply { reply: WatchReply::Events(events), .. } if events.len() > 1 => Some(events),
            _ => None,
        });
        let events = long.into_iter().nth(seed as usize).unwrap();
        *events = events[1..].to_vec().into();
        let checks = judge(&history).checks;
        let failed: Vec<_> = checks.iter().filter(|check| check.verdict != Verdict::Pass).collect();
        assert!(
            matches!(failed[..], [only] if only.name == "watches" && only.verdict == Verdict::Fail),
            "seed {seed}: {failed:?}"
        );
    }
}

#[test]
fn a_read_of_an_overwritten_value_fails_among_unknown_writes() {
    for seed in 0..30 {
        let mut history = simulate(Config { restore: false, ..config(seed) });
        let reads = history.records.iter_mut().filter_map(|record| match &mut record.event {
            Event::Return { outcome: Outcome::Ok(reply), .. } => match reply.results.first_mut() {
                Some(OpResult::Range { kvs, .. }) => kvs.first_mut().filter(|kv| kv.key == "/quorate/kv/0000"),
                _ => None,
            },
            _ => None,
        });
        let mut reads: Vec<_> = reads.collect();
        reads.sort_by_key(|kv| kv.mod_revision);
        let old = reads[0].clone();
        **reads.last_mut().unwrap() = old;
        let judgement = judge(&history);
        let check = judgement.checks.iter().find(|check| check.name == "linearizability").unwrap();
        assert_eq!(check.verdict, Verdict::Fail, "seed {seed}: {check:?}");
    }
}

#[test]
fn records_in_any_disorder_are_judged_without_a_panic() {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let mut rejected = 0;
    for seed in 0..100 {
        let mut history = simulate(Config { calls: 60, ..config(seed) });
        (0..3).for_each(|_| corrupt(&mut history, &mut random));
        let stray = history.records.choose(&mut random).unwrap().clone();
        let place = random.random_range(0..history.records.len());
        let at = random.random_range(0..5_000_000);
        history.records[place] = Record { at, ..stray };
        rejected += usize::from(judge(&history).verdict != Verdict::Pass);
    }
    assert!(rejected > 90, "only {rejected} were rejected");
}
