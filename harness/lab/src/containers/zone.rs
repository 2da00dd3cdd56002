//! The members' DNS records, shaped like those of a headless Service.

use super::resources::LabResources;
use crate::backend::{DNS_PROGRAM, Shell, ZoneControl, write_file_script};
use crate::host::wait;
use crate::record::Member;
use anyhow::{Context, Result};
use async_trait::async_trait;
use hickory_proto::rr::Name;
use quorate_spec::RecordKind;
use regex::Regex;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(super) const ZONE_FILE: &str = "/lab/records.zone";
const RELOAD_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Zone {
    lab: Arc<LabResources>,
    dns_shell: Arc<dyn Shell>,
    /// The serial number of the stored zone.
    serial: Cell<u32>,
    /// The members whose records are left out, by the fault that hides them.
    hidden: RefCell<BTreeMap<u32, Vec<String>>>,
}

impl Zone {
    /// The zone that CoreDNS loads at its start has the serial number 1.
    pub fn new(lab: Arc<LabResources>, dns_shell: Arc<dyn Shell>) -> Self {
        Self { lab, dns_shell, serial: Cell::new(1), hidden: RefCell::default() }
    }
}

/// Returns one zone file that serves as both the forward and the reverse zone. `@` is the origin of whichever zone
/// CoreDNS is loading.
pub(super) fn zone_text(members: &[Member], serial: u32) -> String {
    let mut lines = vec!["$TTL 5".to_owned(), format!("@ IN SOA ns.lab. hostmaster.lab. {serial} 7200 1800 86400 5")];
    for member in members {
        let name = &member.dns_name;
        let Some((_, service)) = name.split_once('.') else { continue };
        for address in member.addresses() {
            let kind = RecordKind::of_address(address);
            lines.extend([
                format!("{name}. IN {kind} {address}"),
                format!("{service}. IN {kind} {address}"),
                format!("{} IN PTR {name}.", Name::from(address)),
            ]);
        }
        lines.extend([
            format!("_client._tcp.{service}. IN SRV 0 1 {} {name}.", member.ports.client),
            format!("_peer._tcp.{service}. IN SRV 0 1 {} {name}.", member.ports.peer),
        ]);
    }
    lines.join("\n") + "\n"
}

#[async_trait(?Send)]
impl ZoneControl for Zone {
    fn next_serial(&self) -> u32 {
        self.serial.get() + 1
    }

    fn set_hidden(&self, fault: u32, members: Vec<String>) {
        self.hidden.borrow_mut().insert(fault, members);
    }

    async fn write(&self) -> Result<u32> {
        let mut members = self.lab.view.members();
        members.retain(|member| !self.hidden.borrow().values().flatten().any(|hidden| *hidden == member.name));
        let serial = self.next_serial();
        self.serial.set(serial);
        self.dns_shell.run(&write_file_script(ZONE_FILE, &zone_text(&members, serial))).await?;
        Ok(serial)
    }

    async fn await_loaded(&self, serial: u32) -> Result<String> {
        let loaded = Regex::new(&format!(r#"reloaded zone "{}\." .* {serial} SOA"#, regex::escape(&self.lab.domain)))?;
        wait::until("CoreDNS to load the zone", RELOAD_LIMIT, || async {
            let line = self.lab.logs.find(DNS_PROGRAM, 0, &loaded)?;
            line.context("it has not; the Corefile's `file` block needs `reload`")
        })
        .await
    }
}
