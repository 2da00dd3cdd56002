//! `quorate qualify` and `quorate merge`.

use super::options::{QualifyOptions, parameters};
use super::{CommandError, CommandResult, counted};
use crate::output::console::{self, Console};
use crate::qualify::{Choice, Programme};
use crate::scenarios::{self, select};
use crate::session::{Session, Settings, Slot, new_report};
use quorate_judge::Verdict;
use quorate_lab::{Host, quote};
use quorate_report::{Machine, Qualification, Report, Row, Shard, Trial, Work, terminal};
use quorate_spec::Loader;
use std::path::{Path, PathBuf};

/// Every other requirement starts as this one does.
const BOOTSTRAP: &str = "core/bootstrap";

fn command(words: impl IntoIterator<Item = String>, seed: u64) -> String {
    format!(
        "quorate qualify {} --seed {seed}",
        words.into_iter().map(|word| quote(&word)).collect::<Vec<_>>().join(" ")
    )
}

/// An image of `report` whose name now stands for another.
async fn changed_image(host: &Host, report: &Report) -> Option<String> {
    let images: std::collections::BTreeSet<&String> =
        report.scenarios.iter().flat_map(|row| row.images.values()).collect();
    for (name, id) in images.into_iter().filter_map(|image| image.split_once(' ')) {
        if host.images.local(name).await.ok().flatten().is_some_and(|now| now.id != id) {
            return Some(name.to_owned());
        }
    }
    None
}

/// The qualification in `out`, if it has work left and no run is at it.
fn unfinished(out: &Path) -> Option<Report> {
    std::fs::File::open(out).ok()?.try_lock().ok()?;
    let earlier = Report::read(out).ok().filter(|earlier| earlier.qualification.is_some())?;
    let is_open = |row: &Row| row.judgement.verdict == Verdict::Inconclusive;
    (earlier.interrupted || !earlier.remaining().is_empty() || earlier.scenarios.iter().any(is_open)).then_some(earlier)
}

/// Takes over the trials that `earlier` has finished, if it is the same qualification. Returns how many, or why not.
async fn resume(report: &mut Report, earlier: Report, host: &Host, seed: Option<u64>) -> Result<usize, String> {
    match changed_image(host, &earlier).await {
        Some(name) => Err(format!("the image {name} has changed")),
        None if seed.is_some_and(|seed| seed != earlier.seed) => Err(format!("its seed was {}", earlier.seed)),
        None => report.resume(earlier),
    }
}

/// A run that replaced its baseline would, when it is resumed, be compared with itself.
fn read_baseline(path: &Path, out: &Path) -> Result<Report, CommandError> {
    let report = Report::read_file(path).map_err(|error| CommandError::Usage(error.to_string()))?;
    if [out, &out.join("report.json")].iter().any(|ours| ours.canonicalize().ok() == path.canonicalize().ok()) {
        return Err(CommandError::Usage(format!(
            "this run would replace its baseline in {}; `--out` names another folder",
            out.display()
        )));
    }
    Ok(report)
}

pub(super) async fn qualify(options: QualifyOptions, console: &Console) -> CommandResult {
    let (mut images, out) = (options.images.settings(), options.out.clone().unwrap_or("quorate-out".into()));
    let existing = options.cluster.connect(&mut images).await?;
    let (target, visit) = (Some(options.target.clone()), existing.as_ref().map(|existing| existing.facts()));
    let loader = Loader { target, existing_cluster: visit, overrides: parameters(&options.set), ..scenarios::loader() };
    let wanted = options.profile.iter().chain(&options.requirement).map(String::as_str).collect();
    let choice = Choice {
        wanted,
        etcd: &options.etcd,
        kubernetes: &options.kubernetes,
        budgets: &options.budget,
        images: &images,
        cluster: existing.as_ref().map(|existing| existing.identity()).unwrap_or_default(),
    };
    let programme = choice.programme(&loader)?;
    if let Some(existing) = existing.as_ref().filter(|_| options.cluster.dry_run) {
        return super::existing::dry_run(existing, programme.plans.iter().flatten()).await;
    }
    let baseline =
        options.baseline.as_ref().map(|path| read_baseline(path, &out).map(|report| (report, path))).transpose()?;

    let settings = Settings {
        out: out.clone(),
        out_is_chosen: options.out.is_some(),
        keep: false,
        images,
        flags: Vec::new(),
        existing,
    };
    let host = settings.host(console).await;
    let mut hosts = Vec::new();
    if let Ok(host) = &host {
        let quorate_lab::MachineInfo { system, cores, memory_gib, docker_version: docker } = host.describe().await?;
        hosts.push(Machine { system, cores, memory_gib, docker });
    }
    let mut report = new_report(options.seed);
    report.qualification = Some(Qualification {
        again: command(options.subject_flags().chain(options.extent_flags()), report.seed),
        hosts,
        budgets: options.budget.iter().map(|budget| (budget.key.clone(), budget.limit.0.as_secs_f64())).collect(),
        repeat: options.repeat,
        suite: programme.suite.clone(),
        requirements: programme.requirements.clone(),
        subjects: programme.subjects.clone(),
        shard: options.shard.map(|(index, count)| Shard { index, count }),
        comparison: None,
    });
    if report.remaining().is_empty() {
        return Err(CommandError::Usage("this shard is empty; there are more shards than trials".to_owned()));
    }
    match (unfinished(&out).filter(|_| !options.fresh), host) {
        (Some(earlier), Ok(host)) => console.note(&match resume(&mut report, earlier, &host, options.seed).await {
            Ok(kept) => format!(
                "resuming the run in {}, with {} done; `--fresh` starts again",
                out.display(),
                counted(kept, "trial")
            ),
            Err(why) => format!("not resuming the run in {}: {why}", out.display()),
        }),
        // Every trial would be inconclusive, in the place of those that are done.
        (Some(earlier), Err(error)) if earlier.scenarios.iter().any(|row| !row.images.is_empty()) => {
            return Err(error.into());
        }
        _ => {}
    }
    if let Some((baseline, path)) = baseline {
        report.compare(&baseline, &path.to_string_lossy()).map_err(CommandError::Usage)?;
    }

    let session = Session::open(settings, report, loader, console.clone())
        .await
        .map_err(|error| CommandError::Usage(format!("{error:#}")))?;
    let ran = run_trials(&session, &programme, &options, console).await;
    super::run::conclude(session, ran, console).await
}

async fn run_trials(
    session: &Session,
    programme: &Programme,
    options: &QualifyOptions,
    console: &Console,
) -> anyhow::Result<()> {
    let mut work = session.report().remaining();
    let plan_of = |work: &Work| &programme.plans[work.subject][work.requirement];
    // So that each cluster is made once, and the one that most requirements use comes first.
    work.sort_by_cached_key(|work| {
        let plan = plan_of(work);
        (plan.scenario.kind.kubernetes.clone(), plan.scenario.kind.config.is_some(), select::order_key(plan))
    });
    for (index, one) in work.iter().enumerate() {
        if session.interruption.happened() {
            break;
        }
        let (plan, key) = (plan_of(one), &programme.subjects[one.subject].key);
        let id = &programme.requirements[one.requirement].id;
        let is_bootstrap = |row: &&Row| {
            row.trial.as_ref().is_some_and(|trial| trial.subject == *key && trial.requirement == BOOTSTRAP)
        };
        let bootstraps: Vec<Row> = session.report().scenarios.iter().filter(is_bootstrap).cloned().collect();
        let never_started =
            |row: &Row| row.judgement.verdict == Verdict::Fail && !row.judgement.measures.contains_key("set-up");
        let hopeless = id != BOOTSTRAP && !bootstraps.is_empty() && bootstraps.iter().all(never_started);

        let chosen = [("etcd", &options.etcd, &key.etcd), ("kubernetes", &options.kubernetes, &key.kubernetes)];
        let chosen =
            chosen.iter().filter(|(_, asked, _)| !asked.is_empty()).map(|(flag, _, one)| format!("--{flag}={one}"));
        let budgets = options.budget.iter().filter(|budget| budget.applies_to(plan)).map(ToString::to_string);
        let flags = options.subject_flags().chain(chosen).chain(budgets).chain([format!("--requirement={id}")]);
        let word = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-");
        let slot = Slot {
            folder: format!(
                "{}/etcd-{}-kubernetes-{}",
                word(&key.target).trim_start_matches('.'),
                word(&key.etcd),
                word(&key.kubernetes)
            ),
            again: command(flags, session.seed_of(one.repeat)),
            trial: Trial {
                requirement: id.clone(),
                subject: key.clone(),
                etcd_seen: Vec::new(),
                excused: plan.skip().is_some(),
            },
            skip: hopeless.then(|| format!("no cluster came up for {BOOTSTRAP}")),
        };
        console.begin(&format!("[{}/{}] {id}", index + 1, work.len()));
        let row = session.run_trial(plan, (options.repeat > 1).then_some(one.repeat), slot).await?;
        console.above(|| console::print(&terminal::row(&row, Some(session.out()), console::colour())));
    }
    Ok(())
}

pub(super) fn merge(folders: &[PathBuf], out: &Path) -> CommandResult {
    let report = Report::merge(folders, out).map_err(CommandError::Usage)?;
    console::print(&console::sanitize(&format!("report: {}", out.join("index.html").display())));
    console::print(&super::summary(&report));
    Ok(report.verdict().into())
}
