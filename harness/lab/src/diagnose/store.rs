//! What the members of one cluster say together: who serves, and whether they have the same data.

use super::Gaps;
use super::member::{Account, Trouble};
use crate::etcd::{describe, peer};
use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use quorate_judge::causes::{Evidence, KeyHash, Line, LiveMember, Member};
use quorate_judge::history::Role;
use std::time::Duration;
use tokio::time::timeout;

/// Two of these outlast an election.
pub(super) const READ_LIMIT: Duration = Duration::from_millis(1500);

/// The revision of a linearizable read. etcd weighs permissions only after a quorum has confirmed the read, so a
/// refusal proves one too.
async fn read(account: &Account) -> Option<Result<Option<i64>, String>> {
    let mut client =
        account.client.clone().filter(|_| account.status.as_ref().is_some_and(|status| !status.learner))?;
    Some(
        match timeout(READ_LIMIT, client.get("health", None)).await.map(|reply| reply.map_err(|error| describe(&error)))
        {
            Ok(Ok(reply)) => Ok(reply.header().map(|header| header.revision())),
            Ok(Err(error)) if error.contains("permission denied") || error.contains("user name is empty") => Ok(None),
            Ok(Err(error)) => Err(format!("a linearizable read gives `{error}`")),
            Err(_) => Err("it answers no linearizable read".to_owned()),
        },
    )
}

async fn hash(account: &Account, revision: i64) -> Result<KeyHash> {
    let mut client = account.client.clone().context("it does not answer")?;
    let reply = client.hash_kv(revision).await.map_err(|error| anyhow!(describe(&error)))?;
    Ok(KeyHash { revision, compact_revision: reply.compact_version(), hash: reply.hash() })
}

/// The freshest list that any has.
pub(super) fn membership(accounts: &[Account]) -> &[etcd_client::Member] {
    let freshness = |account: &&Account| {
        account.status.as_ref().map(|status| (status.leader != 0, status.term, status.leader == status.id))
    };
    accounts
        .iter()
        .filter(|account| !account.membership.is_empty())
        .max_by_key(freshness)
        .map_or(&[], |account| &account.membership)
}

/// Completes each seat from its account, and puts them into the evidence.
pub(super) async fn gather(mut seats: Vec<LiveMember>, accounts: &[Account], evidence: &mut Evidence, gaps: &Gaps) {
    let first = join_all(accounts.iter().map(read)).await;
    let second = join_all(accounts.iter().map(read)).await;
    for ((seat, account), reads) in seats.iter_mut().zip(accounts).zip(first.into_iter().zip(second)) {
        (seat.status, seat.database_bytes, seat.quota_bytes) =
            (account.status.clone(), account.size, account.quota.or(seat.quota_bytes));
        [seat.first_read_revision, seat.second_read_revision] = [&reads.0, &reads.1].map(|read| read.clone()?.ok()?);
        seat.serves = match (&account.trouble, reads) {
            (Some(Trouble::Down(why)), _) => Some(Err(why.clone())),
            (Some(Trouble::Blocked(why)), _) => {
                gaps.add(format!("the state of {}", seat.name), why, true);
                None
            }
            (None, (Some(first), Some(second))) => Some(first.or(second).map(drop)),
            (None, _) => seat
                .status
                .as_ref()
                .map(|status| if status.leader == 0 { Err("it knows no leader".to_owned()) } else { Ok(()) }),
        };
        if seat.database_bytes.is_some() && seat.quota_bytes.is_none() {
            gaps.add(
                "the database's size against its quota",
                "the quota is in neither the metrics nor the flags",
                false,
            );
        }
        if seat
            .status
            .as_ref()
            .is_some_and(|status| ["3.1.", "3.2.", "3.3."].iter().any(|old| status.version.starts_with(old)))
        {
            gaps.add("alarms", "before 3.4, asking for them writes to etcd's log", false);
        }
    }

    let serving: Vec<usize> = (0..seats.len()).filter(|index| seats[*index].second_read_revision.is_some()).collect();
    if let Some(revision) =
        serving.iter().filter_map(|index| seats[*index].second_read_revision).min().filter(|_| serving.len() > 1)
    {
        let hashes = serving.iter().map(|index| gaps.in_time("the members' hashes", hash(&accounts[*index], revision)));
        serving.iter().zip(join_all(hashes).await).for_each(|(index, hash)| seats[*index].hash = hash);
        let mut compacted = seats.iter().filter_map(|seat| Some(seat.hash?.compact_revision));
        if compacted.next().is_some_and(|first| compacted.any(|other| other != first)) {
            gaps.add("the members' hashes", "they were taken during a compaction", true);
        }
    } else if seats.len() > 1 {
        gaps.add("the members' revisions and hashes", "fewer than two served a read, or permitted one", true);
    }
    if membership(accounts).is_empty() && seats.iter().any(|seat| seat.status.is_some()) {
        gaps.add("the membership", "no member listed it", true);
    }

    evidence.membership = membership(accounts).iter().map(peer).collect();
    seats.iter_mut().for_each(|seat| seat.listed_as_learner = evidence.lists_as_learner(&seat.name));
    for seat in seats.iter().filter(|seat| seat.serves.is_some()) {
        evidence.members.push(Member { name: seat.name.clone(), status: seat.status.clone() });
        let errors = seat.status.iter().flat_map(|status| status.errors.clone());
        evidence.lines.extend(errors.map(|text| Line { source: seat.name.clone(), role: Role::Member, text }));
    }
    evidence.clusters.extend(seats.iter().find_map(|seat| Some(seat.status.as_ref()?.cluster)));
    let listeners = seats.iter().flat_map(|seat| seat.client.iter().chain(&seat.peer));
    evidence.certificates = listeners.filter_map(|listener| listener.certificate.clone()).collect();
    let voters = evidence.membership.iter().filter(|peer| !peer.learner).count();
    evidence.live.voters = if voters > 0 { voters } else { seats.len() };
    evidence.live.members = seats;
}
