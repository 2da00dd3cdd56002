//! The members' DNS records, shaped like those of a headless Service.

use crate::{CLIENT_PORT, Member, PEER_PORT};

/// One zone file for the forward and reverse zones: `@` stands for whichever the Corefile loads it as.
pub(super) fn zone(members: &[Member]) -> String {
    let mut lines = vec![
        "$TTL 5".to_owned(),
        "@ IN SOA ns.dns.cluster.local. hostmaster.cluster.local. 1 7200 1800 86400 5".to_owned(),
    ];
    for member in members {
        let (Some(address), Some((_, service))) = (member.address, member.dns_name.split_once('.')) else { continue };
        let (name, [a, b, c, d]) = (&member.dns_name, address.octets());
        lines.extend([
            format!("{name}. IN A {address}"),
            format!("{service}. IN A {address}"),
            format!("_client._tcp.{service}. IN SRV 0 1 {CLIENT_PORT} {name}."),
            format!("_peer._tcp.{service}. IN SRV 0 1 {PEER_PORT} {name}."),
            format!("{d}.{c}.{b}.{a}.in-addr.arpa. IN PTR {name}."),
        ]);
    }
    lines.join("\n") + "\n"
}
