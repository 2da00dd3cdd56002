//! Copies a live cluster's configuration into a scenario, a target and a kind config.
//!
//! The files contain no private key, and name no server outside the lab. They do contain the names and addresses in the
//! members' certificates, and any records that are written in the Corefile itself.

mod corefile;
mod lab_copy;
mod manifests;

use super::evidence::evidence;
use super::observations::{Observations, ObservedCluster};
use crate::images::Component;
use anyhow::{Result, bail, ensure};
use lab_copy::{LabCopy, MAX_MEMBERS};
use quorate_judge::corefile::cluster_domain;
use quorate_spec::{DOMAIN, Port, Version, secrets};
use serde_json::{Value, json};

const PORTS: [Port; 2] = [Port::Client, Port::Peer];
const SCENARIO_COMMENT: &str =
    "A copy of a live cluster's configuration. It fails if a diagnosis finds a fault. Add your own faults at the end.";
const TARGET_COMMENT: &str = "A StatefulSet for each member of a live cluster, with its flags, storage and placement.";

pub struct CaptureOptions<'a> {
    pub scenario_name: &'a str,
    /// The live cluster's version of Kubernetes.
    pub kubernetes_version: &'a str,
    /// The paths by which the scenario refers to the other two files.
    pub target_path: &'a str,
    pub kind_config_path: &'a str,
}

/// The text of each file.
pub struct Capture {
    pub scenario: String,
    pub target: String,
    /// `None` if a built-in config has enough nodes, and no zones are needed.
    pub kind_config: Option<String>,
}

impl Capture {
    pub fn new(observations: &Observations, options: &CaptureOptions) -> Result<Self> {
        let ObservedCluster::Kubernetes(cluster) = &observations.cluster else {
            bail!("only an etcd cluster on Kubernetes can be captured");
        };
        let count = cluster.members.len();
        ensure!(
            (1..=MAX_MEMBERS).contains(&count),
            "a scenario has 1 to {MAX_MEMBERS} members, but this cluster has {count}"
        );
        let evidence = evidence(observations);
        let copy = LabCopy::new(cluster, &evidence);
        ensure!(
            copy.listener(0, Port::Client).is_some(),
            "no member answers, so the ports and certificates are not known"
        );
        let tls = match PORTS.into_iter().find_map(|port| manifests::tls_listener(&copy, 0, port)) {
            None => "none",
            Some(listener) if listener.requires_client_certificate => "mutual",
            Some(_) => "server",
        };
        let kind_config = manifests::kind_config(&copy);
        Ok(Self {
            scenario: scenario(&copy, tls, kind_config.is_some(), options)?,
            target: target(&copy, tls)?,
            kind_config: kind_config.map(|config| serde_saphyr::to_string(&config)).transpose()?,
        })
    }
}

fn client_secret() -> Value {
    json!({"secret": "client", "ca": "ca.crt", "certificate": "tls.crt", "key": "tls.key"})
}

fn scenario(copy: &LabCopy, tls: &str, has_kind_config: bool, options: &CaptureOptions) -> Result<String> {
    let mut kind = json!({"kubernetes": closest_kubernetes(options.kubernetes_version)});
    if has_kind_config {
        kind["config"] = json!(options.kind_config_path);
    }
    let mut etcd = json!({"members": copy.members.len(), "tls": tls, "ready-within": "60s"});
    if let Some(version) = etcd_version(copy) {
        etcd["version"] = json!(version);
    }

    let mut certificate_steps = Vec::new();
    for index in 0..copy.members.len() {
        certificate_steps.extend(copy.certificate_step(index, Port::Client));
        certificate_steps.extend(copy.certificate_step(index, Port::Peer));
    }
    if !certificate_steps.is_empty() {
        certificate_steps.push(json!({"certificate": {"secret": client_secret()}}));
    }

    let live_corefile = copy.evidence.corefile.as_deref().map(secrets::redact_corefile);
    let mut steps = Vec::new();
    if let Some(text) = &live_corefile {
        steps.push(json!({"corefile": {"text": corefile::for_lab(text), "then": "restart"}}));
    }
    steps.push(json!({"expect": {"faultless": true, "within": "10s"}}));
    let custom_domain = live_corefile.as_deref().and_then(cluster_domain).filter(|domain| *domain != DOMAIN);

    let fields = [
        ("name", json!(options.scenario_name)),
        ("lab", json!("kind")),
        ("kind", kind),
        ("target", json!(options.target_path)),
        ("etcd", etcd),
        ("dns", custom_domain.map_or(Value::Null, |domain| json!({"domain": domain}))),
        ("before", if certificate_steps.is_empty() { Value::Null } else { json!(certificate_steps) }),
        ("steps", json!(steps)),
    ];
    yaml_file(SCENARIO_COMMENT, &fields)
}

fn target(copy: &LabCopy, tls: &str) -> Result<String> {
    let host_pattern = copy.host(0, Port::Client).replacen(&lab_copy::pod_name(0), "$(pod)", 1);
    let apply_steps = manifests::objects(copy).into_iter().map(|object| json!({"apply": object}));
    let ports = json!({"client": copy.port_number(Port::Client), "peer": copy.port_number(Port::Peer)});
    let mut members = json!({"labels": {"app": "etcd"}, "service": copy.service, "host": host_pattern, "ports": ports});
    if tls != "none" {
        let tls_ports = PORTS.into_iter().filter(|port| manifests::tls_listener(copy, 0, *port).is_some());
        members["tls-ports"] = tls_ports.map(|port| port.to_string()).collect();
    }
    let client_service =
        copy.client_service().map(|(service, host)| json!({"name": service.name, "port": service.port, "host": host}));
    let fields = [
        ("name", json!("captured")),
        ("tls", json!({tls: {}})),
        ("members", members),
        ("client-service", client_service.unwrap_or_default()),
        ("client", if tls == "none" { Value::Null } else { client_secret() }),
        ("create", apply_steps.collect()),
    ];
    yaml_file(TARGET_COMMENT, &fields)
}

/// Returns the version that a member reported, or else the version in the tag of the first member's image.
fn etcd_version(copy: &LabCopy) -> Option<String> {
    if let Some(status) = copy.members.iter().find_map(|member| member.live.status.as_ref()) {
        return Some(status.version.clone());
    }
    let (_, tag) = copy.members[0].pod.settings.image.as_ref()?.rsplit_once(':')?;
    // A tag such as `3.5.16-0` ends with the revision of the image.
    let version = Version::parse(tag.split('-').next()?)?;
    version.patch.is_some().then(|| version.to_string())
}

/// Returns the Kubernetes release in Quorate's image catalogue that has the same minor version as `version`. If there
/// is none, returns `version`.
fn closest_kubernetes(version: &str) -> &str {
    let minor_release = |text: &str| Version::parse(text).map(|version| version.minor_release());
    let mut known_versions = Component::Node.versions().into_iter();
    known_versions.rfind(|known| minor_release(known) == minor_release(version)).unwrap_or(version)
}

/// Returns a YAML file with the fields that are not null. Each field is serialized separately, because a map would sort
/// the keys.
fn yaml_file(comment: &str, fields: &[(&str, Value)]) -> Result<String> {
    let mut text = format!("# {comment}\n");
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        text += &serde_saphyr::to_string(&json!({*key: value}))?;
    }
    Ok(text)
}
