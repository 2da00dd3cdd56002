//! Identifies a process, so that another process can later tell whether it has ended.

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use std::{fmt, fs};

/// Printed as `HOSTNAME/PID_NAMESPACE/BOOT_ID/PID/START_TIME`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ProcessIdentity {
    hostname: String,
    pid_namespace: String,
    boot_id: String,
    pid: String,
    /// Distinguishes the process from a later process that gets the same PID.
    start_time: String,
}

impl ProcessIdentity {
    pub fn current() -> Self {
        let pid = std::process::id().to_string();
        Self {
            hostname: hostname(),
            pid_namespace: fs::read_link("/proc/self/ns/pid").unwrap_or_default().to_string_lossy().into_owned(),
            boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned(),
            start_time: start_time(&pid).unwrap_or_default(),
            pid,
        }
    }

    /// Reads the printed form. Returns `None` for any other text.
    pub fn parse(text: &str) -> Option<Self> {
        let parts: Vec<String> = text.split('/').map(str::to_owned).collect();
        let [hostname, pid_namespace, boot_id, pid, start_time] = <[String; 5]>::try_from(parts).ok()?;
        Some(Self { hostname, pid_namespace, boot_id, pid, start_time })
    }

    /// True only if the process has certainly ended. A process on another machine or in another PID namespace cannot be
    /// inspected, so it counts as running.
    pub fn has_ended(&self) -> bool {
        let current = Self::current();
        if self.hostname != current.hostname {
            return false;
        }
        if self.boot_id != current.boot_id {
            return true;
        }
        if self.pid_namespace != current.pid_namespace {
            return false;
        }
        // /proc may hide other users' processes, but signal 0 always shows whether a PID exists.
        let pid = self.pid.parse().ok().and_then(Pid::from_raw);
        let pid_is_unused = pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH));
        pid_is_unused || start_time(&self.pid).is_some_and(|time| time != self.start_time)
    }
}

impl fmt::Display for ProcessIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hostname, pid_namespace, boot_id, pid, start_time } = self;
        write!(f, "{hostname}/{pid_namespace}/{boot_id}/{pid}/{start_time}")
    }
}

pub(crate) fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Returns when the process started, in clock ticks since boot. For a zombie, returns the word `ended`, which never
/// matches a real start time.
fn start_time(pid: &str) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The program's name is in parentheses, and may contain spaces.
    let (_, after_name) = stat.rsplit_once(')')?;
    let fields: Vec<&str> = after_name.split_whitespace().collect();
    let state = *fields.first()?;
    let time = if state == "Z" { "ended" } else { *fields.get(19)? };
    Some(time.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_has_ended_if_its_pid_is_unused_or_reused_or_the_machine_has_rebooted() {
        let current = ProcessIdentity::current;
        assert!(!current().has_ended());
        assert!(!ProcessIdentity { hostname: "another-host".into(), ..current() }.has_ended());
        assert!(ProcessIdentity { boot_id: "an-earlier-boot".into(), ..current() }.has_ended());
        assert!(ProcessIdentity { pid: "4194303".into(), ..current() }.has_ended());
        assert!(ProcessIdentity { start_time: "1".into(), ..current() }.has_ended());
    }

    #[test]
    fn the_printed_form_is_read_back() {
        let current = ProcessIdentity::current();
        assert_eq!(ProcessIdentity::parse(&current.to_string()), Some(current));
    }
}
