//! What a network fault needs in order to work, and to be proved, in both IPv4 and IPv6.

use crate::backend::Backend;
use crate::record::Member;
use futures::future::join_all;
use quorate_spec::{IpFamily, Side};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// An nftables rule that lets IPv6's counterpart of ARP through. Without it, a fault in one direction would stop both
/// directions, and the members of a partitioned group would lose each other.
pub(in crate::faults) const KEEP_NEIGHBOUR_DISCOVERY: &str =
    "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept";
const PROBE_EVERY: Duration = Duration::from_millis(50);

pub(in crate::faults) fn family_of(address: IpAddr) -> IpFamily {
    if address.is_ipv4() { IpFamily::Ipv4 } else { IpFamily::Ipv6 }
}

/// Returns the name by which nftables refers to the IP header of a packet with this address.
pub(in crate::faults) fn header_of(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "ip" } else { "ip6" }
}

/// Returns the addresses joined by commas.
pub(in crate::faults) fn list(addresses: impl IntoIterator<Item = IpAddr>) -> String {
    addresses.into_iter().map(|address| address.to_string()).collect::<Vec<_>>().join(", ")
}

/// Returns an nftables set of those `addresses` that are in the IP family of `like`.
pub(in crate::faults) fn set_in_family(like: IpAddr, addresses: &[IpAddr]) -> String {
    format!("{{ {} }}", list(addresses.iter().copied().filter(|address| address.is_ipv4() == like.is_ipv4())))
}

/// Returns the sockets of the dual-stack members among `names`, on the port that `side` selects.
pub(in crate::faults) fn dual_stack_sockets(lab: &dyn Backend, names: &[String], side: Side) -> Vec<SocketAddr> {
    let sockets_of = |member: Member| {
        let port = if side == Side::Peers { member.ports.peer } else { member.ports.client };
        member.addresses().map(move |address| SocketAddr::new(address, port))
    };
    let members = lab.view().members_or_replacements(names).into_iter();
    members.filter(|member| member.second_address.is_some()).flat_map(sockets_of).collect()
}

/// Returns the outcome of `proof`, and keeps connecting to `sockets` until then.
///
/// Dual-stack programs use one IP family for as long as it works, so a fault may see no packet of the other. Each
/// attempt to connect sends a packet in each direction.
///
/// A probe matches a fault's rule even if the members' own traffic does not, as when a target names the wrong port. So
/// a fault on members must have seen a packet of either family before it calls this.
pub(in crate::faults) async fn with_probes<T>(
    lab: &dyn Backend,
    sockets: impl Fn() -> Vec<SocketAddr>,
    proof: impl Future<Output = T>,
) -> T {
    let probe = async {
        loop {
            let attempts = sockets().into_iter().map(|socket| timeout(PROBE_EVERY, lab.dialer().connect(socket)));
            tokio::join!(join_all(attempts), sleep(PROBE_EVERY));
        }
    };
    tokio::select! {
        outcome = proof => outcome,
        never = probe => never,
    }
}
