//! Clients that write like kube-apiserver: each write succeeds only if the key is still at the revision last read.

use super::client::Client;
use super::ops::{NO_LEASE, get, keys_read, list};
use quorate_judge::history::{Compare, KUBERNETES_PREFIX, Op, Request, Text};
use rand::Rng;
use std::collections::HashMap;
use std::time::{Duration, Instant};

const OBJECTS: u32 = 8;
const COMPACT_EVERY: Duration = Duration::from_secs(5);

/// The `mod_revision` that a client last saw of each key.
type KnownRevisions = HashMap<Text, i64>;

/// With `compacts`, the client also compacts as kube-apiserver does: up to the revision that the client saw
/// `COMPACT_EVERY` ago.
pub(super) async fn run(mut client: Client, compacts: bool) {
    let mut known = KnownRevisions::new();
    let mut latest_revision = 0;
    let mut interval_start = Instant::now();
    let mut revision_at_interval_start = 0;
    while client.wait_for_next_call().await {
        if compacts && interval_start.elapsed() >= COMPACT_EVERY {
            if revision_at_interval_start > 0 && revision_at_interval_start < latest_revision {
                client.call(Request::Compact { revision: revision_at_interval_start }).await;
            }
            revision_at_interval_start = latest_revision;
            interval_start = Instant::now();
        } else if client.random.random_bool(0.1) {
            if let Some(reply) = client.call(Request::Op(list(KUBERNETES_PREFIX))).await {
                known = keys_read(&reply).map(|kv| (kv.key.clone(), kv.mod_revision)).collect();
            }
        } else if let Some(revision) = write_object(&mut client, &mut known).await {
            latest_revision = revision;
        }
    }
}

/// Creates, updates or deletes one object. Returns the cluster's revision, or `None` if the call failed.
async fn write_object(client: &mut Client, known: &mut KnownRevisions) -> Option<i64> {
    let key = Text::from(format!("{KUBERNETES_PREFIX}pod-{}", client.random.random_range(0..OBJECTS)));
    let known_revision = known.remove(&key).unwrap_or(0);
    let deletes = client.random.random_bool(0.2) && known_revision > 0;
    let write =
        if deletes { Op::Delete { key: key.clone(), end: None } } else { client.unique_put(key.clone(), NO_LEASE) };
    let is_unchanged = Compare { key: key.clone(), mod_revision: known_revision };
    let reply = client.call(Request::txn(vec![is_unchanged], vec![write], vec![get(&key)])).await?;
    if !reply.succeeded {
        if let Some(current) = keys_read(&reply).next() {
            known.insert(key, current.mod_revision);
        }
    } else if !deletes {
        known.insert(key, reply.revision);
    }
    Some(reply.revision)
}
