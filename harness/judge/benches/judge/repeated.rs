//! A long history with the shape of a real one: a recorded run, repeated as if the same cluster went through it again
//! and again. Watches, leases, faults, polls, logs and host samples all grow with the calls.
//!
//! Each round has its own times, revisions, IDs, values and terms. It ends by deleting its keys, apart from the pulse's,
//! so that the next round starts as the recording did. One read-back at the end lists the pulse keys of every round.

use quorate_judge::history::*;
use regex::Regex;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/leader-kill.jsonl");
const PULSE: &str = "/quorate/pulse/";
const AFTER_PREFIX: &str = "/quorate0";
/// More than any call, watch, lease, fault or step has in the recording.
const IDS_PER_ROUND: u64 = 10_000;
const TERMS_PER_ROUND: u64 = 10;

/// A part of the recording's text.
enum Piece {
    Text(String),
    /// A number that grows by `step` with each round.
    Number {
        first: u64,
        step: u64,
    },
    /// The round's number, which makes a key or a value unique.
    Round,
}

/// Writes a history of at least so many calls.
pub fn write(path: &Path, calls: usize) -> io::Result<()> {
    let recording = History::read(Path::new(RECORDING)).unwrap();
    let started = recording.records.iter().find(|record| record.event == Event::WorkloadStarted).unwrap().at;
    let ended = recording.records.last().unwrap().at;
    let read_back = ReadBack::of(&recording);
    let mut round: Vec<Record> = recording.records.iter().filter(|record| record.at >= started).cloned().collect();
    round.retain(|record| match &record.event {
        Event::Invoke { call, .. } | Event::Return { call, .. } => !read_back.calls.contains(call),
        Event::WorkloadStarted | Event::WorkloadStopped | Event::End => false,
        Event::Settled { .. } | Event::Hash { .. } | Event::FinalMembers(_) => false,
        _ => true,
    });
    round.extend(read_back.clean_up(ended));
    let calls_per_round = round.iter().filter(|record| matches!(record.event, Event::Invoke { .. })).count();
    let rounds = calls.div_ceil(calls_per_round) as u64;
    let duration = ended - started + 10;
    let revisions = read_back.reply.revision as u64;
    let pieces = pieces(&lines(&round), duration, revisions);

    Writer::create(path, &recording.header)?;
    let mut file = BufWriter::new(File::options().append(true).open(path)?);
    file.write_all(lines(&[Record { at: started, event: Event::WorkloadStarted }]).as_bytes())?;
    for round in 0..rounds {
        for piece in &pieces {
            match piece {
                Piece::Text(text) => file.write_all(text.as_bytes())?,
                Piece::Number { first, step } => write!(file, "{}", first + round * step)?,
                Piece::Round => file.write_all(tag(round).as_bytes())?,
            }
        }
    }
    let stopped = started + rounds * duration;
    file.write_all(lines(&[Record { at: stopped, event: Event::WorkloadStopped }]).as_bytes())?;
    for round in 0..rounds {
        file.write_all(lines(&read_back.page(round, rounds, stopped + 1 + 2 * round)).as_bytes())?;
    }
    file.write_all(lines(&[Record { at: stopped + 2 * rounds, event: Event::End }]).as_bytes())?;
    file.flush()
}

fn tag(round: u64) -> String {
    format!("{round:05}-")
}

fn lines(records: &[Record]) -> String {
    records.iter().map(|record| serde_json::to_string(record).unwrap() + "\n").collect()
}

/// Cuts a round's lines wherever one round differs from the next.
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
            pieces.push(Piece::Round);
            continue;
        };
        let first = number.as_str().parse().unwrap();
        pieces.push(match found.get(1).or(found.get(2)).unwrap().as_str() {
            "at" => Piece::Number { first, step: duration },
            "term" => Piece::Number { first, step: TERMS_PER_ROUND },
            "lease" | "mod_revision" | "from" if first == 0 => Piece::Number { first, step: 0 },
            // Revision 1 of a later round is the clean-up of the round before, which no watch delivered.
            "from" => Piece::Number { first: first.max(2), step: revisions },
            "revision" | "mod_revision" => Piece::Number { first, step: revisions },
            _ => Piece::Number { first, step: IDS_PER_ROUND },
        });
    }
    pieces.push(Piece::Text(text[done..].to_owned()));
    pieces
}

/// The recording's own read-back, which shows what a round leaves in the store.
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
        self.call(IDS_PER_ROUND - 1, at, request, self.reply.revision + 1, results.collect())
    }

    /// Lists the pulse keys of one round.
    fn page(&self, round: u64, rounds: u64, at: Micros) -> [Record; 2] {
        let start_of = |round| match round {
            0 => WORKLOAD_PREFIX.into(),
            _ if round == rounds => AFTER_PREFIX.into(),
            _ => Text::from(format!("{PULSE}{}", tag(round))),
        };
        let kvs = self.kvs.iter().filter_map(|kv| {
            Some(KeyValue {
                key: format!("{PULSE}{}{}", tag(round), kv.key.strip_prefix(PULSE)?).into(),
                value: format!("{}{}", tag(round), kv.value).into(),
                mod_revision: kv.mod_revision + round as i64 * self.reply.revision,
                lease: kv.lease,
            })
        });
        let range = Op::Range { key: start_of(round), end: Some(start_of(round + 1)), limit: 0, serializable: false };
        let revision = rounds as i64 * self.reply.revision + 1;
        let result = OpResult::Range { kvs: kvs.collect(), more: false };
        self.call(rounds * IDS_PER_ROUND + round, at, Request::Op(range), revision, vec![result])
    }
}
