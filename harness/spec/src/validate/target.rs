//! The rules for a target file.

use super::formats::{check_name, check_release};
use crate::model::{Releases, Requirement, Target, Tls};
use crate::problem::{Problems, suggest};
use crate::value::Version;
use crate::yaml::{Entry, Node};

/// `root` is the target's YAML. `requirement_ids` are the IDs of all built-in requirements.
pub(crate) fn check_target(target: &Target, root: &Node, requirement_ids: &[&str], problems: &mut Problems) {
    if target.members.labels.is_empty() {
        problems.add(root.line_of("members.labels"), "`labels` is empty, so every pod would be a member; add one");
    }
    check_tls(target, root, problems);
    check_versions(target, root, problems);
    check_previous(target, root, problems);
    check_object_store(target, root, problems);
    check_configurations(target, root, problems);
    if target.members.ports.client == target.members.ports.peer {
        problems.add(root.line_of("members.ports"), "the client port and the peer port are the same; change one");
    }
    // A target with `claims` or `requirements` is meant for `quorate qualify`, which uses the target's name in a path.
    if !target.claims.is_empty() || !target.requirements.is_empty() {
        check_name(&target.name, root.line_of("name"), problems);
    }
    check_claims(target, root, requirement_ids, problems);
    check_requirements(target, root, requirement_ids, problems);
}

fn check_tls(target: &Target, root: &Node, problems: &mut Problems) {
    let has_client_certificate =
        target.client.as_ref().is_some_and(|client| client.certificate.is_some() && client.key.is_some());
    if target.supports(Tls::Mutual) && !has_client_certificate {
        problems.add(root.line_of("client"), "mutual TLS needs `client`, with `secret`, `ca`, `certificate` and `key`");
    } else if target.supports(Tls::Server) && target.client.is_none() {
        problems.add(root.line_of("tls"), "server TLS needs `client`, with `secret` and `ca`");
    }
    if target.members.tls_ports.is_empty() {
        problems.add(root.line_of("members.tls-ports"), "`tls-ports` is empty; for no TLS, use the TLS mode `none`");
    }
    if target.certificates.as_ref().is_some_and(|certificates| certificates.secrets.is_empty()) {
        problems.add(root.line_of("certificates"), "`secrets` is empty, so no certificate would be replaced; add one");
    }
}

fn check_object_store(target: &Target, root: &Node, problems: &mut Problems) {
    for key in ["install", "create"] {
        if !target.object_store && root.get(key).is_some_and(|steps| steps.inline().contains("$(s3.")) {
            problems.add(root.line_of(key), format!("`{key}` uses the S3 store; add `object-store: true`"));
        }
    }
}

fn check_versions(target: &Target, root: &Node, problems: &mut Problems) {
    for bound in target.kubernetes.min.iter().chain(&target.kubernetes.max) {
        if Releases::parse_minor(bound).is_none() {
            let message = format!("`{bound}` is not a release of Kubernetes; write it like `1.32`");
            problems.add(root.line_of("kubernetes"), message);
        }
    }
    check_release(target.etcd.version.as_ref(), root.line_of("etcd.version"), problems);
    if target.etcd.bundled && (target.etcd.version.is_none() || target.etcd.image.is_some()) {
        problems
            .add(root.line_of("etcd.bundled"), "`bundled` needs the `version` that the target brings, and no `image`");
    }
    if let Some(upgrade) = &target.upgrade {
        let line = root.line_of("upgrade");
        check_release(Some(&upgrade.from), line, problems);
        check_release(Some(&upgrade.to), line, problems);
        if Version::strip_v(&upgrade.from) == Version::strip_v(&upgrade.to) {
            problems.add(line, format!("`upgrade` goes from {} to itself; name two releases", upgrade.from));
        }
    }
}

fn check_previous(target: &Target, root: &Node, problems: &mut Problems) {
    let Some(previous) = &target.previous else { return };
    let line = root.line_of("previous");
    if previous.iter().all(|(key, value)| target.parameters.get(key) == Some(value)) {
        problems.add(line, "`previous` changes no parameter, so it is the same as the current release");
    }
    check_parameters_exist(root, root.entries_at("previous"), problems);
}

fn check_configurations(target: &Target, root: &Node, problems: &mut Problems) {
    for entry in root.entries_at("configurations") {
        check_configuration(root, &entry.value, problems);
    }
    for (name, configuration) in &target.configurations {
        let line = root.line_of(&format!("configurations.{name}"));
        check_name(name, line, problems);
        if let Some(auth) = configuration.auth.filter(|auth| !target.supports_auth(*auth)) {
            problems.add(line, format!("the target does not support `auth: {auth}`; see its `login`"));
        }
    }
}

/// Reports a parameter or a TLS mode that the target does not have. Takes YAML, so that a configuration can be checked
/// before its target is decoded.
pub(crate) fn check_configuration(root: &Node, configuration: &Node, problems: &mut Problems) {
    check_parameters_exist(root, configuration.entries_at("parameters"), problems);
    let modes: Vec<&str> = match root.get("tls").filter(|modes| !modes.is_null()) {
        Some(modes) => {
            modes.entries().iter().filter(|mode| !mode.value.is_null()).map(|mode| mode.key.as_str()).collect()
        }
        None => vec!["none"],
    };
    let chosen = configuration.get("tls").filter(|mode| !mode.is_null()).and_then(Node::text);
    if let Some(mode) = chosen.filter(|mode| !modes.contains(mode)) {
        let message = format!("the target does not support `tls: {mode}`; {}", suggest(mode, modes));
        problems.add(configuration.line_of("tls"), message);
    }
}

fn check_parameters_exist(root: &Node, given: &[Entry], problems: &mut Problems) {
    let declared = root.entries_at("parameters").iter().chain(root.entries_at("required"));
    let known: Vec<&str> = declared.map(|entry| entry.key.as_str()).collect();
    for Entry { key, line, .. } in given.iter().filter(|entry| !known.contains(&entry.key.as_str())) {
        problems.add(*line, format!("the target has no parameter `{key}`; {}", suggest(key, &known)));
    }
}

fn check_claims(target: &Target, root: &Node, requirement_ids: &[&str], problems: &mut Problems) {
    let mut profiles: Vec<&str> = requirement_ids.iter().map(|id| Requirement::profile_of(id)).collect();
    profiles.dedup();
    let claimable = [&profiles, requirement_ids].concat();
    for claim in target.claims.iter().filter(|claim| !claimable.contains(&claim.as_str())) {
        let advice = suggest(claim, &claimable);
        let message = format!("`claims` has `{claim}`, which is neither a profile nor a requirement; {advice}");
        problems.add(root.line_of("claims"), message);
    }
}

fn check_requirements(target: &Target, root: &Node, requirement_ids: &[&str], problems: &mut Problems) {
    for (id, settings) in &target.requirements {
        let line = root.line_of(&format!("requirements.{id}"));
        if !requirement_ids.contains(&id.as_str()) {
            problems.add(line, format!("unknown requirement `{id}`; {}", suggest(id, requirement_ids)));
        }
        if let Some(link) = settings.known_failure.as_ref().map(|failure| &failure.link)
            && !link.starts_with("https://")
            && !link.starts_with("http://")
        {
            problems.add(line, format!("`link` is `{link}`; give the URL of the bug report"));
        }
    }
}
