//! Scenarios as trials of `cargo test` and nextest.

use crate::cli::{ImageOptions, PartialOption};
use crate::output::console::{Console, sanitize};
use crate::process::programs;
use crate::process::scenario_thread;
use crate::runner::{Error, Run, Script};
use crate::scenarios::{self, select};
use crate::session::{Session, Settings, new_report};
use libtest_mimic::{Arguments, Failed, Trial};
use parking_lot::Mutex;
use quorate_judge::Verdict;
use quorate_lab::Turn;
use quorate_report::{Row, terminal};
use quorate_spec::{Loader, Plan, Problem, Source};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use tokio::runtime::Runtime;

/// The `main` of a test target that has `harness = false`. A scenario tagged `slow` is an ignored test.
///
/// Call [`Suite::new`] before anything else happens in the program: a lab runs a copy of the test program as the
/// reference operator, and in that copy the call runs the operator and never returns.
#[must_use = "nothing runs until `main` is called"]
pub struct Suite {
    names: Vec<String>,
    ignored: &'static [&'static str],
    scripts: Vec<RustScenario>,
}

struct RustScenario {
    source: Source,
    set_up: String,
    script: Script,
}

struct Test {
    plan: Plan,
    /// The steps, if they are Rust code.
    script: Option<Arc<Script>>,
}

impl Default for Suite {
    fn default() -> Self {
        Self::new()
    }
}

impl Suite {
    /// An empty suite.
    pub fn new() -> Self {
        if let Some(status) = programs::run_embedded_program() {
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

    /// Adds a scenario whose steps are code. `set_up` is the text of a scenario file without `steps`.
    #[track_caller]
    pub fn rust(
        mut self,
        set_up: &str,
        steps: impl AsyncFn(&mut Run) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        // Keep only the name of the caller's file, so that relative paths in steps start at the package's root.
        let file = Path::new(std::panic::Location::caller().file()).file_name().unwrap_or_default();
        let steps = Arc::new(steps);
        let script: Script = Box::new(move |run| {
            let steps = steps.clone();
            Box::pin(async move { steps(run).await })
        });
        self.scripts.push(RustScenario { source: Source::Disk(file.into()), set_up: set_up.to_owned(), script });
        self
    }

    /// Lists or runs the trials, as the command line says. They run one at a time, unless `--test-threads` lets
    /// `containers` scenarios run in parallel.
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
        let trials = scenarios.into_iter().map(|Test { plan, script }| {
            let shared = shared.clone();
            let is_slow = plan.scenario.tags.iter().any(|tag| tag == "slow") || ignored.contains(&&*plan.scenario.name);
            Trial::test(plan.name(), move || shared.run(&plan, script.as_deref())).with_ignored_flag(is_slow)
        });
        let conclusion = libtest_mimic::run(&arguments, trials.collect());
        let session = shared.session.lock().take();
        if let Some(Err(error)) = session.map(|session| shared.runtime.block_on(session.close(true))) {
            eprintln!("{}", sanitize(&format!("{error:#}")));
            return ExitCode::FAILURE;
        }
        conclusion.exit_code()
    }

    fn load(self, loader: &Loader) -> Result<Vec<Test>, Vec<Problem>> {
        let mut problems = Vec::new();
        let mut scenarios = Vec::new();
        for name in &self.names {
            match select::plans(loader, std::slice::from_ref(name)) {
                Ok(plans) if plans.is_empty() => problems.push(Problem::new(name, 0, "there is no scenario here")),
                Ok(plans) => scenarios.extend(plans.into_iter().map(|plan| Test { plan, script: None })),
                Err(found) => problems.extend(found),
            }
        }
        for RustScenario { source, set_up, script } in self.scripts {
            let script = Some(Arc::new(script));
            match loader.load_set_up(&source, &set_up) {
                Ok(plans) => scenarios.extend(plans.into_iter().map(|plan| Test { plan, script: script.clone() })),
                Err(found) => problems.extend(found),
            }
        }
        let mut names = std::collections::HashSet::new();
        for Test { plan, .. } in &scenarios {
            if !names.insert(plan.name()) {
                let message = format!("the suite already has `{}`; rename one", plan.name());
                problems.push(Problem::new(&plan.source.to_string(), 0, message));
            }
        }
        scenarios.sort_by_cached_key(|test| select::order_key(&test.plan));
        if problems.is_empty() { Ok(scenarios) } else { Err(problems) }
    }
}

/// What all trials of the suite share.
struct Shared {
    runtime: Runtime,
    loader: Loader,
    /// Opened by the first trial, so that listing needs no Docker.
    session: Mutex<Option<Arc<Session>>>,
}

impl Shared {
    fn session(&self, first_plan: &Plan) -> anyhow::Result<Arc<Session>> {
        let mut slot = self.session.lock();
        if let Some(session) = &*slot {
            return Ok(session.clone());
        }
        let open = Session::open(settings(first_plan)?, new_report(seed()?), self.loader.clone(), Console::for_tests());
        let session = Arc::new(self.runtime.block_on(open)?);
        *slot = Some(session.clone());
        Ok(session)
    }

    /// Any verdict except a pass fails the trial. Otherwise an inconclusive or skipped scenario would look green.
    fn run(&self, plan: &Plan, script: Option<&Script>) -> Result<(), Failed> {
        let to_failure = |error: anyhow::Error| Failed::from(sanitize(&format!("{error:#}")));
        let session = self.session(plan).map_err(to_failure)?;
        let row = self.run_on_scenario_thread(&session, plan, script).map_err(to_failure)?;
        if row.judgement.verdict == Verdict::Pass {
            Ok(())
        } else {
            Err(terminal::row(&row, Some(session.out()), false).into())
        }
    }

    fn run_on_scenario_thread(&self, session: &Session, plan: &Plan, script: Option<&Script>) -> anyhow::Result<Row> {
        anyhow::ensure!(!session.interruption.happened(), "the run was interrupted");
        let run = || self.runtime.block_on(session.run(plan, None, script, Turn::default()));
        std::thread::scope(|scope| {
            let thread = scenario_thread().spawn_scoped(scope, run)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn seed() -> anyhow::Result<Option<u64>> {
    let seed = std::env::var("QUORATE_SEED").ok().map(|seed| seed.parse()).transpose();
    seed.map_err(|error| anyhow::anyhow!("QUORATE_SEED is not a whole number: {error}"))
}

/// Returns the settings that `quorate run` takes from the environment. By default, reports go into cargo's profile
/// folder, such as `target/debug/quorate-out`.
fn settings(first_plan: &Plan) -> anyhow::Result<Settings> {
    let default_out = std::env::current_exe()?.ancestors().nth(2).map(|profile| profile.join("quorate-out"));
    let mut out = std::env::var_os("QUORATE_OUT").map(PathBuf::from).or(default_out).unwrap_or_default();
    // nextest starts a process for each trial, and each writes a report.
    if std::env::var_os("NEXTEST").is_some() {
        // Names cannot contain `+` or `=`, so no two trials share a folder.
        out.push(first_plan.name().replace('/', "+").replace(':', "="));
    }
    let images = <ImageOptions as clap::Parser>::try_parse_from(["quorate"])?;
    let partial = <PartialOption as clap::Parser>::try_parse_from(["quorate"])?;
    Ok(Settings {
        out,
        out_is_chosen: false,
        keep: false,
        allow_partial: partial.allow_partial,
        images: images.settings(),
        flags: partial.flag().into_iter().chain(images.flags()).collect(),
        existing: None,
    })
}
