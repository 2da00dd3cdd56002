//! Finds which reports are shards of the same run, and checks that they match and that none is missing.

use super::Input;
use super::plans::add_run_details;
use crate::qualification::{plan_differences, value_difference};
use crate::record::{Comparison, Qualification, Shard, SubjectKey};
use std::collections::BTreeSet;

/// An error lists at most this many missing shards.
const MAX_LISTED: usize = 12;

/// A plan, and the report that it comes from.
#[derive(Clone, Copy)]
struct Part<'a> {
    input: &'a Input<'a>,
    plan: &'a Qualification,
}

/// Returns one plan for each qualification, with its shards joined. Reports that have a subject in common must be
/// shards of the same qualification.
pub(super) fn join_qualifications(inputs: &[Input]) -> Result<Vec<Qualification>, String> {
    let mut groups: Vec<Vec<Part>> = Vec::new();
    for input in inputs {
        for plan in input.report.plans() {
            let part = Part { input, plan };
            match groups.iter_mut().find_map(|group| Some((common_subject(plan, group[0].plan)?, group))) {
                Some((subject, group)) => {
                    group.iter().try_for_each(|earlier| check_match(*earlier, part, subject))?;
                    group.push(part);
                }
                None => groups.push(vec![part]),
            }
        }
    }
    groups.into_iter().map(join_shards).collect()
}

fn join_shards(mut parts: Vec<Part>) -> Result<Qualification, String> {
    parts.sort_by_key(|part| part.plan.shard.map(|shard| shard.index));
    let first = parts[0].plan;
    let subjects: Vec<_> = first.subjects.iter().map(|subject| subject.key.to_string()).collect();
    let shards: Vec<_> = parts.iter().filter_map(|part| Some((part.input, part.plan.shard?))).collect();
    check_complete(&shards, &format!("the qualification of {}", subjects.join(", ")))?;
    let mut joined = Qualification { shard: None, ..first.clone() };
    for part in &parts {
        add_run_details(&mut joined, part.plan);
    }
    Ok(joined)
}

/// Checks that no shard is missing. A run that is not a qualification does not record its plan, so all shards are
/// assumed to belong to one run.
pub(super) fn check_plain_runs(inputs: &[Input]) -> Result<(), String> {
    let shards: Vec<_> = inputs.iter().filter_map(|input| Some((input, input.report.shard?))).collect();
    check_complete(&shards, "the run")
}

fn common_subject<'a>(plan: &'a Qualification, other: &Qualification) -> Option<&'a SubjectKey> {
    let mut keys = plan.subjects.iter().map(|subject| &subject.key);
    keys.find(|key| other.subjects.iter().any(|subject| subject.key == **key))
}

fn check_match(a: Part, b: Part, subject: &SubjectKey) -> Result<(), String> {
    if a.plan.shard.is_none() || b.plan.shard.is_none() {
        return Err(format!("{} and {} both qualify {subject}; leave one out", a.input.name(), b.input.name()));
    }
    let mut differences = plan_differences(a.plan, b.plan);
    if let (Some(first), Some(second)) = (&a.plan.comparison, &b.plan.comparison)
        && !is_same_baseline(first, second)
    {
        differences.push("the baseline differs".to_owned());
    }
    let other_images = external_images(b.input);
    for (name, id) in external_images(a.input) {
        if other_images.iter().any(|&(other_name, other_id)| other_name == name && other_id != id) {
            differences.push(format!("the image {name} differs"));
        }
    }
    check_no_differences(a.input, b.input, &differences)
}

/// Ignores the baseline's name, because each machine may keep the file at a different path.
fn is_same_baseline(a: &Comparison, b: &Comparison) -> bool {
    let mut pairs = a.counterparts.iter().zip(&b.counterparts);
    a.counterparts.len() == b.counterparts.len()
        && pairs.all(|(a, b)| a.subject == b.subject && a.was == b.was && a.requirements == b.requirements)
}

/// Returns the name and the ID of each image that Quorate did not build. The IDs of built images differ between
/// machines, but their names contain a hash of their inputs.
fn external_images<'a>(input: &'a Input) -> BTreeSet<(&'a str, &'a str)> {
    let images = input.report.scenarios.iter().flat_map(|row| row.images.values());
    images
        .filter_map(|image| image.split_once(' '))
        .filter(|(name, _)| !name.starts_with("localhost/quorate/"))
        .collect()
}

fn check_no_differences(a: &Input, b: &Input, differences: &[String]) -> Result<(), String> {
    if differences.is_empty() {
        return Ok(());
    }
    Err(format!("the shards in {} and {} do not match: {}", a.name(), b.name(), differences.join("; ")))
}

/// Checks that each shard of the run is present exactly once. `run` names the run in an error.
fn check_complete(shards: &[(&Input, Shard)], run: &str) -> Result<(), String> {
    let Some(&(first, Shard { count, .. })) = shards.first() else { return Ok(()) };
    for (position, (input, shard)) in shards.iter().enumerate() {
        if !(1..=shard.count).contains(&shard.index) {
            return Err(format!("{} says that it is {shard}, which is impossible", input.name()));
        }
        let mut differences = Vec::from_iter(value_difference("number of shards", count, shard.count));
        differences.extend(value_difference("version of Quorate", &first.report.version, &input.report.version));
        check_no_differences(first, input, &differences)?;
        if let Some((duplicate, _)) = shards[..position].iter().find(|(_, other)| other == shard) {
            return Err(format!("{} and {} are both {shard}; leave one out", duplicate.name(), input.name()));
        }
    }

    let absent = (1..=count).filter(|index| !shards.iter().any(|(_, shard)| shard.index == *index));
    let mut missing: Vec<_> = absent.take(MAX_LISTED).map(|index| index.to_string()).collect();
    if count - shards.len() > MAX_LISTED {
        missing.push("…".to_owned());
    }
    let problem = match missing.as_slice() {
        [] => return Ok(()),
        [index] => format!("shard {index} of {count} is missing"),
        indices => format!("shards {} of {count} are missing", indices.join(", ")),
    };
    let present: Vec<_> =
        shards.iter().map(|(input, shard)| format!("{} is shard {}", input.name(), shard.index)).collect();
    Err(format!("{problem} from {run}: {}", present.join(", ")))
}
