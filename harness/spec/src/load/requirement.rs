//! Loads conformance requirements, and the scenarios with `breaks`, which plant a defect in order to make a requirement
//! fail.

use crate::problem::{Problems, suggest};
use crate::value::Span;
use crate::yaml::{Bundle, Content, Entry, Node, Source, Values, parse_document};
use std::time::Duration;

/// The file of each built-in requirement is `FOLDER/ID.yaml`.
const FOLDER: &str = "scenarios/conformance/";
/// The keys that a scenario with `breaks` may set. It inherits all others from the requirement.
const OWN_KEYS: [&str; 8] = ["name", "description", "source", "tags", "breaks", "target", "parameters", "must-fail"];
/// After a long partition, etcd can wait 120 s for TCP to retransmit, whatever the target does.
const SLOWEST_REJOIN: Span = Span(Duration::from_secs(130));

/// Returns the IDs of the built-in requirements.
pub(super) fn ids(bundle: &Bundle) -> Vec<&str> {
    bundle.keys().filter_map(|path| path.strip_prefix(FOLDER)?.strip_suffix(".yaml")).collect()
}

/// Adds the requirement's set-up and steps to a scenario that has `breaks`. Returns the requirement's file.
pub(super) fn inherit(root: &mut Node, bundle: &Bundle, problems: &mut Problems) -> Option<Source> {
    let id = root.get("breaks")?.text().unwrap_or_default();
    let line = root.line_of("breaks");
    let source = Source::Bundled(format!("{FOLDER}{id}.yaml"));
    let Ok(text) = source.read(bundle) else {
        problems.add(line, format!("unknown requirement `{id}`; {}", suggest(id, ids(bundle))));
        return None;
    };
    let is_own = |entry: &&Entry| OWN_KEYS.contains(&entry.key.as_str());
    for Entry { key, line, .. } in root.entries().iter().filter(|entry| !is_own(entry)) {
        let advice = suggest(key, OWN_KEYS);
        problems.add(*line, format!("with `breaks`, `{key}` comes from the requirement and cannot be set; {advice}"));
    }
    if root.get("must-fail").is_none() {
        problems.add(line, "a scenario with `breaks` must say how the requirement fails; add `must-fail`");
    }
    let requirement = parse_document(&text, problems)?;
    let inherited = requirement.entries().iter().filter(|entry| !is_own(entry));
    let own = root.entries().iter().filter(is_own);
    root.content = Content::Map(own.chain(inherited).cloned().collect());
    Some(source)
}

/// If there is a `$(deadline)`, defines `$(rejoin-deadline)` as the longer of that deadline and [`SLOWEST_REJOIN`].
pub(super) fn set_rejoin_deadline(values: &mut Values) {
    let Some(deadline) = values.get("deadline").and_then(Node::text) else { return };
    // An invalid deadline is reported later, at the line that has it.
    let rejoin_deadline = deadline.parse::<Span>().unwrap_or(SLOWEST_REJOIN).max(SLOWEST_REJOIN);
    if values.get("rejoin-deadline").is_none() {
        values.set("rejoin-deadline", rejoin_deadline);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_have_at_least_the_deadline_to_rejoin() {
        for (deadline, wanted) in [("45s", "130s"), ("5m", "300s")] {
            let mut values = Values::default();
            values.set("deadline", deadline);
            set_rejoin_deadline(&mut values);
            assert_eq!(values.get("rejoin-deadline").and_then(Node::text), Some(wanted));
        }
    }
}
