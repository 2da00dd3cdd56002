//! The seed, revision and IDs that a workload starts with, and the deletion of its keys between the rounds of a soak.

use super::Monitor;
use super::client::first_serving_member;
use anyhow::{Context, Result, ensure};
use etcd_client::{DeleteOptions, GetOptions, Txn, TxnOp};
use futures::future::try_join_all;
use quorate_judge::history::{WORKLOAD_PREFIX, api};
use quorate_lab::{Etcd, Member, wait};
use quorate_spec::CALL_LIMIT;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

const DELETE_LIMIT: Duration = Duration::from_mins(1);

/// Where a round's workload starts.
pub(crate) struct Origin {
    pub(super) seed: u64,
    /// No watch may start before this revision, as it would deliver the events of an earlier round.
    pub(super) first_revision: i64,
    /// The next ID of a call, watch, lease or value.
    pub(super) next_id: Arc<AtomicU64>,
}

impl Origin {
    pub fn of_run(seed: u64) -> Self {
        Self { seed, first_revision: 1, next_id: Arc::new(AtomicU64::new(1)) }
    }

    /// Deletes the workload's keys, and waits until no member has them. With `compacts`, their revisions go too.
    pub async fn advance(&mut self, etcd: &Etcd, monitor: &Monitor, compacts: bool) -> Result<()> {
        let member = wait::until("the cluster to serve", DELETE_LIMIT, || first_serving_member(etcd, monitor)).await?;
        let deletes = [WORKLOAD_PREFIX, api::PREFIX]
            .map(|prefix| TxnOp::delete(prefix, Some(DeleteOptions::new().with_prefix())));
        // This is not tried again, because a delete that timed out could still remove the next round's keys.
        let delete = |mut client: etcd_client::Client| async move { client.txn(Txn::new().and_then(deletes)).await };
        let reply = etcd.call(&member, DELETE_LIMIT, delete).await?;
        let revision = reply.header().context("the reply has no header")?.revision();
        try_join_all(monitor.members().iter().map(|member| wait_for_revision(etcd, member, revision))).await?;
        if compacts {
            let compact = |mut client: etcd_client::Client| async move { client.compact(revision, None).await };
            match etcd.call(&member, DELETE_LIMIT, compact).await {
                Err(error) if !error.to_string().contains(api::Refusal::Compacted.message()) => return Err(error),
                _ => {}
            }
        }
        self.seed = self.seed.wrapping_add(1);
        self.first_revision = revision + 1;
        Ok(())
    }
}

async fn wait_for_revision(etcd: &Etcd, member: &Member, revision: i64) -> Result<()> {
    let ensure_reached = || async {
        let options = Some(GetOptions::new().with_serializable());
        let reply =
            etcd.call(member, CALL_LIMIT, |mut client| async move { client.get(WORKLOAD_PREFIX, options).await });
        ensure!(reply.await?.header().is_some_and(|header| header.revision() >= revision), "{} is behind", member.name);
        Ok(())
    };
    wait::until("every member to apply the deletion", DELETE_LIMIT, ensure_reached).await
}
