//! Key-value clients, which contend for a few keys.

use super::client::Client;
use super::ops::{NO_LEASE, get, keys_read};
use quorate_judge::history::{Compare, Op, Request, Text};
use rand::Rng;
use std::collections::HashMap;

const KEYS: u32 = 12;
/// How many keys a range read or a range delete covers.
const RANGE_LENGTH: u32 = 4;

fn key_at(index: u32) -> Text {
    format!("/quorate/kv/{index:02}").into()
}

/// With `serializable`, the client's plain reads are serializable.
pub(super) async fn run(mut client: Client, serializable: bool) {
    // The `mod_revision` that this client last saw of each key.
    let mut known: HashMap<Text, i64> = HashMap::new();
    while client.wait_for_next_call().await {
        let request = random_request(&mut client, &known, serializable);
        if let Some(reply) = client.call(request).await {
            known.extend(keys_read(&reply).map(|kv| (kv.key.clone(), kv.mod_revision)));
        }
    }
}

fn random_request(client: &mut Client, known: &HashMap<Text, i64>, serializable: bool) -> Request {
    let index = client.random.random_range(0..KEYS);
    let other_index = (index + client.random.random_range(1..KEYS)) % KEYS;
    let key = key_at(index);
    let end = Some(key_at(index + RANGE_LENGTH));
    // Serializable clients mostly read, because a write through a partitioned member blocks the client until it times
    // out.
    let must_read = serializable && client.random.random_bool(0.9);
    let percentile = if must_read { 0 } else { client.random.random_range(0..100) };
    match percentile {
        0..25 => Request::Op(Op::Range { key, end: None, limit: 0, serializable }),
        25..40 => Request::Op(Op::Range { key, end, limit: client.random.random_range(0..3), serializable }),
        40..65 => Request::Op(client.unique_put(key, NO_LEASE)),
        65..72 => Request::Op(Op::Delete { key, end: None }),
        72..75 => Request::Op(Op::Delete { key, end }),
        75..90 => {
            let is_unchanged = Compare { key: key.clone(), mod_revision: known.get(&key).copied().unwrap_or(0) };
            let put = client.unique_put(key.clone(), NO_LEASE);
            Request::txn(vec![is_unchanged], vec![put], vec![get(&key)])
        }
        _ => {
            let read = get(&key);
            let put = client.unique_put(key, NO_LEASE);
            let other_put = client.unique_put(key_at(other_index), NO_LEASE);
            Request::txn(Vec::new(), vec![read, put, other_put], Vec::new())
        }
    }
}
