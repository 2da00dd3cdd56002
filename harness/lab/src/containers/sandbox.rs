//! What outlives a program of the `containers` lab: its address, its volume and the fault tools.

use super::Site;
use crate::docker::{NO_RESOLVER, Shell};
use crate::record::Member;
use anyhow::Result;
use quorate_spec::Size;
use std::collections::HashMap;
use testcontainers::bollard::models::{
    ContainerCreateBody, HostConfig, Mount, MountType, MountVolumeOptions, MountVolumeOptionsDriverConfig,
};

/// A Docker volume, unlike a container's own tmpfs, can be shared with the program. It lasts while the sandbox runs.
fn volume(site: &Site, target: &str, size: Option<Size>) -> Mount {
    let in_memory = |size: Size| {
        let options = [("type", "tmpfs".to_owned()), ("device", "tmpfs".to_owned()), ("o", format!("size={}", size.0))];
        let options: HashMap<String, String> = options.map(|(key, value)| (key.to_owned(), value)).into();
        MountVolumeOptionsDriverConfig { name: Some("local".to_owned()), options: Some(options) }
    };
    let options = MountVolumeOptions {
        labels: Some(site.docker.labels()),
        driver_config: size.map(in_memory),
        ..Default::default()
    };
    Mount {
        target: Some(target.to_owned()),
        typ: Some(MountType::VOLUME),
        volume_options: Some(options),
        ..Default::default()
    }
}

/// `resolver` is the text of /etc/resolv.conf, and `files` a script that writes files under /lab.
pub(super) async fn start(
    site: &Site,
    member: &Member,
    disk: Option<Size>,
    resolver: &str,
    files: &str,
) -> Result<Shell> {
    let body = ContainerCreateBody {
        image: Some(site.tools.id.clone()),
        hostname: Some(member.name.clone()),
        networking_config: member.address.map(|address| site.network.place_at(address)),
        ..Default::default()
    };
    let disk = disk.map(|size| volume(site, "/lab/disk", Some(size)));
    let host = HostConfig {
        network_mode: Some(site.network.name.clone()),
        dns: Some(vec![NO_RESOLVER.to_owned()]),
        mounts: Some([volume(site, "/lab", None)].into_iter().chain(disk).collect()),
        ..Default::default()
    };
    let name = format!("quorate-{}-{}-sandbox", site.docker.run, member.name);
    let shell = Shell::start(&site.docker, Some(&name), body, host).await?;
    // Docker's own resolver would answer PTR questions itself, and so hide a broken reverse zone.
    let network = format!("ip route del default 2>/dev/null || true; printf '{resolver}' >/etc/resolv.conf");
    shell.run(&format!("{network}; mkdir -p /lab/disk\n{files}")).await?;
    Ok(shell)
}
