//! Clients that write as kube-apiserver does: every change is guarded by the revision that it was based on.

use super::caller::{Caller, get, keys_read, list};
use quorate_judge::history::{Compare, KUBERNETES_PREFIX as PREFIX, Op, Request, Text};
use rand::Rng;
use std::collections::HashMap;
use std::time::{Duration, Instant};

const OBJECTS: u32 = 8;
const COMPACT_EVERY: Duration = Duration::from_secs(5);

/// Like kube-apiserver, a client that `compacts` does so up to the revision that it saw one interval earlier.
pub(super) async fn run(mut caller: Caller, compacts: bool) {
    let mut versions: HashMap<Text, i64> = HashMap::new();
    let (mut latest, mut marked, mut marked_at) = (0, 0, Instant::now());
    while caller.next_turn().await {
        if compacts && marked_at.elapsed() >= COMPACT_EVERY {
            if marked > 0 && marked < latest {
                caller.call(Request::Compact { revision: marked }).await;
            }
            (marked, marked_at) = (latest, Instant::now());
        } else if caller.random.random_bool(0.1) {
            if let Some(reply) = caller.call(Request::Op(list(PREFIX))).await {
                versions = keys_read(&reply).map(|kv| (kv.key.clone(), kv.mod_revision)).collect();
            }
        } else {
            latest = change(&mut caller, &mut versions).await.unwrap_or(latest);
        }
    }
}

/// Creates, updates or deletes one object, and returns the cluster's revision.
async fn change(caller: &mut Caller, versions: &mut HashMap<Text, i64>) -> Option<i64> {
    let key = Text::from(format!("{PREFIX}pod-{}", caller.random.random_range(0..OBJECTS)));
    let known = versions.remove(&key).unwrap_or(0);
    let deletes = caller.random.random_bool(0.2) && known > 0;
    let write = if deletes { Op::Delete { key: key.clone(), end: None } } else { caller.put(key.clone(), 0) };
    let when = vec![Compare { key: key.clone(), mod_revision: known }];
    let reply = caller.call(Request::txn(when, vec![write], vec![get(&key)])).await?;
    let now = if reply.succeeded {
        (!deletes).then_some(reply.revision)
    } else {
        keys_read(&reply).next().map(|kv| kv.mod_revision)
    };
    versions.extend(now.map(|revision| (key, revision)));
    Some(reply.revision)
}
