//! One program of the `containers` lab, built like a pod: a sandbox holds its address, its volume and the fault tools,
//! and the unmodified image runs in the sandbox's namespaces. So address, data and packet filters outlive the program.

use crate::docker::{Docker, Network, Shell};
use crate::images::Image;
use crate::{Logs, Member, View};
use anyhow::{Context, Result};
use futures::StreamExt;
use quorate_judge::history::{Pod, Role};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use testcontainers::bollard::models::{
    ContainerCreateBody, EndpointIpamConfig, EndpointSettings, HostConfig, Mount, MountType, MountVolumeOptions,
    NetworkingConfig,
};
use testcontainers::bollard::query_parameters::LogsOptionsBuilder;
use testcontainers::{ContainerAsync, GenericImage, ImageExt, runners::AsyncRunner};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

pub(super) struct Blueprint {
    pub member: Member,
    pub role: Role,
    pub image: Image,
    pub command: Vec<String>,
    /// A script that writes the program's files under /lab.
    pub files: String,
    /// The text of /etc/resolv.conf.
    pub resolver: String,
}

pub(crate) struct Service {
    pub shell: Arc<Shell>,
    pub command: Vec<String>,
    image: Image,
    /// Never dropped, as that would remove the container even under `--keep`. The run's label removes it.
    container: ManuallyDrop<ContainerAsync<GenericImage>>,
    follower: Follower,
    /// Ends when the program does, with the time of the last line of its log.
    following: Mutex<(JoinHandle<jiff::Timestamp>, u32)>,
}

#[derive(Clone)]
struct Follower {
    docker: Docker,
    view: View,
    logs: Logs,
    member: Member,
    role: Role,
}

impl Service {
    pub(super) async fn start(
        docker: &Docker,
        shell: Shell,
        blueprint: Blueprint,
        view: &View,
        logs: &Logs,
    ) -> Result<Self> {
        let Blueprint { member, role, image, command, .. } = blueprint;
        let sandbox = shell.container.clone();
        let id = image.id.split_once(':').context("the image has no ID")?;
        let request = GenericImage::new(id.0, id.1)
            .with_entrypoint(&command[0])
            .with_cmd(&command[1..])
            .with_container_name(format!("quorate-{}-{}", docker.run, member.name))
            .with_user("0")
            .with_env_var("SSL_CERT_FILE", "/lab/ca.crt")
            .with_labels(docker.labels())
            .with_host_config_modifier(move |host| {
                (host.network_mode, host.pid_mode) =
                    (Some(format!("container:{sandbox}")), Some(format!("container:{sandbox}")));
                host.volumes_from = Some(vec![sandbox.clone()]);
                (host.publish_all_ports, host.port_bindings) = (None, None);
            });

        let container =
            request.start().await.with_context(|| format!("cannot start {} from {}", member.name, image.name))?;
        let member = Member { container: Some(container.id().to_owned()), ..member };
        let follower = Follower { docker: docker.clone(), view: view.clone(), logs: logs.clone(), member, role };
        let following = Mutex::new((follower.begin(0, jiff::Timestamp::MIN), 0));
        Ok(Self {
            shell: Arc::new(shell),
            command,
            image,
            container: ManuallyDrop::new(container),
            follower,
            following,
        })
    }

    pub fn name(&self) -> &str {
        &self.follower.member.name
    }

    /// Runs another program of the same image to its end, with the same network and volume.
    pub async fn run_beside(&self, command: &[&str]) -> Result<()> {
        let sandbox = &self.shell.container;
        let host = HostConfig {
            network_mode: Some(format!("container:{sandbox}")),
            volumes_from: Some(vec![sandbox.clone()]),
            ..Default::default()
        };
        // Before 3.4, etcdctl speaks the old API unless it is told.
        let env = Some(vec!["ETCDCTL_API=3".to_owned()]);
        let body =
            ContainerCreateBody { env, user: Some("0".to_owned()), host_config: Some(host), ..Default::default() };
        self.follower.docker.run_once(&self.image.id, command, body).await.map(drop)
    }

    /// Starts the program again, first killing it if it still runs.
    pub async fn restart(&self) -> Result<()> {
        let (task, restarts) = &mut *self.following.lock().await;
        self.container.stop_with_timeout(Some(0)).await?;
        let seen = std::mem::replace(task, tokio::spawn(async { jiff::Timestamp::now() })).await?;
        self.container.start().await.with_context(|| format!("cannot start {} again", self.name()))?;
        *restarts += 1;
        self.follower.view.revived(self.container.id());
        *task = self.follower.begin(*restarts, seen);
        Ok(())
    }

    pub(super) fn release(self) {
        self.following.into_inner().0.abort();
    }
}

impl Follower {
    fn show(&self, state: &str, restarts: u32, reason: Option<String>) {
        let Member { name, address, container, .. } = self.member.clone();
        let address = address.map(|address| address.to_string());
        let member = Member { container: container.filter(|_| state == "Running"), ..self.member.clone() };
        self.view.update(
            Pod {
                name,
                role: self.role,
                node: None,
                address,
                state: state.to_owned(),
                restarts,
                reason,
                persistent: true,
            },
            member,
        );
    }

    fn begin(&self, restarts: u32, seen: jiff::Timestamp) -> JoinHandle<jiff::Timestamp> {
        self.show("Running", restarts, None);
        let this = self.clone();
        tokio::spawn(async move {
            let container = this.member.container.as_deref().unwrap_or_default();
            let options = LogsOptionsBuilder::new().stdout(true).stderr(true).timestamps(true).follow(true).build();
            let mut chunks = this.docker.api.logs(container, Some(options));
            let mut latest = seen;
            while let Some(Ok(chunk)) = chunks.next().await {
                latest = latest.max(this.logs.add_stamped(&this.member.name, this.role, &chunk.to_string(), seen));
            }
            let reason = this
                .docker
                .exit_of(container)
                .await
                .map_or_else(|error| error.to_string(), |status| format!("exit status {status}"));
            this.show("Exited", restarts, Some(reason));
            latest
        })
    }
}

pub(super) async fn sandbox(docker: &Docker, network: &Network, tools: &Image, blueprint: &Blueprint) -> Result<Shell> {
    let Blueprint { member, files, resolver, .. } = blueprint;
    let fixed =
        EndpointIpamConfig { ipv4_address: member.address.map(|address| address.to_string()), ..Default::default() };
    let endpoint = EndpointSettings { ipam_config: Some(fixed), ..Default::default() };
    let body = ContainerCreateBody {
        image: Some(tools.id.clone()),
        hostname: Some(member.name.clone()),
        networking_config: Some(NetworkingConfig { endpoints_config: Some([(network.name.clone(), endpoint)].into()) }),
        ..Default::default()
    };
    let volume = Mount {
        target: Some("/lab".to_owned()),
        typ: Some(MountType::VOLUME),
        volume_options: Some(MountVolumeOptions { labels: Some(docker.labels()), ..Default::default() }),
        ..Default::default()
    };
    let host = HostConfig {
        network_mode: Some(network.name.clone()),
        dns: Some(vec![crate::docker::NO_RESOLVER.to_owned()]),
        mounts: Some(vec![volume]),
        ..Default::default()
    };
    let shell =
        Shell::start(docker, Some(&format!("quorate-{}-{}-sandbox", docker.run, member.name)), body, host).await?;
    // Docker's own resolver would answer PTR questions itself, and so hide a broken reverse zone.
    shell
        .run(&format!("ip route del default 2>/dev/null || true; printf '{resolver}' >/etc/resolv.conf\n{files}"))
        .await?;
    Ok(shell)
}
