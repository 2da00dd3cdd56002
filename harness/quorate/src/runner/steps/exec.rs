//! The `exec` step.

use crate::runner::cluster::Cluster;
use crate::runner::selection::MemberSelection;
use futures::future::try_join_all;
use quorate_lab::StepError;
use quorate_spec::Exec;

/// Runs the command once. With `on`, runs it beside each selected member, all at the same time.
pub(in crate::runner) async fn run(
    cluster: &Cluster<'_>,
    selection: &mut MemberSelection,
    exec: &Exec,
) -> Result<(), StepError> {
    let Some(selector) = exec.on else { return cluster.lab.exec(exec, cluster.plan, None).await };
    let members = selection.select(cluster, selector).await?;
    try_join_all(members.iter().map(|member| cluster.lab.exec(exec, cluster.plan, Some(member)))).await?;
    Ok(())
}
