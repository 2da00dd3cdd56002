//! How long a run takes to exit after Ctrl-C, at each stage. It must write a report, and leave nothing in Docker.

use crate::program::{QUORATE, report_rows, run, show, write};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

fn stdout_of(program: &str, arguments: &str) -> String {
    let output = Command::new(program).args(arguments.split(' ')).output().expect("the program starts");
    String::from_utf8(output.stdout).expect("text")
}

/// Returns the IDs of Quorate's containers, volumes, networks and half-built images.
fn docker_resources() -> [String; 4] {
    let list_ours = |list: &str| stdout_of("docker", &format!("{list} --quiet --filter label=quorate.run"));
    [
        list_ours("ps --all"),
        list_ours("volume ls"),
        list_ours("network ls"),
        stdout_of("docker", "images --quiet localhost/quorate/*:draft-*"),
    ]
}

/// Runs `scenario`, and interrupts it `delay_seconds` after the program has printed `progress`.
fn interrupt(folder: &Path, stage: &str, scenario: &str, progress: &str, delay_seconds: u64) {
    write(folder, "interrupted.yaml", &format!("{{name: interrupted, etcd: {{tls: mutual}}, {scenario}}}"));
    let before = docker_resources();
    let mut command = Command::new(QUORATE);
    command.args(["run", "interrupted.yaml", "--repeat", "2", "--out", "out"]).current_dir(folder);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().expect("the program starts");
    let mut lines = BufReader::new(child.stderr.take().expect("a pipe")).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.contains(progress)), "the program exited before it printed `{progress}`");
    std::thread::sleep(Duration::from_secs(delay_seconds));
    let signalled = Instant::now();
    stdout_of("kill", &format!("-INT {}", child.id()));
    assert_eq!(child.wait().expect("the program exits").code(), Some(3));
    show(&format!("Ctrl-C {stage}"), "s", vec![signalled.elapsed().as_secs_f64()]);
    assert_eq!(report_rows(folder).len(), 1);
    assert_eq!(docker_resources(), before);
}

pub fn all(folder: &Path) {
    run(folder, QUORATE, "lab down");
    let image = stdout_of(QUORATE, "images node=1.32.3");
    stdout_of("docker", &format!("rmi {}", image.split_whitespace().last().expect("an image")));
    let needs_image = "lab: kind, kind: {kubernetes: 1.32.3}, steps: [wait: 1s]";
    interrupt(folder, "while an image is built", needs_image, "building the node image", 10);
    let stops_node = "lab: kind, steps: [stop-node: follower, wait: 2m]";
    interrupt(folder, "as nodes start", stops_node, "creating a kind cluster", 1);
    interrupt(folder, "as workers join", stops_node, "joining the nodes", 1);
    interrupt(folder, "with a node stopped", stops_node, "wait: 2m", 0);
    interrupt(folder, "with a member paused", "lab: containers, steps: [pause: leader, wait: 2m]", "wait: 2m", 0);
    let busy = "lab: containers, workload: {kv: 64, rate: 5000}, steps: [wait: 3m]";
    interrupt(folder, "with a long history to report", busy, "cleaning up", 0);
    run(folder, QUORATE, "lab up");
    interrupt(folder, "with a node of the warm lab stopped", stops_node, "wait: 2m", 0);
    println!("{}", stdout_of(QUORATE, "lab status").lines().next().unwrap_or_default());
    run(folder, QUORATE, "lab down");
}
