//! Conditions on what the target has created and reports: `spread`, `true-status`, `service`,
//! `faultless` and `leftovers`.

use super::claims::{ActualMember, ActualState, ListedMember, false_claims};
use super::evaluator::{Evaluator, Finding};
use crate::runner::cluster::{ANSWER_LIMIT, Cluster, check_service, read_markers};
use anyhow::{Context, Result, bail};
use etcd_client::{MemberListResponse, StatusResponse};
use futures::future::join_all;
use quorate_judge::Cause;
use quorate_judge::history::{Event, ObjectsLeft, PodState};
use quorate_lab::{Lab, Member};
use quorate_report::ClusterDiagnosis;
use quorate_spec::{ObjectExpectation, Status};
use serde_json::Value;

pub(super) fn spread(lab: &Lab, wanted: bool) -> Evaluator<'_> {
    absence_of_problem("members that are kept apart", wanted, move || async move {
        lab.backend().require_target()?.placement_problem().await
    })
}

pub(super) fn true_status<'a>(cluster: &'a Cluster, wanted: bool) -> Evaluator<'a> {
    absence_of_problem("a true status", wanted, || describe_false_claims(cluster))
}

pub(super) fn service<'a>(cluster: &'a Cluster, wanted: bool) -> Result<Evaluator<'a>> {
    let service = cluster.service().context("the target names no `client-service`")?;
    Ok(absence_of_problem("a Service that leads to the members that serve", wanted, move || async move {
        Ok(check_service(cluster, service).await.err().map(|problem| format!("{problem:#}")))
    }))
}

pub(super) fn faultless<'a>(cluster: &'a Cluster, wanted: bool) -> Evaluator<'a> {
    absence_of_problem("a diagnosis without a fault", wanted, || diagnose(cluster))
}

pub(super) fn leftovers<'a>(cluster: &'a Cluster, wants_leftovers: bool) -> Evaluator<'a> {
    let lab = cluster.lab;
    absence_of_problem("nothing left of the cluster", !wants_leftovers, move || async move {
        let target = lab.backend().require_target()?;
        let objects = target.leftovers().await?;
        if objects.is_empty()
            && !wants_leftovers
            && let Some(reason) = target.why_leftovers_may_be_unseen().await?
        {
            let how = format!("only the scenario's namespaces were checked for leftovers, although {reason}");
            cluster.recorder.record(Event::TestedLess { how });
        }
        Ok((!objects.is_empty()).then(|| ObjectsLeft(objects.join(", ")).to_string()))
    })
}

/// Builds a condition that is true if `find_problem` finds nothing. If `wants_good_state` is false, the condition is
/// the opposite. `good_state` describes the state without a problem.
fn absence_of_problem<'a, F>(
    good_state: &'static str,
    wants_good_state: bool,
    find_problem: impl Fn() -> F + 'a,
) -> Evaluator<'a>
where
    F: Future<Output = Result<Option<String>>> + 'a,
{
    let expected = if wants_good_state { good_state.to_owned() } else { format!("anything but {good_state}") };
    Evaluator::new(expected, move || {
        let problem = find_problem();
        async move {
            Ok(match problem.await? {
                Some(problem) if wants_good_state => Finding::NotYet(problem),
                None if !wants_good_state => Finding::NotYet(good_state.to_owned()),
                Some(_) | None => Finding::true_now(),
            })
        }
    })
}

/// Returns the names of the faults that `quorate diagnose` finds, and records them. Fails if the diagnosis finds no
/// fault but could not make an essential check, because such a diagnosis proves nothing.
async fn diagnose(cluster: &Cluster<'_>) -> Result<Option<String>> {
    let target = cluster.plan.target_definition().map(|target| &**target);
    let reports = cluster.lab.diagnose(target).await?;
    let diagnoses: Vec<ClusterDiagnosis> = reports
        .into_iter()
        .map(|report| ClusterDiagnosis::new(report.name, &report.evidence, report.unchecked))
        .collect();
    let causes: Vec<Cause> =
        diagnoses.iter().flat_map(ClusterDiagnosis::faults).map(|fault| fault.cause.clone()).collect();
    let blocked_check = diagnoses.iter().flat_map(|diagnosis| &diagnosis.unchecked).find(|check| check.blocked);
    if causes.is_empty()
        && let Some(check) = blocked_check
    {
        bail!("the diagnosis could not check {}: {}", check.what, check.why);
    }
    let names: Vec<&str> = causes.iter().map(|cause| cause.name.as_str()).collect();
    let problem = (!names.is_empty()).then(|| names.join(", "));
    cluster.recorder.record(Event::Diagnosis { causes });
    Ok(problem)
}

async fn describe_false_claims(cluster: &Cluster<'_>) -> Result<Option<String>> {
    let actual = read_actual_state(cluster).await;
    let status = cluster.plan.target_definition().and_then(|target| target.status.as_ref());
    let claims = match status {
        None => false_claims(&actual, None),
        Some(status) => {
            let Status { kind, name, .. } = status;
            let Some(object) = read_status_object(cluster.lab, status).await? else {
                return Ok(Some(format!("no {kind} {name}, which the target's `status` names")));
            };
            let object_has_status = object["status"].as_object().is_some_and(|fields| !fields.is_empty());
            if object_has_status && !status.has_claims() {
                bail!("the target's `status` has no path, but {kind} {name} has the status {}", object["status"]);
            }
            false_claims(&actual, Some((status, &object)))
        }
    };
    Ok((!claims.is_empty()).then(|| claims.join("; ")))
}

async fn read_status_object(lab: &Lab, status: &Status) -> Result<Option<Value>> {
    let wanted =
        ObjectExpectation { kind: Some(status.kind.clone()), name: Some(status.name.clone()), ..Default::default() };
    let mut found = lab.objects()?.find(&wanted).await.context("cannot read the target's `status`")?;
    Ok(found.pop().map(|(_, object)| object))
}

/// What one member says about itself and the cluster.
struct MemberReport {
    status: StatusResponse,
    member_list: Option<MemberListResponse>,
}

async fn read_member_report(cluster: &Cluster<'_>, member: &Member) -> Option<MemberReport> {
    let read = |mut client: etcd_client::Client| async move {
        let status = client.status().await?;
        Ok(MemberReport { status, member_list: client.member_list().await.ok() })
    };
    cluster.etcd.call(member, ANSWER_LIMIT, read).await.ok()
}

async fn read_actual_state(cluster: &Cluster<'_>) -> ActualState {
    let members = cluster.members();
    let reports = join_all(members.iter().map(|member| read_member_report(cluster, member)));
    let (reports, reads) = tokio::join!(reports, read_markers(&cluster.etcd, &members));
    let pods = cluster.lab.view.pods();
    let mut actual = ActualState::default();
    for ((member, report), read) in members.iter().zip(reports).zip(reads.replies) {
        let serves = read.is_ok();
        let status = report.as_ref().map(|report| &report.status);
        let header = status.and_then(StatusResponse::header);
        actual.cluster_id = actual.cluster_id.or(header.map(|header| header.cluster_id()));
        // Prefer the list of a member that serves, because a partitioned member's list may be out of date.
        if let Some(list) = report.as_ref().and_then(|report| report.member_list.as_ref())
            && (serves || actual.membership.is_none())
        {
            actual.membership = Some(list.members().iter().map(to_listed_member).collect());
        }
        actual.members.push(ActualMember {
            name: member.name.clone(),
            pod_is_ready: pods.iter().any(|pod| pod.name == member.name && pod.state == PodState::Ready),
            serves,
            leads: serves && header.map(|header| header.member_id()) == status.map(StatusResponse::leader),
            version: status.map(|status| status.version().to_owned()),
        });
    }
    actual
}

fn to_listed_member(member: &etcd_client::Member) -> ListedMember {
    ListedMember { name: member.name().to_owned(), id: member.id(), learner: member.is_learner() }
}
