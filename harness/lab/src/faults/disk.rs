//! Disks that are full, or slow to sync.

use super::hold::{Effect, trace_file};
use super::members::CALL_LIMIT;
use super::{Faults, Undo, names_of};
use crate::host::wait;
use crate::lab::Lab;
use crate::record::Member;
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use quorate_judge::history::PodState;
use std::time::Duration;

/// The start of the name of each file that takes up space. The number of its fault follows.
const FILLER: &str = "/lab/disk/filler";
const PAGE: u64 = 4096;
const PROOF_LIMIT: Duration = Duration::from_secs(10);
const PROBE_KEY: &str = "/quorate-probe/sync";

/// The script that writes `file` until `leave` bytes are free. It must be the small disk in memory, never the host's.
fn fill_script(file: &str, leave: u64) -> String {
    format!(
        "[ $(stat -f -c %T /lab/disk) = tmpfs ]; head -c {leave} /dev/zero >{file}.spare || true; \
         cat /dev/zero >>{file} || true; rm {file}.spare"
    )
}

/// etcd exits when it cannot commit, and nothing else in this lab would start it again.
async fn free_disk(lab: &Lab, member: &Member, fault: u32, was_killed: bool) -> Result<()> {
    lab.shell(member).await?.run(&format!("rm -f {FILLER}-{fault}-*")).await?;
    if !was_killed && lab.view.pods().iter().any(|pod| pod.name == member.name && pod.state == PodState::Exited) {
        lab.containers()?.service(&member.name)?.restart().await?;
    }
    Ok(())
}

/// The script that gives back the space that [`Faults::refill_script`] took for this `reason`.
pub(super) fn unfill_script(reason: &str) -> String {
    format!("rm -f {FILLER}-*-{reason}")
}

impl Faults {
    /// The script that keeps a member's disk full, if it is to be, after its data has been deleted for some `reason`.
    pub(super) fn refill_script(&self, member: &str, reason: &str) -> String {
        let mut lines = vec![super::NO_SCRIPT.to_owned()];
        for open in &self.open {
            for (_, leave) in open.consequences.full_disks.iter().filter(|(name, _)| name == member) {
                lines.push(fill_script(&format!("{FILLER}-{}-{reason}", open.number), *leave));
            }
        }
        lines.join("\n")
    }

    pub async fn fill_disk(&mut self, lab: &Lab, members: &[Member], leave: u64) -> Result<()> {
        for member in members {
            let folders = super::data::folders(&lab.containers()?.service(&member.name)?.program().command);
            ensure!(
                folders.iter().any(|folder| folder.starts_with("/lab/disk/")),
                "{} keeps nothing on /lab/disk",
                member.name
            );
        }
        let fault = self.next_fault();
        let fill = format!(
            "{}; find {FILLER}-* -size +0 | grep -q . || {{ echo there was no room to take; exit 1; }}; \
             echo; echo $(($(stat -f -c '%a * %S' /lab/disk)))",
            fill_script(&format!("{FILLER}-{fault}-first"), leave)
        );
        let free = try_join_all(members.iter().map(async |member| lab.shell(member).await?.run(&fill).await)).await;
        let filled = members.to_vec();
        let killed: Vec<String> = names_of(members).into_iter().filter(|name| self.keeps_down(name)).collect();
        let undo = Undo::by(async move |lab| {
            let frees = filled.iter().map(|member| free_disk(lab, member, fault, killed.contains(&member.name)));
            try_join_all(frees).await.map(drop)
        });
        self.applied(lab, "fill-disk", members, undo);
        self.consequences().full_disks = members.iter().map(|member| (member.name.clone(), leave)).collect();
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

    pub async fn stall_disk(&mut self, lab: &Lab, members: &[Member], by: Duration) -> Result<()> {
        let fault = self.next_fault();
        self.hold(lab, members, Effect::StallSyncs(by)).await?;
        if by >= CALL_LIMIT {
            self.consequences().out_of_service = names_of(members);
        }
        let members = members.to_vec();
        self.prove_later(async move |lab| {
            let held = try_join_all(members.iter().map(|member| await_held_sync(lab, member, fault))).await?;
            Ok(held.join(", "))
        });
        Ok(())
    }
}

async fn await_held_sync(lab: &Lab, member: &Member, fault: u32) -> Result<String> {
    let shell = lab.shell(member).await?;
    let trace = trace_file(fault, member);
    wait::until("a sync to be held", PROOF_LIMIT, || async {
        // The signals by which Go preempts its threads may come first.
        let said = shell.run(&format!("grep -m 1 'sync(' {trace} || head -n 3 {trace}")).await?;
        if !said.contains("sync(") {
            // An idle member has nothing to sync. This write is only a prod, so its outcome does not matter.
            let prod = |mut client: etcd_client::Client| async move { client.put(PROBE_KEY, "", None).await };
            let _ = lab.etcd.call(member, Duration::from_millis(100), prod).await;
            anyhow::bail!("strace said `{}`", said.trim());
        }
        Ok(format!("a sync of {} is held", member.name))
    })
    .await
}
