//! How many calls Quorate can make and record, at what usage in memory, and how accurate its times are.

use crate::program::{QUORATE, measure, repeat, rounds, run, show, write};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;

pub fn first_write(folder: &Path) {
    show("first write of three TLS members", "s", measure(folder, "tls/strangers-refused", "first-write"));
}

/// Compares the measure `write-outage` with a pause of known length.
pub fn accuracy(folder: &Path) {
    let millis = |value: &Value| value.as_f64().expect("a time") * 1000.0;
    let mut overruns = Vec::new();
    let mut differences = Vec::new();
    for row in repeat(folder, "recovery/lone-member-pause", 3 * rounds()) {
        let pause = millis(&row["recoveries"][0]["healed"]) - millis(&row["recoveries"][0]["injected"]);
        overruns.push(pause - 2000.0);
        differences.push((millis(&row["measures"]["write-outage"]) - pause).abs());
    }
    show("a 2 s pause overruns by", "ms", overruns);
    show("write-outage differs from the pause by", "ms", differences);
}

pub fn call_rate(folder: &Path) {
    call_rate_with_tls(folder, "none");
    call_rate_with_tls(folder, "mutual");
}

fn call_rate_with_tls(folder: &Path, tls: &str) {
    const SECONDS: f64 = 10.0;
    let scenario = format!(
        "{{name: rate, lab: containers, etcd: {{tls: {tls}}}, workload: {{kv: 64, rate: 100000}}, steps: [wait: {SECONDS}s]}}"
    );
    write(folder, "rate.yaml", &scenario);
    let usage = run(folder, QUORATE, "run rate.yaml --out out");
    let history = BufReader::new(std::fs::File::open(folder.join("out/rate/history.jsonl")).expect("a history"));
    let during_wait = history
        .lines()
        .map_while(Result::ok)
        .skip_while(|line| !line.contains("\"wait: "))
        .take_while(|line| !line.contains("step-ended"));
    let answered = during_wait.filter(|line| line.contains("\"outcome\":{\"ok\"")).count();
    println!(
        "calls answered at three members with `tls: {tls}`: {:.0} a second; the harness used {:.1} s of CPU in {:.1} s",
        answered as f64 / SECONDS,
        usage.cpu_seconds,
        usage.seconds
    );
}

pub fn memory(folder: &Path) {
    write(
        folder,
        "long.yaml",
        "{name: long, lab: containers, etcd: {tls: mutual}, workload: mixed, steps: [wait: 20m]}",
    );
    let usage = run(folder, QUORATE, "run long.yaml --out out");
    let began = usage.times_of("wait: 20m")[0];
    let ended = usage.times_of("gathering evidence")[0];
    let peak_in_minute_from = |start: f64| {
        let samples = usage.memory.iter().filter(|sample| (start..start + 60.0).contains(&sample.at));
        samples.map(|sample| sample.resident_mib).fold(0.0, f64::max)
    };
    let history = BufReader::new(std::fs::File::open(folder.join("out/long/history.jsonl")).expect("a history"));
    let calls = history.lines().map_while(Result::ok).filter(|line| line.contains("\"invoke\"")).count();
    println!(
        "memory while recording {calls} calls: {:.0} MiB in the last minute, beside {:.0} in the tenth and {:.0} in the first",
        peak_in_minute_from(ended - 60.0),
        peak_in_minute_from(began + 540.0),
        peak_in_minute_from(began)
    );
    println!("judging and reporting them: {:.1} s, with a peak of {:.0} MiB", usage.seconds - ended, usage.peak_mib);
}
