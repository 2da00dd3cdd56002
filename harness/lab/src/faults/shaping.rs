//! `delay` and `bandwidth`: a member's outgoing packets are routed through a shaper, a program that delays them and
//! limits their rate.

use super::fault::{CALL_LIMIT, Fault, FaultPlan, Start, Targets, address_of, names_of};
use super::open_fault::OpenFault;
use super::packets::{FarEnd, traffic_matches};
use super::tracking::families::{KEEP_NEIGHBOUR_DISCOVERY, dual_stack_sockets, family_of, list, with_probes};
use super::tracking::filter::PROOF_LIMIT;
use super::tracking::follow::{FollowContext, Reapply};
use super::tracking::locate::{Located, Locator};
use super::{Faults, undo::Undo};
use crate::backend::{Backend, SHAPER_HAS_DELAYED, SHAPER_IS_LISTENING, ShaperControl, ShaperSettings};
use crate::host::wait;
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use quorate_judge::history::FaultKind;
use quorate_spec::{Bandwidth, Delay, Direction, Side};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

/// The numbers that shapers can have. A shaper's number is both the ID of its routing table and the firewall mark that
/// selects that table. The kernel reserves the tables from 253 on.
const NUMBERS: std::ops::Range<u32> = 10..250;
/// A member with several faults, such as `delay` and `bandwidth`, has a shaper for each. A packet passes through each
/// shaper at most once, lowest number first. To record how far the packet has got, a shaper marks it with `PASSED` plus
/// the shaper's own number.
const PASSED: u32 = 1000;
const START_LIMIT: Duration = Duration::from_secs(30);

/// What a member's link does to the packets that the member sends.
#[derive(Clone, Copy)]
struct TrafficLimit {
    delay: Duration,
    bytes_per_second: Option<u64>,
    side: Side,
}

pub struct ShapeTraffic {
    targets: Targets,
    limit: TrafficLimit,
    /// One link for each target. Each link starts with one shaper.
    links: Vec<Link>,
}

impl ShapeTraffic {
    pub fn delay(targets: Targets, step: &Delay) -> Self {
        let limit = TrafficLimit { delay: step.by.0, bytes_per_second: None, side: step.to };
        Self { targets, limit, links: Vec::new() }
    }

    pub fn bandwidth(targets: Targets, step: &Bandwidth) -> Self {
        let limit = TrafficLimit { delay: Duration::ZERO, bytes_per_second: Some(step.per_second.0), side: step.to };
        Self { targets, limit, links: Vec::new() }
    }
}

#[async_trait(?Send)]
impl Fault for ShapeTraffic {
    fn kind(&self) -> FaultKind {
        if self.limit.bytes_per_second.is_some() { FaultKind::Bandwidth } else { FaultKind::Delay }
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        let control = lab.context().shapers.clone().context("this lab cannot delay packets")?;
        let count = u32::try_from(self.targets.len())?;
        let first = NUMBERS.start + faults.shapers_used.replace(faults.shapers_used.get() + count);
        ensure!(first + count <= NUMBERS.end, "a scenario can shape {} links at most", NUMBERS.len());
        self.targets.iter().try_for_each(|member| address_of(member).map(drop))?;
        for (pod, number) in Located::all(lab, &self.targets).await?.into_iter().zip(first..) {
            let member = pod.member.name.clone();
            let ip_versions = pod.member.addresses().map(|address| if address.is_ipv4() { 4 } else { 6 }).collect();
            let shapers = vec![Shaper::beside(pod)];
            self.links.push(Link { control: control.clone(), limit: self.limit, number, member, ip_versions, shapers });
        }
        let removals = self.links.iter().map(|link| link.shapers[0].removal());
        let route_removals = self.links.iter().map(|link| link.shapers[0].route_removal(link.number));
        let plan = FaultPlan::new(&self.targets, Start::AfterInjection, removals.chain(route_removals).collect());
        Ok(plan.out_of_service_if(self.limit.delay >= CALL_LIMIT).with_deferred_proof())
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        // Every shaper is started before any gets a packet, so that the fault begins for all members at the same time.
        try_join_all(self.links.iter().map(|link| link.start(&link.shapers[0]))).await?;
        let diversions = self.links.iter_mut().map(async |link| {
            let pod = link.shapers[0].pod.clone();
            link.divert(&[pod]).await
        });
        try_join_all(diversions).await?;
        for link in &self.links {
            open.follow(lab, FollowLink { link: link.clone(), locator: Locator::default() });
        }
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let limit = PROOF_LIMIT + self.limit.delay;
        let first_packets =
            self.links.iter().map(|link| link.await_output(&link.shapers[0], SHAPER_HAS_DELAYED, limit));
        try_join_all(first_packets).await?;
        let waits = self.links.iter().map(async |link| {
            let shaper = &link.shapers[0];
            for family in shaper.pod.member.addresses().map(family_of) {
                link.await_output(shaper, &format!("{SHAPER_HAS_DELAYED} of {family}"), limit).await?;
            }
            anyhow::Ok(())
        });
        let sockets = || dual_stack_sockets(lab, &names_of(&self.targets), self.limit.side);
        with_probes(lab, sockets, try_join_all(waits)).await?;
        let is_dual_stack = self.targets.iter().any(|member| member.second_address.is_some());
        let families = if is_dual_stack { " of each IP family," } else { "" };
        Ok(format!("each member's shaper has delayed a packet{families} and sent it on"))
    }
}

/// A shaper in a member's sandbox, or on its node.
#[derive(Clone)]
struct Shaper {
    /// The pod that the shaper was started for.
    pod: Located,
    /// The name of its container.
    name: String,
    /// The addresses whose packets are routed to the shaper.
    diverted: Vec<IpAddr>,
}

impl Shaper {
    fn beside(pod: Located) -> Self {
        Self { pod, name: format!("quorate-shaper-{:016x}", rand::random::<u64>()), diverted: Vec::new() }
    }

    fn removal(&self) -> Undo {
        Undo::RemoveShaper { name: self.name.clone() }
    }

    fn route_removal(&self, number: u32) -> Undo {
        let remove_rule = |version: u8| format!("ip -{version} rule del {} 2>/dev/null || true", routing_rule(number));
        let script = format!("nft '{}'; {}; {}", delete_table(number), remove_rule(4), remove_rule(6));
        Undo::RunScript { place: self.pod.member.clone(), script }
    }
}

/// One member's simulated network link. The link has a shaper on each node that the member has run on.
#[derive(Clone)]
struct Link {
    control: Arc<dyn ShaperControl>,
    limit: TrafficLimit,
    number: u32,
    /// The member's name when the fault began.
    member: String,
    /// The IP versions that the member has an address in.
    ip_versions: Vec<u8>,
    shapers: Vec<Shaper>,
}

impl Link {
    /// Starts a shaper, and adds a route to it for the packets that carry this link's mark.
    async fn start(&self, shaper: &Shaper) -> Result<()> {
        let number = self.number;
        let device = format!("shaper{number}");
        let rule = routing_rule(number);
        let route = |version: &u8| {
            format!("ip -{version} route add default dev {device} table {number}; ip -{version} rule add {rule}\n")
        };
        let routes: String = self.ip_versions.iter().map(route).collect();
        let TrafficLimit { delay, bytes_per_second, .. } = self.limit;
        let settings = ShaperSettings { device, mark: PASSED + number, delay, bytes_per_second };
        let beside = shaper.pod.member.node.as_deref().unwrap_or(shaper.pod.shell.container());
        self.control.start(&shaper.name, beside, &settings).await?;
        self.await_output(shaper, SHAPER_IS_LISTENING, START_LIMIT).await?;
        shaper.pod.shell.run(&routes).await.map(drop)
    }

    async fn await_output(&self, shaper: &Shaper, line: &str, limit: Duration) -> Result<()> {
        wait::until(&format!("the shaper to say `{line}`"), limit, || async {
            let output = self.control.output(&shaper.name).await?;
            ensure!(output.contains(line), "it said `{}`", output.trim());
            Ok(())
        })
        .await
    }

    /// Marks the packets of exactly these `pods`, so that they are routed to the link's shapers. Returns the pods whose
    /// packets were not marked before.
    async fn divert(&mut self, pods: &[Located]) -> Result<Vec<Located>> {
        let mut newly_diverted = Vec::new();
        for shaper in &mut self.shapers {
            let here: Vec<&Located> = pods.iter().filter(|pod| pod.shares_shell_with(&shaper.pod)).collect();
            let addresses: Vec<IpAddr> = here.iter().flat_map(|pod| pod.member.addresses()).collect();
            if addresses == shaper.diverted {
                continue;
            }
            let shell = &shaper.pod.shell;
            // If the shell has ended, its node has stopped, and the marking rules are gone too.
            if !here.is_empty() || shell.run("true").await.is_ok() {
                shell.run(&marking_script(&here, self.number, self.limit.side)).await?;
            }
            for pod in here {
                if pod.member.addresses().any(|address| !shaper.diverted.contains(&address)) {
                    newly_diverted.push(pod.clone());
                }
            }
            shaper.diverted = addresses;
        }
        Ok(newly_diverted)
    }
}

struct FollowLink {
    link: Link,
    locator: Locator,
}

#[async_trait]
impl Reapply for FollowLink {
    async fn reapply(&mut self, context: &FollowContext) -> Result<()> {
        let link = &mut self.link;
        let pods = self
            .locator
            .locate(context, context.lab.view.members_or_replacements(std::slice::from_ref(&link.member)))
            .await?;
        // A pod is on its node well before it has an address, which leaves a new shaper time to start.
        for pod in &pods {
            if !link.shapers.iter().any(|shaper| shaper.pod.shares_shell_with(pod)) {
                let shaper = Shaper::beside(pod.clone());
                context.undos.push(shaper.removal());
                context.undos.push(shaper.route_removal(link.number));
                link.start(&shaper).await?;
                link.shapers.push(shaper);
            }
        }
        for pod in link.divert(&pods).await? {
            let addresses = list(pod.member.addresses());
            let evidence = format!("the packets of {} go to a shaper again, from {addresses}", link.member);
            context.record_applied_to(&pod, evidence).await?;
        }
        Ok(())
    }
}

fn routing_rule(number: u32) -> String {
    format!("fwmark {number} table {number}")
}

/// Returns nft commands that delete a shaper's table. The commands declare the table first, so they also work if it
/// does not exist.
fn delete_table(number: u32) -> String {
    format!("table inet quorate_shaper{number}; delete table inet quorate_shaper{number}")
}

/// Returns a script that marks the outgoing packets of `pods` for the shaper `number`. The script replaces that
/// shaper's earlier rules.
fn marking_script(pods: &[&Located], number: u32, side: Side) -> String {
    let passed = PASSED + number;
    // A packet gets the mark of the lowest-numbered shaper that it has not passed through yet. The rules of
    // higher-numbered shapers leave that mark alone.
    let unclaimed = format!("meta mark {{ 0, {PASSED}-{} }}", passed - 1);
    let mut rules = format!("{KEEP_NEIGHBOUR_DISCOVERY}; ");
    for pod in pods {
        for address in pod.member.addresses() {
            for traffic in
                traffic_matches(address, pod.member.ports, FarEnd::AllBut(&[address]), side, Direction::Outbound)
            {
                rules += &format!("{traffic} {unclaimed} meta mark set {number}; ");
            }
        }
    }
    let chains = format!(
        "chain sent {{ type route hook output priority {number}; {rules}}}; \
         chain forwarded {{ type filter hook prerouting priority {number}; {rules}}}; \
         chain passed {{ type filter hook output priority raw; meta mark {passed} notrack; }};"
    );
    format!("nft '{}; table inet quorate_shaper{number} {{ {chains} }}'", delete_table(number))
}
