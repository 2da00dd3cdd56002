//! Turns the files, folders and built-in names that the user gave into plans.

use quorate_spec::{LabKind, Loader, Plan, Problem, Source, suggest};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

const MAX_DEPTH: usize = 32;

/// Returns the plans, or else every problem in every file. With no names, loads all built-in scenarios.
pub(crate) fn plans(loader: &Loader, names: &[String]) -> Result<Vec<Plan>, Vec<Problem>> {
    let mut selection = Selection { loader, problems: Vec::new() };
    let mut plans = if names.is_empty() { selection.load(&built_in_sources(loader)) } else { Vec::new() };
    for name in names {
        let path = Path::new(name);
        plans.extend(if path.exists() || is_yaml(path) {
            selection.load_path(name)
        } else {
            selection.load_built_in(name)
        });
    }
    selection.remove_duplicates(&mut plans);
    if selection.problems.is_empty() { Ok(plans) } else { Err(selection.problems) }
}

/// Returns a sort key that puts the quick `containers` scenarios first, and groups those that can share a cluster.
pub(crate) fn order_key(plan: &Plan) -> impl Ord + use<> {
    let kind_config = plan.kind_config.as_ref().map(|config| config.document.to_string());
    (
        plan.scenario.lab,
        kind_config,
        plan.scenario.kind.kubernetes.clone(),
        plan.scenario.lab == LabKind::Kind && plan.has_power_cuts(),
    )
}

/// Loads plans, and collects the problems that it finds.
struct Selection<'a> {
    loader: &'a Loader,
    problems: Vec<Problem>,
}

impl Selection<'_> {
    fn report(&mut self, place: &str, message: impl Into<String>) {
        self.problems.push(Problem::new(place, 0, message.into()));
    }

    fn load(&mut self, sources: &[Source]) -> Vec<Plan> {
        let mut plans = Vec::new();
        for result in load_in_parallel(self.loader, sources) {
            match result {
                Ok(loaded) => plans.extend(loaded),
                Err(problems) => self.problems.extend(problems),
            }
        }
        plans
    }

    fn load_path(&mut self, path: &str) -> Vec<Plan> {
        let mut sources = Vec::new();
        if let Err(error) = find_files(Path::new(path), 0, &mut sources) {
            self.report(path, error.to_string());
        }
        if sources.is_empty() {
            self.report(path, "there is no scenario, nor any other YAML file, in this folder");
        }
        self.load(&sources)
    }

    /// `name` is a topic such as `quorum`, a scenario such as `quorum/leader-kill`, or either followed by `:CASE`.
    fn load_built_in(&mut self, name: &str) -> Vec<Plan> {
        let (prefix, case) = name.split_once(':').map_or((name, None), |(prefix, case)| (prefix, Some(case)));
        let built_in = built_in_sources(self.loader);
        // A built-in scenario's file is named after the scenario.
        let name_of =
            |source: &Source| source.to_string().trim_start_matches("scenarios/").trim_end_matches(".yaml").to_owned();
        let matching: Vec<Source> =
            built_in.iter().filter(|source| Path::new(&name_of(source)).starts_with(prefix)).cloned().collect();
        if matching.is_empty() {
            let advice = suggest(name, built_in.iter().map(name_of));
            self.report(name, format!("this is no file, folder or built-in scenario; {advice}"));
        }
        let mut plans = self.load(&matching);
        if let Some(case) = case
            && !plans.is_empty()
        {
            let cases: BTreeSet<String> = plans.iter().filter_map(|plan| plan.case.clone()).collect();
            if !cases.contains(case) {
                self.report(name, format!("there is no case `{case}`; {}", suggest(case, cases)));
            }
            plans.retain(|plan| plan.case.as_deref() == Some(case));
        }
        plans
    }

    /// Keeps one plan from a file that was given twice. Reports a problem if two different files have the same scenario
    /// name, because they would share an evidence folder.
    fn remove_duplicates(&mut self, plans: &mut Vec<Plan>) {
        let canonical = |source: &Source| match source {
            Source::Disk(path) => Source::Disk(path.canonicalize().unwrap_or_else(|_| path.clone())),
            bundled => bundled.clone(),
        };
        let mut source_by_name: HashMap<String, Source> = HashMap::new();
        plans.retain(|plan| {
            let Some(first) = source_by_name.insert(plan.name(), plan.source.clone()) else { return true };
            if canonical(&first) != canonical(&plan.source) {
                let message = format!("the name `{}` is already used by {first}; rename one", plan.name());
                self.report(&plan.source.to_string(), message);
            }
            false
        });
    }
}

fn built_in_sources(loader: &Loader) -> Vec<Source> {
    let paths = loader.bundle.keys().filter(|path| path.starts_with("scenarios/") && is_yaml(Path::new(path)));
    paths.cloned().map(Source::Bundled).collect()
}

/// Loads each source, on one thread for each core. The results are in the order of `sources`.
fn load_in_parallel(loader: &Loader, sources: &[Source]) -> Vec<Result<Vec<Plan>, Vec<Problem>>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let load = |chunk: &[Source]| chunk.iter().map(|source| loader.load(source)).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let chunks = sources.chunks(sources.len().div_ceil(cores).max(1));
        let threads: Vec<_> = chunks.map(|chunk| scope.spawn(move || load(chunk))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("loading a scenario does not panic")).collect()
    })
}

fn is_yaml(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
}

/// Adds the YAML files under `path` to `found`. A file that the user named directly may have any extension.
fn find_files(path: &Path, depth: usize, found: &mut Vec<Source>) -> std::io::Result<()> {
    if !path.is_dir() {
        if depth == 0 || is_yaml(path) {
            found.push(Source::Disk(path.to_owned()));
        }
        return Ok(());
    }
    if depth > MAX_DEPTH {
        return Err(std::io::Error::other(format!("its folders are nested more than {MAX_DEPTH} deep")));
    }
    let mut entries = std::fs::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| {
        let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
        // A Helm chart holds no scenarios, and its templates are not valid YAML.
        let is_chart = entry.path().join("Chart.yaml").exists();
        !is_hidden && !is_chart
    });
    entries.sort_by_key(std::fs::DirEntry::file_name);
    entries.iter().try_for_each(|entry| find_files(&entry.path(), depth + 1, found))
}
