//! A cluster's shape as a scenario, a target and a kind config. It has no key, and names no server outside a lab.
//! Certificates' names and addresses, and a Corefile's inline records, are copied.

mod seal;
mod shape;

use super::Site;
use crate::images::Component;
use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use quorate_judge::corefile::cluster_domain;
use quorate_spec::DOMAIN;
use seal::seal;
use serde_json::{Value, json};
use shape::Shape;

/// Each is a file's text.
pub struct Capture {
    pub scenario: String,
    pub target: String,
    /// `None` where a built-in config will do.
    pub kind_config: Option<String>,
}

/// One key after another, as a map would sort them.
fn yaml(comment: &str, fields: &[(&str, Value)]) -> Result<String> {
    let fields = fields
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| serde_saphyr::to_string(&json!({*key: value})));
    Ok(format!("# {comment}\n{}", fields.collect::<Result<String, _>>()?))
}

impl Site {
    /// The scenario is named `name`, and names the others by these paths.
    pub fn capture(&self, name: &str, kubernetes: &str, (target, kind_config): (&str, &str)) -> Result<Capture> {
        let members: Vec<_> = self.pods.iter().zip(&self.evidence.live.members).collect();
        ensure!((1..=7).contains(&members.len()), "a scenario has 1 to 7 members, and there are {}", members.len());
        let (service, namespace) =
            (self.pods[0].subdomain().map_or("etcd", String::as_str), self.pods[0].pod.namespace().unwrap_or_default());
        let shape = Shape { site: self, members, service, namespace };
        let client =
            shape.listener(0, "client").context("no member answers, so its ports and certificates are not known")?;
        let tls = match (&client.certificate, client.requires_client_certificate) {
            (None, _) => "none",
            (_, false) => "server",
            (_, true) => "mutual",
        };
        let tag = self.pods[0]
            .container
            .image
            .as_deref()
            .and_then(|image| image.rsplit_once(':'))
            .map(|(_, tag)| tag.trim_start_matches('v'));
        let tag = tag
            .and_then(|tag| tag.split('-').next())
            .filter(|tag| tag.split('.').filter(|part| part.parse::<u32>().is_ok()).count() == 3);
        let version =
            self.evidence.live.members.iter().find_map(|seat| Some(seat.status.as_ref()?.version.as_str())).or(tag);
        let minor = kubernetes.rsplit_once('.').map_or(String::new(), |(minor, _)| format!("{minor}."));
        let kubernetes =
            Component::Node.versions().into_iter().rfind(|known| known.starts_with(&minor)).unwrap_or(kubernetes);

        let secret = json!({"secret": "client", "ca": "ca.crt", "certificate": "tls.crt", "key": "tls.key"});
        let mut before: Vec<Value> = (0..shape.members.len())
            .flat_map(|index| ["client", "peer"].map(|side| shape.certificate(index, side)))
            .flatten()
            .collect();
        before.extend((!before.is_empty()).then(|| json!({"certificate": {"secret": secret}})));
        let corefile =
            self.evidence.corefile.iter().map(|text| json!({"corefile": {"text": seal(text), "then": "restart"}}));
        let steps: Vec<Value> = corefile.chain([json!({"expect": {"faultless": true, "within": "10s"}})]).collect();
        let (config, domain) = (
            shape.kind_config(),
            self.evidence.corefile.as_deref().and_then(cluster_domain).filter(|domain| *domain != DOMAIN),
        );
        let mut kind = json!({"kubernetes": kubernetes});
        config.iter().for_each(|_| kind["config"] = json!(kind_config));
        let mut etcd = json!({"members": shape.members.len(), "tls": tls, "ready-within": "60s"});
        version.iter().for_each(|version| etcd["version"] = json!(version));
        let scenario = [
            ("name", json!(name)),
            ("lab", json!("kind")),
            ("kind", kind),
            ("target", json!(target)),
            ("etcd", etcd),
            ("dns", json!(domain.map(|domain| json!({"domain": domain})))),
            ("before", json!((!before.is_empty()).then_some(before))),
            ("steps", json!(steps)),
        ];
        let host = shape.host(0, "client").0.replacen("member-a-0", "$(pod)", 1);
        let target = [
            ("name", json!("captured")),
            ("tls", json!({tls: {}})),
            ("members", json!({"labels": {"app": "etcd"}, "service": service, "host": host})),
            ("client", json!((tls != "none").then_some(secret))),
            ("create", shape.objects().into_iter().map(|object| json!({"apply": object})).collect()),
        ];
        Ok(Capture {
            scenario: yaml(
                "The shape of a live cluster. It fails while a diagnosis finds a fault; add your own faults at the end.",
                &scenario,
            )?,
            target: yaml(
                "A StatefulSet for each member of a live cluster, with its flags, storage and place.",
                &target,
            )?,
            kind_config: config.map(|config| serde_saphyr::to_string(&config)).transpose()?,
        })
    }
}
