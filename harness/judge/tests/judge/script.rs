//! Small histories, written out call by call. Times are milliseconds.

use quorate_judge::history::*;
use quorate_judge::{Check, Judgement, Verdict, judge};

/// Builds a history. Each method adds records at the time `now`, and most return `self` for chaining.
pub struct Script {
    pub header: Header,
    pub now: u64,
    pub cluster: u64,
    pub member: &'static str,
    records: Vec<Record>,
    calls: u64,
}

fn full_key(key: &str) -> Text {
    format!("{WORKLOAD_PREFIX}{key}").into()
}

pub fn put(key: &str, value: &str, lease: i64) -> Op {
    Op::Put { key: full_key(key), value: value.into(), lease }
}

pub fn get(key: &str) -> Op {
    Op::Range { key: full_key(key), end: None, limit: 0, serializable: false }
}

pub fn delete(key: &str) -> Op {
    Op::Delete { key: full_key(key), end: None }
}

pub fn list(from: &str, limit: i64) -> Op {
    Op::Range { key: full_key(from), end: Some("/quorate0".into()), limit, serializable: false }
}

/// Returns the result of a read. Each item of `kvs` is a key, a value and a mod revision.
pub fn found(kvs: &[(&str, &str, i64)], more: bool) -> OpResult {
    let kv = |&(key, value, mod_revision): &(&str, &str, i64)| KeyValue {
        key: full_key(key),
        value: value.into(),
        mod_revision,
        lease: None,
    };
    OpResult::Range { kvs: kvs.iter().map(kv).collect(), more }
}

/// Each event is a key, a value and a revision. An empty value is a deletion.
pub fn events(events: &[(&str, &str, i64)]) -> WatchReply {
    let event = |&(key, value, revision): &(&str, &str, i64)| WatchEvent {
        key: full_key(key),
        value: (!value.is_empty()).then(|| value.into()),
        revision,
        ..WatchEvent::default()
    };
    WatchReply::Events(events.iter().map(event).collect())
}

pub fn check<'a>(judgement: &'a Judgement, name: &str) -> &'a Check {
    judgement.checks.iter().find(|check| check.name == name).unwrap_or_else(|| panic!("no {name} in {judgement:#?}"))
}

/// Returns the names of the checks that failed.
pub fn failed(judgement: &Judgement) -> Vec<&str> {
    judgement.checks.iter().filter(|check| check.verdict == Verdict::Fail).map(|check| check.name.as_str()).collect()
}

impl Script {
    pub fn new() -> Script {
        Script { header: Header::default(), now: 0, cluster: 0xc1, member: "etcd-0", records: Vec::new(), calls: 0 }
    }

    pub fn workload() -> Script {
        let mut script = Script::new();
        script.header.workload = true;
        script.event(Event::WorkloadStarted);
        script
    }

    /// Sets the time of the next record. It may go backwards, because the records are sorted at the end.
    pub fn at(&mut self, now: u64) -> &mut Script {
        self.now = now;
        self
    }

    pub fn event(&mut self, event: Event) -> &mut Script {
        self.records.push(Record { at: self.now * 1000, event });
        self
    }

    /// Adds a call that is sent 1 ms from now, and answered `took` milliseconds later.
    pub fn call(&mut self, request: Request, took: u64, outcome: Outcome) -> &mut Script {
        self.calls += 1;
        let call = self.calls;
        let member = self.member.into();
        self.at(self.now + 1).event(Event::Invoke { call, client: 0, member, request });
        self.at(self.now + took).event(Event::Return { call, outcome })
    }

    pub fn reply(&self, revision: i64, results: Vec<OpResult>) -> Reply {
        Reply { cluster: self.cluster, revision, succeeded: true, results: results.into(), ttl: None }
    }

    pub fn op(&mut self, op: Op, revision: i64, result: OpResult) -> &mut Script {
        self.call(Request::Op(op), 1, Outcome::Ok(self.reply(revision, vec![result])))
    }

    pub fn put(&mut self, key: &str, value: &str, revision: i64) -> &mut Script {
        self.op(put(key, value, 0), revision, OpResult::Put)
    }

    /// Adds a call that timed out.
    pub fn unknown(&mut self, op: Op) -> &mut Script {
        self.call(Request::Op(op), 1, Outcome::Unknown { error: "timed out".to_owned() })
    }

    pub fn list(&mut self, revision: i64, kvs: &[(&str, &str, i64)]) -> &mut Script {
        self.op(list("", 0), revision, found(kvs, false))
    }

    /// Stops the workload, and adds a final list that returns `kvs`.
    pub fn read_back(&mut self, revision: i64, kvs: &[(&str, &str, i64)]) -> &mut Script {
        self.event(Event::WorkloadStopped).list(revision, kvs)
    }

    /// Adds an acknowledged grant, keep-alive or revocation. Its reply has the highest revision of any earlier reply.
    pub fn lease(&mut self, request: Request, ttl: Option<u16>) -> &mut Script {
        let earlier = self.records.iter().filter(|record| record.at <= (self.now + 1) * 1000);
        let revisions = earlier.filter_map(|record| match &record.event {
            Event::Return { outcome: Outcome::Ok(reply), .. } => Some(reply.revision),
            _ => None,
        });
        let revision = revisions.max().unwrap_or(1);
        self.call(request, 1, Outcome::Ok(Reply { ttl, ..self.reply(revision, Vec::new()) }))
    }

    pub fn watch(&mut self, watch: u64, from: i64, resumes: Option<u64>) -> &mut Script {
        let member = self.member.into();
        let key = full_key("");
        let end = Some("/quorate0".into());
        self.event(Event::WatchOpened { watch, client: 1, member, key, end, from, resumes })
    }

    pub fn delivered(&mut self, watch: u64, reply: WatchReply) -> &mut Script {
        self.at(self.now + 1).event(Event::WatchReply { watch, reply })
    }

    /// Adds a status of `etcd-N`, where N is `member`. That member has the ID N + 1, which is what `leader` refers to.
    pub fn status(&mut self, member: usize, leader: u64, term: u64, revision: i64) -> &mut Script {
        let status =
            MemberStatus { cluster: self.cluster, id: member as u64 + 1, leader, term, revision, ..Default::default() };
        self.event(Event::Status { member: format!("etcd-{member}"), status: Some(status.into()) })
    }

    /// Adds a poll that the member did not answer.
    pub fn silent(&mut self, member: usize) -> &mut Script {
        self.event(Event::Status { member: format!("etcd-{member}"), status: None })
    }

    /// Adds a status of each of these members now and once a second, up to `until`.
    pub fn serve(&mut self, members: &[usize], leader: u64, term: u64, until: u64) -> &mut Script {
        for at in (self.now..=until).step_by(1000) {
            for member in members {
                self.at(at).status(*member, leader, term, 9);
            }
        }
        self.at(until)
    }

    /// Adds a membership in which `etcd-N` is a voter for each N in `members`.
    pub fn voters(&mut self, members: &[u64]) -> &mut Script {
        let peer = |n: &u64| Peer { id: n + 1, name: format!("etcd-{n}"), peer_urls: Vec::new(), learner: false };
        self.event(Event::Membership { members: members.iter().map(peer).collect() })
    }

    pub fn log(&mut self, source: &str, role: Role, line: &str) -> &mut Script {
        self.event(Event::Log {
            source: source.into(),
            role,
            file: format!("{source}.log").into(),
            line: line.to_owned(),
        })
    }

    /// Adds a fault, with the proof that it took effect.
    pub fn inject(&mut self, fault: u32, kind: &str, members: &[&str]) -> &mut Script {
        let kind = kind.into();
        let members = members.iter().map(|member| member.to_string()).collect();
        self.event(Event::FaultInjected { fault, step: 0, kind, members });
        self.event(Event::FaultProof { fault, effective: true, evidence: "seen".to_owned() })
    }

    pub fn heal(&mut self, fault: u32) -> &mut Script {
        self.event(Event::FaultHealed { fault })
    }

    pub fn step(&mut self, until: u64, outcome: StepOutcome) -> &mut Script {
        self.named_step("expect: quorum", until, outcome)
    }

    pub fn named_step(&mut self, text: &str, until: u64, outcome: StepOutcome) -> &mut Script {
        let step = self.records.iter().filter(|record| matches!(record.event, Event::StepStarted { .. })).count();
        self.event(Event::StepStarted { step, text: text.to_owned(), location: format!("s.yaml:{}", step + 5) });
        self.at(until).event(Event::StepEnded { step, outcome })
    }

    /// Adds a step that starts now, and fails its `quorum` condition at `until`.
    pub fn fail(&mut self, until: u64, saw: &str) -> &mut Script {
        let check = "quorum".into();
        let expected = "a quorum".into();
        let saw = saw.to_owned();
        self.step(until, StepOutcome::Failed { check, expected, saw, timed: true })
    }

    /// Returns the history without an `End` record, as if the run had been cut short.
    pub fn unfinished_history(&self) -> History {
        let mut records = self.records.clone();
        records.sort_by_key(|record| record.at);
        History { header: self.header.clone(), records }
    }

    pub fn history(&self) -> History {
        let mut history = self.unfinished_history();
        history.records.push(Record { at: history.records.last().map_or(0, |last| last.at), event: Event::End });
        history
    }

    pub fn judge(&self) -> Judgement {
        judge(&self.history())
    }
}
