//! Measures how long the members' own threads wait for a CPU and for the host's disk.
//!
//! The kernel's counters are read from /proc, which shows the processes of containers and of kind's nodes too. Where
//! Docker runs on another machine, no process is found and nothing is recorded.

use quorate_judge::history::{Event, MemberWaits, Micros};
use quorate_lab::{Recorder, View};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// A wait for the disk is seen only if it lasts from one look to the next.
const LOOK_EVERY: Duration = Duration::from_millis(100);
const RECORD_EVERY: Micros = 500_000;

/// One thread's counters, which only grow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Thread {
    ran: Micros,
    waited_for_cpu: Micros,
    timeslices: u64,
    /// It is in an uninterruptible sleep, which for etcd means I/O. A thread that `pause` or `stall-disk` holds is in
    /// another state.
    is_blocked: bool,
}

impl Thread {
    /// `schedstat` and `stat` are the texts of those files.
    fn parse(schedstat: &str, stat: &str) -> Option<Self> {
        let mut numbers = schedstat.split_whitespace().map(|number| number.parse::<u64>().ok());
        let ran = numbers.next()?? / 1000;
        let waited_for_cpu = numbers.next()?? / 1000;
        let timeslices = numbers.next()??;
        // The state follows the program's name, which may itself have brackets.
        let is_blocked = stat.rsplit_once(") ")?.1.starts_with('D');
        Some(Self { ran, waited_for_cpu, timeslices, is_blocked })
    }

    fn read(folder: &Path) -> Option<Self> {
        Self::parse(&fs::read_to_string(folder.join("schedstat")).ok()?, &fs::read_to_string(folder.join("stat")).ok()?)
    }
}

/// The processes of one member's container.
#[derive(Default)]
struct Container {
    /// Their folders in /proc.
    processes: Vec<PathBuf>,
    threads: HashMap<PathBuf, Thread>,
    /// Since the last record.
    waits: MemberWaits,
}

impl Container {
    /// Adds what happened in the `elapsed` time since the look before. A thread counts from its second look.
    fn add(&mut self, threads: HashMap<PathBuf, Thread>, elapsed: Micros) {
        let mut was_blocked = false;
        for (now, before) in threads.iter().filter_map(|(path, now)| Some((now, self.threads.get(path)?))) {
            self.waits.ran += now.ran.saturating_sub(before.ran);
            self.waits.for_cpu += now.waited_for_cpu.saturating_sub(before.waited_for_cpu);
            was_blocked |= now.is_blocked && before.is_blocked && now.timeslices == before.timeslices;
        }
        if !self.threads.is_empty() {
            self.waits.period += elapsed;
            self.waits.for_disk += if was_blocked { elapsed } else { 0 };
        }
        self.threads = threads;
    }

    fn read_threads(&self) -> HashMap<PathBuf, Thread> {
        let folders = self.processes.iter().flat_map(|process| entries(&process.join("task")));
        folders.filter_map(|folder| Thread::read(&folder).map(|thread| (folder, thread))).collect()
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The containers of the members that run, by ID.
#[derive(Default)]
struct Sampler {
    containers: HashMap<String, Container>,
    /// The cgroups of each process, which has its container's ID in them.
    cgroups: HashMap<PathBuf, String>,
}

impl Sampler {
    fn find_processes(&mut self, view: &View) {
        let mut known = std::mem::take(&mut self.containers);
        for member in view.members() {
            let Some(id) = member.container else { continue };
            let mut container = known.remove(&id).unwrap_or_default();
            container.waits.member = member.name;
            self.containers.insert(id, container);
        }
        // A process is put in its container's cgroup just after it is made, so an earlier reading may be out of date.
        if self.containers.values().any(|container| container.threads.is_empty()) {
            self.cgroups.clear();
        }
        let mut cgroups = std::mem::take(&mut self.cgroups);
        for process in entries(Path::new("/proc")) {
            let cgroup = cgroups.remove(&process).or_else(|| fs::read_to_string(process.join("cgroup")).ok());
            self.cgroups.extend(cgroup.map(|cgroup| (process, cgroup)));
        }
        for (id, container) in &mut self.containers {
            let inside = self.cgroups.iter().filter(|(_, cgroup)| cgroup.contains(id));
            container.processes = inside.map(|(process, _)| process.clone()).collect();
        }
    }

    fn record(&mut self, recorder: &Recorder) {
        for container in self.containers.values_mut().filter(|container| container.waits.period > 0) {
            let next = MemberWaits { member: container.waits.member.clone(), ..MemberWaits::default() };
            recorder.record(Event::MemberWaits(std::mem::replace(&mut container.waits, next).into()));
        }
    }
}

/// Samples until the result is dropped.
pub(super) fn sample(view: &View, recorder: &Recorder) -> mpsc::Sender<()> {
    let (keep_going, dropped) = mpsc::channel();
    let view = view.clone();
    let recorder = recorder.clone();
    std::thread::spawn(move || {
        let mut sampler = Sampler::default();
        let mut looked = recorder.now();
        let mut recorded = looked;
        while dropped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
            let now = recorder.now();
            for container in sampler.containers.values_mut() {
                container.add(container.read_threads(), now - looked);
            }
            looked = now;
            if now - recorded >= RECORD_EVERY {
                sampler.record(&recorder);
                sampler.find_processes(&view);
                recorded = now;
            }
        }
    });
    keep_going
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look(container: &mut Container, schedstat: &str, state: char) {
        let thread = Thread::parse(schedstat, &format!("7 (a) S (b) {state} 1 7")).unwrap();
        container.add([(PathBuf::from("7"), thread)].into(), 100_000);
    }

    #[test]
    fn only_a_wait_that_lasts_from_one_look_to_the_next_is_the_disks() {
        let mut container = Container::default();
        look(&mut container, "5000000 9000000 3", 'D');
        look(&mut container, "6000000 39000000 4", 'D');
        look(&mut container, "6000000 39000000 4", 'D');
        look(&mut container, "6000000 39000000 4", 't');
        look(&mut container, "6000000 39000000 4", 't');
        let MemberWaits { period, ran, for_cpu, for_disk, .. } = container.waits;
        assert_eq!((period, ran, for_cpu, for_disk), (400_000, 1_000, 30_000, 100_000));
    }

    #[test]
    fn this_kernel_has_the_counters() {
        assert!(Thread::read(Path::new("/proc/thread-self")).unwrap().timeslices > 0);
    }
}
