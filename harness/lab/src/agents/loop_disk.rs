//! A disk that can lose power: ext4 on a loop device. Killing a container leaves the host's page cache alone, so its
//! unsynced writes would survive. This disk's file system can be stopped without a flush, and mounted again.
//!
//! One container holds the device. The kernel releases the device when that container and the disk's users have ended, so
//! removing a lab's labelled Docker objects leaves nothing on the host.

use crate::backend::Disk;
use crate::host::embedded;
use crate::images::{Component, Images};
use crate::kubernetes::kind_nodes::run_script;
use anyhow::{Context, Result};
use async_trait::async_trait;
use std::collections::HashMap;
use std::process::Stdio;
use testcontainers::bollard::models::{
    ContainerCreateBody, HostConfig, Mount, MountType, MountVolumeOptions, VolumeCreateRequest,
};

/// The file that holds the disk is sparse, so it takes only the space that has been written.
const DEFAULT_BYTES: u64 = 64 << 30;

#[derive(Clone)]
pub(crate) struct LoopDisk {
    /// The name of the container that holds the device, and of the Docker volume with which other containers mount it.
    name: String,
    /// Where the disk is mounted in a container that outlives a power cut.
    shared_at: Option<&'static str>,
}

/// A running container that gets the disk at `folder`, and keeps running through a power cut.
pub(crate) struct SharedWith<'a> {
    pub container: &'a str,
    pub folder: &'static str,
}

impl LoopDisk {
    /// Returns the disk that [`Self::create`] makes for the container named `owner`, if it is not shared.
    pub fn of(owner: &str) -> Self {
        Self { name: format!("{owner}-disk"), shared_at: None }
    }

    /// Creates a disk, with the labels of `images.docker`.
    pub async fn create(
        images: &Images,
        owner: &str,
        bytes: Option<u64>,
        shared: Option<SharedWith<'_>>,
    ) -> Result<Self> {
        let disk = Self { shared_at: shared.as_ref().map(|shared| shared.folder), ..Self::of(owner) };
        let created = disk.start(images, bytes.unwrap_or(DEFAULT_BYTES), shared.map(|shared| shared.container)).await;
        created.context("this host cannot make a disk that loses unsynced writes, which a power cut needs")?;
        Ok(disk)
    }

    async fn start(&self, images: &Images, bytes: u64, shared_with: Option<&str>) -> Result<()> {
        let docker = images.docker()?;
        let create_volume = async |name: &str, options: &[(&str, &str)]| {
            let options: HashMap<_, _> =
                options.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
            let request = VolumeCreateRequest {
                name: Some(name.to_owned()),
                driver_opts: Some(options),
                labels: Some(docker.labels()),
                ..Default::default()
            };
            docker.api.create_volume(request).await
        };
        let backing = create_volume(&format!("{}-backing", self.name), &[]).await?;
        // The device's file goes with the container, so Docker can never mount a device that the kernel has given to
        // someone else.
        let devices =
            create_volume(&format!("{}-devices", self.name), &[("type", "tmpfs"), ("device", "tmpfs")]).await?;
        let host_config = HostConfig {
            network_mode: Some("none".to_owned()),
            pid_mode: shared_with.map(|container| format!("container:{container}")),
            cap_add: Some(["SYS_ADMIN", "SYS_PTRACE"].map(str::to_owned).into()),
            // Loop devices, and /dev/loop-control.
            device_cgroup_rules: Some(["b 7:* rwm", "c 10:237 rwm"].map(str::to_owned).into()),
            // Docker's default AppArmor profile forbids mounts.
            security_opt: Some(vec!["apparmor=unconfined".to_owned()]),
            mounts: Some(vec![volume_at(&backing.name, "/backing"), volume_at(&devices.name, "/devices")]),
            ..Default::default()
        };
        let body = ContainerCreateBody {
            image: Some(images.get(Component::DiskTools, None).await?.id),
            entrypoint: Some(["sleep", "infinity"].map(str::to_owned).into()),
            host_config: Some(host_config),
            ..Default::default()
        };
        docker.start(&docker.create(Some(&self.name), body).await?).await?;
        self.run(&["create", &bytes.to_string()]).await?;
        if let Some(folder) = self.shared_at {
            self.run(&["share", folder]).await?;
        }
        let device = format!("{}/disk", devices.mountpoint);
        create_volume(&self.name, &[("type", "ext4"), ("device", &device), ("o", "errors=remount-ro")]).await?;
        Ok(())
    }

    /// Returns the name of the Docker volume that has the disk's files.
    pub fn volume(&self) -> &str {
        &self.name
    }

    pub fn mount_at(&self, folder: &str) -> Mount {
        volume_at(&self.name, folder)
    }

    async fn run(&self, arguments: &[&str]) -> Result<()> {
        run_script(&self.name, embedded::text("lab/loop-disk.sh"), arguments, Stdio::null()).await.map(drop)
    }
}

fn volume_at(name: &str, folder: &str) -> Mount {
    Mount {
        source: Some(name.to_owned()),
        target: Some(folder.to_owned()),
        typ: Some(MountType::VOLUME),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Default::default()
    }
}

#[async_trait(?Send)]
impl Disk for LoopDisk {
    async fn sync(&self) -> Result<()> {
        self.run(&["flush"]).await
    }

    async fn lose_unsynced_writes(&self) -> Result<()> {
        self.run(&Vec::from_iter(["cut"].into_iter().chain(self.shared_at))).await
    }
}
