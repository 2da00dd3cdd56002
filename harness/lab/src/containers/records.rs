//! The members' DNS records, shaped like those of a headless Service.

use super::{Containers, DNS};
use crate::docker::Shell;
use crate::host::wait;
use crate::record::Member;
use anyhow::{Context, Result};
use regex::Regex;
use std::time::Duration;

pub(super) const ZONE: &str = "/lab/records.zone";
const RELOAD_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Zone {
    serial: u32,
    /// A member is listed once for each fault that hides it.
    hidden: Vec<String>,
}

/// One zone file for the forward and reverse zones: `@` stands for whichever the Corefile loads it as.
pub(super) fn text(members: &[Member], serial: u32) -> String {
    let mut lines =
        vec!["$TTL 5".to_owned(), format!("@ IN SOA ns.lab. hostmaster.lab. {} 7200 1800 86400 5", serial + 1)];
    for member in members {
        let (Some(std::net::IpAddr::V4(address)), Some((_, service))) =
            (member.address, member.dns_name.split_once('.'))
        else {
            continue;
        };
        let (name, [a, b, c, d]) = (&member.dns_name, address.octets());
        lines.extend([
            format!("{name}. IN A {address}"),
            format!("{service}. IN A {address}"),
            format!("_client._tcp.{service}. IN SRV 0 1 {} {name}.", member.ports.client),
            format!("_peer._tcp.{service}. IN SRV 0 1 {} {name}.", member.ports.peer),
            format!("{d}.{c}.{b}.{a}.in-addr.arpa. IN PTR {name}."),
        ]);
    }
    lines.join("\n") + "\n"
}

impl Containers {
    /// Writes the zone for the members that there are, after `change` to the names that are left out of it. Returns the
    /// line in which CoreDNS says that it has loaded it.
    pub async fn publish(&self, change: impl FnOnce(&mut Vec<String>)) -> Result<String> {
        let mut members = self.site.view.members();
        let serial = {
            let zone = &mut *self.zone.lock().expect("no step panics");
            change(&mut zone.hidden);
            members.retain(|member| !zone.hidden.contains(&member.name));
            zone.serial += 1;
            zone.serial
        };
        self.service(DNS)?.shell.run(&Shell::write(ZONE, &text(&members, serial))).await?;
        let loaded =
            Regex::new(&format!(r#"reloaded zone "{}\." .* {} SOA"#, regex::escape(&self.domain), serial + 1))?;
        wait::until("CoreDNS to load the zone", RELOAD_LIMIT, || async {
            self.site.logs.find(DNS, 0, &loaded)?.context("it has not; the Corefile's `file` block needs `reload`")
        })
        .await
    }
}
