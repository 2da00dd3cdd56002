//! Delay and limited bandwidth, by routing what a member sends through [`crate::shaper`].

use super::packets::{PROOF_LIMIT, address_of, flows};
use super::{Faults, Undo};
use crate::docker::Docker;
use crate::images::{Component, SHAPER_PROGRAM};
use crate::{Lab, Member, shaper, wait};
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use quorate_spec::{Direction, Side};
use std::time::Duration;
use testcontainers::bollard::models::{ContainerCreateBody, DeviceMapping, HostConfig};

/// A shaper's number is its routing table, and the mark that sends a packet there. Tables from 253 on are the kernel's.
const NUMBERS: std::ops::Range<u32> = 10..250;
/// Added to its number, the mark of a packet that a shaper has passed on. Only later shapers then take that packet.
const PASSED: u32 = 1000;
const START_LIMIT: Duration = Duration::from_secs(30);

/// What a link does to packets.
pub struct Shape {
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

/// Returns its container.
async fn start(lab: &Lab, member: &Member, number: u32, shape: &Shape) -> Result<String> {
    let tunnel = Some("/dev/net/tun".to_owned());
    let device = DeviceMapping {
        path_on_host: tunnel.clone(),
        path_in_container: tunnel,
        cgroup_permissions: Some("rw".to_owned()),
    };
    let place = member.node.clone().unwrap_or(lab.shell(member).await?.container.clone());
    let host = HostConfig {
        network_mode: Some(format!("container:{place}")),
        cap_add: Some(vec!["NET_ADMIN".to_owned(), "NET_RAW".to_owned()]),
        devices: Some(vec![device]),
        ..Default::default()
    };
    let arguments = [u128::from(PASSED + number), shape.delay.as_micros(), shape.bytes_per_second.unwrap_or(0).into()];
    let command = [format!("/{SHAPER_PROGRAM}"), format!("shaper{number}")]
        .into_iter()
        .chain(arguments.map(|number| number.to_string()));
    let image = Some(lab.images.get(Component::Operator, None).await?.id);
    let body = ContainerCreateBody {
        image,
        entrypoint: Some(command.collect()),
        host_config: Some(host),
        ..Default::default()
    };
    let container = lab.docker()?.create(None, body).await?;
    lab.docker()?.start(&container).await?;
    says(lab.docker()?, &container, shaper::LISTENING, START_LIMIT).await.map(|()| container)
}

/// The scripts that divert a member's packets, and that stop doing so.
fn diversion(member: &Member, number: u32, side: Side) -> Result<(String, String)> {
    let (address, passed, table) = (address_of(member)?, PASSED + number, format!("ip quorate_shaper{number}"));
    let flows = flows(address, &[address], side, Direction::Outbound);
    // The earliest shaper that a packet has not passed yet marks it, and the later ones leave that mark alone.
    let rule = |flow: &String| format!("{flow} meta mark {{ 0, {PASSED}-{} }} meta mark set {number}; ", passed - 1);
    let (rules, priority) = (flows.iter().map(rule).collect::<String>(), number);
    let chains = format!(
        "chain sent {{ type route hook output priority {priority}; {rules}}}; \
         chain forwarded {{ type filter hook prerouting priority {priority}; {rules}}}; \
         chain passed {{ type filter hook output priority raw; meta mark {passed} notrack; }};"
    );
    let rule = format!("fwmark {number} table {number}");
    let divert = format!(
        "ip route add default dev shaper{number} table {number}; ip rule add {rule}; nft 'table {table} {{ {chains} }}'"
    );
    Ok((divert, format!("nft 'table {table}; delete table {table}'; ip rule del {rule} 2>/dev/null || true")))
}

impl Faults {
    pub async fn shape(&mut self, lab: &Lab, members: &[Member], shape: &Shape) -> Result<()> {
        let first = NUMBERS.start + self.shapers;
        self.shapers += members.len() as u32;
        ensure!(NUMBERS.start + self.shapers <= NUMBERS.end, "a scenario can shape {} links at most", NUMBERS.len());
        let numbered = || members.iter().zip(first..);
        let containers = try_join_all(numbered().map(|(member, number)| start(lab, member, number, shape))).await?;
        let scripts = numbered().map(|(member, number)| diversion(member, number, shape.side));
        let (diversions, removals): (Vec<String>, Vec<String>) =
            scripts.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let diverted = super::run_scripts(lab, &members.iter().cloned().zip(diversions).collect::<Vec<_>>()).await;

        let (removals, shapers): (Vec<_>, _) = (members.iter().cloned().zip(removals).collect(), containers.clone());
        let undo = Undo::by(async move |lab| {
            super::run_scripts(lab, &removals).await?;
            let docker = lab.docker()?;
            try_join_all(shapers.iter().map(|container| docker.remove(container))).await.map(drop)
        });
        self.applied(lab, if shape.bytes_per_second.is_some() { "bandwidth" } else { "delay" }, members, undo);
        if let Err(error) = diverted {
            return self.proved(lab, Err(error));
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
