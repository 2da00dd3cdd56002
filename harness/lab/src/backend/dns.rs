//! The lab's CoreDNS.

use crate::record::Logs;
use anyhow::Result;
use async_trait::async_trait;
use quorate_judge::history::Micros;
use regex::Regex;
use std::sync::LazyLock;

/// The name of CoreDNS's program or Deployment.
pub const DNS_PROGRAM: &str = "coredns";

static STARTED: LazyLock<Regex> = LazyLock::new(|| Regex::new("^CoreDNS-").expect("a valid pattern"));

/// Whether the CoreDNS named `server` has logged its start after `since`. If a Corefile is stored before that log line,
/// CoreDNS logs no reload for it.
pub fn has_dns_started(logs: &Logs, server: &str, since: Micros) -> Result<bool> {
    Ok(logs.find(server, since, &STARTED)?.is_some())
}

/// What a caller must wait for before a restart of CoreDNS is complete.
pub struct DnsRestart {
    /// The pods that must be gone.
    pub replaced_pods: Vec<String>,
    /// Whether the new pods must also pass a readiness probe.
    pub is_probed: bool,
}

#[async_trait]
pub trait DnsControl: Send + Sync {
    /// Returns the Corefile as it is stored.
    async fn corefile(&self) -> Result<String>;

    /// Whether the lab may have a DNS server other than CoreDNS, and so no Corefile.
    fn may_lack_corefile(&self) -> bool;

    /// Replaces the stored Corefile. A lab that has a journal first records the old and the new text there.
    async fn store_corefile(&self, text: &str) -> Result<()>;

    /// Copies the stored Corefile to CoreDNS's file system now, in a lab where the copy would otherwise be delayed.
    async fn refresh_corefile(&self) -> Result<()>;

    /// Starts a restart of every CoreDNS.
    async fn restart(&self) -> Result<DnsRestart>;
}

/// A zone file that the lab writes itself, with the records of the current members.
#[async_trait(?Send)]
pub trait ZoneControl {
    /// Returns the serial number that the next write gives the zone.
    fn next_serial(&self) -> u32;

    /// Sets the members whose records the fault with this number keeps out of the zone. The change takes effect at the
    /// next write.
    fn set_hidden(&self, fault: u32, members: Vec<String>);

    /// Writes the zone, and returns its serial number.
    async fn write(&self) -> Result<u32>;

    /// Waits until CoreDNS has loaded the zone with this serial number, and returns the log line that says so.
    async fn await_loaded(&self, serial: u32) -> Result<String>;
}
