//! The rules that a schema cannot state.

use crate::expect::STEP_CHECKS;
use crate::node::Node;
use crate::problem::{Problems, suggest};
use crate::{Expect, LabKind, Names, Plan, PodState, Reads, RecordKind, Selector, Side, Source, Step, Target, Tls};

pub(crate) fn name(name: &str, line: usize, problems: &mut Problems) {
    let fits = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if name.len() > 120 || !name.split('/').all(fits) {
        let rule = "use up to 120 letters, digits, `-`, `_` and `.`, in parts joined by `/`";
        problems.add(line, format!("`{name}` cannot name a folder; {rule}"));
    }
}

pub(crate) fn command(command: &[String], line: usize, problems: &mut Problems) {
    if command.is_empty() {
        problems.add(line, "`run` needs a program, such as `[kubectl, get, pods]`");
    }
}

pub(crate) fn target(target: &Target, root: &Node, problems: &mut Problems) {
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
}

pub(crate) fn set_up(plan: &Plan, root: &Node, names: &Names, problems: &mut Problems) {
    let scenario = &plan.scenario;
    name(&scenario.name, root.line_of("name"), problems);
    for (path, version) in [("etcd.version", &scenario.etcd.version), ("kind.kubernetes", &scenario.kind.kubernetes)] {
        if let Some(version) = version.as_ref().filter(|version| !is_release(version)) {
            problems.add(
                root.line_of(path),
                format!("`{version}` is not a release; give all three numbers, as in `3.5.16`"),
            );
        }
    }
    match scenario.lab {
        LabKind::Containers => {
            for key in ["kind", "target", "parameters", "images"].into_iter().filter(|key| root.get(key).is_some()) {
                problems.add(root.line_of(key), format!("`{key}` needs Kubernetes; remove it, or use `lab: kind`"));
            }
        }
        LabKind::Kind if !scenario.etcd.flags.is_empty() => {
            problems
                .add(root.line_of("etcd.flags"), "on Kubernetes the target sets etcd's flags; use its `parameters`");
        }
        LabKind::Kind => {}
    }
    for flag in scenario.etcd.flags.iter().filter(|flag| !flag.starts_with("--")) {
        problems.add(root.line_of("etcd.flags"), format!("`{flag}` is not a flag; write it as `--name=value`"));
    }

    let archives = [("etcd.image", scenario.etcd.image.as_slice()), ("images", &scenario.images)];
    for (path, images) in archives {
        self::archives(images, &plan.source, root.line_of(path), problems);
    }
    match scenario.workload.resolve() {
        Some(workload) if workload.kv == 0 && workload.reads != Reads::Linearizable => {
            problems.add(
                root.line_of("workload.reads"),
                "`reads` applies to key-value clients, and there are none; add `kv: 1`",
            );
        }
        Some(_) => {
            let hollow = |(measure, span): &(&String, &crate::Span)| {
                measure.starts_with("latency-") && span.0 >= crate::CALL_LIMIT
            };
            for (measure, _) in scenario.budgets.iter().filter(hollow) {
                let why = format!(
                    "clients give up after {:?}, so this budget on `{measure}` cannot fail; lower it",
                    crate::CALL_LIMIT
                );
                problems.add(root.line_of("budgets"), why);
            }
        }
        None => {
            let by_calls = |measure: &&String| measure.ends_with("-outage") || measure.starts_with("latency-");
            for measure in scenario.budgets.keys().filter(by_calls) {
                problems.add(
                    root.line_of("budgets"),
                    format!("`{measure}` is measured by the workload; remove `workload: none`"),
                );
            }
        }
    }

    let measured = plan.steps.iter().filter_map(|step| match &step.step {
        Step::Expect(expect) => expect.measure.as_deref(),
        _ => None,
    });
    let measures: Vec<&str> = measured.chain(names.measures.iter().copied()).collect();
    let checks = [&names.checks[..], &STEP_CHECKS].concat();
    let mut known = |what: &str, path: &str, name: &str, known: &[&str]| {
        if !known.contains(&name) {
            problems.add(root.line_of(path), format!("unknown {what} `{name}`; {}", suggest(name, known)));
        }
    };
    // Steps in Rust name their measures only as they run.
    for measure in scenario.budgets.keys().filter(|_| !plan.steps.is_empty()) {
        known("measure", &format!("budgets.{measure}"), measure, &measures);
    }
    if let Some(must_fail) = &scenario.must_fail {
        must_fail
            .check
            .iter()
            .chain(&must_fail.also)
            .for_each(|check| known("check", "must-fail.check", check, &checks));
        must_fail.cause.iter().for_each(|cause| known("cause", "must-fail.cause", cause, &names.causes));
        if must_fail.check.is_none() && must_fail.cause.is_none() {
            problems.add(root.line_of("must-fail"), "`must-fail` must say how; add `check`, `cause` or both");
        }
    }
}

pub(crate) fn archives(images: &[String], from: &Source, line: usize, problems: &mut Problems) {
    for file in images.iter().filter_map(|image| image.strip_prefix("archive:")) {
        if let Source::Disk(path) = from.beside(file)
            && !path.is_file()
        {
            problems.add(line, crate::source::missing(&path));
        }
    }
}

fn is_release(version: &str) -> bool {
    let core = version.trim_start_matches('v').split('-').next().unwrap_or_default();
    core.split('.').filter(|part| part.parse::<u32>().is_ok()).count() == 3
        && version.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}

/// Steps that refer to an earlier fault or snapshot need one.
pub(crate) fn order<'a>(steps: impl Iterator<Item = (&'a Step, usize)>, problems: &mut Problems) {
    let (mut aimed, mut snapshots) = (false, Vec::new());
    for (step, line) in steps {
        match step {
            Step::Snapshot(name) if snapshots.contains(&name) => {
                problems.add(line, format!("there is already a snapshot `{name}`; rename one"))
            }
            Step::Snapshot(name) => snapshots.push(name),
            Step::Restore(name) if !snapshots.contains(&name) => problems
                .add(line, format!("no earlier step saves the snapshot `{name}`; {}", suggest(name, &snapshots))),
            _ => {}
        }
        let selectors = selectors(step);
        if !aimed && selectors.contains(&Selector::Last) {
            problems.add(line, "`last` means the members of an earlier fault, and there is none; name a member");
        }
        aimed |= !selectors.is_empty() && !matches!(step, Step::Expect(_));
    }
}

fn selectors(step: &Step) -> Vec<Selector> {
    match step {
        Step::Kill(members)
        | Step::KillProcess(members)
        | Step::Pause(members)
        | Step::RestartNode(members)
        | Step::PowerCut(members)
        | Step::StopNode(members) => vec![*members],
        Step::Partition(partition) => vec![partition.resolve().members],
        Step::Expect(expect) => {
            let tls = expect.tls.as_ref().and_then(|tls| tls.member);
            let dns = expect.dns.as_ref().and_then(|dns| dns.member);
            let log = expect.log.as_ref().and_then(|log| log.member);
            let pod = expect.pod.as_ref().and_then(|pod| pod.member);
            [tls, dns, log, pod].into_iter().flatten().collect()
        }
        _ => Vec::new(),
    }
}

pub(crate) fn step(step: &Step, node: &Node, plan: Option<&Plan>, problems: &mut Problems) {
    match step {
        Step::Corefile(change) => {
            let ways = [&change.file, &change.text, &change.remove, &change.replace].into_iter().flatten();
            if ways.clone().count() != 1 || change.replace.is_some() != change.with.is_some() {
                problems.add(node.line, "`corefile` takes one of `file`, `text`, `remove`, or `replace` and `with`");
            } else if ways.into_iter().any(String::is_empty) {
                problems.add(node.line, "the text for `corefile` is empty");
            }
        }
        Step::Run(words) => command(words, node.line, problems),
        Step::Expect(expect) => expectation(expect, node, problems),
        _ => {}
    }
    if let Some(plan) = plan {
        lab_can_do(step, node, plan, problems);
    }
}

fn expectation(expect: &Expect, node: &Node, problems: &mut Problems) {
    let keys = node.get("expect").map_or(&[][..], Node::entries);
    let mut require = |holds: bool, key: &str, message: &str| {
        if !holds {
            problems.add(node.line_of(&format!("expect.{key}")), message);
        }
    };
    require(
        keys.iter().any(|entry| STEP_CHECKS.contains(&entry.key.as_str())),
        "",
        "`expect` has no condition; add one, such as `quorum: true`",
    );
    require(expect.measure.is_none() || expect.within.is_some(), "measure", "`measure` times a wait; add `within`");
    if let Some(dns) = &expect.dns {
        match dns.kind {
            RecordKind::Srv => require(dns.name.is_some(), "dns", "an SRV question needs `name`"),
            _ => require(dns.name.is_some() != dns.member.is_some(), "dns", "`dns` takes either `name` or `member`"),
        }
    }
    if let Some(log) = &expect.log {
        let patterns: Vec<&String> = log.contains.iter().chain(&log.matches).collect();
        require(
            matches!(patterns[..], [only] if !only.is_empty()),
            "log",
            "`log` takes either `contains` or `matches`, with some text",
        );
        let alone = keys.iter().filter(|entry| STEP_CHECKS.contains(&entry.key.as_str())).count() == 1;
        require(
            !(log.absent && alone && expect.within.is_some()),
            "within",
            "a line that is absent is so at once; use `for`, not `within`",
        );
        require(log.member.is_none() || log.pod.is_none(), "log", "`log` takes `member` or `pod`, not both");
    }
    if let Some(pod) = &expect.pod {
        require(
            pod.state != PodState::Gone || pod.count.is_none(),
            "pod",
            "`Gone` means that none is left; remove `count`",
        );
        require(pod.member.is_none() || pod.name.is_none(), "pod", "`pod` takes `member` or `name`, not both");
    }
}

pub(crate) fn lab_can_do(step: &Step, node: &Node, plan: &Plan, problems: &mut Problems) {
    let key = node.entries().first().map_or("", |entry| &entry.key);
    let needs_kubernetes = match step {
        Step::RestartNode(_) | Step::PowerCut(_) | Step::StopNode(_) | Step::RollNodes(_) => Some((key, "nodes")),
        Step::Apply(_) | Step::Patch(_) | Step::Delete(_) | Step::Run(_) => Some((key, "Kubernetes")),
        Step::Expect(expect) if expect.nodes.is_some() => Some(("nodes", "nodes")),
        _ => None,
    };
    if let (Some((key, what)), LabKind::Containers) = (needs_kubernetes, plan.scenario.lab) {
        problems.add(node.line, format!("`{key}` needs {what}, which the containers lab lacks; use `lab: kind`"));
    }
    if matches!(step, Step::Snapshot(_) | Step::Restore(_)) && plan.scenario.lab == LabKind::Kind {
        problems.add(
            node.line,
            format!("on Kubernetes the target owns the members' data; `{key}` needs `lab: containers`"),
        );
    }
    if let (Step::RollNodes(_), Some(config)) = (step, plan.kind_config.as_ref().filter(|config| config.workers == 0)) {
        problems
            .add(node.line, format!("`roll-nodes` rolls workers, and `{}` has none; use `three-workers`", config.name));
    }
    // A target may be scaled by a later step, so only the containers lab knows its size in advance.
    let members = if plan.scenario.lab == LabKind::Containers { plan.scenario.etcd.members } else { 7 };
    if let Step::Partition(partition) = step
        && let partition = partition.resolve()
        && partition.from == Side::Peers
        && (partition.members == Selector::All || members == 1)
    {
        problems.add(
            node.line,
            "no peer is left on the other side of this partition; cut off fewer members, or use `from: clients`",
        );
    }
    for selector in selectors(step) {
        let needs = match selector {
            Selector::Member(index) => index.saturating_add(1),
            Selector::Follower | Selector::Followers => 2,
            Selector::Minority => 3,
            _ => 1,
        };
        if needs > members {
            let advice = format!("the members are etcd-0 to etcd-{}", members - 1);
            problems.add(node.line, format!("`{selector}` needs at least {needs} members; {advice}"));
        }
    }
}
