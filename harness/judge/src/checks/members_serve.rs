//! Checks that every member serves at the end of a run, unless the scenario expects that member to be down.

use super::Conclusion;
use crate::history::{Event, FinalMembers, Micros};
use crate::index::{HistoryIndex, count, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let final_wait = history.observations.iter().rev().find_map(|record| match &record.event {
        Event::FinalMembers(members) => Some(conclude(history, record.at, members)),
        _ => None,
    });
    final_wait.or_else(|| silent_members(history))
}

fn conclude(history: &HistoryIndex, at: Micros, members: &FinalMembers) -> Conclusion {
    let Some(first) = members.down.iter().find(|member| member.exited).or(members.down.first()) else {
        let expected: String =
            members.expected_down.iter().map(|name| format!("; {name} is down, as expected")).collect();
        return Conclusion::Passed(format!("{} served at the end{expected}", count(members.serving.len(), "member")));
    };
    let summary = format!("{} does not serve at the end: {}", first.name, first.saw);
    let others = members.down.iter().filter(|member| member.name != first.name);
    let mut details: Vec<String> = others.map(|member| format!("Nor does {}: {}", member.name, member.saw)).collect();
    if first.exited {
        return Conclusion::Failed(Violation::new(at, FailureCode::MemberExited, details).with_summary(summary));
    }
    details.push(format!("Every fault had been healed for {:.1} s.", seconds(at.saturating_sub(members.since))));
    Conclusion::failed_unless_starved(
        history,
        members.since,
        Violation::new(at, FailureCode::MemberDown, details).with_summary(summary),
    )
}

/// The fallback for a history that has no `FinalMembers` event. Returns an inconclusive result if a member did not
/// answer when the members' revisions were compared at the end. That member may have died, or may only have been slow
/// to start.
fn silent_members(history: &HistoryIndex) -> Option<Conclusion> {
    // Nothing waits for the members once a step has failed.
    if history.steps.iter().any(|step| step.has_failed()) {
        return None;
    }
    let mut listed = &[][..];
    let mut answered = Vec::new();
    for record in &history.observations {
        match &record.event {
            Event::Membership { members } => listed = members,
            Event::Settled { member, .. } => answered.push(member),
            _ => {}
        }
    }
    // The polls use pod names. A member whose name in etcd differs from its pod's name cannot be judged.
    let is_polled = |name: &String| history.polls.iter().any(|poll| poll.member == name);
    let silent = listed.iter().map(|peer| &peer.name).filter(|name| !answered.contains(name) && is_polled(name));
    let silent: Vec<&str> = silent.map(String::as_str).collect();
    let summary = format!("{} did not answer at the end", silent.join(", "));
    (!answered.is_empty() && !silent.is_empty()).then(|| Conclusion::TooLittleEvidence(summary, Vec::new()))
}
