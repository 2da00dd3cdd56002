//! The defaults and values that a scenario takes from its target.

use super::{Loader, target};
use crate::model::{Releases, TargetFile};
use crate::problem::Problems;
use crate::yaml::{Node, Values, assign};

/// The value of `$(upgrade.from)` and `$(upgrade.to)` if the target has no `upgrade`. A scenario that upgrades is then
/// skipped, but it must still load.
const PLACEHOLDER_RELEASE: &str = "0.0.0";

/// Defines the values that depend on the target, and sets the keys that `scenario` leaves to the target.
pub(super) fn apply(loader: &Loader, file: &TargetFile, scenario: &mut Node, values: &mut Values, problems: &Problems) {
    // Problems are discarded here, because they are reported when the whole target is read.
    let discarded =
        &mut Problems { file: "", found: &mut Vec::new(), expanded_bytes: &problems.expanded_bytes.clone() };
    let Some(target) = target::substituted_yaml(loader, file, discarded) else { return };

    for path in ["upgrade.from", "upgrade.to"] {
        values.set(path, target.text_at(path).unwrap_or(PLACEHOLDER_RELEASE));
    }
    let requirement_id = scenario.text_at("requirement.id");
    if let Some(deadline) = requirement_id.and_then(|id| deadline_for(&target, id)) {
        values.set("deadline", deadline);
    }

    let is_requirement = requirement_id.is_some();
    let defaults = [
        ("kind.kubernetes", newest_supported_kubernetes(&target, &loader.names.kubernetes)),
        ("etcd.version", target.text_at("etcd.version")),
        ("etcd.image", target.text_at("etcd.image")),
        ("etcd.auth", always_has_login(&target).then_some("password")),
        ("etcd.ready-within", deadline_for(&target, "core/bootstrap")),
        ("etcd.tls", if is_requirement { strictest_tls_mode(&target) } else { None }),
    ];
    for (path, default) in defaults {
        if let Some(default) = default
            && scenario.at(path).is_none()
        {
            assign(scenario, path, Node::plain(default), discarded);
        }
    }
}

/// Returns the deadline that the target sets for a requirement, if it sets one.
fn deadline_for<'a>(target: &'a Node, requirement_id: &str) -> Option<&'a str> {
    target.get("requirements")?.get(requirement_id)?.text_at("deadline")
}

/// Returns the newest release in `available` that the target supports, or the newest of all if it supports none.
/// Returns `None` if the target does not restrict the release.
fn newest_supported_kubernetes<'a>(target: &Node, available: &[&'a str]) -> Option<&'a str> {
    let range = target.get("kubernetes")?;
    let supported =
        Releases { min: range.text_at("min").map(str::to_owned), max: range.text_at("max").map(str::to_owned) };
    available.iter().rfind(|release| supported.include(release)).or(available.last()).copied()
}

fn always_has_login(target: &Node) -> bool {
    target.at("login.user").is_some() && target.text_at("login.optional") != Some("true")
}

fn strictest_tls_mode(target: &Node) -> Option<&'static str> {
    let modes = target.get("tls")?;
    ["mutual", "server"].into_iter().find(|mode| modes.get(mode).is_some())
}
