//! Waits for the members to start, and writes the keys that `same-data` later compares.

use super::cluster::{
    ANSWER_LIMIT, Account, Baseline, Cluster, MARKER_PREFIX, Readiness, commit_write, wait_until_ready,
};
use super::to_seconds;
use anyhow::{Context, Result, anyhow, bail, ensure};
use etcd_client::{Txn, TxnOp};
use quorate_judge::history::{Event, Micros, PodState};
use quorate_lab::{Etcd, LiveService, Login, Member, StepError, wait};
use quorate_spec::{AuthMode, Capability};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;

const CHECK: &str = "set-up";
const MARKER_COUNT: usize = 20;
/// How long the members may take to serve, unless the scenario sets `etcd.ready-within`.
const LIMIT_WITHOUT_TARGET: Duration = Duration::from_secs(30);
const LIMIT_WITH_TARGET: Duration = Duration::from_mins(2);
/// How long the client Service may take to lead to a member, once every member is Ready.
const SERVICE_LIMIT: Duration = Duration::from_secs(30);
/// The timeout of a call to a member that has just started.
const CALL_LIMIT: Duration = Duration::from_secs(10);

struct Started {
    first_write_at: Micros,
    all_served_at: Micros,
    members: Vec<Member>,
}

/// How the wait for the members ended, unless it timed out.
enum StartOutcome {
    Started(Started),
    /// A member has exited, and nothing in this lab restarts it. The text says which member, and why.
    Exited(String),
}

/// Waits until every member serves and is Ready. The measures `first-write` and `set-up` count from `measured_from`.
pub(super) async fn wait_for_members(cluster: &Cluster<'_>, measured_from: Micros) -> Result<Baseline, StepError> {
    // A requirement's deadline counts from when the cluster was requested, because the target's own install steps may
    // already have waited for the members.
    let is_requirement = cluster.plan.scenario.requirement.is_some();
    let already_waited = match cluster.lab.backend().target() {
        Some(target) if is_requirement => target.time_since_create(),
        _ => Duration::ZERO,
    };
    let wait_began = Instant::now() - already_waited;
    let started = loop {
        let started = wait_until_all_serve(cluster, wait_began).await?;
        let names: Vec<String> = started.members.iter().map(|member| member.name.clone()).collect();
        match wait_until_ready(cluster, CHECK, &names, started.all_served_at, Duration::ZERO).await? {
            Readiness::Ready => break started,
            Readiness::Restarted => {}
        }
    };
    for (name, at) in [("first-write", started.first_write_at), ("set-up", started.all_served_at)] {
        let seconds = to_seconds(at - measured_from);
        cluster.recorder.record_at(at, Event::Measure { name: name.to_owned(), seconds, open: false });
    }
    set_up_authentication(cluster, &started.members[0]).await?;
    if let Some(service) = cluster.service() {
        wait_for_service(cluster, service).await?;
    }
    if let Some(version) = cluster.lab.etcd_version(cluster.plan) {
        check_version(cluster, &started.members, version).await?;
    }
    // The markers come after this, so that `same-data` finds a member that does not sync.
    quorate_lab::faults::power_cut::sync_disks(cluster.lab.backend()).await?;
    write_markers(&cluster.etcd, &started.members[0]).await
}

/// Returns how long the members may take to serve. The limit can grow during the wait, because it depends on the
/// election timeout, which is known only once a member has started.
fn time_limit(cluster: &Cluster) -> Duration {
    if let Some(stated) = cluster.plan.scenario.etcd.ready_within {
        return stated.0;
    }
    let default = if cluster.can(Capability::Target) { LIMIT_WITH_TARGET } else { LIMIT_WITHOUT_TARGET };
    wait::scaled(cluster.recorder.allow_for_elections(default))
}

async fn wait_until_all_serve(cluster: &Cluster<'_>, wait_began: Instant) -> Result<Started, StepError> {
    let first_write_at = Cell::new(None);
    loop {
        let limit = time_limit(cluster);
        let expected = format!("{} healthy members within {limit:?}", cluster.plan.scenario.etcd.members);
        let time_left = limit.saturating_sub(wait_began.elapsed());
        match wait::within("the members", time_left, || check_start(cluster, &first_write_at)).await {
            Ok(StartOutcome::Started(started)) => return Ok(started),
            Ok(StartOutcome::Exited(saw)) => {
                return Err(StepError::Failed { check: CHECK, expected, saw, timed: false });
            }
            // The limit has grown, so keep waiting.
            Err(_) if time_limit(cluster) > limit => {}
            Err(_) if time_left.is_zero() => {
                let saw = "no members that served by then and kept running".to_owned();
                return Err(StepError::Failed { check: CHECK, expected, saw, timed: true });
            }
            Err(last_seen) => return Err(StepError::late(CHECK, expected, &last_seen)),
        }
    }
}

/// Checks the members once. An error means that they have not all started yet, and describes their state.
async fn check_start(cluster: &Cluster<'_>, first_write_at: &Cell<Option<Micros>>) -> Result<StartOutcome> {
    let pods = cluster.lab.view.pods();
    if !cluster.can(Capability::RestartsMembers)
        && let Some(pod) = pods.iter().find(|pod| pod.state == PodState::Exited)
    {
        let reason = pod.reason.as_deref().unwrap_or_default();
        return Ok(StartOutcome::Exited(format!("{} end with {reason}", pod.name)));
    }
    let members = cluster.members();
    if members.is_empty() {
        let states: Vec<String> = pods.iter().map(|pod| format!("{} {}", pod.name, pod.state)).collect();
        let reason = cluster.lab.backend().require_target()?.describe_unmatched_pods(cluster.plan).await?;
        bail!("no member among the pods [{}], as {reason}", states.join(", "));
    }
    let first_write_at = match first_write_at.get() {
        Some(at) => at,
        None => {
            let committed = commit_write(&cluster.etcd, &members, wait::scaled(ANSWER_LIMIT)).await;
            committed.map_err(|error| anyhow!("no write commit ({error})"))?;
            let now = cluster.recorder.now();
            first_write_at.set(Some(now));
            now
        }
    };
    let health = cluster.health_of(&members).await;
    if let Some(saw) = health.mismatch(cluster.plan.scenario.etcd.members) {
        bail!(saw);
    }
    let members = members.into_iter().filter(|member| health.serving.contains(&member.name)).collect();
    Ok(StartOutcome::Started(Started { first_write_at, all_served_at: cluster.recorder.now(), members }))
}

/// Turns authentication on if the scenario asks for it. On Kubernetes, waits for the target to do so. Without that
/// wait, a target that ignores its password would be reported as tested with one.
async fn set_up_authentication(cluster: &Cluster<'_>, member: &Member) -> Result<(), StepError> {
    let settings = &cluster.plan.scenario.etcd;
    if settings.auth == AuthMode::None {
        return Ok(());
    }
    let limit = wait::scaled(CALL_LIMIT);
    if !cluster.can(Capability::Target) {
        let account = Account::choose(&cluster.etcd, settings)?;
        let enabled = cluster.etcd.call(member, limit, |client| account.enable_authentication(client)).await;
        return Ok(enabled.context("cannot turn authentication on")?);
    }
    let log_in = || async {
        let Login { user, password } = cluster.etcd.login().context("no password")?;
        let request =
            |client: etcd_client::Client| async move { client.auth_client().authenticate(user, password).await };
        cluster.etcd.call(member, limit, request).await.map(drop)
    };
    let limit = time_limit(cluster);
    let outcome = wait::within("a login", limit, log_in).await;
    outcome.map_err(|last_seen| StepError::late(CHECK, format!("authentication to be on within {limit:?}"), &last_seen))
}

/// Waits until a read through the Service is answered. Only a requirement fails if none is, because other scenarios may
/// break the Service on purpose.
async fn wait_for_service(cluster: &Cluster<'_>, service: &LiveService) -> Result<(), StepError> {
    let limit = wait::scaled(SERVICE_LIMIT);
    let read = || async {
        service.check_exists()?;
        ensure!(!service.ready_pods().is_empty(), "the Service {} with no ready endpoint", service.name);
        service.read(&cluster.etcd, wait::scaled(ANSWER_LIMIT)).await
    };
    match wait::within("the Service", limit, read).await {
        Err(last_seen) if cluster.plan.scenario.requirement.is_some() => {
            // A wrong name or port may be a mistake in the target's file.
            service.check_exists()?;
            Err(StepError::late(CHECK, format!("the client Service to lead to a member within {limit:?}"), &last_seen))
        }
        _ => Ok(()),
    }
}

/// Fails if a member runs a version other than `wanted`. Without this check, a target that ignores the requested
/// version would be reported as tested on that version.
async fn check_version(cluster: &Cluster<'_>, members: &[Member], wanted: &str) -> Result<()> {
    for member in members {
        let status = cluster.status(member, wait::scaled(CALL_LIMIT)).await?;
        let running = status.version();
        ensure!(running == wanted, "{} runs etcd {running}, but the scenario asks for {wanted}", member.name);
    }
    Ok(())
}

async fn write_markers(etcd: &Etcd, member: &Member) -> Result<Baseline, StepError> {
    let random_marker = |index| (format!("{MARKER_PREFIX}{index:02}"), format!("{:016x}", rand::random::<u64>()));
    let markers: BTreeMap<String, String> = (0..MARKER_COUNT).map(random_marker).collect();
    let puts: Vec<TxnOp> = markers.iter().map(|(key, value)| TxnOp::put(key.as_str(), value.as_str(), None)).collect();
    let write = |mut client: etcd_client::Client| async move { client.txn(Txn::new().and_then(puts)).await };
    let reply = etcd.call(member, wait::scaled(CALL_LIMIT), write).await.map_err(|error| StepError::Failed {
        check: CHECK,
        expected: "a write to commit".to_owned(),
        saw: error.to_string(),
        timed: true,
    })?;
    let cluster_id = reply.header().context("a reply has no header")?.cluster_id();
    Ok(Baseline { cluster_id, markers })
}
