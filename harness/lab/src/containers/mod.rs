//! The `containers` lab: etcd members and a CoreDNS on one internal network.

mod records;
mod service;

pub(crate) use service::Service;

use crate::docker::{Docker, Network, Shell};
use crate::images::{Component, Images};
use crate::pki::Authority;
use crate::tls::Trust;
use crate::{CLIENT_PORT, Logs, Member, PEER_PORT, View, embedded};
use anyhow::{Context, Result};
use futures::future::try_join_all;
use quorate_judge::history::Role;
use quorate_spec::{NAMESPACE, Plan, Tls};
use service::Blueprint;

pub(crate) const COREFILE: &str = "/lab/Corefile";
pub(crate) const DATA: &str = "/lab/data";
pub(crate) const DNS: &str = "coredns";
const DOMAIN: &str = "cluster.local";

pub(crate) struct Containers {
    pub network: Network,
    pub trust: Option<Trust>,
    services: Vec<Service>,
}

impl Containers {
    /// Everything is labelled with `docker`'s run, which the caller removes, also after a failure here.
    pub async fn start(docker: &Docker, images: &Images, plan: &Plan, view: &View, logs: &Logs) -> Result<Self> {
        let etcd = &plan.scenario.etcd;
        let (etcd_image, dns_image, tools) = tokio::try_join!(
            images.etcd_of(plan),
            images.get(Component::CoreDns, None),
            images.get(Component::Tools, None)
        )?;
        let network = Network::create(docker, 24).await?;
        let member = |name: String, offset: u32| {
            let host = format!("{name}.etcd.{NAMESPACE}.svc.{DOMAIN}");
            Member { name, address: Some(network.address(offset)), dns_name: host.clone(), host, ..Member::default() }
        };
        let members: Vec<Member> =
            (0..etcd.members as u32).map(|index| member(format!("etcd-{index}"), 10 + index)).collect();
        let dns = member(DNS.to_owned(), 2);
        let resolver =
            format!("nameserver {}\nsearch {NAMESPACE}.svc.{DOMAIN} svc.{DOMAIN} {DOMAIN}\n", network.address(2));

        let authority = Authority::new("lab CA")?;
        // As on Kubernetes, only wildcard names: a peer is then known by the PTR record of its address.
        let names = vec![format!("*.etcd.{NAMESPACE}.svc.{DOMAIN}"), format!("*.etcd.{NAMESPACE}.svc")];
        let mut blueprints = vec![Blueprint {
            member: dns,
            role: Role::Dns,
            image: dns_image,
            command: ["/coredns", "-conf", COREFILE].map(str::to_owned).into(),
            files: Shell::write(COREFILE, embedded::text("corefiles/containers.Corefile"))
                + &Shell::write("/lab/records.zone", &records::zone(&members)),
            // A `forward` to /etc/resolv.conf must reach neither CoreDNS itself nor Docker's resolver.
            resolver: format!("nameserver {}\n", network.address(3)),
        }];

        for member in &members {
            let own = authority.issue(&member.name, names.clone())?;
            let files =
                [("ca.crt", &authority.certificate()), ("member.crt", &own.certificate), ("member.key", &own.key)];
            blueprints.push(Blueprint {
                member: member.clone(),
                role: Role::Member,
                image: etcd_image.clone(),
                command: etcd_command(member, &members, etcd.tls, &etcd.flags),
                files: files.iter().map(|(name, text)| Shell::write(&format!("/lab/{name}"), text)).collect(),
                resolver: resolver.clone(),
            });
        }
        let sandboxes =
            try_join_all(blueprints.iter().map(|blueprint| service::sandbox(docker, &network, &tools, blueprint)))
                .await?;
        // DNS first, then one member after another. A new member asks each peer whether it is known, and waits a second
        // for one whose name does not resolve yet, or that listens but is busy asking too.
        let mut services = Vec::new();
        for (sandbox, blueprint) in sandboxes.into_iter().zip(blueprints) {
            services.push(Service::start(docker, sandbox, blueprint, view, logs).await?);
        }

        let client = (etcd.tls == Tls::Mutual).then(|| authority.issue("client", Vec::new())).transpose()?;
        let trust = (etcd.tls != Tls::None).then(|| Trust { ca: authority.certificate(), client });
        Ok(Self { network, trust, services })
    }

    pub fn service(&self, name: &str) -> Result<&Service> {
        self.services.iter().find(|service| service.name() == name).with_context(|| format!("the lab has no {name}"))
    }

    /// No fault touches a sandbox, so one that has ended was ended from outside.
    pub async fn check(&self) -> Result<()> {
        for service in &self.services {
            service
                .shell
                .run("true")
                .await
                .with_context(|| format!("the sandbox of {} has stopped", service.name()))?;
        }
        Ok(())
    }

    /// Stops following logs, and leaves the containers to whoever removes the run.
    pub fn release(self) {
        self.services.into_iter().for_each(Service::release);
    }
}

fn etcd_command(member: &Member, all: &[Member], tls: Tls, further: &[String]) -> Vec<String> {
    let scheme = if tls == Tls::None { "http" } else { "https" };
    let url = |host: &str, port: u16| format!("{scheme}://{host}:{port}");
    let cluster: Vec<String> = all.iter().map(|one| format!("{}={}", one.name, url(&one.host, PEER_PORT))).collect();
    let mut command = vec![
        "/usr/local/bin/etcd".to_owned(),
        format!("--name={}", member.name),
        format!("--data-dir={DATA}"),
        format!("--listen-client-urls={}", url("0.0.0.0", CLIENT_PORT)),
        format!("--listen-peer-urls={}", url("0.0.0.0", PEER_PORT)),
        format!("--advertise-client-urls={}", url(&member.host, CLIENT_PORT)),
        format!("--initial-advertise-peer-urls={}", url(&member.host, PEER_PORT)),
        format!("--initial-cluster={}", cluster.join(",")),
    ];
    for side in ["--", "--peer-"].into_iter().filter(|_| tls != Tls::None) {
        command.extend([format!("{side}cert-file=/lab/member.crt"), format!("{side}key-file=/lab/member.key")]);
        // Naming a trusted CA makes etcd demand certificates. Without one, peers trust SSL_CERT_FILE.
        if tls == Tls::Mutual {
            command.extend([format!("{side}trusted-ca-file=/lab/ca.crt"), format!("{side}client-cert-auth=true")]);
        }
    }
    command.extend_from_slice(further);
    command
}
