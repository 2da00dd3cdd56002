//! Finds programs that cannot run on the lab's processors. That says nothing about the system under test.

use super::lab_problem::LabProblem;
use crate::history::Event;
use crate::index::HistoryIndex;
use regex::Regex;
use std::sync::LazyLock;

/// What runc and crun print for a foreign program or an invalid one, and what etcd prints where it needs `ETCD_UNSUPPORTED_ARCH`.
static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"^(?:exec \S+|standard_init_linux\.go:\d+): .*exec format error",
        r#"|^(?:\{"msg":")?exec container process .*: Exec format error"#,
        "|etcd on unsupported platform without ETCD_UNSUPPORTED_ARCH",
        "|[Rr]efusing to run etcd on unsupported architecture",
    ))
    .expect("a valid pattern")
});

pub(super) fn first_refusal(history: &HistoryIndex) -> Option<LabProblem> {
    history.observations.iter().find_map(|record| match &record.event {
        Event::Log { source, file, line, .. } if REFUSAL.is_match(line) => Some(LabProblem {
            since: record.at,
            description: format!(
                "the image of {source} is for another processor architecture, or its program is invalid; see {file}"
            ),
        }),
        _ => None,
    })
}
