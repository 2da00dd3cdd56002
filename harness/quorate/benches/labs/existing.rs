//! The speed of the relay and of `diagnose`. The warm lab stands in for a user's cluster.

use crate::program::{QUORATE, measure, rounds, run, show, write};
use std::path::Path;

/// Runs `quorate`, and returns the last word that it prints.
fn last_word(folder: &Path, arguments: &str) -> String {
    let last_line = run(folder, QUORATE, arguments).lines.pop().expect("some output");
    last_line.text.trim().rsplit([' ', '=']).next().expect("a word").to_owned()
}

/// Starts the warm lab, and returns the flag that selects it as a user's cluster.
fn start_cluster(folder: &Path) -> String {
    format!("--kubeconfig {}", last_word(folder, "lab up"))
}

fn relay_image(folder: &Path) -> String {
    last_word(folder, "images operator")
}

pub fn relay(folder: &Path) {
    let cluster = start_cluster(folder);
    let image = relay_image(folder);
    // `latency-p50-before` is measured before a fault, so the scenario needs a harmless one.
    let scenario = "{name: calls, lab: kind, etcd: {tls: mutual}, steps: [wait: 8s, operator: kill]}";
    write(folder, "calls.yaml", scenario);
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

pub fn diagnose(folder: &Path) {
    let cluster = start_cluster(folder);
    let image = relay_image(folder);
    // Returns a script that times `diagnose`, and appends each time, in nanoseconds, to the file `name`.
    let timing_script = |name: &str, flags: &str, expected_status: u8| {
        let diagnose =
            format!("{QUORATE} diagnose {cluster} -n quorate {flags}; test $? = {expected_status} || exit 1");
        let timed = format!("start=$(date +%s%N); {diagnose}; echo $(($(date +%s%N) - start)) >>'{name}'");
        format!("for _ in $(seq {}); do {timed}; done\n", rounds())
    };
    let direct = timing_script("healthy", "", 0);
    let relayed = timing_script("with a relay", &format!("--relay {image}"), 0);
    write(folder, "healthy.sh", &(direct + &relayed));
    write(folder, "paused.sh", &timing_script("with a majority paused", "", 1));
    let steps = "[run: [sh, healthy.sh], pause: majority, run: [sh, paused.sh]]";
    let scenario = format!("{{name: diagnoses, lab: kind, etcd: {{tls: mutual}}, workload: none, steps: {steps}}}");
    write(folder, "diagnoses.yaml", &scenario);
    run(folder, QUORATE, "run diagnoses.yaml --out out");
    for name in ["healthy", "with a relay", "with a majority paused"] {
        let times = std::fs::read_to_string(folder.join(name)).expect("the times");
        let seconds = times.lines().flat_map(str::parse::<f64>).map(|nanos| nanos / 1e9).collect();
        show(&format!("diagnose, {name}"), "s", seconds);
    }
    run(folder, QUORATE, "lab down");
}
