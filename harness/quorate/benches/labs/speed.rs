//! Where a run's time goes. Most figures are printed with a baseline from the same run.

use crate::program::{QUORATE, Usage, measure, report_rows, rounds, run, show, write};
use std::path::Path;

pub fn cold_lab(folder: &Path) {
    let baseline_script = std::env::var("QUORATE_BENCH_BESIDE").ok();
    let time_up = |program: &str, prefix: &str| {
        let seconds = run(folder, program, &format!("{prefix}up")).seconds;
        run(folder, program, &format!("{prefix}down"));
        seconds
    };
    run(folder, QUORATE, "lab down");
    let mut quorate_times = Vec::new();
    let mut baseline_times = Vec::new();
    for _ in 0..rounds() {
        quorate_times.push(time_up(QUORATE, "lab "));
        baseline_times.extend(baseline_script.as_ref().map(|script| time_up(script, "")));
    }
    let median = show("cold four-node lab", "s", quorate_times);
    if baseline_script.is_some() {
        println!("ratio: {:.2}", median / show("the baseline script", "s", baseline_times));
    }
}

pub fn warm_lab(folder: &Path) {
    write(folder, "warm.yaml", "{name: warm, lab: kind, target: statefulset, etcd: {tls: mutual}, steps: [wait: 1ms]}");
    let first_step = || run(folder, QUORATE, "run warm.yaml --out out").times_of("wait: 1ms")[0];
    run(folder, QUORATE, "lab down");
    show("from the command to the first step, with no warm lab", "s", vec![first_step()]);
    run(folder, QUORATE, "lab up");
    show("the same in a warm lab's first run", "s", vec![first_step()]);
    show("the same in later runs", "s", (0..rounds()).map(|_| first_step()).collect());
    show("operator installed and three voters", "s", measure(folder, "operator/bootstrap", "set-up"));
    run(folder, QUORATE, "lab down");
}

/// The time between two kind scenarios that share a cluster.
pub fn hand_over(folder: &Path) {
    let steps = "[pause: follower, heal: all]";
    write(folder, "heal.yaml", &format!("{{name: heal, lab: kind, etcd: {{tls: mutual}}, steps: {steps}}}"));
    let usage = run(folder, QUORATE, &format!("run heal.yaml --repeat {} --out out", rounds() + 1));
    let starts = usage.times_of("set up:");
    let gaps = usage.times_of("heal: all").into_iter().zip(&starts[1..]).map(|(healed, next)| next - healed);
    show("from a kind scenario's last heal to the next one's set-up", "s", gaps.collect());
    show("from the command to the first set-up, with a new cluster", "s", vec![starts[0]]);
}

/// Uses two jobs, for two cores. A third job starves the scenarios that time calls, which makes them inconclusive.
pub fn side_by_side(folder: &Path) {
    let listed = run(folder, QUORATE, "list --lab containers").lines;
    let names = listed.iter().filter_map(|line| line.text.split([' ', ':']).next());
    // The findings are tried until they fail, so their time varies by chance.
    let mut names = Vec::from_iter(names.filter(|name| !name.starts_with("findings/")));
    names.dedup();
    compare_with_one_job(folder, &names.join(" "), 2);
}

/// The smoke scenarios are the shortest, so most of their time is Docker's work and little is waiting.
pub fn smoke_side_by_side(folder: &Path) {
    compare_with_one_job(folder, &format!("--tag smoke --lab containers --repeat {}", 2 * rounds()), 3);
}

fn compare_with_one_job(folder: &Path, selection: &str, jobs: u8) {
    let time_with = |jobs: u8| {
        let seconds = run(folder, QUORATE, &format!("run {selection} --jobs {jobs} --out out")).seconds;
        assert!(report_rows(folder).iter().all(|row| row["verdict"] == "pass"));
        let name = format!("{} containers scenarios with --jobs {jobs}, all passing", report_rows(folder).len());
        show(&name, "s", vec![seconds])
    };
    // The parallel run goes first, so that building a missing image cannot make it look faster.
    let parallel = time_with(jobs);
    println!("times the serial rate: {:.2}", time_with(1) / parallel);
}

pub fn smoke(folder: &Path) {
    run(folder, QUORATE, "lab down");
    let runs: Vec<Usage> = (0..rounds()).map(|_| run(folder, QUORATE, "run --tag smoke --jobs 1 --out out")).collect();
    let in_steps = |usage: &Usage| {
        usage.times_of("gathering evidence").iter().sum::<f64>() - usage.times_of("set up:").iter().sum::<f64>()
    };
    show("smoke run", "s", runs.iter().map(|usage| usage.seconds).collect());
    show("of that, in the scenarios' set-up and steps", "s", runs.iter().map(in_steps).collect());
    show("its peak memory", "MiB", runs.iter().map(|usage| usage.peak_mib).collect());
}

/// Times `validate` and `list` on 1,000 copies of the smoke scenarios.
pub fn files(folder: &Path) {
    let names = [
        "quorum/leader-kill",
        "dns/reverse-zones",
        "nodes/rolling-restart",
        "tls/strangers-refused",
        "operator/bootstrap",
        "quorum/leader-pod-kill",
    ];
    std::fs::create_dir(folder.join("many")).expect("the folder is writable");
    for (number, name) in names.iter().cycle().take(1000).enumerate() {
        let text = std::fs::read_to_string(format!("{}/embedded/scenarios/{name}.yaml", env!("CARGO_MANIFEST_DIR")));
        write(
            folder,
            &format!("many/{number}.yaml"),
            &text.expect("a scenario").replacen(name, &format!("s{number}"), 1),
        );
    }
    for arguments in ["validate many/0.yaml", "validate many", "list many"] {
        show(arguments, "s", (0..rounds()).map(|_| run(folder, QUORATE, arguments).seconds).collect());
    }
}
