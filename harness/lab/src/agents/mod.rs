//! The programs that Quorate runs inside a lab.

mod loop_disk;
pub mod member_waits;
pub mod node_agent;
pub mod relay;
#[cfg(target_os = "linux")]
pub mod shaper;
mod shaper_containers;

pub(crate) use loop_disk::{LoopDisk, SharedWith};
pub(crate) use shaper_containers::shaper_control;
