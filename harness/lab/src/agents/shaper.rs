//! The traffic shaper, which delays packets and limits their rate. It replaces netem, which not every kernel has.
//!
//! A fault routes packets into the shaper's tunnel device, and the shaper forwards each packet when the packet is due.
//! The kernel removes the device and its route when the shaper exits.

use crate::backend::{SHAPER_HAS_DELAYED, SHAPER_IS_LISTENING};
use anyhow::{Context, Result, bail};
use quorate_spec::IpFamily;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SendFlags, SocketType, ipproto};
use socket2::SockRef;
use std::net::{IpAddr, SocketAddr};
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
    destination: IpAddr,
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
    let device = tun_rs::DeviceBuilder::new().name(device_name).mtu(1500).build_sync();
    let device = device.context("cannot make a tunnel device")?;
    let mark = mark.parse()?;
    let ipv4 = Outlet::new(IpFamily::Ipv4, raw_socket_with_mark(AddressFamily::INET, mark)?);
    // A kernel may have no IPv6.
    let ipv6 = raw_socket_with_mark(AddressFamily::INET6, mark).ok().map(|socket| Outlet::new(IpFamily::Ipv6, socket));
    println!("{SHAPER_IS_LISTENING}");

    let (queue, queued_packets) = mpsc::sync_channel(MAX_QUEUED_PACKETS);
    std::thread::spawn(move || send_when_due(ipv4, ipv6, queued_packets));
    let mut buffer = [0; 2048];
    loop {
        let length = device.recv(&mut buffer)?;
        let packet = &buffer[..length];
        if let Some(destination) = unicast_destination(packet)
            && let Some(due) = link.schedule(Instant::now(), length)
        {
            // If the queue is full, the packet is dropped.
            let _ = queue.try_send(QueuedPacket { due, destination, bytes: packet.to_vec() });
        }
    }
}

/// Returns a socket that sends whole IP packets of this family, and gives each the firewall mark `mark`.
fn raw_socket_with_mark(family: AddressFamily, mark: u32) -> std::io::Result<OwnedFd> {
    let socket = rustix::net::socket(family, SocketType::RAW, Some(ipproto::RAW))?;
    SockRef::from(&socket).set_mark(mark)?;
    Ok(socket)
}

/// Sends the packets of one IP family.
struct Outlet {
    family: IpFamily,
    socket: OwnedFd,
    has_sent: bool,
}

impl Outlet {
    fn new(family: IpFamily, socket: OwnedFd) -> Self {
        Self { family, socket, has_sent: false }
    }

    fn send(&mut self, packet: &QueuedPacket) {
        let destination = SocketAddr::new(packet.destination, 0);
        let sent = rustix::net::sendto(&self.socket, &packet.bytes, SendFlags::empty(), &destination);
        // The send is denied if another fault's firewall rule drops the packet, which is what that fault is meant to do.
        if matches!(sent, Ok(_) | Err(Errno::PERM)) && !std::mem::replace(&mut self.has_sent, true) {
            println!("{SHAPER_HAS_DELAYED} of {}", self.family);
        }
    }
}

fn send_when_due(mut ipv4: Outlet, mut ipv6: Option<Outlet>, packets: mpsc::Receiver<QueuedPacket>) {
    for packet in packets {
        std::thread::sleep(packet.due.saturating_duration_since(Instant::now()));
        let outlet = if packet.destination.is_ipv4() { Some(&mut ipv4) } else { ipv6.as_mut() };
        if let Some(outlet) = outlet {
            outlet.send(&packet);
        }
    }
}

/// Returns the destination address in an IP packet's header. Returns `None` for a multicast, because the kernel itself
/// sends some to every new IPv6 device, and those must not prove a fault.
fn unicast_destination(packet: &[u8]) -> Option<IpAddr> {
    let destination = match packet.first()? >> 4 {
        4 => IpAddr::from(<[u8; 4]>::try_from(packet.get(16..20)?).ok()?),
        6 => IpAddr::from(<[u8; 16]>::try_from(packet.get(24..40)?).ok()?),
        _ => return None,
    };
    (!destination.is_multicast()).then_some(destination)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv6_packet_is_forwarded_unless_it_is_a_multicast() {
        let destination_of = |address: &str| {
            let destination = address.parse::<std::net::Ipv6Addr>().unwrap().octets();
            unicast_destination(&[&[0x60; 24][..], &destination].concat()).map(|address| address.to_string())
        };
        assert_eq!(destination_of("fd12::a").unwrap(), "fd12::a");
        assert_eq!(destination_of("ff02::2"), None);
    }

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
