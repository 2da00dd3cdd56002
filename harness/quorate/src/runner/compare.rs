//! Gathers the evidence that the members hold the same data. It needs no workload.

use anyhow::{Context, Result, ensure};
use etcd_client::{GetOptions, ResponseHeader};
use futures::future::{join_all, select_ok, try_join_all};
use quorate_judge::history::Event;
use quorate_lab::{Etcd, Member, Recorder, wait};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

pub(super) const CALL_LIMIT: Duration = Duration::from_secs(2);
/// How long a member that is up gets to catch up with the others, and to hash its keys.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);
const HASH_LIMIT: Duration = Duration::from_mins(1);
const ANY_KEY: &str = "/quorate-probe/";
const PAGE: i64 = 500;
/// In place of a compaction's revision, it marks a hash that the harness made from the keys that it read. etcd's own
/// hashes have -1 or more, so the two kinds are never compared.
const HASHED_BY_READING: i64 = -2;

/// Records each member's revision and its hash at one revision, if the cluster serves within `limit`.
pub(super) async fn members(etcd: &Etcd, recorder: &Recorder, members: &[Member], limit: Duration) -> Result<()> {
    if members.iter().all(|member| member.container.is_none()) {
        return Ok(());
    }
    let read_any = || select_ok(members.iter().map(|member| Box::pin(header(etcd, member, false))));
    let Ok((first, _)) = wait::until("the cluster to serve", limit, read_any).await else { return Ok(()) };
    // A member that has lost its last writes agrees with the others at its own revision, so the highest one is taken.
    let all = join_all(members.iter().map(|member| header(etcd, member, false))).await.into_iter().flatten();
    let same_cluster = all.filter(|header| header.cluster_id() == first.cluster_id());
    let target = same_cluster.max_by_key(ResponseHeader::revision).unwrap_or(first);
    let caught_up = join_all(members.iter().map(|member| settle(etcd, recorder, member, &target))).await;
    let caught_up: Vec<&Member> =
        members.iter().zip(caught_up).filter_map(|(member, has)| has.then_some(member)).collect();

    let revision = target.revision();
    // Learners and releases before 3.3 give no hash, and no member gives one of the revision that it was compacted to.
    let hashes = match try_join_all(caught_up.iter().map(|member| etcds_hash(etcd, member, revision))).await {
        Ok(hashes) => hashes,
        Err(_) => try_join_all(caught_up.iter().map(|member| hash_by_reading(etcd, member, revision))).await?,
    };
    for hash in hashes {
        recorder.record(hash);
    }
    Ok(())
}

async fn header(etcd: &Etcd, member: &Member, serializable: bool) -> Result<ResponseHeader> {
    let options = serializable.then(|| GetOptions::new().with_serializable());
    let mut reply =
        etcd.call(member, CALL_LIMIT, |mut client| async move { client.get(ANY_KEY, options).await }).await?;
    reply.take_header().context("the reply has no header")
}

/// Records how far the member has got, and returns whether it has the revision of `target`. A member of another
/// cluster is left out, as the check `cluster-id` reports it.
async fn settle(etcd: &Etcd, recorder: &Recorder, member: &Member, target: &ResponseHeader) -> bool {
    let look = || async {
        let linearizable = header(etcd, member, false).await;
        if let Ok(header) = linearizable {
            return Ok(Some((header, true)));
        }
        match header(etcd, member, true).await {
            Err(_) if member.container.is_none() => Ok(None),
            Err(error) => Err(error),
            Ok(own) => {
                ensure!(own.revision() == target.revision(), "it is at another revision");
                Ok(Some((own, false)))
            }
        }
    };
    let found = match wait::until("the member to catch up", SETTLE_LIMIT, look).await {
        Ok(found) => found,
        Err(_) => header(etcd, member, true).await.ok().map(|own| (own, false)),
    };
    let Some((own, in_quorum)) = found.filter(|(own, _)| own.cluster_id() == target.cluster_id()) else { return false };
    let revision = own.revision();
    recorder.record(Event::Settled { member: member.name.clone(), revision, target: target.revision(), in_quorum });
    revision >= target.revision()
}

async fn etcds_hash(etcd: &Etcd, member: &Member, revision: i64) -> Result<Event> {
    let hash = |mut client: etcd_client::Client| async move { client.hash_kv(revision).await };
    let hashed = etcd.call(member, wait::scaled(HASH_LIMIT), hash).await?;
    Ok(Event::Hash {
        member: member.name.clone(),
        revision,
        compact_revision: hashed.compact_version(),
        hash: hashed.hash(),
    })
}

async fn hash_by_reading(etcd: &Etcd, member: &Member, revision: i64) -> Result<Event> {
    let mut hasher = DefaultHasher::new();
    let mut next = vec![0];
    loop {
        let options = GetOptions::new().with_from_key().with_serializable().with_revision(revision).with_limit(PAGE);
        let read = |client: etcd_client::Client| async move {
            client.kv_client().max_decoding_message_size(usize::MAX).get(next, Some(options)).await
        };
        let page = etcd.call(member, wait::scaled(HASH_LIMIT), read).await;
        let page = page.with_context(|| format!("cannot read the keys of {} to compare them", member.name))?;
        for kv in page.kvs() {
            (kv.key(), kv.value(), kv.create_revision(), kv.mod_revision(), kv.version(), kv.lease()).hash(&mut hasher);
        }
        let Some(last) = page.kvs().last().filter(|_| page.more()) else { break };
        next = [last.key(), &[0]].concat();
    }
    Ok(Event::Hash {
        member: member.name.clone(),
        revision,
        compact_revision: HASHED_BY_READING,
        hash: hasher.finish() as u32,
    })
}
