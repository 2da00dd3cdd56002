//! The `quorate` program, as a user runs it.

mod desk;
mod files;
mod installer;
mod kind;
mod leftovers;
mod qualify;
mod registry;
mod reproductions;
mod targets;
mod verdicts;
