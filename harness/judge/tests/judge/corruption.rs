//! Makes small random changes to a history's replies.

use quorate_judge::history::*;
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

/// Changes one call's outcome or timing. The result may happen to be linearizable still.
pub fn corrupt(history: &mut History, random: &mut ChaCha8Rng) {
    let mut seen = Vec::new();
    let mut returns = Vec::new();
    for (index, record) in history.records.iter().enumerate() {
        let Event::Return { call, outcome } = &record.event else { continue };
        returns.push((index, *call));
        let Outcome::Ok(reply) = outcome else { continue };
        for result in reply.results.iter() {
            if let OpResult::Range { kvs, .. } = result {
                seen.extend(kvs.iter().cloned());
            }
        }
    }
    let &(index, id) = returns.choose(random).unwrap();
    let invoke =
        history.records.iter().position(|record| matches!(record.event, Event::Invoke { call, .. } if call == id));
    let (earlier, later) = history.records.split_at_mut(index);
    let invoke = &mut earlier[invoke.unwrap()];
    let Record { at, event: Event::Return { outcome, .. } } = &mut later[0] else { unreachable!() };
    let nudge = *[-2, -1, 1, 2].choose(random).unwrap();
    match (random.random_range(0..12), &mut *outcome) {
        (0, _) | (_, Outcome::Unknown { .. }) => *outcome = Outcome::NotSent { error: "a lie".to_owned() },
        (1, _) | (_, Outcome::NotSent { .. }) => *outcome = Outcome::Unknown { error: "a lie".to_owned() },
        (2, _) => *at = invoke.at,
        (3, _) => invoke.at = *at,
        (4, Outcome::Ok(reply)) => reply.revision += nudge,
        (5, _) if let Event::Invoke { request: Request::Txn(txn), .. } = &mut invoke.event => {
            txn.when[0].mod_revision = if nudge == 2 { 0 } else { (txn.when[0].mod_revision + nudge).max(0) };
        }
        (_, Outcome::Ok(reply)) => match reply.results.last_mut() {
            Some(OpResult::Delete { deleted }) => *deleted = (*deleted + nudge.signum()).max(0),
            Some(OpResult::Range { kvs, more }) => {
                let mut changed = kvs.to_vec();
                corrupt_range(&mut changed, more, &seen, random);
                *kvs = changed.into();
            }
            Some(OpResult::Put) | None => reply.revision += nudge,
        },
    }
}

fn corrupt_range(kvs: &mut Vec<KeyValue>, more: &mut bool, seen: &[KeyValue], random: &mut ChaCha8Rng) {
    let place = random.random_range(0..kvs.len().max(1));
    match (random.random_range(0..6), seen.choose(random)) {
        (0, _) => *more = !*more,
        (1 | 2, _) if !kvs.is_empty() => drop(kvs.remove(place)),
        (3, _) if !kvs.is_empty() => kvs[place].mod_revision += 1,
        (_, Some(other)) => {
            kvs.retain(|kv| kv.key != other.key);
            kvs.insert(kvs.partition_point(|kv| kv.key < other.key), other.clone());
        }
        (_, None) => *more = !*more,
    }
}
