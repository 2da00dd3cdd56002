//! The `containers` lab: etcd members, a CoreDNS and their clients on one internal network.

mod apiserver;
mod dns;
mod limits;
mod program;
mod resources;
mod sandbox;
mod zone;

use crate::agents::relay;
use crate::backend::values::{Values, fill};
use crate::backend::{
    API_SERVER_PROGRAM, Backend, CLIENT_CERTIFICATE, CommandLine, CommandOutcome, Disk, DnsControl, JournalEntry,
    KeptLab, LabContext, Limit, NO_POWER_CUTS, NodeControl, ObjectControl, PodControl, Program, ProgramControl, Shell,
    TargetControl, ZoneControl, certificate_stem, write_files_script,
};
use crate::docker::{self, Network};
use crate::etcd::{Etcd, Login};
use crate::images::{Component, Image, Images, configured_image, exec_image};
use crate::kubernetes::KubeApi;
use crate::net::Dialer;
use crate::net::pki::{CertificateLocation, Pki};
use crate::net::tls::Trust;
use crate::record::{Logs, Member, Recorder, StepError, View};
use anyhow::{Context, Result};
use async_trait::async_trait;
use dns::ContainerDns;
use futures::future::try_join_all;
use parking_lot::Mutex;
use program::{ContainerProgram, Launch};
use quorate_judge::history::Role;
use quorate_spec::{ApiServer, Configuration, Exec, Issue, LAB_ISSUER, Plan, Port, Source, Tls};
use resources::{LabResources, Slot};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;
use zone::Zone;

/// The name of the log that has the output of `exec` steps.
const EXEC_LOG: &str = "exec";

pub(crate) struct ContainersBackend {
    context: LabContext,
    resources: Arc<LabResources>,
    /// The scenario's file. A step's path to an image archive is relative to this file.
    source: Source,
    /// The members, CoreDNS, and the API server once a step has started it.
    programs: Mutex<Vec<Arc<ContainerProgram>>>,
    dns: Arc<ContainerDns>,
    zone: Zone,
    /// The sandbox for `exec` steps that have no `on` key. The first such step creates the sandbox.
    client_sandbox: OnceCell<docker::Shell>,
    api: Mutex<Option<KubeApi>>,
}

impl ContainersBackend {
    /// Starts CoreDNS, and prepares the members without starting them. Every Docker object is labelled with the run ID
    /// of `images.docker`. After an error, the caller must remove the objects with that label.
    pub async fn start(images: Images, plan: &Plan, recorder: &Recorder, logs: &Logs) -> Result<Self> {
        let (etcd_image, dns_image, tools) = tokio::try_join!(
            images.etcd_of(plan),
            images.get(Component::CoreDns, None),
            images.get(Component::Tools, None)
        )?;
        let pki = Arc::new(Pki::default());
        let authority = pki.issuer(LAB_ISSUER)?;
        let ca = authority.credentials();
        let client = authority.issue(CLIENT_CERTIFICATE, Vec::new(), &Issue::default())?;
        pki.record_installed(CertificateLocation::Client(CLIENT_CERTIFICATE.to_owned()), Some(client.clone()));

        let settings = &plan.scenario.etcd;
        let resources = Arc::new(LabResources {
            docker: images.docker()?.clone(),
            network: Network::create(images.docker()?, 24, plan.scenario.ip_family).await?,
            tools,
            view: View::new(recorder),
            logs: logs.clone(),
            domain: plan.scenario.dns.domain.clone(),
            urls: settings.urls,
            disk: settings.disk,
            member_limits: settings.cpu.map(Limit::Cpu).into_iter().chain(settings.memory.map(Limit::Memory)).collect(),
            images: images.clone(),
            has_power_cuts: plan.has_power_cuts(),
            loop_disks: Mutex::default(),
            shared_files: Mutex::new(
                [ca.files("/lab/ca"), client.files("/lab/client")].into_iter().flatten().collect(),
            ),
        });
        let members: Vec<Member> = (0..settings.members).map(|number| resources.host(Slot::Member(number))).collect();
        let preparations = members.iter().map(|member| {
            let mut command = CommandLine::etcd(member, &members);
            command.set_tls(Port::Client, settings.tls);
            command.set_tls(Port::Peer, settings.tls);
            command.set(&settings.flags);
            prepare_member(&resources, &pki, member, Launch { image: etcd_image.clone(), command })
        });
        let (transport, dns, mut programs) = tokio::try_join!(
            relay::transport_to(&resources.network, &images),
            ContainerDns::start(&resources, dns_image, &members),
            try_join_all(preparations)
        )?;
        programs.push(dns.program.clone());
        resources.network.await_ipv6_gateway().await?;

        let dialer = Dialer::new(transport);
        let etcd = Etcd::new(dialer.clone());
        etcd.set_trust(Trust { ca: ca.certificate, client: Some(client).filter(|_| settings.tls != Tls::Server) })?;
        let context = LabContext {
            view: resources.view.clone(),
            logs: logs.clone(),
            recorder: recorder.clone(),
            dialer,
            etcd,
            pki,
            shapers: crate::agents::shaper_control(&images),
        };
        Ok(Self {
            context,
            zone: Zone::new(resources.clone(), dns.program.shell()),
            dns: Arc::new(dns),
            resources,
            source: plan.source.clone(),
            programs: Mutex::new(programs),
            client_sandbox: OnceCell::new(),
            api: Mutex::default(),
        })
    }

    fn all_programs(&self) -> Vec<Arc<ContainerProgram>> {
        self.programs.lock().clone()
    }

    fn find(&self, name: &str) -> Result<Arc<ContainerProgram>> {
        let found = self.all_programs().into_iter().find(|program| program.member().name == name);
        found.with_context(|| format!("the lab has no {name}"))
    }

    async fn client_sandbox(&self) -> Result<&docker::Shell> {
        let host = self.resources.host(Slot::Client);
        self.client_sandbox.get_or_try_init(|| sandbox::start(&self.resources, &host, Role::Other, &[])).await
    }

    async fn stop_following_logs(&self) {
        for program in self.all_programs() {
            program.stop_following_log().await;
        }
    }
}

/// Creates a member's sandbox and certificates.
async fn prepare_member(
    resources: &Arc<LabResources>,
    pki: &Pki,
    member: &Member,
    launch: Launch,
) -> Result<Arc<ContainerProgram>> {
    let credentials =
        pki.issuer(LAB_ISSUER)?.issue(&member.name, resources.certificate_names(member), &Issue::default())?;
    let mut files = Vec::new();
    for port in [Port::Client, Port::Peer] {
        files.extend(credentials.files(certificate_stem(port)));
        pki.record_installed(CertificateLocation::Member(member.name.clone(), port), Some(credentials.clone()));
    }
    ContainerProgram::prepare(resources, member.clone(), Role::Member, launch, &files).await
}

#[async_trait(?Send)]
impl Backend for ContainersBackend {
    fn context(&self) -> &LabContext {
        &self.context
    }

    fn dns(&self) -> Arc<dyn DnsControl> {
        self.dns.clone()
    }

    fn programs(&self) -> Option<&dyn ProgramControl> {
        Some(self)
    }

    fn pods(&self) -> Option<&dyn PodControl> {
        None
    }

    fn nodes(&self) -> Option<&dyn NodeControl> {
        None
    }

    fn target(&self) -> Option<&dyn TargetControl> {
        None
    }

    fn disk_of(&self, member: &str) -> Result<Box<dyn Disk>> {
        let sandbox = self.find(member)?.shell();
        Ok(Box::new(self.resources.loop_disks.lock().get(sandbox.container()).context(NO_POWER_CUTS)?.clone()))
    }

    fn api(&self) -> Result<Arc<dyn ObjectControl>> {
        Ok(Arc::new(self.api.lock().clone().context("no `apiserver` step has started an API server")?))
    }

    fn is_api_under_test(&self) -> bool {
        true
    }

    fn has_shells(&self) -> bool {
        true
    }

    async fn shell(&self, member: &Member) -> Result<Arc<dyn Shell>> {
        Ok(self.find(&member.name)?.shell())
    }

    async fn values_for(&self, _text: &str) -> Result<Values> {
        let login = self.context.etcd.login().map(|Login { user, password }| format!("{user}:{password}"));
        Ok(login.map(|login| ("etcd.login".to_owned(), login)).into_iter().collect())
    }

    /// Starts the members one after another, which is faster than starting them together. A new member asks each peer
    /// whether the cluster already knows it, and loses a second on a peer that is listening but still starting.
    async fn install(&self, _plan: &Plan) -> Result<(), StepError> {
        for member in self.context.view.members() {
            self.find(&member.name)?.restart().await?;
        }
        Ok(())
    }

    async fn exec(&self, exec: &Exec, plan: &Plan, member: Option<&Member>, limit: Duration) -> Result<CommandOutcome> {
        let image = exec_image(&self.resources.images, exec, plan).await?;
        let member_shell = member.map(|member| self.find(&member.name)).transpose()?.map(|program| program.shell());
        let sandbox: &dyn Shell = match &member_shell {
            Some(shell) => &**shell,
            None => self.client_sandbox().await?,
        };
        let files: Vec<_> = exec.files.iter().map(|(name, text)| (format!("/lab/{name}"), text.clone())).collect();
        sandbox.run(&write_files_script(&files)).await?;
        let outcome = sandbox::run_command(&self.resources, sandbox, &image, &exec.command, limit).await?;
        self.context.logs.add_output(EXEC_LOG, Role::Other, &outcome.output);
        if let Some(reason) = outcome.why_cut_short() {
            self.context.logs.cut_short(EXEC_LOG, reason);
        }
        Ok(outcome)
    }

    /// The whole lab is removed by its label, even after a crash, so it needs no journal.
    async fn journal(&self, _entry: JournalEntry) -> Result<()> {
        Ok(())
    }

    async fn check_health(&self, _stopped_nodes: &[String]) -> Result<()> {
        self.resources.docker.api.ping().await.context("Docker has stopped answering")?;
        // No fault stops a sandbox, so a stopped sandbox means that something outside Quorate has stopped it.
        for program in self.all_programs() {
            let stopped = || format!("the sandbox of {} has stopped, as when Docker restarts", program.member().name);
            program.shell().run("true").await.with_context(stopped)?;
        }
        Ok(())
    }

    fn is_reused(&self) -> bool {
        false
    }

    async fn finish(self: Box<Self>, _healed: Result<()>) -> Result<()> {
        self.stop_following_logs().await;
        self.resources.docker.remove_run().await.map(drop)
    }

    async fn keep(self: Box<Self>) -> Result<KeptLab> {
        self.stop_following_logs().await;
        let run = self.resources.docker.run.clone();
        Ok(KeptLab { inspect_command: format!("docker ps --all --filter label=quorate.run={run}"), run })
    }
}

#[async_trait(?Send)]
impl ProgramControl for ContainersBackend {
    fn program(&self, name: &str) -> Result<Arc<dyn Program>> {
        Ok(self.find(name)?)
    }

    async fn add_member(&self, model: &Member) -> Result<Arc<dyn Program>> {
        let mut candidates = (0..).map(|number| self.resources.host(Slot::Member(number)));
        let member = candidates.find(|member| self.find(&member.name).is_err()).context("there is no number left")?;
        let Launch { image, command } = self.find(&model.name)?.launch();
        let launch = Launch { image, command: command.for_other_member(model, &member) };
        let program = prepare_member(&self.resources, &self.context.pki, &member, launch).await?;
        self.programs.lock().push(program.clone());
        Ok(program)
    }

    async fn choose_image(&self, member: &str, change: &Configuration) -> Result<()> {
        if let Some(image) = configured_image(&self.resources.images, change, &self.source).await? {
            self.find(member)?.set_image(image);
        }
        Ok(())
    }

    fn certificate_names(&self, member: &Member) -> Vec<String> {
        self.resources.certificate_names(member)
    }

    async fn share_files(&self, files: &[(String, String)]) -> Result<()> {
        self.resources.shared_files.lock().extend(files.iter().cloned());
        let script = write_files_script(files);
        let shells: Vec<Arc<dyn Shell>> = self.all_programs().iter().map(|program| program.shell()).collect();
        let client = self.client_sandbox.get().map(|shell| shell as &dyn Shell);
        try_join_all(shells.iter().map(|shell| &**shell).chain(client).map(|shell| shell.run(&script))).await.map(drop)
    }

    async fn start_api_server(&self, settings: &ApiServer) -> Result<()> {
        let mut command = apiserver::default_command(self, &self.resources).await?;
        command.set(&fill(self, settings.flags.clone(), None).await?);
        command.remove_existing(&settings.without)?;
        let image: Image = self.resources.images.get(Component::ApiServer, settings.version.as_deref()).await?;
        if let Ok(program) = self.find(API_SERVER_PROGRAM) {
            program.set_image(image);
            program.set_command(command);
        } else {
            let (program, api) = apiserver::prepare(&self.context, &self.resources, Launch { image, command }).await?;
            self.programs.lock().push(program);
            *self.api.lock() = Some(api);
        }
        self.find(API_SERVER_PROGRAM)?.restart().await
    }

    fn zone(&self) -> &dyn ZoneControl {
        &self.zone
    }
}
