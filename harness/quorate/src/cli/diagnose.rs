//! `quorate diagnose` and `quorate init --from-cluster`.

use super::options::{DiagnoseOptions, LookOptions, parameters};
use super::{Outcome, Refusal, Status, files};
use crate::bundle;
use crate::console::{Console, colour, inert, inert_json, print};
use anyhow::Result;
use quorate_lab::diagnose::{ClusterCollector, Endpoints, Site, Way};
use quorate_lab::{Connection, quote};
use quorate_report::{Diagnosis, Examined};
use quorate_spec::{Loader, Target, secrets};
use std::path::PathBuf;

/// With the namespace that was looked at.
async fn look(
    options: &LookOptions,
    target: Option<&Target>,
    files: &Endpoints,
) -> Result<(Connection, String, Vec<Site>)> {
    let connection = Connection::open(options.kubeconfig.as_deref(), options.context.as_deref(), false).await?;
    let namespace = options.namespace.clone().unwrap_or(connection.namespace.clone());
    let way = options.relay.clone().map_or(Way::Forwarded, Way::Relayed);
    let sites = ClusterCollector::new(&connection, &namespace, target, files, way).take().await?;
    Ok((connection, namespace, sites))
}

pub(super) async fn diagnose(options: &DiagnoseOptions, console: &Console) -> Outcome {
    let files = options.look.files(&options.endpoints, options.insecure_skip_tls_verify)?;
    let loader = Loader { target: options.target.clone(), overrides: parameters(&options.set), ..bundle::loader() };
    let target = options.target.as_ref().map(|_| loader.target_alone()).transpose()?;
    let (place, sites) = if options.endpoints.is_empty() {
        let (connection, namespace, sites) = look(&options.look, target.as_ref(), &files).await?;
        (format!("namespace {namespace} of {} ({})", connection.context, connection.server), sites)
    } else {
        (files.urls.join(", "), vec![files.diagnose().await?])
    };
    console.finish();
    let diagnosis = Diagnosis::new(
        place,
        sites.into_iter().map(|site| Examined::new(site.name, &site.evidence, site.unchecked)).collect(),
    );
    print(&if options.json {
        inert_json(&serde_json::to_string_pretty(&diagnosis).map_err(anyhow::Error::from)?)
    } else {
        secrets::redact(&diagnosis.terminal(colour())).into_owned()
    });
    Ok(diagnosis.verdict.into())
}

pub(super) async fn capture(file: Option<PathBuf>, wanted: Option<&str>, options: &LookOptions) -> Outcome {
    let (file, name) = files::name_new(file, "scenario");
    let [target, kind] = ["target", "kind"].map(|what| file.with_file_name(format!("{name}.{what}.yaml")));
    if let Some(taken) = [&file, &target, &kind].into_iter().find(|path| path.exists()) {
        return Err(Refusal::Usage(format!("{} is there already; name another file", taken.display())));
    }
    let (connection, _, sites) = look(options, None, &options.files(&[], false)?).await?;
    let site = match (&sites[..], sites.iter().find(|site| Some(site.name.as_str()) == wanted)) {
        ([none], _) if none.name.is_empty() => {
            return Err(anyhow::anyhow!(none.unchecked.last().map(|gap| gap.why.clone()).unwrap_or_default()).into());
        }
        (_, Some(site)) => site,
        ([only], _) if wanted.is_none() => only,
        _ => {
            return Err(Refusal::Usage(format!(
                "name one with `--etcd`; there are {:?}",
                sites.iter().map(|site| &site.name).collect::<Vec<_>>()
            )));
        }
    };
    let capture = site.capture(
        &format!("captured/{name}"),
        &connection.version,
        (&format!("{name}.target.yaml"), &format!("{name}.kind.yaml")),
    )?;
    for (path, text) in [(&file, Some(capture.scenario)), (&target, Some(capture.target)), (&kind, capture.kind_config)]
    {
        let Some(text) = text else { continue };
        files::create(path, &secrets::with_stand_ins(&text))?;
        print(&inert(&format!("wrote {}", quote(&path.to_string_lossy()))));
    }
    let gaps: Vec<_> = site.unchecked.iter().filter(|gap| gap.blocked).collect();
    gaps.iter().for_each(|gap| print(&inert(&format!("not captured: {}: {}", gap.what, gap.why))));
    print(&inert(&format!("run it with: quorate run {}", quote(&file.to_string_lossy()))));
    Ok(if gaps.is_empty() { Status::AsExpected } else { Status::Inconclusive })
}
