//! The traffic shaper, which delays packets and limits their rate. It replaces netem, which not every kernel has.
//!
//! A fault routes packets into the shaper's tunnel device, and the shaper forwards each packet when the packet is due.
//! The kernel removes the device and its route when the shaper exits.

use crate::backend::{SHAPER_HAS_DELAYED, SHAPER_IS_LISTENING};
use crate::host::network::{create_tunnel, raw_socket_with_mark};
use anyhow::{Result, bail};
use rustix::net::SendFlags;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Like a router, the link drops new packets while its backlog would take longer than this to send. TCP then slows down.
const MAX_BACKLOG: Duration = Duration::from_millis(500);
const MAX_QUEUED_PACKETS: usize = 50_000;

/// A simulated network link.
struct Link {
    delay: Duration,
    /// 0 means no limit.
    bytes_per_second: u64,
    /// When the link will have sent every packet that it has accepted.
    idle_at: Instant,
}

impl Link {
    /// Returns when to forward a packet that arrives `now`, or `None` if the packet is dropped.
    fn schedule(&mut self, now: Instant, packet_bytes: usize) -> Option<Instant> {
        if self.idle_at > now + MAX_BACKLOG {
            return None;
        }
        let transmission_micros = (packet_bytes as u64 * 1_000_000).checked_div(self.bytes_per_second).unwrap_or(0);
        self.idle_at = self.idle_at.max(now) + Duration::from_micros(transmission_micros);
        Some(self.idle_at + self.delay)
    }
}

struct QueuedPacket {
    due: Instant,
    destination: Ipv4Addr,
    bytes: Vec<u8>,
}

/// Usage: `quorate-shaper DEVICE MARK DELAY_MICROSECONDS BYTES_PER_SECOND`
///
/// The shaper sets the firewall mark `MARK` on each packet that it sends, so that the packet is not routed back to the
/// shaper.
pub fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [device_name, mark, delay, rate] = &arguments[..] else { bail!("it takes four arguments") };
    let mut link =
        Link { delay: Duration::from_micros(delay.parse()?), bytes_per_second: rate.parse()?, idle_at: Instant::now() };
    let device = create_tunnel(device_name)?;
    let socket = raw_socket_with_mark(mark.parse()?)?;
    println!("{SHAPER_IS_LISTENING}");

    let (queue, queued_packets) = mpsc::sync_channel(MAX_QUEUED_PACKETS);
    std::thread::spawn(move || send_when_due(&socket, queued_packets));
    let mut buffer = [0; 2048];
    loop {
        let length = device.recv(&mut buffer)?;
        let packet = &buffer[..length];
        if let Some(destination) = ipv4_destination(packet)
            && let Some(due) = link.schedule(Instant::now(), length)
        {
            // If the queue is full, the packet is dropped.
            let _ = queue.try_send(QueuedPacket { due, destination, bytes: packet.to_vec() });
        }
    }
}

fn send_when_due(socket: &OwnedFd, packets: mpsc::Receiver<QueuedPacket>) {
    for (index, packet) in packets.into_iter().enumerate() {
        std::thread::sleep(packet.due.saturating_duration_since(Instant::now()));
        // The send fails if another fault's firewall rule drops the packet, which is what that fault is meant to do.
        let _ =
            rustix::net::sendto(socket, &packet.bytes, SendFlags::empty(), &SocketAddrV4::new(packet.destination, 0));
        if index == 0 {
            println!("{SHAPER_HAS_DELAYED}");
        }
    }
}

/// Returns the destination address in an IPv4 packet's header, or `None` for any other packet.
fn ipv4_destination(packet: &[u8]) -> Option<Ipv4Addr> {
    let ip_version = packet.first()? >> 4;
    let octets: [u8; 4] = packet.get(16..20)?.try_into().ok()?;
    (ip_version == 4).then_some(octets.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_queue_behind_each_other_until_the_queue_is_full() {
        let now = Instant::now();
        let mut link = Link { delay: Duration::from_millis(10), bytes_per_second: 5000, idle_at: now };
        let mut next_delay_ms = || link.schedule(now, 1000).map(|due| (due - now).as_millis());
        assert_eq!(next_delay_ms(), Some(210));
        assert_eq!(next_delay_ms(), Some(410));
        assert_eq!(next_delay_ms(), Some(610));
        assert_eq!(next_delay_ms(), None);
    }
}
