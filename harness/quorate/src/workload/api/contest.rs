//! Two owners contend for a lock or an election, each through a member of its own.

use super::grpc::{Answer, grant, revoke};
use crate::workload::lock::{self, Won};
use etcd_client::{Client, Error};
use quorate_judge::history::api::{CANDIDATES, Contest, Reply};
use std::pin::pin;
use std::time::Duration;

/// How long the second owner has to win wrongly.
const HOLD: Duration = Duration::from_millis(150);

pub(super) struct Owner {
    pub client: Client,
    pub lease: i64,
}

pub(super) async fn contend(contest: Contest, name: &str, [first, second]: [Owner; 2]) -> Answer {
    for owner in [&first, &second] {
        grant(owner.client.clone(), owner.lease).await?;
    }
    let mut leaders = Vec::new();
    let won = first.win(contest, name, CANDIDATES[0]).await?;
    let mut waiting = pin!(second.win(contest, name, CANDIDATES[1]));
    let overlapped = tokio::time::timeout(HOLD, &mut waiting).await.ok().transpose()?.is_some();
    if !overlapped {
        leaders.extend(second.leader(contest, name).await?);
        won.give_up(first.client.clone()).await?;
        waiting.await?;
        leaders.extend(first.leader(contest, name).await?);
        for owner in [&first, &second] {
            revoke(owner.client.clone(), owner.lease).await?;
        }
    }
    Ok((0, Reply::Contended { overlapped, leaders }))
}

impl Owner {
    async fn win(&self, contest: Contest, name: &str, value: &str) -> Result<Won, Error> {
        let value = (contest == Contest::Election).then_some(value);
        Ok(lock::win(self.client.clone(), name, self.lease, value).await?.0)
    }

    /// Returns the value of an election's leader, or `None` for a lock.
    async fn leader(&self, contest: Contest, name: &str) -> Result<Option<String>, Error> {
        if contest == Contest::Lock {
            return Ok(None);
        }
        let response = self.client.clone().leader(name).await?;
        Ok(Some(String::from_utf8_lossy(response.kv().map_or(&[], |kv| kv.value())).into_owned()))
    }
}
