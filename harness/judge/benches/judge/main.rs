//! Measures how fast histories are judged: at scale, and compared with porcupine-rs on the workload that suits
//! porcupine-rs best.
//!
//! Each measurement runs in a child process, so that it has its own peak of memory. With the argument `recorded`, only
//! the repeated recording is measured. With `soak`, it is measured in rounds instead, which needs 5 GB of disk.

mod repeated;
#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../../tests/judge/simulator/mod.rs"]
mod simulator;

use porcupine_rs::{CheckResult, Model, Operation};
use quorate_judge::history::*;
use quorate_judge::{Verdict, judge, judge_file};
use simulator::{Config, Mix, simulate};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

const CALLS: u64 = 20_000;
/// A search costs more the more clients contend for a key, so other numbers of keys are shown beside this one.
const KEYS: usize = 4;
/// Each time is the median of this many runs. A search that takes a second or more is run only once.
const RUNS: usize = 9;
const CALLS_PER_ROUND: usize = 100_000;
const LIMIT: Duration = Duration::from_secs(60);
/// Porcupine remembers every state that it has tried. Past this it is stopped, and counted as having timed out.
const MEMORY_LIMIT_MIB: f64 = 4096.0;

fn single_key_history(calls: u64, keys: usize) -> History {
    let mix = Mix::SingleKeys;
    let latency = 1000;
    simulate(Config {
        seed: 1,
        clients: 16,
        calls,
        keys,
        mix,
        unknown: 0.01,
        foreign: 0.0,
        latency,
        watches: 0,
        restore: false,
    })
}

fn mixed_history(calls: u64) -> History {
    let mix = Mix::Transactions;
    let latency = 1000;
    simulate(Config {
        seed: 1,
        clients: 64,
        calls,
        keys: 64,
        mix,
        unknown: 0.01,
        foreign: 0.01,
        latency,
        watches: 1,
        restore: false,
    })
}

fn median(times: impl Iterator<Item = f64>) -> f64 {
    let mut times: Vec<_> = times.collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn time_judge(history: &History, runs: usize) -> f64 {
    let time = |_| {
        let began = Instant::now();
        let judgement = judge(history);
        assert_eq!(judgement.verdict, Verdict::Pass, "{:?}", judgement.reason);
        began.elapsed().as_secs_f64()
    };
    median((0..runs).map(time))
}

#[derive(Clone)]
struct Register;

impl Model for Register {
    /// The number of a value, or 0 for none.
    type State = usize;
    /// The number of the key, whether it is a put, and the number of the value.
    type Op = (usize, bool, usize);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut keys: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        history.iter().for_each(|operation| keys.entry(operation.op.0).or_default().push(operation.clone()));
        keys.into_values().collect()
    }

    fn init() -> usize {
        0
    }

    fn step(state: &usize, &(_, put, value): &Self::Op) -> (bool, usize) {
        (put || *state == value, value)
    }
}

/// Only the search is timed. Keys and values are turned into numbers beforehand.
fn time_porcupine(history: &History) -> f64 {
    let mut numbers = HashMap::new();
    let mut number = |text: &str| {
        let next = numbers.len() + 1;
        *numbers.entry(text.to_owned()).or_insert(next)
    };
    let mut open = HashMap::new();
    let mut operations = Vec::new();
    for record in &history.records {
        if let Event::Invoke { call, request: Request::Op(op), .. } = &record.event {
            open.insert(call, (record.at as i64, op));
        }
        let Event::Return { call, outcome } = &record.event else { continue };
        let (call_time, op) = open[call];
        let (return_time, op) = match (op, outcome) {
            (Op::Put { key, value, .. }, Outcome::Ok(_)) => (record.at as i64, (number(key), true, number(value))),
            (Op::Put { key, value, .. }, _) => (i64::MAX, (number(key), true, number(value))),
            (Op::Range { key, end: None, .. }, Outcome::Ok(reply))
                if let [OpResult::Range { kvs, .. }] = &reply.results[..] =>
            {
                (record.at as i64, (number(key), false, kvs.first().map_or(0, |kv| number(&kv.value))))
            }
            _ => continue,
        };
        operations.push(Operation::<Register> { client_id: None, call_time, return_time, op, metadata: None });
    }
    std::thread::spawn(|| {
        while peak_mib() < MEMORY_LIMIT_MIB {
            std::thread::sleep(Duration::from_millis(200));
        }
        println!("inf {}", peak_mib());
        std::process::exit(0);
    });
    let time = || {
        let began = Instant::now();
        match porcupine_rs::check_operations_timeout(&operations, LIMIT) {
            CheckResult::Ok => began.elapsed().as_secs_f64(),
            CheckResult::Unknown => f64::INFINITY,
            CheckResult::Illegal => panic!("porcupine rejects a correct history"),
        }
    };
    let first = time();
    let runs = if first < 1.0 { RUNS } else { 1 };
    median(std::iter::once(first).chain(std::iter::repeat_with(time)).take(runs))
}

/// Returns this process's peak of memory, or 0 if there is no `/proc`.
fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    kib.unwrap_or(0.0) / 1024.0
}

/// Runs one job in a child process. Returns its seconds, which are infinite if a search did not finish, and its peak
/// MiB.
fn measure(job: &str, first: impl ToString, second: impl ToString) -> (f64, f64) {
    let arguments = ["measure", job, &first.to_string(), &second.to_string()];
    let child = Command::new(std::env::current_exe().unwrap()).args(arguments).output().unwrap();
    assert!(child.status.success(), "{job}: {}", String::from_utf8_lossy(&child.stderr));
    let output = String::from_utf8(child.stdout).unwrap();
    let mut figures = output.split_whitespace().map(|figure| figure.parse().unwrap());
    (figures.next().unwrap(), figures.next().unwrap())
}

fn save(history: &History, path: &Path) {
    let mut writer = Writer::create(path, &history.header).unwrap();
    history.records.iter().for_each(|record| writer.append(record).unwrap());
    writer.flush().unwrap();
}

/// Quorate always judges a history that it has read from a file. The simulator's own copy is scattered over the heap,
/// and so is slower to judge.
fn saved_and_read(history: &History) -> History {
    let file = tempfile::NamedTempFile::new().unwrap();
    save(history, file.path());
    History::read(file.path()).unwrap()
}

fn run_job(job: &str, first: &str, second: &str) -> f64 {
    let began = Instant::now();
    match job {
        "repeat" | "repeat in rounds" => {
            let calls = second.parse().unwrap();
            repeated::write(Path::new(first), calls, if job == "repeat" { calls } else { CALLS_PER_ROUND }).unwrap();
            began.elapsed().as_secs_f64()
        }
        "soak" => {
            let (_, judgement) = judge_file(Path::new(first), |round| judge(round)).unwrap();
            assert_eq!(judgement.verdict, Verdict::Pass, "{:?}", judgement.reason);
            assert!(judgement.soak.unwrap().calls >= second.parse().unwrap());
            began.elapsed().as_secs_f64()
        }
        "simulate" => {
            save(&mixed_history(second.parse().unwrap()), Path::new(first));
            began.elapsed().as_secs_f64()
        }
        "read" => History::read(Path::new(first)).map(|_history| began.elapsed().as_secs_f64()).unwrap(),
        "judge" => time_judge(&History::read(Path::new(first)).unwrap(), 1),
        "registers" => {
            time_judge(&saved_and_read(&single_key_history(first.parse().unwrap(), second.parse().unwrap())), RUNS)
        }
        _ => time_porcupine(&single_key_history(first.parse().unwrap(), second.parse().unwrap())),
    }
}

/// `writer` is the job that writes a history of a given length.
fn scale(title: &str, writer: &str) {
    println!("{title}");
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().display();
    let [small, large] = [(100_000, 9), (1_000_000, 3)].map(|(calls, runs)| {
        measure(writer, &path, calls);
        let (reading, history) = measure("read", &path, "");
        // Each process judges once, as in real use. A second run would reuse a small history's memory without page
        // faults, which would skew the comparison with a large history.
        let (times, peaks): (Vec<f64>, Vec<f64>) = (0..runs).map(|_| measure("judge", &path, "")).unzip();
let judging = median(times.into_iter());
let peak = peaks.into_iter().fold(0.0, f64::max);
        println!("  {calls:>7} calls: read in {reading:.2} s to {history:.0} MiB, judged in {judging:.3} s, peak {peak:.0} MiB");
        judging
    });
    println!("  ten times the calls take {:.1} times as long", large / small);
}

fn soak() {
    println!("the recorded run as a soak, with {CALLS_PER_ROUND} calls in each round");
    let file = tempfile::NamedTempFile::new().unwrap();
    for calls in [1_000_000, 10_000_000] {
        measure("repeat in rounds", file.path().display(), calls);
        let (seconds, peak) = measure("soak", file.path().display(), calls);
        println!("  {calls:>8} calls: read and judged in {seconds:.1} s, peak {peak:.0} MiB");
    }
}

#[derive(Clone, Copy)]
struct Comparison {
    /// Infinite if porcupine-rs did not finish.
    porcupine_seconds: f64,
    /// porcupine-rs's time divided by the judge's.
    ratio: f64,
}

fn compare_with_porcupine(calls: u64, keys: usize) -> Comparison {
    let (porcupine_seconds, mib) = measure("porcupine", calls, keys);
    let (judge_seconds, _) = measure("registers", calls, keys);
    let ratio = porcupine_seconds.min(LIMIT.as_secs_f64()) / judge_seconds;
    let result =
        if porcupine_seconds.is_finite() { format!("{porcupine_seconds:.3} s") } else { "unfinished".to_owned() };
    println!(
        "  {calls:>6} calls, {keys:>2} keys: ours {judge_seconds:.4} s, porcupine-rs {result} and {mib:.0} MiB, {ratio:.1} times"
    );
    Comparison { porcupine_seconds, ratio }
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [mode, job, first, second] = &arguments[..]
        && mode == "measure"
    {
        return println!("{} {}", run_job(job, first, second), peak_mib());
    }
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    if arguments.iter().any(|argument| argument == "soak") {
        return soak();
    }
    scale("a recorded run with watches, leases, a leader kill, polls and logs, repeated", "repeat");
    if arguments.iter().any(|argument| argument == "recorded") {
        return;
    }
    scale("64 clients, 64 keys, transactions, ranges and a watch, 1% unknown", "simulate");

    println!("16 clients, gets and puts of single keys, 1% unknown");
    // Each time varies by half from one process to the next, so the final ratio is the median of several comparisons.
    let mut comparisons: Vec<_> = (0..5).map(|_| compare_with_porcupine(CALLS, KEYS)).collect();
    comparisons.sort_by(|a, b| a.ratio.total_cmp(&b.ratio));
    let Comparison { porcupine_seconds, ratio } = comparisons[comparisons.len() / 2];
    for keys in [2, 4, 8, 16].into_iter().filter(|keys| *keys != KEYS) {
        compare_with_porcupine(CALLS, keys);
    }
    let sizes = std::iter::successors(Some(if porcupine_seconds.is_finite() { 2 * CALLS } else { 625 }), |calls| {
        Some(calls * 2)
    });
    let finished =
        sizes.take_while(|calls| *calls != CALLS && compare_with_porcupine(*calls, KEYS).porcupine_seconds.is_finite());
    let largest = finished.last().or(porcupine_seconds.is_finite().then_some(CALLS)).unwrap_or(0);
    println!("  the largest that porcupine-rs finishes on {KEYS} keys: {largest} calls");
    println!("ratio: {ratio:.0}");
}
