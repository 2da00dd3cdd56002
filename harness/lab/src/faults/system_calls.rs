//! Faults that change some of a member's system calls, with strace: `stall-disk`, `ignore-syncs`, `disk-errors`,
//! `read-only-disk` and `block-log`.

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
const SYNCS: &str = "fsync,fdatasync";
/// The calls that change only files. etcd appends to its log with `write`, which it also uses for sockets, so an error
/// there shows at the sync that follows.
const FILE_CHANGES: &str = "fsync,fdatasync,pwrite64,ftruncate,fallocate,?renameat,renameat2,mkdirat,unlinkat";
/// A delay of a day, which only the end of strace cuts short.
const UNTIL_HEALED: &str = "delay_enter=86400s";

/// What happens to a member's calls.
#[derive(Clone, Copy, PartialEq)]
pub enum CallChange {
    DelaySyncs(Duration),
    /// A sync succeeds, and is not made.
    IgnoreSyncs,
    InputOutputErrors,
    ReadOnly,
    /// A write to standard output or standard error waits, as it does once their pipe is full.
    BlockLog,
}

pub struct ChangeCalls {
    targets: Targets,
    effect: Tracer,
    processes: Vec<Processes>,
}

impl ChangeCalls {
    pub fn new(targets: Targets, change: CallChange) -> Self {
        Self { targets, effect: Tracer { change, id: rand::random() }, processes: Vec::new() }
    }
}

#[async_trait(?Send)]
impl Fault for ChangeCalls {
    fn kind(&self) -> FaultKind {
        match self.effect.change {
            CallChange::DelaySyncs(_) => FaultKind::StallDisk,
            CallChange::IgnoreSyncs => FaultKind::IgnoreSyncs,
            CallChange::InputOutputErrors => FaultKind::DiskErrors,
            CallChange::ReadOnly => FaultKind::ReadOnlyDisk,
            CallChange::BlockLog => FaultKind::BlockLog,
        }
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        let change = self.effect.change;
        self.processes = hold::processes_of(lab, &self.targets).await?;
        for (member, Processes { shell, ids }) in self.targets.iter().zip(&self.processes) {
            let traced = format!("for id in {ids}; do grep -s '^TracerPid:.[1-9]' /proc/$id/status || true; done");
            ensure!(
                shell.run(&traced).await?.is_empty(),
                "an earlier fault already changes the system calls of {}; heal that first",
                member.name
            );
        }
        // The undos run in reverse, so these follow the end of strace.
        let mut undos = Vec::from_iter(self.targets.iter().filter_map(|member| last_undo(lab, change, member)));
        undos.extend(hold::undos(lab, &self.effect, faults.next_number(), &self.targets));
        let mut plan = FaultPlan::new(&self.targets, Start::AfterInjection, undos);
        let keeps_serving = match change {
            CallChange::DelaySyncs(delay) => delay < CALL_LIMIT,
            CallChange::IgnoreSyncs => true,
            CallChange::InputOutputErrors | CallChange::ReadOnly | CallChange::BlockLog => false,
        };
        if change == CallChange::IgnoreSyncs {
            plan.consequences.ignored_syncs = self.targets.to_vec();
        }
        Ok(plan.out_of_service_if(!keeps_serving).with_deferred_proof())
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        hold::apply(lab, open, &self.effect, &self.targets, &self.processes).await
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let waits = self.targets.iter().map(|member| await_changed_call(lab, member, &self.effect));
        Ok(try_join_all(waits).await?.join(", "))
    }
}

fn last_undo(lab: &dyn Backend, change: CallChange, member: &Member) -> Option<Undo> {
    match change {
        CallChange::DelaySyncs(_) | CallChange::BlockLog => None,
        CallChange::IgnoreSyncs => Some(Undo::SyncDisk(member.clone())),
        // A member that still runs may be about to exit because of an error, so it is restarted too.
        CallChange::InputOutputErrors | CallChange::ReadOnly => {
            lab.programs().map(|_| Undo::RestartProgram { name: member.name.clone(), script: Some("true".to_owned()) })
        }
    }
}

async fn await_changed_call(lab: &dyn Backend, member: &Member, tracer: &Tracer) -> Result<String> {
    let shell = lab.shell(member).await?;
    let trace = tracer.trace_file(member);
    let (text, call, outcome) = match tracer.change {
        CallChange::DelaySyncs(_) => ("sync(", "a sync", "is held"),
        CallChange::IgnoreSyncs => ("INJECTED", "a sync", "was ignored"),
        CallChange::InputOutputErrors | CallChange::ReadOnly => ("INJECTED", "a change to a file", "has failed"),
        CallChange::BlockLog => ("write(", "a write to the log", "is held"),
    };
    // An idle member has nothing to sync. This write only causes a sync, so its outcome does not matter.
    let cause_sync = || async {
        let write = |mut client: etcd_client::Client| async move { client.put(PROBE_KEY, "", None).await };
        let _ = lab.etcd().call(member, Duration::from_millis(100), write).await;
    };
    // The first sync to be held may be the database's. Only one of the write-ahead log stops a leader's heartbeats.
    if let CallChange::DelaySyncs(_) = tracer.change {
        cause_sync().await;
    }
    wait::until(&format!("{call} that {outcome}"), PROOF_LIMIT, || async {
        // The trace may begin with the signals by which Go preempts its threads.
        let traced = shell.run(&format!("grep -m 1 -F '{text}' {trace} || head -n 3 {trace}")).await?;
        if !traced.contains(text) {
            cause_sync().await;
            bail!("strace said `{}`", traced.trim());
        }
        Ok(format!("{call} of {} {outcome}", member.name))
    })
    .await
}

#[derive(Clone)]
struct Tracer {
    change: CallChange,
    /// Part of the trace file's name. It is random because a node's shell outlives the scenario, and an earlier
    /// scenario's trace must not prove this fault.
    id: u64,
}

impl Tracer {
    /// Returns the path of the file in which strace lists a member's calls. The file `PATH.pids` lists the IDs of the
    /// strace processes.
    fn trace_file(&self, member: &Member) -> String {
        format!("/tmp/calls-{:x}-{}", self.id, member.name)
    }

    /// Returns strace's options. No option shows a call's data, which may hold a secret.
    fn options(&self, ids: &str) -> String {
        let (calls, change) = match self.change {
            CallChange::DelaySyncs(delay) => (SYNCS, format!("delay_enter={}us", delay.as_micros())),
            // Without a harmless call in its place, a sync that the end of strace interrupts would fail with ENOSYS.
            CallChange::IgnoreSyncs => (SYNCS, "retval=0:syscall=gettid".to_owned()),
            CallChange::InputOutputErrors => (FILE_CHANGES, "error=EIO".to_owned()),
            CallChange::ReadOnly => (FILE_CHANGES, "error=EROFS".to_owned()),
            CallChange::BlockLog => ("write", UNTIL_HEALED.to_owned()),
        };
        format!("-f -qq -s 0 -e 'trace={calls}' -e 'inject={calls}:{change}' -p '{ids}'")
    }

    /// Returns a script that starts strace in the background.
    fn start_script(&self, ids: &str, trace: &str) -> String {
        let options = self.options(ids);
        if self.change != CallChange::BlockLog {
            return format!("strace {options} >>{trace} 2>&1 &");
        }
        // A healthy etcd may log nothing for hours. So strace also runs a shell that writes an empty line to the same
        // pipe, and that write is the proof.
        format!(
            "set -- {ids}
            pipe=$(readlink /proc/$1/fd/2)
            case $pipe in pipe:*) ;; *) echo its standard error is $pipe, and not a pipe; exit 1 ;; esac
            strace {options} -P $pipe -P $(readlink /proc/$1/fd/1) sh -c \"echo >/proc/$1/fd/2\" >>{trace} 2>&1 &"
        )
    }
}

#[async_trait]
impl ProcessEffect for Tracer {
    const STATE: &str = "traced by strace";
    const STOPS_PROCESS: bool = false;

    /// Returns once strace traces every thread.
    async fn apply(&self, _fault: u32, member: &Member, processes: &Processes) -> Result<()> {
        let Processes { shell, ids } = processes;
        let trace = self.trace_file(member);
        let started = shell.run(&format!("{} echo $! >>{trace}.pids; echo $!", self.start_script(ids, &trace))).await?;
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
