//! Which reports are shards of one whole, and whether they make it up.

use super::{Input, absorb};
use crate::qualification::work::unlike;
use crate::{Qualification, Shard, SubjectKey};
use std::collections::BTreeSet;

/// So many missing shards are named.
const NAMED: usize = 12;

type Part<'a> = (&'a Input<'a>, &'a Qualification);

/// One whole plan for each qualification. Reports that share a subject have to be shards of the same one.
pub(super) fn qualifications(inputs: &[Input]) -> Result<Vec<Qualification>, String> {
    let mut groups: Vec<Vec<Part>> = Vec::new();
    for input in inputs {
        for plan in input.report.plans() {
            let found = groups.iter_mut().find_map(|group| Some((shared_subject(plan, group[0].1)?, group)));
            match found {
                Some((subject, group)) => {
                    for other in group.iter() {
                        check_pair(*other, (input, plan), subject)?;
                    }
                    group.push((input, plan));
                }
                None => groups.push(vec![(input, plan)]),
            }
        }
    }
    let mut plans = Vec::new();
    for group in &mut groups {
        group.sort_by_key(|(_, plan)| plan.shard.map(|shard| shard.index));
        let subjects: Vec<_> = group[0].1.subjects.iter().map(|subject| subject.key.to_string()).collect();
        let shards: Vec<_> = group.iter().filter_map(|(input, plan)| Some((*input, plan.shard?))).collect();
        check_set(&shards, &format!("the qualification of {}", subjects.join(", ")))?;
        let mut whole = Qualification { shard: None, ..group[0].1.clone() };
        for (_, plan) in group.iter() {
            absorb(&mut whole, plan);
        }
        plans.push(whole);
    }
    Ok(plans)
}

/// Plain runs do not say what they planned, so all their shards are taken to be of one run.
pub(super) fn check_runs(inputs: &[Input]) -> Result<(), String> {
    let shards: Vec<_> = inputs.iter().filter_map(|input| Some((input, input.report.shard?))).collect();
    check_set(&shards, "the run")
}

fn shared_subject<'a>(plan: &'a Qualification, other: &Qualification) -> Option<&'a SubjectKey> {
    plan.subjects.iter().map(|subject| &subject.key).find(|key| other.subjects.iter().any(|each| each.key == **key))
}

fn check_pair((one, a): Part, (other, b): Part, subject: &SubjectKey) -> Result<(), String> {
    if a.shard.is_none() || b.shard.is_none() {
        return Err(format!("{} and {} both qualify {subject}; leave one out", one.name(), other.name()));
    }
    let mut differences = a.differences(b);
    if let (Some(a), Some(b)) = (&a.comparison, &b.comparison) {
        // Each machine may know the baseline by another name.
        let [a, b] = [a, b].map(|comparison| {
            comparison
                .counterparts
                .iter()
                .map(|each| (&each.subject, &each.was, &each.requirements))
                .collect::<Vec<_>>()
        });
        differences.extend((a != b).then(|| "the baseline differs".to_owned()));
    }
    let (ours, theirs) = (given_images(one), given_images(other));
    let unlike = ours.iter().filter(|(name, id)| theirs.iter().any(|other| other.0 == *name && other.1 != *id));
    differences.extend(unlike.map(|(name, _)| format!("the image {name} differs")));
    refuse_mismatch(one, other, &differences)
}

/// Names and IDs. Each machine builds Quorate's own images itself, and their names have a hash of their inputs.
fn given_images<'a>(input: &'a Input) -> BTreeSet<(&'a str, &'a str)> {
    let images =
        input.report.scenarios.iter().flat_map(|row| row.images.values()).filter_map(|image| image.split_once(' '));
    images.filter(|(name, _)| !name.starts_with("localhost/quorate/")).collect()
}

fn refuse_mismatch(one: &Input, other: &Input, differences: &[String]) -> Result<(), String> {
    if differences.is_empty() {
        return Ok(());
    }
    Err(format!("the shards in {} and {} do not match: {}", one.name(), other.name(), differences.join("; ")))
}

fn check_set(shards: &[(&Input, Shard)], whole: &str) -> Result<(), String> {
    let Some(&(first, Shard { count, .. })) = shards.first() else { return Ok(()) };
    for (position, (input, shard)) in shards.iter().enumerate() {
        if !(1..=shard.count).contains(&shard.index) {
            return Err(format!("{} says that it is {shard}, which cannot be", input.name()));
        }
        let differences = [
            unlike("number of shards", count, shard.count),
            unlike("version of Quorate", &first.report.version, &input.report.version),
        ];
        refuse_mismatch(first, input, &differences.into_iter().flatten().collect::<Vec<_>>())?;
        if let Some((twin, _)) = shards[..position].iter().find(|(_, other)| other == shard) {
            return Err(format!("{} and {} are both {shard}; leave one out", twin.name(), input.name()));
        }
    }
    let absent = (1..=count).filter(|index| !shards.iter().any(|(_, shard)| shard.index == *index));
    let mut missing: Vec<_> = absent.take(NAMED).map(|index| index.to_string()).collect();
    if count - shards.len() > NAMED {
        missing.push("…".to_owned());
    }
    let (noun, verb) = match missing.len() {
        0 => return Ok(()),
        1 => ("shard", "is"),
        _ => ("shards", "are"),
    };
    let given: Vec<_> =
        shards.iter().map(|(input, shard)| format!("{} is shard {}", input.name(), shard.index)).collect();
    Err(format!("{noun} {} of {count} {verb} missing from {whole}: {}", missing.join(", "), given.join(", ")))
}
