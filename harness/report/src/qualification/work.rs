//! The work that a qualification plans: how it is shared among shards, what is left of it, and how it is resumed.

use super::{Qualification, Shard, Subject, distinct};
use crate::text::line;
use crate::{Report, Row};
use quorate_judge::Verdict;
use serde::{Deserialize, Serialize};

/// One run of one requirement on one subject. The first two are indices into the qualification's lists.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub subject: usize,
    pub requirement: usize,
    /// From 1. `Row::repeat` is `None` where `Qualification::repeat` is 1.
    pub repeat: u32,
}

impl Qualification {
    /// This shard's share of the work, or all of it, by subject, requirement and repeat. Every machine arrives at the
    /// same split: the longest first, each onto the lightest shard.
    pub fn work(&self) -> Vec<Work> {
        let mut all = Vec::new();
        for subject in 0..self.subjects.len() {
            for requirement in 0..self.requirements.len() {
                all.extend((1..=self.repeat.max(1)).map(|repeat| Work { subject, requirement, repeat }));
            }
        }
        let Some(shard) = self.shard else { return all };
        let takes = |work: &Work| self.requirements[work.requirement].takes;
        all.sort_by(|a, b| takes(b).total_cmp(&takes(a)));
        // The count of items breaks ties, so that work with no estimate is spread too.
        let mut loads = vec![(0.0_f64, 0_usize); shard.count.min(all.len())];
        all.retain(|work| {
            let lightest = (1..).zip(&mut loads).min_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            lightest.is_some_and(|(index, load)| {
                *load = (load.0 + takes(work), load.1 + 1);
                index == shard.index
            })
        });
        all.sort_by_key(|work| (work.subject, work.requirement, work.repeat));
        all
    }

    pub(crate) fn is_done_by(&self, work: Work, row: &Row) -> bool {
        row.repeat.unwrap_or(1) == work.repeat
            && row.tests(&self.subjects[work.subject].key, &self.requirements[work.requirement].id)
    }

    /// What keeps the two from being one qualification, their shards apart.
    pub(crate) fn differences(&self, other: &Self) -> Vec<String> {
        let ids = |plan: &Self| plan.requirements.iter().map(|each| each.id.clone()).collect::<Vec<_>>();
        let keys = |plan: &Self| plan.subjects.iter().map(|each| each.key.to_string()).collect::<Vec<_>>();
        let budgets =
            |plan: &Self| plan.budgets.iter().map(|(name, limit)| format!("{name}={limit}s")).collect::<Vec<_>>();
        let mut found = Vec::new();
        found.extend(unlike_lists("requirements", &ids(self), &ids(other)));
        if found.is_empty() {
            let changed = self.requirements.iter().zip(&other.requirements).filter(|(a, b)| !a.is_like(b));
            found.extend(changed.map(|(a, _)| format!("the definition of {} differs", a.id)));
        }
        found.extend(unlike_lists("subjects", &keys(self), &keys(other)));
        let changed = |a: &&Subject| other.subjects.iter().any(|b| a.key == b.key && *a != b);
        found.extend(
            self.subjects
                .iter()
                .filter(changed)
                .map(|subject| format!("the fingerprint of {} differs (its files, parameters or images)", subject.key)),
        );
        found.extend(unlike_lists("budgets", &budgets(self), &budgets(other)));
        found.extend(unlike("number of repeats", self.repeat, other.repeat));
        found
    }
}

pub(crate) fn unlike<T: PartialEq + std::fmt::Display>(what: &str, a: T, b: T) -> Option<String> {
    (a != b).then(|| format!("the {what} differs ({a} and {b})"))
}

fn unlike_lists(what: &str, a: &[String], b: &[String]) -> Option<String> {
    let lone: Vec<_> = a.iter().chain(b).filter(|item| !(a.contains(item) && b.contains(item))).cloned().collect();
    let how = if lone.is_empty() { "in their order".to_owned() } else { format!("(only one has {})", lone.join(", ")) };
    (a != b).then(|| format!("the {what} differ {how}"))
}

impl Report {
    /// The qualifications that the rows answer to: one, unless several were merged.
    pub(crate) fn plans(&self) -> &[Qualification] {
        if self.merged.is_empty() { self.qualification.as_slice() } else { &self.merged }
    }

    /// The planned work that has no row.
    pub fn remaining(&self) -> Vec<Work> {
        let Some(whole) = &self.qualification else { return Vec::new() };
        let mut remaining = Vec::new();
        for plan in self.plans() {
            let left =
                plan.work().into_iter().filter(|work| !self.scenarios.iter().any(|row| plan.is_done_by(*work, row)));
            remaining.extend(left.filter_map(|work| {
                let (key, id) = (&plan.subjects[work.subject].key, &plan.requirements[work.requirement].id);
                let subject = whole.subjects.iter().position(|each| each.key == *key)?;
                let requirement = whole.requirements.iter().position(|each| each.id == *id)?;
                Some(Work { subject, requirement, ..work })
            }));
        }
        remaining
    }

    /// Continues `earlier` in this fresh report, and returns how many rows it took over. Inconclusive rows are left to
    /// be run again. The earlier seed replaces this one, in `again` too. On an error, which names what differs, nothing
    /// has changed.
    pub fn resume(&mut self, earlier: Report) -> Result<usize, String> {
        let (Some(plan), Some(before)) = (&mut self.qualification, earlier.qualification) else {
            return Err("it is not a qualification".to_owned());
        };
        if !earlier.merged.is_empty() {
            return Err("it is a merge of several qualifications".to_owned());
        }
        let share = |shard: Option<Shard>| shard.map_or("no shard".to_owned(), |shard| shard.to_string());
        let mut differences = before.differences(plan);
        differences.extend(unlike("version of Quorate", &earlier.version, &self.version));
        differences.extend(unlike("shard", share(before.shard), share(plan.shard)));
        if !differences.is_empty() {
            return Err(line(&differences.join("; ")));
        }
        plan.hosts = distinct(before.hosts.into_iter().chain(plan.hosts.drain(..)));
        plan.again = reseeded(&plan.again, earlier.seed);
        (self.seed, self.started) = (earlier.seed, earlier.started);
        self.scenarios = earlier.scenarios;
        self.scenarios.retain(|row| row.judgement.verdict != Verdict::Inconclusive);
        Ok(self.scenarios.len())
    }
}

fn reseeded(command: &str, seed: u64) -> String {
    let mut words: Vec<String> = command.split(' ').map(str::to_owned).collect();
    for position in 0..words.len() {
        if words[position].starts_with("--seed=") {
            words[position] = format!("--seed={seed}");
        } else if position > 0 && words[position - 1] == "--seed" {
            words[position] = seed.to_string();
        }
    }
    words.join(" ")
}
