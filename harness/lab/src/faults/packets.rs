//! `partition`, `loss` and `reset-connections`: filters that drop members' packets.

use super::Faults;
use super::fault::{Fault, FaultPlan, Start, Targets, address_of, names_of};
use super::open_fault::OpenFault;
use super::tracking::families::{dual_stack_sockets, header_of, set_in_family, with_probes};
use super::tracking::filter::{Action, CurrentRules, Filters, FollowFilters, PROOF_LIMIT, Rules, Spared};
use super::tracking::follow::FollowContext;
use super::tracking::locate::{Located, Locator};
use crate::backend::Backend;
use crate::record::{Member, Ports};
use anyhow::Result;
use async_trait::async_trait;
use quorate_judge::history::FaultKind;
use quorate_spec::{Direction, Loss, Partition, Side};
use std::collections::BTreeSet;
use std::net::IpAddr;

pub struct DropPackets {
    targets: Targets,
    /// The members that `Traffic::links` refers to.
    others: Vec<Member>,
    traffic: Traffic,
    filters: Filters,
}

/// Which of their packets a group of members loses.
#[derive(Clone, Copy)]
struct Traffic {
    side: Side,
    direction: Direction,
    links: Links,
    /// The percentage of packets that is dropped. `None` is all of them.
    percent: Option<u32>,
    action: Action,
}

/// The links of the group's members that lose packets.
#[derive(Clone, Copy, PartialEq)]
enum Links {
    All,
    /// Those that leave the group, except to the other members that the fault names.
    OutOfGroup,
    /// Those to the other members that the fault names.
    ToOthers,
}

impl DropPackets {
    /// Returns a partition that isolates the targets as a group, so they still reach each other. `others` are the members
    /// that its `only` or `except` selects.
    pub fn partition(targets: Targets, others: Vec<Member>, partition: &Partition) -> Self {
        let traffic = Traffic {
            side: partition.from,
            direction: partition.direction,
            links: if partition.only.is_some() { Links::ToOthers } else { Links::OutOfGroup },
            percent: None,
            action: Action { resets: partition.reset, spares: partition.flap.map(Spared::WhileUp) },
        };
        Self { targets, others, traffic, filters: Filters::default() }
    }

    pub fn loss(targets: Targets, loss: &Loss) -> Self {
        Self::on_all_links(targets, loss.from, loss.direction, Some(loss.percent.into()), Action::default())
    }

    pub fn reset_connections(targets: Targets, side: Side) -> Self {
        let action = Action { resets: true, spares: Some(Spared::NewConnections) };
        Self::on_all_links(targets, side, Direction::Both, None, action)
    }

    fn on_all_links(targets: Targets, side: Side, direction: Direction, percent: Option<u32>, action: Action) -> Self {
        let traffic = Traffic { side, direction, links: Links::All, percent, action };
        Self { targets, others: Vec::new(), traffic, filters: Filters::default() }
    }
}

#[async_trait(?Send)]
impl Fault for DropPackets {
    fn kind(&self) -> FaultKind {
        let Traffic { side, percent, action, .. } = self.traffic;
        match action.spares {
            _ if percent.is_some() => FaultKind::Loss,
            Some(Spared::NewConnections) => FaultKind::ResetConnections,
            _ if side == Side::Clients => FaultKind::PartitionClients,
            None if self.others.is_empty() => FaultKind::Partition,
            None | Some(Spared::WhileUp(_)) => FaultKind::PartialPartition,
        }
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        self.targets.iter().chain(&self.others).try_for_each(|member| address_of(member).map(drop))?;
        self.filters = Filters::plan(self.traffic.rules(Located::all(lab, &self.targets).await?, &self.others));
        let members = lab.view().members();
        let is_majority = 2 * self.targets.len() > members.len();
        let keeps_serving = self.traffic.links == Links::All || (self.traffic.side == Side::Peers && is_majority);
        let mut plan = FaultPlan::new(&self.targets, Start::AfterInjection, self.filters.undos());
        plan = plan.out_of_service_if(!keeps_serving);
        if !self.others.is_empty() {
            // Which end of a cut link can serve depends on who leads.
            let is_at_a_cut = |member: &&Member| {
                let is_in = |group: &[Member]| group.iter().any(|other| other.name == member.name);
                is_in(&self.targets) || is_in(&self.others) == (self.traffic.links == Links::ToOthers)
            };
            plan.consequences.out_of_service =
                members.iter().filter(is_at_a_cut).map(|member| member.name.clone()).collect();
        }
        Ok(plan.with_deferred_proof())
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        self.filters.create().await?;
        let rules = MemberRules {
            group: Followed::new(&self.targets),
            others: Followed::new(&self.others),
            traffic: self.traffic,
        };
        open.follow(lab, FollowFilters { rules, filters: self.filters.clone() });
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        // An idle member sends few packets, so at a low loss rate the first drop takes longer.
        let patience = self.traffic.percent.map_or(1, |percent| 1 + 10 / percent);
        let evidence = self.filters.await_first_drops(PROOF_LIMIT * patience).await?;
        // Quorate's own connections, which make traffic in a second IP family, would be let through.
        if self.traffic.links == Links::ToOthers || self.kind() == FaultKind::ResetConnections {
            return Ok(evidence);
        }
        let sockets = || dual_stack_sockets(lab, &names_of(&self.targets), self.traffic.side);
        with_probes(lab, sockets, self.filters.await_drops(PROOF_LIMIT * patience)).await
    }
}

impl Traffic {
    /// Returns the rules for each pod of the group that has an address.
    fn rules(self, group: Vec<Located>, others: &[Member]) -> Vec<Rules> {
        let sorted = |members: Vec<&Member>| {
            Vec::from_iter(BTreeSet::from_iter(members.into_iter().flat_map(|member| member.addresses())))
        };
        let of_others = sorted(others.iter().collect());
        let spared = sorted(group.iter().map(|pod| &pod.member).chain(others).collect());
        let chance = self.percent.map(|percent| format!(" numgen random mod 100 < {percent}")).unwrap_or_default();
        let rules_for = |pod: Located| {
            let addresses: Vec<IpAddr> = pod.member.addresses().collect();
            let far_end = match self.links {
                Links::All => FarEnd::AllBut(&addresses),
                Links::OutOfGroup => FarEnd::AllBut(&spared),
                Links::ToOthers => FarEnd::Only(&of_others),
            };
            let traffic_of =
                |address: &IpAddr| traffic_matches(*address, pod.member.ports, far_end, self.side, self.direction);
            let matches = addresses.iter().flat_map(traffic_of).map(|traffic| traffic + &chance).collect();
            (!addresses.is_empty()).then_some(Rules { subject: pod, matches, addresses, action: self.action })
        };
        group.into_iter().filter_map(rules_for).collect()
    }
}

/// The addresses at the other end of a member's traffic.
#[derive(Clone, Copy)]
pub(super) enum FarEnd<'a> {
    /// The list must include the member's own address.
    AllBut(&'a [IpAddr]),
    Only(&'a [IpAddr]),
}

/// Returns nftables expressions that match the traffic of `address` with its peers, its clients or everyone, as `side`
/// says.
pub(super) fn traffic_matches(
    address: IpAddr,
    ports: Ports,
    far_end: FarEnd,
    side: Side,
    direction: Direction,
) -> Vec<String> {
    let ip = header_of(address);
    let far_end = match far_end {
        FarEnd::AllBut(list) => format!("!= {}", set_in_family(address, list)),
        FarEnd::Only(list) if list.iter().all(|other| other.is_ipv4() != address.is_ipv4()) => return Vec::new(),
        FarEnd::Only(list) => set_in_family(address, list),
    };
    let inbound = (direction != Direction::Outbound).then(|| format!("{ip} daddr {address} {ip} saddr {far_end}"));
    let outbound = (direction != Direction::Inbound).then(|| format!("{ip} saddr {address} {ip} daddr {far_end}"));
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
    group: Followed,
    others: Followed,
    traffic: Traffic,
}

/// Some members, and the pods that replace them.
struct Followed {
    /// The members' names when the fault began.
    names: Vec<String>,
    locator: Locator,
}

impl Followed {
    fn new(members: &[Member]) -> Self {
        Self { names: names_of(members), locator: Locator::default() }
    }

    async fn locate(&mut self, context: &FollowContext) -> Result<Vec<Located>> {
        self.locator.locate(context, context.lab.view.members_or_replacements(&self.names)).await
    }
}

#[async_trait]
impl CurrentRules for MemberRules {
    async fn current(&mut self, context: &FollowContext) -> Result<Vec<Rules>> {
        let others = Vec::from_iter(self.others.locate(context).await?.into_iter().map(|pod| pod.member));
        Ok(self.traffic.rules(self.group.locate(context).await?, &others))
    }
}
