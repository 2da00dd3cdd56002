//! Limits on a member's CPU and memory.

use quorate_spec::{Cpu, Size};

/// The period of a CPU quota, in microseconds. It is the default of both Docker and the kubelet.
pub(crate) const CPU_PERIOD: u64 = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    Cpu(Cpu),
    Memory(Size),
}

impl Limit {
    /// Returns the number that a cgroup takes: microseconds in each period, or bytes.
    pub(crate) fn amount(self) -> u64 {
        match self {
            Self::Cpu(cpu) => u64::from(cpu.millicores) * CPU_PERIOD / 1000,
            Self::Memory(size) => size.0,
        }
    }

    pub(crate) fn resource(self) -> &'static str {
        match self {
            Self::Cpu(_) => "cpu",
            Self::Memory(_) => "memory",
        }
    }
}
