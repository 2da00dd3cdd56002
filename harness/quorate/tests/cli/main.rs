//! Tests of the `quorate` program that need Docker.

// Public, because each test binary uses only a part of it.
#[path = "../test_dir/mod.rs"]
pub mod test_dir;

mod catalogue;
mod cluster;
mod conditions;
mod debian;
mod diagnose;
mod diagnosis;
mod docker;
mod docker_set_ups;
mod endpoints;
mod etcd_images;
mod existing;
mod hosts;
mod kind;
mod leftovers;
mod power_cuts;
mod proofs;
mod registry;
mod reproductions;
mod resume;
mod search;
mod secrets;
mod soak;
mod targets;
mod temporary_etcd;
mod verdicts;
