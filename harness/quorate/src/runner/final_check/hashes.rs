//! Records each member's revision and a hash of its keys, so that the judge can tell whether the members hold the same
//! data. This needs no workload.

use anyhow::{Context, Result, ensure};
use etcd_client::{GetOptions, ResponseHeader};
use futures::future::{join_all, select_ok, try_join_all};
use quorate_judge::history::Event;
use quorate_lab::{Etcd, Member, Recorder, wait};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

pub(super) const CALL_LIMIT: Duration = Duration::from_secs(2);
/// How long a running member gets to catch up with the others.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(5);
const HASH_LIMIT: Duration = Duration::from_mins(1);
/// A key that is read only for the header of the reply. It need not exist.
const ANY_KEY: &str = "/quorate-probe/";
const KEYS_PER_PAGE: i64 = 500;
/// The `compact_revision` of a hash that Quorate computed itself. In etcd's own hashes that field is -1 or more. The
/// judge compares two hashes only if the field is equal, so it never compares Quorate's with etcd's.
const COMPUTED_BY_QUORATE: i64 = -2;

#[derive(Clone, Copy, PartialEq)]
enum Read {
    Linearizable,
    Serializable,
}

/// How far one member has got.
struct Progress {
    header: ResponseHeader,
    /// Whether the member answered a linearizable read.
    in_quorum: bool,
}

/// Records each member's revision, and its hash at one common revision. Records nothing if the cluster does not serve
/// within `limit`.
pub(super) async fn record(etcd: &Etcd, recorder: &Recorder, members: &[Member], limit: Duration) -> Result<()> {
    if members.iter().all(|member| member.container.is_none()) {
        return Ok(());
    }
    let Some(newest) = newest_header(etcd, members, limit).await else { return Ok(()) };
    let has_caught_up = join_all(members.iter().map(|member| wait_to_catch_up(etcd, recorder, member, &newest))).await;
    let caught_up: Vec<&Member> = members
        .iter()
        .zip(has_caught_up)
        .filter_map(|(member, has_caught_up)| has_caught_up.then_some(member))
        .collect();

    let revision = newest.revision();
    // HashKV fails on learners, on releases before 3.3, and at the very revision that a member was compacted to.
    let hashes = match try_join_all(caught_up.iter().map(|member| hash_kv(etcd, member, revision))).await {
        Ok(hashes) => hashes,
        Err(_) => try_join_all(caught_up.iter().map(|member| hash_by_reading(etcd, member, revision))).await?,
    };
    for hash in hashes {
        recorder.record(hash);
    }
    Ok(())
}

/// Returns the header with the highest revision that any member serves, or `None` if none serves within `limit`.
///
/// A lower revision would hide a member that has lost its last writes, because that member still agrees with the others
/// up to its own revision.
async fn newest_header(etcd: &Etcd, members: &[Member], limit: Duration) -> Option<ResponseHeader> {
    let read_each = || members.iter().map(|member| Box::pin(read_header(etcd, member, Read::Linearizable)));
    let (first, _) = wait::until("the cluster to serve", limit, || select_ok(read_each())).await.ok()?;
    let headers = join_all(read_each()).await.into_iter().flatten();
    let of_same_cluster = headers.filter(|header| header.cluster_id() == first.cluster_id());
    Some(of_same_cluster.max_by_key(ResponseHeader::revision).unwrap_or(first))
}

async fn read_header(etcd: &Etcd, member: &Member, read: Read) -> Result<ResponseHeader> {
    let options = (read == Read::Serializable).then(|| GetOptions::new().with_serializable());
    let mut reply =
        etcd.call(member, CALL_LIMIT, |mut client| async move { client.get(ANY_KEY, options).await }).await?;
    reply.take_header().context("the reply has no header")
}

/// Waits for the member to reach the revision of `newest`, records how far it got, and returns whether it got there.
/// Nothing is recorded for a member of another cluster, because the check `cluster-id` reports that.
async fn wait_to_catch_up(etcd: &Etcd, recorder: &Recorder, member: &Member, newest: &ResponseHeader) -> bool {
    let target = newest.revision();
    let caught_up_or_stopped = || async {
        if let Ok(header) = read_header(etcd, member, Read::Linearizable).await {
            return Ok(Some(Progress { header, in_quorum: true }));
        }
        match read_header(etcd, member, Read::Serializable).await {
            Err(_) if member.container.is_none() => Ok(None),
            Err(error) => Err(error),
            Ok(header) => {
                ensure!(header.revision() == target, "the member is at another revision");
                Ok(Some(Progress { header, in_quorum: false }))
            }
        }
    };
    let progress = match wait::until("the member to catch up", CATCH_UP_LIMIT, caught_up_or_stopped).await {
        Ok(progress) => progress,
        Err(_) => {
            let header = read_header(etcd, member, Read::Serializable).await.ok();
            header.map(|header| Progress { header, in_quorum: false })
        }
    };
    let Some(Progress { header, in_quorum }) = progress else { return false };
    if header.cluster_id() != newest.cluster_id() {
        return false;
    }
    let revision = header.revision();
    recorder.record(Event::Settled { member: member.name.clone(), revision, target, in_quorum });
    revision >= target
}

/// Asks the member for its own hash.
async fn hash_kv(etcd: &Etcd, member: &Member, revision: i64) -> Result<Event> {
    let call = |mut client: etcd_client::Client| async move { client.hash_kv(revision).await };
    let reply = etcd.call(member, wait::scaled(HASH_LIMIT), call).await?;
    Ok(Event::Hash {
        member: member.name.clone(),
        revision,
        compact_revision: reply.compact_version(),
        hash: reply.hash(),
    })
}

/// Reads every key from the member's own store, and hashes the keys here.
async fn hash_by_reading(etcd: &Etcd, member: &Member, revision: i64) -> Result<Event> {
    let mut hasher = DefaultHasher::new();
    let mut start_key = vec![0];
    loop {
        let options =
            GetOptions::new().with_from_key().with_serializable().with_revision(revision).with_limit(KEYS_PER_PAGE);
        let read_page = |client: etcd_client::Client| async move {
            client.kv_client().max_decoding_message_size(usize::MAX).get(start_key, Some(options)).await
        };
        let page = etcd.call(member, wait::scaled(HASH_LIMIT), read_page).await;
        let page = page.with_context(|| format!("cannot read the keys of {} to compare them", member.name))?;
        for kv in page.kvs() {
            (kv.key(), kv.value(), kv.create_revision(), kv.mod_revision(), kv.version(), kv.lease()).hash(&mut hasher);
        }
        match page.kvs().last() {
            // The next page starts at the smallest key after this page's last.
            Some(last) if page.more() => start_key = [last.key(), &[0]].concat(),
            _ => break,
        }
    }
    let hash = hasher.finish() as u32;
    Ok(Event::Hash { member: member.name.clone(), revision, compact_revision: COMPUTED_BY_QUORATE, hash })
}
