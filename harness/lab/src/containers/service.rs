//! One program of the `containers` lab, built like a pod: the unmodified image runs in its sandbox's namespaces. So
//! address, data and packet filters outlive the program, and it can be exchanged for another.

use super::{CommandLine, Site};
use crate::docker::{Ended, Shell};
use crate::faults::{Hold, SharedHold};
use crate::images::Image;
use crate::record::Member;
use anyhow::{Context, Result};
use futures::StreamExt;
use quorate_judge::history::{Pod, PodState, Role};
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig};
use testcontainers::bollard::query_parameters::LogsOptionsBuilder;
use testcontainers::{ContainerAsync, GenericImage, ImageExt, runners::AsyncRunner};
use tokio::task::JoinHandle;

/// Kubernetes' default.
pub(crate) const GRACE_SECONDS: i32 = 30;

/// A copy of the sandbox's static busybox, on the volume that the program shares. Its image may have no shell.
const SHELL: &str = "/lab/.bin/sh";

#[derive(Clone, PartialEq)]
pub(crate) struct Program {
    pub image: Image,
    pub command: CommandLine,
}

impl Program {
    /// The same program, in a process that first stops itself and waits for SIGCONT.
    fn starting_stopped(mut self) -> Self {
        self.command.0.splice(..0, [SHELL, "-c", r#"kill -STOP $$; exec "$@""#, "sh"].map(str::to_owned));
        self
    }
}

pub(crate) struct Service {
    pub shell: Arc<Shell>,
    pub member: Member,
    role: Role,
    site: Site,
    /// What the next start runs.
    program: Mutex<Program>,
    /// The open faults that must take hold of each new process.
    holds: Mutex<Vec<SharedHold>>,
    latest: tokio::sync::Mutex<Option<Instance>>,
}

/// The container of a program that runs, or that ran last.
struct Instance {
    program: Program,
    /// Never dropped, as that would remove the container even under `--keep`. The run's label removes it.
    container: ManuallyDrop<ContainerAsync<GenericImage>>,
    restarts: u32,
    /// Ends when the program does, with the time of the last line of its log.
    following: Option<JoinHandle<jiff::Timestamp>>,
    seen: jiff::Timestamp,
}

impl Service {
    /// Nothing runs until [`Self::restart`].
    pub(super) fn new(site: &Site, shell: Shell, member: Member, role: Role, program: Program) -> Arc<Self> {
        let (shell, site, program) = (Arc::new(shell), site.clone(), Mutex::new(program));
        let service =
            Arc::new(Self { shell, member, role, site, program, holds: Mutex::default(), latest: Default::default() });
        service.announce();
        service
    }

    /// Shows it as about to start.
    pub fn announce(&self) {
        self.show(&self.program(), None, PodState::Pending, 0, None);
    }

    pub fn program(&self) -> Program {
        self.program.lock().expect("no step panics").clone()
    }

    /// It takes effect at the next start.
    pub fn set_program(&self, program: Program) {
        *self.program.lock().expect("no step panics") = program;
    }

    pub fn add_hold(&self, hold: SharedHold) {
        self.holds.lock().expect("no step panics").push(hold);
    }

    pub fn remove_hold(&self, hold: &SharedHold) {
        self.holds.lock().expect("no step panics").retain(|other| !Arc::ptr_eq(other, hold));
    }

    pub async fn has_started(&self) -> bool {
        self.latest.lock().await.is_some()
    }

    /// Runs another program to its end, with the same network and volume.
    pub async fn run_beside(&self, image: &Image, command: &[String], limit: Duration) -> Result<Ended> {
        run_in(&self.site, &self.shell, image, command, limit).await
    }

    /// Sends SIGTERM, and SIGKILL after `grace_seconds`. Returns when the program's log has ended.
    pub async fn stop(&self, grace_seconds: i32) -> Result<()> {
        if let Some(instance) = &mut *self.latest.lock().await {
            instance.container.stop_with_timeout(Some(grace_seconds)).await?;
            if let Some(following) = instance.following.take() {
                instance.seen = following.await?;
            }
        }
        Ok(())
    }

    /// Starts the program, first killing it if it runs. Open faults are in force before its first instruction.
    pub async fn restart(self: &Arc<Self>) -> Result<()> {
        self.stop(0).await?;
        let holds = self.holds.lock().expect("no step panics").clone();
        if holds.is_empty() {
            return self.start(self.program()).await.map(drop);
        }
        self.shell.run(&format!("mkdir -p $(dirname {SHELL}); [ -e {SHELL} ] || cp /bin/busybox {SHELL}")).await?;
        let container = Some(self.start(self.program().starting_stopped()).await?);
        Hold::apply_at_start(&holds, &Member { container, ..self.member.clone() }, &self.shell).await
    }

    /// Returns the ID of its container.
    async fn start(self: &Arc<Self>, program: Program) -> Result<String> {
        let mut latest = self.latest.lock().await;
        let restarts = latest.as_ref().map_or(0, |instance| instance.restarts + 1);
        let instance = match latest.take() {
            Some(same) if same.program == program => {
                let instance = latest.insert(Instance { restarts, ..same });
                instance.container.start().await.with_context(|| format!("cannot start {} again", self.member.name))?;
                instance
            }
            _ => {
                let container = ManuallyDrop::new(self.create(&program, restarts).await?);
                latest.insert(Instance { program, container, restarts, following: None, seen: jiff::Timestamp::MIN })
            }
        };
        let container = instance.container.id().to_owned();
        self.site.view.started_with(&self.member.name, &instance.program.command.0);
        self.site.view.revived(&container);
        self.show(&instance.program, Some(container.clone()), PodState::Running, restarts, None);
        instance.following = Some(tokio::spawn(self.clone().follow(
            instance.program.clone(),
            container.clone(),
            restarts,
            instance.seen,
        )));
        Ok(container)
    }

    async fn create(
        &self,
        Program { image, command }: &Program,
        restarts: u32,
    ) -> Result<ContainerAsync<GenericImage>> {
        let (docker, name, sandbox) = (&self.site.docker, &self.member.name, self.shell.container.clone());
        let id = image.id.split_once(':').context("the image has no ID")?;
        let number = if restarts == 0 { String::new() } else { format!("-{restarts}") };
        let request = GenericImage::new(id.0, id.1)
            .with_entrypoint(&command.0[0])
            .with_cmd(&command.0[1..])
            .with_container_name(format!("quorate-{}-{name}{number}", docker.run))
            .with_user("0")
            .with_env_var("SSL_CERT_FILE", "/lab/ca.crt")
            .with_labels(docker.labels())
            .with_host_config_modifier(move |host| {
                (host.network_mode, host.pid_mode) =
                    (Some(format!("container:{sandbox}")), Some(format!("container:{sandbox}")));
                host.volumes_from = Some(vec![sandbox.clone()]);
                (host.publish_all_ports, host.port_bindings) = (None, None);
            });
        request.start().await.with_context(|| format!("cannot start {name} from {}", image.name))
    }

    pub(super) async fn release(&self) {
        self.latest.lock().await.iter().flat_map(|instance| &instance.following).for_each(JoinHandle::abort);
    }

    fn show(
        &self,
        program: &Program,
        container: Option<String>,
        state: PodState,
        restarts: u32,
        reason: Option<String>,
    ) {
        let member = Member { container, tls: program.command.serves_clients_tls(), ..self.member.clone() };
        let (name, address) = (member.name.clone(), member.address.map(|address| address.to_string()));
        let pod = Pod { name, role: self.role, node: None, address, state, restarts, reason, persistent: true };
        self.site.view.update(pod, member);
    }

    async fn follow(
        self: Arc<Self>,
        program: Program,
        container: String,
        restarts: u32,
        seen: jiff::Timestamp,
    ) -> jiff::Timestamp {
        let Site { docker, logs, .. } = &self.site;
        let options = LogsOptionsBuilder::new().stdout(true).stderr(true).timestamps(true).follow(true).build();
        let mut chunks = docker.api.logs(&container, Some(options));
        let mut latest = seen;
        while let Some(Ok(chunk)) = chunks.next().await {
            latest = latest.max(logs.add_stamped(&self.member.name, self.role, &chunk.to_string(), seen));
        }
        let exit = docker.exit_of(&container).await;
        let reason = exit.map_or_else(|error| error.to_string(), |status| format!("exit status {status}"));
        self.show(&program, None, PodState::Exited, restarts, Some(reason));
        latest
    }
}

/// Runs a program to its end with a sandbox's network and volume.
pub(super) async fn run_in(
    site: &Site,
    sandbox: &Shell,
    image: &Image,
    command: &[String],
    limit: Duration,
) -> Result<Ended> {
    let host = HostConfig {
        network_mode: Some(format!("container:{}", sandbox.container)),
        volumes_from: Some(vec![sandbox.container.clone()]),
        ..Default::default()
    };
    // Before 3.4, etcdctl speaks the old API unless it is told.
    let env = Some(vec!["ETCDCTL_API=3".to_owned()]);
    let (user, working_dir) = (Some("0".to_owned()), Some("/lab".to_owned()));
    let body = ContainerCreateBody { env, user, working_dir, host_config: Some(host), ..Default::default() };
    site.docker.run_once(&image.id, command, body, limit).await
}
