//! Finds and loads scenarios, from disk or from those built into the program.

mod bundle;
pub(crate) mod select;

pub(crate) use bundle::{MAJORITY_DOWN, loader};
