//! The `quorate` program, as a user runs it.

mod cluster;
mod conditions;
mod desk;
mod diagnose;
mod endpoints;
mod existing;
mod files;
mod folders;
mod fuzz;
mod hosts;
mod installer;
mod kind;
mod kubeconfig;
mod leftovers;
mod qualify;
mod registry;
mod reproductions;
mod search;
mod secrets;
mod targets;
mod verdicts;
