//! Runs the `quorate` program, and measures its time, CPU and memory.

use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub const QUORATE: &str = env!("CARGO_BIN_EXE_quorate");

/// What one run of a program used and printed.
#[derive(Default)]
pub struct Usage {
    pub seconds: f64,
    pub peak_mib: f64,
    pub cpu_seconds: f64,
    pub lines: Vec<OutputLine>,
    pub memory: Vec<MemorySample>,
}

pub struct OutputLine {
    /// Seconds after the program started.
    pub at: f64,
    pub text: String,
}

pub struct MemorySample {
    /// Seconds after the program started.
    pub at: f64,
    pub resident_mib: f64,
}

impl Usage {
    /// Returns when each line that contains `phrase` was printed.
    pub fn times_of(&self, phrase: &str) -> Vec<f64> {
        self.lines.iter().filter(|line| line.text.contains(phrase)).map(|line| line.at).collect()
    }

    /// Reads the process's memory and CPU time from `/proc`.
    fn sample(&mut self, pid: u32, at: f64) {
        let read = |file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let status = read("status");
        let mib = |key: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(key))?;
            let kib: f64 = value.split_whitespace().next()?.parse().ok()?;
            Some(kib / 1024.0)
        };
        self.peak_mib = self.peak_mib.max(mib("VmHWM:").unwrap_or(0.0));
        self.memory.extend(mib("VmRSS:").map(|resident_mib| MemorySample { at, resident_mib }));
        // Fields 14 and 15 are the user and system time, in hundredths of a second.
        let ticks: f64 = read("stat").split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum();
        self.cpu_seconds = ticks / 100.0;
    }
}

/// How many times each figure is measured.
pub fn rounds() -> usize {
    std::env::var("QUORATE_BENCH_ROUNDS").map_or(5, |rounds| rounds.parse().expect("a number of rounds"))
}

/// Runs `program` in `folder`, and panics if it fails. `arguments` is split at spaces.
pub fn run(folder: &Path, program: &str, arguments: &str) -> Usage {
    let started = Instant::now();
    let (pipe_reader, pipe_writer) = std::io::pipe().expect("a pipe");
    let mut child = Command::new(program)
        .args(arguments.split(' '))
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(pipe_writer.try_clone().expect("a pipe"))
        .stderr(pipe_writer)
        .spawn()
        .expect("the program starts");
    let reader_thread = std::thread::spawn(move || {
        let lines = BufReader::new(pipe_reader).lines().map_while(Result::ok);
        lines.map(|text| OutputLine { at: started.elapsed().as_secs_f64(), text }).collect()
    });
    let mut usage = Usage::default();
    let status = loop {
        let elapsed = started.elapsed();
        usage.seconds = elapsed.as_secs_f64();
        usage.sample(child.id(), usage.seconds);
        if let Some(status) = child.try_wait().expect("the program can be waited for") {
            break status;
        }
        // Polling at 2% of the time so far keeps the error small for short runs too.
        std::thread::sleep((elapsed / 50).min(Duration::from_millis(50)));
    };
    usage.lines = reader_thread.join().expect("the program's output");
    let output = Vec::from_iter(usage.lines.iter().map(|line| line.text.as_str()));
    assert!(status.success(), "{program} {arguments}:\n{}", output.join("\n"));
    usage
}

pub fn write(folder: &Path, name: &str, text: &str) {
    std::fs::write(folder.join(name), text).expect("the folder is writable");
}

/// Prints `values` with their median, and returns the median.
pub fn show(name: &str, unit: &str, mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let median = values[values.len() / 2];
    println!("{name}: median {median:.2} {unit}, of {values:.2?}");
    median
}

/// Returns the `scenarios` of the report in `out`.
pub fn report_rows(folder: &Path) -> Vec<Value> {
    let json = std::fs::read(folder.join("out/report.json")).expect("a report");
    let report: Value = serde_json::from_slice(&json).expect("JSON");
    report["scenarios"].as_array().expect("rows").clone()
}

/// Runs a scenario several times, and returns the report's row for each run.
pub fn repeat(folder: &Path, scenario: &str, times: usize) -> Vec<Value> {
    run(folder, QUORATE, &format!("run {scenario} --repeat {times} --out out"));
    report_rows(folder)
}

/// Runs a scenario once for each round, and returns the measure `name` of each run.
pub fn measure(folder: &Path, scenario: &str, name: &str) -> Vec<f64> {
    repeat(folder, scenario, rounds()).iter().map(|row| row["measures"][name].as_f64().expect("the measure")).collect()
}
