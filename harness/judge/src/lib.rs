//! Histories, and the pure functions that judge them. Nothing here needs Docker or a clock.

pub mod causes;
mod checks;
pub mod corefile;
pub mod history;
mod index;
mod judgement;
mod measures;
mod store;
mod verdict;

pub use causes::cause_names;
pub use judgement::{
    CHECKS, Cause, Check, CheckKind, FailureCode, Judgement, Latency, Recovery, SAFETY_CHECKS, SlowHost, Verdict,
};
pub use measures::MEASURES;

/// Runs every check that applies, takes the measures, and names the causes of a failure.
pub fn judge(history: &history::History) -> Judgement {
    let indexed = index::HistoryIndex::new(history);
    // The search for an order is the longest job, so all the others share a second core.
    let (model, (measured, direct)) = std::thread::scope(|scope| {
        let others = scope.spawn(|| (measures::take(&indexed), checks::direct(&indexed)));
        (checks::by_model(&indexed), others.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let mut safety = [model, direct].concat();
    safety.sort_by_key(|check| CHECKS.iter().position(|name| *name == check.name));
    let liveness = checks::liveness(&indexed, &measured);
    let weighed = verdict::weigh(&indexed, safety, liveness);
    let causes = match weighed.verdict {
        Verdict::Fail => causes::of_failure(&indexed, &measured.service, &weighed.checks),
        _ => Vec::new(),
    };
    let verdict::Decision { verdict, reason, checks, .. } = weighed.against(&indexed, &causes);
    Judgement {
        verdict,
        reason,
        measures: measured.worst(),
        not_recovered: measured.not_recovered(),
        checks,
        recoveries: measured.recoveries,
        causes,
        slow_host: indexed.slow_host(),
    }
}
