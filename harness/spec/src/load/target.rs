//! Reads a target file, with the values that a scenario gives it.

use super::cache::Cache;
use super::decode::decode;
use super::manifest::LoadContext;
use super::{Loader, requirement};
use crate::model::{AuthMode, DOMAIN, InstallStep, PasswordLogin, Plan, Release, Target, TargetFile};
use crate::problem::{Problems, suggest};
use crate::yaml::{Content, Entry, Node, Source, Values, parse_document, schema_of};
use crate::{secrets, validate};
use serde_json::Value;
use std::sync::{Arc, LazyLock};

const BUILT_IN_FOLDER: &str = "fixtures/targets";
const DEFAULT_TARGET: &str = "reference";
/// `none`, `server` and `mutual`.
const TLS_MODE_COUNT: usize = 3;

static TARGET_SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<Target>);

/// The targets that a loader has read, at each stage of reading.
#[derive(Clone, Debug, Default)]
pub struct TargetCache {
    parsed: Cache<Node>,
    substituted: Cache<Node>,
    decoded: Cache<Target>,
}

/// The parts of a scenario that a target's values depend on, apart from `parameters`.
#[derive(Clone, Copy, Debug)]
struct ClusterSettings<'a> {
    members: usize,
    domain: &'a str,
    tls: &'a str,
    auth: AuthMode,
    release: Release,
}

const DEFAULT_SETTINGS: ClusterSettings =
    ClusterSettings { members: 3, domain: DOMAIN, tls: "none", auth: AuthMode::None, release: Release::Current };

/// Returns the file that `name` means in the file `from`: a path, or the name of a built-in target.
pub(super) fn resolve(from: &Source, name: &str) -> Source {
    from.resolve_or_built_in(name, BUILT_IN_FOLDER)
}

/// Parses the target file of a scenario, and checks the scenario's parameters against it. Every `$(name)` in the
/// scenario's `target` and `parameters` must already have been substituted.
pub(super) fn open(loader: &Loader, from: &Source, scenario: &Node, problems: &mut Problems) -> Option<TargetFile> {
    let source = match &loader.target {
        Some(name) => resolve(&Source::command_line(), name),
        None => resolve(from, scenario.text_at("target").unwrap_or(DEFAULT_TARGET)),
    };
    let line = if loader.target.is_some() { 0 } else { scenario.line_of("target") };
    let file_name = source.to_string();
    let root = loader.target_cache.parsed.get_or_read(format!("{source:?}"), problems, |problems| {
        let text = problems.ok_or_report(line, source.read(&loader.bundle))?;
        parse_document(&text, &mut problems.for_file(&file_name))
    })?;
    let file = TargetFile { source, root, scenario_parameters: scenario.get("parameters").cloned() };
    check_parameters_exist(&file, problems);
    for Entry { key, line, value } in missing_parameters(&file) {
        let description = value.text().unwrap_or_default();
        let message = format!("`{key}` is required ({description}); add `--set parameters.{key}=...`");
        problems.for_file(&file_name).add(*line, message);
    }
    Some(file)
}

/// Reads the plan's target, for a cluster of `members` members and for this release of the target.
pub(super) fn read_for_plan(
    loader: &Loader,
    plan: &Plan,
    members: usize,
    release: Release,
    problems: &mut Problems,
) -> Option<Arc<Target>> {
    let file = plan.target_file.as_ref()?;
    let tls = plan.scenario.etcd.tls.to_string();
    let settings = ClusterSettings {
        members,
        domain: &plan.scenario.dns.domain,
        tls: &tls,
        auth: plan.scenario.etcd.auth,
        release,
    };
    loader.target_cache.decoded.get_or_read(cache_key(loader, file, settings), problems, |problems| {
        read(loader, file, settings, &mut problems.for_file(&file.source.to_string()))
    })
}

/// Reads a target without a scenario. Its parameters come from `--set`.
pub(super) fn read_standalone(loader: &Loader, source: &Source, problems: &mut Problems) -> Option<Target> {
    let text = problems.ok_or_report(0, source.read(&loader.bundle))?;
    let root = Arc::new(parse_document(&text, problems)?);
    let mut overrides = Node { line: 0, content: Content::Map(Vec::new()) };
    loader.apply_overrides(&mut overrides, problems)?;
    let file = TargetFile { source: source.clone(), root, scenario_parameters: overrides.take("parameters") };
    check_parameters_exist(&file, problems);
    read(loader, &file, DEFAULT_SETTINGS, problems)
}

/// Validates a target file without a scenario, in each of its TLS modes and releases.
pub(super) fn check_file(loader: &Loader, source: &Source, root: Node, problems: &mut Problems) {
    let file = TargetFile { source: source.clone(), root: Arc::new(root), scenario_parameters: None };
    let declared_modes = file.root.entries_at("tls").iter().take(TLS_MODE_COUNT).map(|mode| mode.key.as_str());
    for tls in declared_modes.chain([DEFAULT_SETTINGS.tls]) {
        for release in [Release::Current, Release::Previous] {
            // A scenario reads the target with only one TLS mode and one release, so each combination is counted
            // separately towards the limit on expansion.
            let expanded_bytes = problems.expanded_bytes.clone();
            let problems =
                &mut Problems { file: problems.file, found: problems.found, expanded_bytes: &expanded_bytes };
            read(loader, &file, ClusterSettings { tls, release, ..DEFAULT_SETTINGS }, problems);
        }
    }
}

/// Returns the target's YAML with its values substituted, as they would be for a default cluster.
pub(super) fn substituted_yaml(loader: &Loader, file: &TargetFile, problems: &mut Problems) -> Option<Arc<Node>> {
    loader.target_cache.substituted.get_or_read(cache_key(loader, file, DEFAULT_SETTINGS), problems, |problems| {
        let mut root = Node::clone(&file.root);
        target_values(loader, file, DEFAULT_SETTINGS, problems).substitute(&mut root, problems);
        Some(root)
    })
}

fn read(loader: &Loader, file: &TargetFile, settings: ClusterSettings, problems: &mut Problems) -> Option<Target> {
    let values = target_values(loader, file, settings, problems);
    let mut root = Node::clone(&file.root);
    values.substitute(&mut root, problems);
    problems.check_limits()?;
    let mut target: Target = decode(&TARGET_SCHEMA, "target", &root, problems)?;

    let context = LoadContext { source: &file.source, bundle: &loader.bundle, values: &values };
    // A path may contain a required parameter, so files can be found only if every required parameter is given.
    let read_files = missing_parameters(file).next().is_none();
    // The placeholder of a missing parameter is no password.
    let login = target.login.clone().filter(|_| read_files);
    for manifest in &mut target.cert_manager {
        context.load_supplied_manifest(manifest, root.line_of("cert-manager"), problems);
    }
    for (path, steps) in target.step_lists() {
        for (step, node) in steps.iter_mut().zip(root.items_at(path)) {
            context.load_install_step(step, node, read_files, problems);
            if let Some(login) = &login {
                remember_login_password(login, step, node);
            }
        }
    }
    validate::check_target(&target, &root, &requirement::ids(&loader.bundle), problems);
    validate::check_archives_exist(&target.images, &file.source, root.line_of("images"), problems);
    Some(target)
}

/// Remembers the password if this step, whose YAML is `node`, writes it to the Secret that `login` names.
fn remember_login_password(login: &PasswordLogin, step: &InstallStep, node: &Node) {
    let is_login_secret = |kind: &Value, name: &Value| *kind == "Secret" && *name == login.secret.as_str();
    if let InstallStep::Apply(manifest) = step {
        for object in manifest.objects() {
            if is_login_secret(&object["kind"], &object["metadata"]["name"]) {
                secrets::remember_password_at(object, &login.key);
            }
        }
    }
    if let Some(patch) = node.get("patch").map(Node::to_json)
        && is_login_secret(&patch["kind"], &patch["name"])
    {
        secrets::remember_password_at(&patch["merge"], &login.key);
    }
}

/// Returns the values that `$(name)` can refer to in the target file and its manifests.
fn target_values(loader: &Loader, file: &TargetFile, settings: ClusterSettings, problems: &mut Problems) -> Values {
    let mut values = loader.built_in_values(settings.domain);
    values.set("members", settings.members);
    values.set("auth", settings.auth);
    values.defer("pod");
    let scenario_parameters = file.scenario_parameters.as_ref();
    for Entry { key, .. } in file.root.entries_at("required") {
        // A missing parameter gets its own name as a placeholder, so that the rest of the file can still be checked.
        let given = scenario_parameters.and_then(|parameters| parameters.get(key));
        values.insert(key, given.cloned().unwrap_or_else(|| Node::plain(key)));
    }

    // A scenario whose TLS mode the target lacks will be skipped. The scenario must still load, so it gets the first
    // mode's values.
    let tls_modes = file.root.entries_at("tls");
    let tls_mode = tls_modes.iter().find(|mode| mode.key == settings.tls).or(tls_modes.first());
    // Each layer can refer to the values of earlier layers, and overrides them. The scenario's parameters are applied
    // twice, so that the TLS mode's values can refer to them but cannot override them.
    let layers = [
        file.root.get("parameters"),
        scenario_parameters,
        tls_mode.map(|mode| &mode.value),
        scenario_parameters,
        file.root.get("previous").filter(|_| settings.release == Release::Previous),
    ];
    for mut layer in layers.into_iter().flatten().cloned() {
        values.substitute(&mut layer, problems);
        values.extend(&layer);
    }
    values
}

/// Returns the target's required parameters that the scenario does not give.
fn missing_parameters(file: &TargetFile) -> impl Iterator<Item = &Entry> {
    let is_given = |key: &str| file.scenario_parameters.as_ref().is_some_and(|given| given.get(key).is_some());
    file.root.entries_at("required").iter().filter(move |entry| !is_given(&entry.key))
}

/// Reports each parameter that the scenario gives and that the target does not have.
fn check_parameters_exist(file: &TargetFile, problems: &mut Problems) {
    let declared = file.root.entries_at("parameters").iter().chain(file.root.entries_at("required"));
    let known: Vec<&str> = declared.map(|entry| entry.key.as_str()).collect();
    for Entry { key, line, .. } in file.scenario_parameters.iter().flat_map(Node::entries) {
        if !known.contains(&key.as_str()) {
            let message = format!("the target has no parameter `{key}`; {}", suggest(key, &known));
            let origin = if *line == 0 { "--set" } else { problems.file };
            problems.for_file(origin).add(*line, message);
        }
    }
}

/// Returns a text that covers everything that the target's values depend on.
fn cache_key(loader: &Loader, file: &TargetFile, settings: ClusterSettings) -> String {
    let parameters = file.scenario_parameters.as_ref().map(Node::inline);
    let is_existing_cluster = loader.existing_cluster.is_some();
    format!("{:?} {parameters:?} {settings:?} {is_existing_cluster}", file.source)
}
