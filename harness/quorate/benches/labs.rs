//! The speed of the labs, measured on the `quorate` program with its images cached.
//!
//!     cargo bench --bench labs -- [first-write] [accuracy] [call-rate] [cold-lab] [operator] [relay] [diagnose] [smoke]
//!
//! `QUORATE_BENCH_BESIDE` names a script whose `up` and `down` are timed in turn with the cold lab's, and
//! `QUORATE_BENCH_ROUNDS` replaces the five rounds of each figure.

use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const QUORATE: &str = env!("CARGO_BIN_EXE_quorate");

struct Cost {
    seconds: f64,
    peak_mib: f64,
    cpu_seconds: f64,
}

fn rounds() -> usize {
    std::env::var("QUORATE_BENCH_ROUNDS").map_or(5, |rounds| rounds.parse().expect("a number of rounds"))
}

fn run(folder: &Path, program: &str, arguments: &str) -> Cost {
    let started = Instant::now();
    let log = std::fs::File::create(folder.join("output")).expect("the folder is writable");
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).current_dir(folder).stdin(Stdio::null());
    let mut child = command.stdout(log.try_clone().expect("a file")).stderr(log).spawn().expect("it starts");
    let mut cost = Cost { seconds: 0.0, peak_mib: 0.0, cpu_seconds: 0.0 };
    loop {
        let read = |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", child.id())).unwrap_or_default();
        let peak_kib = read("status")
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
        cost.peak_mib = cost.peak_mib.max(peak_kib.unwrap_or(0.0) / 1024.0);
        cost.cpu_seconds = read("stat").split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum::<f64>() / 100.0;
        if let Some(status) = child.try_wait().expect("it can be waited for") {
            assert!(
                status.success(),
                "{program} {arguments}:\n{}",
                std::fs::read_to_string(folder.join("output")).unwrap_or_default()
            );
            return Cost { seconds: started.elapsed().as_secs_f64(), ..cost };
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn show(name: &str, unit: &str, mut values: Vec<f64>) {
    values.sort_by(f64::total_cmp);
    println!("{name}: median {:.2} {unit}, of {values:.2?}", values[values.len() / 2]);
}

/// The report's rows for the repeats of a scenario.
fn repeat(folder: &Path, scenario: &str, times: usize) -> Vec<Value> {
    run(folder, QUORATE, &format!("run {scenario} --repeat {times} --out out"));
    let report: Value =
        serde_json::from_slice(&std::fs::read(folder.join("out/report.json")).expect("a report")).expect("JSON");
    report["scenarios"].as_array().expect("rows").clone()
}

fn measure(folder: &Path, scenario: &str, name: &str) -> Vec<f64> {
    repeat(folder, scenario, rounds()).iter().map(|row| row["measures"][name].as_f64().expect("the measure")).collect()
}

fn accuracy(folder: &Path) {
    let millis = |value: &Value| value.as_f64().expect("a time") * 1000.0;
    let errors = repeat(folder, "recovery/lone-member-pause", 3 * rounds()).into_iter().map(|row| {
        let pause = millis(&row["recoveries"][0]["healed"]) - millis(&row["recoveries"][0]["injected"]);
        (pause - 2000.0, (millis(&row["measures"]["write-outage"]) - pause).abs())
    });
    let (overruns, differences): (Vec<f64>, Vec<f64>) = errors.unzip();
    show("a 2 s pause overruns by", "ms", overruns);
    show("write-outage differs from it by", "ms", differences);
}

fn call_rate(folder: &Path, tls: &str) {
    const SECONDS: f64 = 10.0;
    let scenario = format!(
        "{{name: rate, lab: containers, etcd: {{tls: {tls}}}, workload: {{kv: 64, rate: 100000}}, steps: [wait: {SECONDS}s]}}"
    );
    std::fs::write(folder.join("rate.yaml"), scenario).expect("the folder is writable");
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

fn cold_lab(folder: &Path) {
    let beside = std::env::var("QUORATE_BENCH_BESIDE").ok();
    let cycle = |program: &str, prefix: &str| {
        let seconds = run(folder, program, &format!("{prefix}up")).seconds;
        run(folder, program, &format!("{prefix}down"));
        seconds
    };
    run(folder, QUORATE, "lab down");
    let (ours, theirs): (Vec<f64>, Vec<Option<f64>>) =
        (0..rounds()).map(|_| (cycle(QUORATE, "lab "), beside.as_ref().map(|script| cycle(script, "")))).unzip();
    show("cold four-node lab", "s", ours);
    if let Some(theirs) = theirs.into_iter().collect() {
        show("beside it", "s", theirs);
    }
}

/// The flags that name the warm lab as a cluster of the user's, and the image of the relay.
fn warm_lab_by_its_api(folder: &Path) -> (String, String) {
    let last_word = |arguments: &str| {
        run(folder, QUORATE, arguments);
        let said = std::fs::read_to_string(folder.join("output")).expect("its output");
        said.trim().rsplit([' ', '=']).next().expect("a word").to_owned()
    };
    (format!("--kubeconfig {}", last_word("lab up")), last_word("images operator"))
}

fn relay(folder: &Path) {
    let (cluster, image) = warm_lab_by_its_api(folder);
    // Latency is measured up to a fault.
    let scenario = "{name: calls, lab: kind, etcd: {tls: mutual}, steps: [wait: 8s, operator: kill]}";
    std::fs::write(folder.join("calls.yaml"), scenario).expect("the folder is writable");
    let relayed = format!("calls.yaml {cluster} --relay {image} --image etcd=localhost/quorate/etcd:v{{version}}");
    for (name, scenario) in [("a call, directly", "calls.yaml"), ("a call, through the relay", &relayed)] {
        show(
            name,
            "ms",
            measure(folder, scenario, "latency-p50-before").iter().map(|seconds| seconds * 1000.0).collect(),
        );
    }
    run(folder, QUORATE, "lab down");
}

fn diagnose(folder: &Path) {
    let (cluster, image) = warm_lab_by_its_api(folder);
    let steps =
        [("sound", "", 0), ("with a relay", &*format!("--relay {image}"), 0), ("with a majority paused", "", 1)];
    let script = |(name, flags, status): (&str, &str, u8)| {
        let once =
            format!("s=$(date +%s%N); {QUORATE} diagnose {cluster} -n quorate {flags}; test $? = {status} || exit 1");
        format!("for _ in $(seq {}); do {once}; echo $(($(date +%s%N) - s)) >>'{name}'; done", rounds())
    };
    std::fs::write(folder.join("sound.sh"), [script(steps[0]), script(steps[1])].join("\n"))
        .expect("the folder is writable");
    std::fs::write(folder.join("paused.sh"), script(steps[2])).expect("the folder is writable");
    let steps_of = "[run: [sh, sound.sh], pause: majority, run: [sh, paused.sh]]";
    let scenario = format!("{{name: looks, lab: kind, etcd: {{tls: mutual}}, workload: none, steps: {steps_of}}}");
    std::fs::write(folder.join("looks.yaml"), scenario).expect("the folder is writable");
    run(folder, QUORATE, "run looks.yaml --out out");
    for (name, ..) in steps {
        let times = std::fs::read_to_string(folder.join(name)).expect("the times");
        show(
            &format!("diagnose, {name}"),
            "s",
            times.lines().flat_map(str::parse::<f64>).map(|nanos| nanos / 1e9).collect(),
        );
    }
    run(folder, QUORATE, "lab down");
}

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |name: &str| names.is_empty() || names.iter().any(|one| one == name);
    let scratch = tempfile::tempdir().expect("a scratch folder");
    let folder = scratch.path();
    run(folder, QUORATE, "images");
    if wanted("first-write") {
        show("first write of three TLS members", "s", measure(folder, "tls/strangers-refused", "first-write"));
    }
    if wanted("accuracy") {
        accuracy(folder);
    }
    if wanted("call-rate") {
        call_rate(folder, "none");
        call_rate(folder, "mutual");
    }
    if wanted("cold-lab") {
        cold_lab(folder);
    }
    if wanted("operator") {
        run(folder, QUORATE, "lab up");
        show("operator installed and three voters", "s", measure(folder, "operator/bootstrap", "set-up"));
        run(folder, QUORATE, "lab down");
    }
    if wanted("relay") {
        relay(folder);
    }
    if wanted("diagnose") {
        diagnose(folder);
    }
    if wanted("smoke") {
        run(folder, QUORATE, "lab down");
        let costs: Vec<Cost> = (0..rounds()).map(|_| run(folder, QUORATE, "run --tag smoke --out out")).collect();
        show("smoke run", "s", costs.iter().map(|cost| cost.seconds).collect());
        show("its peak memory", "MiB", costs.iter().map(|cost| cost.peak_mib).collect());
    }
}
