//! Reads every key of the workload, after the workload has stopped.

use super::client::{Client, first_serving_member};
use super::ops::{keys_read, range_end};
use anyhow::{Context, Result};
use quorate_judge::history::{Op, OpResult, Request, WORKLOAD_PREFIX};
use quorate_lab::{Member, wait};
use std::time::Duration;

const KEYS_PER_PAGE: i64 = 2000;

/// Reads every page of keys. After an error it starts over, until `limit` has passed. Running out of time is not an
/// error here, because the judge sees in the history that the keys were not read.
pub(super) async fn run(client: &Client, limit: Duration) {
    let attempt = || async {
        let member = first_serving_member(&client.etcd, &client.shared.monitor).await?;
        read_all_pages(client, &member).await
    };
    let _ = wait::until("the cluster to serve", limit, attempt).await;
}

async fn read_all_pages(client: &Client, member: &Member) -> Result<()> {
    let mut key = WORKLOAD_PREFIX.into();
    loop {
        let page = Op::Range { key, end: Some(range_end(WORKLOAD_PREFIX)), limit: KEYS_PER_PAGE, serializable: false };
        let reply = client.call_after_stop(member, Request::Op(page)).await.context("a page could not be read")?;
        let has_more = matches!(reply.results[..], [OpResult::Range { more: true, .. }]);
        match keys_read(&reply).last() {
            // The next page starts at the smallest key after this page's last.
            Some(last) if has_more => key = format!("{}\0", last.key).into(),
            _ => return Ok(()),
        }
    }
}
