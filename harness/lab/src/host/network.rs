//! Linux's routing table, socket options and tunnel devices.

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use rustix::net::{AddressFamily, SocketType, ipproto};
use socket2::SockRef;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

/// Returns the destination of each IPv4 route of this machine.
pub(crate) fn route_destinations() -> Result<Vec<Ipv4Net>> {
    let table = std::fs::read_to_string("/proc/net/route").context("cannot read the host's routes")?;
    Ok(parse_route_table(&table))
}

fn parse_route_table(table: &str) -> Vec<Ipv4Net> {
    let parse_address = |hex: &str| u32::from_str_radix(hex, 16).ok().map(|bits| Ipv4Addr::from(bits.to_ne_bytes()));
    let parse_route = |line: &str| {
        let columns: Vec<&str> = line.split_whitespace().collect();
        let destination = parse_address(columns.get(1)?)?;
        let netmask = parse_address(columns.get(7)?)?;
        Ipv4Net::with_netmask(destination, netmask).ok()
    };
    table.lines().filter_map(parse_route).collect()
}

pub(crate) fn forwards_ipv4() -> Result<bool> {
    is_enabled("/proc/sys/net/ipv4/ip_forward")
}

/// True if this machine forwards IPv6, and will also do so on a new interface.
pub(crate) fn forwards_ipv6() -> Result<bool> {
    let forwards = |interfaces: &str| {
        is_enabled(&format!("/proc/sys/net/ipv6/conf/{interfaces}/forwarding")).context("the kernel has no IPv6")
    };
    Ok(forwards("all")? && forwards("default")?)
}

fn is_enabled(setting: &str) -> Result<bool> {
    let value = std::fs::read_to_string(setting).with_context(|| format!("cannot read {setting}"))?;
    Ok(value.trim() != "0")
}

/// Makes `socket` send and receive only through the network interface with this name.
pub(crate) fn bind_to_interface(socket: &impl AsFd, interface: &str) -> io::Result<()> {
    SockRef::from(socket).bind_device(Some(interface.as_bytes()))
}

/// Makes a TCP connection fail once data that it sent has gone unacknowledged for `timeout`.
pub(crate) fn set_acknowledgement_timeout(socket: &impl AsFd, timeout: Duration) -> io::Result<()> {
    SockRef::from(socket).set_tcp_user_timeout(Some(timeout))
}

/// Returns a socket that sends whole IP packets of this family, and gives each the firewall mark `mark`.
pub(crate) fn raw_socket_with_mark(family: AddressFamily, mark: u32) -> io::Result<OwnedFd> {
    let socket = rustix::net::socket(family, SocketType::RAW, Some(ipproto::RAW))?;
    SockRef::from(&socket).set_mark(mark)?;
    Ok(socket)
}

/// Returns a new TUN device. The kernel removes the device when the value is dropped.
pub(crate) fn create_tunnel(name: &str) -> Result<tun_rs::SyncDevice> {
    tun_rs::DeviceBuilder::new().name(name).mtu(1500).build_sync().context("cannot make a tunnel device")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_route_table_is_read_as_subnets() {
        let table = "Iface Destination Gateway Flags RefCnt Use Metric Mask\n\
                     eth0 00000000 0100A8C0 0003 0 0 0 00000000\n\
                     tun0 0000C80A 00000000 0001 0 0 0 0000FFFF\n";
        let expected: [Ipv4Net; 2] = ["0.0.0.0/0".parse().unwrap(), "10.200.0.0/16".parse().unwrap()];
        assert_eq!(parse_route_table(table), expected);
    }
}
