//! The members' election timeout.

use super::HistoryIndex;
use crate::history::{DEFAULT_ELECTION_TIMEOUT, Event, Micros, Role, election_timeout_in_log};

impl HistoryIndex<'_> {
    /// The longest election timeout that any member had during the run. It reads every log line, so call it once.
    pub fn election_timeout(&self) -> Micros {
        self.recorded_election_timeout().unwrap_or(DEFAULT_ELECTION_TIMEOUT)
    }

    /// The same, but `None` if the history does not say.
    pub fn recorded_election_timeout(&self) -> Option<Micros> {
        let timeouts = self.observations.iter().filter_map(|record| match &record.event {
            Event::ElectionTimeout { timeout, .. } => Some(*timeout),
            Event::Log { role: Role::Member, line, .. } => election_timeout_in_log(line),
            _ => None,
        });
        timeouts.max()
    }
}
