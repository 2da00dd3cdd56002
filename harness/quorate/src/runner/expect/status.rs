//! Conditions on what members say of themselves and of the membership.

use super::{Condition, Found};
use crate::runner::Stage;
use crate::runner::probes::PATIENCE;
use anyhow::Result;
use etcd_client::{AlarmAction, AlarmType, Client};
use futures::future::join_all;
use quorate_spec::{Alarm, Expect};

/// Asks every member. `differs` says how a reply is not what is expected. With `all`, silence is a difference too.
async fn ask<T, F>(
    stage: &Stage<'_>,
    all: bool,
    call: impl Fn(Client) -> F,
    differs: impl Fn(&T) -> Option<String>,
) -> Result<Found>
where
    F: Future<Output = Result<T, etcd_client::Error>>,
{
    let members = stage.lab.view.members();
    let replies = join_all(members.iter().map(|member| stage.etcd.call(member, PATIENCE, &call))).await;
    if !replies.iter().any(Result::is_ok) {
        return Ok(Found::NotYet("no member that answers".to_owned()));
    }
    Ok(Found::unless(members.iter().zip(&replies).find_map(|(member, reply)| {
        let saw = reply.as_ref().map_or_else(|error| all.then(|| error.to_string()), &differs)?;
        Some(format!("{saw} from {}", member.name))
    })))
}

pub(super) fn conditions<'a>(stage: &'a Stage, expect: &'a Expect) -> Vec<Condition<'a>> {
    let count = |check: &'static str, wanted: usize, counts: fn(&etcd_client::Member) -> bool| {
        Condition::new(check, format!("{wanted} {check} in the membership"), move || {
            ask(
                stage,
                false,
                |mut client| async move { client.member_list().await },
                move |listed| {
                    let found = listed.members().iter().filter(|member| counts(member)).count();
                    (found != wanted).then(|| found.to_string())
                },
            )
        })
    };
    let members = expect.members.map(|wanted| count("members", wanted, |_| true));
    let learners = expect.learners.map(|wanted| count("learners", wanted, etcd_client::Member::is_learner));
    let version = expect.version.as_ref().map(|wanted| {
        Condition::new("version", format!("etcd {wanted} on every member"), move || {
            ask(
                stage,
                true,
                |mut client| async move { client.status().await },
                move |status| (status.version() != wanted.trim_start_matches('v')).then(|| status.version().to_owned()),
            )
        })
    });
    let alarm = expect.alarm.map(|wanted| {
        let expected = if wanted == Alarm::None { "no alarm".to_owned() } else { format!("the {wanted} alarm") };
        Condition::new("alarm", expected, move || {
            let list = |mut client: Client| async move { client.alarm(AlarmAction::Get, AlarmType::None, None).await };
            ask(stage, false, list, move |listed| {
                let raised: Vec<String> =
                    listed.alarms().iter().map(|one| format!("{:?}", one.alarm()).to_uppercase()).collect();
                let holds =
                    if wanted == Alarm::None { raised.is_empty() } else { raised.contains(&wanted.to_string()) };
                (!holds).then(|| format!("the alarms [{}]", raised.join(", ")))
            })
        })
    });
    [members, learners, version, alarm].into_iter().flatten().collect()
}
