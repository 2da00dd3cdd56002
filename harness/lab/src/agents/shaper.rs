//! The program that delays packets and limits their rate, since not every kernel has netem. Packets are routed into
//! its tunnel device, and it sends each on when it is due. The device and its route end with the program.

use crate::backend::{SHAPER_HAS_DELAYED, SHAPER_IS_LISTENING};
use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SendFlags, SocketType, ipproto};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// A link that has this much waiting drops what comes, as a router does. TCP then slows down.
const LONGEST_QUEUE: Duration = Duration::from_millis(500);
const MOST_SHAPER_HAS_DELAYED: usize = 50_000;

struct Link {
    delay: Duration,
    /// Bytes a second, or 0 for no limit.
    rate: u64,
    free_at: Instant,
}

impl Link {
    /// When a packet that comes `now` is to be sent on, unless it is dropped.
    fn due(&mut self, now: Instant, bytes: usize) -> Option<Instant> {
        if self.free_at > now + LONGEST_QUEUE {
            return None;
        }
        let sending = (bytes as u64 * 1_000_000).checked_div(self.rate).unwrap_or(0);
        self.free_at = self.free_at.max(now) + Duration::from_micros(sending);
        Some(self.free_at + self.delay)
    }
}

/// The arguments are the device's name, the mark for packets that have passed, microseconds of delay, and bytes a second.
pub fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, mark, delay, rate] = &arguments[..] else { anyhow::bail!("it takes four arguments") };
    let mut link = Link { delay: Duration::from_micros(delay.parse()?), rate: rate.parse()?, free_at: Instant::now() };
    let device =
        tun_rs::DeviceBuilder::new().name(name).mtu(1500).build_sync().context("cannot make a tunnel device")?;
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::RAW, Some(ipproto::RAW))?;
    socket2::SockRef::from(&socket).set_mark(mark.parse()?)?;
    println!("{SHAPER_IS_LISTENING}");

    let (hold, held) = mpsc::sync_channel::<(Instant, Ipv4Addr, Vec<u8>)>(MOST_SHAPER_HAS_DELAYED);
    std::thread::spawn(move || {
        for (count, (due, to, packet)) in held.into_iter().enumerate() {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            // Another fault's filter may refuse it, and it is then lost like any other packet.
            let _ = rustix::net::sendto(&socket, &packet, SendFlags::empty(), &SocketAddrV4::new(to, 0));
            if count == 0 {
                println!("{SHAPER_HAS_DELAYED}");
            }
        }
    });
    let mut buffer = [0; 2048];
    loop {
        let length = device.recv(&mut buffer)?;
        let (is_ipv4, to) = (buffer[0] >> 4 == 4, Ipv4Addr::new(buffer[16], buffer[17], buffer[18], buffer[19]));
        if is_ipv4 && let Some(due) = link.due(Instant::now(), length) {
            let _ = hold.try_send((due, to, buffer[..length].to_vec()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_queue_behind_each_other_until_the_queue_is_full() {
        let now = Instant::now();
        let mut link = Link { delay: Duration::from_millis(10), rate: 5000, free_at: now };
        let due = [(); 4].map(|()| link.due(now, 1000).map(|due| (due - now).as_millis()));
        assert_eq!(due, [Some(210), Some(410), Some(610), None]);
    }
}
