//! Conditions on what the target has made and says.

use super::claims::{Fact, Listed, Truth};
use super::{Condition, Found};
use crate::runner::Stage;
use crate::runner::probes::{PATIENCE, read_markers};
use anyhow::{Context, Result, bail};
use futures::future::join_all;
use quorate_judge::Cause;
use quorate_judge::history::{Event, PodState};
use quorate_report::ClusterDiagnosis;
use quorate_spec::{Expect, ObjectExpectation, Status};
use serde_json::Value;

async fn truth(stage: &Stage<'_>) -> Truth {
    let (etcd, members) = (&stage.etcd, stage.lab.view.members());
    let accounts = members.iter().map(|member| {
        etcd.call(member, PATIENCE, |mut client| async move {
            Ok((client.status().await?, client.member_list().await.ok()))
        })
    });
    let (accounts, (reads, _)) = tokio::join!(join_all(accounts), read_markers(etcd, &members));
    let (mut truth, pods) = (Truth::default(), stage.lab.view.pods());
    for ((member, account), read) in members.iter().zip(accounts).zip(reads) {
        let (serves, (status, listed)) = (read.is_ok(), account.ok().unzip());
        let header = status.as_ref().and_then(|status| status.header());
        truth.cluster = truth.cluster.or(header.map(|header| header.cluster_id()));
        // The list of a member that is cut off may be old.
        if let Some(listed) = listed.flatten().filter(|_| serves || truth.membership.is_none()) {
            let entry = |one: &etcd_client::Member| Listed {
                name: one.name().to_owned(),
                id: one.id(),
                learner: one.is_learner(),
            };
            truth.membership = Some(listed.members().iter().map(entry).collect());
        }
        truth.members.push(Fact {
            name: member.name.clone(),
            pod_is_ready: pods.iter().any(|pod| pod.name == member.name && pod.state == PodState::Ready),
            serves,
            leads: serves && header.map(|header| header.member_id()) == status.as_ref().map(|status| status.leader()),
            version: status.as_ref().map(|status| status.version().to_owned()),
        });
    }
    truth
}

async fn object_of(stage: &Stage<'_>, status: &Status) -> Result<Option<Value>> {
    let (kind, name) = (Some(status.kind.clone()), Some(status.name.clone()));
    let found = stage.lab.objects()?.find(&ObjectExpectation { kind, name, ..Default::default() }).await;
    Ok(found.context("cannot read the target's `status`")?.pop().map(|(_, object)| object))
}

async fn false_claims(stage: &Stage<'_>) -> Result<Option<String>> {
    let truth = truth(stage).await;
    let lies = match stage.plan.target.as_ref().and_then(|(target, _)| target.status.as_ref()) {
        None => truth.false_claims(None),
        Some(status) => match object_of(stage, status).await? {
            Some(object) if !status.has_claims() && object["status"].as_object().is_some_and(|all| !all.is_empty()) => {
                bail!(
                    "the target's `status` has no path, but {} {} has the status {}",
                    status.kind,
                    status.name,
                    object["status"]
                )
            }
            Some(object) => truth.false_claims(Some((status, &object))),
            None => vec![format!("no {} {}, which the target's `status` names", status.kind, status.name)],
        },
    };
    Ok((!lies.is_empty()).then(|| lies.join("; ")))
}

/// A diagnosis that could not check everything, and found nothing, shows nothing either way.
async fn faults(stage: &Stage<'_>) -> Result<Option<String>> {
    let sites = stage.lab.diagnose(stage.plan.target.as_ref().map(|(target, _)| &**target)).await?;
    let examined: Vec<ClusterDiagnosis> =
        sites.into_iter().map(|site| ClusterDiagnosis::new(site.name, &site.evidence, site.unchecked)).collect();
    let causes: Vec<Cause> =
        examined.iter().flat_map(ClusterDiagnosis::faults).map(|finding| finding.cause.clone()).collect();
    let names = causes.iter().map(|cause| cause.name.as_str()).collect::<Vec<_>>().join(", ");
    if let Some(gap) = examined.iter().flat_map(|one| &one.unchecked).find(|gap| gap.blocked && causes.is_empty()) {
        bail!("the diagnosis could not check {}: {}", gap.what, gap.why);
    }
    stage.recorder.record(Event::Diagnosis { causes });
    Ok((!names.is_empty()).then_some(names))
}

/// `trouble` gives what is wrong, if anything is. The condition is that nothing is, or with `sound` false that something is.
fn condition<'a, F: Future<Output = Result<Option<String>>> + 'a>(
    (check, sound, soundness): (&'static str, bool, &'static str),
    trouble: impl Fn() -> F + 'a,
) -> Condition<'a> {
    Condition::new(check, format!("{}{soundness}", if sound { "" } else { "anything but " }), move || {
        let trouble = trouble();
        async move {
            let trouble = trouble.await?;
            Ok(Found::unless(if sound { trouble } else { trouble.is_none().then(|| soundness.to_owned()) }))
        }
    })
}

pub(super) fn conditions<'a>(stage: &'a Stage, expect: &'a Expect) -> Vec<Condition<'a>> {
    let leftovers = move || async move {
        let left = stage.lab.backend().require_target()?.leftovers().await?;
        Ok((!left.is_empty()).then(|| format!("{} left", left.join(", "))))
    };
    let all = [
        expect.spread.map(|wanted| {
            condition(("spread", wanted, "members that are kept apart"), || async {
                stage.lab.backend().require_target()?.placement_problem().await
            })
        }),
        expect.true_status.map(|wanted| condition(("true-status", wanted, "a true status"), || false_claims(stage))),
        expect
            .faultless
            .map(|wanted| condition(("faultless", wanted, "a diagnosis without a fault"), || faults(stage))),
        expect.leftovers.map(|wanted| condition(("leftovers", !wanted, "nothing left of the cluster"), leftovers)),
    ];
    all.into_iter().flatten().collect()
}
