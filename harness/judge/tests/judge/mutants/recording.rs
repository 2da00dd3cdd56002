//! A recorded history, with the look-ups that mutators choose their targets by. It shares no code with the judge.

use crate::simulator::covers;
use quorate_judge::history::*;
use std::collections::HashMap;
use std::path::Path;

pub struct Recording {
    pub name: String,
    pub history: History,
    /// The acknowledged calls, in order of return.
    pub calls: Vec<Call>,
    pub watches: Vec<Watch>,
    /// Writes of unknown outcome and puts on leases, with the time at which each was sent.
    uncertain_writes: Vec<(Micros, Op)>,
}

/// An acknowledged call.
pub struct Call {
    pub id: u64,
    /// Indexes into the history's records.
    pub invoke_record: usize,
    pub return_record: usize,
    pub invoked: Micros,
    pub returned: Micros,
    /// How many restores came before it.
    pub restores: usize,
    pub read_back: bool,
    pub request: Request,
    pub reply: Reply,
}

pub struct Watch {
    pub id: u64,
    pub client: u32,
    pub open_record: usize,
    pub restores: usize,
    pub from: i64,
    pub resumes: Option<u64>,
    pub messages: Vec<Message>,
}

pub struct Message {
    pub record: usize,
    pub at: Micros,
    pub reply: WatchReply,
}

/// An acknowledged put.
pub struct Put<'a> {
    pub call: &'a Call,
    pub version: KeyValue,
    pub lease: i64,
}

impl Recording {
    pub fn read_all() -> Vec<Recording> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded");
        let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        paths.sort();
        paths.iter().map(|path| Recording::read(path)).collect()
    }

    fn read(path: &Path) -> Recording {
        let history = History::read(path).unwrap();
        let mut calls = Vec::new();
        let mut watches: Vec<Watch> = Vec::new();
        let mut uncertain_writes = Vec::new();
        let mut invocations = HashMap::new();
        let mut restores = 0;
        let mut stopped = false;
        for (index, Record { at, event }) in history.records.iter().enumerate() {
            match event {
                Event::Restore { .. } => restores += 1,
                Event::WorkloadStopped => stopped = true,
                Event::Invoke { call, request, .. } => _ = invocations.insert(call, (index, *at, request, stopped)),
                Event::Return { call, outcome } => {
                    let (invoke_record, invoked, request, read_back) = invocations[call];
                    let is_uncertain = |op: &&Op| match op {
                        Op::Range { .. } => false,
                        Op::Put { lease: 1.., .. } => true,
                        _ => matches!(outcome, Outcome::Unknown { .. }),
                    };
                    let both_branches = branch(request, true).iter().chain(branch(request, false));
                    uncertain_writes.extend(both_branches.filter(is_uncertain).map(|op| (invoked, op.clone())));
                    let Outcome::Ok(reply) = outcome else { continue };
                    calls.push(Call {
                        id: *call,
                        invoke_record,
                        return_record: index,
                        invoked,
                        returned: *at,
                        restores,
                        read_back,
                        request: request.clone(),
                        reply: reply.clone(),
                    });
                }
                &Event::WatchOpened { watch: id, client, from, resumes, .. } => {
                    watches.push(Watch {
                        id,
                        client,
                        open_record: index,
                        restores,
                        from,
                        resumes,
                        messages: Vec::new(),
                    });
                }
                Event::WatchReply { watch, reply } => {
                    let watch = watches.iter_mut().find(|known| known.id == *watch).unwrap();
                    watch.messages.push(Message { record: index, at: *at, reply: reply.clone() });
                }
                _ => {}
            }
        }
        Recording { name: path.file_name().unwrap().display().to_string(), history, calls, watches, uncertain_writes }
    }

    /// Whether the acknowledged calls alone decide what these keys held when `call` returned.
    pub fn is_certain(&self, key: &str, end: &Option<Text>, call: &Call) -> bool {
        !self.uncertain_writes.iter().filter(|(sent, _)| *sent <= call.returned).any(|(_, op)| {
            let (other, other_end) = keys_of(op);
            covers(key, end, other) || covers(other, other_end, key)
        })
    }

    /// The highest revision that a reply had shown before `call` began.
    pub fn revision_before(&self, call: &Call) -> i64 {
        let earlier =
            self.calls.iter().filter(|other| other.restores == call.restores && other.returned < call.invoked);
        earlier.map(|other| other.reply.revision).max().unwrap_or(1)
    }

    /// Whether a write began after this moment, which bounds the revisions that had existed until then.
    pub fn has_write_after(&self, at: Micros, restores: usize) -> bool {
        self.calls.iter().rev().any(|call| call.restores == restores && call.invoked > at && call.wrote())
    }

    pub fn puts(&self) -> impl Iterator<Item = Put<'_>> {
        self.calls.iter().flat_map(|call| {
            call.ops().iter().filter_map(move |op| {
                let Op::Put { key, value, lease } = op else { return None };
                let version =
                    KeyValue { key: key.clone(), value: value.clone(), mod_revision: call.reply.revision, lease: None };
                Some(Put { call, version, lease: *lease })
            })
        })
    }

    /// The acknowledged puts of a key between the same two restores as `call`.
    pub fn versions_of<'a>(&'a self, key: &'a str, call: &'a Call) -> impl Iterator<Item = KeyValue> {
        self.puts()
            .filter(move |put| put.call.restores == call.restores && put.version.key == key)
            .map(|put| put.version)
    }
}

impl Call {
    /// The operations that ran.
    pub fn ops(&self) -> &[Op] {
        branch(&self.request, self.reply.succeeded)
    }

    pub fn wrote(&self) -> bool {
        self.reply.results.iter().any(|result| matches!(result, OpResult::Put | OpResult::Delete { deleted: 1.. }))
    }

    /// The keys in the first result.
    pub fn kvs(&self) -> &[KeyValue] {
        match self.reply.results.first() {
            Some(OpResult::Range { kvs, .. }) => kvs,
            _ => &[],
        }
    }

    pub fn is_serializable(&self) -> bool {
        matches!(self.request, Request::Op(Op::Range { serializable: true, .. }))
    }
}

impl Message {
    pub fn events(&self) -> &[WatchEvent] {
        if let WatchReply::Events(events) = &self.reply { events } else { &[] }
    }
}

pub fn keys_of(op: &Op) -> (&Text, &Option<Text>) {
    match op {
        Op::Put { key, .. } => (key, &None),
        Op::Range { key, end, .. } | Op::Delete { key, end } => (key, end),
    }
}

fn branch(request: &Request, succeeded: bool) -> &[Op] {
    match request {
        Request::Op(op) if succeeded => std::slice::from_ref(op),
        Request::Txn(txn) if succeeded => &txn.then,
        Request::Txn(txn) => &txn.otherwise,
        _ => &[],
    }
}
