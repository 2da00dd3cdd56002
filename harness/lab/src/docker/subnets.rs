//! Chooses a lab's subnets, which nothing else on this machine may use.

use ipnet::{Ipv4Net, Ipv6Net};
use rand::seq::SliceRandom;
use std::net::{Ipv4Addr, Ipv6Addr};

/// The ranges that subnets are taken from. Neither overlaps Docker's default pools or the Service range, 10.96.0.0/16.
///
/// The second range is reserved for network benchmarks. It is the fallback when a VPN routes all of the first range.
pub(super) const POOLS: [Ipv4Net; 2] =
    [Ipv4Net::new_assert(Ipv4Addr::new(10, 192, 0, 0), 10), Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15)];

/// Returns the first /64 of a random unique-local /48, as RFC 4193 prescribes. It is never in fd00::/16, from which
/// people choose their prefixes by hand.
pub(super) fn random_ipv6_subnet() -> Ipv6Net {
    let first = rand::random_range(0xfd01..=0xfdff);
    Ipv6Net::new_assert(Ipv6Addr::new(first, rand::random(), rand::random(), 0, 0, 0, 0, 0), 64)
}

/// Returns the subnets of [`POOLS`] that overlap none of `routes`, in the order in which to try them.
///
/// The order is random, except that small subnets fill one /16 before the next. That keeps whole /16s free for kind.
pub(super) fn free_subnets(prefix_length: u8, routes: &[Ipv4Net]) -> impl Iterator<Item = Ipv4Net> + Send {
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
