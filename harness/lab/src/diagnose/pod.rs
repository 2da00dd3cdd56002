//! A pod that runs etcd, and the settings that can be read from it.

use super::Url;
use crate::kubernetes::pods;
use k8s_openapi::api::core::v1::{Container, EnvVar, Pod, Volume};
use kube::ResourceExt;
use quorate_spec::Members;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub(super) struct EtcdPod {
    pub pod: Pod,
    pub container: Container,
    /// By the flag's name, whether it is given as that or as a variable.
    pub settings: BTreeMap<String, String>,
    /// Whether a script or a file may hold further settings.
    pub opaque: bool,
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

fn is_etcd(path: &str) -> bool {
    path.rsplit('/').next().and_then(|last| last.split([':', '@']).next()) == Some("etcd")
}

impl EtcdPod {
    /// By the target's `members`, or else by a container that has the look of a server.
    pub fn of(pod: &Pod, members: Option<&Members>) -> Option<Self> {
        let mut all = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| Self::read(pod, container));
        match members {
            Some(members) if pods::is_member(pod, members, &pod.namespace()?) => {
                all.find(|one| one.container.name == members.container())
            }
            None if !pods::is_owned_by(pod, "Job") => all.find(Self::is_server),
            _ => None,
        }
    }

    fn read(pod: &Pod, container: &Container) -> Self {
        let mut variables = vec![("HOSTNAME".to_owned(), hostname(pod))];
        let expand = |text: &str, variables: &[(String, String)]| {
            let fill = |text: String, (name, value): &(String, String)| {
                text.replace(&format!("$({name})"), value).replace(&format!("${{{name}}}"), value)
            };
            variables.iter().fold(text.to_owned(), fill)
        };
        for variable in container.env.iter().flatten() {
            let value = value_of(variable, pod).map(|value| expand(&value, &variables));
            variables.extend(value.map(|value| (variable.name.clone(), value)));
        }
        let as_flag = |(name, value): &(String, String)| {
            Some((name.strip_prefix("ETCD_")?.to_lowercase().replace('_', "-"), value.clone()))
        };
        let mut settings: BTreeMap<String, String> = variables.iter().filter_map(as_flag).collect();

        let line = expand(
            &container.command.iter().chain(&container.args).flatten().cloned().collect::<Vec<_>>().join(" "),
            &variables,
        );
        let line = line.replace(['"', '\'', '\\'], "");
        let mut words = line.split_whitespace().peekable();
        let is_direct = words.peek().is_none_or(|first| is_etcd(first) || first.starts_with('-'));
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix('-').map(|flag| flag.trim_start_matches('-')) else { continue };
            let (name, value) = flag
                .split_once('=')
                .unwrap_or_else(|| (flag, words.next_if(|next| !next.starts_with('-')).unwrap_or("true")));
            settings.insert(name.to_owned(), value.to_owned());
        }
        let opaque = !is_direct || container.env_from.is_some() || settings.contains_key("config-file");
        Self { pod: pod.clone(), container: container.clone(), settings, opaque }
    }

    fn is_server(&self) -> bool {
        let first = self.container.command.iter().chain(&self.container.args).flatten().next();
        let has_etcds_image = self.container.image.as_deref().is_some_and(is_etcd);
        let has_port = self
            .container
            .ports
            .iter()
            .flatten()
            .any(|port| port.container_port == i32::from(crate::record::Ports::DEFAULT.peer));
        let is_proxy = self
            .container
            .command
            .iter()
            .chain(&self.container.args)
            .flatten()
            .any(|word| word == "grpc-proxy" || word == "gateway");
        !is_proxy
            && (["listen-client-urls", "advertise-client-urls", "initial-cluster"]
                .iter()
                .any(|name| self.settings.contains_key(*name))
                || first.map_or(has_etcds_image, |first| is_etcd(first) || (has_etcds_image && first.starts_with('-')))
                || (has_port && self.container.name.contains("etcd")))
    }

    pub fn name(&self) -> String {
        self.pod.name_any()
    }

    pub fn hostname(&self) -> String {
        hostname(&self.pod)
    }

    pub fn subdomain(&self) -> Option<&String> {
        self.pod.spec.as_ref()?.subdomain.as_ref()
    }

    /// What its fellows have in common with it.
    pub fn group(&self) -> String {
        let owner = self.pod.owner_references().first().filter(|owner| owner.kind != "Node").map(|owner| &owner.name);
        let label = |key: &str| self.pod.labels().get(key);
        self.subdomain()
            .or(label("etcd_cluster"))
            .or(label("component"))
            .or(owner)
            .cloned()
            .unwrap_or_else(|| self.name())
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()
    }

    pub fn is_on(&self, flag: &str) -> bool {
        self.settings.get(flag).is_some_and(|value| ["true", "1"].contains(&&*value.to_lowercase()))
    }

    pub fn urls(&self, flag: &str) -> Vec<Url> {
        self.settings.get(flag).into_iter().flat_map(|list| list.split(',')).filter_map(Url::parse).collect()
    }

    /// The port that others reach, and whether it is open on loopback too. `side` is `client` or `peer`.
    pub fn port(&self, side: &str, usual: u16) -> (u16, bool) {
        let urls = self.urls(&format!("listen-{side}-urls"));
        let is_local = |url: &&Url| ["localhost", "127.0.0.1", "::1"].contains(&&*url.host);
        let port = urls.iter().find(|url| !is_local(url)).or(urls.first()).map_or(usual, |url| url.port);
        let on_loopback =
            urls.iter().any(|url| url.port == port && (is_local(&url) || ["0.0.0.0", "::"].contains(&&*url.host)));
        (port, on_loopback || (urls.is_empty() && !self.opaque))
    }

    /// The volume that a path is on, and the path in it.
    fn volume_of(&self, path: &str) -> Option<(&Volume, PathBuf)> {
        let path = Path::new(self.container.working_dir.as_deref().unwrap_or("/")).join(path);
        let mounts = self.container.volume_mounts.iter().flatten().filter(|mount| path.starts_with(&mount.mount_path));
        let mount = mounts.max_by_key(|mount| mount.mount_path.len())?;
        let volume = self.pod.spec.as_ref()?.volumes.iter().flatten().find(|volume| volume.name == mount.name)?;
        let inner = Path::new(mount.sub_path.as_deref().unwrap_or_default())
            .iter()
            .chain(path.strip_prefix(&mount.mount_path).ok()?);
        Some((volume, inner.collect()))
    }

    /// The Secrets, each with a key, that the file which a flag names may come from.
    pub fn secrets_of(&self, flag: &str) -> Vec<(String, String)> {
        let Some((volume, file)) = self.settings.get(flag).and_then(|path| self.volume_of(path)) else {
            return Vec::new();
        };
        let whole = volume.secret.iter().filter_map(|source| Some((source.secret_name.clone()?, &source.items)));
        let projected =
            volume.projected.iter().flat_map(|all| all.sources.iter().flatten()).flat_map(|source| &source.secret);
        let sources = whole.chain(projected.map(|source| (source.name.clone(), &source.items)));
        let key = |items: &Option<Vec<k8s_openapi::api::core::v1::KeyToPath>>| match items {
            Some(items) => items.iter().find(|item| Path::new(&item.path) == file).map(|item| item.key.clone()),
            None => file.to_str().map(str::to_owned),
        };
        sources.filter_map(|(name, items)| Some((name, key(items)?))).collect()
    }

    /// What its data is on if that goes with the pod, or `Err` if that cannot be told.
    pub fn fleeting(&self) -> Result<Option<&'static str>, ()> {
        let lasts = |volume: &Volume| {
            let plain = volume.secret.is_some()
                || volume.config_map.is_some()
                || volume.projected.is_some()
                || volume.downward_api.is_some();
            !plain && volume.empty_dir.is_none() && volume.ephemeral.is_none()
        };
        let folder = self.settings.get("data-dir").map(String::as_str).or((!self.opaque).then_some("default.etcd"));
        match folder.filter(|folder| !folder.starts_with('$')).map(|folder| self.volume_of(folder)) {
            Some(Some((volume, _))) => Ok((!lasts(volume)).then_some(if volume.empty_dir.is_some() {
                "emptyDir"
            } else {
                "an ephemeral volume"
            })),
            Some(None) => Ok(Some("the container's own files")),
            None if self.pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).any(lasts) => Err(()),
            None => Ok(Some("no lasting volume")),
        }
    }

    pub fn probe_needs_quorum(&self) -> Option<bool> {
        let probe = serde_json::to_string(self.container.readiness_probe.as_ref()?).ok()?;
        Some(
            ["/health", "/readyz", "endpoint", " get "].iter().any(|word| probe.contains(word))
                && !probe.contains("serializable=true")
                && !probe.contains("status"),
        )
    }
}

fn hostname(pod: &Pod) -> String {
    pod.spec.as_ref().and_then(|spec| spec.hostname.clone()).unwrap_or_else(|| pod.name_any())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn etcd(container: Value) -> Option<EtcdPod> {
        let volumes = json!([{"name": "data", "emptyDir": {}}, {"name": "tls", "secret": {"secretName": "s", "items": [{"key": "k", "path": "a/b.crt"}]}}]);
        let pod = json!({"metadata": {"name": "db-0"}, "spec": {"containers": [container], "volumes": volumes}});
        EtcdPod::of(&serde_json::from_value(pod).unwrap(), None)
    }

    #[test]
    fn settings_come_from_flags_variables_and_scripts() {
        let script = "exec etcd --listen-client-urls http://127.0.0.1:1,\"https://${HOSTNAME}:4001\" \\\n --cert-file=/tls/a/b.crt -peer-auto-tls";
        let found = etcd(json!({
            "name": "x", "command": ["sh", "-c", script],
            "env": [{"name": "ROOT", "value": "/var"}, {"name": "ETCD_DATA_DIR", "value": "$(ROOT)/etcd"}],
            "volumeMounts": [{"name": "data", "mountPath": "/var"}, {"name": "tls", "mountPath": "/tls"}],
        }))
        .unwrap();
        assert_eq!(found.urls("listen-client-urls")[1].host, "db-0");
        assert_eq!((found.port("client", 2379), found.port("peer", 2380)), ((4001, false), (2380, false)));
        assert_eq!(found.secrets_of("cert-file"), [("s".to_owned(), "k".to_owned())]);
        assert!(found.is_on("peer-auto-tls") && found.fleeting() == Ok(Some("emptyDir")));
    }

    #[test]
    fn a_client_in_etcds_image_is_no_member() {
        let with =
            |command: Value| etcd(json!({"name": "x", "image": "example.test/etcd:v3", "command": command})).is_some();
        assert!(with(json!(null)) && with(json!(["/bin/etcd"])));
        assert!(
            !with(json!(["etcdctl", "watch", "a"]))
                && !with(json!(["sleep", "9"]))
                && !with(json!(["etcd", "grpc-proxy"]))
        );
    }
}
