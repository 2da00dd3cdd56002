//! Scenarios as trials of `cargo test` and nextest.

use crate::cli::ImageOptions;
use crate::output::console::{Console, sanitize};
use crate::process::programs;
use crate::process::scenario_thread;
use crate::runner::{Error, Run, Script};
use crate::scenarios::{self, select};
use crate::session::{Session, Settings, new_report};
use libtest_mimic::{Arguments, Failed, Trial};
use quorate_judge::Verdict;
use quorate_spec::{Loader, Plan, Problem, Source};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use tokio::runtime::Runtime;

/// The `main` of a test target that has `harness = false`. A scenario tagged `slow` is an ignored test.
///
/// Call [`Suite::new`] before anything else happens in the program: inside a lab, a copy of the test program serves as
/// the reference operator, and that call is where it becomes one.
#[must_use = "nothing runs until `main` is called"]
pub struct Suite {
    names: Vec<String>,
    ignored: &'static [&'static str],
    scripts: Vec<(Source, String, Script)>,
}

/// With its steps, if they are code.
type Scenario = (Plan, Option<Arc<Script>>);

impl Default for Suite {
    fn default() -> Self {
        Self::new()
    }
}

impl Suite {
    /// An empty suite.
    pub fn new() -> Self {
        if let Some(status) = programs::dispatch() {
            std::process::exit(i32::from(status != ExitCode::SUCCESS));
        }
        if let Err(why) = programs::prepare_for_labs() {
            eprintln!("{why}");
            std::process::exit(2);
        }
        crate::output::console::remember_secrets_in_environment();
        Self { names: Vec::new(), ignored: &[], scripts: Vec::new() }
    }

    /// Adds every scenario file under a folder. Under cargo, a relative path starts at the package's root.
    pub fn folder(mut self, path: impl AsRef<Path>) -> Self {
        self.names.push(path.as_ref().to_string_lossy().into_owned());
        self
    }

    /// Adds a built-in scenario such as `"quorum/leader-kill"`, or a whole topic such as `"quorum"`.
    pub fn built_in(self, name: &str) -> Self {
        self.folder(name)
    }

    /// Makes these scenarios ignored tests, as if they were tagged `slow`. It is for Quorate's own suite.
    #[doc(hidden)]
    pub fn ignore(self, names: &'static [&'static str]) -> Self {
        Self { ignored: names, ..self }
    }

    /// Adds a scenario whose steps are code. `set_up` is a scenario file without `steps`.
    #[track_caller]
    pub fn rust(
        mut self,
        set_up: &str,
        steps: impl AsyncFn(&mut Run) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        // Only the name is kept, so that the files that steps name are found from the package's root.
        let file = Path::new(std::panic::Location::caller().file()).file_name().unwrap_or_default();
        let steps = Arc::new(steps);
        let script: Script = Box::new(move |run| {
            let steps = steps.clone();
            Box::pin(async move { steps(run).await })
        });
        self.scripts.push((Source::Disk(file.into()), set_up.to_owned(), script));
        self
    }

    /// Lists or runs the trials, as the command line says. They run one at a time, unless `--test-threads` lets
    /// `containers` scenarios run side by side.
    pub fn main(self) -> ExitCode {
        let mut arguments = Arguments::from_args();
        arguments.test_threads.get_or_insert(1);
        let loader = scenarios::loader();
        let ignored = self.ignored;
        let scenarios = match self.load(&loader) {
            Ok(scenarios) => scenarios,
            Err(problems) => {
                problems.iter().for_each(|problem| eprintln!("{}", sanitize(&problem.to_string())));
                return ExitCode::from(2);
            }
        };
        let shared = Arc::new(Shared {
            runtime: Runtime::new().expect("threads can be started"),
            loader,
            session: Mutex::default(),
        });
        let trials = scenarios.into_iter().map(|(plan, script)| {
            let shared = shared.clone();
            let slow = plan.scenario.tags.iter().any(|tag| tag == "slow") || ignored.contains(&&*plan.scenario.name);
            Trial::test(plan.name(), move || shared.run(&plan, script.as_deref())).with_ignored_flag(slow)
        });
        let conclusion = libtest_mimic::run(&arguments, trials.collect());
        let session = shared.session.lock().unwrap_or_else(std::sync::PoisonError::into_inner).take();
        if let Some(Err(error)) = session.map(|session| shared.runtime.block_on(session.close(true))) {
            eprintln!("{}", sanitize(&format!("{error:#}")));
            return ExitCode::FAILURE;
        }
        conclusion.exit_code()
    }

    fn load(self, loader: &Loader) -> Result<Vec<Scenario>, Vec<Problem>> {
        let mut problems = Vec::new();
        let mut scenarios = Vec::new();
        for name in &self.names {
            match select::plans(loader, std::slice::from_ref(name)) {
                Ok(plans) if plans.is_empty() => problems.push(Problem::new(name, 0, "there is no scenario here")),
                Ok(plans) => scenarios.extend(plans.into_iter().map(|plan| (plan, None))),
                Err(found) => problems.extend(found),
            }
        }
        for (source, set_up, script) in self.scripts {
            let script = Some(Arc::new(script));
            let plans = loader.load_set_up(&source, &set_up).map_err(|found| problems.extend(found));
            scenarios.extend(plans.into_iter().flatten().map(|plan| (plan, script.clone())));
        }
        let mut names = std::collections::HashSet::new();
        for (plan, _) in scenarios.iter().filter(|(plan, _)| !names.insert(plan.name())) {
            problems.push(Problem::new(
                &plan.source.to_string(),
                0,
                format!("the suite already has `{}`; rename one", plan.name()),
            ));
        }
        scenarios.sort_by_cached_key(|(plan, _)| select::order_key(plan));
        if problems.is_empty() { Ok(scenarios) } else { Err(problems) }
    }
}

struct Shared {
    runtime: Runtime,
    loader: Loader,
    /// Opened by the first trial, so that listing needs no Docker.
    session: Mutex<Option<Arc<Session>>>,
}

impl Shared {
    fn session(&self, first: &Plan) -> anyhow::Result<Arc<Session>> {
        let mut slot = self.session.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(session) = &*slot {
            return Ok(session.clone());
        }
        let open = Session::open(settings(first)?, new_report(seed()?), self.loader.clone(), Console::for_tests());
        Ok(slot.insert(self.runtime.block_on(open)?.into()).clone())
    }

    /// Anything but a pass fails the trial: a test runner would show an inconclusive or skipped scenario as green.
    fn run(&self, plan: &Plan, script: Option<&Script>) -> Result<(), Failed> {
        let outcome = self.session(plan).and_then(|session| {
            anyhow::ensure!(!session.interruption.happened(), "the run was interrupted");
            let run = || self.runtime.block_on(session.run(plan, None, script));
            let row =
                std::thread::scope(|scope| scenario_thread().spawn_scoped(scope, run).map(|thread| thread.join()))?;
            Ok((row.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, session.out().to_owned()))
        });
        match outcome {
            Ok((row, _)) if row.judgement.verdict == Verdict::Pass => Ok(()),
            Ok((row, out)) => Err(quorate_report::terminal::row(&row, Some(&out), false).into()),
            Err(error) => Err(sanitize(&format!("{error:#}")).into()),
        }
    }
}

fn seed() -> anyhow::Result<Option<u64>> {
    let seed = std::env::var("QUORATE_SEED").ok().map(|seed| seed.parse()).transpose();
    seed.map_err(|error| anyhow::anyhow!("QUORATE_SEED is not a whole number: {error}"))
}

/// The settings that `quorate run` takes from the environment. Reports go beside the test program unless told otherwise.
fn settings(first: &Plan) -> anyhow::Result<Settings> {
    let beside = std::env::current_exe()?.ancestors().nth(2).map(|profile| profile.join("quorate-out"));
    let mut out = std::env::var_os("QUORATE_OUT").map(PathBuf::from).or(beside).unwrap_or_default();
    // nextest starts a process for each trial, and each writes a report.
    if std::env::var_os("NEXTEST").is_some() {
        // No name has a `+` or a `=`, so no two trials share a folder.
        out.push(first.name().replace('/', "+").replace(':', "="));
    }
    let images = <ImageOptions as clap::Parser>::try_parse_from(["quorate"])?;
    Ok(Settings {
        out,
        out_is_chosen: false,
        keep: false,
        images: images.settings(),
        flags: images.flags(),
        existing: None,
    })
}
