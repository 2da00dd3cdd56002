//! Which kinds of failure a cause can explain.

use crate::judgement::{CheckKind, FailureCode};

/// What a cause can do to a cluster. Every cause can make it fail to serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Harm {
    /// It can lose data, make members answer wrongly, or make one panic.
    Data,
    /// It can make a member exit or panic.
    Exit,
    /// It can log errors and keep an operator from its work.
    Errors,
    /// It only holds the members up. A leader that is held up can end a lease early.
    Stall,
    /// It only makes members unreachable.
    Outage,
}

impl Harm {
    pub fn can_explain(self, check: &str, code: Option<FailureCode>) -> bool {
        use CheckKind::*;
        match (CheckKind::of(check), code) {
            (_, Some(FailureCode::LeaseNotExpired)) => true,
            (_, Some(FailureCode::LeaseEndedEarly)) => matches!(self, Self::Data | Self::Stall),
            (Some(kind), _) if kind.judges_data() || matches!(kind, ClusterId | OneLeader) => self == Self::Data,
            (Some(NoPanic), _) => matches!(self, Self::Data | Self::Exit),
            (Some(Log | Leftovers), _) => !matches!(self, Self::Stall | Self::Outage),
            _ => true,
        }
    }
}
