//! Saving a snapshot, and replacing the whole cluster with it.

use super::{Faults, Undo};
use crate::containers::{CommandLine, Program, Service};
use crate::etcd::Etcd;
use crate::host::wait;
use crate::lab::Lab;
use crate::record::{Member, StepError};
use anyhow::{Context, Result, anyhow, ensure};
use etcd_client::GetOptions;
use futures::future::try_join_all;
use quorate_judge::history::Event;
use quorate_spec::{InstallStep, Plan, Restore};
use std::io::Write;
use std::path::Path;
use std::time::Duration;
use tempfile::NamedTempFile;

const LIMIT: Duration = Duration::from_mins(2);
const IN_SANDBOX: &str = "/lab/snapshot.db";

async fn revision(etcd: &Etcd, member: &Member, options: GetOptions) -> Result<i64> {
    let reply = etcd.call(member, LIMIT, |mut client| async move { client.get("/", Some(options)).await }).await?;
    Ok(reply.header().context("the reply has no header")?.revision())
}

/// The program that restores snapshots, given the output of `etcd --version`. `etcdutl` took that over in 3.5.
fn restoring_program(version_output: &str) -> Result<&'static str> {
    let version = version_output.lines().find_map(|line| line.strip_prefix("etcd Version: ")).unwrap_or_default();
    let numbers: Vec<u32> = version.split('.').take(2).map_while(|number| number.parse().ok()).collect();
    ensure!(numbers.len() == 2, "`etcd --version` gave no version: {version_output}");
    Ok(if numbers[..] < [3, 5][..] { "/usr/local/bin/etcdctl" } else { "/usr/local/bin/etcdutl" })
}

impl Faults {
    /// As [`Self::snapshot`], by the target's steps.
    pub async fn back_up(
        &mut self,
        lab: &Lab,
        plan: &Plan,
        steps: &[InstallStep],
        via: &Member,
        name: &str,
    ) -> Result<(), StepError> {
        let before = revision(&lab.etcd, via, GetOptions::new()).await?;
        lab.carry_out(plan, steps).await?;
        if revision(&lab.etcd, via, GetOptions::new()).await? != before {
            return Err(anyhow!("something wrote during the backup, so its revision is not known").into());
        }
        lab.recorder.record(Event::Snapshot { name: name.to_owned(), revision: before });
        self.backup = Some(name.to_owned());
        Ok(())
    }

    /// As [`Self::restore`], by the target's steps. The old cluster is over when all its processes are.
    pub async fn restore_backup(
        &mut self,
        lab: &Lab,
        plan: &Plan,
        steps: &[InstallStep],
        name: &str,
    ) -> Result<(), StepError> {
        if self.backup.as_deref() != Some(name) {
            return Err(anyhow!("a target restores its latest backup, and that is not {name}").into());
        }
        self.heal_all(lab).await?;
        let old = lab.view.members();
        self.moment = lab.recorder.now();
        let replaced = async {
            let ended = wait::until("the old members to end", LIMIT, || async {
                let now = lab.view.members();
                let runs =
                    |old: &&Member| old.container.is_some() && now.iter().any(|now| now.container == old.container);
                old.iter().find(runs).map_or(Ok(()), |old| Err(anyhow!("{} running as before", old.name)))
            });
            ended.await.map_err(|last| {
                StepError::late("target", format!("the members to be replaced within {LIMIT:?}"), &last)
            })?;
            Ok(lab.recorder.record(Event::Restore { snapshot: name.to_owned() }))
        };
        tokio::try_join!(lab.carry_out(plan, steps), replaced).map(drop)
    }

    /// No client may write meanwhile, as the history needs the snapshot's exact revision and etcd does not give it.
    /// Without a quorum, the snapshot is what `member` has applied.
    pub async fn snapshot(
        &mut self,
        lab: &Lab,
        etcd: &Etcd,
        member: &Member,
        name: &str,
        has_quorum: bool,
    ) -> Result<()> {
        let read = || if has_quorum { GetOptions::new() } else { GetOptions::new().with_serializable() };
        // A lease that expires is a write too, so a snapshot counts only between two equal revisions.
        let (file, revision) = wait::until("a snapshot of a quiet cluster", LIMIT, || async {
            let before = revision(etcd, member, read()).await?;
            let mut stream = etcd.call(member, LIMIT, |mut client| async move { client.snapshot().await }).await?;
            let mut file = NamedTempFile::new()?;
            while let Some(part) = stream.message().await? {
                file.write_all(part.blob())?;
            }
            ensure!(revision(etcd, member, read()).await? == before, "the revision kept moving");
            Ok((file, before))
        })
        .await?;
        lab.recorder.record(Event::Snapshot { name: name.to_owned(), revision });
        self.snapshots.insert(name.to_owned(), file);
        Ok(())
    }

    /// Heals every fault, kills every member that still runs, and starts them all on the snapshot. No client may call meanwhile.
    pub async fn restore(&mut self, lab: &Lab, Restore { snapshot: name, flags }: &Restore) -> Result<()> {
        let containers = lab.containers()?;
        ensure!(self.snapshots.contains_key(name), "no step has saved the snapshot {name}");
        self.heal_all(lab).await?;
        let members = lab.view.members();
        let services = members.iter().map(|member| containers.service(&member.name)).collect::<Result<Vec<_>>>()?;
        let commands = try_join_all(services.iter().map(|service| restore_command(lab, service, flags))).await?;

        self.applied(lab, "kill-process", &members, Undo::restart(&members));
        let stopped = try_join_all(services.iter().map(|service| service.stop(0))).await;
        self.proved(lab, stopped.map(|_| "every member's container has ended".to_owned()))?;
        let snapshot = self.snapshots[name].path();
        try_join_all(services.iter().zip(&commands).map(|(service, command)| replace_data(service, snapshot, command)))
            .await?;
        lab.recorder.record(Event::Restore { snapshot: name.to_owned() });
        self.heal_last(lab).await
    }
}

/// The command that restores one member, with the release that the member is to run. Each of `flags` replaces the
/// member's own flag of that name.
async fn restore_command(lab: &Lab, service: &Service, flags: &[String]) -> Result<CommandLine> {
    let Program { image, command: etcd } = service.program();
    let version = service.run_beside(&image, &[etcd.0[0].clone(), "--version".to_owned()], LIMIT).await?;
    let program = restoring_program(&version.succeeded("etcd --version")?.output)?;
    let identity = [
        "--name",
        "--data-dir",
        "--wal-dir",
        "--initial-cluster",
        "--initial-cluster-token",
        "--initial-advertise-peer-urls",
    ];
    let mut command = CommandLine([program, "snapshot", "restore", IN_SANDBOX].map(str::to_owned).into());
    command.0.extend(identity.iter().filter_map(|name| Some(format!("{name}={}", etcd.value(name)?))));
    command.set(&lab.fill(flags.to_vec(), Some(&service.member)).await?);
    Ok(command)
}

async fn replace_data(service: &Service, snapshot: &Path, restore: &CommandLine) -> Result<()> {
    let Program { image, command } = service.program();
    service.shell.run(&format!("rm -rf {}", super::data::folders(&command).join(" "))).await?;
    let mut copy = tokio::process::Command::new("docker");
    copy.arg("cp").arg(snapshot).arg(format!("{}:{IN_SANDBOX}", service.shell.container));
    crate::host::command::output(&mut copy, LIMIT).await?;
    service.run_beside(&image, &restore.0, LIMIT).await?.succeeded(&restore.0[0]).map(drop)
}

#[cfg(test)]
mod tests {
    #[test]
    fn releases_are_compared_by_their_numbers() {
        let program = |version: &str| super::restoring_program(&format!("etcd Version: {version}\nGit SHA: a\n"));
        assert!(program("3.4.23").unwrap().ends_with("etcdctl"));
        for version in ["3.5.0", "3.10.1", "4.0.0-alpha.0"] {
            assert!(program(version).unwrap().ends_with("etcdutl"), "{version}");
        }
        assert!(program("unknown").is_err());
    }
}
