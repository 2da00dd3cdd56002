//! `partition` and `loss`: filters that drop members' packets.

use super::Faults;
use super::fault::{Fault, FaultPlan, Start, Targets, address_of, names_of};
use super::open_fault::OpenFault;
use super::tracking::families::{dual_stack_sockets, header_of, set_in_family, with_probes};
use super::tracking::filter::{CurrentRules, Filters, FollowFilters, PROOF_LIMIT, Rules};
use super::tracking::follow::FollowContext;
use super::tracking::locate::{Located, Locator};
use crate::backend::Backend;
use crate::record::Ports;
use anyhow::Result;
use async_trait::async_trait;
use quorate_judge::history::FaultKind;
use quorate_spec::{Direction, Loss, Partition, Side};
use std::net::IpAddr;

pub struct DropPackets {
    targets: Targets,
    traffic: Traffic,
    filters: Filters,
}

/// Which of their packets a group of members loses.
#[derive(Clone, Copy)]
struct Traffic {
    side: Side,
    direction: Direction,
    /// The percentage of packets that is dropped. `None` is a partition, which drops every packet except those within
    /// the group.
    percent: Option<u32>,
    resets: bool,
}

impl DropPackets {
    /// Returns a partition that isolates the targets as a group, so they still reach each other.
    pub fn partition(targets: Targets, partition: &Partition) -> Self {
        let traffic =
            Traffic { side: partition.from, direction: partition.direction, percent: None, resets: partition.reset };
        Self { targets, traffic, filters: Filters::default() }
    }

    pub fn loss(targets: Targets, loss: &Loss) -> Self {
        let traffic =
            Traffic { side: loss.from, direction: loss.direction, percent: Some(loss.percent.into()), resets: false };
        Self { targets, traffic, filters: Filters::default() }
    }
}

#[async_trait(?Send)]
impl Fault for DropPackets {
    fn kind(&self) -> FaultKind {
        match self.traffic {
            Traffic { percent: Some(_), .. } => FaultKind::Loss,
            Traffic { side: Side::Clients, .. } => FaultKind::PartitionClients,
            Traffic { side: Side::Peers | Side::Everyone, .. } => FaultKind::Partition,
        }
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        self.targets.iter().try_for_each(|member| address_of(member).map(drop))?;
        self.filters = Filters::plan(self.traffic.rules(Located::all(lab, &self.targets).await?));
        let is_majority = 2 * self.targets.len() > lab.view().members().len();
        let keeps_serving = self.traffic.percent.is_some() || (self.traffic.side == Side::Peers && is_majority);
        let plan = FaultPlan::new(&self.targets, Start::AfterInjection, self.filters.undos());
        Ok(plan.out_of_service_if(!keeps_serving).with_deferred_proof())
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        self.filters.create().await?;
        let rules = MemberRules { names: names_of(&self.targets), traffic: self.traffic, locator: Locator::default() };
        open.follow(lab, FollowFilters { rules, filters: self.filters.clone() });
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        // An idle member sends few packets, so at a low loss rate the first drop takes longer.
        let patience = self.traffic.percent.map_or(1, |percent| 1 + 10 / percent);
        self.filters.await_first_drops(PROOF_LIMIT * patience).await?;
        let sockets = || dual_stack_sockets(lab, &names_of(&self.targets), self.traffic.side);
        with_probes(lab, sockets, self.filters.await_drops(PROOF_LIMIT * patience)).await
    }
}

impl Traffic {
    /// Returns the rules for each pod of the group that has an address.
    fn rules(self, group: Vec<Located>) -> Vec<Rules> {
        let mut in_group: Vec<IpAddr> = group.iter().flat_map(|pod| pod.member.addresses()).collect();
        in_group.sort_unstable();
        in_group.dedup();
        let rules_for = |pod: Located| {
            let addresses: Vec<IpAddr> = pod.member.addresses().collect();
            let (exempt, chance) = match self.percent {
                None => (&in_group, String::new()),
                Some(percent) => (&addresses, format!(" numgen random mod 100 < {percent}")),
            };
            let traffic_of =
                |address: &IpAddr| traffic_matches(*address, pod.member.ports, exempt, self.side, self.direction);
            let matches = addresses.iter().flat_map(traffic_of).map(|traffic| traffic + &chance).collect();
            (!addresses.is_empty()).then_some(Rules { subject: pod, matches, addresses, resets: self.resets })
        };
        group.into_iter().filter_map(rules_for).collect()
    }
}

/// Returns nftables expressions that match the traffic of `address` with its peers, its clients or everyone, as `side`
/// says. Traffic with the addresses in `exempt` is not matched. `exempt` must include `address`.
pub(super) fn traffic_matches(
    address: IpAddr,
    ports: Ports,
    exempt: &[IpAddr],
    side: Side,
    direction: Direction,
) -> Vec<String> {
    let (ip, exempt) = (header_of(address), set_in_family(address, exempt));
    let inbound = (direction != Direction::Outbound).then(|| format!("{ip} daddr {address} {ip} saddr != {exempt}"));
    let outbound = (direction != Direction::Inbound).then(|| format!("{ip} saddr {address} {ip} daddr != {exempt}"));
    let on_port = |port: u16| vec![format!("tcp dport {port}"), format!("tcp sport {port}")];
    let port_matches = match side {
        Side::Peers => on_port(ports.peer),
        Side::Clients => on_port(ports.client),
        Side::Everyone => vec![String::new()],
    };
    let address_matches = inbound.iter().chain(&outbound);
    address_matches.flat_map(|hosts| port_matches.iter().map(move |port| format!("{hosts} {port}"))).collect()
}

struct MemberRules {
    /// The members' names when the fault began.
    names: Vec<String>,
    traffic: Traffic,
    locator: Locator,
}

#[async_trait]
impl CurrentRules for MemberRules {
    async fn current(&mut self, context: &FollowContext) -> Result<Vec<Rules>> {
        let pods = self.locator.locate(context, context.lab.view.members_or_replacements(&self.names)).await?;
        Ok(self.traffic.rules(pods))
    }
}
