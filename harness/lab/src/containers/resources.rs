//! The resources that all parts of the `containers` lab share, and the addresses and names of the lab's hosts.

use crate::agents::LoopDisk;
use crate::backend::{DNS_PROGRAM, Limit, MEMBER_DISK};
use crate::docker::{Docker, Network};
use crate::images::{Image, Images};
use crate::record::{Logs, Member, View};
use parking_lot::Mutex;
use quorate_spec::{NAMESPACE, Size, Urls};
use std::collections::BTreeMap;
use std::net::IpAddr;
use testcontainers::bollard::models::Mount;

pub(super) struct LabResources {
    pub docker: Docker,
    pub network: Network,
    /// The image of every sandbox.
    pub tools: Image,
    pub view: View,
    pub logs: Logs,
    /// The cluster domain.
    pub domain: String,
    pub urls: Urls,
    /// The size of each member's disk, if it is limited.
    pub disk: Option<Size>,
    pub member_limits: Vec<Limit>,
    pub images: Images,
    /// Whether the members get disks that can lose power.
    pub has_power_cuts: bool,
    /// Those disks, by the ID of the member's sandbox.
    pub loop_disks: Mutex<BTreeMap<String, LoopDisk>>,
    /// The files that every sandbox has, by path.
    pub shared_files: Mutex<BTreeMap<String, String>>,
}

/// A fixed place on the lab's network.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Dns,
    /// No host ever has this address.
    Unused,
    Client,
    ApiServer,
    Member(usize),
}

impl LabResources {
    /// Returns what a container must mount, besides the sandbox's volumes, to have the same files as the sandbox.
    pub fn mounts_beside(&self, sandbox: &str) -> Option<Vec<Mount>> {
        Some(vec![self.loop_disks.lock().get(sandbox)?.mount_at(MEMBER_DISK)])
    }

    /// Returns the slot's primary address.
    pub fn address(&self, slot: Slot) -> IpAddr {
        self.addresses(slot)[0]
    }

    fn addresses(&self, slot: Slot) -> Vec<IpAddr> {
        self.network.member_addresses(match slot {
            Slot::Dns => 2,
            Slot::Unused => 3,
            Slot::Client => 4,
            Slot::ApiServer => 5,
            Slot::Member(number) => 10 + number as u32,
        })
    }

    /// Returns the name and the address of the host in a slot, whether or not the lab has that host yet.
    pub fn host(&self, slot: Slot) -> Member {
        let name = match slot {
            Slot::Dns => DNS_PROGRAM.to_owned(),
            Slot::Unused => "unused".to_owned(),
            Slot::Client => "bench".to_owned(),
            Slot::ApiServer => crate::backend::API_SERVER_PROGRAM.to_owned(),
            Slot::Member(number) => format!("etcd-{number}"),
        };
        let address = self.address(slot);
        let dns_name = format!("{name}.etcd.{NAMESPACE}.svc.{}", self.domain);
        let host = if self.urls == Urls::Addresses { address.to_string() } else { dns_name.clone() };
        let second_address = self.addresses(slot).get(1).copied();
        Member { name, address: Some(address), second_address, dns_name, host, ..Member::default() }
    }

    /// Returns the names for a member's certificate. As is usual on Kubernetes, the DNS names are all wildcards, so
    /// etcd verifies a peer by the PTR record of the peer's address.
    pub fn certificate_names(&self, member: &Member) -> Vec<String> {
        match self.urls {
            Urls::Names => vec![format!("*.etcd.{NAMESPACE}.svc.{}", self.domain), format!("*.etcd.{NAMESPACE}.svc")],
            Urls::Addresses => member.addresses().map(|address| address.to_string()).collect(),
        }
    }
}
