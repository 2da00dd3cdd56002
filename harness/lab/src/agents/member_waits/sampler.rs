//! Reads the kernel's counters for the members' threads from /proc, which also shows the processes inside containers
//! and kind's nodes.

use quorate_judge::history::{MemberWaits, Micros};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// A wait for the disk is counted only if it lasts from one sample to the next.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);
pub(super) const REPORT_EVERY: Duration = Duration::from_millis(500);

/// The name of each running member, by the ID of its container.
pub(super) type RunningMembers = HashMap<String, String>;

/// One sample of a thread. The counters are totals since the thread started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct ThreadSample {
    ran: Micros,
    waited_for_cpu: Micros,
    timeslices: u64,
    major_faults: u64,
    /// True if the thread is in uninterruptible sleep (state `D`), which for etcd means I/O. The faults `pause` and
    /// `stall-disk` put a thread in other states, so they are not mistaken for a slow disk.
    is_blocked: bool,
}

impl ThreadSample {
    /// `folder` is the thread's folder in /proc.
    fn read(folder: &Path) -> Option<Self> {
        let schedstat = fs::read_to_string(folder.join("schedstat")).ok()?;
        let stat = fs::read_to_string(folder.join("stat")).ok()?;
        Self::parse(&schedstat, &stat)
    }

    fn parse(schedstat: &str, stat: &str) -> Option<Self> {
        let mut fields = schedstat.split_whitespace();
        let mut next_number = || fields.next()?.parse::<u64>().ok();
        // The two times are in nanoseconds.
        let ran = next_number()? / 1000;
        let waited_for_cpu = next_number()? / 1000;
        let timeslices = next_number()?;
        // The state follows the program's name in parentheses, and that name may itself contain parentheses.
        let (_, after_name) = stat.rsplit_once(") ")?;
        // `majflt` is the ninth field after the state.
        let major_faults = after_name.split(' ').nth(9)?.parse().ok()?;
        Some(Self { ran, waited_for_cpu, timeslices, major_faults, is_blocked: after_name.starts_with('D') })
    }
}

/// One member's container.
#[derive(Default)]
struct Container {
    /// The folder in /proc of each process in the container.
    processes: Vec<PathBuf>,
    /// The latest sample of each thread, by the thread's folder in /proc.
    threads: HashMap<PathBuf, ThreadSample>,
    /// The totals that have not been reported yet.
    waits: MemberWaits,
}

impl Container {
    /// Adds the change since the previous samples, which were taken `elapsed` ago. A new thread adds nothing yet.
    fn add_samples(&mut self, threads: HashMap<PathBuf, ThreadSample>, elapsed: Micros) {
        let mut stayed_blocked = false;
        for (folder, current) in &threads {
            let Some(previous) = self.threads.get(folder) else { continue };
            self.waits.ran += current.ran.saturating_sub(previous.ran);
            self.waits.for_cpu += current.waited_for_cpu.saturating_sub(previous.waited_for_cpu);
            self.waits.had_major_faults |= current.major_faults > previous.major_faults;
            stayed_blocked |= current.is_blocked && previous.is_blocked && current.timeslices == previous.timeslices;
        }
        if !self.threads.is_empty() {
            self.waits.period += elapsed;
        }
        if stayed_blocked {
            self.waits.for_disk += elapsed;
        }
        self.threads = threads;
    }

    fn sample_threads(&self) -> HashMap<PathBuf, ThreadSample> {
        let folders = self.processes.iter().flat_map(|process| list_folder(&process.join("task")));
        folders.filter_map(|folder| ThreadSample::read(&folder).map(|sample| (folder, sample))).collect()
    }
}

/// Returns the paths in the folder. Errors are ignored, because a process can end at any moment.
fn list_folder(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| Some(entry.ok()?.path()))
}

#[derive(Default)]
struct Sampler {
    /// The running members' containers, by container ID.
    containers: HashMap<String, Container>,
    /// The content of each process's `cgroup` file, by the process's folder in /proc. The content includes the ID of
    /// the process's container.
    cgroups: HashMap<PathBuf, String>,
}

impl Sampler {
    /// Updates the list of containers, and the list of processes in each.
    fn find_processes(&mut self, members: RunningMembers) {
        let mut known_containers = std::mem::take(&mut self.containers);
        for (id, name) in members {
            let mut container = known_containers.remove(&id).unwrap_or_default();
            container.waits.member = name;
            self.containers.insert(id, container);
        }
        // A process joins its container's cgroup just after the process starts, so a cached `cgroup` file may be out of
        // date. If a container seems to be empty, read every `cgroup` file again.
        if self.containers.values().any(|container| container.threads.is_empty()) {
            self.cgroups.clear();
        }
        let mut cached_cgroups = std::mem::take(&mut self.cgroups);
        for process in list_folder(Path::new("/proc")) {
            let cgroup = cached_cgroups.remove(&process).or_else(|| fs::read_to_string(process.join("cgroup")).ok());
            if let Some(cgroup) = cgroup {
                self.cgroups.insert(process, cgroup);
            }
        }
        for (id, container) in &mut self.containers {
            let in_container = self.cgroups.iter().filter(|(_, cgroup)| cgroup.contains(id));
            container.processes = in_container.map(|(process, _)| process.clone()).collect();
        }
    }

    /// Returns the totals of each container that has been sampled, and resets them.
    fn take_totals(&mut self) -> Vec<MemberWaits> {
        let mut totals = Vec::new();
        for container in self.containers.values_mut().filter(|container| container.waits.period > 0) {
            let zeroed = MemberWaits { member: container.waits.member.clone(), ..MemberWaits::default() };
            totals.push(std::mem::replace(&mut container.waits, zeroed));
        }
        totals
    }
}

/// Samples until the sender of `guard_dropped` is dropped. Calls `report` about twice a second, even with no waits.
pub(super) fn run(
    guard_dropped: &Receiver<()>,
    members: impl Fn() -> RunningMembers,
    mut report: impl FnMut(Vec<MemberWaits>),
) {
    let mut sampler = Sampler::default();
    let mut sampled_at = Instant::now();
    let mut reported_at = sampled_at;
    while guard_dropped.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
        let now = Instant::now();
        let elapsed = (now - sampled_at).as_micros() as Micros;
        for container in sampler.containers.values_mut() {
            container.add_samples(container.sample_threads(), elapsed);
        }
        sampled_at = now;
        if now - reported_at >= REPORT_EVERY {
            report(sampler.take_totals());
            sampler.find_processes(members());
            reported_at = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_sample(container: &mut Container, schedstat: &str, state: char) {
        let sample =
            ThreadSample::parse(schedstat, &format!("7 (a) S (b) {state} 1 7 7 0 -1 4194304 80 0 2 0")).unwrap();
        container.add_samples([(PathBuf::from("7"), sample)].into(), 100_000);
    }

    #[test]
    fn a_disk_wait_counts_only_if_it_lasts_from_one_sample_to_the_next() {
        let mut container = Container::default();
        add_sample(&mut container, "5000000 9000000 3", 'D');
        add_sample(&mut container, "6000000 39000000 4", 'D');
        add_sample(&mut container, "6000000 39000000 4", 'D');
        add_sample(&mut container, "6000000 39000000 4", 't');
        add_sample(&mut container, "6000000 39000000 4", 't');
        assert_eq!(container.waits.period, 400_000);
        assert_eq!(container.waits.ran, 1_000);
        assert_eq!(container.waits.for_cpu, 30_000);
        assert_eq!(container.waits.for_disk, 100_000);
    }

    #[test]
    fn only_a_new_major_fault_counts() {
        let mut container = Container::default();
        add_sample(&mut container, "0 0 1", 'S');
        add_sample(&mut container, "0 0 2", 'S');
        assert!(!container.waits.had_major_faults);
        let sample = ThreadSample::parse("0 0 3", "7 (a) S 1 7 7 0 -1 4194304 80 0 3 0").unwrap();
        container.add_samples([(PathBuf::from("7"), sample)].into(), 100_000);
        assert!(container.waits.had_major_faults);
    }

    #[test]
    fn this_kernel_has_the_counters() {
        assert!(ThreadSample::read(Path::new("/proc/thread-self")).unwrap().timeslices > 0);
    }
}
