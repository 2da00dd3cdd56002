//! Disks that are full, or slow to sync.

use super::process::Processes;
use super::{Faults, Undo};
use crate::{Lab, Member, wait};
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use std::time::Duration;

const FILLER: &str = "/lab/disk/filler";
const PAGE: u64 = 4096;
const PROOF_LIMIT: Duration = Duration::from_secs(10);
const PROBE_KEY: &str = "/quorate-probe/sync";

/// etcd exits when it cannot commit, and nothing else in this lab would start it again.
async fn free_disk(lab: &Lab, member: &Member) -> Result<()> {
    lab.shell(member).await?.run(&format!("rm -f {FILLER}")).await?;
    if lab.view.pods().iter().any(|pod| pod.name == member.name && pod.state == "Exited") {
        lab.containers()?.service(&member.name)?.restart().await?;
    }
    Ok(())
}

impl Faults {
    pub async fn fill_disk(&mut self, lab: &Lab, members: &[Member], leave: u64) -> Result<()> {
        for member in members {
            let folders = super::data::folders(&lab.containers()?.service(&member.name)?.program().command);
            ensure!(
                folders.iter().any(|folder| folder.starts_with("/lab/disk/")),
                "{} keeps nothing on /lab/disk",
                member.name
            );
        }
        // It must be the small disk in memory, and never the host's.
        let fill = format!(
            "[ $(stat -f -c %T /lab/disk) = tmpfs ]; head -c {leave} /dev/zero >{FILLER}.spare || true; \
             cat /dev/zero >>{FILLER} || true; rm {FILLER}.spare; \
             [ -s {FILLER} ] || {{ echo there was no room to take; exit 1; }}; echo; echo $(($(stat -f -c '%a * %S' /lab/disk)))"
        );
        let free = try_join_all(members.iter().map(async |member| lab.shell(member).await?.run(&fill).await)).await;
        let filled = members.to_vec();
        let undo =
            Undo::by(async move |lab| try_join_all(filled.iter().map(|one| free_disk(lab, one))).await.map(drop));
        self.applied(lab, "fill-disk", members, undo);
        let proof = free.and_then(|free| {
            let free = free
                .iter()
                .map(|said| said.lines().last().unwrap_or_default().parse())
                .collect::<Result<Vec<u64>, _>>()?;
            ensure!(free.iter().all(|bytes| *bytes <= leave.next_multiple_of(PAGE)), "{free:?} bytes are free");
            Ok(format!("{free:?} bytes are free"))
        });
        self.proved(lab, proof)
    }

    /// strace holds each of a member's threads at the start of a sync. Other calls only pass through it.
    pub async fn stall_disk(&mut self, lab: &Lab, members: &[Member], by: Duration) -> Result<()> {
        let trace = |member: &Member| format!("/tmp/stall-{}-{}", self.count, member.name);
        let attach = async |member: &Member| {
            let (process, trace) = (Processes::of(lab, member).await?, trace(member));
            let inject = format!("-e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_enter={}us", by.as_micros());
            let start = format!("strace -f -qq {inject} -p '{}' >{trace} 2>&1 & echo $!", process.ids);
            let tracer = process.shell.run(&start).await?.trim().to_owned();
            let untraced = format!(
                "for id in {}; do grep -hs ^TracerPid /proc/$id/task/*/status || true; done | grep -cvw {tracer} || true",
                process.ids
            );
            wait::until("strace to attach", PROOF_LIMIT, || async {
                let threads = process.shell.run(&untraced).await?;
                ensure!(threads.trim() == "0", "{} threads of {} are not traced", threads.trim(), member.name);
                Ok(())
            })
            .await?;
            anyhow::Ok((process, trace, tracer))
        };
        let tracers = try_join_all(members.iter().map(attach)).await?;
        // The tracer ends with the member, and its number may have gone to another process since.
        let detach = |tracer: &str| format!("if grep -qsx strace /proc/{tracer}/comm; then kill -KILL {tracer}; fi");
        let undo = members.iter().zip(&tracers).map(|(member, (.., tracer))| (member.clone(), detach(tracer)));
        self.applied(lab, "stall-disk", members, Undo::scripts(undo));

        let members = members.to_vec();
        self.prove_later(async move |lab| {
            let stalled = members.iter().zip(&tracers).map(|(member, (process, trace, _))| {
                wait::until("a sync to be held", PROOF_LIMIT, move || async move {
                    // The signals by which Go preempts its threads may come first.
                    let said = process.shell.run(&format!("grep -m 1 'sync(' {trace} || head -n 3 {trace}")).await?;
                    if !said.contains("sync(") {
                        // An idle member has nothing to sync. This write is only a prod, so its outcome does not matter.
                        let prod =
                            |mut client: etcd_client::Client| async move { client.put(PROBE_KEY, "", None).await };
                        let _ = lab.etcd.call(member, Duration::from_millis(100), prod).await;
                        anyhow::bail!("strace said `{}`", said.trim());
                    }
                    Ok(format!("a sync of {} is held", member.name))
                })
            });
            try_join_all(stalled).await.map(|held| held.join(", "))
        });
        Ok(())
    }
}
