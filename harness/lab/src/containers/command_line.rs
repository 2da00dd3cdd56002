//! A program and its flags, each written `--name=value`.

use crate::record::Member;
use anyhow::{Result, bail};
use quorate_spec::{Port, Tls, suggest};

pub(crate) const DATA: &str = "/lab/disk/data";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CommandLine(pub Vec<String>);

fn name_of(flag: &str) -> &str {
    flag.split('=').next().unwrap_or(flag)
}

/// What a port's certificate and key files are called, without their endings.
pub(crate) fn file_of(port: Port) -> &'static str {
    match port {
        Port::Client => "/lab/server",
        Port::Peer => "/lab/peer",
    }
}

impl CommandLine {
    /// A plain-text member of a new cluster of `all`.
    pub fn etcd(member: &Member, all: &[Member]) -> Self {
        let peer_url = |member: &Member| format!("http://{}:{}", member.host, member.ports.peer);
        let cluster: Vec<String> = all.iter().map(|one| format!("{}={}", one.name, peer_url(one))).collect();
        Self(vec![
            "/usr/local/bin/etcd".to_owned(),
            format!("--name={}", member.name),
            format!("--data-dir={DATA}"),
            format!("--listen-client-urls=http://0.0.0.0:{}", member.ports.client),
            format!("--listen-peer-urls=http://0.0.0.0:{}", member.ports.peer),
            format!("--advertise-client-urls=http://{}:{}", member.host, member.ports.client),
            format!("--initial-advertise-peer-urls={}", peer_url(member)),
            format!("--initial-cluster={}", cluster.join(",")),
        ])
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.0.iter().rev().find_map(|flag| flag.strip_prefix(name)?.strip_prefix('='))
    }

    /// Each replaces any flag of its name.
    pub fn set(&mut self, flags: &[String]) {
        self.remove(flags);
        self.0.extend_from_slice(flags);
    }

    /// A name that is not there would leave the program as it was, and the scenario testing nothing.
    pub fn take_away(&mut self, names: &[String]) -> Result<()> {
        let present = || self.0.iter().skip(1).map(|flag| name_of(flag));
        if let Some(absent) = names.iter().find(|name| !present().any(|flag| flag == name_of(name))) {
            bail!("there is no flag `{absent}` to take away; {}", suggest(absent, present()));
        }
        self.remove(names);
        Ok(())
    }

    fn remove(&mut self, names: &[String]) {
        self.0.retain(|flag| !names.iter().any(|name| name_of(name) == name_of(flag)));
    }

    pub fn serves_clients_tls(&self) -> bool {
        self.value("--listen-client-urls").is_some_and(|urls| urls.contains("https://"))
    }

    /// Changes the scheme of a port's URLs, and its certificate flags.
    pub fn set_tls(&mut self, port: Port, tls: Tls) {
        let (side, urls) = match port {
            Port::Client => ("--", &["--listen-client-urls", "--advertise-client-urls"][..]),
            Port::Peer => {
                ("--peer-", &["--listen-peer-urls", "--initial-advertise-peer-urls", "--initial-cluster"][..])
            }
        };
        let (old, new) = if tls == Tls::None { ("https://", "http://") } else { ("http://", "https://") };
        self.0.iter_mut().filter(|flag| urls.contains(&name_of(flag))).for_each(|flag| *flag = flag.replace(old, new));
        let file = file_of(port);
        // Naming a trusted CA makes etcd demand certificates. Without one, peers trust SSL_CERT_FILE.
        let flags = [
            format!("{side}cert-file={file}.crt"),
            format!("{side}key-file={file}.key"),
            format!("{side}trusted-ca-file=/lab/ca.crt"),
            format!("{side}client-cert-auth=true"),
        ];
        self.remove(&flags);
        self.set(match tls {
            Tls::None => &[],
            Tls::Server => &flags[..2],
            Tls::Mutual => &flags,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain() -> CommandLine {
        let member = Member { name: "a".into(), host: "a.svc".into(), ..Member::default() };
        CommandLine::etcd(&member, std::slice::from_ref(&member))
    }

    #[test]
    fn a_flag_replaces_only_its_namesake() {
        let mut line = plain();
        line.set(&["--initial-cluster-state=existing".into(), "--name=b".into()]);
        assert_eq!(line.value("--initial-cluster"), Some("a=http://a.svc:2380"));
        assert_eq!(line.0.iter().filter(|flag| flag.starts_with("--name=")).collect::<Vec<_>>(), ["--name=b"]);
    }

    #[test]
    fn a_flag_that_is_not_there_cannot_be_taken_away() {
        assert!(plain().take_away(&["--data-dir".into()]).is_ok());
        assert!(
            plain().take_away(&["--data-dri".into()]).unwrap_err().to_string().contains("did you mean `--data-dir`?")
        );
    }

    #[test]
    fn tls_changes_one_port_and_can_be_taken_off_again() {
        let mut line = plain();
        line.set_tls(Port::Peer, Tls::Mutual);
        assert_eq!(line.value("--initial-cluster"), Some("a=https://a.svc:2380"));
        assert!(!line.serves_clients_tls());
        line.set_tls(Port::Peer, Tls::Server);
        assert_eq!(
            (line.value("--peer-trusted-ca-file"), line.value("--peer-cert-file")),
            (None, Some("/lab/peer.crt"))
        );
        line.set_tls(Port::Peer, Tls::None);
        assert_eq!(line, plain());
    }
}
