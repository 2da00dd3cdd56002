//! Tells from a member's log whether its start script runs a temporary etcd.

use parking_lot::Mutex;
use quorate_spec::TemporaryEtcd;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// How long a log must have been open before the lines that it already had count as read.
const CATCH_UP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartPhase {
    /// The log of the running container is not being read.
    Unknown,
    TemporaryEtcd,
    LastingEtcd,
}

/// The start script of one pod. Clones share the same state.
#[derive(Clone)]
pub(crate) struct StartScript {
    texts: TemporaryEtcd,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    log_opened_at: Option<Instant>,
    runs_temporary_etcd: bool,
}

impl StartScript {
    pub fn new(texts: TemporaryEtcd) -> Self {
        Self { texts, state: Arc::default() }
    }

    /// Records whether the log of the running container is open.
    pub fn set_log_open(&self, is_open: bool) {
        self.state.lock().log_opened_at = is_open.then(Instant::now);
    }

    /// `line` must not be redacted, as a password may be a word of the texts.
    pub fn read(&self, line: &str) {
        if line.contains(&self.texts.until) {
            self.state.lock().runs_temporary_etcd = false;
        } else if line.contains(&self.texts.from) {
            self.state.lock().runs_temporary_etcd = true;
        }
    }

    pub fn phase(&self) -> StartPhase {
        let state = self.state.lock();
        match state.log_opened_at {
            Some(at) if at.elapsed() >= CATCH_UP && state.runs_temporary_etcd => StartPhase::TemporaryEtcd,
            Some(at) if at.elapsed() >= CATCH_UP => StartPhase::LastingEtcd,
            _ => StartPhase::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_lines_of_an_earlier_container_do_not_answer_for_one_whose_log_is_unread() {
        let script = StartScript::new(TemporaryEtcd { from: "in background".into(), until: "for good".into() });
        assert_eq!(script.phase(), StartPhase::Unknown);
        for _container in 0..2 {
            script.set_log_open(true);
            assert_eq!(script.phase(), StartPhase::Unknown);
            script.read("starting etcd in background");
            script.read("ready to serve");
            tokio::time::advance(CATCH_UP).await;
            assert_eq!(script.phase(), StartPhase::TemporaryEtcd);
            script.read("starting etcd for good");
            assert_eq!(script.phase(), StartPhase::LastingEtcd);
            script.set_log_open(false);
            assert_eq!(script.phase(), StartPhase::Unknown);
        }
    }
}
