//! The conditions `same-cluster` and `same-data`, which compare the cluster with its state at the end of the set-up.

use super::evaluator::{Evaluator, Finding};
use crate::runner::cluster::{Baseline, Cluster, read_markers};
use anyhow::Result;
use etcd_client::{GetResponse, KeyValue};

pub(super) fn same_cluster<'a>(cluster: &'a Cluster, baseline: &'a Baseline, wants_same: bool) -> Evaluator<'a> {
    let difference = move |reply: &GetResponse| {
        let id = reply.header().map_or(0, |header| header.cluster_id());
        (id != baseline.cluster_id).then(|| format!("cluster {id:x}"))
    };
    let which = if wants_same { "the" } else { "another than" };
    Evaluator::new(format!("{which} cluster {:x}", baseline.cluster_id), move || {
        compare(cluster, wants_same, difference)
    })
}

pub(super) fn same_data<'a>(cluster: &'a Cluster, baseline: &'a Baseline, wants_same: bool) -> Evaluator<'a> {
    let difference = move |reply: &GetResponse| {
        let intact = reply.kvs().iter().filter(|kv| is_intact_marker(kv, baseline)).count();
        let written = baseline.markers.len();
        (intact != written).then(|| format!("{intact} of the {written} keys that were written at the start"))
    };
    let expected = if wants_same { "the same data" } else { "other data" };
    Evaluator::new(expected, move || compare(cluster, wants_same, difference))
}

fn is_intact_marker(kv: &KeyValue, baseline: &Baseline) -> bool {
    let original_value = kv.key_str().ok().and_then(|key| baseline.markers.get(key));
    original_value.is_some_and(|value| value.as_bytes() == kv.value())
}

/// Reads the markers through every member. `difference` describes how a reply differs from the baseline, if it does.
async fn compare(
    cluster: &Cluster<'_>,
    wants_same: bool,
    difference: impl Fn(&GetResponse) -> Option<String>,
) -> Result<Finding> {
    let reads = read_markers(&cluster.etcd, &cluster.members()).await;
    if reads.replies.iter().all(Result::is_err) {
        return Ok(Finding::NotYet("no member that serves a linearizable read".to_owned()));
    }
    Ok(match reads.replies.iter().flatten().find_map(difference) {
        Some(difference) if wants_same => Finding::Wrong(difference),
        None if !wants_same => Finding::NotYet("no change".to_owned()),
        Some(_) | None => Finding::True(reads.last_reply_at),
    })
}
