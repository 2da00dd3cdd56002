//! The rules that a schema cannot state.

mod expectation;
mod names;
mod order;
mod placement;
mod step;
mod target;

pub use names::Names;
pub(crate) use order::order;
pub(crate) use placement::{early, lab_can_do};
pub(crate) use step::step;
pub(crate) use target::target;

use crate::model::{LabKind, MustFail, Plan, Reads, Step};
use crate::problem::{Problems, suggest};
use crate::value::Version;
use crate::yaml::{Node, Source};

/// Whether it can be the name of a file.
fn is_word(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

pub(crate) fn name(name: &str, line: usize, problems: &mut Problems) {
    if name.len() > 120 || !name.split('/').all(is_word) {
        let rule = "use up to 120 letters, digits, `-`, `_` and `.`, in parts joined by `/`";
        problems.add(line, format!("`{name}` cannot name a folder; {rule}"));
    }
}

pub(crate) fn command(command: &[String], line: usize, problems: &mut Problems) {
    if command.is_empty() {
        problems.add(line, "the command needs a program, as in `[kubectl, get, pods]`");
    }
}

pub(crate) fn set_up(plan: &Plan, root: &Node, names: &Names, problems: &mut Problems) {
    let scenario = &plan.scenario;
    name(&scenario.name, root.line_of("name"), problems);
    for (path, version) in [("etcd.version", &scenario.etcd.version), ("kind.kubernetes", &scenario.kind.kubernetes)] {
        release(version.as_ref(), root.line_of(path), problems);
    }
    let label = |label: &str| !label.is_empty() && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    if !scenario.dns.domain.split('.').all(label) {
        problems.add(root.line_of("dns.domain"), "a domain is lower-case labels joined by dots, as in `cluster.local`");
    }
    match scenario.lab {
        LabKind::Containers => {
            for key in ["kind", "target", "parameters", "images", "release", "requirement"]
                .into_iter()
                .filter(|key| root.get(key).is_some())
            {
                problems.add(root.line_of(key), format!("`{key}` needs Kubernetes; remove it, or use `lab: kind`"));
            }
        }
        LabKind::Kind | LabKind::Existing => {
            for key in ["flags", "disk", "urls"]
                .into_iter()
                .filter(|key| root.get("etcd").is_some_and(|etcd| etcd.get(key).is_some()))
            {
                let why = format!("on Kubernetes the target sets etcd's {key}; use its `parameters`");
                problems.add(root.line_of(&format!("etcd.{key}")), why);
            }
        }
    }
    flags(&scenario.etcd.flags, root.line_of("etcd.flags"), problems);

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
        Some(workload) if workload.kubernetes == 0 && workload.replay > 0 => {
            let why = "`replay` watches what Kubernetes-style clients write, and there are none; add `kubernetes: 1`";
            problems.add(root.line_of("workload.replay"), why);
        }
        Some(_) => {
            let hollow = |(measure, span): &(&String, &crate::value::Span)| {
                measure.starts_with("latency-") && span.0 >= crate::model::CALL_LIMIT
            };
            for (measure, _) in scenario.budgets.iter().filter(hollow) {
                let why = format!(
                    "clients give up after {:?}, so this budget on `{measure}` cannot fail; lower it",
                    crate::model::CALL_LIMIT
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

    let watches_briefly = |usual: &crate::model::Requirement| {
        let cut_short = |step: &Step| matches!(step, Step::Expect(expect) if expect.or_down && expect.within < Some(usual.deadline));
        plan.steps.iter().any(|step| cut_short(&step.step))
    };
    if let Some(usual) = scenario.requirement.as_ref().filter(|usual| watches_briefly(usual)) {
        let why =
            format!("{} watches until its deadline, so the target's cannot be less than {}", usual.id, usual.deadline);
        problems.add(root.line_of("requirement"), why);
    }

    let measures: Vec<&str> = plan.measures().chain(names.measures.iter().copied()).collect();
    let checks = names.all_checks();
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
        must_fail.not_cause.iter().for_each(|cause| known("cause", "must-fail.not-cause", cause, &names.causes));
        reproduction(must_fail, plan, root, problems);
    }
}

fn reproduction(must_fail: &MustFail, plan: &Plan, root: &Node, problems: &mut Problems) {
    let line = root.line_of("must-fail");
    let written = |key: &str| root.get("must-fail").is_some_and(|way| way.get(key).is_some());
    if must_fail.check.is_none() && must_fail.cause.is_none() {
        problems.add(line, "`must-fail` must say how; add `check`, `cause` or both");
    }
    if must_fail.not_cause.is_some() && must_fail.not_cause == must_fail.cause {
        problems.add(root.line_of("must-fail.not-cause"), "`cause` and `not-cause` are the same; remove one");
    }
    // Steps in Rust are not known yet.
    let count = plan.written.before.len() + plan.written.steps.len();
    if let Some(step) = must_fail.step.filter(|step| *step > count && !plan.written.steps.is_empty()) {
        problems.add(root.line_of("must-fail.step"), format!("there is no step {step}; the last is step {count}"));
    }
    if written("tries") != written("hit-rate") {
        problems.add(line, "`tries` and `hit-rate` go together; `--repeat` measures the rate");
    }
    let counts =
        |rate: &str| rate.split_once('/').and_then(|(hits, runs)| hits.parse::<u32>().ok().zip(runs.parse().ok()));
    if let Some(rate) = &must_fail.hit_rate
        && !counts(rate).is_some_and(|(hits, runs)| (1..=runs).contains(&hits))
    {
        problems.add(line, format!("`{rate}` is not a hit rate; write it as hits out of runs, such as `7/20`"));
    }
}

fn flags<'a>(flags: impl IntoIterator<Item = &'a String>, line: usize, problems: &mut Problems) {
    for flag in flags.into_iter().filter(|flag| !flag.starts_with("--")) {
        problems.add(line, format!("`{flag}` is not a flag; write it as `--name=value`"));
    }
}

fn release(version: Option<&String>, line: usize, problems: &mut Problems) {
    if let Some(version) = version.filter(|version| !is_release(version)) {
        problems.add(line, format!("`{version}` is not a release; give all three numbers, as in `3.5.16`"));
    }
}

pub(crate) fn archives(images: &[String], from: &Source, line: usize, problems: &mut Problems) {
    for file in images.iter().filter_map(|image| image.strip_prefix("archive:")) {
        if let Source::Disk(path) = from.beside(file)
            && !path.is_file()
        {
            problems.add(line, crate::yaml::missing(&path));
        }
    }
}

fn is_release(version: &str) -> bool {
    Version::parse(version).is_some_and(|parsed| parsed.patch.is_some())
        && version.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}
