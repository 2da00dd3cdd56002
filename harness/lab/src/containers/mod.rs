//! The `containers` lab: etcd members, a CoreDNS and their clients on one internal network.

mod apiserver;
mod command_line;
mod records;
mod sandbox;
mod service;

pub(crate) use command_line::{CommandLine, DATA, file_of};
pub(crate) use service::{GRACE_SECONDS, Program, Service};

use crate::docker::{Docker, Ended, Network, Shell};
use crate::etcd::Etcd;
use crate::host::{embedded, wait};
use crate::images::{Component, Image, Images};
use crate::kubernetes::Objects;
use crate::net::pki::{Credentials, Pki, Place};
use crate::net::tls::Trust;
use crate::record::{Logs, Member, View};
use anyhow::{Context, Result};
use futures::future::try_join_all;
use quorate_judge::history::Role;
use quorate_spec::{DOMAIN, Issue, LAB_ISSUER, NAMESPACE, Plan, Port, Tls, Urls};
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;
use tokio::sync::OnceCell;

pub(crate) const COREFILE: &str = "/lab/Corefile";
pub(crate) const CA: &str = "/lab/ca.crt";
pub(crate) const DNS: &str = "coredns";
pub(crate) static DNS_STARTED: LazyLock<Regex> = LazyLock::new(|| Regex::new("^CoreDNS-").expect("a valid pattern"));
/// The name of the harness's own certificate.
pub(crate) const CLIENT: &str = "client";

/// Addresses, as offsets in the subnet. Nothing is ever at `NOBODY`.
const AT_DNS: u32 = 2;
const NOBODY: u32 = 3;
const AT_BENCH: u32 = 4;
const AT_API_SERVER: u32 = 5;
const AT_MEMBERS: u32 = 10;

/// What every part of the lab is made with, and reports to.
#[derive(Clone)]
pub(crate) struct Site {
    pub docker: Docker,
    pub network: Network,
    tools: Image,
    view: View,
    logs: Logs,
}

pub(crate) struct Containers {
    pub site: Site,
    domain: String,
    etcd: quorate_spec::Etcd,
    services: Mutex<Vec<Arc<Service>>>,
    /// Where commands run. It is made for the first one.
    bench: OnceCell<Shell>,
    /// The files that every sandbox has, by path.
    shared: Mutex<BTreeMap<String, String>>,
    zone: Mutex<records::Zone>,
    api: Mutex<Option<Objects>>,
}

impl Credentials {
    /// Its two files. `stem` is their path without an ending.
    pub(crate) fn files(&self, stem: &str) -> [(String, String); 2] {
        [(format!("{stem}.crt"), self.certificate.clone()), (format!("{stem}.key"), self.key.clone())]
    }
}

impl Containers {
    /// Starts CoreDNS, and readies the members. Everything is labelled with `docker`'s run, which the caller removes,
    /// also after a failure here.
    pub async fn start(
        docker: &Docker,
        images: &Images,
        plan: &Plan,
        pki: &Pki,
        view: &View,
        logs: &Logs,
    ) -> Result<(Self, Etcd)> {
        let (etcd_image, dns_image, tools) = tokio::try_join!(
            images.etcd_of(plan),
            images.get(Component::CoreDns, None),
            images.get(Component::Tools, None)
        )?;
        let network = Network::create(docker, 24).await?;
        let site = Site { docker: docker.clone(), network, tools, view: view.clone(), logs: logs.clone() };
        let authority = pki.issuer(LAB_ISSUER)?;
        let (ca, client) = (authority.credentials(), authority.issue(CLIENT, Vec::new(), &Issue::default())?);
        pki.put(Place::Client(CLIENT.to_owned()), Some(client.clone()));
        let (domain, etcd) = (plan.scenario.dns.domain.clone(), plan.scenario.etcd.clone());
        let shared = Mutex::new([ca.files("/lab/ca"), client.files("/lab/client")].into_iter().flatten().collect());
        let (services, bench, zone, api) = Default::default();
        let lab = Self { site, domain, etcd, services, bench, shared, zone, api };

        let members: Vec<Member> = (0..lab.etcd.members).map(|number| lab.member(number)).collect();
        let programs = members.iter().map(|member| {
            let mut command = CommandLine::etcd(member, &members);
            [Port::Client, Port::Peer].into_iter().for_each(|port| command.set_tls(port, lab.etcd.tls));
            command.set(&lab.etcd.flags);
            lab.add_member(member, Program { image: etcd_image.clone(), command }, pki)
        });
        let images = Images { docker: Some(docker.clone()), ..images.clone() };
        let (transport, ..) = tokio::try_join!(
            crate::agents::relay::transport_to(&lab.site.network, &images),
            lab.start_dns(dns_image, &members),
            try_join_all(programs)
        )?;
        let etcd = Etcd::new(crate::net::Dialer::new(transport));
        etcd.trust(Trust { ca: ca.certificate, client: Some(client).filter(|_| lab.etcd.tls != Tls::Server) })?;
        Ok((lab, etcd))
    }

    fn resident(&self, name: &str, offset: u32) -> Member {
        let (address, dns_name) =
            (self.site.network.address(offset), format!("{name}.etcd.{NAMESPACE}.svc.{}", self.domain));
        let host = if self.etcd.urls == Urls::Addresses { address.to_string() } else { dns_name.clone() };
        Member { name: name.to_owned(), address: Some(address.into()), dns_name, host, ..Member::default() }
    }

    /// The member with this number, whether or not the lab has it yet.
    pub fn member(&self, number: usize) -> Member {
        self.resident(&format!("etcd-{number}"), AT_MEMBERS + number as u32)
    }

    /// As on Kubernetes, names are only wildcards: a peer is then known by the PTR record of its address.
    pub fn usual_names(&self, member: &Member) -> Vec<String> {
        match self.etcd.urls {
            Urls::Names => vec![format!("*.etcd.{NAMESPACE}.svc.{}", self.domain), format!("*.etcd.{NAMESPACE}.svc")],
            Urls::Addresses => vec![member.host.clone()],
        }
    }

    async fn sandbox(&self, member: &Member, role: Role, own: &[(String, String)]) -> Result<Shell> {
        let (network, domain) = (&self.site.network, &self.domain);
        let resolver = match role {
            // A `forward` to /etc/resolv.conf must reach neither CoreDNS itself nor Docker's resolver.
            Role::Dns => format!("nameserver {}\n", network.address(NOBODY)),
            _ => format!(
                "nameserver {}\nsearch {NAMESPACE}.svc.{domain} svc.{domain} {domain}\n",
                network.address(AT_DNS)
            ),
        };
        let mut files: Vec<(String, String)> =
            self.shared.lock().expect("no step panics").clone().into_iter().collect();
        files.extend_from_slice(own);
        let disk = self.etcd.disk.filter(|_| role == Role::Member);
        sandbox::start(&self.site, member, disk, &resolver, &Shell::write_all(&files)).await
    }

    async fn add(
        &self,
        member: &Member,
        role: Role,
        program: Program,
        files: &[(String, String)],
    ) -> Result<Arc<Service>> {
        let service = Service::new(&self.site, self.sandbox(member, role, files).await?, member.clone(), role, program);
        self.services.lock().expect("no step panics").push(service.clone());
        Ok(service)
    }

    /// Makes its sandbox and certificates, and does not start it.
    pub async fn add_member(&self, member: &Member, program: Program, pki: &Pki) -> Result<Arc<Service>> {
        let own = pki.issuer(LAB_ISSUER)?.issue(&member.name, self.usual_names(member), &Issue::default())?;
        let mut files = Vec::new();
        for port in [Port::Client, Port::Peer] {
            files.extend(own.files(file_of(port)));
            pki.put(Place::Member(member.name.clone(), port), Some(own.clone()));
        }
        self.add(member, Role::Member, program, &files).await
    }

    async fn start_dns(&self, image: Image, members: &[Member]) -> Result<()> {
        let corefile = embedded::text("corefiles/containers.Corefile").replace(DOMAIN, &self.domain);
        let files = [(COREFILE.to_owned(), corefile), (records::ZONE.to_owned(), records::text(members, 0))];
        let command = CommandLine(["/coredns", "-conf", COREFILE].map(str::to_owned).into());
        self.add(&self.resident(DNS, AT_DNS), Role::Dns, Program { image, command }, &files).await?.restart().await?;
        // A Corefile that is stored before this would be loaded without a word.
        let started = || async { self.site.logs.find(DNS, 0, &DNS_STARTED)?.context("it has not said so") };
        wait::until("CoreDNS to start", Duration::from_secs(30), started).await.map(drop)
    }

    /// One after another. A new member asks each peer whether it is known, and waits a second for one that listens but
    /// is busy asking too.
    pub async fn start_members(&self) -> Result<()> {
        for member in self.site.view.members() {
            self.service(&member.name)?.restart().await?;
        }
        Ok(())
    }

    fn all(&self) -> Vec<Arc<Service>> {
        self.services.lock().expect("no step panics").clone()
    }

    pub fn service(&self, name: &str) -> Result<Arc<Service>> {
        self.all()
            .into_iter()
            .find(|service| service.member.name == name)
            .with_context(|| format!("the lab has no {name}"))
    }

    /// Writes files into every sandbox that there is or will be.
    pub async fn share(&self, files: &[(String, String)]) -> Result<()> {
        self.shared.lock().expect("no step panics").extend(files.iter().cloned());
        let (script, services) = (Shell::write_all(files), self.all());
        let shells = services.iter().map(|service| &*service.shell).chain(self.bench.get());
        try_join_all(shells.map(|shell| shell.run(&script))).await.map(drop)
    }

    pub async fn bench(&self) -> Result<&Shell> {
        self.bench
            .get_or_try_init(async || self.sandbox(&self.resident("bench", AT_BENCH), Role::Other, &[]).await)
            .await
    }

    pub async fn run_on_bench(&self, image: &Image, command: &[String], limit: Duration) -> Result<Ended> {
        service::run_in(&self.site, self.bench().await?, image, command, limit).await
    }

    /// No fault touches a sandbox, so one that has ended was ended from outside.
    pub async fn check(&self) -> Result<()> {
        for service in self.all() {
            let name = &service.member.name;
            let stopped = || format!("the sandbox of {name} has stopped, as when Docker restarts");
            service.shell.run("true").await.with_context(stopped)?;
        }
        Ok(())
    }

    /// Stops following logs, and leaves the containers to whoever removes the run.
    pub async fn release(&self) {
        for service in self.all() {
            service.release().await;
        }
    }
}
