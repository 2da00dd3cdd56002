//! Facts about this machine's operating system and processor.

use anyhow::Result;
use std::path::Path;

pub(crate) const IS_LINUX: bool = cfg!(target_os = "linux");
pub(crate) const IS_LINUX_ON_X86_64: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));
/// The processor's architecture, as container images name it.
pub(crate) const IMAGE_ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
/// A path that opens the running program, even after a newer build has replaced the program's file.
pub(crate) const RUNNING_PROGRAM: &str = "/proc/self/exe";

/// Returns the value of the kernel setting `fs.inotify.NAME`.
pub(crate) fn inotify_limit(name: &str) -> Result<u64> {
    let text = std::fs::read_to_string(format!("/proc/sys/fs/inotify/{name}"))?;
    Ok(text.trim().parse()?)
}

/// Returns the kernel's release, as `uname -r` prints it.
pub(crate) fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

/// Returns how many bytes this user can still write to the file system that holds `path`.
pub(crate) fn free_disk_bytes(path: &Path) -> Result<u64> {
    let file_system = rustix::fs::statvfs(path)?;
    Ok(file_system.f_bavail * file_system.f_frsize)
}
