//! Histories, and the pure functions that judge them. Nothing here needs Docker or a clock.

pub mod history;
mod judgement;

pub use judgement::{Cause, Check, Judgement, Latency, Recovery, Verdict};
