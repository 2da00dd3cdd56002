//! The program that runs the sampler in a container.

use super::sampler::{self, RunningMembers};
use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use quorate_judge::history::MemberWaits;
use std::io::{self, BufRead, Write};
use std::sync::mpsc;

/// With this argument, the relay's program is the sampler. A user's own operator image then needs no further program.
pub const MODE: &str = "member-waits";

/// Usage: `quorate-relay member-waits`
pub fn main() -> Result<()> {
    serve(io::BufReader::new(io::stdin()), io::stdout())
}

/// Writes the waits of the members that `input` last named, until `input` ends. The first line is written at once, to
/// show that the program runs.
fn serve(input: impl BufRead + Send, mut output: impl Write) -> Result<()> {
    let members = &Mutex::new(RunningMembers::new());
    let (guard, guard_dropped) = mpsc::channel::<()>();
    // A write fails only if Quorate has gone, and then the input ends too.
    let mut report = |waits: Vec<MemberWaits>| {
        let _ = writeln!(output, "{}", serde_json::json!(waits)).and_then(|()| output.flush());
    };
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let _guard = guard;
            for line in input.lines() {
                let running: RunningMembers = serde_json::from_str(&line?)?;
                *members.lock() = running;
            }
            anyhow::Ok(())
        });
        report(Vec::new());
        sampler::run(&guard_dropped, || members.lock().clone(), &mut report);
        reader.join().map_err(|_| anyhow!("the reader of the input panicked"))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_waits_of_the_named_members_are_written_until_the_input_ends() {
        let (input, mut to_program) = io::pipe().unwrap();
        let (from_program, output) = io::pipe().unwrap();
        let program = std::thread::spawn(move || serve(io::BufReader::new(input), output));
        // A container is found by a text in its processes' `cgroup` files, so this text finds the test's own process.
        let own_cgroups = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let members = RunningMembers::from([(own_cgroups, "etcd-0".to_owned())]);
        writeln!(to_program, "{}", serde_json::json!(members)).unwrap();

        let lines = io::BufReader::new(from_program).lines().take(60);
        let mut reports = lines.map(|line| serde_json::from_str::<Vec<MemberWaits>>(&line.unwrap()).unwrap());
        assert!(reports.next().unwrap().is_empty());
        let waits = reports.find_map(|mut waits| waits.pop()).unwrap();
        assert!(waits.member == "etcd-0" && waits.period > 0, "{waits:?}");
        drop(to_program);
        program.join().unwrap().unwrap();
    }
}
