//! The steps `lock`, `unlock`, `campaign` and `resign`.

use super::{CallError, CallResult, MemberClient, ScriptedState};
use crate::workload::lock::win;
use anyhow::Context;
use etcd_client::Client;
use quorate_spec::Lock;
use std::time::Duration;

/// A call that is expected to wait must stay queued for this long.
const QUEUED_FOR: Duration = Duration::from_millis(500);
const POLL_EVERY: Duration = Duration::from_millis(20);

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
    client.call(|etcd| won.give_up(etcd)).await
}
