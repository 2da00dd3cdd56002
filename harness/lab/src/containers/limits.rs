//! The limits of one program's container: the scenario's settings, and those of its open faults.

use crate::backend::{CPU_PERIOD, Limit};
use std::collections::BTreeMap;
use testcontainers::bollard::models::{ContainerUpdateBody, HostConfig};

/// Docker cannot take a memory limit off a container, so this amount stands for no limit.
const UNLIMITED_BYTES: i64 = 1 << 50;
const UNLIMITED_QUOTA: i64 = -1;

#[derive(Clone, Default)]
pub(super) struct Limits {
    pub settings: Vec<Limit>,
    pub by_fault: BTreeMap<u32, Limit>,
}

impl Limits {
    fn lowest(&self, resource: &str) -> Option<i64> {
        let all = self.settings.iter().chain(self.by_fault.values());
        all.filter(|limit| limit.resource() == resource).map(|limit| limit.amount() as i64).min()
    }

    /// Sets the limits of a new container. It gets no swap, as on Kubernetes by default.
    pub fn apply_to(&self, host: &mut HostConfig) {
        host.cpu_quota = self.lowest("cpu");
        host.cpu_period = host.cpu_quota.map(|_| CPU_PERIOD as i64);
        host.memory = self.lowest("memory");
        host.memory_swap = host.memory;
    }

    /// Returns the change that gives an existing container its limit on the same resource as `changed`.
    pub fn update_of(&self, changed: Limit) -> ContainerUpdateBody {
        let lowest = self.lowest(changed.resource());
        match changed {
            Limit::Cpu(_) => ContainerUpdateBody {
                cpu_period: Some(CPU_PERIOD as i64),
                cpu_quota: lowest.or(Some(UNLIMITED_QUOTA)),
                ..Default::default()
            },
            Limit::Memory(_) => {
                let memory = lowest.or(Some(UNLIMITED_BYTES));
                ContainerUpdateBody { memory, memory_swap: memory, ..Default::default() }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_spec::Size;

    #[test]
    fn the_end_of_a_fault_brings_back_the_scenarios_own_limit() {
        let fault = Limit::Memory(Size(100));
        let mut limits = Limits { settings: vec![Limit::Memory(Size(200))], by_fault: [(1, fault)].into() };
        assert_eq!(limits.update_of(fault).memory, Some(100));
        limits.by_fault.clear();
        assert_eq!(limits.update_of(fault).memory, Some(200));
        assert_eq!(Limits::default().update_of(fault).memory, Some(UNLIMITED_BYTES));
    }
}
