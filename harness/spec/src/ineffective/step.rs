//! Steps that can never do or test anything, whatever comes before them.

use super::Ineffective;
use crate::model::{Activation, Expect, LogExpectation, Route, Step};
use crate::value::{Selector, Span};
use regex::Regex;

fn is_zero(span: Option<Span>) -> bool {
    span.is_some_and(|span| span.0.is_zero())
}

/// Returns why the step is ineffective. `route` is the step's route, if it is a call.
pub(super) fn find(step: &Step, route: Option<&Route>) -> Option<Ineffective> {
    // A call that expects an error, or saves its revision, has a purpose even if it changes nothing.
    let is_plain_call = route.is_some_and(|route| route.error.is_none() && route.save.is_none());
    let message = match step {
        Step::Expect(expect) => return find_in_expectation(expect),
        Step::Wait(span) if span.0.is_zero() => "`wait: 0s` does nothing; give it some time, or remove it",
        Step::MoveLeader(Selector::Leader) => "the leader already leads; move the leadership to a `follower`",
        Step::Corefile(change)
            if change.replace.is_some() && change.replace == change.with && change.then == Activation::Reload =>
        {
            "`replace` and `with` are the same text, so the Corefile does not change"
        }
        Step::Patch(patch) if patch.merge.is_empty() => "an empty `merge` changes nothing; give it some fields",
        Step::Apply(manifest) | Step::Delete(manifest) | Step::Withdraw(manifest) if manifest.objects().is_empty() => {
            "the manifest lists no objects, so this step does nothing"
        }
        Step::Exec(exec) if is_zero(exec.within) => "no command can end within 0s; give it some time",
        _ if route.is_some_and(|route| is_zero(route.give_up_after)) => {
            "with `give-up-after: 0s` the call is abandoned before it is sent; give it some time"
        }
        Step::Txn(txn) if txn.request.when.is_empty() && !txn.request.otherwise.is_empty() => {
            "with no `if`, the `else` of a transaction never runs; add an `if`"
        }
        Step::Txn(txn) if is_plain_call && txn.request.when.is_empty() && txn.request.then.is_empty() => {
            "this transaction compares and writes nothing; add `if` or `then`"
        }
        Step::Compact(compact) if is_plain_call && compact.request.revision.parse() == Ok(0_u32) => {
            "revisions start at 1, so there is nothing to compact at 0"
        }
        // No other step is known to be ineffective by itself.
        _ => return None,
    };
    Some(Ineffective::at("", message))
}

fn find_in_expectation(expect: &Expect) -> Option<Ineffective> {
    if is_zero(expect.hold) {
        Some(Ineffective::at("expect.for", "everything holds for 0s; give `for` some time, or remove it"))
    } else if is_zero(expect.steady) {
        Some(Ineffective::at("expect.steady", "everything is steady for 0s; give `steady` some time, or remove it"))
    } else if is_zero(expect.within) {
        Some(Ineffective::at("expect.within", "nothing can be seen within 0s; to check once, remove `within`"))
    } else {
        expect.log.as_ref().and_then(find_in_log)
    }
}

fn find_in_log(log: &LogExpectation) -> Option<Ineffective> {
    if log.contains.as_ref().is_some_and(|text| text.contains('\n')) {
        let message = "no line of a log contains a line break; give the text of one line";
        return Some(Ineffective::at("expect.log.contains", message));
    }
    // With `absent`, such a pattern tests that the log is silent.
    let accepts_any_line = !log.absent && log.matches.as_deref().is_some_and(matches_every_line);
    accepts_any_line
        .then(|| Ineffective::at("expect.log.matches", "this pattern matches every line; require some text"))
}

fn matches_every_line(pattern: &str) -> bool {
    // A pattern that matches the empty text also matches at the start of any line, unless it has an assertion such as
    // `$`.
    let has_assertion = ["$", r"\z", r"\b", r"\B", r"\<", r"\>"].iter().any(|assertion| pattern.contains(assertion));
    let is_any_text = ["^.*$", ".*$"].contains(&pattern);
    is_any_text || (!has_assertion && Regex::new(pattern).is_ok_and(|regex| regex.is_match("")))
}
