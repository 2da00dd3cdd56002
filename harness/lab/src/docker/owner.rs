//! Whose a Docker object is, and whether that process still lives.

use std::fs;

/// Each cache folder has its own warm lab, so that users who share a daemon leave each other's alone.
pub(super) fn warm_lab() -> anyhow::Result<String> {
    Ok(format!("warm-lab-{}", crate::host::cache::key(&format!("{}{:?}", place()[0], crate::host::cache::root()?))))
}

/// `host/pid namespace/boot/pid/start time`. The start time tells a process from a later one with the same ID.
pub(super) fn this_process() -> String {
    let pid = std::process::id().to_string();
    let [host, namespace, boot] = place();
    format!("{host}/{namespace}/{boot}/{pid}/{}", start_time(&pid).unwrap_or_default())
}

/// True only when that is certain: a process on another host or in another PID namespace cannot be seen from here.
pub(super) fn is_dead(owner: &str) -> bool {
    let [here, this_namespace, this_boot] = place();
    let [host, namespace, boot, pid, started] = owner.split('/').collect::<Vec<_>>()[..] else { return false };
    if host != here || boot != this_boot {
        return host == here;
    }
    // Where /proc hides other users' processes, a signal still tells whether one exists.
    let exists = pid.parse().ok().and_then(rustix::process::Pid::from_raw).map(rustix::process::test_kill_process);
    namespace == this_namespace
        && (exists == Some(Err(rustix::io::Errno::SRCH)) || start_time(pid).is_some_and(|time| time != started))
}

fn place() -> [String; 3] {
    [
        rustix::system::uname().nodename().to_string_lossy().into_owned(),
        fs::read_link("/proc/self/ns/pid").unwrap_or_default().to_string_lossy().into_owned(),
        fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned(),
    ]
}

/// A process that has ended but was not yet reaped has none worth matching.
fn start_time(pid: &str) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    Some(if *fields.first()? == "Z" { "ended" } else { fields.get(19)? }.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(field: usize, value: &str) -> String {
        let owner = this_process();
        let mut fields: Vec<&str> = owner.split('/').collect();
        fields[field] = value;
        fields.join("/")
    }

    #[test]
    fn an_owner_is_dead_only_if_its_process_or_boot_is_over() {
        assert!(!is_dead(&this_process()));
        assert!(!is_dead(&warm_lab().unwrap()));
        assert!(!is_dead(&with(0, "another-host")));
        assert!(is_dead(&with(2, "an-earlier-boot")));
        assert!(is_dead(&with(3, "4194303")));
        assert!(is_dead(&with(4, "1")));
    }
}
