//! The checks of `quorate doctor`, which tell whether this machine can run labs and how to fix it if not.

use crate::agents::LoopDisk;
use crate::backend::Disk;
use crate::docker::{Docker, IsPodman, Network};
use crate::host::{Progress, cache, command, platform};
use crate::images::{self, ImageSettings, Images};
use anyhow::{Context, Result, anyhow, ensure};
use std::time::Duration;

pub struct Finding {
    /// What was checked, such as `Docker daemon`.
    pub subject: &'static str,
    /// A description of what was found, or the problem.
    pub outcome: Result<String>,
    /// What to do if the outcome is an error.
    pub fix: &'static str,
}

const INSTALL_FIX: &str = "run ./bootstrap.sh on Debian or Ubuntu, or install it with your package manager";
const GIB: u64 = 1024 * 1024 * 1024;
const MIN_DISK_GIB: u64 = 5;
const MIN_MEMORY_GIB: u64 = 3;
/// A lab with five workers holds about 100 of root's instances. The warm lab and the host's own services need theirs too.
const MIN_INOTIFY_INSTANCES: u64 = 256;

/// Runs every check, and returns one finding for each.
pub async fn examine(settings: &ImageSettings, progress: &Progress) -> Vec<Finding> {
    let mut findings = vec![Finding { subject: "docker program", outcome: check_program("docker"), fix: INSTALL_FIX }];
    findings.extend(docker_findings().await);
    findings.extend(image_tool_findings(settings, progress).await);
    findings.push(Finding {
        subject: "cache",
        outcome: check_cache(),
        fix: "free some space, or set QUORATE_CACHE to a folder that you can write",
    });
    if platform::IS_LINUX {
        findings.extend(inotify_findings());
    }
    findings
}

/// Cuts the power of a new disk. Only scenarios with a power cut need this to work.
pub async fn examine_power_cuts(settings: &ImageSettings, progress: &Progress) -> Finding {
    let check = async {
        let docker = Docker::connect().await?;
        let images = Images { docker: Some(docker.clone()), settings: settings.clone(), progress: progress.clone() };
        let owner = format!("quorate-{}", docker.run);
        let cut = async { LoopDisk::create(&images, &owner, None, None).await?.lose_unsynced_writes().await }.await;
        docker.remove_run().await?;
        cut.map(|()| "a loop disk lost an unsynced write".to_owned())
    };
    Finding {
        subject: "power cuts",
        outcome: check.await,
        fix: "a scenario with a power cut is inconclusive until Docker runs as root, without user namespaces, on a kernel \
              with loop devices and ext4",
    }
}

fn inotify_findings() -> [Finding; 2] {
    [
        Finding {
            subject: "inotify instances",
            outcome: platform::inotify_limit("max_user_instances")
                .and_then(|limit| at_least(MIN_INOTIFY_INSTANCES, limit)),
            fix: "sudo sysctl fs.inotify.max_user_instances=512",
        },
        Finding {
            subject: "inotify watches",
            outcome: platform::inotify_limit("max_user_watches").and_then(|limit| at_least(16_384, limit)),
            fix: "sudo sysctl fs.inotify.max_user_watches=524288",
        },
    ]
}

async fn docker_findings() -> Vec<Finding> {
    match Docker::connect().await {
        Ok(docker) => vec![
            Finding {
                subject: "Docker daemon",
                outcome: check_daemon(&docker).await,
                fix: "give Docker more memory, or set DOCKER_HOST to the socket that the `docker` program uses",
            },
            Finding {
                subject: "lab network",
                outcome: check_network(&docker).await,
                fix: "`quorate clean` removes the networks that interrupted runs left behind",
            },
        ],
        Err(error) if error.is::<IsPodman>() => {
            let fix = "install Docker Engine, and set DOCKER_HOST to its socket";
            vec![Finding { subject: "Docker daemon", outcome: Err(error), fix }]
        }
        Err(error) => {
            let is_permission_error = format!("{error:?}").to_lowercase().contains("permission");
            let fix = if is_permission_error {
                "sudo usermod -aG docker $USER, then log in again"
            } else {
                "./bootstrap.sh starts it; or set DOCKER_HOST to its socket"
            };
            let outcome = Err(anyhow!("it does not answer: {}", error.root_cause()));
            vec![Finding { subject: "Docker daemon", outcome, fix }]
        }
    }
}

/// Checks the tools that build images. On a platform that cannot build them, checks for the user's own `kind` instead.
async fn image_tool_findings(settings: &ImageSettings, progress: &Progress) -> Vec<Finding> {
    if !images::can_build() {
        let fix = "install kind; images are pulled on this platform, not built";
        return vec![Finding { subject: "kind program", outcome: check_program("kind"), fix }];
    }
    let needed = images::needed_debian_packages(settings);
    if needed.is_empty() {
        return Vec::new();
    }
    let mmdebstrap = Finding { subject: "mmdebstrap", outcome: check_program("mmdebstrap"), fix: INSTALL_FIX };
    if mmdebstrap.outcome.is_err() {
        return vec![mmdebstrap];
    }
    let packages = Finding {
        subject: "Debian's packages",
        outcome: images::check_debian_packages(needed, progress).await.map(str::to_owned),
        fix: "set a Debian mirror or a proxy that works in apt's settings, or install kind and name the images `etcd`, `tools` \
              and `node` with `--image`",
    };
    vec![mmdebstrap, packages]
}

fn check_program(name: &str) -> Result<String> {
    let path = command::find(name).context("it is not on the PATH")?;
    Ok(path.display().to_string())
}

async fn check_daemon(docker: &Docker) -> Result<String> {
    let info = docker.api.info().await?;
    let mut docker_info = tokio::process::Command::new("docker");
    docker_info.args(["info", "--format", "{{.ID}}"]);
    if let Ok(daemon_id) = command::output(&mut docker_info, Duration::from_secs(30)).await {
        ensure!(
            Some(daemon_id.trim()) == info.id.as_deref(),
            "the `docker` program does not use the daemon at DOCKER_HOST or at the default socket"
        );
    }
    let memory = info.mem_total.unwrap_or(0).cast_unsigned() / GIB;
    ensure!(memory >= MIN_MEMORY_GIB, "it has {memory} GiB of memory, and a kind lab needs {MIN_MEMORY_GIB}");
    Ok(format!("{}, {} cores, {memory} GiB", info.server_version.unwrap_or_default(), info.ncpu.unwrap_or(0)))
}

/// Creates a network as large as a kind lab's, and removes it again.
async fn check_network(docker: &Docker) -> Result<String> {
    let outcome = match Network::create(docker, 16, quorate_spec::IpFamily::Ipv4).await {
        Ok(network) => {
            let access = if network.local_bridge().await.is_some() { "directly" } else { "through Docker's API" };
            Ok(format!("{} is free, and labs are reached {access}", network.subnet))
        }
        Err(error) => Err(error),
    };
    docker.remove_run().await?;
    outcome
}

fn check_cache() -> Result<String> {
    let folder = cache::folder("partial")?;
    tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let free = platform::free_disk_bytes(&folder)? / GIB;
    ensure!(free >= MIN_DISK_GIB, "{free} GiB are free, and building the images takes {MIN_DISK_GIB}");
    Ok(format!("{}, {free} GiB free", cache::root()?.display()))
}

fn at_least(minimum: u64, limit: u64) -> Result<String> {
    ensure!(limit >= minimum, "the limit is {limit}, and kind labs need {minimum}");
    Ok(limit.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ubuntus_default_limit_on_inotify_instances_is_too_low() {
        assert!(at_least(MIN_INOTIFY_INSTANCES, 128).is_err());
        assert!(at_least(MIN_INOTIFY_INSTANCES, 512).is_ok());
    }
}
