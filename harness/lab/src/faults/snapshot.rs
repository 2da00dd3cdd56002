//! `snapshot` and `restore`: saving the data, and replacing the whole cluster with it.
//!
//! No client may change the store during either step. The history needs a snapshot's exact revision, which etcd does not
//! report, so the revision must not change while the snapshot is taken.

use super::damage::DataFolders;
use super::stop_all::StopAll;
use super::{Faults, Targets};
use crate::backend::{Backend, CommandLine, Program, values};
use crate::etcd::Etcd;
use crate::host::wait;
use crate::record::{Member, StepError};
use anyhow::{Context, Result, anyhow, ensure};
use etcd_client::GetOptions;
use futures::future::try_join_all;
use quorate_judge::history::Event;
use quorate_spec::{InstallStep, Plan, Restore, Version};
use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::time::Duration;
use tempfile::NamedTempFile;

const LIMIT: Duration = Duration::from_mins(2);
/// Where a member gets its copy of the snapshot.
const SNAPSHOT_COPY: &str = "/lab/snapshot.db";
/// The flags of etcd that `snapshot restore` takes too.
const IDENTITY_FLAGS: [&str; 5] =
    ["--name", "--data-dir", "--wal-dir", "--initial-cluster-token", "--initial-advertise-peer-urls"];

/// What a scenario has saved.
#[derive(Default)]
pub(super) struct Snapshots {
    files: HashMap<String, NamedTempFile>,
    /// The name of the latest backup that the target made.
    latest_backup: Option<String>,
}

pub(super) async fn revision_of(etcd: &Etcd, member: &Member, options: GetOptions) -> Result<i64> {
    let reply = etcd.call(member, LIMIT, |mut client| async move { client.get("/", Some(options)).await }).await?;
    Ok(reply.header().context("the reply has no header")?.revision())
}

/// Saves a snapshot of `member`. Without a quorum, the snapshot holds what that member has applied.
pub async fn save(lab: &dyn Backend, faults: &mut Faults, member: &Member, name: &str, has_quorum: bool) -> Result<()> {
    let etcd = lab.etcd();
    let read = || if has_quorum { GetOptions::new() } else { GetOptions::new().with_serializable() };
    // A lease that expires is a write too, so a snapshot counts only if the revision is the same before and after.
    let (file, revision) = wait::until("a snapshot of a quiet cluster", LIMIT, || async {
        let before = revision_of(etcd, member, read()).await?;
        let mut stream = etcd.call(member, LIMIT, |mut client| async move { client.snapshot().await }).await?;
        let mut file = NamedTempFile::new()?;
        while let Some(part) = stream.message().await? {
            file.write_all(part.blob())?;
        }
        ensure!(revision_of(etcd, member, read()).await? == before, "the revision kept moving");
        Ok((file, before))
    })
    .await?;
    lab.recorder().record(Event::Snapshot { name: name.to_owned(), revision });
    faults.snapshots.files.insert(name.to_owned(), file);
    Ok(())
}

/// Heals every fault, kills every member that still runs, and starts all members on the snapshot.
pub async fn restore(lab: &dyn Backend, faults: &mut Faults, restore: &Restore) -> Result<(), StepError> {
    let name = &restore.snapshot;
    let saved = faults.snapshots.files.get(name).with_context(|| format!("no step has saved the snapshot {name}"))?;
    let snapshot = saved.path().to_owned();
    faults.heal_all(lab).await?;
    let members = Targets::new(&lab.view().members())?;
    let programs = members.iter().map(|member| lab.program(&member.name)).collect::<Result<Vec<_>>>()?;
    // A member's own `--initial-cluster` is out of date once another member has been added or removed.
    let peers = Vec::from_iter(programs.iter().flat_map(|program| peer_entries(&program.command())));
    let commands =
        try_join_all(programs.iter().map(|program| restore_command(lab, &**program, &peers, &restore.flags))).await?;

    faults.run(lab, StopAll::by_killing(members)).await?;
    let replacements =
        programs.iter().zip(&commands).map(|(program, command)| replace_data(&**program, &snapshot, command));
    try_join_all(replacements).await?;
    lab.recorder().record(Event::Restore { snapshot: name.clone() });
    lab.etcd().forget_tokens();
    Ok(faults.heal_last(lab).await?)
}

/// Returns a member's entries in `--initial-cluster`.
fn peer_entries(etcd: &CommandLine) -> Vec<String> {
    let name = etcd.value("--name").unwrap_or("default");
    let urls = etcd.value("--initial-advertise-peer-urls").unwrap_or("http://localhost:2380");
    urls.split(',').map(|url| format!("{name}={url}")).collect()
}

/// Returns the command that restores one member, using the release that the member runs. `peers` are the entries of
/// `--initial-cluster`. Each of `flags` replaces the flag of that name.
async fn restore_command(
    lab: &dyn Backend,
    program: &dyn Program,
    peers: &[String],
    flags: &[String],
) -> Result<CommandLine> {
    let etcd = program.command();
    let version = program.run_beside(&[etcd.program().to_owned(), "--version".to_owned()], LIMIT).await?;
    let tool = restore_tool(&version.succeeded("etcd --version")?.output)?;
    let subcommand = ["snapshot", "restore", SNAPSHOT_COPY].map(str::to_owned);
    let identity = IDENTITY_FLAGS.iter().filter_map(|flag| Some(format!("{flag}={}", etcd.value(flag)?)));
    let mut command = CommandLine::new(tool, subcommand.into_iter().chain(identity));
    command.set(&[format!("--initial-cluster={}", peers.join(","))]);
    command.set(&values::fill(lab, flags.to_vec(), Some(program.member())).await?);
    Ok(command)
}

/// Returns the program that restores snapshots, given the output of `etcd --version`: `etcdctl` before 3.5, and
/// `etcdutl` from 3.5 on.
fn restore_tool(version_output: &str) -> Result<&'static str> {
    let version = version_output.lines().find_map(|line| line.strip_prefix("etcd Version: ")).and_then(Version::parse);
    let version = version.with_context(|| format!("`etcd --version` gave no version: {version_output}"))?;
    Ok(if version < Version::new_minor(3, 5) { "etcdctl" } else { "etcdutl" })
}

async fn replace_data(program: &dyn Program, snapshot: &Path, restore: &CommandLine) -> Result<()> {
    program.shell().run(&DataFolders::of(&program.command()).delete_script()).await?;
    program.copy_file(snapshot, SNAPSHOT_COPY).await?;
    program.run_beside(restore.words(), LIMIT).await?.succeeded(restore.program()).map(drop)
}

/// Like [`save`], through the target's own backup `steps`. The revision is read from the member `via`.
pub async fn back_up_through_target(
    lab: &dyn Backend,
    faults: &mut Faults,
    plan: &Plan,
    steps: &[InstallStep],
    via: &Member,
    name: &str,
) -> Result<(), StepError> {
    let before = revision_of(lab.etcd(), via, GetOptions::new()).await?;
    lab.require_target()?.run_steps(plan, steps).await?;
    if revision_of(lab.etcd(), via, GetOptions::new()).await? != before {
        return Err(anyhow!("something wrote during the backup, so its revision is not known").into());
    }
    lab.recorder().record(Event::Snapshot { name: name.to_owned(), revision: before });
    faults.snapshots.latest_backup = Some(name.to_owned());
    Ok(())
}

/// Like [`restore`], through the target's own restore `steps`. The history records the restore at the moment when the
/// last of the old members' containers has ended.
pub async fn restore_through_target(
    lab: &dyn Backend,
    faults: &mut Faults,
    plan: &Plan,
    steps: &[InstallStep],
    name: &str,
) -> Result<(), StepError> {
    if faults.snapshots.latest_backup.as_deref() != Some(name) {
        return Err(anyhow!("a target restores its latest backup, and that is not {name}").into());
    }
    faults.heal_all(lab).await?;
    let old_members = lab.view().members();
    faults.restart_clock(lab);
    let check_replaced = || async {
        let members = lab.view().members();
        for old in old_members.iter().filter(|old| old.container.is_some()) {
            ensure!(members.iter().all(|member| member.container != old.container), "{} running as before", old.name);
        }
        Ok(())
    };
    let record_restore = async {
        let expected = format!("the members to be replaced within {LIMIT:?}");
        let replaced = wait::within("the old members to end", LIMIT, check_replaced).await;
        replaced.map_err(|last| StepError::late("target", expected, &last))?;
        lab.etcd().forget_tokens();
        Ok(lab.recorder().record(Event::Restore { snapshot: name.to_owned() }))
    };
    let target = lab.require_target()?;
    tokio::try_join!(target.run_steps(plan, steps), record_restore).map(drop)
}

#[cfg(test)]
mod tests {
    #[test]
    fn releases_are_compared_by_their_numbers() {
        let tool = |version: &str| super::restore_tool(&format!("etcd Version: {version}\nGit SHA: a\n"));
        assert!(tool("3.4.23").unwrap().ends_with("etcdctl"));
        for version in ["3.5.0", "3.10.1", "4.0.0-alpha.0"] {
            assert!(tool(version).unwrap().ends_with("etcdutl"), "{version}");
        }
        assert!(tool("unknown").is_err());
    }
}
