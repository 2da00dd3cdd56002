//! Reads from all voters of a cluster, to find out which of them serve and whether they have the same data.

use super::login::is_refusal;
use super::time_limits::Deadline;
use crate::diagnose::observations::{ReadResult, Reads};
use crate::etcd::describe;
use anyhow::{Result, anyhow};
use etcd_client::Client;
use futures::future::join_all;
use quorate_judge::causes::KeyHash;
use std::time::Duration;
use tokio::time::timeout;

/// The time for both rounds of reads. It is longer than an election takes.
pub(super) const BOTH_ROUNDS_LIMIT: Duration = Duration::from_secs(3);

/// Returns the reads of each entry of `voters`, in the same order. A member without a client gets no reads.
pub(super) async fn collect(voters: &[Option<Client>], deadline: Deadline) -> Vec<Reads> {
    let first_round = join_all(voters.iter().cloned().map(linearizable_read)).await;
    let second_round = join_all(voters.iter().cloned().map(linearizable_read)).await;
    let rounds = first_round.into_iter().zip(second_round);
    let mut all_reads: Vec<Reads> = rounds.map(|(first, second)| Reads { first, second, hash: None }).collect();

    let revision_of = |reads: &Reads| reads.second.as_ref()?.revision();
    let revisions: Vec<i64> = all_reads.iter().filter_map(revision_of).collect();
    // Hash at the lowest of these revisions, because every member that answered has reached it.
    if let Some(&common_revision) = revisions.iter().min()
        && revisions.len() > 1
    {
        let add_hash = async |reads: &mut Reads, voter: &Option<Client>| {
            if let Some(client) = voter
                && revision_of(reads).is_some()
            {
                reads.hash = Some(deadline.run(hash_keys(client.clone(), common_revision)).await);
            }
        };
        join_all(all_reads.iter_mut().zip(voters).map(|(reads, voter)| add_hash(reads, voter))).await;
    }
    all_reads
}

async fn linearizable_read(voter: Option<Client>) -> Option<ReadResult> {
    let mut client = voter?;
    let Ok(reply) = timeout(BOTH_ROUNDS_LIMIT / 2, client.get("health", None)).await else {
        return Some(ReadResult::Failed("it does not answer a linearizable read".to_owned()));
    };
    Some(match reply.map_err(|error| describe(&error)) {
        Ok(reply) => ReadResult::Confirmed { revision: reply.header().map(|header| header.revision()) },
        // etcd checks permissions only after a quorum has confirmed the read, so a refusal also proves a quorum.
        Err(error) if is_refusal(&error) => ReadResult::Confirmed { revision: None },
        Err(error) => ReadResult::Failed(format!("a linearizable read fails with `{error}`")),
    })
}

async fn hash_keys(mut client: Client, revision: i64) -> Result<KeyHash> {
    let reply = client.hash_kv(revision).await.map_err(|error| anyhow!(describe(&error)))?;
    Ok(KeyHash { revision, compact_revision: reply.compact_version(), hash: reply.hash() })
}
