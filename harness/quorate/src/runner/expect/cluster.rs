//! Conditions on the cluster, each asked of etcd itself.

use super::{Condition, Found};
use crate::runner::Stage;
use crate::runner::probes::{Health, PATIENCE, commit, read_markers};
use anyhow::Result;
use etcd_client::GetResponse;
use futures::future::join_all;
use quorate_judge::history::FaultKind;
use quorate_lab::{Member, RecordedFault, timed_out, wait};
use quorate_spec::Expect;
use std::collections::BTreeSet;
use tokio::time::Instant;

/// An election starts within two timeouts, so this many without a commit are no election.
const NO_QUORUM_TIMEOUTS: u32 = 3;

/// True if no write commits, and the members that the harness cannot reach are too few to have a quorum of their own.
pub(super) async fn no_quorum(stage: &Stage<'_>) -> Found {
    let began = Instant::now();
    let members = stage.lab.view.members();
    let window = wait::scaled(NO_QUORUM_TIMEOUTS * stage.recorder.election_timeout());
    if commit(&stage.etcd, &members, window).await.is_ok() {
        return Found::NotYet("a write commit".to_owned());
    }
    let unreachable = join_all(members.iter().map(|member| why_unreachable(stage, member))).await;
    let unreachable: Vec<String> = unreachable.into_iter().flatten().collect();
    if unreachable.len() > stage.monitor.voters() / 2 {
        return Found::Unknown(format!(
            "no write commits, but a majority of the members run and cannot be reached, so they may have a quorum ({})",
            unreachable.join("; ")
        ));
    }
    Found::TrueByTimeouts(began)
}

/// Whether an open fault keeps the member out of any quorum, whatever the harness can reach.
fn is_kept_from_quorum(stage: &Stage, member: &Member, fault: &RecordedFault) -> bool {
    let minority = stage.monitor.voters() / 2;
    match fault.kind {
        FaultKind::Pause | FaultKind::StopNode | FaultKind::PowerCut | FaultKind::RestartNode => true,
        // Members that are cut off together, or that share a node, still reach each other.
        FaultKind::Partition => fault.members.len() <= minority,
        FaultKind::CutNode => {
            stage.lab.view.members().iter().filter(|other| other.node == member.node).count() <= minority
        }
        _ => false,
    }
}

/// Returns the error of a member that may be part of a quorum although the harness gets no answer from it.
async fn why_unreachable(stage: &Stage<'_>, member: &Member) -> Option<String> {
    let mut faults = stage.recorder.faults();
    faults.retain(|fault| fault.healed.is_none() && fault.members.contains(&member.name));
    if member.container.is_none() || faults.iter().any(|fault| is_kept_from_quorum(stage, member, fault)) {
        return None;
    }
    let status = stage.etcd.call(member, wait::scaled(PATIENCE), |mut client| async move { client.status().await });
    let error = status.await.err()?;
    // A member that starts without a quorum, or whose disk hangs, accepts connections and answers nothing.
    let may_hang =
        stage.monitor.is_starting(&member.name) || faults.iter().any(|fault| fault.kind == FaultKind::StallDisk);
    let hangs = may_hang && timed_out(&error) && stage.etcd.accepts_connections(member).await;
    let is_down = hangs || error.to_string().contains("Connection refused");
    (!is_down).then(|| format!("{}: {error}", member.name))
}

async fn count_healthy(stage: &Stage<'_>, wanted: usize) -> Found {
    let health = Health::of(&stage.etcd, &stage.lab.view.members()).await;
    stage.health.replace(Some(health.clone()));
    match health.differs_from(wanted) {
        Some(saw) if health.has_separate_clusters() => Found::Wrong(saw),
        Some(saw) => Found::NotYet(saw),
        None if health.may_be_only_slow => Found::TrueByTimeouts(health.at),
        None => Found::True(health.at),
    }
}

/// `differs` says how one member's reply departs from the baseline. With no reply, nothing is known either way.
async fn compare(stage: &Stage<'_>, same: bool, differs: impl Fn(&GetResponse) -> Option<String>) -> Result<Found> {
    let (replies, at) = read_markers(&stage.etcd, &stage.lab.view.members()).await;
    Ok(match (replies.iter().flatten().find_map(differs), same) {
        _ if replies.iter().all(Result::is_err) => {
            Found::NotYet("no member that serves a linearizable read".to_owned())
        }
        (Some(difference), true) => Found::Wrong(difference),
        (None, false) => Found::NotYet("no change".to_owned()),
        _ => Found::True(at),
    })
}

pub(super) fn conditions<'a>(stage: &'a Stage, expect: &'a Expect) -> Vec<Condition<'a>> {
    // Before the members have come up, validation allows none of these.
    let Some(baseline) = &stage.baseline else { return Vec::new() };
    let (etcd, view) = (&stage.etcd, &stage.lab.view);
    let quorum = expect.quorum.map(|wanted| {
        Condition::new("quorum", if wanted { "quorum" } else { "no quorum" }, move || async move {
            if !wanted {
                return Ok(no_quorum(stage).await);
            }
            let committed = commit(etcd, &view.members(), PATIENCE).await;
            Ok(Found::unless(committed.err().map(|errors| format!("no write commit ({errors})"))))
        })
    });
    let healthy = expect.healthy_members.map(|wanted| {
        Condition::new("healthy-members", format!("{wanted} healthy members"), move || async move {
            Ok(count_healthy(stage, wanted).await)
        })
    });
    let recovered = expect.recovered.map(|_| {
        Condition::new("recovered", "every voter to serve", move || async move {
            let (voters, learners) = (stage.monitor.voters(), stage.monitor.learners());
            if voters == 0 || (stage.plan.target.is_some() && (voters, learners) != (stage.size, 0)) {
                return Ok(Found::NotYet(format!("{voters} voters and {learners} learners, not {} and 0", stage.size)));
            }
            Ok(count_healthy(stage, voters).await)
        })
    });
    let cluster = expect.same_cluster.map(|same| {
        Condition::new(
            "same-cluster",
            format!("{} cluster {:x}", if same { "the" } else { "another than" }, baseline.cluster),
            move || {
                compare(stage, same, |reply| {
                    let id = reply.header().map_or(0, |header| header.cluster_id());
                    (id != baseline.cluster).then(|| format!("cluster {id:x}"))
                })
            },
        )
    });
    let data = expect.same_data.map(|same| {
        Condition::new("same-data", if same { "the same data" } else { "other data" }, move || {
            compare(stage, same, |reply| {
                let intact = |kv: &&etcd_client::KeyValue| {
                    kv.key_str()
                        .ok()
                        .and_then(|key| baseline.markers.get(key))
                        .is_some_and(|value| value.as_bytes() == kv.value())
                };
                let (intact, written) = (reply.kvs().iter().filter(intact).count(), baseline.markers.len());
                (intact != written).then(|| format!("{intact} of the {written} keys that were written at the start"))
            })
        })
    });
    let nodes = expect.nodes.map(|wanted| {
        Condition::new("nodes", format!("members on {wanted} nodes"), move || async move {
            let nodes: BTreeSet<String> = view.members().into_iter().filter_map(|member| member.node).collect();
            Ok(Found::unless(
                (nodes.len() != wanted).then(|| format!("{} ({})", nodes.len(), Vec::from_iter(nodes).join(", "))),
            ))
        })
    });
    [quorum, healthy, recovered, cluster, data, nodes].into_iter().flatten().collect()
}
