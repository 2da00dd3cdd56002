//! One program of the `containers` lab, built like a pod: the unmodified image runs in its sandbox's namespaces.

use super::limits::Limits;
use super::resources::LabResources;
use super::sandbox;
use crate::backend::{CA_FILE, CommandLine, CommandOutcome, Limit, Processes, Program, Shell, StartHook};
use crate::host::{command, wait};
use crate::images::Image;
use crate::record::Member;
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use quorate_judge::history::{OOM_KILLED, Pod, PodState, Role};
use quorate_spec::Port;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use testcontainers::bollard::query_parameters::LogsOptionsBuilder;
use testcontainers::{ContainerAsync, GenericImage, ImageExt, runners::AsyncRunner};
use tokio::task::JoinHandle;

/// Copies the sandbox's busybox to the shared volume, as the program's image may have no shell, and prints the command
/// that runs it. Alpine's busybox, which the pulled tools image has, needs musl's loader.
const COPY_SHELL: &str = "mkdir -p /lab/.bin
for loader in /lib/ld-musl-*.so.1; do
  [ -e $loader ] || continue
  [ -e /lab/.bin/loader ] || cp $loader /lab/.bin/loader
  echo /lab/.bin/loader
done
[ -e /lab/.bin/sh ] || cp /bin/busybox /lab/.bin/sh
echo /lab/.bin/sh";
/// The exit status after SIGKILL.
const KILLED: i64 = 137;
const SELF_STOP_LIMIT: Duration = Duration::from_secs(10);
const COPY_LIMIT: Duration = Duration::from_mins(2);

/// The image and the command line that a program is started with.
#[derive(Clone, PartialEq)]
pub(super) struct Launch {
    pub image: Image,
    pub command: CommandLine,
}

impl Launch {
    /// Returns the same launch, in a process that first stops itself and waits for SIGCONT. `shell` is the output
    /// of [`COPY_SHELL`].
    fn stopped_at_first(self, shell: &str) -> Self {
        let mut wrapper = shell.lines().chain(["-c", r#"kill -STOP $$; exec "$@""#, "sh"]);
        let program = wrapper.next().unwrap_or_default();
        let command = CommandLine::new(program, wrapper.map(str::to_owned).chain(self.command.words().iter().cloned()));
        Self { command, ..self }
    }
}

pub(super) struct ContainerProgram {
    lab: Arc<LabResources>,
    member: Member,
    role: Role,
    sandbox: Arc<dyn Shell>,
    next_launch: Mutex<Launch>,
    /// The key is the number of the fault that added the hook.
    start_hooks: Mutex<BTreeMap<u32, Arc<dyn StartHook>>>,
    limits: Mutex<Limits>,
    latest: tokio::sync::Mutex<Option<Instance>>,
}

/// The container that runs the program, or that ran it last.
struct Instance {
    launch: Launch,
    /// Never dropped, as that would remove the container even under `--keep`. The clean-up finds the container by the
    /// run's label, and removes it.
    container: ManuallyDrop<ContainerAsync<GenericImage>>,
    restarts: u32,
    /// Copies the log until the program ends, and returns the time of the last line.
    log_task: Option<JoinHandle<jiff::Timestamp>>,
    /// The time of the last line that earlier starts of this container logged.
    logged_until: jiff::Timestamp,
}

impl ContainerProgram {
    /// Creates the program's sandbox, with `files`. The program does not run until `restart` is called.
    pub async fn prepare(
        lab: &Arc<LabResources>,
        member: Member,
        role: Role,
        launch: Launch,
        files: &[(String, String)],
    ) -> Result<Arc<Self>> {
        let settings = if role == Role::Member { lab.member_limits.clone() } else { Vec::new() };
        let program = Self {
            lab: lab.clone(),
            sandbox: Arc::new(sandbox::start(lab, &member, role, files).await?),
            member,
            role,
            next_launch: Mutex::new(launch),
            start_hooks: Mutex::default(),
            limits: Mutex::new(Limits { settings, ..Limits::default() }),
            latest: Default::default(),
        };
        program.show_as_pending();
        Ok(Arc::new(program))
    }

    pub fn launch(&self) -> Launch {
        self.next_launch.lock().clone()
    }

    pub fn set_image(&self, image: Image) {
        self.next_launch.lock().image = image;
    }

    pub async fn stop_following_log(&self) {
        self.latest.lock().await.iter().flat_map(|instance| &instance.log_task).for_each(JoinHandle::abort);
    }

    /// Starts the program, and returns the ID of its container. The old container is reused if its launch is the same.
    async fn start(self: &Arc<Self>, launch: Launch) -> Result<String> {
        let mut latest = self.latest.lock().await;
        let restarts = latest.as_ref().map_or(0, |instance| instance.restarts + 1);
        let instance = match latest.take() {
            Some(old) if old.launch == launch => {
                let instance = latest.insert(Instance { restarts, ..old });
                instance.container.start().await.with_context(|| format!("cannot start {} again", self.member.name))?;
                instance
            }
            _ => {
                let container = ManuallyDrop::new(self.start_container(&launch, restarts).await?);
                latest.insert(Instance {
                    launch,
                    container,
                    restarts,
                    log_task: None,
                    logged_until: jiff::Timestamp::MIN,
                })
            }
        };
        let container = instance.container.id().to_owned();
        let command = instance.launch.command.clone();
        self.lab.view.record_election_timeout(&self.member.name, command.words());
        self.lab.view.mark_restarted(&container);
        self.show(&command, Some(container.clone()), PodState::Running, restarts, None);
        let follow = self.clone().follow_log(command, container.clone(), restarts, instance.logged_until);
        instance.log_task = Some(tokio::spawn(follow));
        Ok(container)
    }

    async fn start_container(&self, launch: &Launch, restarts: u32) -> Result<ContainerAsync<GenericImage>> {
        let Launch { image, command } = launch;
        let name = &self.member.name;
        let sandbox = self.sandbox.container().to_owned();
        let mounts = self.lab.mounts_beside(&sandbox);
        let limits = self.limits.lock().clone();
        let (algorithm, digest) = image.id.split_once(':').context("the image has no ID")?;
        let suffix = if restarts == 0 { String::new() } else { format!("-{restarts}") };
        let request = GenericImage::new(algorithm, digest)
            .with_entrypoint(command.program())
            .with_cmd(command.arguments())
            .with_container_name(format!("quorate-{}-{name}{suffix}", self.lab.docker.run))
            .with_user("0")
            .with_env_var("SSL_CERT_FILE", CA_FILE)
            .with_labels(self.lab.docker.labels())
            .with_host_config_modifier(move |host| {
                host.network_mode = Some(format!("container:{sandbox}"));
                host.pid_mode = Some(format!("container:{sandbox}"));
                host.volumes_from = Some(vec![sandbox.clone()]);
                host.mounts = mounts.clone();
                host.publish_all_ports = None;
                host.port_bindings = None;
                limits.apply_to(host);
            });
        request.start().await.with_context(|| format!("cannot start {name} from {}", image.name))
    }

    /// Starts the program's process in a stopped state, and applies `hooks` to it. Then sends SIGCONT, unless a hook
    /// needs the process to stay stopped.
    async fn start_with_hooks(self: &Arc<Self>, hooks: &[Arc<dyn StartHook>]) -> Result<()> {
        let shell = self.sandbox.run(COPY_SHELL).await?;
        let container = self.start(self.launch().stopped_at_first(&shell)).await?;
        let member = Member { container: Some(container), ..self.member.clone() };
        let processes = wait::until("the new process to stop itself", SELF_STOP_LIMIT, || async {
            let processes = Processes::require(self.sandbox.clone(), &member).await?;
            let is_stopped = Processes::are_stopped(&processes.thread_states().await?);
            ensure!(is_stopped, "process {} is not stopped", processes.ids);
            Ok(processes)
        })
        .await?;
        for hook in hooks {
            hook.apply(&member, &processes).await?;
        }
        if !hooks.iter().any(|hook| hook.keeps_process_stopped()) {
            self.sandbox.run(&Processes::signal_script(&member, "CONT")).await?;
        }
        Ok(())
    }

    /// Updates the program's entry in the lab's view.
    fn show(
        &self,
        command: &CommandLine,
        container: Option<String>,
        state: PodState,
        restarts: u32,
        reason: Option<String>,
    ) {
        let member = Member {
            container,
            tls: command.serves_tls(Port::Client),
            peer_tls: command.serves_tls(Port::Peer),
            ..self.member.clone()
        };
        let pod = Pod {
            name: member.name.clone(),
            role: self.role,
            node: None,
            address: member.address.map(|address| address.to_string()),
            state,
            restarts,
            reason,
            persistent: true,
        };
        self.lab.view.update(pod, member);
    }

    /// Copies the container's log lines after `logged_until`, and shows the program as exited once the log ends. Returns
    /// the time of the last line.
    async fn follow_log(
        self: Arc<Self>,
        command: CommandLine,
        container: String,
        restarts: u32,
        logged_until: jiff::Timestamp,
    ) -> jiff::Timestamp {
        let LabResources { docker, logs, .. } = &*self.lab;
        let options = LogsOptionsBuilder::new().stdout(true).stderr(true).timestamps(true).follow(true).build();
        let mut chunks = docker.api.logs(&container, Some(options));
        let mut last_line = logged_until;
        while let Some(Ok(chunk)) = chunks.next().await {
            last_line =
                last_line.max(logs.add_timestamped(&self.member.name, self.role, &chunk.to_string(), logged_until));
        }
        let exit = docker.wait_for_exit(&container).await;
        let reason = match exit {
            Ok(KILLED) if docker.ran_out_of_memory(&container).await => format!("{OOM_KILLED}, exit status {KILLED}"),
            Ok(status) => format!("exit status {status}"),
            Err(error) => error.to_string(),
        };
        self.show(&command, None, PodState::Exited, restarts, Some(reason));
        last_line
    }
}

#[async_trait]
impl Program for ContainerProgram {
    fn member(&self) -> &Member {
        &self.member
    }

    fn shell(&self) -> Arc<dyn Shell> {
        self.sandbox.clone()
    }

    fn command(&self) -> CommandLine {
        self.launch().command
    }

    fn set_command(&self, command: CommandLine) {
        self.next_launch.lock().command = command;
    }

    fn show_as_pending(&self) {
        self.show(&self.command(), None, PodState::Pending, 0, None);
    }

    async fn times_started(&self) -> u32 {
        self.latest.lock().await.as_ref().map_or(0, |instance| instance.restarts + 1)
    }

    async fn stop(&self, grace_seconds: i32) -> Result<()> {
        if let Some(instance) = &mut *self.latest.lock().await {
            instance.container.stop_with_timeout(Some(grace_seconds)).await?;
            if let Some(log_task) = instance.log_task.take() {
                instance.logged_until = log_task.await?;
            }
        }
        Ok(())
    }

    async fn restart(self: Arc<Self>) -> Result<()> {
        self.stop(0).await?;
        let hooks: Vec<Arc<dyn StartHook>> = self.start_hooks.lock().values().cloned().collect();
        if hooks.is_empty() { self.start(self.launch()).await.map(drop) } else { self.start_with_hooks(&hooks).await }
    }

    async fn set_limit(&self, fault: u32, limit: Option<Limit>) -> Result<()> {
        let latest = self.latest.lock().await;
        let update = {
            let mut limits = self.limits.lock();
            let old = limits.by_fault.remove(&fault);
            limits.by_fault.extend(limit.map(|limit| (fault, limit)));
            limit.or(old).map(|changed| limits.update_of(changed))
        };
        let Some((instance, update)) = latest.as_ref().zip(update) else { return Ok(()) };
        let updated = self.lab.docker.api.update_container(instance.container.id(), update).await;
        updated.with_context(|| format!("cannot change the limits of {}", self.member.name))
    }

    fn add_start_hook(&self, fault: u32, hook: Arc<dyn StartHook>) {
        self.start_hooks.lock().insert(fault, hook);
    }

    fn remove_start_hook(&self, fault: u32) {
        self.start_hooks.lock().remove(&fault);
    }

    async fn run_beside(&self, command: &[String], limit: Duration) -> Result<CommandOutcome> {
        sandbox::run_command(&self.lab, &*self.sandbox, &self.launch().image, command, limit).await
    }

    async fn copy_file(&self, from: &Path, path: &str) -> Result<()> {
        let mut copy = tokio::process::Command::new("docker");
        // Docker from a snap could not open the file for `docker cp`.
        copy.args(["exec", "--interactive", self.sandbox.container(), "sh", "-c", r#"cat >"$1""#, "sh", path]);
        command::run(&mut copy, std::fs::File::open(from)?.into(), COPY_LIMIT, |_| ()).await.map(drop)
    }
}
