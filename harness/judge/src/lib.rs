//! Histories, and the pure functions that judge them. Nothing here needs Docker or a clock.

pub mod causes;
mod checks;
pub mod corefile;
pub mod history;
mod judgement;
mod measures;
mod run;
mod store;
mod verdict;

pub use causes::cause_names;
pub use judgement::{
    CHECKS, Cause, Check, CheckKind, FailureCode, Judgement, Latency, Recovery, SAFETY_CHECKS, SlowHost, Verdict,
};
pub use measures::MEASURES;

/// Runs every check that applies, takes the measures, and names the causes of a failure.
pub fn judge(history: &history::History) -> Judgement {
    let run = run::Run::index(history);
    // The search for an order is the longest job, so all the others share a second core.
    let (model, (measured, direct)) = std::thread::scope(|scope| {
        let others = scope.spawn(|| (measures::take(&run), checks::direct(&run)));
        (checks::by_model(&run), others.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let mut safety = [model, direct].concat();
    safety.sort_by_key(|check| CHECKS.iter().position(|name| *name == check.name));
    let liveness = checks::liveness(&run, &measured);
    let weighed = verdict::weigh(&run, safety, liveness);
    let causes = match weighed.verdict {
        Verdict::Fail => causes::of_failure(&run, &measured.service, &weighed.checks),
        _ => Vec::new(),
    };
    let verdict::Weighed { verdict, reason, checks, .. } = weighed.against(&run, &causes);
    Judgement {
        verdict,
        reason,
        measures: measured.worst(),
        not_recovered: measured.not_recovered(),
        checks,
        recoveries: measured.recoveries,
        causes,
        slow_host: run.slow_host(),
    }
}
