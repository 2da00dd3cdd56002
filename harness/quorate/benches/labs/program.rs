//! Running the `quorate` program, and what that costs.

use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub const QUORATE: &str = env!("CARGO_BIN_EXE_quorate");

#[derive(Default)]
pub struct Cost {
    pub seconds: f64,
    pub peak_mib: f64,
    pub cpu_seconds: f64,
    /// Each line of its output, with the seconds after its start.
    pub lines: Vec<(f64, String)>,
    /// Its resident memory in MiB, likewise.
    pub memory: Vec<(f64, f64)>,
}

impl Cost {
    /// When each line that has `text` was printed.
    pub fn times_of(&self, text: &str) -> Vec<f64> {
        self.lines.iter().filter(|(_, line)| line.contains(text)).map(|(at, _)| *at).collect()
    }
}

pub fn rounds() -> usize {
    std::env::var("QUORATE_BENCH_ROUNDS").map_or(5, |rounds| rounds.parse().expect("a number of rounds"))
}

/// Panics unless it succeeds.
pub fn run(folder: &Path, program: &str, arguments: &str) -> Cost {
    let (started, (output, input)) = (Instant::now(), std::io::pipe().expect("a pipe"));
    let mut child = Command::new(program)
        .args(arguments.split(' '))
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(input.try_clone().expect("a pipe"))
        .stderr(input)
        .spawn()
        .expect("it starts");
    let stamp = move |line: String| (started.elapsed().as_secs_f64(), line);
    let reader = std::thread::spawn(move || BufReader::new(output).lines().map_while(Result::ok).map(stamp).collect());
    let mut cost = Cost::default();
    loop {
        let read = |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", child.id())).unwrap_or_default();
        let (status, now) = (read("status"), started.elapsed());
        let mib = |key: &str| {
            status
                .lines()
                .find_map(|line| Some(line.strip_prefix(key)?.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0))
        };
        cost.peak_mib = cost.peak_mib.max(mib("VmHWM:").unwrap_or(0.0));
        cost.memory.extend(mib("VmRSS:").map(|mib| (now.as_secs_f64(), mib)));
        cost.cpu_seconds = read("stat").split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum::<f64>() / 100.0;
        if let Some(status) = child.try_wait().expect("it can be waited for") {
            let cost = Cost { seconds: now.as_secs_f64(), lines: reader.join().expect("its output"), ..cost };
            let said = Vec::from_iter(cost.lines.iter().map(|(_, line)| line.as_str()));
            assert!(status.success(), "{program} {arguments}:\n{}", said.join("\n"));
            return cost;
        }
        std::thread::sleep((now / 50).min(Duration::from_millis(50)));
    }
}

pub fn write(folder: &Path, name: &str, text: &str) {
    std::fs::write(folder.join(name), text).expect("the folder is writable");
}

/// Returns the median.
pub fn show(name: &str, unit: &str, mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    println!("{name}: median {:.2} {unit}, of {values:.2?}", values[values.len() / 2]);
    values[values.len() / 2]
}

/// Those of the report in `out`.
pub fn rows(folder: &Path) -> Vec<Value> {
    let report: Value =
        serde_json::from_slice(&std::fs::read(folder.join("out/report.json")).expect("a report")).expect("JSON");
    report["scenarios"].as_array().expect("rows").clone()
}

/// The report's rows for the repeats of a scenario.
pub fn repeat(folder: &Path, scenario: &str, times: usize) -> Vec<Value> {
    run(folder, QUORATE, &format!("run {scenario} --repeat {times} --out out"));
    rows(folder)
}

pub fn measure(folder: &Path, scenario: &str, name: &str) -> Vec<f64> {
    repeat(folder, scenario, rounds()).iter().map(|row| row["measures"][name].as_f64().expect("the measure")).collect()
}
