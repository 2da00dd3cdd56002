//! Steps that can never do or test anything, whatever comes before them.

use super::Ineffective;
use crate::model::{Expect, LogExpectation, Scope, Step, StepInfo};
use crate::value::Span;
use regex::Regex;

fn is_zero(span: Option<Span>) -> bool {
    span.is_some_and(|span| span.0.is_zero())
}

/// Returns why the step is ineffective. `info` must describe `step`.
pub(super) fn find(step: &Step, info: &StepInfo) -> Option<Ineffective> {
    if let Step::Expect(expect) = step {
        return find_in_expectation(expect);
    }
    let message = if matches!(info.scope, Scope::Patch(patch) if patch.merge.is_empty()) {
        "an empty `merge` changes nothing; give it some fields"
    } else if info.manifest().is_some_and(|manifest| manifest.objects().is_empty()) {
        "the manifest lists no objects, so this step does nothing"
    } else if matches!(info.scope, Scope::Exec(exec) if is_zero(exec.within)) {
        "no command can end within 0s; give it some time"
    } else if info.route.is_some_and(|route| is_zero(route.give_up_after)) {
        "with `give-up-after: 0s` the call is abandoned before it is sent; give it some time"
    } else {
        info.why_ineffective?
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
    // With `absent`, a pattern that matches every line is useful: it tests that nothing is logged.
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
