//! Conditions on the members: how many serve, where they run, and what they report.

use super::evaluator::{Evaluator, Finding};
use crate::runner::cluster::{ANSWER_LIMIT, Cluster};
use anyhow::{Result, ensure};
use etcd_client::{AlarmAction, AlarmResponse, AlarmType, Client, MemberListResponse, StatusResponse};
use futures::future::join_all;
use quorate_spec::{Alarm, Capability, Version};
use std::cell::RefCell;
use std::collections::BTreeSet;

/// The names of the members that served at the latest evaluation of `healthy-members` or `recovered`. It stays `None`
/// in a step that has neither condition.
pub(super) type LastServing = RefCell<Option<Vec<String>>>;

/// Which members must answer for a condition to be true.
#[derive(Clone, Copy, PartialEq)]
enum MustAnswer {
    AtLeastOne,
    All,
}

pub(super) fn healthy<'a>(cluster: &'a Cluster, wanted: usize, last_serving: &'a LastServing) -> Evaluator<'a> {
    Evaluator::new(format!("{wanted} healthy members"), move || count_serving(cluster, wanted, last_serving))
}

pub(super) fn recovered<'a>(
    cluster: &'a Cluster,
    requested_size: usize,
    last_serving: &'a LastServing,
) -> Evaluator<'a> {
    Evaluator::new("every voter to serve", move || async move {
        let voters = cluster.monitor.voters();
        let learners = cluster.monitor.learners();
        // Without a target, steps change the membership directly, so any size is right.
        let has_wrong_size = cluster.can(Capability::Target) && (voters != requested_size || learners != 0);
        if voters == 0 || has_wrong_size {
            return Ok(Finding::NotYet(format!("{voters} voters and {learners} learners, not {requested_size} and 0")));
        }
        count_serving(cluster, voters, last_serving).await
    })
}

async fn count_serving(cluster: &Cluster<'_>, wanted: usize, last_serving: &LastServing) -> Result<Finding> {
    let health = cluster.health().await;
    last_serving.replace(Some(health.serving.clone()));
    Ok(match health.mismatch(wanted) {
        Some(saw) if health.has_separate_clusters() => Finding::Wrong(saw),
        Some(saw) => Finding::NotYet(saw),
        None if health.host_may_be_slow => Finding::TrueByTimeouts(health.last_reply_at),
        None => Finding::True(health.last_reply_at),
    })
}

pub(super) fn nodes<'a>(cluster: &'a Cluster, wanted: usize) -> Evaluator<'a> {
    Evaluator::new(format!("members on {wanted} nodes"), move || async move {
        let nodes: BTreeSet<String> = cluster.members().into_iter().filter_map(|member| member.node).collect();
        let count = nodes.len();
        let mismatch = (count != wanted).then(|| format!("{count} ({})", Vec::from_iter(nodes).join(", ")));
        Ok(Finding::from_mismatch(mismatch))
    })
}

pub(super) fn members<'a>(cluster: &'a Cluster, wanted: usize) -> Evaluator<'a> {
    Evaluator::new(format!("{wanted} members in the membership"), move || count_listed(cluster, wanted, |_| true))
}

pub(super) fn learners<'a>(cluster: &'a Cluster, wanted: usize) -> Evaluator<'a> {
    let expected = format!("{wanted} learners in the membership");
    Evaluator::new(expected, move || count_listed(cluster, wanted, etcd_client::Member::is_learner))
}

/// True if each member that answers lists exactly `wanted` members for which `is_counted` is true.
async fn count_listed(
    cluster: &Cluster<'_>,
    wanted: usize,
    is_counted: fn(&etcd_client::Member) -> bool,
) -> Result<Finding> {
    let call = |mut client: Client| async move { client.member_list().await };
    let mismatch = |reply: &MemberListResponse| {
        let count = reply.members().iter().filter(|member| is_counted(member)).count();
        (count != wanted).then(|| count.to_string())
    };
    query_every_member(cluster, MustAnswer::AtLeastOne, call, mismatch).await
}

pub(super) fn replaced<'a>(cluster: &'a Cluster, lost_ids: &'a [u64]) -> Result<Evaluator<'a>> {
    ensure!(!lost_ids.is_empty(), "the ID of the lost member is not known");
    let call = |mut client: Client| async move { client.member_list().await };
    let mismatch = move |reply: &MemberListResponse| {
        let listed = reply.members().iter().find(|member| lost_ids.contains(&member.id()));
        listed.map(|member| format!("the old ID {:x}", member.id()))
    };
    let expected = "every lost member to leave the membership";
    Ok(Evaluator::new(expected, move || query_every_member(cluster, MustAnswer::AtLeastOne, call, mismatch)))
}

pub(super) fn version<'a>(cluster: &'a Cluster, wanted: &'a str) -> Evaluator<'a> {
    let call = |mut client: Client| async move { client.status().await };
    let mismatch = move |status: &StatusResponse| {
        (status.version() != Version::strip_v(wanted)).then(|| status.version().to_owned())
    };
    let expected = format!("etcd {wanted} on every member");
    Evaluator::new(expected, move || query_every_member(cluster, MustAnswer::All, call, mismatch))
}

pub(super) fn alarm<'a>(cluster: &'a Cluster, wanted: Alarm) -> Evaluator<'a> {
    let call = |mut client: Client| async move { client.alarm(AlarmAction::Get, AlarmType::None, None).await };
    let mismatch = move |reply: &AlarmResponse| {
        let raised: Vec<String> =
            reply.alarms().iter().map(|raised| format!("{:?}", raised.alarm()).to_uppercase()).collect();
        let holds = if wanted == Alarm::None { raised.is_empty() } else { raised.contains(&wanted.to_string()) };
        (!holds).then(|| format!("the alarms [{}]", raised.join(", ")))
    };
    let expected = if wanted == Alarm::None { "no alarm".to_owned() } else { format!("the {wanted} alarm") };
    Evaluator::new(expected, move || query_every_member(cluster, MustAnswer::AtLeastOne, call, mismatch))
}

/// Makes the call on every member. `mismatch` describes a reply that is not what the condition expects.
async fn query_every_member<T, F>(
    cluster: &Cluster<'_>,
    must_answer: MustAnswer,
    call: impl Fn(Client) -> F,
    mismatch: impl Fn(&T) -> Option<String>,
) -> Result<Finding>
where
    F: Future<Output = Result<T, etcd_client::Error>>,
{
    let members = cluster.members();
    let replies = join_all(members.iter().map(|member| cluster.etcd.call(member, ANSWER_LIMIT, &call))).await;
    if !replies.iter().any(Result::is_ok) {
        return Ok(Finding::NotYet("no member that answers".to_owned()));
    }
    for (member, reply) in members.iter().zip(&replies) {
        let saw = match reply {
            Ok(reply) => mismatch(reply),
            Err(error) => (must_answer == MustAnswer::All).then(|| error.to_string()),
        };
        if let Some(saw) = saw {
            return Ok(Finding::NotYet(format!("{saw} from {}", member.name)));
        }
    }
    Ok(Finding::true_now())
}
