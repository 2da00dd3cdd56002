//! A lab's internal network, on addresses that nothing else on the host uses.

use super::Docker;
use crate::agents::relay::Relay;
use crate::images::Images;
use crate::net::dialer::{Dialer, Route};
use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use std::net::Ipv4Addr;
use testcontainers::bollard::models::{
    EndpointIpamConfig, EndpointSettings, Ipam, IpamConfig, NetworkCreateRequest, NetworkingConfig,
};

/// Clear of the Service range, 10.96.0.0/16, and of Docker's default pools. The second, which is reserved for tests of
/// networks, serves where a VPN has all of the first.
const POOLS: [Ipv4Net; 2] =
    [Ipv4Net::new_assert(Ipv4Addr::new(10, 192, 0, 0), 10), Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15)];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Network {
    pub name: String,
    pub subnet: Ipv4Net,
    bridge: String,
}

impl Network {
    pub async fn create(docker: &Docker, prefix_length: u8) -> Result<Self> {
        let taken = routed(&std::fs::read_to_string("/proc/net/route").context("cannot read the host's routes")?);
        let name = format!("quorate-{}", docker.run);
        for subnet in free(prefix_length, &taken) {
            // What Docker hands out by itself is clear of the fixed addresses, and of the pods'.
            let (offset, length) = if prefix_length > 16 { (128, 25) } else { (256, 24) };
            let config = IpamConfig {
                subnet: Some(subnet.to_string()),
                gateway: Some(address_in(subnet, 1).to_string()),
                ip_range: Some(format!("{}/{length}", address_in(subnet, offset))),
                ..Default::default()
            };
            let request = NetworkCreateRequest {
                name: name.clone(),
                internal: Some(true),
                ipam: Some(Ipam { config: Some(vec![config]), ..Default::default() }),
                labels: Some(docker.labels()),
                ..Default::default()
            };
            match docker.api.create_network(request).await {
                Ok(created) => return Ok(Self { name, subnet, bridge: format!("br-{:.12}", created.id) }),
                // Another process took it first, or Docker has it on another host.
                Err(error) if error.to_string().contains("overlap") => {}
                Err(error) => return Err(error).context("cannot create the lab's network"),
            }
        }
        bail!(
            "every /{prefix_length} in {POOLS:?} is routed or in use by Docker; `quorate clean` frees those of dead runs"
        )
    }

    /// The address `offset` after the subnet's own. Docker's gateway is 1.
    pub fn address(&self, offset: u32) -> Ipv4Addr {
        address_in(self.subnet, offset)
    }

    /// The settings that give a container this address.
    pub fn place_at(&self, address: Ipv4Addr) -> NetworkingConfig {
        let fixed = EndpointIpamConfig { ipv4_address: Some(address.to_string()), ..Default::default() };
        let endpoint = EndpointSettings { ipam_config: Some(fixed), ..Default::default() };
        NetworkingConfig { endpoints_config: Some([(self.name.clone(), endpoint)].into()) }
    }

    /// `None` unless its bridge is on this host.
    pub async fn direct_route(&self) -> Option<Route> {
        let route = Route::Bridge { subnet: self.subnet, bridge: self.bridge.clone() };
        Dialer::from(route.clone()).check().await.ok().map(|()| route)
    }

    /// Where Docker runs in a virtual machine or without root, the only way in is through its API.
    pub async fn route(&self, images: &Images) -> Result<Route> {
        match self.direct_route().await {
            Some(route) => Ok(route),
            None => Relay::start_on(self, images).await.map(Route::Relay),
        }
    }

    /// Whether this host reaches a lab without a relay.
    pub async fn is_near(docker: &Docker) -> Result<bool> {
        let network = Self::create(&docker.new_run(), 24).await?;
        let is_near = network.direct_route().await.is_some();
        Ok(docker.api.remove_network(&network.name).await.map(|()| is_near)?)
    }
}

fn address_in(subnet: Ipv4Net, offset: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(subnet.network().to_bits() + offset)
}

/// The subnets to try, in turn. Small ones fill one /16 before the next, so that they do not fragment a pool.
fn free(prefix_length: u8, taken: &[Ipv4Net]) -> impl Iterator<Item = Ipv4Net> + Send {
    let split = |range: Ipv4Net, length: u8| range.subnets(length).expect("it is a longer prefix");
    let ranges =
        POOLS.into_iter().flat_map(move |pool| split(pool, if prefix_length > 16 { 16 } else { pool.prefix_len() }));
    let shuffled = ranges.flat_map(move |range| {
        let mut subnets: Vec<Ipv4Net> = split(range, prefix_length).collect();
        subnets.shuffle(&mut rand::rng());
        subnets
    });
    shuffled.filter(|subnet| !taken.iter().any(|other| other.contains(subnet) || subnet.contains(other)))
}

/// The destinations in `/proc/net/route`. A route as wide as a /8 is a way out, and not a claim on every address in it.
fn routed(table: &str) -> Vec<Ipv4Net> {
    let address = |hex: &str| u32::from_str_radix(hex, 16).ok().map(|bits| Ipv4Addr::from(bits.to_ne_bytes()));
    let route = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        Ipv4Net::with_netmask(address(fields.get(1)?)?, address(fields.get(7)?)?).ok()
    };
    table.lines().filter_map(route).filter(|route| route.prefix_len() > 8).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_subnet_is_found_beside_a_kind_lab_and_beside_a_vpn() {
        let first = |length, taken: &str| super::free(length, &[taken.parse().unwrap()]).next().unwrap().to_string();
        assert!(first(24, "10.193.0.0/16").starts_with("10.192."));
        assert!(first(24, "10.192.0.0/16").starts_with("10.193."));
        assert!(first(24, "10.128.0.0/9").starts_with("198.18."));
        assert!(first(16, "10.128.0.0/9").starts_with("198.1"));
        assert_eq!(super::free(16, &["10.200.3.0/24".parse().unwrap()]).count(), 63 + 2);
    }

    #[test]
    fn routes_are_read_without_the_default_one() {
        let table = "Iface Destination Gateway Flags RefCnt Use Metric Mask\n\
                     eth0 00000000 0100A8C0 0003 0 0 0 00000000\n\
                     tun0 0000C80A 00000000 0001 0 0 0 0000FFFF\n";
        assert_eq!(super::routed(table), ["10.200.0.0/16".parse().unwrap()]);
    }
}
