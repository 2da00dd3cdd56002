//! The lease that etcd reported for a key.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::num::NonZeroI64;

/// A lease's ID, or 0 for no lease. A history spells it as a number.
///
/// An `Option<LeaseId>` is as small as an `i64`, which keeps a record within its size limit. The price is that
/// `i64::MIN` is stored as `i64::MIN + 1`. The workload uses neither ID, so both are wrong for any key.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "i64", into = "i64")]
pub struct LeaseId(NonZeroI64);

impl From<i64> for LeaseId {
    fn from(id: i64) -> Self {
        Self(NonZeroI64::new(id.max(i64::MIN + 1) ^ i64::MIN).expect("only `i64::MIN` becomes 0"))
    }
}

impl From<LeaseId> for i64 {
    fn from(id: LeaseId) -> Self {
        id.0.get() ^ i64::MIN
    }
}

impl fmt::Debug for LeaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        i64::from(*self).fmt(f)
    }
}
