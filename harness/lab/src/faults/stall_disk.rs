//! `stall-disk`: strace delays each `fsync` and `fdatasync` call. Other system calls are not delayed.

use super::fault::{CALL_LIMIT, Fault, FaultPlan, Start, Targets};
use super::open_fault::OpenFault;
use super::tracking::hold::{self, ProcessEffect};
use super::{Faults, undo::Undo};
use crate::backend::{Backend, Processes};
use crate::host::wait;
use crate::record::Member;
use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use quorate_judge::history::FaultKind;
use std::time::Duration;

const ATTACH_LIMIT: Duration = Duration::from_secs(10);
const PROOF_LIMIT: Duration = Duration::from_secs(10);
const PROBE_KEY: &str = "/quorate-probe/sync";

pub struct StallDisk {
    targets: Targets,
    effect: DelaySyncs,
    processes: Vec<Processes>,
}

impl StallDisk {
    pub fn new(targets: Targets, delay: Duration) -> Self {
        Self { targets, effect: DelaySyncs { delay, id: rand::random() }, processes: Vec::new() }
    }
}

#[async_trait(?Send)]
impl Fault for StallDisk {
    fn kind(&self) -> FaultKind {
        FaultKind::StallDisk
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        self.processes = hold::processes_of(lab, &self.targets).await?;
        let undos = hold::undos(lab, &self.effect, faults.next_number(), &self.targets);
        let plan = FaultPlan::new(&self.targets, Start::AfterInjection, undos);
        Ok(plan.out_of_service_if(self.effect.delay >= CALL_LIMIT).with_deferred_proof())
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        hold::apply(lab, open, &self.effect, &self.targets, &self.processes).await
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let waits = self.targets.iter().map(|member| await_delayed_sync(lab, member, &self.effect));
        Ok(try_join_all(waits).await?.join(", "))
    }
}

async fn await_delayed_sync(lab: &dyn Backend, member: &Member, effect: &DelaySyncs) -> Result<String> {
    let shell = lab.shell(member).await?;
    let trace = effect.trace_file(member);
    wait::until("a sync to be held", PROOF_LIMIT, || async {
        // The trace may begin with the signals by which Go preempts its threads.
        let traced = shell.run(&format!("grep -m 1 'sync(' {trace} || head -n 3 {trace}")).await?;
        if !traced.contains("sync(") {
            // An idle member has nothing to sync. This write only causes a sync, so its outcome does not matter.
            let write = |mut client: etcd_client::Client| async move { client.put(PROBE_KEY, "", None).await };
            let _ = lab.etcd().call(member, Duration::from_millis(100), write).await;
            bail!("strace said `{}`", traced.trim());
        }
        Ok(format!("a sync of {} is held", member.name))
    })
    .await
}

#[derive(Clone)]
struct DelaySyncs {
    delay: Duration,
    /// Part of the trace file's name. It is random because a node's shell outlives the scenario, and an earlier
    /// scenario's trace must not prove this fault.
    id: u64,
}

impl DelaySyncs {
    /// Returns the path of the file in which strace lists a member's syncs. The file `PATH.pids` lists the IDs of the
    /// strace processes.
    fn trace_file(&self, member: &Member) -> String {
        format!("/tmp/stall-{:x}-{}", self.id, member.name)
    }
}

#[async_trait]
impl ProcessEffect for DelaySyncs {
    const STATE: &str = "traced by strace";
    const STOPS_PROCESS: bool = false;

    /// Returns once strace traces every thread.
    async fn apply(&self, _fault: u32, member: &Member, processes: &Processes) -> Result<()> {
        let Processes { shell, ids } = processes;
        let trace = self.trace_file(member);
        let options =
            format!("-e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_enter={}us", self.delay.as_micros());
        let start = format!("strace -f -qq {options} -p '{ids}' >>{trace} 2>&1 & echo $! >>{trace}.pids; echo $!");
        let started = shell.run(&start).await?;
        let tracer = started.trim();
        let count_untraced = format!(
            "for id in {ids}; do grep -hs ^TracerPid /proc/$id/task/*/status || true; done | grep -cvw {tracer} || true"
        );
        wait::until("strace to attach", ATTACH_LIMIT, || async {
            let untraced = shell.run(&count_untraced).await?;
            ensure!(untraced.trim() == "0", "it does not trace {} threads of process {ids}", untraced.trim());
            Ok(())
        })
        .await?;
        shell.run(&end_on_sigkill_script(ids, tracer)).await.map(drop)
    }

    fn undo(&self, _fault: u32, member: &Member) -> Undo {
        let script = format!(
            "for tracer in $(cat {}.pids 2>/dev/null); do \
               if grep -qsx strace /proc/$tracer/comm; then kill -KILL $tracer || true; fi; \
             done",
            self.trace_file(member)
        );
        Undo::RunScript { place: member.clone(), script }
    }
}

/// Returns a script that starts a background loop. The loop kills strace once all the processes `ids` have a pending
/// SIGKILL (the bit 0x100 of `ShdPnd`). Otherwise strace would hold a killed thread for the whole delay, and the
/// container could not end.
fn end_on_sigkill_script(ids: &str, tracer: &str) -> String {
    let files = ids.split(' ').map(|id| format!("/proc/{id}/status")).collect::<Vec<_>>().join(" ");
    format!(
        "while grep -qs '^TracerPid:.{tracer}$' {files}; do \
           grep -hs ^ShdPnd {files} | grep -qv '[13579bdf]..$' || kill -KILL {tracer}; sleep 0.2; \
         done >/dev/null 2>&1 &"
    )
}
