//! How long a run takes to end after Ctrl-C at each stage. It must leave a report, and nothing in Docker.

use crate::program::{QUORATE, rows, run, show, write};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

fn said(program: &str, arguments: &str) -> String {
    let output = Command::new(program).args(arguments.split(' ')).output().expect("it starts");
    String::from_utf8(output.stdout).expect("text")
}

fn in_docker() -> [String; 4] {
    let ours = |list: &str| said("docker", &format!("{list} --quiet --filter label=quorate.run"));
    [
        ours("ps --all"),
        ours("volume ls"),
        ours("network ls"),
        said("docker", "images --quiet localhost/quorate/*:draft-*"),
    ]
}

/// The signal comes `delay` seconds after the program has printed `progress`.
fn interrupt(folder: &Path, stage: &str, scenario: &str, (progress, delay): (&str, u64)) {
    write(folder, "cut.yaml", &format!("{{name: cut, etcd: {{tls: mutual}}, {scenario}}}"));
    let (before, mut command) = (in_docker(), Command::new(QUORATE));
    command.args(["run", "cut.yaml", "--repeat", "2", "--out", "out"]).current_dir(folder);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().expect("it starts");
    let mut lines = BufReader::new(child.stderr.take().expect("a pipe")).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.contains(progress)), "it ended before `{progress}`");
    std::thread::sleep(Duration::from_secs(delay));
    let signalled = Instant::now();
    said("kill", &format!("-INT {}", child.id()));
    assert_eq!(child.wait().expect("it ends").code(), Some(3));
    show(&format!("Ctrl-C {stage}"), "s", vec![signalled.elapsed().as_secs_f64()]);
    assert_eq!((rows(folder).len(), in_docker()), (1, before));
}

pub fn all(folder: &Path) {
    run(folder, QUORATE, "lab down");
    let image = said(QUORATE, "images node=1.32.3");
    said("docker", &format!("rmi {}", image.split_whitespace().last().expect("an image")));
    let old = "lab: kind, kind: {kubernetes: 1.32.3}, steps: [wait: 1s]";
    interrupt(folder, "while an image is built", old, ("building the node image", 10));
    let stopped = "lab: kind, steps: [stop-node: follower, wait: 2m]";
    interrupt(folder, "as nodes start", stopped, ("creating a kind cluster", 1));
    interrupt(folder, "as workers join", stopped, ("joining the nodes", 1));
    interrupt(folder, "with a node stopped", stopped, ("wait: 2m", 0));
    interrupt(folder, "with a member paused", "lab: containers, steps: [pause: leader, wait: 2m]", ("wait: 2m", 0));
    let busy = "lab: containers, workload: {kv: 64, rate: 5000}, steps: [wait: 3m]";
    interrupt(folder, "with a long history to report", busy, ("cleaning up", 0));
    run(folder, QUORATE, "lab up");
    interrupt(folder, "with a node of the warm lab stopped", stopped, ("wait: 2m", 0));
    println!("{}", said(QUORATE, "lab status").lines().next().unwrap_or_default());
    run(folder, QUORATE, "lab down");
}
