//! Resumes an unfinished qualification.

use super::{plan_differences, value_difference};
use crate::escape::one_line;
use crate::record::{Report, Shard, distinct};
use quorate_judge::Verdict;

/// Copies the rows, the seed and the start time of `earlier` into a new report, and returns the number of rows copied.
/// Inconclusive rows are dropped, so that their trials run again.
///
/// Fails if the two are not the same qualification. The error says what differs, and `report` is unchanged.
pub fn resume_qualification(report: &mut Report, earlier: Report) -> Result<usize, String> {
    let (Some(plan), Some(earlier_plan)) = (&mut report.qualification, earlier.qualification) else {
        return Err("it is not a qualification".to_owned());
    };
    if !earlier.merged.is_empty() {
        return Err("it is a merge of several qualifications".to_owned());
    }
    let describe = |shard: Option<Shard>| shard.map_or("no shard".to_owned(), |shard| shard.to_string());
    let mut differences = plan_differences(&earlier_plan, plan);
    differences.extend(value_difference("version of Quorate", &earlier.version, &report.version));
    differences.extend(value_difference("shard", describe(earlier_plan.shard), describe(plan.shard)));
    if !differences.is_empty() {
        return Err(one_line(&differences.join("; ")));
    }
    plan.hosts = distinct(earlier_plan.hosts.into_iter().chain(plan.hosts.drain(..)));
    plan.again = with_seed(&plan.again, earlier.seed);
    report.seed = earlier.seed;
    report.started = earlier.started;
    report.scenarios = earlier.scenarios;
    report.scenarios.retain(|row| row.judgement.verdict != Verdict::Inconclusive);
    Ok(report.scenarios.len())
}

/// Returns the command with the value of its `--seed` replaced.
fn with_seed(command: &str, seed: u64) -> String {
    let mut words: Vec<String> = command.split(' ').map(str::to_owned).collect();
    for index in 0..words.len() {
        if words[index].starts_with("--seed=") {
            words[index] = format!("--seed={seed}");
        } else if index > 0 && words[index - 1] == "--seed" {
            words[index] = seed.to_string();
        }
    }
    words.join(" ")
}
