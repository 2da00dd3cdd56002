//! `--dry-run` and `clean` in a user's cluster.

use super::options::ClusterFlags;
use super::{CommandResult, Status, host};
use crate::output::console::{Console, print, sanitize};
use quorate_lab::Host;
use quorate_lab::existing::{Access, Existing, LAB_NAMESPACE};
use quorate_lab::images::ImageSettings;
use quorate_report::counted;
use quorate_spec::{GUEST_NAMESPACE, Loader, Plan};

/// Prints what each scenario would touch, or why it would be skipped.
pub(super) async fn dry_run<'a>(existing: &Existing, plans: impl IntoIterator<Item = &'a Plan>) -> CommandResult {
    let quorate_lab::Connection { context, server, .. } = &existing.connection;
    let mut lines = vec![format!(
        "In {context} ({server}), a run has the namespaces {LAB_NAMESPACE} and {GUEST_NAMESPACE}, and a relay pod."
    )];
    for undo in existing.pending_undos().await? {
        lines.push(format!("If the run that is using the cluster has died, this run would first {undo}."));
    }
    let loader = Loader { existing_cluster: Some(existing.facts()), ..crate::scenarios::loader() };
    let mut run = 0;
    let mut skipped = 0;
    for plan in plans {
        let permissions = existing.permissions(plan, &loader);
        let obstacles: Vec<String> =
            plan.skip().map_or_else(|| permissions.obstacles.iter().cloned().collect(), |skip| vec![skip.reason]);
        let details = if obstacles.is_empty() {
            run += 1;
            lines.push(format!("RUN  {}", plan.name()));
            Vec::from_iter(permissions.changes)
        } else {
            skipped += 1;
            lines.push(format!("SKIP {}", plan.name()));
            obstacles
        };
        lines.extend(details.iter().map(|detail| format!("       {detail}")));
    }
    lines.push(format!("{} would run, and {skipped} would be skipped; nothing was changed", counted(run, "scenario")));
    print(&sanitize(&lines.join("\n")));
    Ok(Status::AsExpected)
}

/// Removes what dead runs left in the cluster that the flags name, or on this machine if they name no cluster.
pub(super) async fn clean(cluster: &ClusterFlags, console: &Console) -> CommandResult {
    let Some(existing) = cluster.connect(Access::default()).await? else { return host::clean(console).await };
    let host = Host::for_existing(existing.clone(), ImageSettings::default(), console.progress());
    let done = existing.clean(&host.images).await?;
    console.finish();
    done.iter().for_each(|step| print(&sanitize(&format!("done: {step}"))));
    print(&sanitize(&format!("nothing of a dead run is left in {}", existing.connection.context)));
    Ok(Status::AsExpected)
}
