//! From the pods of one cluster to its evidence.

use super::certificates::{Served, look};
use super::member::{Account, Door, Trouble};
use super::names::Resolver;
use super::objects::{Surroundings, ZONE};
use super::pod::EtcdPod;
use super::{ClusterCollector, Gaps, NO_TIME, Site, Url, Way, names, store};
use crate::kubernetes::pods;
use crate::net::Dialer;
use crate::net::pki::Credentials;
use crate::record::Ports;
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use quorate_judge::causes::{Evidence, Line, Listener, LiveMember};
use quorate_judge::history::{PodState, Role};
use quorate_spec::Port;
use std::net::IpAddr;
use tokio::time::{Instant, timeout_at};

/// All that the clusters of a namespace share.
pub(super) struct Scene<'a> {
    pub survey: &'a ClusterCollector<'a>,
    pub pods: &'a [Pod],
    pub around: Surroundings,
    pub dialer: Option<Dialer>,
    pub resolver: Option<Resolver>,
    pub ca: Option<String>,
    pub identity: Option<Credentials>,
}

pub(super) struct Visited {
    pub pod: EtcdPod,
    pub account: Account,
    pub peer: Option<Served>,
    pub cut_off: bool,
    pub gaps: Gaps,
}

pub(super) fn is_entry_of(entry: &etcd_client::Member, Visited { pod, account, .. }: &Visited) -> bool {
    let is_its = |url: &Url| {
        url.host.split('.').next() == Some(&pod.hostname())
            || url.host.parse().ok().is_some_and(|host| pod.address() == Some(host))
    };
    account.status.as_ref().is_some_and(|status| status.id == entry.id())
        || entry.name() == pod.name()
        || Url::all(entry.peer_urls()).iter().any(is_its)
}

impl Scene<'_> {
    fn file(&self, pod: &EtcdPod, flag: &str) -> Result<Option<String>, String> {
        self.around.secret(&pod.secrets_of(flag))
    }

    /// The user's or the target's, and then the member's own, which etcd needs to be good for a client too.
    fn identities(&self, pod: &EtcdPod) -> Vec<Credentials> {
        let own = ["", "peer-"].map(|side| {
            let [certificate, key] =
                ["cert", "key"].map(|part| self.file(pod, &format!("{side}{part}-file")).ok().flatten());
            Some(Credentials { certificate: certificate?, key: key? })
        });
        self.identity.iter().cloned().chain(own.into_iter().flatten()).collect()
    }

    /// It leaves time for the reads.
    pub async fn visit(&self, pod: EtcdPod, began: Instant) -> Visited {
        let gaps = Gaps::new(began);
        timeout_at(gaps.deadline - 2 * store::READ_LIMIT, self.knock(pod.clone(), gaps.clone())).await.unwrap_or_else(
            |_| {
                let account = Account { trouble: Some(Trouble::Blocked(NO_TIME.to_owned())), ..Account::default() };
                Visited { pod, account, peer: None, cut_off: false, gaps }
            },
        )
    }

    async fn knock(&self, pod: EtcdPod, gaps: Gaps) -> Visited {
        let (name, (state, reason)) = (pod.name(), pods::state(&pod.pod));
        let down = match (pod.address(), pods::running(&pod.pod, &pod.container.name)) {
            (None, _) | (_, None) => {
                Err(format!("its pod is {state}{}", reason.map_or(String::new(), |reason| format!(" ({reason})"))))
            }
            (Some(address), _) => Ok(address),
        };
        let address = match down {
            Ok(address) => address,
            Err(why) => {
                return Visited {
                    pod,
                    account: Account { trouble: Some(Trouble::Down(why)), ..Account::default() },
                    peer: None,
                    cut_off: false,
                    gaps,
                };
            }
        };
        let ([(client, client_is_local), (peer, peer_is_local)], identities) =
            ([pod.port("client", Ports::DEFAULT.client), pod.port("peer", Ports::DEFAULT.peer)], self.identities(&pod));
        let through = async |dialer: &Dialer| {
            let door = Door { dialer, address: (address, client).into(), host: &name };
            tokio::join!(door.knock(&identities), look(dialer, (address, peer).into(), &name))
        };
        let mut seen = join_all(self.dialer.as_ref().map(&through)).await.pop();
        let (mut cut_off, mut forwarded) = (false, false);
        let may_forward = !matches!(self.survey.way, Way::Dialled(_));
        if may_forward && seen.as_ref().is_none_or(|(account, _)| account.served.is_none()) {
            let again = through(&crate::kubernetes::PortForward::dialer(self.survey.pods(), &name)).await;
            cut_off =
                again.0.served.is_some() && matches!(seen, Some((Account { trouble: Some(Trouble::Down(_)), .. }, _)));
            forwarded = again.0.served.is_some() || seen.is_none();
            seen = if forwarded { Some(again) } else { seen };
        }
        let (mut account, peer) = seen.expect("one way was tried");
        let elsewhere = "it may not listen on loopback, where a forwarded port arrives; `--relay` reaches its address";
        let unready = self.around.node_of(&pod.pod).filter(|node| !pods::node_is_ready(node));
        let unreadable = self.file(&pod, "key-file").err().filter(|_| identities.is_empty());
        account.trouble = match (account.trouble, unready, unreadable) {
            (Some(_), Some(node), _) if account.served.is_none() => {
                Some(Trouble::Down(format!("its node {} is not ready", node.name_any())))
            }
            (Some(Trouble::Down(_)), ..) if forwarded && !client_is_local && account.served.is_none() => {
                Some(Trouble::Blocked(elsewhere.to_owned()))
            }
            (Some(Trouble::Blocked(why)), _, Some(denied)) if account.served.is_some() => {
                Some(Trouble::Blocked(format!("{why}; {denied}")))
            }
            (trouble, ..) => trouble,
        };
        if let (Err(why), Some(_)) = (&peer, &account.served) {
            let has_peers = account.membership.len() > 1;
            let why = if forwarded && !peer_is_local { elsewhere.to_owned() } else { why.to_string() };
            gaps.add(format!("the peer port of {name}"), why, has_peers);
        }
        Visited { pod, account, peer: peer.ok(), cut_off, gaps }
    }

    pub fn add_pod(&self, evidence: &mut Evidence, pod: &Pod, role: Role) {
        let record = self.around.pod(pod, role);
        evidence.lines.extend(record.reason.clone().map(|text| Line { source: record.name.clone(), role, text }));
        evidence.pods.push(record);
    }

    /// With the host of its peer URL.
    fn seat(
        &self,
        member: &Visited,
        all: &[Visited],
        listed: &[etcd_client::Member],
        gaps: &Gaps,
    ) -> (LiveMember, Option<String>) {
        let (pod, name, entry) =
            (&member.pod, member.pod.name(), listed.iter().find(|entry| is_entry_of(entry, member)));
        let known = |urls: Vec<Url>| {
            urls.into_iter().filter(|url| !url.host.contains('$') && url.host != "0.0.0.0").collect::<Vec<_>>()
        };
        let peer_urls =
            known(entry.map_or_else(|| pod.urls("initial-advertise-peer-urls"), |entry| Url::all(entry.peer_urls())));
        let client_urls =
            known(entry.map_or_else(|| pod.urls("advertise-client-urls"), |entry| Url::all(entry.client_urls())));

        let peers_cas: Vec<_> = all.iter().map(|other| self.file(&other.pod, "peer-trusted-ca-file")).collect();
        let peer = member.peer.as_ref().map(|served| {
            let listener = served.listener(
                &name,
                Port::Peer,
                &peer_urls,
                &peers_cas.iter().flatten().flatten().collect::<Vec<_>>(),
            );
            Listener {
                unverified: pod.is_on("peer-auto-tls") && !pod.settings.contains_key("peer-cert-file"),
                ..listener
            }
        });
        // The file that a member verifies its clients by may be of another CA than its own, so it can only vouch.
        let own_ca = self.file(pod, "trusted-ca-file");
        let client = member.account.served.as_ref().map(|served| {
            let ca = self.ca.as_ref().or(own_ca.iter().flatten().find(|ca| served.path_to(ca).is_some()));
            let listener = served.listener(&name, Port::Client, &client_urls, ca.as_slice());
            Listener { unverified: pod.is_on("auto-tls") && !pod.settings.contains_key("cert-file"), ..listener }
        });
        for (listener, side, denied) in [
            (&peer, "peer", peers_cas.iter().find_map(|ca| ca.as_ref().err())),
            (&client, "client", own_ca.as_ref().err()),
        ] {
            if listener
                .as_ref()
                .is_some_and(|one| one.certificate.is_some() && one.trusted.is_none() && !one.unverified)
            {
                let why = denied.map_or("its callers' CA is in no Secret that is known", String::as_str);
                gaps.add(format!("the chain of the {side} certificates"), why, denied.is_some());
            }
        }
        let dials_apart = pod.settings.contains_key("peer-client-cert-file");
        if dials_apart {
            gaps.add("the certificates that peers dial with", "`--peer-client-cert-file` is never served", false);
        }
        let fleeting = pod
            .fleeting()
            .map_err(|()| gaps.add("what the data is on", "`--data-dir` is not among the pod's settings", false));
        let host = peer_urls.first().map(|url| url.host.clone());
        let own_name = pod.subdomain().map(|service| format!("{}.{service}", pod.hostname()));
        let skips_names =
            pod.settings.keys().any(|flag| flag.ends_with("peer-skip-client-san-verification") && pod.is_on(flag));
        let seat = LiveMember {
            address: pod.address().as_ref().map(IpAddr::to_string),
            node: pods::node_of(&pod.pod).cloned(),
            zone: self.around.node_of(&pod.pod).and_then(|node| node.labels().get(ZONE).cloned()),
            quota_bytes: pod.settings.get("quota-backend-bytes").and_then(|bytes| bytes.parse().ok()),
            ephemeral_storage: fleeting.ok().flatten().map(str::to_owned),
            readiness_needs_quorum: pod.probe_needs_quorum(),
            verifies_peer_addresses: member.peer.as_ref().is_some_and(|served| served.demands) && !skips_names,
            peer_url_names_pod: host.as_ref().zip(own_name).is_some_and(|(host, own)| host.starts_with(&own)),
            answers_only_on_loopback: member.cut_off,
            name,
            client,
            peer,
            has_peer_client_certificate: dials_apart,
            ..LiveMember::default()
        };
        (seat, host)
    }

    pub async fn site(&self, name: String, mut members: Vec<Visited>, mut evidence: Evidence, gaps: Gaps) -> Site {
        let accounts: Vec<Account> = members.iter().map(|member| member.account.clone()).collect();
        let listed = store::membership(&accounts).to_vec();
        // An operator may leave the pod of a member that it has replaced.
        members.retain(|member| {
            pods::state(&member.pod.pod).0 != PodState::Exited
                || listed.is_empty()
                || listed.iter().any(|entry| is_entry_of(entry, member))
        });
        let (mut seats, hosts): (Vec<LiveMember>, Vec<_>) =
            members.iter().map(|member| self.seat(member, &members, &listed, &gaps)).unzip();
        let (mut accounts, pods): (Vec<Account>, Vec<EtcdPod>) =
            members.iter().map(|one| (one.account.clone(), one.pod.clone())).unzip();
        members.iter().for_each(|member| gaps.all.borrow_mut().extend(member.gaps.all.take()));
        for entry in listed.iter().filter(|entry| !members.iter().any(|member| is_entry_of(entry, member))) {
            let host = Url::all(entry.peer_urls()).pop().map(|url| url.host).unwrap_or_default();
            let (name, service) = (if entry.name().is_empty() { &host } else { entry.name() }, host.split('.').nth(1));
            if entry.name().is_empty()
                || pods.iter().any(|pod| service.is_some() && pod.subdomain().map(String::as_str) == service)
            {
                seats.push(LiveMember { name: name.to_owned(), ..LiveMember::default() });
                accounts.push(Account {
                    trouble: Some(Trouble::Down("it is in the membership, and has no pod".to_owned())),
                    ..Account::default()
                });
            } else {
                gaps.add(format!("the member {name} ({host})"), "it is no pod of this namespace", true);
            }
        }

        let is_custom = |pod: &EtcdPod| pod.pod.owner_references().iter().any(|owner| owner.api_version.contains('.'));
        if evidence.pods.is_empty() && pods.iter().any(is_custom) {
            gaps.add("the operator's permissions", "no operator runs in this namespace", false);
        }
        pods.iter().for_each(|pod| self.add_pod(&mut evidence, &pod.pod, Role::Member));
        // A drain leaves static pods alone.
        let is_static = pods.iter().all(|pod| pods::is_owned_by(&pod.pod, "Node"));
        evidence.live.budgets =
            self.around.budgets_of(&pods, self.pods, seats.len() - pods.len()).filter(|_| !is_static);
        let service =
            self.around.services.iter().flatten().find(|service| service.metadata.name.as_ref() == pods[0].subdomain());
        let is_ready_only = |service: &&Service| {
            service.spec.as_ref().is_some_and(|spec| spec.publish_not_ready_addresses != Some(true))
        };
        evidence.live.ready_only_service = service.filter(is_ready_only).map(ResourceExt::name_any);

        let placed = seats.iter().zip(&pods).zip(hosts).map(|((seat, pod), host)| (seat.clone(), pod, host)).collect();
        let (named, ()) = tokio::join!(
            names::gather(self.resolver.as_ref(), placed, &gaps),
            store::gather(seats, &accounts, &mut evidence, &gaps)
        );
        for (seat, named) in evidence.live.members.iter_mut().zip(named) {
            seat.certificate_name_resolves = named.vouched_for;
            evidence.dns.extend(named.probes);
        }
        if evidence.live.members.iter().any(|seat| matches!(seat.serves, Some(Err(_)))) {
            evidence.lines.extend(self.member_logs(&pods, &gaps).await);
        }
        Site { name, evidence, unchecked: gaps.all.take(), pods }
    }
}
