//! Dropped packets, with nftables in the namespace that a member's packets pass through.

use super::{Faults, Undo};
use crate::docker::Shell;
use crate::{CLIENT_PORT, Lab, Member, PEER_PORT, wait};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use quorate_spec::{Direction, Loss, Partition, Side};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

/// Heartbeats and the harness's own polls give a filter a packet to drop well within this.
pub(super) const PROOF_LIMIT: Duration = Duration::from_secs(5);
/// A sandbox sends and receives a member's packets, and a node forwards them.
const HOOKS: [&str; 3] = ["input", "output", "forward"];

pub(super) fn address_of(member: &Member) -> Result<Ipv4Addr> {
    member.address.with_context(|| format!("{} has no address", member.name))
}

/// The matches for some of the traffic of `address`, but for that with the addresses in `spared`.
pub(super) fn flows(address: Ipv4Addr, spared: &[Ipv4Addr], side: Side, direction: Direction) -> Vec<String> {
    let spared = spared.iter().map(Ipv4Addr::to_string).collect::<Vec<_>>().join(", ");
    let inbound = (direction != Direction::Outbound).then(|| format!("ip daddr {address} ip saddr != {{ {spared} }}"));
    let outbound = (direction != Direction::Inbound).then(|| format!("ip saddr {address} ip daddr != {{ {spared} }}"));
    let on_port = |port: u16| vec![format!("tcp dport {port}"), format!("tcp sport {port}")];
    let traffic = match side {
        Side::Peers => on_port(PEER_PORT),
        Side::Clients => on_port(CLIENT_PORT),
        Side::Everyone => vec![String::new()],
    };
    inbound.iter().chain(&outbound).flat_map(|flow| traffic.iter().map(move |kind| format!("{flow} {kind}"))).collect()
}

/// A table that drops and counts whatever one of its matches fits.
#[derive(Clone)]
pub(super) struct Filter {
    shell: Arc<Shell>,
    table: String,
    /// Whose packets they are.
    subject: String,
}

impl Filter {
    pub async fn add(shell: Arc<Shell>, subject: &str, matches: &[String]) -> Result<Self> {
        let table = format!("ip quorate_{:08x}", rand::random::<u32>());
        let rules: String = matches.iter().map(|flow| format!("{flow} counter name dropped drop; ")).collect();
        let chains = HOOKS.map(|hook| format!("chain {hook} {{ type filter hook {hook} priority -10; {rules}}};"));
        shell.run(&format!("nft 'table {table} {{ counter dropped {{ }}; {} }}'", chains.join(" "))).await?;
        Ok(Self { shell, table, subject: subject.to_owned() })
    }

    /// The script that takes it away, if it is still there.
    pub fn removal(&self) -> String {
        format!("nft 'table {0}; delete table {0}'", self.table)
    }

    /// Waits until each has dropped a packet.
    pub async fn prove(filters: &[Self], limit: Duration) -> Result<String> {
        wait::until("a packet of each to be dropped", limit, || async {
            let mut counts = Vec::new();
            for Self { shell, table, subject } in filters {
                let counter = shell.run(&format!("nft list counter {table} dropped")).await?;
                let packets = counter.split_whitespace().skip_while(|word| *word != "packets").nth(1).unwrap_or("0");
                ensure!(packets != "0", "none of {subject} was dropped");
                counts.push(format!("{packets} of {subject}"));
            }
            Ok(format!("packets dropped: {}", counts.join(", ")))
        })
        .await
    }
}

impl Faults {
    /// Gives each member a filter, and records the fault as aimed at `aimed`.
    pub(super) async fn filter(
        &mut self,
        lab: &Lab,
        (kind, aimed): (&str, &[Member]),
        members: &[Member],
        matches: impl Fn(Ipv4Addr) -> Vec<String>,
    ) -> Result<Vec<Filter>> {
        let places = try_join_all(
            members.iter().map(async |member| anyhow::Ok((lab.shell(member).await?, address_of(member)?))),
        )
        .await?;
        let add = members
            .iter()
            .zip(places)
            .map(async |(member, (shell, address))| Filter::add(shell, &member.name, &matches(address)).await);
        let filters = try_join_all(add).await?;
        self.applied(lab, kind, aimed, Undo::scripts(members.iter().cloned().zip(filters.iter().map(Filter::removal))));
        Ok(filters)
    }

    /// The members still reach each other.
    pub async fn partition(&mut self, lab: &Lab, members: &[Member], partition: &Partition) -> Result<()> {
        let together: Vec<Ipv4Addr> = members.iter().map(address_of).collect::<Result<_>>()?;
        let kind = if partition.from == Side::Clients { "partition-clients" } else { "partition" };
        let matches = |address| flows(address, &together, partition.from, partition.direction);
        let filters = self.filter(lab, (kind, members), members, matches).await?;
        self.prove_later(async move |_| Filter::prove(&filters, PROOF_LIMIT).await);
        Ok(())
    }

    pub async fn loss(&mut self, lab: &Lab, members: &[Member], loss: &Loss) -> Result<()> {
        let matches = |address| {
            let flows = flows(address, &[address], loss.from, loss.direction);
            flows.iter().map(|flow| format!("{flow} numgen random mod 100 < {}", loss.percent)).collect()
        };
        let filters = self.filter(lab, ("loss", members), members, matches).await?;
        // A small share of an idle member's heartbeats takes long to show.
        let limit = PROOF_LIMIT * (1 + 10 / u32::from(loss.percent));
        self.prove_later(async move |_| Filter::prove(&filters, limit).await);
        Ok(())
    }
}
