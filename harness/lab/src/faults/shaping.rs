//! Delay and limited bandwidth, by routing what a member sends through [`crate::agents::shaper`].

use super::filter::PROOF_LIMIT;
use super::follow::{Context, Followed, Reapply};
use super::locate::{Located, Locator};
use super::packets::{address_of, flows};
use super::{Faults, Undo};
use crate::agents::shaper;
use crate::docker::Docker;
use crate::host::wait;
use crate::images::{Component, SHAPER_PROGRAM};
use crate::lab::Lab;
use crate::record::Member;
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use quorate_spec::{Direction, Side};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use testcontainers::bollard::models::{ContainerCreateBody, DeviceMapping, HostConfig};
use tokio::sync::Mutex;

/// A shaper's number is its routing table, and the mark that sends a packet there. Tables from 253 on are the kernel's.
const NUMBERS: std::ops::Range<u32> = 10..250;
/// Added to its number, the mark of a packet that a shaper has passed on. Only later shapers then take that packet.
const PASSED: u32 = 1000;
const START_LIMIT: Duration = Duration::from_secs(30);

/// What a link does to packets.
#[derive(Clone, Copy)]
pub struct TrafficLimit {
    pub delay: Duration,
    pub bytes_per_second: Option<u64>,
    pub side: Side,
}

async fn says(docker: &Docker, container: &str, line: &str, limit: Duration) -> Result<()> {
    wait::until(&format!("the shaper to say `{line}`"), limit, || async {
        let said = docker.output_of(container).await?;
        ensure!(said.contains(line), "it said `{}`", said.trim());
        Ok(())
    })
    .await
}

/// Starts a shaper beside `pod`, and returns its container.
async fn start(docker: &Docker, image: &str, pod: &Located, number: u32, shape: &TrafficLimit) -> Result<String> {
    let tunnel = Some("/dev/net/tun".to_owned());
    let device = DeviceMapping {
        path_on_host: tunnel.clone(),
        path_in_container: tunnel,
        cgroup_permissions: Some("rw".to_owned()),
    };
    let place = pod.member.node.as_ref().unwrap_or(&pod.shell.container);
    let host = HostConfig {
        network_mode: Some(format!("container:{place}")),
        cap_add: Some(vec!["NET_ADMIN".to_owned(), "NET_RAW".to_owned()]),
        devices: Some(vec![device]),
        ..Default::default()
    };
    let arguments = [u128::from(PASSED + number), shape.delay.as_micros(), shape.bytes_per_second.unwrap_or(0).into()];
    let command: Vec<String> = [format!("/{SHAPER_PROGRAM}"), format!("shaper{number}")]
        .into_iter()
        .chain(arguments.map(|number| number.to_string()))
        .collect();
    let body = ContainerCreateBody {
        image: Some(image.to_owned()),
        entrypoint: Some(command),
        host_config: Some(host),
        ..Default::default()
    };
    let container = docker.create(None, body).await?;
    docker.start(&container).await?;
    says(docker, &container, shaper::LISTENING, START_LIMIT).await?;
    let route = format!("ip route add default dev shaper{number} table {number}; ip rule add {}", routing_rule(number));
    pod.shell.run(&route).await.map(|_| container)
}

fn routing_rule(number: u32) -> String {
    format!("fwmark {number} table {number}")
}

/// The commands for nft that delete a shaper's table, if it has one.
fn delete_table(number: u32) -> String {
    format!("table ip quorate_shaper{number}; delete table ip quorate_shaper{number}")
}

/// The script that diverts the packets from `addresses` to a shaper, in place of those that it took before.
fn diversion(addresses: &[IpAddr], number: u32, side: Side) -> String {
    let passed = PASSED + number;
    let flows = addresses.iter().flat_map(|address| flows(*address, &[*address], side, Direction::Outbound));
    // The earliest shaper that a packet has not passed yet marks it, and the later ones leave that mark alone.
    let rule = |flow: String| format!("{flow} meta mark {{ 0, {PASSED}-{} }} meta mark set {number}; ", passed - 1);
    let rules: String = flows.map(rule).collect();
    let chains = format!(
        "chain sent {{ type route hook output priority {number}; {rules}}}; \
         chain forwarded {{ type filter hook prerouting priority {number}; {rules}}}; \
         chain passed {{ type filter hook output priority raw; meta mark {passed} notrack; }};"
    );
    format!("nft '{}; table ip quorate_shaper{number} {{ {chains} }}'", delete_table(number))
}

/// A shaper that runs, in a sandbox or on a node.
struct Shaper {
    /// The pod that it was started for.
    beside: Located,
    container: String,
    diverted: Vec<IpAddr>,
}

/// One member's link. It has a shaper on each node that the member has been on.
struct Link {
    docker: Docker,
    image: String,
    shape: TrafficLimit,
    number: u32,
    /// The member's name when the fault began.
    name: String,
    shapers: Vec<Shaper>,
    locator: Locator,
}

impl Link {
    /// Shapes the packets of `pods`, and no others. Returns the pods whose packets were not shaped before.
    async fn divert(&mut self, pods: &[Located]) -> Result<Vec<Located>> {
        // A pod is on its node well before it has an address, which leaves the shaper time to start.
        for pod in pods {
            if !self.shapers.iter().any(|shaper| shaper.beside.shares_shell_with(pod)) {
                let container = start(&self.docker, &self.image, pod, self.number, &self.shape).await?;
                self.shapers.push(Shaper { beside: pod.clone(), container, diverted: Vec::new() });
            }
        }
        let mut moved = Vec::new();
        for shaper in &mut self.shapers {
            let here: Vec<&Located> = pods.iter().filter(|pod| pod.shares_shell_with(&shaper.beside)).collect();
            let addresses: Vec<IpAddr> = here.iter().filter_map(|pod| pod.member.address).collect();
            if addresses == shaper.diverted {
                continue;
            }
            let shell = &shaper.beside.shell;
            // A shell ends with its node, and so does the diversion.
            if !here.is_empty() || shell.run("true").await.is_ok() {
                shell.run(&diversion(&addresses, self.number, self.shape.side)).await?;
            }
            let is_new = |pod: &&Located| pod.member.address.is_some_and(|now| !shaper.diverted.contains(&now));
            moved.extend(here.into_iter().filter(is_new).cloned());
            shaper.diverted = addresses;
        }
        Ok(moved)
    }

    async fn remove(&self, lab: &Lab) -> Result<()> {
        let (table, rule) = (delete_table(self.number), routing_rule(self.number));
        for shaper in &self.shapers {
            let shell = lab.shell(&shaper.beside.member).await?;
            shell.run(&format!("nft '{table}'; ip rule del {rule} 2>/dev/null || true")).await?;
            self.docker.remove(&shaper.container).await?;
        }
        Ok(())
    }
}

impl Reapply for Link {
    async fn reapply(&mut self, context: &Context) -> Result<()> {
        let pods = self.locator.locate(context, context.view.pods_of(std::slice::from_ref(&self.name))).await?;
        for pod in self.divert(&pods).await? {
            let evidence =
                format!("the packets of {} go to a shaper again, from {}", self.name, address_of(&pod.member)?);
            context.record_caught_up(&pod, evidence).await?;
        }
        Ok(())
    }
}

impl Faults {
    pub async fn shape(&mut self, lab: &Lab, members: &[Member], shape: &TrafficLimit) -> Result<()> {
        let first = NUMBERS.start + self.shapers;
        self.shapers += members.len() as u32;
        ensure!(NUMBERS.start + self.shapers <= NUMBERS.end, "a scenario can shape {} links at most", NUMBERS.len());
        members.iter().try_for_each(|member| address_of(member).map(drop))?;
        let docker = lab.docker()?;
        let image = lab.images.get(Component::Operator, None).await?.id;
        let pods = Located::all(lab, members).await?;
        // Every shaper is started before any gets a packet, so that the members are hit together.
        let mut links = try_join_all(pods.iter().zip(first..).map(async |(pod, number)| {
            let container = start(docker, &image, pod, number, shape).await?;
            anyhow::Ok(Link {
                docker: docker.clone(),
                image: image.clone(),
                shape: *shape,
                number,
                name: pod.member.name.clone(),
                shapers: vec![Shaper { beside: pod.clone(), container, diverted: Vec::new() }],
                locator: Locator::default(),
            })
        }))
        .await?;
        let diversions = links.iter_mut().zip(&pods).map(|(link, pod)| link.divert(std::slice::from_ref(pod)));
        let diverted = try_join_all(diversions).await;

        let containers: Vec<String> = links.iter().map(|link| link.shapers[0].container.clone()).collect();
        let follow = |link| Followed::start(lab, self.next_fault(), Arc::new(Mutex::new(link)));
        let links: Vec<Followed<Link>> = links.into_iter().map(follow).collect();
        let undo = Undo::by(async move |lab| {
            try_join_all(links.iter().map(async |link| link.stop().await.remove(lab).await)).await.map(drop)
        });
        self.applied(lab, if shape.bytes_per_second.is_some() { "bandwidth" } else { "delay" }, members, undo);
        if let Err(error) = diverted {
            return self.proved(lab, Err(error));
        }
        if shape.delay >= super::members::CALL_LIMIT {
            self.consequences().out_of_service = super::names_of(members);
        }
        let limit = PROOF_LIMIT + shape.delay;
        self.prove_later(async move |lab| {
            let docker = lab.docker()?;
            try_join_all(containers.iter().map(|container| says(docker, container, shaper::HELD, limit))).await?;
            Ok("each member's shaper has held a packet back and sent it on".to_owned())
        });
        Ok(())
    }
}
