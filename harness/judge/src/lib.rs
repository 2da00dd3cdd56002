//! Histories, and the pure functions that judge them. Nothing here needs Docker or a clock.

pub mod causes;
mod checks;
pub mod history;
mod judgement;
mod measures;
mod run;
mod store;
mod verdict;

pub use causes::cause_names;
pub use checks::CHECKS;
pub use judgement::{Cause, Check, Judgement, Latency, Recovery, Verdict};
pub use measures::MEASURES;

/// Runs every check that applies, takes the measures, and names the causes of a failure.
pub fn judge(history: &history::History) -> Judgement {
    let run = run::Run::index(history);
    let measured = measures::take(&run);
    let safety = checks::safety(&run);
    let liveness = checks::liveness(&run, &measured);
    let weighed = verdict::weigh(&run, safety, liveness);
    let causes = match weighed.verdict {
        Verdict::Fail => causes::explain(&causes::Evidence::distil(&run, &measured.service, &weighed.checks)),
        _ => Vec::new(),
    };
    let verdict::Weighed { verdict, reason, checks, .. } = weighed.against(run.header.must_fail.as_ref(), &causes);
    Judgement { verdict, reason, measures: measured.worst(), checks, recoveries: measured.recoveries, causes }
}
