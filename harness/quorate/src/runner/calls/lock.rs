//! The steps `lock`, `unlock`, `campaign` and `resign`.

use super::{CallError, CallResult, MemberClient, ScriptedState, revision_of};
use anyhow::Context;
use etcd_client::{Client, Error, LeaderKey, LockOptions, ResignOptions};
use quorate_spec::Lock;
use std::time::Duration;

/// How long a queued call has to win wrongly.
const QUEUED_FOR: Duration = Duration::from_millis(500);
const POLL_EVERY: Duration = Duration::from_millis(20);

/// What an owner needs in order to give up what it has won.
#[derive(Clone)]
pub(super) enum Won {
    Lock(Vec<u8>),
    Election(Option<LeaderKey>),
}

/// Takes the lock. With a `value`, campaigns in the election instead.
pub(super) async fn contend(
    client: &MemberClient,
    lock: &Lock,
    value: Option<&str>,
    state: &mut ScriptedState,
) -> CallResult {
    let name = lock.name.as_str();
    let lease = state.lease(&lock.lease)?.id();
    let winning = client.call(|etcd| win(etcd, name, lease, value));
    if !lock.waits {
        let (won, revision) = winning.await?;
        state.locks.insert(lock.name.clone(), won);
        return Ok(revision);
    }
    // A member that hangs gives no reply either, so the owner's key must show that etcd has queued the call.
    let owner_key = format!("{name}/{lease:x}");
    let staying_queued = async {
        wait_for_key(client, &owner_key, true).await?;
        tokio::time::sleep(QUEUED_FOR).await;
        Ok::<(), CallError>(())
    };
    tokio::select! {
        won = winning => {
            won?;
            let expected = format!("the owner of the lease {} to wait for {name}", lock.lease);
            return Err(CallError::WrongReply { expected, saw: "it win".to_owned() });
        }
        queued = staying_queued => queued?,
    }
    // etcd deletes the key of a call that was withdrawn. A later call with the same lease must not overtake that.
    wait_for_key(client, &owner_key, false).await.map(|()| None)
}

async fn win(mut etcd: Client, name: &str, lease: i64, value: Option<&str>) -> Result<(Won, Option<i64>), Error> {
    Ok(match value {
        None => {
            let reply = etcd.lock(name, Some(LockOptions::new().with_lease(lease))).await?;
            (Won::Lock(reply.key().into()), revision_of(reply.header()))
        }
        Some(value) => {
            let mut reply = etcd.campaign(name, value, lease).await?;
            (Won::Election(reply.take_leader()), revision_of(reply.header()))
        }
    })
}

/// Reads `key` until it is present, or until it is absent. The call's timeout ends the wait.
async fn wait_for_key(client: &MemberClient, key: &str, is_present: bool) -> Result<(), CallError> {
    let read = |mut etcd: Client| async move {
        while etcd.get(key, None).await?.kvs().is_empty() == is_present {
            tokio::time::sleep(POLL_EVERY).await;
        }
        Ok(())
    };
    client.call(read).await
}

pub(super) async fn give_up(client: &MemberClient, name: &str, state: &ScriptedState) -> CallResult {
    let won = state.locks.get(name).with_context(|| format!("no step has won {name}"))?.clone();
    let give_up = |mut etcd: Client| async move {
        Ok(match won {
            Won::Lock(key) => revision_of(etcd.unlock(key).await?.header()),
            Won::Election(key) => {
                revision_of(etcd.resign(key.map(|key| ResignOptions::new().with_leader(key))).await?.header())
            }
        })
    };
    client.call(give_up).await
}
