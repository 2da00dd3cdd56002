//! A backtracking search that places unseen writes where a mismatch needs them.
//!
//! A *mismatch* is a reply that disagrees with the model. Each mismatch opens a choice among the unseen writes and free
//! revisions that could repair it. A *guess* places one such write at one revision. A choice records which earlier
//! guesses limited its candidates. When a choice has no candidate left, the search jumps back to the latest of those
//! guesses. If there is none, no placement of the unseen writes explains the history.

use super::Explanation;
use super::mismatch::{Change, Mismatch, Problem};
use super::replay::{Guess, Replay};
use super::unseen::{UnseenWrites, Writer};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// The search gives up after `WORK_LIMIT` steps, plus `WORK_LIMIT_PER_CALL` for each call.
const WORK_LIMIT: usize = 3_000_000;
const WORK_LIMIT_PER_CALL: usize = 20;
/// A restore can leave a gap of a billion revisions. Only this many revisions at each end of a gap are tried.
const TRIES_PER_GAP: i64 = 64;

/// An unseen write, and the revisions at which it has not yet been tried.
#[derive(PartialEq)]
struct Candidate {
    write: usize,
    first: i64,
    last: i64,
}

/// A change to a key that could repair a mismatch, and the revisions at which the change would help.
struct Window<'a> {
    key: &'a str,
    change: Change,
    first: i64,
    last: i64,
}

impl Window<'_> {
    /// Returns `None` if the write cannot have any revision in this window.
    fn candidate(&self, unseen: &UnseenWrites, write: usize) -> Option<Candidate> {
        let first = unseen.writes[write].first.max(self.first);
        let last = unseen.writes[write].last.min(self.last);
        (first <= last).then_some(Candidate { write, first, last })
    }
}

/// Sorts the candidates so that the write that was sent last comes last. That write is the likeliest to have taken
/// effect.
fn sort_likeliest_last(candidates: &mut Vec<Candidate>) {
    candidates.sort_by_key(|candidate| (candidate.write, Reverse(candidate.first)));
    candidates.dedup();
}

/// The ways to repair one mismatch.
struct Choice<'a> {
    /// The last candidate is tried first.
    candidates: Vec<Candidate>,
    /// The windows whose calls of unknown outcome have not yet been added to `candidates`. They are added only when
    /// needed: a long history has many such calls for each key, and the end of a lease repairs most mismatches.
    windows: Vec<Window<'a>>,
    /// The revision of the current guess.
    revision: Option<i64>,
    tries_in_gap: i64,
    /// The earlier guesses that may have caused this mismatch, or that blocked one of its candidates. Each is given by
    /// its depth, which is its position in the stack of choices.
    blame: BTreeSet<usize>,
}

/// Which kind of write to try first if either would remove a key. It affects only the speed of the search.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prefer {
    LeaseEnds,
    Calls,
}

pub(super) fn search(mut replay: Replay, prefer: Prefer) -> Explanation {
    let work_limit = WORK_LIMIT + WORK_LIMIT_PER_CALL * replay.order.entries.len();
    let mut choices: Vec<Choice> = Vec::new();
    // Becomes false if any revision is skipped. A failed search then proves nothing.
    let mut exhaustive = true;
    let Err(mut mismatch) = replay.advance() else { return Explanation::Explained };
    // Everything before the furthest mismatch can be explained, so the furthest mismatch is the one to report.
    let mut furthest = mismatch;
    let mut violation = mismatch.to_violation(&replay);
    loop {
        choices.push(Choice::open(&mismatch, &mut replay, prefer));
        replay.rewind(mismatch.revision);
        if replay.work > work_limit || !next_guess(&mut choices, &mut replay, &mut exhaustive) {
            violation.counterexample.extend(furthest.final_remarks(&replay));
            let certain = exhaustive && replay.work <= work_limit;
            return if certain { Explanation::Violated(violation) } else { Explanation::Undecided(violation) };
        }
        let Err(next) = replay.advance() else { return Explanation::Explained };
        mismatch = next;
        if mismatch.is_later_than(&furthest) {
            furthest = mismatch;
            violation = mismatch.to_violation(&replay);
        }
    }
}

/// Makes the next guess of the latest choice, backtracking as far as necessary. Returns false if no guess is left.
fn next_guess<'a>(choices: &mut Vec<Choice<'a>>, replay: &mut Replay<'_, 'a>, exhaustive: &mut bool) -> bool {
    loop {
        let depth = choices.len() - 1;
        if choices[depth].guess_again(depth, replay, exhaustive) {
            return true;
        }
        let mut blame = std::mem::take(&mut choices[depth].blame);
        let Some(culprit) = blame.pop_last() else { return false };
        for revision in choices.drain(culprit + 1..).filter_map(|choice| choice.revision) {
            replay.retract(revision);
        }
        choices[culprit].blame.extend(blame);
    }
}

impl<'a> Choice<'a> {
    fn open(mismatch: &Mismatch<'a>, replay: &mut Replay<'_, 'a>, prefer: Prefer) -> Choice<'a> {
        let unseen = replay.unseen;
        let state = &replay.state;
        let depth_at = |revision: i64| replay.guesses.get(&revision).map(|guess| guess.depth);
        let mut blame: BTreeSet<_> = depth_at(mismatch.revision).into_iter().collect();
        if let Problem::LeaseOver { ended, .. } = mismatch.problem {
            blame.extend(depth_at(ended));
        }
        let mut candidates = Vec::new();
        let mut windows = Vec::new();
        let repairs = mismatch.repairs(replay);
        for repair in &repairs {
            // A repair helps only if it comes after the last call that wrote the key, and after the last read of that
            // version. A deletion by the end of a lease does not count as such a write: a put before that end could
            // move the key off the lease, and the key would then survive.
            let mut after = 0;
            for version in state.versions_of(repair.key) {
                blame.extend(depth_at(version.revision));
                if matches!(version.writer, Writer::Call(_)) {
                    after = version.seen;
                    break;
                }
            }
            let first = after.saturating_add(1).max(repair.at.unwrap_or(0));
            let last = mismatch.revision.min(repair.at.unwrap_or(i64::MAX));
            let window = Window { key: repair.key, change: repair.change, first, last };
            if repair.change == Change::Removal {
                let lease_end = state.get(repair.key).and_then(|version| unseen.lease_ends.get(&version.lease));
                candidates.extend(lease_end.and_then(|write| window.candidate(unseen, *write)));
            }
            windows.push(window);
        }
        replay.work += repairs.len();
        sort_likeliest_last(&mut candidates);
        let mut choice = Choice { candidates, windows, revision: None, tries_in_gap: 0, blame };
        if prefer == Prefer::Calls {
            choice.add_calls(unseen);
        }
        choice
    }

    /// Adds the unknown calls that could help, to be tried before the candidates that are left.
    fn add_calls(&mut self, unseen: &UnseenWrites<'a>) {
        let mut calls = Vec::new();
        for window in std::mem::take(&mut self.windows) {
            let puts = unseen.puts.get(window.key).into_iter().flatten();
            let writes: Vec<usize> = match window.change {
                Change::Undo => continue,
                Change::Put => puts.map(|(write, _)| *write).collect(),
                Change::Removal => {
                    let onto_a_lease = puts.filter(|(_, lease)| *lease != 0).map(|(write, _)| *write);
                    unseen.deletes_of(window.key).chain(onto_a_lease).collect()
                }
            };
            calls.extend(writes.into_iter().filter_map(|write| window.candidate(unseen, write)));
        }
        sort_likeliest_last(&mut calls);
        self.candidates.extend(calls);
    }

    /// Replaces this choice's guess with the next one. Returns false if there is none. The lowest revision is tried
    /// first, because that leaves the most free revisions for later mismatches.
    fn guess_again(&mut self, depth: usize, replay: &mut Replay<'_, 'a>, exhaustive: &mut bool) -> bool {
        if let Some(revision) = self.revision.take() {
            replay.retract(revision);
        }
        loop {
            if self.candidates.is_empty() {
                self.add_calls(replay.unseen);
            }
            let Some(candidate) = self.candidates.last_mut() else { return false };
            replay.work += 1;
            let gaps = &replay.order.gaps;
            let gap = gaps.get(gaps.partition_point(|gap| gap.last < candidate.first));
            let free = gap.map(|gap| (gap.first.max(candidate.first), gap.last.min(candidate.last)));
            let Some((mut revision, gap_end)) = free.filter(|(first, last)| first <= last) else {
                self.candidates.pop();
                self.tries_in_gap = 0;
                continue;
            };
            // A write happens only once, so a write that an earlier guess has placed is available only if that guess is
            // undone.
            if let Some(elsewhere) = replay.guessed.get(&replay.unseen.writes[candidate.write].writer) {
                self.blame.insert(replay.guesses[elsewhere].depth);
                self.candidates.pop();
                continue;
            }
            if self.tries_in_gap >= TRIES_PER_GAP && gap_end - revision > TRIES_PER_GAP {
                revision = gap_end - TRIES_PER_GAP;
                *exhaustive = false;
            }
            let write = candidate.write;
            match revision.checked_add(1) {
                Some(next) => candidate.first = next,
                None => candidate.last = 0,
            }
            let occupant = replay.guesses.get(&revision).copied();
            self.tries_in_gap = if revision == gap_end { 0 } else { self.tries_in_gap + i64::from(occupant.is_none()) };
            if let Some(occupant) = occupant {
                self.blame.insert(occupant.depth);
                continue;
            }
            replay.guess(revision, Guess { write, depth });
            self.revision = Some(revision);
            return true;
        }
    }
}
