//! What the history says so far of the faults and of the members' timing. Steps that depend on either ask here.

use quorate_judge::history::{DEFAULT_ELECTION_TIMEOUT, Event, FaultKind, Micros, Role, election_timeout_in_log};
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct RecordedFault {
    pub id: u32,
    pub kind: FaultKind,
    /// The members that it was aimed at. A fault of DNS, for example, has none.
    pub members: Vec<String>,
    pub injected: Micros,
    pub healed: Option<Micros>,
}

#[derive(Default)]
pub(crate) struct SoFar {
    pub faults: Vec<RecordedFault>,
    longest_election_timeout: Micros,
}

impl SoFar {
    pub fn add(&mut self, at: Micros, event: &Event) {
        match event {
            Event::FaultInjected { fault, kind, members, .. } => {
                let kind = kind.clone();
                self.faults.push(RecordedFault {
                    id: *fault,
                    kind,
                    members: members.clone(),
                    injected: at,
                    healed: None,
                });
            }
            Event::FaultHealed { fault } => {
                if let Some(known) = self.faults.iter_mut().rfind(|known| known.id == *fault) {
                    known.healed.get_or_insert(at);
                }
            }
            Event::ElectionTimeout { timeout, .. } => self.saw_election_timeout(*timeout),
            Event::Log { role: Role::Member, line, .. } => {
                self.saw_election_timeout(election_timeout_in_log(line).unwrap_or(0));
            }
            _ => {}
        }
    }

    fn saw_election_timeout(&mut self, timeout: Micros) {
        self.longest_election_timeout = self.longest_election_timeout.max(timeout);
    }

    pub fn election_timeout(&self) -> Duration {
        Duration::from_micros(self.longest_election_timeout.max(DEFAULT_ELECTION_TIMEOUT))
    }
}

/// The event for a member's `--election-timeout`, which is in milliseconds. `words` are its command line, or a script
/// that has one, and its environment as `NAME=value`. A member's log has the timeout only at the level `info`.
pub(crate) fn election_timeout_setting(member: &str, words: &[String]) -> Option<Event> {
    let text = words.join(" ");
    let mut parts = text.split([' ', '=', '\n', '"', '\'']).filter(|part| !part.is_empty());
    parts.find(|part| part.trim_start_matches('-') == "election-timeout" || *part == "ETCD_ELECTION_TIMEOUT")?;
    let milliseconds: u32 = parts.next()?.parse().ok()?;
    Some(Event::ElectionTimeout { member: member.to_owned(), timeout: Micros::from(milliseconds) * 1000 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_election_timeout_is_read_from_a_flag_a_script_or_a_variable() {
        let seconds = |words: &[&str]| {
            let mut so_far = SoFar::default();
            let words: Vec<String> = words.iter().map(|word| word.to_string()).collect();
            election_timeout_setting("etcd-0", &words).inspect(|event| so_far.add(0, event));
            so_far.election_timeout().as_secs()
        };
        assert_eq!(seconds(&["etcd", "--election-timeout=15000"]), 15);
        assert_eq!(seconds(&["etcd", "--election-timeout", "4000"]), 4);
        assert_eq!(seconds(&["sh", "-c", "exec etcd --election-timeout='3000' --name a"]), 3);
        assert_eq!(seconds(&["etcd", "ETCD_ELECTION_TIMEOUT=5000"]), 5);
        assert_eq!(seconds(&["etcd", "--heartbeat-interval=5000"]), 1);
    }
}
