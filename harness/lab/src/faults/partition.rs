//! Partitions, made with nftables in the namespace that a member's packets pass through.

use super::{Faults, Undo};
use crate::{CLIENT_PORT, Lab, Member, PEER_PORT, wait};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use quorate_spec::{Direction, Partition, Side};
use std::net::Ipv4Addr;
use std::time::Duration;

/// Heartbeats and the harness's own polls give every partition a packet to drop well within this.
const PROOF_LIMIT: Duration = Duration::from_secs(5);

/// The rules that cut `address` off. Members in `together` still reach each other.
fn rules(address: Ipv4Addr, together: &[Ipv4Addr], partition: &Partition) -> Vec<String> {
    let together = together.iter().map(Ipv4Addr::to_string).collect::<Vec<_>>().join(", ");
    let inbound = (partition.direction != Direction::Outbound)
        .then(|| format!("ip daddr {address} ip saddr != {{ {together} }}"));
    let outbound =
        (partition.direction != Direction::Inbound).then(|| format!("ip saddr {address} ip daddr != {{ {together} }}"));
    let on_port = |port: u16| vec![format!("tcp dport {port}"), format!("tcp sport {port}")];
    let traffic = match partition.from {
        Side::Peers => on_port(PEER_PORT),
        Side::Clients => on_port(CLIENT_PORT),
        Side::Everyone => vec![String::new()],
    };
    inbound
        .iter()
        .chain(&outbound)
        .flat_map(|flow| traffic.iter().map(move |kind| format!("{flow} {kind} counter name dropped drop")))
        .collect()
}

impl Faults {
    pub async fn partition(&mut self, lab: &Lab, members: &[Member], partition: &Partition) -> Result<()> {
        let addresses =
            members.iter().map(|member| member.address.with_context(|| format!("{} has no address", member.name)));
        let addresses: Vec<Ipv4Addr> = addresses.collect::<Result<_>>()?;
        let shells = try_join_all(members.iter().map(|member| lab.shell(member))).await?;
        let table = |index: usize| format!("ip quorate_{}_{index}", self.count + 1);
        let tables: Vec<String> = (0..members.len()).map(table).collect();

        // A sandbox sends and receives a member's packets, and a node forwards them.
        let scripts = addresses.iter().zip(&tables).map(|(address, table)| {
            let rules = rules(*address, &addresses, partition).join("; ");
            let chains = ["input", "output", "forward"]
                .map(|hook| format!("chain {hook} {{ type filter hook {hook} priority -10; {rules}; }};"));
            format!("nft 'table {table} {{ counter dropped {{ }}; {} }}'", chains.join(" "))
        });
        try_join_all(shells.iter().zip(scripts).map(async |(shell, script)| shell.run(&script).await)).await?;
        let remove = |table: &String| format!("nft 'table {table}; delete table {table}'");
        self.applied(
            lab,
            if partition.from == Side::Clients { "partition-clients" } else { "partition" },
            members,
            Undo::Scripts(members.iter().cloned().zip(tables.iter().map(remove)).collect()),
        );

        let proof = wait::until("the partition to drop a packet of each member", PROOF_LIMIT, || async {
            let mut counts = Vec::new();
            for ((shell, table), member) in shells.iter().zip(&tables).zip(members) {
                let counter = shell.run(&format!("nft list counter {table} dropped")).await?;
                let packets =
                    counter.split_whitespace().skip_while(|word| *word != "packets").nth(1).unwrap_or("0").to_owned();
                ensure!(packets != "0", "none of {} was dropped", member.name);
                counts.push(format!("{packets} of {}", member.name));
            }
            Ok(format!("packets dropped: {}", counts.join(", ")))
        });
        self.proved(lab, proof.await)
    }
}
