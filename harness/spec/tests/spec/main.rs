//! Tests of loading and validating scenario and target files.

mod ineffective;
mod loading;
mod redaction;
mod step_info;
mod validation;
