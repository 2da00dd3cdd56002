//! Shapers: programs that delay the packets routed to them, and limit their rate.

use anyhow::Result;
use async_trait::async_trait;
use std::time::Duration;

/// A shaper prints this once it can take packets.
pub const SHAPER_IS_LISTENING: &str = "listening";
/// A shaper prints this, followed by ` of ipv4` or ` of ipv6`, once it has delayed such a packet and forwarded it.
pub const SHAPER_HAS_DELAYED: &str = "held a packet";

pub struct ShaperSettings {
    /// The network device that the shaper creates and reads packets from.
    pub device: String,
    /// The firewall mark that the shaper sets on the packets that it forwards.
    pub mark: u32,
    pub delay: Duration,
    pub bytes_per_second: Option<u64>,
}

#[async_trait]
pub trait ShaperControl: Send + Sync {
    /// Starts a shaper in a container called `name`, in the network namespace of the container `beside`.
    async fn start(&self, name: &str, beside: &str, settings: &ShaperSettings) -> Result<()>;

    /// Returns what the shaper has printed.
    async fn output(&self, name: &str) -> Result<String>;

    /// Removes the shaper, if it exists.
    async fn remove(&self, name: &str) -> Result<()>;
}
