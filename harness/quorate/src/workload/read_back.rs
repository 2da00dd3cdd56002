//! Reads every key of the workload back, once it has stopped.

use super::caller::{CALL_LIMIT, Caller, end_of, keys_read};
use anyhow::{Context, Result, ensure};
use futures::future::select_ok;
use quorate_judge::history::{Op, OpResult, Request, WORKLOAD_PREFIX};
use quorate_lab::{Member, wait};
use std::time::Duration;

const PAGE: i64 = 2000;

/// Reads are safe to repeat, so this goes on until one pass is complete. If none is, the history shows that.
pub(super) async fn run(caller: &Caller, limit: Duration) {
    let pass = || async {
        let members = caller.shared.monitor.members();
        ensure!(!members.is_empty(), "there is no member");
        let (member, _) = select_ok(
            members.iter().map(|member| Box::pin(async move { serves(caller, member).await.map(|()| member) })),
        )
        .await?;
        read_all(caller, member).await
    };
    let _ = wait::until("the cluster to serve", limit, pass).await;
}

async fn read_all(caller: &Caller, member: &Member) -> Result<()> {
    let mut key = WORKLOAD_PREFIX.into();
    loop {
        let page = Op::Range { key, end: Some(end_of(WORKLOAD_PREFIX)), limit: PAGE, serializable: false };
        let reply = caller.call_afterwards(member, Request::Op(page)).await.context("a page was not read")?;
        match keys_read(&reply).last().filter(|_| matches!(reply.results[..], [OpResult::Range { more: true, .. }])) {
            Some(last) => key = format!("{}\0", last.key).into(),
            None => return Ok(()),
        }
    }
}

async fn serves(caller: &Caller, member: &Member) -> Result<()> {
    let read = |mut client: etcd_client::Client| async move { client.get(WORKLOAD_PREFIX, None).await };
    caller.etcd.call(member, CALL_LIMIT, read).await.map(drop)
}
