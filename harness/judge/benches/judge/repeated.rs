//! A long history with the shape of a real one: a recorded run, repeated as if the same cluster went through it again
//! and again. Watches, leases, faults, polls, logs and host samples all grow with the calls.
//!
//! Each copy has its own times, revisions, IDs, values and terms. It ends by deleting its keys, apart from the pulse's,
//! so that the next copy starts as the recording did. A read-back at the end of a round lists the pulse keys of its copies.

use quorate_judge::history::*;
use regex::Regex;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/leader-kill.jsonl");
const PULSE: &str = "/quorate/pulse/";
const AFTER_PREFIX: &str = "/quorate0";
/// More than any call, watch, lease, fault or step has in the recording.
const IDS_PER_COPY: u64 = 10_000;
const TERMS_PER_COPY: u64 = 10;
const READ_BACK_TIME: Micros = 10_000;

/// A part of the recording's text.
enum Piece {
    Text(String),
    /// A number that grows by `step` with each copy.
    Number {
        first: u64,
        step: u64,
    },
    /// The copy's number, which makes a key or a value unique.
    Copy,
}

/// Writes a history of at least so many calls. It is a soak if `calls_per_round` is fewer.
pub fn write(path: &Path, calls: usize, calls_per_round: usize) -> io::Result<()> {
    let recording = History::read(Path::new(RECORDING)).unwrap();
    let started = recording.records.iter().find(|record| record.event == Event::WorkloadStarted).unwrap().at;
    let ended = recording.records.last().unwrap().at;
    let read_back = ReadBack::of(&recording);
    let mut copy: Vec<Record> = recording.records.iter().filter(|record| record.at >= started).cloned().collect();
    copy.retain(|record| match &record.event {
        Event::Invoke { call, .. } | Event::Return { call, .. } => !read_back.calls.contains(call),
        Event::WorkloadStarted | Event::WorkloadStopped | Event::End => false,
        Event::Settled { .. } | Event::Hash { .. } | Event::FinalMembers(_) => false,
        _ => true,
    });
    copy.extend(read_back.clean_up(ended));
    let calls_per_copy = copy.iter().filter(|record| matches!(record.event, Event::Invoke { .. })).count();
    let copies = calls.div_ceil(calls_per_copy) as u64;
    let duration = ended - started + 10 + READ_BACK_TIME;
    let revisions = read_back.reply.revision as u64;
    let pieces = pieces(&lines(&copy), duration, revisions);

    Writer::create(path, &recording.header)?;
    let mut file = BufWriter::new(File::options().append(true).open(path)?);
    let write_event = |file: &mut BufWriter<File>, at, event| file.write_all(lines(&[Record { at, event }]).as_bytes());
    let copies_per_round = calls_per_round.div_ceil(calls_per_copy);
    for (round, first) in (1..).zip((0..copies).step_by(copies_per_round)) {
        let in_round = first..copies.min(first + copies_per_round as u64);
        if round > 1 {
            write_event(&mut file, started + first * duration, Event::RoundStarted { round })?;
        }
        write_event(&mut file, started + first * duration, Event::WorkloadStarted)?;
        for copy in in_round.clone() {
            for piece in &pieces {
                match piece {
                    Piece::Text(text) => file.write_all(text.as_bytes())?,
                    Piece::Number { first, step } => write!(file, "{}", first + copy * step)?,
                    Piece::Copy => file.write_all(tag(copy).as_bytes())?,
                }
            }
        }
        let stopped = started + in_round.end * duration - READ_BACK_TIME;
        write_event(&mut file, stopped, Event::WorkloadStopped)?;
        for copy in in_round.clone() {
            file.write_all(lines(&read_back.page(copy, &in_round, stopped + 1 + 2 * (copy - first))).as_bytes())?;
        }
    }
    write_event(&mut file, started + copies * duration, Event::End)?;
    file.flush()
}

fn tag(copy: u64) -> String {
    format!("{copy:05}-")
}

fn lines(records: &[Record]) -> String {
    records.iter().map(|record| serde_json::to_string(record).unwrap() + "\n").collect()
}

/// Cuts a copy's lines wherever one copy differs from the next.
fn pieces(text: &str, duration: Micros, revisions: u64) -> Vec<Piece> {
    let numbered =
        r#"(?:"(at|call|watch|resumes|lease|fault|step|revision|mod_revision|from|term)":|at (term) )([0-9]+)"#;
    let tagged = r#""(?:value|previous)":"|/(?:pulse|state)/"#;
    let mut pieces = Vec::new();
    let mut done = 0;
    for found in Regex::new(&format!("{numbered}|{tagged}")).unwrap().captures_iter(text) {
        let end = found.get(0).unwrap().end();
        let number = found.get(3);
        pieces.push(Piece::Text(text[done..number.map_or(end, |number| number.start())].to_owned()));
        done = end;
        let Some(number) = number else {
            pieces.push(Piece::Copy);
            continue;
        };
        let first = number.as_str().parse().unwrap();
        pieces.push(match found.get(1).or(found.get(2)).unwrap().as_str() {
            "at" => Piece::Number { first, step: duration },
            "term" => Piece::Number { first, step: TERMS_PER_COPY },
            "lease" | "mod_revision" | "from" if first == 0 => Piece::Number { first, step: 0 },
            // Revision 1 of a later copy is the clean-up of the copy before, which no watch delivered.
            "from" => Piece::Number { first: first.max(2), step: revisions },
            "revision" | "mod_revision" => Piece::Number { first, step: revisions },
            _ => Piece::Number { first, step: IDS_PER_COPY },
        });
    }
    pieces.push(Piece::Text(text[done..].to_owned()));
    pieces
}

/// The recording's own read-back, which shows what a copy leaves in the store.
struct ReadBack {
    calls: HashSet<u64>,
    reply: Reply,
    kvs: Vec<KeyValue>,
}

impl ReadBack {
    fn of(recording: &History) -> ReadBack {
        let mut read_back = ReadBack { calls: HashSet::new(), reply: Reply::default(), kvs: Vec::new() };
        for record in &recording.records {
            match &record.event {
                Event::Invoke { call, request: Request::Op(Op::Range { key, .. }), .. } if key == WORKLOAD_PREFIX => {
                    read_back.calls.insert(*call);
                }
                Event::Return { call, outcome: Outcome::Ok(reply) } if read_back.calls.contains(call) => {
                    let [OpResult::Range { kvs, more: false }] = &reply.results[..] else { panic!("it has pages") };
                    read_back.kvs = kvs.to_vec();
                    read_back.reply = reply.clone();
                }
                _ => {}
            }
        }
        read_back
    }

    fn call(&self, call: u64, at: Micros, request: Request, revision: i64, results: Vec<OpResult>) -> [Record; 2] {
        let outcome = Outcome::Ok(Reply { revision, results: results.into(), ..self.reply.clone() });
        [
            Record { at, event: Event::Invoke { call, client: 0, member: "etcd-0".into(), request } },
            Record { at: at + 1, event: Event::Return { call, outcome } },
        ]
    }

    /// Deletes every key before the pulse's and after them.
    fn clean_up(&self, at: Micros) -> [Record; 2] {
        let ranges = [WORKLOAD_PREFIX.."/quorate/pulse", "/quorate/pulse0"..AFTER_PREFIX];
        let deletes = ranges.iter().map(|range| Op::Delete { key: range.start.into(), end: Some(range.end.into()) });
        let results = ranges.iter().map(|range| {
            let deleted = self.kvs.iter().filter(|kv| range.contains(&kv.key.as_str())).count() as i64;
            OpResult::Delete { deleted }
        });
        let request = Request::txn(Vec::new(), deletes.collect(), Vec::new());
        self.call(IDS_PER_COPY - 1, at, request, self.reply.revision + 1, results.collect())
    }

    /// Lists the pulse keys of one copy.
    fn page(&self, copy: u64, in_round: &Range<u64>, at: Micros) -> [Record; 2] {
        let start_of = |copy| match copy {
            _ if copy == in_round.start => WORKLOAD_PREFIX.into(),
            _ if copy == in_round.end => AFTER_PREFIX.into(),
            _ => Text::from(format!("{PULSE}{}", tag(copy))),
        };
        let kvs = self.kvs.iter().filter_map(|kv| {
            Some(KeyValue {
                key: format!("{PULSE}{}{}", tag(copy), kv.key.strip_prefix(PULSE)?).into(),
                value: format!("{}{}", tag(copy), kv.value).into(),
                mod_revision: kv.mod_revision + copy as i64 * self.reply.revision,
                lease: kv.lease,
            })
        });
        let range = Op::Range { key: start_of(copy), end: Some(start_of(copy + 1)), limit: 0, serializable: false };
        let revision = in_round.end as i64 * self.reply.revision + 1;
        let result = OpResult::Range { kvs: kvs.collect(), more: false };
        self.call(in_round.end * IDS_PER_COPY + copy, at, Request::Op(range), revision, vec![result])
    }
}
