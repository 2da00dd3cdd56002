//! Where a step can stand: in which lab, with which set-up, and whether before the members start.

use crate::node::Node;
use crate::problem::Problems;
use crate::{LabKind, Plan, Selector, Step, Tls};

fn key(node: &Node) -> &str {
    node.entries().first().map_or("", |entry| &entry.key)
}

/// The key that only a kind lab can serve, and what it needs.
fn needs_kind<'a>(step: &Step, key: &'a str) -> Option<(&'a str, &'static str)> {
    match step {
        Step::RestartNode(_)
        | Step::PowerCut(_)
        | Step::StopNode(_)
        | Step::CutNode(_)
        | Step::RollNodes(_)
        | Step::Drain(_)
        | Step::Taint(_)
        | Step::Firewall(_) => Some((key, "nodes")),
        Step::Withdraw(_) | Step::Run(_) => Some((key, "Kubernetes")),
        Step::Scale(_)
        | Step::Upgrade(_)
        | Step::Release(_)
        | Step::Cluster(_)
        | Step::Certificates(_)
        | Step::Operator(_) => Some((key, "a target")),
        Step::Expect(expect) if expect.spread.is_some() => Some(("spread", "nodes")),
        Step::Expect(expect) if expect.true_status.is_some() => Some(("true-status", "a target")),
        Step::Expect(expect) if expect.faultless.is_some() => Some(("faultless", "Kubernetes")),
        Step::Certificate(issue) if issue.secret.is_some() => Some(("secret", "Kubernetes")),
        Step::Exec(exec) if exec.node.is_some() => Some(("node", "nodes")),
        Step::Exec(exec) if !exec.secrets.is_empty() => Some(("secrets", "Kubernetes")),
        Step::Expect(expect) if expect.nodes.is_some() => Some(("nodes", "nodes")),
        _ if step.selectors().contains(&Selector::Crowded) => Some(("crowded", "nodes")),
        _ => None,
    }
}

/// Why a kind lab cannot do it.
fn needs_containers(step: &Step) -> Option<&'static str> {
    match step {
        Step::Restore(restore) if !restore.resolve().flags.is_empty() => Some("the target chooses the `flags`"),
        Step::Configure(_) | Step::AddMember(_) => Some("the target starts the members"),
        Step::Trust(_) => Some("the members' CAs are in the target's Secrets"),
        Step::Certificate(issue) if issue.members.is_some() => Some("certificates go into a `secret`"),
        Step::Unpublish(_) => Some("the members' records come from their Service"),
        Step::FillDisk(_) => Some("a member's volume is on the host's own disk"),
        Step::Apiserver(_) => Some("an API server is a pod like any other, of `$(image.apiserver)`"),
        Step::Exec(exec) if exec.on.is_some() => Some("a command has a pod of its own, and takes `node` and not `on`"),
        _ => None,
    }
}

pub(crate) fn lab_can_do(step: &Step, node: &Node, plan: &Plan, problems: &mut Problems) {
    let (scenario, key) = (&plan.scenario, key(node));
    let lacking = match scenario.lab {
        LabKind::Containers => needs_kind(step, key)
            .map(|(key, what)| format!("`{key}` needs {what}, which the containers lab lacks; use `lab: kind`")),
        LabKind::Kind | LabKind::Existing => {
            needs_containers(step).map(|why| format!("on Kubernetes {why}; `{key}` needs `lab: containers`"))
        }
    };
    let unprepared =
        || match step {
            Step::RollNodes(_) => plan.kind_config.as_ref().filter(|config| config.workers == 0).map(|config| {
                format!("`roll-nodes` rolls workers, and `{}` has none; use `three-workers`", config.name)
            }),
            Step::FillDisk(_) if scenario.etcd.disk.is_none() => {
                Some("`fill-disk` needs a disk of limited size; add `etcd.disk`, such as `256MiB`".to_owned())
            }
            Step::Auth(auth) if auth.request.enabled == Some(true) && scenario.etcd.tls != Tls::Mutual => {
                Some("with authentication on, the harness is known by its certificate; use `tls: mutual`".to_owned())
            }
            Step::Stop(name) if scenario.lab == LabKind::Containers && !["coredns", "apiserver"].contains(&&**name) => {
                Some(format!("the containers lab has no `{name}` to stop; choose from coredns, apiserver"))
            }
            _ => None,
        };
    lacking.or_else(unprepared).into_iter().for_each(|why| problems.add(node.line, why));
}

/// A step of `before`, when no member runs. On Kubernetes none exists.
pub(crate) fn early(step: &Step, node: &Node, lab: LabKind, problems: &mut Problems) {
    let needs_members = match step {
        Step::Expect(expect) => expect.asks_etcd(),
        Step::Corefile(_) | Step::DnsFault(_) | Step::Unpublish(_) | Step::Stop(_) | Step::KillPod(_) => false,
        Step::Certificate(_) | Step::Trust(_) | Step::Configure(_) | Step::FillDisk(_) | Step::Exec(_) => false,
        Step::Certificates(rotation) => rotation.reload,
        Step::Taint(_) | Step::Firewall(_) | Step::Withdraw(_) | Step::Apply(_) | Step::Patch(_) => false,
        Step::Delete(_) | Step::Run(_) | Step::Wait(_) | Step::Heal(_) | Step::Apiserver(_) => false,
        _ => true,
    };
    let exists = |selector: &Selector| {
        lab == LabKind::Containers && matches!(selector, Selector::All | Selector::Last | Selector::Member(_))
    };
    let what = match step.selectors().iter().find(|selector| !exists(selector)) {
        _ if needs_members => format!("this `{}`", key(node)),
        Some(selector) => format!("`{selector}`"),
        None => return,
    };
    problems.add(node.line, format!("{what} needs running members, and `before` has none; move it to `steps`"));
}
