//! The programs that Quorate runs inside a lab.

pub mod node_agent;
pub mod relay;
pub mod shaper;
