//! This machine's routing table and forwarding settings.

use super::platform::IS_LINUX;
use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use std::net::Ipv4Addr;

/// Returns the destination of each IPv4 route of this machine that a lab's network could clash with.
pub(crate) fn route_destinations() -> Result<Vec<Ipv4Net>> {
    if !IS_LINUX {
        // Docker's networks are in a virtual machine, and Quorate reaches them only through the relay.
        return Ok(Vec::new());
    }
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
