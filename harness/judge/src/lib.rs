//! Histories, and the functions that judge them. Nothing here needs Docker or a clock.

pub mod causes;
mod checks;
pub mod corefile;
mod crashes;
pub mod history;
mod index;
mod judgement;
mod measures;
mod store;
mod verdict;

pub use causes::cause_names;
pub use checks::SECOND_PANIC;
pub use history::Cause;
pub use judgement::{
    CHECKS, Check, CheckKind, FailureCode, Judgement, Latency, Recovery, SAFETY_CHECKS, SlowHost, Soak, Verdict,
};
pub use measures::{MEASURES, SERVICE_OUTAGE, SNAPSHOT_OUTAGE};
pub use verdict::{judge, judge_file};
