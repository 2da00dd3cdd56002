//! Checks of the host, each with its fix.

use crate::docker::{Docker, Network};
use crate::host::{cache, command};
use crate::images;
use anyhow::{Context, Result, ensure};
use std::time::Duration;

pub struct Finding {
    pub subject: &'static str,
    /// What was found, or what is wrong.
    pub outcome: Result<String>,
    pub fix: &'static str,
}

const BOOTSTRAP: &str = "run ./bootstrap.sh on Debian or Ubuntu, or install it with your package manager";
const LEAST_DISK_GIB: u64 = 5;
const LEAST_MEMORY_GIB: u64 = 3;

pub async fn examine() -> Vec<Finding> {
    let finding = |subject, outcome, fix| Finding { subject, outcome, fix };
    let program =
        |name: &str| command::find(name).map(|path| path.display().to_string()).context("it is not on the PATH");
    let mut all = vec![finding("docker program", program("docker"), BOOTSTRAP)];
    match Docker::connect().await {
        Err(error) => {
            let denied = format!("{error:?}").to_lowercase().contains("permission");
            let fix = if denied {
                "sudo usermod -aG docker $USER, then log in again"
            } else {
                "./bootstrap.sh starts it; or set DOCKER_HOST to its socket"
            };
            all.push(finding("Docker daemon", Err(anyhow::anyhow!("it does not answer: {}", error.root_cause())), fix));
        }
        Ok(docker) => all.extend([
            finding(
                "Docker daemon",
                daemon(&docker).await,
                "give it more memory, or set DOCKER_HOST to the socket of the `docker` program",
            ),
            finding("lab network", network(&docker).await, "`quorate clean` frees the networks of dead runs"),
        ]),
    }
    if images::can_build() {
        all.push(finding("mmdebstrap", program("mmdebstrap"), BOOTSTRAP));
        let keyring =
            std::fs::metadata("/usr/share/keyrings/debian-archive-keyring.gpg").map(|_| "installed".to_owned());
        all.push(finding(
            "Debian's keys",
            keyring.context("they are not installed"),
            "sudo apt-get install debian-archive-keyring",
        ));
    } else {
        all.push(finding(
            "kind program",
            program("kind"),
            "install kind; images are pulled on this platform, not built",
        ));
    }
    all.extend([
        finding("cache", cache_space(), "free some space, or set QUORATE_CACHE to a folder that you can write"),
        finding(
            "inotify instances",
            kernel_limit("max_user_instances", 128),
            "sudo sysctl fs.inotify.max_user_instances=512",
        ),
        finding(
            "inotify watches",
            kernel_limit("max_user_watches", 16_384),
            "sudo sysctl fs.inotify.max_user_watches=524288",
        ),
    ]);
    all
}

async fn daemon(docker: &Docker) -> Result<String> {
    let info = docker.api.info().await?;
    let mut ask = tokio::process::Command::new("docker");
    if let Ok(id) = command::output(ask.args(["info", "--format", "{{.ID}}"]), Duration::from_secs(30)).await {
        ensure!(
            Some(id.trim()) == info.id.as_deref(),
            "the `docker` program uses another daemon than DOCKER_HOST or the default socket"
        );
    }
    let memory = info.mem_total.unwrap_or(0).cast_unsigned() >> 30;
    ensure!(memory >= LEAST_MEMORY_GIB, "it has {memory} GiB of memory, and a kind lab needs {LEAST_MEMORY_GIB}");
    Ok(format!("{}, {} cores, {memory} GiB", info.server_version.unwrap_or_default(), info.ncpu.unwrap_or(0)))
}

async fn network(docker: &Docker) -> Result<String> {
    let found = async {
        let network = Network::create(docker, 16).await?;
        let way = if network.local_bridge().await.is_some() { "directly" } else { "through Docker's API" };
        Ok(format!("{} is free, and labs are reached {way}", network.subnet))
    };
    let found = found.await;
    docker.remove_run().await.and(found)
}

fn cache_space() -> Result<String> {
    let folder = cache::folder("partial")?;
    tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let disk = rustix::fs::statvfs(&folder)?;
    let free = (disk.f_bavail * disk.f_frsize) >> 30;
    ensure!(free >= LEAST_DISK_GIB, "{free} GiB are free, and building the images takes {LEAST_DISK_GIB}");
    Ok(format!("{}, {free} GiB free", cache::root()?.display()))
}

fn kernel_limit(name: &str, least: u64) -> Result<String> {
    let limit: u64 = std::fs::read_to_string(format!("/proc/sys/fs/inotify/{name}"))?.trim().parse()?;
    ensure!(limit >= least, "the limit is {limit}, and a kind lab needs {least}");
    Ok(limit.to_string())
}
