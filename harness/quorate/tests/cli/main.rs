//! The `quorate` program, as a user runs it.

mod desk;
mod files;
mod kind;
mod leftovers;
mod registry;
mod reproductions;
mod verdicts;
