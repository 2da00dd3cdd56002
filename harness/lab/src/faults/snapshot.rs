//! Saving a snapshot, and replacing the whole cluster with it.

use super::Faults;
use crate::containers::{Program, Service};
use crate::{Etcd, Lab, Member, Stop, wait};
use anyhow::{Context, Result, anyhow, ensure};
use futures::future::try_join_all;
use quorate_judge::history::Event;
use quorate_spec::{InstallStep, Plan, Restore};
use std::io::Write;
use std::time::Duration;
use tempfile::NamedTempFile;

const LIMIT: Duration = Duration::from_mins(2);
const IN_SANDBOX: &str = "/lab/snapshot.db";

pub(super) struct Snapshot {
    file: NamedTempFile,
    /// `etcdutl` took restoring over from `etcdctl` in 3.5.
    program: &'static str,
}

async fn revision(etcd: &Etcd, member: &Member) -> Result<i64> {
    let reply = etcd.call(member, LIMIT, |mut client| async move { client.get("/", None).await }).await?;
    Ok(reply.header().context("the reply has no header")?.revision())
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
    ) -> Result<(), Stop> {
        let before = revision(&lab.etcd, via).await?;
        lab.carry_out(plan, steps).await?;
        if revision(&lab.etcd, via).await? != before {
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
    ) -> Result<(), Stop> {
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
            ended
                .await
                .map_err(|last| Stop::late("target", format!("the members to be replaced within {LIMIT:?}"), &last))?;
            Ok(lab.recorder.record(Event::Restore { snapshot: name.to_owned() }))
        };
        tokio::try_join!(lab.carry_out(plan, steps), replaced).map(drop)
    }

    /// No client may write meanwhile, as the history needs the snapshot's exact revision and etcd does not give it.
    pub async fn snapshot(&mut self, lab: &Lab, etcd: &Etcd, member: &Member, name: &str) -> Result<()> {
        let version =
            etcd.call(member, LIMIT, |mut client| async move { client.status().await }).await?.version().to_owned();
        let program = if version.as_str() < "3.5" { "etcdctl" } else { "etcdutl" };
        // A lease that expires is a write too, so a snapshot counts only between two equal revisions.
        let (file, revision) = wait::until("a snapshot of a quiet cluster", LIMIT, || async {
            let before = revision(etcd, member).await?;
            let mut stream = etcd.call(member, LIMIT, |mut client| async move { client.snapshot().await }).await?;
            let mut file = NamedTempFile::new()?;
            while let Some(part) = stream.message().await? {
                file.write_all(part.blob())?;
            }
            ensure!(revision(etcd, member).await? == before, "the revision kept moving");
            Ok((file, before))
        })
        .await?;
        lab.recorder.record(Event::Snapshot { name: name.to_owned(), revision });
        self.snapshots.insert(name.to_owned(), Snapshot { file, program });
        Ok(())
    }

    /// Heals every fault, kills every member, and starts them all on the snapshot. No client may call meanwhile.
    pub async fn restore(&mut self, lab: &Lab, Restore { snapshot: name, flags }: &Restore) -> Result<()> {
        let containers = lab.containers()?;
        ensure!(self.snapshots.contains_key(name), "no step has saved the snapshot {name}");
        self.heal_all(lab).await?;
        let members = lab.view.members();
        self.kill(lab, &members, false).await?;
        let services = members.iter().map(|member| containers.service(&member.name)).collect::<Result<Vec<_>>>()?;
        try_join_all(services.iter().map(|service| replace_data(service, &self.snapshots[name], flags))).await?;
        lab.recorder.record(Event::Restore { snapshot: name.to_owned() });
        self.heal_last(lab).await
    }
}

async fn replace_data(service: &Service, snapshot: &Snapshot, further: &[String]) -> Result<()> {
    let Program { image, command } = service.program();
    service.shell.run(&format!("rm -rf {}", super::data::folders(&command).join(" "))).await?;
    let mut copy = tokio::process::Command::new("docker");
    copy.arg("cp").arg(snapshot.file.path()).arg(format!("{}:{IN_SANDBOX}", service.shell.container));
    crate::command::output(&mut copy, LIMIT).await?;

    let program = format!("/usr/local/bin/{}", snapshot.program);
    let identity = [
        "--name",
        "--data-dir",
        "--wal-dir",
        "--initial-cluster",
        "--initial-cluster-token",
        "--initial-advertise-peer-urls",
    ];
    let flags = identity.iter().filter_map(|name| Some(format!("{name}={}", command.value(name)?)));
    let words = [&program, "snapshot", "restore", IN_SANDBOX]
        .map(str::to_owned)
        .into_iter()
        .chain(flags)
        .chain(further.to_vec());
    service.run_beside(&image, &words.collect::<Vec<_>>(), LIMIT).await?.succeeded(&program).map(drop)
}
