//! A program's command line, whose flags are each written `--name=value`.

use crate::record::Member;
use anyhow::{Result, bail};
use quorate_spec::{Port, Tls, suggest};

pub(crate) const DATA_FOLDER: &str = "/lab/disk/data";
/// The CAs that a program trusts.
pub(crate) const CA_FILE: &str = "/lab/ca.crt";
/// The name of the harness's own client certificate.
pub(crate) const CLIENT_CERTIFICATE: &str = "client";

/// The program, and then its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandLine(Vec<String>);

fn name_of(flag: &str) -> &str {
    flag.split('=').next().unwrap_or(flag)
}

/// Returns the path of a port's certificate and key, without `.crt` or `.key`.
pub(crate) fn certificate_stem(port: Port) -> &'static str {
    match port {
        Port::Client => "/lab/server",
        Port::Peer => "/lab/peer",
    }
}

impl CommandLine {
    pub fn new(program: &str, arguments: impl IntoIterator<Item = String>) -> Self {
        Self(std::iter::once(program.to_owned()).chain(arguments).collect())
    }

    /// Returns the command line of `member`, without TLS, for a new cluster whose members are `all`.
    pub fn etcd(member: &Member, all: &[Member]) -> Self {
        let peer_url = |member: &Member| format!("http://{}:{}", member.url_host(), member.ports.peer);
        let cluster: Vec<String> = all.iter().map(|peer| format!("{}={}", peer.name, peer_url(peer))).collect();
        let flags = [
            format!("--name={}", member.name),
            format!("--data-dir={DATA_FOLDER}"),
            format!("--listen-client-urls=http://0.0.0.0:{}", member.ports.client),
            format!("--listen-peer-urls=http://0.0.0.0:{}", member.ports.peer),
            format!("--advertise-client-urls=http://{}:{}", member.url_host(), member.ports.client),
            format!("--initial-advertise-peer-urls={}", peer_url(member)),
            format!("--initial-cluster={}", cluster.join(",")),
        ];
        Self::new("etcd", flags)
    }

    pub fn words(&self) -> &[String] {
        &self.0
    }

    pub fn program(&self) -> &str {
        &self.0[0]
    }

    pub fn arguments(&self) -> &[String] {
        &self.0[1..]
    }

    /// Returns a copy of this command line, which belongs to the member `old`, with the name and host of `new`.
    pub fn for_other_member(&self, old: &Member, new: &Member) -> Self {
        let mut command = Self(self.0.iter().map(|word| word.replace(&old.host, &new.host)).collect());
        command.set(&[format!("--name={}", new.name)]);
        command
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.0.iter().rev().find_map(|flag| flag.strip_prefix(name)?.strip_prefix('='))
    }

    /// Adds the flags. Each replaces any flag with the same name.
    pub fn set(&mut self, flags: &[String]) {
        self.remove(flags);
        self.0.extend_from_slice(flags);
    }

    /// Removes the flags with these names. A missing flag is an error, because the scenario would then test nothing.
    pub fn remove_existing(&mut self, names: &[String]) -> Result<()> {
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

    pub fn serves_tls(&self, port: Port) -> bool {
        self.value(&format!("--listen-{port}-urls")).is_some_and(|urls| urls.contains("https://"))
    }

    /// Changes the scheme of a port's URLs, and its certificate flags.
    pub fn set_tls(&mut self, port: Port, tls: Tls) {
        let (prefix, url_flags) = match port {
            Port::Client => ("--", &["--listen-client-urls", "--advertise-client-urls"][..]),
            Port::Peer => {
                ("--peer-", &["--listen-peer-urls", "--initial-advertise-peer-urls", "--initial-cluster"][..])
            }
        };
        let (old, new) = if tls == Tls::None { ("https://", "http://") } else { ("http://", "https://") };
        self.0
            .iter_mut()
            .filter(|flag| url_flags.contains(&name_of(flag)))
            .for_each(|flag| *flag = flag.replace(old, new));
        let file = certificate_stem(port);
        // A `trusted-ca-file` flag makes etcd demand client certificates, so only mutual TLS sets that flag. Without
        // it, peers trust the CAs in SSL_CERT_FILE.
        let flags = [
            format!("{prefix}cert-file={file}.crt"),
            format!("{prefix}key-file={file}.key"),
            format!("{prefix}trusted-ca-file={CA_FILE}"),
            format!("{prefix}client-cert-auth=true"),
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
    fn a_flag_replaces_only_flags_with_the_same_name() {
        let mut line = plain();
        line.set(&["--initial-cluster-state=existing".into(), "--name=b".into()]);
        assert_eq!(line.value("--initial-cluster"), Some("a=http://a.svc:2380"));
        assert_eq!(line.0.iter().filter(|flag| flag.starts_with("--name=")).collect::<Vec<_>>(), ["--name=b"]);
    }

    #[test]
    fn a_flag_that_is_not_there_cannot_be_taken_away() {
        assert!(plain().remove_existing(&["--data-dir".into()]).is_ok());
        assert!(
            plain()
                .remove_existing(&["--data-dri".into()])
                .unwrap_err()
                .to_string()
                .contains("did you mean `--data-dir`?")
        );
    }

    #[test]
    fn tls_changes_one_port_and_can_be_taken_off_again() {
        let mut line = plain();
        line.set_tls(Port::Peer, Tls::Mutual);
        assert_eq!(line.value("--initial-cluster"), Some("a=https://a.svc:2380"));
        assert!(line.serves_tls(Port::Peer) && !line.serves_tls(Port::Client));
        line.set_tls(Port::Peer, Tls::Server);
        assert_eq!(
            (line.value("--peer-trusted-ca-file"), line.value("--peer-cert-file")),
            (None, Some("/lab/peer.crt"))
        );
        line.set_tls(Port::Peer, Tls::None);
        assert_eq!(line, plain());
    }
}
