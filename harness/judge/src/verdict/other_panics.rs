//! Describes the panics of pods that are not members, such as an operator's. No fault explains a panic.

use crate::history::{Event, Micros, Role};
use crate::index::{HistoryIndex, seconds};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

/// The first line that Go or Rust prints for a panic, or that Kubernetes' libraries log when they recover from one.
static PANIC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:panic: |fatal error: |thread '[^']*' (?:\(\d+\) )?panicked at )|Observed a panic")
        .expect("a valid pattern")
});

/// Returns a phrase for each such pod, in order of name.
pub(super) fn describe(history: &HistoryIndex) -> Vec<String> {
    let mut pods = BTreeSet::new();
    let mut first_panics: BTreeMap<&str, (Micros, &str)> = BTreeMap::new();
    for record in &history.observations {
        match &record.event {
            Event::Pod(pod) if pod.role != Role::Member => {
                pods.insert(pod.name.as_str());
            }
            Event::Log { source, role, file, line } if *role != Role::Member && PANIC.is_match(line) => {
                first_panics.entry(source).or_insert((record.at, file));
            }
            _ => {}
        }
    }
    // The log of a pod's second container has the name `POD.CONTAINER`.
    let is_pod =
        |source: &str| pods.contains(source) || source.rsplit_once('.').is_some_and(|(pod, _)| pods.contains(pod));
    let of_pods = first_panics.into_iter().filter(|(source, _)| is_pod(source));
    of_pods.map(|(pod, (at, file))| format!("{pod} panicked at {:.1} s, as {file} shows", seconds(at))).collect()
}
