//! Watches that do not deliver the changes to their keys.

use crate::script::*;
use quorate_judge::Verdict::{self, Fail, Inconclusive, Pass};
use quorate_judge::history::*;

const LIVE: u64 = 1;
const SILENT: u64 = 2;

/// One client writes, and has a healthy watch on etcd-0. Another client's watch on etcd-1 delivers only when the test
/// says so.
struct TwoWatches {
    script: Script,
    revision: i64,
    /// The other client's current watch, and the first revision that it has not delivered.
    watch: u64,
    next_revision: i64,
}

impl TwoWatches {
    fn new() -> TwoWatches {
        let mut watches = TwoWatches { script: Script::workload(), revision: 1, watch: SILENT, next_revision: 2 };
        watches.script.watch(LIVE, 2, None);
        watches.open(None);
        watches
    }

    fn open(&mut self, resumes: Option<u64>) {
        self.script.event(Event::WatchOpened {
            watch: self.watch,
            client: 2,
            member: "etcd-1".into(),
            key: WORKLOAD_PREFIX.into(),
            end: Some("/quorate0".into()),
            from: self.next_revision,
            resumes,
        });
        self.script.delivered(self.watch, WatchReply::Created { revision: 1 });
    }

    fn write(&mut self) -> &mut TwoWatches {
        self.revision += 1;
        let value = self.revision.to_string();
        self.script.put("a", &value, self.revision).delivered(LIVE, events(&[("a", &value, self.revision)]));
        self
    }

    /// Writes twice a second. After each write, `poll` gets the store's revision.
    fn write_for(&mut self, seconds: u64, poll: fn(&mut Script, i64)) -> &mut TwoWatches {
        for _ in 0..2 * seconds {
            self.script.now += 500;
            self.write();
            poll(&mut self.script, self.revision);
        }
        self
    }

    fn deliver(&mut self) -> &mut TwoWatches {
        for revision in self.next_revision..=self.revision {
            self.script.delivered(self.watch, events(&[("a", &revision.to_string(), revision)]));
        }
        self.next_revision = self.revision + 1;
        self
    }

    fn close(&mut self) -> &mut TwoWatches {
        self.script.delivered(self.watch, WatchReply::Closed { error: "closed by the client".to_owned() });
        self
    }

    fn resume(&mut self) -> &mut TwoWatches {
        self.close().watch += 1;
        self.open(Some(self.watch - 1));
        self
    }

    fn then(&mut self, act: impl FnOnce(&mut Script) -> &mut Script) -> &mut TwoWatches {
        act(&mut self.script);
        self
    }

    fn verdict(&self) -> Verdict {
        check(&self.script.judge(), "watches").verdict
    }
}

fn serving(script: &mut Script, revision: i64) {
    script.status(1, 1, 2, revision);
}

fn lagging(script: &mut Script, _: i64) {
    script.status(1, 0, 2, 1);
}

fn down(script: &mut Script, _: i64) {
    script.silent(1);
}

fn not_polled(_: &mut Script, _: i64) {}

#[test]
fn a_silent_watch_beside_a_live_one_fails_if_its_member_has_the_revision() {
    let silent = |poll| TwoWatches::new().write_for(21, poll).verdict();
    assert_eq!([silent(serving), silent(not_polled), silent(lagging), silent(down)], [Fail, Inconclusive, Pass, Pass]);
}

#[test]
fn silence_counts_although_the_events_come_in_the_end() {
    let late = |seconds| TwoWatches::new().write_for(seconds, serving).deliver().verdict();
    assert_eq!([late(4), late(7)], [Pass, Fail]);
    let resumed = |seconds| TwoWatches::new().write_for(seconds, serving).resume().deliver().verdict();
    assert_eq!([resumed(1), resumed(4), resumed(7)], [Pass, Inconclusive, Fail]);
}

#[test]
fn reopening_a_watch_does_not_hide_its_silence() {
    let mut watches = TwoWatches::new();
    (0..10).for_each(|_| _ = watches.write_for(2, serving).resume());
    assert_eq!(watches.deliver().verdict(), Fail);
}

#[test]
fn a_watch_that_starts_after_the_last_change_does_not_hide_the_silence_around_it() {
    let mut watches = TwoWatches::new();
    for _ in 0..10 {
        watches.write_for(2, serving);
        for from in [watches.revision + 3000, watches.revision + 1] {
            watches.close().watch += 1;
            watches.next_revision = from;
            watches.open(None);
        }
    }
    assert_eq!(watches.verdict(), Fail);
}

#[test]
fn a_watch_that_etcd_cancels_is_inconclusive_unless_its_token_was_stale_or_missing() {
    let ended_by = |error: &str| {
        let mut watches = TwoWatches::new();
        watches.script.delivered(SILENT, WatchReply::Closed { error: error.to_owned() });
        watches.watch += 1;
        watches.open(Some(SILENT));
        watches.write().deliver().verdict()
    };
    assert_eq!(["cancelled: ", "the stream ended"].map(ended_by), [Inconclusive, Pass]);
    for reason in ["invalid auth token", "revision of auth store is old", "user name is empty"] {
        assert_eq!(ended_by(&format!("cancelled: etcdserver: {reason}")), Pass);
    }
}

#[test]
fn a_starved_host_makes_silence_inconclusive() {
    let mut watches = TwoWatches::new();
    watches.write_for(3, serving).then(|script| script.event(Event::Host { late: 2_000_000, slowdown: 9.0 }));
    assert_eq!(watches.write_for(4, serving).verdict(), Inconclusive);
}

#[test]
fn a_fault_on_the_watchs_member_excuses_silence_for_twice_its_duration() {
    let after = |member, seconds| {
        let mut watches = TwoWatches::new();
        watches.then(|script| script.inject(1, "loss", &[member])).write_for(8, serving).then(|script| script.heal(1));
        watches.write_for(seconds, serving).deliver().verdict()
    };
    assert_eq!([after("etcd-1", 8), after("etcd-1", 16), after("etcd-2", 1)], [Pass, Fail, Fail]);
}

#[test]
fn a_watch_on_a_connection_that_may_have_died_is_not_blamed() {
    assert_eq!(TwoWatches::new().write_for(1, down).write_for(8, serving).resume().deliver().verdict(), Pass);
}

#[test]
fn every_client_must_deliver_the_last_write() {
    let stopped = || {
        let mut watches = TwoWatches::new();
        watches.write_for(3, down).then(|script| script.event(Event::WorkloadStopped)).write();
        watches
    };
    assert_eq!(stopped().resume().deliver().close().verdict(), Pass);
    assert_eq!(stopped().close().verdict(), Inconclusive);
    assert_eq!(stopped().resume().close().verdict(), Inconclusive);

    let mut served = stopped();
    served.resume();
    for _ in 0..9 {
        served.script.now += 1000;
        serving(&mut served.script, served.revision);
    }
    assert_eq!(served.close().verdict(), Fail);
}

#[test]
fn one_undelivered_write_is_inconclusive_if_no_event_came_at_all() {
    let mut script = Script::workload();
    script.watch(1, 2, None).delivered(1, WatchReply::Created { revision: 1 }).put("a", "a1", 2);
    assert_eq!(check(&script.judge(), "watches").verdict, Inconclusive);
}

#[test]
fn the_keys_of_clients_that_watch_must_have_been_watched() {
    for key in ["registry/pod-0", "cilium/locks/0"] {
        assert_eq!(check(&Script::workload().put(key, "v1", 2).judge(), "watches").verdict, Inconclusive);
    }
}

#[test]
fn a_client_of_the_workload_that_stops_watching_does_not_pass() {
    let written_at = |at| {
        let mut script = Script::workload();
        script.event(Event::WatchOpened {
            watch: 1,
            client: 1,
            member: "etcd-0".into(),
            key: KUBERNETES_PREFIX.into(),
            end: Some("/quorate/registry0".into()),
            from: 2,
            resumes: None,
        });
        script.put("registry/a", "a1", 2).delivered(1, events(&[("registry/a", "a1", 2)]));
        script.delivered(1, WatchReply::Closed { error: "closed by the client".to_owned() });
        check(&script.at(at).put("registry/a", "a2", 3).judge(), "watches").verdict
    };
    assert_eq!([written_at(1000), written_at(21_000)], [Pass, Inconclusive]);
}

#[test]
fn a_lost_node_does_not_excuse_a_watch_on_its_replacement() {
    let after = |kind| {
        TwoWatches::new().then(|script| script.inject(1, kind, &["etcd-1"])).write_for(8, serving).deliver().verdict()
    };
    assert_eq!([after("lose-node"), after("cut-node")], [Fail, Pass]);
}
