//! What `--require` demands of a subject, and which skips remain excused.

use super::RequirementResult;
use crate::record::CORE;
use quorate_judge::Verdict;

/// Why a subject lacks a required requirement. Either reason makes the decision a no-go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unmet {
    Unclaimed,
    /// For example, the requirement tests an operator and the target has none.
    NotApplicable,
}

impl RequirementResult<'_> {
    /// True if `--require` names the requirement or its profile.
    pub fn is_required(&self) -> bool {
        self.is_required_by_id() || self.plan.required.contains(self.requirement.profile())
    }

    /// A required profile demands only that the target claims each of its requirements. A requirement that is required
    /// by its ID must also apply to the target.
    pub fn unmet(&self) -> Option<Unmet> {
        if !self.is_required() || !self.has_excused_skip() {
            None
        } else if self.is_unclaimed() {
            Some(Unmet::Unclaimed)
        } else {
            self.is_required_by_id().then_some(Unmet::NotApplicable)
        }
    }

    /// True if the requirement was skipped as one that does not apply, though it is in `core` or in a required profile.
    /// A reader would otherwise assume that a go includes it.
    pub fn is_excused_from_decision(&self) -> bool {
        let is_expected = self.requirement.profile() == CORE || self.is_required();
        is_expected && self.has_excused_skip() && self.unmet().is_none()
    }

    fn is_required_by_id(&self) -> bool {
        self.plan.required.contains(&self.requirement.id)
    }

    fn is_unclaimed(&self) -> bool {
        self.subject.unclaimed.contains(&self.requirement.id)
    }

    fn has_excused_skip(&self) -> bool {
        self.rows.iter().any(|row| row.judgement.verdict == Verdict::Skipped && !row.is_unexcused_skip())
    }
}
