//! The kinds of violation that a check can find.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumMessage};

/// What kind of violation a check found. Unlike the check's summary, the code is the same in every run that has the
/// same bug. Reports spell it in kebab case.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumIter, EnumMessage,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FailureCode {
    // A step, or a limit that the scenario sets.
    #[strum(message = "a step failed")]
    StepFailed,
    #[strum(message = "a condition held only because calls timed out")]
    HeldByTimeouts,
    #[strum(message = "a measure exceeded its budget")]
    OverBudget,
    #[strum(message = "too few writes a second were acknowledged")]
    WriteRateTooLow,

    // Members.
    #[strum(message = "a member does not serve at the end")]
    MemberDown,
    #[strum(message = "a member has exited, and does not serve at the end")]
    MemberExited,
    #[strum(message = "a member that served exited with no fault to explain it")]
    MemberCrashed,
    #[strum(message = "a member panicked")]
    MemberPanicked,
    #[strum(message = "a member serves linearizable reads without having caught up")]
    MemberBehind,
    #[strum(message = "members hold different data")]
    HashMismatch,
    #[strum(message = "a term had two leaders")]
    TwoLeaders,
    #[strum(message = "the cluster ID changed")]
    ClusterIdChanged,

    // Calls.
    #[strum(message = "an acknowledged write was lost")]
    WriteLost,
    #[strum(message = "a linearizable read returned stale data")]
    StaleRead,
    #[strum(message = "a serializable read returned stale data")]
    StaleSerializableRead,
    #[strum(message = "a reply has an older revision than an earlier reply")]
    StaleReply,
    #[strum(message = "a write is ordered before a call that had already returned")]
    WriteOutOfOrder,
    #[strum(message = "a revision is older than the store")]
    RevisionTooOld,
    #[strum(message = "two writes have the same revision")]
    DuplicateRevision,
    #[strum(message = "a read missed a key")]
    ReadMissedKey,
    #[strum(message = "a read returned a value that the key did not have")]
    ReadWrongValue,
    #[strum(message = "a read returned a key with the wrong lease")]
    ReadWrongLease,
    #[strum(message = "a read promised keys that did not exist")]
    ReadPromisedMore,
    #[strum(message = "a read broke its own terms")]
    ReadIgnoredRequest,
    #[strum(message = "a read's reply contradicts itself or an earlier one")]
    ReadContradictsItself,
    #[strum(message = "a delete miscounted its keys")]
    DeleteMiscounted,
    #[strum(message = "a transaction went ahead on a false comparison")]
    TxnWronglySucceeded,
    #[strum(message = "a transaction was refused on true comparisons")]
    TxnWronglyFailed,
    #[strum(message = "a transaction's results do not fit its operations")]
    TxnWrongResults,
    #[strum(message = "a future revision was compacted")]
    FutureRevisionCompacted,
    #[strum(message = "a revision was compacted twice")]
    CompactedTwice,
    #[strum(message = "a past revision was refused as a future one")]
    PastRevisionRefused,
    #[strum(message = "a reply is not the one that the request must get")]
    WrongReply,
    #[strum(message = "an invalid request was carried out")]
    InvalidRequestAccepted,
    #[strum(message = "a request was refused for a reason that does not apply")]
    ValidRequestRefused,
    #[strum(message = "a lock or an election had the wrong owner")]
    TwoOwners,

    // Watches.
    #[strum(message = "a linearizable read is older than an event that a watch had delivered")]
    ReadBehindWatch,
    #[strum(message = "a write is ordered before an event that a watch had delivered")]
    WriteBehindWatch,
    #[strum(message = "a watch skipped an event")]
    WatchSkippedEvent,
    #[strum(message = "a watch delivered a change that did not happen")]
    WatchInventedEvent,
    #[strum(message = "a watch delivered an event twice")]
    WatchDuplicateEvent,
    #[strum(message = "a watch delivered a key outside its range")]
    WatchKeyOutOfRange,
    #[strum(message = "a watch went back in time")]
    WatchWentBack,
    #[strum(message = "a watch repeated or split a revision")]
    WatchRepeatedRevision,
    #[strum(message = "a watch began too early")]
    WatchBeganEarly,
    #[strum(message = "a watch went on after it had ended")]
    WatchWentOnAfterEnd,
    #[strum(message = "a watch was created after it had begun")]
    WatchCreatedLate,
    #[strum(message = "a watch was created ahead of the store")]
    WatchCreatedAhead,
    #[strum(message = "a watch reported a revision that no store has")]
    WatchInvalidRevision,
    #[strum(message = "a watch was cancelled over a compaction that did not affect it")]
    WatchWronglyCancelled,
    #[strum(message = "a watch reported a compaction ahead of the store")]
    WatchCompactionAhead,
    #[strum(message = "a watch mixed up a new key and a changed one")]
    WatchWrongCreateFlag,
    #[strum(message = "a watch gave a wrong previous value")]
    WatchWrongPreviousValue,
    #[strum(message = "a watch gave a key a wrong version or revision")]
    WatchWrongVersion,
    #[strum(message = "a watch delivered a key with the wrong lease")]
    WatchWrongLease,
    #[strum(message = "a watch fell silent on a member that was serving")]
    WatchSilent,
    #[strum(message = "a progress notification went back in time")]
    ProgressWentBack,
    #[strum(message = "a progress notification overtook an event")]
    ProgressOvertookEvent,
    #[strum(message = "a progress notification ran ahead of the store")]
    ProgressAhead,

    // Leases.
    #[strum(message = "a lease ended before its time")]
    LeaseEndedEarly,
    #[strum(message = "a lease did not expire")]
    LeaseNotExpired,
    #[strum(message = "a lease was used but never granted")]
    LeaseNeverGranted,
    #[strum(message = "a lease got a shorter TTL than was asked for")]
    LeaseTtlTooShort,
    #[strum(message = "a lease got a longer TTL than was asked for")]
    LeaseTtlTooLong,
    #[strum(message = "a lease was renewed with another TTL")]
    LeaseTtlChanged,
    #[strum(message = "a lease ended but left a key behind")]
    LeaseLeftKey,
    #[strum(message = "a lease was used after it had ended")]
    LeaseUsedAfterEnd,
    #[strum(message = "a lease was renewed after it had ended")]
    LeaseRenewedAfterEnd,
    #[strum(message = "a lease was renewed after its revocation")]
    LeaseRenewedAfterRevocation,
    #[strum(message = "a lease was revoked twice")]
    LeaseRevokedTwice,
    #[strum(message = "a key was put on a lease that had ended")]
    PutOnEndedLease,

    /// A code that this version does not know, read from a report that a newer Quorate wrote.
    #[serde(other)]
    #[strum(message = "a violation that this version of Quorate does not know")]
    Unknown,
}

impl FailureCode {
    /// Returns a sentence with no detail of any one run. Scenarios match these words with `must-fail.says`.
    pub fn description(self) -> &'static str {
        self.get_message().expect("every code has a message")
    }

    pub fn is_about_progress_notifications(self) -> bool {
        matches!(self, Self::ProgressWentBack | Self::ProgressOvertookEvent | Self::ProgressAhead)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;
    use strum::IntoEnumIterator;

    #[test]
    fn every_code_is_read_as_it_is_displayed_and_has_its_own_description() {
        let mut descriptions = BTreeSet::new();
        for code in FailureCode::iter() {
            let json = format!("\"{code}\"");
            assert_eq!(serde_json::to_string(&code).unwrap(), json);
            assert_eq!(serde_json::from_str::<FailureCode>(&json).unwrap(), code);
            assert!(descriptions.insert(code.description()), "{code}");
        }
    }

    #[test]
    fn a_code_of_a_newer_version_is_read_as_unknown() {
        assert_eq!(serde_json::from_str::<FailureCode>(r#""clock-went-back""#).unwrap(), FailureCode::Unknown);
    }
}
