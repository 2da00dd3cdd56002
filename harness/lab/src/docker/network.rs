//! A lab's internal Docker network, on a subnet that nothing else on this machine uses.

use super::Docker;
use crate::host::network::route_destinations;
use crate::net::{Bridge, Transport};
use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr};
use testcontainers::bollard::models::{
    EndpointIpamConfig, EndpointSettings, Ipam, IpamConfig, NetworkCreateRequest, NetworkingConfig,
};

/// The ranges that subnets are taken from. Neither overlaps Docker's default pools or the Service range, 10.96.0.0/16.
///
/// The second range is reserved for network benchmarks. It is the fallback when a VPN routes all of the first range.
const POOLS: [Ipv4Net; 2] =
    [Ipv4Net::new_assert(Ipv4Addr::new(10, 192, 0, 0), 10), Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15)];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Network {
    pub name: String,
    pub subnet: Ipv4Net,
    /// The name of the bridge interface on the Docker daemon's machine.
    bridge: String,
}

impl Network {
    pub async fn create(docker: &Docker, prefix_length: u8) -> Result<Self> {
        let routes = route_destinations()?;
        let name = format!("quorate-{}", docker.run);
        for subnet in free_subnets(prefix_length, &routes) {
            let config = IpamConfig {
                subnet: Some(subnet.to_string()),
                gateway: Some(address_in(subnet, 1).to_string()),
                ip_range: Some(dynamic_range(subnet)),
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
                // Another process has just taken the subnet, or Docker runs on a machine whose routes are not visible here.
                Err(error) if error.to_string().contains("overlap") => {}
                Err(error) => return Err(error).context("cannot create the lab's network"),
            }
        }
        bail!(
            "every /{prefix_length} in {POOLS:?} is routed or in use by Docker; \
             `quorate clean` removes the networks that interrupted runs left behind"
        )
    }

    /// Returns the subnet's first address plus `offset`. Offset 1 is Docker's gateway.
    pub fn address(&self, offset: u32) -> Ipv4Addr {
        address_in(self.subnet, offset)
    }

    /// Returns the settings that attach a container to this network with a fixed address.
    pub fn attach_with_address(&self, address: impl Into<IpAddr>) -> NetworkingConfig {
        let fixed = EndpointIpamConfig { ipv4_address: Some(address.into().to_string()), ..Default::default() };
        let endpoint = EndpointSettings { ipam_config: Some(fixed), ..Default::default() };
        NetworkingConfig { endpoints_config: Some([(self.name.clone(), endpoint)].into()) }
    }

    /// Returns the transport through this network's bridge, or `None` if the bridge is not on this machine.
    pub async fn local_bridge(&self) -> Option<Bridge> {
        let bridge = Bridge { subnet: self.subnet.into(), interface: self.bridge.clone() };
        bridge.check().await.is_ok().then_some(bridge)
    }

    /// True if this machine can reach Docker's networks without a relay. It creates a temporary network to find out.
    pub async fn is_directly_reachable(docker: &Docker) -> Result<bool> {
        let network = Self::create(&docker.new_run(), 24).await?;
        let is_reachable = network.local_bridge().await.is_some();
        docker.api.remove_network(&network.name).await?;
        Ok(is_reachable)
    }
}

fn address_in(subnet: Ipv4Net, offset: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(subnet.network().to_bits() + offset)
}

/// Returns the part of `subnet` from which Docker assigns addresses. It excludes the lab's fixed addresses and its pods.
fn dynamic_range(subnet: Ipv4Net) -> String {
    if subnet.prefix_len() > 16 {
        format!("{}/25", address_in(subnet, 128))
    } else {
        format!("{}/24", address_in(subnet, 256))
    }
}

/// Returns the subnets of [`POOLS`] that overlap none of `routes`, in the order in which to try them.
///
/// The order is random, except that small subnets fill one /16 before the next. That keeps whole /16s free for kind.
fn free_subnets(prefix_length: u8, routes: &[Ipv4Net]) -> impl Iterator<Item = Ipv4Net> + Send {
    let split = |range: Ipv4Net, length: u8| range.subnets(length).expect("the prefix is not shorter than the range's");
    let blocks = POOLS.into_iter().flat_map(move |pool| {
        let block_length = if prefix_length > 16 { 16 } else { pool.prefix_len() };
        split(pool, block_length)
    });
    let shuffled = blocks.flat_map(move |block| {
        let mut subnets: Vec<Ipv4Net> = split(block, prefix_length).collect();
        subnets.shuffle(&mut rand::rng());
        subnets
    });
    shuffled.filter(|subnet| !routes.iter().any(|route| conflicts(route, subnet)))
}

/// Whether `route` rules out `subnet`. A route with a prefix of /8 or shorter is some kind of default route. It rules
/// out nothing, because it does not mean that its addresses are in use.
fn conflicts(route: &Ipv4Net, subnet: &Ipv4Net) -> bool {
    route.prefix_len() > 8 && (route.contains(subnet) || subnet.contains(route))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_free(prefix_length: u8, route: &str) -> String {
        free_subnets(prefix_length, &[route.parse().unwrap()]).next().unwrap().to_string()
    }

    #[test]
    fn a_subnet_is_found_beside_a_kind_lab_and_beside_a_vpn() {
        assert!(first_free(24, "10.193.0.0/16").starts_with("10.192."));
        assert!(first_free(24, "10.192.0.0/16").starts_with("10.193."));
        assert!(first_free(24, "10.128.0.0/9").starts_with("198.18."));
        assert!(first_free(16, "10.128.0.0/9").starts_with("198.1"));
        assert_eq!(free_subnets(16, &["10.200.3.0/24".parse().unwrap()]).count(), 63 + 2);
    }

    #[test]
    fn a_default_route_rules_out_no_subnet() {
        assert!(first_free(24, "0.0.0.0/0").starts_with("10.192."));
        assert!(first_free(24, "10.0.0.0/8").starts_with("10.192."));
    }
}
