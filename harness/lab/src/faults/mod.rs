//! Things broken on purpose. Each fault implements [`Fault`], and [`Faults::run`] runs every one in the same order:
//! plan it, save its undos, inject it, record it, and prove that it took effect.

pub mod certificate;
pub mod corefile;
pub mod damage;
pub mod dns_fault;
mod dns_templates;
pub mod drain;
mod driver;
mod fault;
pub mod fill_disk;
pub mod force_new_cluster;
pub mod kill;
pub mod kill_joiner;
pub mod limits;
pub mod lose_node;
pub mod membership;
pub mod move_leader;
pub mod node_packets;
pub mod node_power;
pub mod object_store;
mod open_fault;
pub mod packets;
pub mod pause;
pub mod power_cut;
mod proof;
pub mod restart;
pub mod restart_all;
pub mod s3_backup;
pub mod shaping;
pub mod snapshot;
pub mod stop;
mod stop_all;
pub mod system_calls;
pub mod taint;
#[cfg(test)]
mod tests;
mod tracking;
mod undo;
pub mod unpublish;
pub mod withdraw;

pub(crate) use certificate::issue_secrets;
pub use driver::Faults;
pub use fault::{Fault, Targets};
pub use proof::PendingProof;
