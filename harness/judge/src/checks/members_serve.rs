//! Every member serves at the end of a run, unless the scenario expects it to be down.

use super::Conclusion;
use crate::history::{Event, FinalMembers, Micros, StepOutcome};
use crate::index::{HistoryIndex, count, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let last_look = history.observations.iter().rev().find_map(|record| match &record.event {
        Event::FinalMembers(members) => Some(conclude(history, record.at, members)),
        _ => None,
    });
    last_look.or_else(|| unheard_members(history))
}

fn conclude(history: &HistoryIndex, at: Micros, members: &FinalMembers) -> Conclusion {
    let Some(first) = members.down.iter().find(|member| member.exited).or(members.down.first()) else {
        let expected: String =
            members.expected_down.iter().map(|name| format!("; {name} is down, as expected")).collect();
        return Conclusion::Holds(format!("{} served at the end{expected}", count(members.serving.len(), "member")));
    };
    let summary = format!("{} does not serve at the end: {}", first.name, first.saw);
    let others = members.down.iter().filter(|member| member.name != first.name);
    let mut details: Vec<String> = others.map(|member| format!("Nor does {}: {}", member.name, member.saw)).collect();
    if first.exited {
        return Conclusion::Broken(Violation::new(at, FailureCode::MemberDown, details).with_summary(summary));
    }
    details.push(format!("Every fault had been healed for {:.1} s.", seconds(at.saturating_sub(members.since))));
    Conclusion::slow(history, members.since, Violation::new(at, FailureCode::MemberDown, details).with_summary(summary))
}

/// Without a record of the wait for the members, a member that was silent while the others were compared may have
/// died, or may only have been slow to start.
fn unheard_members(history: &HistoryIndex) -> Option<Conclusion> {
    // Nothing waits for the members once a step has failed.
    if history.steps.iter().any(|step| matches!(step.ended, Some((_, StepOutcome::Failed { .. })))) {
        return None;
    }
    let mut listed = &[][..];
    let mut heard = Vec::new();
    for record in &history.observations {
        match &record.event {
            Event::Membership { members } => listed = members,
            Event::Settled { member, .. } => heard.push(member),
            _ => {}
        }
    }
    // A target may give etcd other names than its pods have.
    let is_polled = |name: &String| history.polls.iter().any(|poll| poll.member == name);
    let unheard = listed.iter().map(|peer| &peer.name).filter(|name| !heard.contains(name) && is_polled(name));
    let unheard: Vec<&str> = unheard.map(String::as_str).collect();
    let summary = format!("{} did not answer at the end", unheard.join(", "));
    (!heard.is_empty() && !unheard.is_empty()).then(|| Conclusion::Unsure(summary, Vec::new()))
}
