//! The certificates that members serve, against the URLs by which they are reached.

use super::{Evidence, Found, Listener, Seat, When, found};
use crate::history::Certificate;

const DAY: i64 = 86_400;
const RENEW: &str = "Renew it. To change a CA, add the new one to the trusted file and restart the members first.";

fn listeners(evidence: &Evidence) -> impl Iterator<Item = (&Seat, &Listener, &Certificate)> {
    let all =
        evidence.live.seats.iter().flat_map(|seat| seat.peer.iter().chain(&seat.client).map(move |one| (seat, one)));
    all.filter_map(|(seat, listener)| Some((seat, listener, listener.certificate.as_ref()?)))
}

fn place(served: &Certificate) -> String {
    format!("certificate on {}'s {} port", served.member, served.port)
}

/// As Go verifies a host: a wildcard stands for one label.
pub fn covers(certificate: &Certificate, host: &str) -> bool {
    let host = host.trim_end_matches('.').to_lowercase();
    let wildcard = host.split_once('.').map(|(_, rest)| format!("*.{rest}"));
    certificate.addresses.contains(&host)
        || certificate
            .dns_names
            .iter()
            .map(|name| name.to_lowercase())
            .any(|name| name == host || Some(name) == wildcard)
}

pub(super) fn out_of_date(evidence: &Evidence) -> Found {
    let (what, state) = lives(evidence).find_map(|((left, life), what)| {
        (!(0..=life).contains(&left)).then_some((what, if left < 0 { "has expired" } else { "is not yet valid" }))
    })?;
    found(When::Now, format!("The {what} {state}, so new connections fail."), RENEW)
}

/// The seconds left and the lifetime of each certificate and of each CA above it.
fn lives(evidence: &Evidence) -> impl Iterator<Item = ((i64, i64), String)> {
    listeners(evidence).flat_map(|(_, listener, served)| {
        let authorities =
            listener.authorities.iter().map(move |times| (*times, format!("CA of the {}", place(served))));
        authorities.chain([((served.seconds_left, listener.lifetime), place(served))])
    })
}

/// A certificate that is renewed by a program is renewed with a third of its life left, however short that is.
pub(super) fn expires_soon(evidence: &Evidence) -> Found {
    let ((left, _), what) =
        lives(evidence).filter(|((left, life), _)| (0..(30 * DAY).min(life / 5)).contains(left)).min()?;
    let left = if left >= 2 * DAY { format!("{} days", left / DAY) } else { format!("{} minutes", left / 60) };
    found(When::Later, format!("The {what} expires in {left}."), RENEW)
}

pub(super) fn missing_usage(evidence: &Evidence) -> Found {
    let peers_demand = evidence.live.seats.len() > 1
        && evidence.live.seats.iter().flat_map(|seat| &seat.peer).any(|peer| peer.demands);
    let all = listeners(evidence).filter_map(|(seat, listener, served)| {
        let lacks = |usage: &str| !served.usages.iter().any(|has| has == usage);
        let (when, loss) = match served.port.as_str() {
            _ if lacks("server") && !listener.unverified => {
                (evidence.live.urgency(), "serverAuth, so its callers refuse it")
            }
            "peer" if lacks("client") && peers_demand && !seat.dials_apart => {
                (evidence.live.urgency(), "clientAuth, so its peers refuse it")
            }
            "client" if lacks("client") && listener.demands => {
                (When::Note, "clientAuth, which etcd's JSON gateway needs")
            }
            _ => return None,
        };
        Some((when, format!("The {} lacks {loss}.", place(served))))
    });
    let (when, seen) = all.min()?;
    found(when, seen, "Give server and peer certificates both usages, serverAuth and clientAuth.")
}

pub(super) fn name_mismatch(evidence: &Evidence) -> Found {
    let seen =
        listeners(evidence).filter(|(_, listener, _)| !listener.unverified).find_map(|(seat, listener, served)| {
            let hosts: Vec<&str> =
                listener.urls.iter().filter(|(tls, _)| *tls).map(|(_, host)| host.as_str()).collect();
            let names = [&served.dns_names[..], &served.addresses].concat().join(", ");
            if !hosts.is_empty() && !hosts.iter().any(|host| covers(served, host)) {
                return Some(format!(
                    "The {} is for [{names}], and it is reached as {}.",
                    place(served),
                    hosts.join(", ")
                ));
            }
            let is_checked = served.port == "peer"
                && evidence.live.seats.iter().any(|other| other.name != seat.name && other.checks_peers);
            let address =
                seat.address.as_ref().filter(|_| is_checked && !seat.dials_apart && served.dns_names.is_empty())?;
            (!served.addresses.is_empty() && !served.addresses.contains(address))
                .then(|| format!("The {} is for [{names}], and its peers see it dial from {address}.", place(served)))
        })?;
    found(evidence.live.urgency(), seen, "Reissue the certificate with that name among its subject alternative names.")
}

pub(super) fn untrusted(evidence: &Evidence) -> Found {
    let (.., served) = listeners(evidence).find(|(_, listener, _)| listener.trusted == Some(false))?;
    found(
        evidence.live.urgency(),
        format!("The {} is from `{}`, and no CA that its callers have signed it.", place(served), served.issuer),
        "Issue it from their CA, or add its CA to their trusted file and restart the members in turn.",
    )
}

/// A member whose port speaks TLS, or does not, as `tls` says, although none of its URLs does.
fn contrary(evidence: &Evidence, port: fn(&Seat) -> &Option<Listener>, tls: bool) -> Option<String> {
    evidence.live.seats.iter().find_map(|seat| {
        let listener = port(seat).as_ref().filter(|listener| listener.certificate.is_some() == tls)?;
        let (_, host) = listener.urls.first().filter(|_| listener.urls.iter().all(|(https, _)| *https != tls))?;
        let (scheme, speaks) = if tls { ("http", "TLS") } else { ("https", "plain text") };
        Some(format!("{} is known as {scheme}://{host}, and that port speaks {speaks}.", seat.name))
    })
}

pub(super) fn peer_scheme(evidence: &Evidence) -> Found {
    let seen = [true, false].into_iter().find_map(|tls| contrary(evidence, |seat| &seat.peer, tls))?;
    found(
        evidence.live.urgency(),
        seen,
        "Run `etcdctl member update ID --peer-urls=...` with the scheme that it listens on.",
    )
}

pub(super) fn plaintext_to_tls(evidence: &Evidence) -> Found {
    found(
        When::Now,
        contrary(evidence, |seat| &seat.client, true)?,
        "Use https:// in its clients and its `--advertise-client-urls`.",
    )
}

pub(super) fn tls_to_plaintext(evidence: &Evidence) -> Found {
    found(
        When::Now,
        contrary(evidence, |seat| &seat.client, false)?,
        "Use http:// in its clients, or turn on TLS for etcd's client port.",
    )
}
