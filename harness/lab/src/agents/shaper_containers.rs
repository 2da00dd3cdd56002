//! Runs [shapers](super::shaper) in Docker containers.

use crate::backend::{ShaperControl, ShaperSettings};
use crate::images::{Component, Images, SHAPER_PROGRAM};
use anyhow::Result;
use async_trait::async_trait;
use std::sync::Arc;
use testcontainers::bollard::models::{ContainerCreateBody, DeviceMapping, HostConfig};

const TUN_DEVICE: &str = "/dev/net/tun";

/// Returns a way to run shapers, or `None` if there is no Docker. Their containers get the labels of `images.docker`.
pub(crate) fn shaper_control(images: &Images) -> Option<Arc<dyn ShaperControl>> {
    images.docker.as_ref()?;
    Some(Arc::new(ShaperContainers { images: images.clone() }))
}

struct ShaperContainers {
    images: Images,
}

#[async_trait]
impl ShaperControl for ShaperContainers {
    async fn start(&self, name: &str, network_container: &str, settings: &ShaperSettings) -> Result<()> {
        let tun = DeviceMapping {
            path_on_host: Some(TUN_DEVICE.to_owned()),
            path_in_container: Some(TUN_DEVICE.to_owned()),
            cgroup_permissions: Some("rw".to_owned()),
        };
        let host_config = HostConfig {
            network_mode: Some(format!("container:{network_container}")),
            cap_add: Some(vec!["NET_ADMIN".to_owned(), "NET_RAW".to_owned()]),
            devices: Some(vec![tun]),
            ..Default::default()
        };
        let command = vec![
            format!("/{SHAPER_PROGRAM}"),
            settings.device.clone(),
            settings.mark.to_string(),
            settings.delay.as_micros().to_string(),
            settings.bytes_per_second.unwrap_or(0).to_string(),
        ];
        let body = ContainerCreateBody {
            image: Some(self.images.get(Component::Operator, None).await?.id),
            entrypoint: Some(command),
            host_config: Some(host_config),
            ..Default::default()
        };
        let docker = self.images.docker()?;
        let container = docker.create(Some(name), body).await?;
        docker.start(&container).await
    }

    async fn output(&self, name: &str) -> Result<String> {
        self.images.docker()?.read_logs(name).await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.images.docker()?.remove(name).await
    }
}
