//! The `docker` program that kind is given, and what that adds to each node.

use super::create::write_private;
use crate::docker::{Docker, NO_RESOLVER};
use crate::host::{command, embedded};
use crate::images::Image;
use crate::kubernetes::API_PORT;
use crate::kubernetes::cluster::Record;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

/// What a node needs of `--privileged`.
const CAPABILITIES: [&str; 5] = [
    "--cap-add=ALL",
    "--cap-drop=SYS_RESOURCE",
    "--security-opt=systempaths=unconfined",
    "--device-cgroup-rule=a *:* rwm",
    "--device=/dev/kmsg",
];

fn write_words(path: &Path, words: impl IntoIterator<Item = String>) -> std::io::Result<()> {
    fs::write(path, words.into_iter().map(|word| word + "\0").collect::<String>())
}

/// Makes `folder`, for kind's `PATH`.
pub(crate) async fn write(folder: &Path, docker: &Docker, record: &Record, image: &Image) -> Result<()> {
    fs::create_dir(folder)?;
    write_private(&folder.join("docker"), 0o700, embedded::text("lab/docker-shim.sh"))?;
    let real = command::find("docker").context("kind needs the `docker` program, which is not on the PATH")?;
    std::os::unix::fs::symlink(std::path::absolute(real)?, folder.join("real-docker"))?;

    let own = docker.api.inspect_image(&image.id).await?.config.unwrap_or_default();
    let first = ["-c", embedded::text("lab/node-start.sh"), "node-start"].map(str::to_owned);
    write_words(
        &folder.join("command"),
        first.into_iter().chain([own.entrypoint, own.cmd].into_iter().flatten().flatten()),
    )?;

    let privileges: &[&str] = if docker.has_sound_privileges().await? { &["--privileged"] } else { &CAPABILITIES };
    let labels: Vec<String> = docker.labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
    for node in &record.nodes {
        let mut arguments = vec![
            "--entrypoint=/bin/sh".to_owned(),
            format!("--ip={}", node.address),
            format!("--dns={NO_RESOLVER}"),
            // The entrypoint of kind's own node image needs this name where there is no default route.
            format!("--add-host=host.docker.internal:{}", record.network.address(254)),
            format!("--mount=type=volume,dst=/var,volume-label={}", labels.join(",volume-label=")),
            // kind takes the API server's port from this label where none is published.
            format!("--label=desktop.docker.io/ports/{API_PORT}/tcp=127.0.0.1:{API_PORT}"),
        ];
        arguments.extend(labels.iter().map(|label| format!("--label={label}")));
        arguments.extend(privileges.iter().map(|&flag| flag.to_owned()));
        write_words(&folder.join(format!("{}.arguments", node.name)), arguments)?;
    }
    Ok(())
}
