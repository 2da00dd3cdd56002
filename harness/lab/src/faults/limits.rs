//! `limit-cpu` and `limit-memory`: the limits of a member's container, as Kubernetes' `resources.limits` sets them.

use super::fault::{Fault, FaultPlan, Start, Targets};
use super::open_fault::OpenFault;
use super::tracking::hold::{self, ProcessEffect};
use super::{Faults, undo::Undo};
use crate::backend::{Backend, Limit, Processes};
use crate::host::embedded;
use crate::record::{Member, RecordedFault};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use quorate_judge::history::FaultKind;

/// The kernel rounds a memory limit down to a whole page, and no page is larger than this.
const LARGEST_PAGE: u64 = 64 << 10;

pub struct LimitResource {
    targets: Targets,
    effect: CgroupLimit,
    processes: Vec<Processes>,
}

impl LimitResource {
    pub fn new(targets: Targets, limit: Limit) -> Self {
        Self { targets, effect: CgroupLimit { limit, id: rand::random() }, processes: Vec::new() }
    }

    fn members(&self) -> impl Iterator<Item = (&Member, &Processes)> {
        self.targets.iter().zip(&self.processes)
    }
}

#[async_trait(?Send)]
impl Fault for LimitResource {
    fn kind(&self) -> FaultKind {
        match self.effect.limit {
            Limit::Cpu(_) => FaultKind::LimitCpu,
            Limit::Memory(_) => FaultKind::LimitMemory,
        }
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        let (limit, fault) = (self.effect.limit, faults.next_number());
        self.processes = hold::processes_of(lab, &self.targets).await?;
        try_join_all(self.members().map(|(member, processes)| check_can_lower(member, processes, limit))).await?;
        // A pod's new container gets each fault on its own, so two of them could restore each other's limits.
        let is_open_on_target = |other: &RecordedFault| {
            other.kind == self.kind()
                && other.healed.is_none()
                && self.targets.iter().any(|member| other.members.contains(&member.name))
        };
        ensure!(
            lab.programs().is_some() || !lab.recorder().faults().iter().any(is_open_on_target),
            "on Kubernetes a member takes one `{}` at a time; heal the earlier one first",
            self.kind()
        );
        let remove = |member: &Member| Undo::RemoveLimit { limit, program: member.name.clone(), fault };
        let undos = match lab.programs() {
            Some(_) => self.targets.iter().map(remove).collect(),
            None => hold::undos(lab, &self.effect, fault, &self.targets),
        };
        Ok(FaultPlan::new(&self.targets, Start::AfterInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        if lab.programs().is_none() {
            return hold::apply(lab, open, &self.effect, &self.targets, &self.processes).await;
        }
        let (limit, fault) = (self.effect.limit, open.number);
        let set = async |member: &Member| lab.program(&member.name)?.set_limit(fault, Some(limit)).await;
        try_join_all(self.targets.iter().map(set)).await.map(drop)
    }

    async fn prove(&self, _lab: &dyn Backend) -> Result<String> {
        let limit = self.effect.limit;
        let (precision, unit) = match limit {
            Limit::Cpu(_) => (1, "µs of CPU in each 100 ms"),
            Limit::Memory(_) => (LARGEST_PAGE, "bytes of memory"),
        };
        let mut evidence = Vec::new();
        for (Member { name, .. }, processes) in self.members() {
            let amount = current_amount(processes, limit).await?.with_context(|| format!("{name} has no limit"))?;
            let seen = format!("the cgroup of {name} allows {amount} {unit}");
            ensure!(amount.abs_diff(limit.amount()) < precision, seen);
            evidence.push(seen);
        }
        Ok(evidence.join(", "))
    }
}

/// Fails if the limit is no lower than the member's own. Also fails if the member already uses more memory, as cgroup v1
/// would refuse the limit, and cgroup v2 would kill the member.
async fn check_can_lower(Member { name, .. }: &Member, processes: &Processes, limit: Limit) -> Result<()> {
    let is_lower = current_amount(processes, limit).await?.is_none_or(|current| limit.amount() < current);
    ensure!(is_lower, "{name} already has a {} limit that is as low", limit.resource());
    if let Limit::Memory(size) = limit {
        let statuses = format!("for id in {}; do cat /proc/$id/status 2>/dev/null || true; done", processes.ids);
        let sum = format!("{statuses} | awk '/^RssAnon/ {{ sum += $2 }} END {{ print sum + 0 }}'");
        let used = processes.shell.run(&sum).await?.trim().parse::<u64>()? << 10;
        ensure!(used < size.0, "{name} already uses {} MiB; set the limit before the member grows", used >> 20);
    }
    Ok(())
}

/// Returns the limit on the same resource as the container itself sees it, or `None` if it has none.
async fn current_amount(processes: &Processes, limit: Limit) -> Result<Option<u64>> {
    let files = match limit {
        Limit::Cpu(_) => "cpu.max cpu/cpu.cfs_quota_us",
        Limit::Memory(_) => "memory.max memory/memory.limit_in_bytes",
    };
    let script = format!("set -- {}; cd /proc/$1/root/sys/fs/cgroup; cat {files} 2>/dev/null || true", processes.ids);
    Ok(processes.shell.run(&script).await?.split_whitespace().next().and_then(|amount| amount.parse().ok()))
}

/// A limit in a pod's container, set from its node.
#[derive(Clone)]
struct CgroupLimit {
    limit: Limit,
    /// Part of the name of the file that has the old limits. It is random because a node's shell outlives the scenario.
    id: u64,
}

impl CgroupLimit {
    fn script(&self, arguments: &str, member: &Member) -> String {
        format!("set -- {arguments} /tmp/limits-{:x}-{}\n{}", self.id, member.name, embedded::text("lab/limit.sh"))
    }
}

#[async_trait]
impl ProcessEffect for CgroupLimit {
    const STATE: &str = "limited";
    const STOPS_PROCESS: bool = false;

    async fn apply(&self, _fault: u32, member: &Member, processes: &Processes) -> Result<()> {
        let container = member.container.as_deref().context("its container is not running")?;
        let arguments = format!("{} {container} {}", self.limit.resource(), self.limit.amount());
        processes.shell.run(&self.script(&arguments, member)).await.map(drop)
    }

    fn undo(&self, _fault: u32, member: &Member) -> Undo {
        Undo::RunScript { place: member.clone(), script: self.script("restore", member) }
    }
}
