//! How fast and how exactly calls are made and recorded.

use crate::program::{QUORATE, measure, repeat, rounds, run, show, write};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;

pub fn first_write(folder: &Path) {
    show("first write of three TLS members", "s", measure(folder, "tls/strangers-refused", "first-write"));
}

pub fn accuracy(folder: &Path) {
    let millis = |value: &Value| value.as_f64().expect("a time") * 1000.0;
    let errors = repeat(folder, "recovery/lone-member-pause", 3 * rounds()).into_iter().map(|row| {
        let pause = millis(&row["recoveries"][0]["healed"]) - millis(&row["recoveries"][0]["injected"]);
        (pause - 2000.0, (millis(&row["measures"]["write-outage"]) - pause).abs())
    });
    let (overruns, differences): (Vec<f64>, Vec<f64>) = errors.unzip();
    show("a 2 s pause overruns by", "ms", overruns);
    show("write-outage differs from it by", "ms", differences);
}

pub fn call_rate(folder: &Path) {
    rate_with(folder, "none");
    rate_with(folder, "mutual");
}

fn rate_with(folder: &Path, tls: &str) {
    const SECONDS: f64 = 10.0;
    let scenario = format!(
        "{{name: rate, lab: containers, etcd: {{tls: {tls}}}, workload: {{kv: 64, rate: 100000}}, steps: [wait: {SECONDS}s]}}"
    );
    write(folder, "rate.yaml", &scenario);
    let cost = run(folder, QUORATE, "run rate.yaml --out out");
    let history = BufReader::new(std::fs::File::open(folder.join("out/rate/history.jsonl")).expect("a history"));
    let during = history
        .lines()
        .map_while(Result::ok)
        .skip_while(|line| !line.contains("\"wait: "))
        .take_while(|line| !line.contains("step-ended"));
    let answered = during.filter(|line| line.contains("\"outcome\":{\"ok\"")).count();
    println!(
        "calls answered at three members with `tls: {tls}`: {:.0} a second; the harness used {:.1} s of CPU in {:.1} s",
        answered as f64 / SECONDS,
        cost.cpu_seconds,
        cost.seconds
    );
}

pub fn memory(folder: &Path) {
    write(
        folder,
        "long.yaml",
        "{name: long, lab: containers, etcd: {tls: mutual}, workload: mixed, steps: [wait: 20m]}",
    );
    let cost = run(folder, QUORATE, "run long.yaml --out out");
    let (began, ended) = (cost.times_of("wait: 20m")[0], cost.times_of("gathering evidence")[0]);
    let most = |from: f64| {
        cost.memory.iter().filter(|(at, _)| (from..from + 60.0).contains(at)).map(|(_, mib)| *mib).fold(0.0, f64::max)
    };
    let history = BufReader::new(std::fs::File::open(folder.join("out/long/history.jsonl")).expect("a history"));
    let calls = history.lines().map_while(Result::ok).filter(|line| line.contains("\"invoke\"")).count();
    println!(
        "memory while recording {calls} calls: {:.0} MiB in the last minute, beside {:.0} in the tenth and {:.0} in the first",
        most(ended - 60.0),
        most(began + 540.0),
        most(began)
    );
    println!("judging and reporting them: {:.1} s, with a peak of {:.0} MiB", cost.seconds - ended, cost.peak_mib);
}
