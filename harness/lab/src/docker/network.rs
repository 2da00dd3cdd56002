//! A lab's internal Docker network, and the addresses in it.
//!
//! A place in the network is an offset from the start of a subnet. It is the same offset in IPv4 and in IPv6.

use super::subnets::{POOLS, free_subnets, random_ipv6_subnet};
use super::{Docker, forwarding};
use crate::host::network::route_destinations;
use crate::host::wait;
use crate::net::{Bridge, Transport};
use anyhow::{Context, Result, bail};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use quorate_spec::IpFamily;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::time::Duration;
use testcontainers::bollard::models::{
    EndpointIpamConfig, EndpointSettings, Ipam, IpamConfig, NetworkCreateRequest, NetworkingConfig,
};

/// The offset of Docker's gateway, from which this machine connects.
const GATEWAY: u32 = 1;
const IPV4_SERVICES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16);
const GATEWAY_LIMIT: Duration = Duration::from_secs(10);
const NEEDS_IPV6: &str = "`ip-family` needs IPv6 in Docker and in the kernel that Docker runs on";
/// A script that fails if a container still has an IPv6 default route after it. Removing the route needs `NET_ADMIN`.
///
/// Before Docker 27, an internal network does not filter IPv6, so only the lack of a route keeps packets in the lab.
pub(crate) const REMOVE_IPV6_DEFAULT_ROUTE: &str =
    "ip -6 route del default 2>/dev/null || true; if ip -6 route | grep ^default; then exit 1; fi";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Network {
    pub name: String,
    /// Docker before 28 has no network without IPv4, so an IPv6 lab has this subnet too. Its members do not use it.
    pub subnet: Ipv4Net,
    pub ipv6_subnet: Option<Ipv6Net>,
    #[serde(default)]
    pub family: IpFamily,
    /// The name of the bridge interface on the Docker daemon's machine.
    bridge: String,
}

impl Network {
    /// `prefix_length` is that of the IPv4 subnet. Fails if IPv6 would make Docker change a setting of the host.
    pub async fn create(docker: &Docker, prefix_length: u8, family: IpFamily) -> Result<Self> {
        if family != IpFamily::Ipv4 {
            let shares_network = Self::is_directly_reachable(docker).await?;
            forwarding::check_host_is_unaffected(docker, shares_network).await?;
        }
        Self::create_in_free_subnet(docker, prefix_length, family).await
    }

    async fn create_in_free_subnet(docker: &Docker, prefix_length: u8, family: IpFamily) -> Result<Self> {
        let routes = route_destinations()?;
        for subnet in free_subnets(prefix_length, &routes) {
            let ipv6_subnet = (family != IpFamily::Ipv4).then(random_ipv6_subnet);
            let network =
                Self { name: format!("quorate-{}", docker.run), subnet, ipv6_subnet, family, bridge: String::new() };
            match docker.api.create_network(network.request(docker)).await {
                Ok(created) => return Ok(Self { bridge: format!("br-{:.12}", created.id), ..network }),
                // Another process has just taken the subnet, or Docker runs on a machine whose routes are not visible here.
                Err(error) if error.to_string().contains("overlap") => {}
                Err(error) if ipv6_subnet.is_some() => {
                    return Err(error).context(format!("cannot create the lab's network; {NEEDS_IPV6}"));
                }
                Err(error) => return Err(error).context("cannot create the lab's network"),
            }
        }
        bail!(
            "every /{prefix_length} in {POOLS:?} is routed or in use by Docker; \
             `quorate clean` removes the networks that interrupted runs left behind"
        )
    }

    fn request(&self, docker: &Docker) -> NetworkCreateRequest {
        let config = |subnet: IpNet| IpamConfig {
            subnet: Some(subnet.to_string()),
            gateway: Some(address_in(subnet, GATEWAY).to_string()),
            ip_range: Some(self.dynamic_range(subnet).to_string()),
            ..Default::default()
        };
        NetworkCreateRequest {
            name: self.name.clone(),
            internal: Some(true),
            enable_ipv6: self.ipv6_subnet.map(|_| true),
            ipam: Some(Ipam { config: Some(self.subnets().into_iter().map(config).collect()), ..Default::default() }),
            labels: Some(docker.labels()),
            ..Default::default()
        }
    }

    /// Returns all of the network's subnets, that of the primary IP family first.
    pub fn subnets(&self) -> Vec<IpNet> {
        let mut subnets = vec![self.subnet.into()];
        subnets.extend(self.ipv6_subnet.map(IpNet::from));
        if self.family == IpFamily::Ipv6 {
            subnets.reverse();
        }
        subnets
    }

    /// Returns the subnets that members and pods use, that of the primary IP family first.
    pub fn member_subnets(&self) -> Vec<IpNet> {
        let mut subnets = self.subnets();
        subnets.truncate(if self.family == IpFamily::Dual { 2 } else { 1 });
        subnets
    }

    /// Returns the IPv4 address at `offset`.
    pub fn address(&self, offset: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.subnet.network().to_bits() + offset)
    }

    /// Returns the address at `offset` in each of [`Self::subnets`].
    pub fn addresses(&self, offset: u32) -> Vec<IpAddr> {
        self.subnets().into_iter().map(|subnet| address_in(subnet, offset)).collect()
    }

    /// Returns the address at `offset` in each of [`Self::member_subnets`].
    pub fn member_addresses(&self, offset: u32) -> Vec<IpAddr> {
        self.member_subnets().into_iter().map(|subnet| address_in(subnet, offset)).collect()
    }

    /// Returns the range of `2^bits` addresses from `offset` on, in each of [`Self::member_subnets`].
    pub fn member_ranges(&self, offset: u32, bits: u8) -> Vec<IpNet> {
        self.member_subnets().into_iter().map(|subnet| range_in(subnet, offset, bits)).collect()
    }

    /// Returns the ranges for Kubernetes' Services, in the order of [`Self::member_subnets`]. They lie outside the
    /// network. The IPv6 range is in the /64 that follows the network's.
    pub fn service_ranges(&self) -> Vec<IpNet> {
        let range_beside = |subnet: IpNet| match subnet {
            IpNet::V4(_) => IPV4_SERVICES.into(),
            IpNet::V6(subnet) => Ipv6Net::new_assert((subnet.network().to_bits() + (1 << 64)).into(), 112).into(),
        };
        self.member_subnets().into_iter().map(range_beside).collect()
    }

    /// Returns the ranges that Quorate's own connections come from: the gateway, and the addresses that a relay may get.
    pub fn own_sources(&self) -> Vec<IpNet> {
        let sources_in = |subnet: IpNet| [range_in(subnet, GATEWAY, 0), self.dynamic_range(subnet)];
        self.member_subnets().into_iter().flat_map(sources_in).collect()
    }

    /// Returns the part of `subnet` from which Docker assigns addresses. It excludes the lab's fixed addresses and its pods.
    fn dynamic_range(&self, subnet: IpNet) -> IpNet {
        if self.subnet.prefix_len() > 16 { range_in(subnet, 128, 7) } else { range_in(subnet, 256, 8) }
    }

    /// Returns the settings that attach a container to this network with a fixed address. The container also gets the
    /// address at the same offset in the other IP family.
    pub fn attach_with_address(&self, address: impl Into<IpAddr>) -> NetworkingConfig {
        let offset = match address.into() {
            IpAddr::V4(address) => address.to_bits() & self.subnet.hostmask().to_bits(),
            IpAddr::V6(address) => address.segments()[7].into(),
        };
        let fixed = EndpointIpamConfig {
            ipv4_address: Some(self.address(offset).to_string()),
            ipv6_address: self.ipv6_subnet.map(|subnet| address_in(subnet.into(), offset).to_string()),
            ..Default::default()
        };
        let endpoint = EndpointSettings { ipam_config: Some(fixed), ..Default::default() };
        NetworkingConfig { endpoints_config: Some([(self.name.clone(), endpoint)].into()) }
    }

    /// Returns the transport through this network's bridge, or `None` if the bridge is not on this machine.
    pub async fn local_bridge(&self) -> Option<Bridge> {
        let bridge = Bridge { subnets: self.subnets(), interface: self.bridge.clone() };
        bridge.check().await.is_ok().then_some(bridge)
    }

    /// Waits until this machine can connect from the gateway's IPv6 address. The kernel withholds that address during
    /// duplicate address detection, which begins when the first container is attached.
    pub async fn await_ipv6_gateway(&self) -> Result<()> {
        let Some(subnet) = self.ipv6_subnet else { return Ok(()) };
        if self.local_bridge().await.is_none() {
            return Ok(());
        }
        let bind = || async { Ok(UdpSocket::bind((address_in(subnet.into(), GATEWAY), 0)).map(drop)?) };
        wait::until("the lab's bridge to get its IPv6 address", GATEWAY_LIMIT, bind).await.context(NEEDS_IPV6)
    }

    /// True if this machine can reach Docker's networks without a relay. It creates a temporary network to find out.
    pub async fn is_directly_reachable(docker: &Docker) -> Result<bool> {
        let network = Self::create_in_free_subnet(&docker.new_run(), 24, IpFamily::Ipv4).await?;
        let is_reachable = network.local_bridge().await.is_some();
        docker.api.remove_network(&network.name).await?;
        Ok(is_reachable)
    }
}

fn address_in(subnet: IpNet, offset: u32) -> IpAddr {
    match subnet.network() {
        IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() + offset).into(),
        IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() + u128::from(offset)).into(),
    }
}

fn range_in(subnet: IpNet, offset: u32, bits: u8) -> IpNet {
    IpNet::new_assert(address_in(subnet, offset), subnet.max_prefix_len() - bits)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn network(family: &str) -> Network {
        let saved = json!({
            "name": "a", "bridge": "b", "subnet": "10.200.0.0/16", "ipv6_subnet": "fd12:3:4::/64", "family": family,
        });
        serde_json::from_value(saved).unwrap()
    }

    #[test]
    fn a_network_that_was_saved_without_a_family_is_ipv4() {
        let saved: Network =
            serde_json::from_str(r#"{"name": "a", "subnet": "10.200.0.0/16", "bridge": "b"}"#).unwrap();
        assert_eq!(format!("{:?}", saved.addresses(2)), "[10.200.0.2]");
        assert_eq!(format!("{:?}", saved.service_ranges()), "[10.96.0.0/16]");
    }

    #[test]
    fn members_use_only_their_families_and_the_primary_family_comes_first() {
        assert_eq!(format!("{:?}", network("ipv6").addresses(10)), "[fd12:3:4::a, 10.200.0.10]");
        assert_eq!(format!("{:?}", network("ipv6").member_addresses(10)), "[fd12:3:4::a]");
        let dual = network("dual");
        assert_eq!(format!("{:?}", dual.member_ranges(1 << 15, 15)), "[10.200.128.0/17, fd12:3:4::8000/113]");
        assert_eq!(format!("{:?}", dual.service_ranges()), "[10.96.0.0/16, fd12:3:4:1::/112]");
    }
}
