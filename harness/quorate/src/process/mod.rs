//! The process itself: which program it was started as, its signals and its threads.

mod interruption;
pub(crate) mod programs;
mod threads;

pub(crate) use interruption::Interruption;
pub(crate) use threads::{run_in_parallel, scenario_thread};
