//! The relay and the diagnosis, on the warm lab as if it were a user's cluster.

use crate::program::{QUORATE, measure, rounds, run, show, write};
use std::path::Path;

/// The flags that name the warm lab as a cluster of the user's, and the image of the relay.
fn warm_lab_by_its_api(folder: &Path) -> (String, String) {
    let last_word = |arguments: &str| {
        let (_, said) = run(folder, QUORATE, arguments).lines.pop().expect("its output");
        said.trim().rsplit([' ', '=']).next().expect("a word").to_owned()
    };
    (format!("--kubeconfig {}", last_word("lab up")), last_word("images operator"))
}

pub fn relay(folder: &Path) {
    let (cluster, image) = warm_lab_by_its_api(folder);
    // Latency is measured up to a fault.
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
    let (cluster, image) = warm_lab_by_its_api(folder);
    let steps =
        [("sound", "", 0), ("with a relay", &*format!("--relay {image}"), 0), ("with a majority paused", "", 1)];
    let script = |(name, flags, status): (&str, &str, u8)| {
        let once =
            format!("s=$(date +%s%N); {QUORATE} diagnose {cluster} -n quorate {flags}; test $? = {status} || exit 1");
        format!("for _ in $(seq {}); do {once}; echo $(($(date +%s%N) - s)) >>'{name}'; done", rounds())
    };
    write(folder, "sound.sh", &[script(steps[0]), script(steps[1])].join("\n"));
    write(folder, "paused.sh", &script(steps[2]));
    let steps_of = "[run: [sh, sound.sh], pause: majority, run: [sh, paused.sh]]";
    let scenario = format!("{{name: looks, lab: kind, etcd: {{tls: mutual}}, workload: none, steps: {steps_of}}}");
    write(folder, "looks.yaml", &scenario);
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
