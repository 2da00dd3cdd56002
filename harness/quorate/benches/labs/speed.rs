//! Where a run's time goes. Each figure stands beside a baseline from the same run.

use crate::program::{Cost, QUORATE, measure, rounds, rows, run, show, write};
use std::path::Path;

pub fn cold_lab(folder: &Path) {
    let beside = std::env::var("QUORATE_BENCH_BESIDE").ok();
    let cycle = |program: &str, prefix: &str| {
        let seconds = run(folder, program, &format!("{prefix}up")).seconds;
        run(folder, program, &format!("{prefix}down"));
        seconds
    };
    run(folder, QUORATE, "lab down");
    let (ours, theirs): (Vec<f64>, Vec<Option<f64>>) =
        (0..rounds()).map(|_| (cycle(QUORATE, "lab "), beside.as_ref().map(|script| cycle(script, "")))).unzip();
    let ours = show("cold four-node lab", "s", ours);
    if let Some(theirs) = theirs.into_iter().collect() {
        println!("ratio: {:.2}", ours / show("beside it", "s", theirs));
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

pub fn hand_over(folder: &Path) {
    let steps = "[pause: follower, heal: all]";
    write(folder, "heal.yaml", &format!("{{name: heal, lab: kind, etcd: {{tls: mutual}}, steps: {steps}}}"));
    let cost = run(folder, QUORATE, &format!("run heal.yaml --repeat {} --out out", rounds() + 1));
    let starts = cost.times_of("set up:");
    let gaps = cost.times_of("heal: all").into_iter().zip(&starts[1..]).map(|(healed, next)| next - healed);
    show("from a kind scenario's last heal to the next one's set-up", "s", gaps.collect());
    show("beside it, to the first one's, with a new cluster", "s", vec![starts[0]]);
}

/// A job for each core. A third starves the scenarios that time calls, which makes them inconclusive.
pub fn side_by_side(folder: &Path) {
    let listed = run(folder, QUORATE, "list --lab containers").lines;
    let names = listed.iter().filter_map(|(_, line)| line.split([' ', ':']).next());
    // Those are tried until they fail, so their time is a matter of chance.
    let mut names = Vec::from_iter(names.filter(|name| !name.starts_with("findings/")));
    names.dedup();
    against_serial(folder, &names.join(" "), 2);
}

/// These are the shortest, so most of their time is Docker's work and little is waiting.
pub fn smoke_side_by_side(folder: &Path) {
    against_serial(folder, &format!("--tag smoke --lab containers --repeat {}", 2 * rounds()), 3);
}

fn against_serial(folder: &Path, selection: &str, jobs: u8) {
    let take = |jobs: u8| {
        let seconds = run(folder, QUORATE, &format!("run {selection} --jobs {jobs} --out out")).seconds;
        assert!(rows(folder).iter().all(|row| row["verdict"] == "pass"));
        let name = format!("{} containers scenarios with --jobs {jobs}, all passing", rows(folder).len());
        show(&name, "s", vec![seconds])
    };
    // Building an image that is missing must not count in its favour.
    let together = take(jobs);
    println!("times the serial rate: {:.2}", take(1) / together);
}

pub fn smoke(folder: &Path) {
    run(folder, QUORATE, "lab down");
    let costs: Vec<Cost> = (0..rounds()).map(|_| run(folder, QUORATE, "run --tag smoke --out out")).collect();
    let in_steps = |cost: &Cost| {
        cost.times_of("gathering evidence").iter().sum::<f64>() - cost.times_of("set up:").iter().sum::<f64>()
    };
    show("smoke run", "s", costs.iter().map(|cost| cost.seconds).collect());
    show("of that, in the scenarios' set-up and steps", "s", costs.iter().map(in_steps).collect());
    show("its peak memory", "MiB", costs.iter().map(|cost| cost.peak_mib).collect());
}

/// Copies of the smoke scenarios, of which two in three are on kind.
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
