//! etcd's client URLs and peer URLs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Url {
    /// Whether the scheme is `https`.
    pub tls: bool,
    pub host: String,
    pub port: u16,
}

impl Url {
    /// Parses `[SCHEME://][NAME:PASSWORD@]HOST:PORT`, and drops the name and password. Unlike a strict parser, this
    /// accepts a host that still contains shell variables, as a host in a pod's start script may.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, authority) = text.split_once("://").unwrap_or(("http", text));
        let host_and_port = authority.rsplit_once('@').map_or(authority, |(_login, rest)| rest);
        let (host, port) = host_and_port.trim_end_matches('/').rsplit_once(':')?;
        let host = host.trim_matches(['[', ']']);
        if host.is_empty() || !["http", "https"].contains(&scheme) {
            return None;
        }
        Some(Self { tls: scheme == "https", host: host.to_owned(), port: port.parse().ok()? })
    }

    /// Returns `text` without the `NAME:PASSWORD@` before its host.
    pub fn without_login(text: &str) -> String {
        let Some((before_host, host_and_port)) = text.rsplit_once('@') else { return text.to_owned() };
        match before_host.split_once("://") {
            Some((scheme, _login)) => format!("{scheme}://{host_and_port}"),
            None => host_and_port.to_owned(),
        }
    }

    /// Returns the URLs among `texts` that can be parsed.
    pub fn parse_all(texts: &[String]) -> Vec<Self> {
        texts.iter().filter_map(|text| Self::parse(text)).collect()
    }

    /// Returns `HOST:PORT`, with an IPv6 address in brackets.
    pub fn host_and_port(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}
