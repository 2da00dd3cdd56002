//! The rules of a target file.

use super::{name, release};
use crate::model::{Target, Tls, minor};
use crate::problem::{Problems, suggest};
use crate::yaml::Node;

/// `ids` are those of the requirements.
pub(crate) fn target(target: &Target, root: &Node, ids: &[&str], problems: &mut Problems) {
    if target.members.labels.is_empty() {
        problems.add(root.line_of("members.labels"), "`labels` is empty, so every pod would be a member; add one");
    }
    let has_identity =
        target.client.as_ref().is_some_and(|client| client.certificate.is_some() && client.key.is_some());
    if target.supports(Tls::Mutual) && !has_identity {
        problems.add(root.line_of("client"), "mutual TLS needs `client`, with `secret`, `ca`, `certificate` and `key`");
    } else if target.supports(Tls::Server) && target.client.is_none() {
        problems.add(root.line_of("tls"), "server TLS needs `client`, with `secret` and `ca`");
    }
    if target.certificates.as_ref().is_some_and(|certificates| certificates.secrets.is_empty()) {
        problems.add(root.line_of("certificates"), "`secrets` is empty, so no certificate would be replaced; add one");
    }
    versions(target, root, problems);
    previous(target, root, problems);
    claims(target, root, ids, problems);
}

fn versions(target: &Target, root: &Node, problems: &mut Problems) {
    for end in [&target.kubernetes.min, &target.kubernetes.max].into_iter().flatten().filter(|end| minor(end).is_none())
    {
        problems
            .add(root.line_of("kubernetes"), format!("`{end}` is not a release of Kubernetes; write it like `1.32`"));
    }
    release(target.etcd.version.as_ref(), root.line_of("etcd.version"), problems);
    if let Some(upgrade) = &target.upgrade {
        let line = root.line_of("upgrade");
        [&upgrade.from, &upgrade.to].into_iter().for_each(|end| release(Some(end), line, problems));
        if upgrade.from.trim_start_matches('v') == upgrade.to.trim_start_matches('v') {
            problems.add(line, format!("`upgrade` goes from {} to itself; name two releases", upgrade.from));
        }
    }
}

fn previous(target: &Target, root: &Node, problems: &mut Problems) {
    let Some(previous) = &target.previous else { return };
    let known = || target.parameters.keys().chain(target.required.keys());
    if previous.iter().all(|(key, value)| target.parameters.get(key) == Some(value)) {
        problems.add(root.line_of("previous"), "`previous` changes no parameter, so it is the same release");
    }
    for key in previous.keys().filter(|key| !known().any(|known| known == *key)) {
        problems
            .add(root.line_of("previous"), format!("the target has no parameter `{key}`; {}", suggest(key, known())));
    }
}

fn claims(target: &Target, root: &Node, ids: &[&str], problems: &mut Problems) {
    if !target.claims.is_empty() || !target.requirements.is_empty() {
        name(&target.name, root.line_of("name"), problems);
    }
    let mut claimable: Vec<&str> = ids.iter().map(|id| crate::model::profile(id)).collect();
    claimable.dedup();
    claimable.extend(ids);
    for claim in target.claims.iter().filter(|claim| !claimable.contains(&claim.as_str())) {
        let advice = suggest(claim, &claimable);
        problems.add(
            root.line_of("claims"),
            format!("`claims` has `{claim}`, which is no profile or requirement; {advice}"),
        );
    }
    for (id, terms) in &target.requirements {
        let line = root.line_of(&format!("requirements.{id}"));
        if !ids.contains(&id.as_str()) {
            problems.add(line, format!("unknown requirement `{id}`; {}", suggest(id, ids)));
        }
        let links = terms.known_failure.iter().map(|known| &known.link);
        for link in links.filter(|link| !link.starts_with("https://") && !link.starts_with("http://")) {
            problems.add(line, format!("`link` is `{link}`; give the URL of the report"));
        }
    }
}
