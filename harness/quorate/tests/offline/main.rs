//! Tests of the `quorate` program, its docs and its source that need no Docker.

// Public, because each test binary uses only a part of it.
#[path = "../test_dir/mod.rs"]
pub mod test_dir;

mod architecture;
mod conditions;
mod contracts;
mod doc_examples;
mod files;
mod folders;
mod fuzz;
mod http_server;
mod incidents;
mod installer;
mod kubeconfig;
mod podman;
mod qualify;
mod search;
mod secrets;
mod targets;
mod workflows;
