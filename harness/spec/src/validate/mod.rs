//! The rules for scenarios and targets that a JSON schema cannot express.

mod call;
mod expectation;
mod formats;
mod names;
mod order;
mod placement;
mod rules;
mod set_up;
mod step;
mod target;

pub(crate) use formats::{check_archives_exist, check_command, check_name};
pub use names::Names;
pub(crate) use order::check_order;
pub(crate) use placement::{check_allowed_in_before, check_lab_supports};
pub(crate) use set_up::check_set_up;
pub(crate) use step::check_step;
pub(crate) use target::{check_configuration, check_target};
