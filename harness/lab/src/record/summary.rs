//! The facts from the history that steps need while the run is still going: its faults and the election timeout.

use quorate_judge::history::{DEFAULT_ELECTION_TIMEOUT, Event, FaultKind, Micros, Role, election_timeout_in_log};
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct RecordedFault {
    pub id: u32,
    pub kind: FaultKind,
    /// The members that the fault targets. Some faults, such as DNS faults, target none.
    pub members: Vec<String>,
    pub injected: Micros,
    pub healed: Option<Micros>,
}

#[derive(Default)]
pub(super) struct HistorySummary {
    pub faults: Vec<RecordedFault>,
    longest_election_timeout: Micros,
}

impl HistorySummary {
    pub fn add(&mut self, at: Micros, event: &Event) {
        match event {
            Event::FaultInjected { fault, kind, members, .. } => self.faults.push(RecordedFault {
                id: *fault,
                kind: kind.clone(),
                members: members.clone(),
                injected: at,
                healed: None,
            }),
            Event::FaultHealed { fault } => {
                if let Some(recorded) = self.faults.iter_mut().rfind(|recorded| recorded.id == *fault) {
                    recorded.healed.get_or_insert(at);
                }
            }
            Event::ElectionTimeout { timeout, .. } => self.add_election_timeout(*timeout),
            Event::Log { role: Role::Member, line, .. } => {
                if let Some(timeout) = election_timeout_in_log(line) {
                    self.add_election_timeout(timeout);
                }
            }
            _ => {}
        }
    }

    fn add_election_timeout(&mut self, timeout: Micros) {
        self.longest_election_timeout = self.longest_election_timeout.max(timeout);
    }

    pub fn election_timeout(&self) -> Duration {
        Duration::from_micros(self.longest_election_timeout.max(DEFAULT_ELECTION_TIMEOUT))
    }
}

/// Returns the event that records a member's election timeout, or `None` if `settings` do not set the timeout.
///
/// `settings` are the member's command line, which may be a shell script, and its environment as `NAME=value`. The
/// member's log is not enough, because etcd logs its timeout only at the log level `info`.
pub(super) fn election_timeout_event(member: &str, settings: &[String]) -> Option<Event> {
    let text = settings.join(" ");
    let mut words = text.split([' ', '=', '\n', '"', '\'']).filter(|word| !word.is_empty());
    words.find(|word| word.trim_start_matches('-') == "election-timeout" || *word == "ETCD_ELECTION_TIMEOUT")?;
    let milliseconds: u32 = words.next()?.parse().ok()?;
    Some(Event::ElectionTimeout { member: member.to_owned(), timeout: Micros::from(milliseconds) * 1000 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_election_timeout_is_read_from_a_flag_a_script_or_a_variable() {
        let seconds = |settings: &[&str]| {
            let mut summary = HistorySummary::default();
            let settings: Vec<String> = settings.iter().map(|word| word.to_string()).collect();
            if let Some(event) = election_timeout_event("etcd-0", &settings) {
                summary.add(0, &event);
            }
            summary.election_timeout().as_secs()
        };
        assert_eq!(seconds(&["etcd", "--election-timeout=15000"]), 15);
        assert_eq!(seconds(&["etcd", "--election-timeout", "4000"]), 4);
        assert_eq!(seconds(&["sh", "-c", "exec etcd --election-timeout='3000' --name a"]), 3);
        assert_eq!(seconds(&["etcd", "ETCD_ELECTION_TIMEOUT=5000"]), 5);
        assert_eq!(seconds(&["etcd", "--heartbeat-interval=5000"]), 1);
    }
}
