//! `quorate shrink`: makes a failing scenario as small as possible while it still fails in the same way.

mod candidate;
mod fairness;
mod shrinker;
#[cfg(test)]
mod tests;
mod trial;

pub(crate) use candidate::Candidate;
pub(crate) use trial::{Reproduction, TrialResult, TrialRunner};

use anyhow::{Context, Result, bail, ensure};
use quorate_spec::{Draft, Plan, ineffective_heals};
use shrinker::Shrinker;
use trial::HitRate;

pub(crate) enum ShrinkResult {
    Shrunk(Box<Reproduction>),
    /// The original scenario never failed. `inconclusive` of the `runs` were inconclusive.
    NoFailure {
        runs: u32,
        inconclusive: u32,
    },
}

/// Runs the scenario up to `tries` times until it fails, and then shrinks it. `check` names the check that must keep
/// failing; by default, that is the first check to fail.
pub(crate) async fn shrink(
    runner: &mut impl TrialRunner,
    draft: Draft,
    check: Option<&str>,
    tries: u32,
) -> Result<ShrinkResult> {
    let (draft, plan) = starting_point(runner, draft)?;
    let mut runs = 0;
    let mut inconclusive = 0;
    while runs < tries {
        let results = runner.run(&plan, "as it is", tries - runs).await?;
        if results.is_empty() {
            break;
        }
        runs += results.len() as u32;
        inconclusive += results.iter().filter(|result| result.inconclusive).count() as u32;
        let mut failures = results.iter().flat_map(|result| &result.failures);
        if let Some(failure) = failures.find(|failure| check.is_none_or(|check| failure.symptom.check == check)) {
            let hits = results.iter().filter(|result| result.failures.contains(failure)).count() as u32;
            let original = Reproduction::new(Candidate::original(draft), plan, failure.clone(), HitRate { hits, runs });
            runner.save(&original)?;
            let smallest = Shrinker::new(runner, original, tries).run().await?;
            return Ok(ShrinkResult::Shrunk(smallest.into()));
        }
    }
    Ok(ShrinkResult::NoFailure { runs, inconclusive })
}

/// Returns the draft and its plan, without the heals that only the file's other cases need.
fn starting_point(runner: &impl TrialRunner, draft: Draft) -> Result<(Draft, Plan)> {
    let load = |draft: &Draft| runner.load(draft).context("the scenario cannot be written as one file");
    let original = load(&draft)?;
    let heals = ineffective_heals(original.all_steps().map(|planned| &planned.step), original.scenario.lab);
    let mut candidate = Candidate::original(draft);
    candidate.remove_steps(&heals);
    ensure!(!candidate.draft.steps.is_empty(), "there is nothing to shrink: the scenario only heals");
    let plan = load(&candidate.draft)?;
    if let Some(problem) = plan.ineffective.first() {
        bail!("there is nothing to shrink: {}", problem.message);
    }
    Ok((candidate.draft, plan))
}
