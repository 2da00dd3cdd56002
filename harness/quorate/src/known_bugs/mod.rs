//! The known bugs of etcd: which releases have each, and which failures match it.

mod evidence;
mod list;

pub(crate) use list::{BUGS, Trigger};

use evidence::Evidence;
use quorate_judge::history::History;
use quorate_judge::{Check, CheckKind, Judgement, Verdict};

/// Judges the history, and labels each failed check that matches a known bug of a release which the members ran.
pub(crate) fn judge_and_label(history: &History) -> Judgement {
    let mut judgement = quorate_judge::judge(history);
    // A scenario that declares its failure says itself what that failure is.
    if history.header.must_fail.is_none() {
        let shows_difference = |check: &Check| check.is(CheckKind::MembersAgree) && check.verdict == Verdict::Fail;
        let members_differ = judgement.checks.iter().any(shows_difference);
        for check in judgement.checks.iter_mut().filter(|check| check.verdict == Verdict::Fail) {
            check.known_bug = list::link_for(&Evidence::of(history, check, members_differ));
        }
    }
    judgement
}
