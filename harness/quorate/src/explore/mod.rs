//! `quorate explore`: generates schedules of faults, and chooses which to run next.
//!
//! A schedule is a generated scenario. It starts a *moment* such as an election, injects up to two faults, heals them,
//! expects recovery, and ends with a few *promises*, which are further expectations.

mod faults;
mod generator;
#[cfg(test)]
mod left_out;
mod moments;
mod promises;
mod schedule;
mod search;
mod search_space;
mod states;
mod targeting;

pub(crate) use schedule::Schedule;
pub(crate) use search::Search;
pub(crate) use search_space::SearchSpace;
