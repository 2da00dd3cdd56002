//! Key-value clients, which contend for a few keys.

use super::caller::{Caller, get, keys_read};
use quorate_judge::history::{Compare, Op, Request, Text};
use rand::Rng;
use std::collections::HashMap;

const KEYS: u32 = 12;

fn key(index: u32) -> Text {
    format!("/quorate/kv/{index:02}").into()
}

pub(super) async fn run(mut caller: Caller, serializable: bool) {
    // The revision at which this client last saw each key.
    let mut seen: HashMap<Text, i64> = HashMap::new();
    while caller.next_turn().await {
        let index = caller.random.random_range(0..KEYS);
        let (this, other, end) =
            (key(index), key((index + caller.random.random_range(1..KEYS)) % KEYS), Some(key(index + 4)));
        let unchanged = Compare { key: this.clone(), mod_revision: seen.get(&this).copied().unwrap_or(0) };
        // Serializable clients mostly read: a write through a cut-off member would hold them up for its time limit.
        let choice =
            if serializable && caller.random.random_bool(0.9) { 0 } else { caller.random.random_range(0..100) };
        let request = match choice {
            0..25 => Request::Op(Op::Range { key: this, end: None, limit: 0, serializable }),
            25..40 => Request::Op(Op::Range { key: this, end, limit: caller.random.random_range(0..3), serializable }),
            40..65 => Request::Op(caller.put(this, 0)),
            65..72 => Request::Op(Op::Delete { key: this, end: None }),
            72..75 => Request::Op(Op::Delete { key: this, end }),
            75..90 => Request::txn(vec![unchanged], vec![caller.put(this.clone(), 0)], vec![get(&this)]),
            _ => Request::txn(Vec::new(), vec![get(&this), caller.put(this, 0), caller.put(other, 0)], Vec::new()),
        };
        if let Some(reply) = caller.call(request).await {
            seen.extend(keys_read(&reply).map(|kv| (kv.key.clone(), kv.mod_revision)));
        }
    }
}
