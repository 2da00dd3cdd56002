//! What operators and members have said of late.

use super::pod::EtcdPod;
use super::scene::Scene;
use super::{Gaps, objects};
use crate::kubernetes::pods;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_judge::causes::{Evidence, Line};
use quorate_judge::history::{PodState, Role};

const MOST_OPERATORS: usize = 10;
/// In seconds. controller-runtime tries again at least every 1,000.
const OPERATOR_LOG: i64 = 1020;
const RECENT: i64 = 60;
/// Members try each other many times a second, so anything older is about a fault that is over.
const MEMBER_LOG: i64 = 3;

impl Scene<'_> {
    /// The operators' pods, and their complaints of permissions.
    pub async fn operators(&self, gaps: &Gaps) -> Evidence {
        let is_other = |pod: &&Pod| {
            self.survey.is_operator(pod) && EtcdPod::of(pod, None).is_none() && pods::state(pod).0 != PodState::Exited
        };
        let (api, operators) =
            (self.survey.pods(), self.pods.iter().filter(is_other).take(MOST_OPERATORS).collect::<Vec<_>>());
        let started = operators.iter().flat_map(|pod| {
            pods::containers(pod).filter(|status| status.container_id.is_some()).map(move |status| (*pod, status))
        });
        let complaints = started.map(async |(pod, status)| {
            let (what, runs) = ("the operator's permissions", pods::running(pod, &status.name).is_some());
            let log = objects::log(&api, pod, Some(&status.name), (500, runs.then_some(OPERATOR_LOG)));
            let log = gaps.ask(what, log).await?;
            let (at, text) = log.iter().rfind(|(_, text)| text.contains("is forbidden"))?;
            // A stack trace may follow it. Anything later shows that it has gone on, perhaps with the permission.
            let has_gone_on = log.last().is_some_and(|(last, _)| last.duration_since(*at).as_secs() > 0);
            if has_gone_on && runs && Timestamp::now().duration_since(*at).as_secs() > RECENT {
                gaps.add(what, format!("{} was forbidden something at {at:.0}, and not since", pod.name_any()), false);
                return None;
            }
            Some(Line { source: pod.name_any(), role: Role::Other, text: text.clone() })
        });
        let mut evidence =
            Evidence { lines: join_all(complaints).await.into_iter().flatten().collect(), ..Evidence::default() };
        operators.iter().for_each(|pod| self.add_pod(&mut evidence, pod, Role::Other));
        evidence
    }

    /// Connections from loopback are the probes of a diagnosis, or the member's own.
    pub async fn member_logs(&self, members: &[EtcdPod], gaps: &Gaps) -> Vec<Line> {
        let api = self.survey.pods();
        let started = members.iter().filter(|one| {
            pods::containers(&one.pod).any(|status| status.name == one.container.name && status.container_id.is_some())
        });
        let logs = started.map(async |one| {
            let span = if pods::running(&one.pod, &one.container.name).is_some() {
                (300, Some(MEMBER_LOG))
            } else {
                (20, None)
            };
            let log =
                gaps.ask("the members' logs", objects::log(&api, &one.pod, Some(&one.container.name), span)).await;
            let log = log
                .into_iter()
                .flatten()
                .rev()
                .filter(|(_, text)| !(text.contains("rejected connection") && text.contains("127.0.0.1")));
            log.map(|(_, text)| Line { source: one.name(), role: Role::Member, text }).collect::<Vec<_>>()
        });
        join_all(logs).await.concat()
    }
}
