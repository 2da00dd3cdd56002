//! Conditions on the cluster, each asked of etcd itself.

use super::{Condition, Found};
use crate::runner::Stage;
use anyhow::{Context, Result, anyhow, bail, ensure};
use etcd_client::{GetOptions, GetResponse, Txn, TxnOp};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Etcd, Lab, Member, Recorder, Stop, wait};
use quorate_spec::{Expect, LabKind, Plan};
use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::Instant;

/// Longer than an election, so that one is not taken for a lost quorum. It is scaled, so that a slow host is not either.
const NO_QUORUM_WINDOW: Duration = Duration::from_secs(3);
/// etcd's election timeout. A cluster that commits nothing for this long has no working leader.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);
/// It is scaled, as a slow host that commits fewer would fall ever further behind.
const WRITE_EVERY: Duration = Duration::from_millis(40);
/// Outside the workload's prefix, as these calls are not in the history.
const PROBE_KEY: &str = "/quorate-probe/quorum";
const MARKERS: &str = "/quorate-probe/data/";

/// The cluster as it was at the start.
pub(crate) struct Baseline {
    cluster: u64,
    markers: BTreeMap<String, String>,
}

impl Baseline {
    /// Waits for the first write and then for every member, records how long each took, and writes the markers. The times count from `from`.
    pub(crate) async fn establish(plan: &Plan, lab: &Lab, recorder: &Recorder, from: Micros) -> Result<Self, Stop> {
        let (wanted, etcd) = (plan.scenario.etcd.members, &lab.etcd);
        let usual = Duration::from_secs(if plan.scenario.lab == LabKind::Containers { 30 } else { 120 });
        let limit = plan.scenario.etcd.ready_within.map_or(wait::scaled(usual), |span| span.0);

        // A target's own steps may wait for the members, which must not stretch a requirement's deadline.
        let spent = plan.scenario.requirement.as_ref().map_or(Duration::ZERO, |_| lab.since_asked());

        let first_write = OnceCell::new();
        let ready = wait::within("the members", limit.saturating_sub(spent), || async {
            let pods = lab.view.pods();
            let exited = pods.iter().find(|pod| plan.scenario.lab == LabKind::Containers && pod.state == "Exited");
            if let Some(pod) = exited {
                return Ok(Err(format!("{} end with {}", pod.name, pod.reason.as_deref().unwrap_or_default())));
            }
            let members = lab.view.members();
            if members.is_empty() {
                let states: Vec<String> = pods.iter().map(|pod| format!("{} {}", pod.name, pod.state)).collect();
                bail!("no member among the pods [{}], as {}", states.join(", "), lab.without_members(plan).await?);
            }
            if first_write.get().is_none() {
                commit(etcd, &members, wait::scaled(PATIENCE))
                    .await
                    .map_err(|error| anyhow!("no write commit ({error})"))?;
                first_write.get_or_init(|| recorder.now());
            }
            match count_healthy(etcd, &members, wanted).await {
                Found::True(_) => Ok(Ok(members)),
                Found::NotYet(saw) | Found::Wrong(saw) => Err(anyhow!(saw)),
            }
        });
        let expected = format!("{wanted} healthy members within {limit:?}");
        let members = ready.await.map_err(|last| Stop::late("set-up", &expected, &last))?;
        let members = members.map_err(|saw| Stop::Failed { check: "set-up", expected, saw, timed: false })?;
        for (name, at) in [("first-write", first_write.into_inner().unwrap_or(from)), ("set-up", recorder.now())] {
            recorder.record(Event::Measure { name: name.to_owned(), seconds: (at - from) as f64 / 1e6, open: false });
        }

        if let Some(version) = lab.etcd_version(plan) {
            check_version(etcd, &members, version).await?;
        }
        let markers: BTreeMap<String, String> =
            (0..20).map(|index| (format!("{MARKERS}{index:02}"), format!("{:016x}", rand::random::<u64>()))).collect();
        let puts: Vec<TxnOp> =
            markers.iter().map(|(key, value)| TxnOp::put(key.as_str(), value.as_str(), None)).collect();
        let written = etcd
            .call(&members[0], wait::scaled(10 * PATIENCE), |mut client| async move {
                client.txn(Txn::new().and_then(puts)).await
            })
            .await;
        let failed = |error: anyhow::Error| Stop::Failed {
            check: "set-up",
            expected: "a write to commit".to_owned(),
            saw: error.to_string(),
            timed: true,
        };
        Ok(Self { cluster: written.map_err(failed)?.header().context("a reply has no header")?.cluster_id(), markers })
    }
}

/// A target that ignores the version would otherwise be reported as tested on it.
async fn check_version(etcd: &Etcd, members: &[Member], wanted: &str) -> Result<()> {
    for member in members {
        let status =
            etcd.call(member, wait::scaled(10 * PATIENCE), |mut client| async move { client.status().await }).await?;
        ensure!(
            status.version() == wanted,
            "{} runs etcd {}, but the scenario asks for {wanted}",
            member.name,
            status.version()
        );
    }
    Ok(())
}

/// Succeeds as soon as a write commits. Writes keep starting, as one that went to a dead leader is never answered.
async fn commit(etcd: &Etcd, members: &[Member], window: Duration) -> Result<()> {
    let write = async |member: &Member| {
        etcd.call(member, window, |mut client| async move { client.put(PROBE_KEY, "", None).await }).await
    };
    let (mut ticks, mut writes) = (tokio::time::interval(wait::scaled(WRITE_EVERY)), FuturesUnordered::new());
    let mut errors: BTreeMap<&str, String> =
        members.iter().map(|member| (member.name.as_str(), "no answer".to_owned())).collect();
    let mut end = std::pin::pin!(tokio::time::sleep(window));
    loop {
        tokio::select! {
            biased;
            Some((member, outcome)) = writes.next() => match outcome {
                Ok(_) => return Ok(()),
                Err(error) => drop(errors.insert(member, format!("{error}"))),
            },
            () = &mut end => break,
            _ = ticks.tick() => writes.extend(members.iter().map(|member| async { (member.name.as_str(), write(member).await) })),
        }
    }
    Err(anyhow!(errors.iter().map(|(member, error)| format!("{member}: {error}")).collect::<Vec<_>>().join("; ")))
}

/// A linearizable read of the markers through each member, and when the last reply came, or else when they were asked.
pub(super) async fn read_markers(etcd: &Etcd, members: &[Member]) -> (Vec<Result<GetResponse>>, Instant) {
    let latest = &Cell::new(Instant::now());
    let read = |mut client: etcd_client::Client| async move {
        client.get(MARKERS, Some(GetOptions::new().with_prefix())).await.inspect(|_| latest.set(Instant::now()))
    };
    (join_all(members.iter().map(|member| etcd.call(member, PATIENCE, read))).await, latest.get())
}

pub(super) async fn is_down(stage: &Stage<'_>) -> bool {
    commit(&stage.etcd, &stage.lab.view.members(), wait::scaled(NO_QUORUM_WINDOW)).await.is_err()
}

async fn count_healthy(etcd: &Etcd, members: &[Member], wanted: usize) -> Found {
    let (replies, at) = read_markers(etcd, members).await;
    let healthy: BTreeSet<(u64, u64)> = replies
        .iter()
        .flatten()
        .flat_map(|reply| reply.header())
        .map(|one| (one.cluster_id(), one.member_id()))
        .collect();
    let clusters = healthy.iter().map(|(cluster, _)| cluster).collect::<BTreeSet<_>>().len();
    let ill: Vec<String> = members
        .iter()
        .zip(&replies)
        .filter_map(|(member, reply)| Some(format!("{}: {}", member.name, reply.as_ref().err()?)))
        .collect();
    match (clusters, healthy.len()) {
        (0 | 1, count) if count == wanted => Found::True(at),
        (0 | 1, count) if ill.is_empty() => Found::NotYet(count.to_string()),
        (0 | 1, count) => Found::NotYet(format!("{count} ({})", ill.join("; "))),
        (_, count) => Found::Wrong(format!("{count} members in {clusters} separate clusters")),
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
            let (began, window) = (Instant::now(), if wanted { PATIENCE } else { wait::scaled(NO_QUORUM_WINDOW) });
            Ok(match (commit(etcd, &view.members(), window).await, wanted) {
                (Ok(()), true) => Found::True(Instant::now()),
                (Err(_), false) => Found::True(began),
                (Ok(()), false) => Found::NotYet("a write commit".to_owned()),
                (Err(errors), true) => Found::NotYet(format!("no write commit ({errors})")),
            })
        })
    });
    let healthy = expect.healthy_members.map(|wanted| {
        Condition::new("healthy-members", format!("{wanted} healthy members"), move || async move {
            Ok(count_healthy(etcd, &view.members(), wanted).await)
        })
    });
    let recovered = expect.recovered.map(|_| {
        Condition::new("recovered", "every voter to serve", move || async move {
            let (voters, learners) = (stage.monitor.voters(), stage.monitor.learners());
            if voters == 0 || (stage.plan.target.is_some() && (voters, learners) != (stage.size, 0)) {
                return Ok(Found::NotYet(format!("{voters} voters and {learners} learners, not {} and 0", stage.size)));
            }
            Ok(count_healthy(etcd, &view.members(), voters).await)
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
