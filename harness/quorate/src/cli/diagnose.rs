//! `quorate diagnose` and `quorate init --from-cluster`.

use super::options::{DiagnoseOptions, InspectOptions, parameters};
use super::{CommandError, CommandResult, Status, files};
use crate::output::console::{Console, colour, print, sanitize, sanitize_json};
use crate::scenarios;
use anyhow::{Result, anyhow};
use quorate_lab::diagnose::{
    AccessMode, Capture, CaptureOptions, ClusterCollector, ClusterReport, Endpoints, Observations,
};
use quorate_lab::{Connection, quote};
use quorate_report::{ClusterDiagnosis, Diagnosis};
use quorate_spec::{Loader, Target, secrets};
use std::path::{Path, PathBuf};

/// The etcd clusters that were found in one namespace.
struct CollectedNamespace {
    connection: Connection,
    name: String,
    clusters: Vec<Observations>,
}

async fn collect_namespace(
    options: &InspectOptions,
    target: Option<&Target>,
    connection_flags: Endpoints,
) -> Result<CollectedNamespace> {
    let connection = Connection::open(options.kubeconfig.as_deref(), options.context.as_deref(), false).await?;
    let name = options.namespace.as_ref().unwrap_or(&connection.namespace).clone();
    let access = match options.relay.clone() {
        Some(image) => AccessMode::Relay { image },
        None => AccessMode::PortForward,
    };
    let clusters = ClusterCollector::new(&connection, &name, target, connection_flags, access).collect().await?;
    Ok(CollectedNamespace { connection, name, clusters })
}

fn judge_cluster(observations: &Observations) -> ClusterDiagnosis {
    let report = ClusterReport::new(observations);
    let mut diagnosis = ClusterDiagnosis::new(report.name, &report.evidence, report.unchecked);
    // Redact these texts before they are wrapped for the terminal, because a line break could separate a password from
    // the words that identify it as one.
    let findings = diagnosis.causes.iter_mut().flat_map(|found| [&mut found.cause.evidence, &mut found.cause.fix]);
    let reasons = diagnosis.unchecked.iter_mut().map(|check| &mut check.why);
    for text in findings.chain(reasons) {
        *text = secrets::redact(text).into_owned();
    }
    diagnosis
}

pub(super) async fn diagnose(options: &DiagnoseOptions, console: &Console) -> CommandResult {
    let endpoints = options.inspect.endpoints(&options.endpoints, options.insecure_skip_tls_verify)?;
    let loader = Loader { target: options.target.clone(), overrides: parameters(&options.set), ..scenarios::loader() };
    let target = if options.target.is_some() { Some(loader.standalone_target()?) } else { None };
    let diagnosis = if options.endpoints.is_empty() {
        let CollectedNamespace { connection, name, clusters } =
            collect_namespace(&options.inspect, target.as_ref(), endpoints).await?;
        let place = format!("namespace {name} of {} ({})", connection.context, connection.server);
        Diagnosis::new(place, clusters.iter().map(judge_cluster).collect())
    } else {
        let observations = endpoints.collect().await?;
        Diagnosis::new(endpoints.urls.join(", "), vec![judge_cluster(&observations)])
    };
    console.finish();
    if options.json {
        let json = serde_json::to_string_pretty(&diagnosis).map_err(anyhow::Error::from)?;
        print(&sanitize_json(&json));
    } else {
        print(&secrets::redact(&diagnosis.terminal(colour())));
    }
    Ok(diagnosis.verdict.into())
}

/// Writes a scenario, a target and perhaps a kind config. `cluster_name` is the value of `--etcd`.
pub(super) async fn capture(
    file: Option<PathBuf>,
    cluster_name: Option<&str>,
    options: &InspectOptions,
) -> CommandResult {
    let (scenario_path, name) = files::path_and_name(file, "scenario");
    let target_file = format!("{name}.target.yaml");
    let kind_config_file = format!("{name}.kind.yaml");
    let target_path = scenario_path.with_file_name(&target_file);
    let kind_config_path = scenario_path.with_file_name(&kind_config_file);
    if let Some(existing) = [&scenario_path, &target_path, &kind_config_path].into_iter().find(|path| path.exists()) {
        return Err(CommandError::Usage(format!("{} is there already; name another file", existing.display())));
    }

    let namespace = collect_namespace(options, None, options.endpoints(&[], false)?).await?;
    let observations = choose_cluster(&namespace.clusters, cluster_name)?;
    let capture_options = CaptureOptions {
        scenario_name: &format!("captured/{name}"),
        kubernetes_version: &namespace.connection.version,
        target_path: &target_file,
        kind_config_path: &kind_config_file,
    };
    let capture = Capture::new(observations, &capture_options)?;
    write_captured_file(&scenario_path, &capture.scenario)?;
    write_captured_file(&target_path, &capture.target)?;
    if let Some(kind_config) = &capture.kind_config {
        write_captured_file(&kind_config_path, kind_config)?;
    }

    let mut blocked_checks = ClusterReport::new(observations).unchecked;
    blocked_checks.retain(|check| check.blocked);
    for check in &blocked_checks {
        print(&sanitize(&format!("not captured: {}: {}", check.what, check.why)));
    }
    print(&sanitize(&format!("run it with: quorate run {}", quote(&scenario_path.to_string_lossy()))));
    Ok(if blocked_checks.is_empty() { Status::AsExpected } else { Status::Inconclusive })
}

/// Returns the cluster with the wanted name. Without a name, the namespace must have exactly one cluster.
fn choose_cluster<'a>(clusters: &'a [Observations], wanted: Option<&str>) -> Result<&'a Observations, CommandError> {
    if let [only] = clusters {
        if only.cluster_name().is_none() {
            // The last skipped check says that no etcd was found, and where to look instead.
            let not_found = ClusterReport::new(only).unchecked.pop();
            return Err(anyhow!(not_found.map(|check| check.why).unwrap_or_default()).into());
        }
        if wanted.is_none() {
            return Ok(only);
        }
    }
    clusters.iter().find(|cluster| cluster.cluster_name() == wanted).ok_or_else(|| {
        let names: Vec<&str> = clusters.iter().filter_map(Observations::cluster_name).collect();
        CommandError::Usage(format!("choose an etcd cluster with `--etcd`; the namespace has {names:?}"))
    })
}

fn write_captured_file(path: &Path, text: &str) -> Result<(), CommandError> {
    files::create(path, &secrets::with_stand_ins(text))?;
    print(&sanitize(&format!("wrote {}", quote(&path.to_string_lossy()))));
    Ok(())
}
