//! A lab's internal network, on addresses that nothing else on the host uses.

use super::Docker;
use crate::dialer::{Dialer, Route};
use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use std::net::Ipv4Addr;
use testcontainers::bollard::models::{
    EndpointIpamConfig, EndpointSettings, Ipam, IpamConfig, NetworkCreateRequest, NetworkingConfig,
};

/// Clear of the Service range, 10.96.0.0/16, and of Docker's default pools.
const POOL: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 192, 0, 0), 10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Network {
    pub name: String,
    pub subnet: Ipv4Net,
    bridge: String,
}

impl Network {
    pub async fn create(docker: &Docker, prefix_length: u8) -> Result<Self> {
        let taken = routed(&std::fs::read_to_string("/proc/net/route").context("cannot read the host's routes")?);
        let overlaps = |subnet: &Ipv4Net| taken.iter().any(|other| other.contains(subnet) || subnet.contains(other));
        // The small networks keep to one /16, so that they do not fragment the pool.
        let pool = if prefix_length > 16 { Ipv4Net::new(POOL.addr(), 16)? } else { POOL };
        let mut free: Vec<Ipv4Net> = pool.subnets(prefix_length)?.filter(|subnet| !overlaps(subnet)).collect();
        free.shuffle(&mut rand::rng());

        let name = format!("quorate-{}", docker.run);
        for subnet in free {
            let config = IpamConfig { subnet: Some(subnet.to_string()), ..Default::default() };
            let request = NetworkCreateRequest {
                name: name.clone(),
                internal: Some(true),
                ipam: Some(Ipam { config: Some(vec![config]), ..Default::default() }),
                labels: Some(docker.labels()),
                ..Default::default()
            };
            match docker.api.create_network(request).await {
                Ok(created) => {
                    let network = Self { name, subnet, bridge: format!("br-{:.12}", created.id) };
                    network.dialer().check().await?;
                    return Ok(network);
                }
                // Another process took it first.
                Err(error) if error.to_string().contains("overlap") => {}
                Err(error) => return Err(error).context("cannot create the lab's network"),
            }
        }
        bail!(
            "every /{prefix_length} in {pool} is routed or in use by Docker; `quorate clean` frees those of dead runs"
        )
    }

    /// The address `offset` after the subnet's own. Docker's gateway is 1.
    pub fn address(&self, offset: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.subnet.network().to_bits() + offset)
    }

    /// The settings that give a container this address.
    pub fn place_at(&self, address: Ipv4Addr) -> NetworkingConfig {
        let fixed = EndpointIpamConfig { ipv4_address: Some(address.to_string()), ..Default::default() };
        let endpoint = EndpointSettings { ipam_config: Some(fixed), ..Default::default() };
        NetworkingConfig { endpoints_config: Some([(self.name.clone(), endpoint)].into()) }
    }

    pub fn dialer(&self) -> Dialer {
        Route::Bridge { subnet: self.subnet, bridge: self.bridge.clone() }.into()
    }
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
    fn routes_are_read_without_the_default_one() {
        let table = "Iface Destination Gateway Flags RefCnt Use Metric Mask\n\
                     eth0 00000000 0100A8C0 0003 0 0 0 00000000\n\
                     tun0 0000C80A 00000000 0001 0 0 0 0000FFFF\n";
        assert_eq!(super::routed(table), ["10.200.0.0/16".parse().unwrap()]);
    }
}
