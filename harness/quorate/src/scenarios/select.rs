//! From what the user named to the plans to run.

use quorate_spec::{Loader, Plan, Problem, Source, suggest};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

const MOST_DEPTH: usize = 32;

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

/// Every problem of every file, or else the plans. With no names, those of the built-in scenarios.
pub(crate) fn plans(loader: &Loader, names: &[String]) -> Result<Vec<Plan>, Vec<Problem>> {
    let mut problems = Vec::new();
    let load = |sources: &[Source], problems: &mut Vec<Problem>| -> Vec<Plan> {
        load_in_parallel(loader, sources)
            .into_iter()
            .flat_map(|one| one.map_err(|found| problems.extend(found)))
            .flatten()
            .collect()
    };
    let bundled = loader.bundle.keys().filter(|path| path.starts_with("scenarios/") && is_yaml(Path::new(path)));
    let bundled: Vec<Source> = bundled.cloned().map(Source::Bundled).collect();
    let mut plans = if names.is_empty() { load(&bundled, &mut problems) } else { Vec::new() };
    for name in names {
        let path = Path::new(name);
        if path.exists() || is_yaml(path) {
            let mut sources = Vec::new();
            walk(path, 0, &mut sources).unwrap_or_else(|error| problems.push(Problem::new(name, 0, error.to_string())));
            if sources.is_empty() {
                problems.push(Problem::new(name, 0, "there is no scenario, nor any other YAML file, in this folder"));
            }
            plans.extend(load(&sources, &mut problems));
            continue;
        }
        // A built-in scenario's file is named after it.
        let (path, case) =
            name.split_once(':').map_or((path, None), |(scenario, case)| (Path::new(scenario), Some(case)));
        let name_of =
            |source: &Source| source.to_string().trim_start_matches("scenarios/").trim_end_matches(".yaml").to_owned();
        let fitting: Vec<Source> =
            bundled.iter().filter(|source| Path::new(&name_of(source)).starts_with(path)).cloned().collect();
        if fitting.is_empty() {
            let advice = suggest(name, bundled.iter().map(name_of));
            problems.push(Problem::new(name, 0, format!("this is no file, folder or built-in scenario; {advice}")));
        }
        let mut loaded = load(&fitting, &mut problems);
        if let Some(case) = case.filter(|_| !loaded.is_empty()) {
            let cases: BTreeSet<String> = loaded.iter().filter_map(|plan| plan.case.clone()).collect();
            if !cases.contains(case) {
                problems.push(Problem::new(name, 0, format!("there is no case `{case}`; {}", suggest(case, cases))));
            }
            loaded.retain(|plan| plan.case.as_deref() == Some(case));
        }
        plans.extend(loaded);
    }
    let plans = distinct(plans, &mut problems);
    if problems.is_empty() { Ok(plans) } else { Err(problems) }
}

/// A file that is named twice counts once. Two files with one name would share a folder of evidence.
fn distinct(mut plans: Vec<Plan>, problems: &mut Vec<Problem>) -> Vec<Plan> {
    let identity = |source: &Source| match source {
        Source::Disk(path) => Source::Disk(path.canonicalize().unwrap_or_else(|_| path.clone())),
        bundled => bundled.clone(),
    };
    let mut seen: HashMap<String, Source> = HashMap::new();
    plans.retain(|plan| {
        let Some(first) = seen.insert(plan.name(), plan.source.clone()) else { return true };
        if identity(&first) != identity(&plan.source) {
            problems.push(Problem::new(
                &plan.source.to_string(),
                0,
                format!("the name `{}` is also that of {first}; rename one", plan.name()),
            ));
        }
        false
    });
    plans
}

fn is_yaml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml"))
}

fn walk(path: &Path, depth: usize, found: &mut Vec<Source>) -> std::io::Result<()> {
    if !path.is_dir() {
        found.extend((depth == 0 || is_yaml(path)).then(|| Source::Disk(path.to_owned())));
        return Ok(());
    }
    if depth > MOST_DEPTH {
        return Err(std::io::Error::other(format!("its folders are nested more than {MOST_DEPTH} deep")));
    }
    let mut entries = std::fs::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
    // A Helm chart's files are not ours to read, and its templates are not even YAML.
    entries.retain(|entry| {
        !entry.file_name().to_string_lossy().starts_with('.') && !entry.path().join("Chart.yaml").exists()
    });
    entries.sort_by_key(std::fs::DirEntry::file_name);
    entries.iter().try_for_each(|entry| walk(&entry.path(), depth + 1, found))
}

/// `containers` scenarios first, as they are quick, and then those that can share a cluster together.
pub(crate) fn order_key(plan: &Plan) -> impl Ord + use<> {
    (
        plan.scenario.lab,
        plan.kind_config.as_ref().map(|config| config.document.to_string()),
        plan.scenario.kind.kubernetes.clone(),
    )
}
