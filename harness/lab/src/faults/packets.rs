//! Partitions and packet loss.

use super::filter::{CurrentRules, PROOF_LIMIT, Rules, await_drops};
use super::locate::{Located, Locator};
use super::{Faults, follow, names_of};
use crate::lab::Lab;
use crate::record::Member;
use crate::record::Ports;
use anyhow::{Context, Result};
use quorate_spec::{Direction, Loss, Partition, Side};
use std::net::IpAddr;
use std::time::Duration;

pub(super) fn address_of(member: &Member) -> Result<IpAddr> {
    member.address.with_context(|| format!("{} has no address", member.name))
}

/// The matches for some of the traffic of `address`, but for that with the addresses in `spared`.
pub(super) fn flows(address: IpAddr, spared: &[IpAddr], side: Side, direction: Direction) -> Vec<String> {
    let spared = spared.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(", ");
    let inbound = (direction != Direction::Outbound).then(|| format!("ip daddr {address} ip saddr != {{ {spared} }}"));
    let outbound = (direction != Direction::Inbound).then(|| format!("ip saddr {address} ip daddr != {{ {spared} }}"));
    let on_port = |port: u16| vec![format!("tcp dport {port}"), format!("tcp sport {port}")];
    let traffic = match side {
        Side::Peers => on_port(Ports::DEFAULT.peer),
        Side::Clients => on_port(Ports::DEFAULT.client),
        Side::Everyone => vec![String::new()],
    };
    inbound.iter().chain(&outbound).flat_map(|flow| traffic.iter().map(move |kind| format!("{flow} {kind}"))).collect()
}

/// Which of their packets a group of members loses.
struct MemberRules {
    /// The members' names when the fault began.
    names: Vec<String>,
    side: Side,
    direction: Direction,
    /// The share that is lost. `None` is a partition, which drops all but the packets within the group.
    percent: Option<u32>,
    locator: Locator,
}

impl MemberRules {
    fn new(members: &[Member], side: Side, direction: Direction, percent: Option<u32>) -> Self {
        Self { names: names_of(members), side, direction, percent, locator: Locator::default() }
    }

    fn for_pods(&self, pods: Vec<Located>) -> Vec<Rules> {
        let mut group: Vec<IpAddr> = pods.iter().filter_map(|pod| pod.member.address).collect();
        group.sort_unstable();
        group.dedup();
        let rules = |subject: Located| {
            let address = subject.member.address?;
            let matches = match self.percent {
                None => flows(address, &group, self.side, self.direction),
                Some(percent) => {
                    let flows = flows(address, &[address], self.side, self.direction);
                    flows.iter().map(|flow| format!("{flow} numgen random mod 100 < {percent}")).collect()
                }
            };
            Some(Rules { subject, matches })
        };
        pods.into_iter().filter_map(rules).collect()
    }
}

impl CurrentRules for MemberRules {
    async fn current(&mut self, context: &follow::Context) -> Result<Vec<Rules>> {
        let pods = self.locator.locate(context, context.view.pods_of(&self.names)).await?;
        Ok(self.for_pods(pods))
    }
}

impl Faults {
    async fn drop_packets(
        &mut self,
        lab: &Lab,
        kind: &str,
        members: &[Member],
        rules: MemberRules,
        proof_limit: Duration,
    ) -> Result<()> {
        members.iter().try_for_each(|member| address_of(member).map(drop))?;
        let first = rules.for_pods(Located::all(lab, members).await?);
        let fault = self.filter(lab, kind, members, &first, rules).await?;
        self.prove_later(async move |_| await_drops(&fault, proof_limit).await);
        Ok(())
    }

    /// The members still reach each other.
    pub async fn partition(&mut self, lab: &Lab, members: &[Member], partition: &Partition) -> Result<()> {
        let kind = if partition.from == Side::Clients { "partition-clients" } else { "partition" };
        let rules = MemberRules::new(members, partition.from, partition.direction, None);
        self.drop_packets(lab, kind, members, rules, PROOF_LIMIT).await?;
        let is_majority = 2 * members.len() > lab.view.members().len();
        if partition.from != Side::Peers || !is_majority {
            self.consequences().out_of_service = names_of(members);
        }
        Ok(())
    }

    pub async fn loss(&mut self, lab: &Lab, members: &[Member], loss: &Loss) -> Result<()> {
        let percent = u32::from(loss.percent);
        let rules = MemberRules::new(members, loss.from, loss.direction, Some(percent));
        // A small share of an idle member's heartbeats takes long to show.
        self.drop_packets(lab, "loss", members, rules, PROOF_LIMIT * (1 + 10 / percent)).await?;
        if percent == 100 {
            self.consequences().out_of_service = names_of(members);
        }
        Ok(())
    }
}
