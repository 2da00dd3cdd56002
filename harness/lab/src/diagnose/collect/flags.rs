//! Reads etcd's flags from a container's command line, start script and environment variables.

use crate::diagnose::observations::Url;
use k8s_openapi::api::core::v1::{Container, EnvVar, Pod};
use kube::ResourceExt;
use quorate_spec::Port;
use std::collections::BTreeMap;

/// A flag whose name contains one of these strings tunes etcd. Other flags may hold addresses, identities or secrets.
const TUNING_FLAGS: [&str; 13] = [
    "heartbeat-interval",
    "election-timeout",
    "snapshot-count",
    "quota-backend-bytes",
    "auto-compaction",
    "max-",
    "pre-vote",
    "corrupt-check",
    "backend-batch",
    "grpc-keepalive",
    "strict-reconfig-check",
    "skip-client-san-verification",
    "tls-min-version",
];

pub(super) struct Flags {
    /// The key is the flag's name without its leading dashes. The variable `ETCD_DATA_DIR` is stored as `data-dir`.
    values: BTreeMap<String, String>,
    /// Whether a script, a configuration file or `envFrom` may set further flags.
    pub may_be_incomplete: bool,
}

struct Variable {
    name: String,
    value: String,
}

impl Flags {
    pub fn read(pod: &Pod, container: &Container) -> Self {
        let variables = environment(pod, container);
        let mut values = BTreeMap::new();
        for Variable { name, value } in &variables {
            if let Some(flag) = name.strip_prefix("ETCD_") {
                values.insert(flag.to_lowercase().replace('_', "-"), value.clone());
            }
        }

        // Once its quotes and line continuations are removed, a start script can be read like a plain command line.
        let command_line = command_words(container).collect::<Vec<_>>().join(" ");
        let command_line = expand(&command_line, &variables).replace(['"', '\'', '\\'], "");
        let mut words = command_line.split_whitespace().peekable();
        let starts_etcd_directly = words.peek().is_none_or(|first| is_named_etcd(first) || first.starts_with('-'));
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                continue;
            }
            let flag = word.trim_start_matches('-');
            let (name, value) = match flag.split_once('=') {
                Some(name_and_value) => name_and_value,
                None => (flag, words.next_if(|next| !next.starts_with('-')).unwrap_or("true")),
            };
            values.insert(name.to_owned(), value.to_owned());
        }
        let may_be_incomplete =
            !starts_etcd_directly || container.env_from.is_some() || values.contains_key("config-file");
        Self { values, may_be_incomplete }
    }

    pub fn get(&self, flag: &str) -> Option<&str> {
        self.values.get(flag).map(String::as_str)
    }

    pub fn is_set(&self, flag: &str) -> bool {
        self.values.contains_key(flag)
    }

    pub fn is_on(&self, flag: &str) -> bool {
        self.get(flag).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    pub fn urls(&self, flag: &str) -> Vec<Url> {
        self.get(flag).unwrap_or_default().split(',').filter_map(Url::parse).collect()
    }

    /// Returns the port number on which other pods reach the member, if a listen URL shows it.
    pub fn listen_port(&self, port: Port) -> Option<u16> {
        let urls = self.listen_urls(port);
        urls.iter().find(|url| !is_loopback(url)).or(urls.first()).map(|url| url.port)
    }

    /// Returns true if the port of [`Self::listen_port`] is known to be open on the pod's loopback address.
    pub fn listens_on_loopback(&self, port: Port) -> bool {
        let urls = self.listen_urls(port);
        if urls.is_empty() {
            // etcd listens on localhost by default.
            return !self.may_be_incomplete;
        }
        let number = self.listen_port(port);
        let includes_loopback = |url: &Url| is_loopback(url) || ["0.0.0.0", "::"].contains(&url.host.as_str());
        urls.iter().any(|url| Some(url.port) == number && includes_loopback(url))
    }

    /// Returns the flags that tune etcd, if their values are plain numbers or words.
    pub fn tuning(&self) -> BTreeMap<String, String> {
        let is_tuning = |flag: &str| TUNING_FLAGS.iter().any(|part| flag.contains(part));
        let is_plain = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
        let mut tuning = self.values.clone();
        tuning.retain(|flag, value| is_tuning(flag) && is_plain(value));
        tuning
    }

    fn listen_urls(&self, port: Port) -> Vec<Url> {
        self.urls(&format!("listen-{port}-urls"))
    }
}

fn is_loopback(url: &Url) -> bool {
    ["localhost", "127.0.0.1", "::1"].contains(&url.host.as_str())
}

/// Returns true for a program such as `/usr/local/bin/etcd`, and for an image such as `registry.k8s.io/etcd:3.5.16`.
pub(super) fn is_named_etcd(path_or_image: &str) -> bool {
    let last_part = path_or_image.rsplit('/').next().unwrap_or_default();
    last_part.split([':', '@']).next() == Some("etcd")
}

/// Returns the container's `command`, followed by its `args`.
pub(super) fn command_words(container: &Container) -> impl Iterator<Item = &str> {
    container.command.iter().chain(&container.args).flatten().map(String::as_str)
}

pub(super) fn hostname(pod: &Pod) -> String {
    pod.spec.as_ref().and_then(|spec| spec.hostname.clone()).unwrap_or_else(|| pod.name_any())
}

/// Returns the environment variables whose values the pod object shows. A value may refer to earlier variables.
fn environment(pod: &Pod, container: &Container) -> Vec<Variable> {
    let mut variables = vec![Variable { name: "HOSTNAME".to_owned(), value: hostname(pod) }];
    for variable in container.env.iter().flatten() {
        if let Some(value) = value_of(variable, pod) {
            let value = expand(&value, &variables);
            variables.push(Variable { name: variable.name.clone(), value });
        }
    }
    variables
}

fn value_of(variable: &EnvVar, pod: &Pod) -> Option<String> {
    let Some(source) = &variable.value_from else { return variable.value.clone() };
    match source.field_ref.as_ref()?.field_path.as_str() {
        "metadata.name" => pod.metadata.name.clone(),
        "metadata.namespace" => pod.namespace(),
        "status.podIP" => pod.status.as_ref()?.pod_ip.clone(),
        _ => None,
    }
}

/// Expands Kubernetes' `$(NAME)` and the shell's `${NAME}`.
fn expand(text: &str, variables: &[Variable]) -> String {
    let mut text = text.to_owned();
    for Variable { name, value } in variables {
        text = text.replace(&format!("$({name})"), value).replace(&format!("${{{name}}}"), value);
    }
    text
}
