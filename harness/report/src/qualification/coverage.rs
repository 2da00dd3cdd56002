//! How much of each profile a subject has met.

use super::{RequirementResult, SubjectResults};
use crate::record::{CORE, distinct};
use quorate_judge::Verdict;

struct ProfileCoverage<'a> {
    profile: &'a str,
    met: usize,
    total: usize,
}

/// True if the requirement passed, or is in `core` and was skipped with an excuse. Every target must meet `core`, so an
/// excused skip there means that the requirement does not apply. In any other profile, an excused skip means that the
/// target lacks the feature.
fn is_met(result: &RequirementResult) -> bool {
    match result.verdict() {
        Some(Verdict::Pass) => true,
        Some(Verdict::Skipped) => {
            result.requirement.profile() == CORE
                && result.unmet().is_none()
                && !result.rows.iter().any(|row| row.is_unexcused_skip())
        }
        _ => false,
    }
}

fn by_profile<'a>(subject: &SubjectResults<'a>) -> Vec<ProfileCoverage<'a>> {
    let coverage = |profile| {
        let met = subject.results.iter().filter(|result| result.requirement.profile() == profile && is_met(result));
        ProfileCoverage { profile, met: met.count(), total: subject.plan.ids_in_profile(profile).len() }
    };
    subject.plan.profiles().into_iter().map(coverage).collect()
}

/// Returns the profiles in which every requirement was met. The list is empty for the report of a single shard.
pub(crate) fn covered_profiles<'a>(subject: &SubjectResults<'a>) -> Vec<&'a str> {
    if subject.plan.shard.is_some() {
        return Vec::new();
    }
    let complete = by_profile(subject).into_iter().filter(|coverage| coverage.met == coverage.total);
    complete.map(|coverage| coverage.profile).collect()
}

/// Returns text such as `core, tls and part of lifecycle (6 of 7)`.
fn describe_subject(subject: &SubjectResults) -> String {
    let describe = |ProfileCoverage { profile, met, total }| {
        if met == total { profile.to_owned() } else { format!("part of {profile} ({met} of {total})") }
    };
    let parts: Vec<String> =
        by_profile(subject).into_iter().filter(|coverage| coverage.met > 0).map(describe).collect();
    match parts.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => parts.concat(),
    }
}

/// Describes what the subjects have met. Targets or subjects are named only if their coverage differs.
pub(super) fn describe_coverage(subjects: &[SubjectResults]) -> String {
    let descriptions = distinct(subjects.iter().map(describe_subject));
    if descriptions.len() <= 1 {
        return descriptions.concat();
    }
    let describe_with_name = |results: &SubjectResults| {
        let key = &results.subject.key;
        let description = describe_subject(results);
        let mut same_target = subjects.iter().filter(|other| other.subject.key.target == key.target);
        let holds_for_whole_target = same_target.all(|other| describe_subject(other) == description);
        let name = if holds_for_whole_target { key.target.clone() } else { key.to_string() };
        format!("{description} on {name}")
    };
    distinct(subjects.iter().map(describe_with_name)).join("; ")
}
