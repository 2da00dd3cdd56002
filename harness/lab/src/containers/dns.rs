//! The CoreDNS of the `containers` lab.

use super::program::{ContainerProgram, Launch};
use super::resources::{LabResources, Slot};
use super::zone::{ZONE_FILE, zone_text};
use crate::backend::{CommandLine, DNS_PROGRAM, DnsControl, DnsRestart, Program, has_dns_started, write_file_script};
use crate::host::{embedded, wait};
use crate::images::Image;
use crate::record::Member;
use anyhow::{Result, ensure};
use async_trait::async_trait;
use quorate_judge::history::Role;
use quorate_spec::DOMAIN;
use std::sync::Arc;
use std::time::Duration;

const COREFILE: &str = "/lab/Corefile";
const START_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct ContainerDns {
    pub program: Arc<ContainerProgram>,
}

impl ContainerDns {
    /// Starts CoreDNS with the records of `members`, and waits until it has logged its start.
    pub async fn start(lab: &Arc<LabResources>, image: Image, members: &[Member]) -> Result<Self> {
        let corefile = embedded::text("corefiles/containers.Corefile").replace(DOMAIN, &lab.domain);
        let files = [(COREFILE.to_owned(), corefile), (ZONE_FILE.to_owned(), zone_text(members, 1))];
        let launch = Launch { image, command: CommandLine::new("/coredns", ["-conf", COREFILE].map(str::to_owned)) };
        let program = ContainerProgram::prepare(lab, lab.host(Slot::Dns), Role::Dns, launch, &files).await?;
        program.clone().restart().await?;
        wait::until("CoreDNS to start", START_LIMIT, || async {
            ensure!(has_dns_started(&lab.logs, DNS_PROGRAM, 0)?, "it has not logged its start");
            Ok(())
        })
        .await?;
        Ok(Self { program })
    }
}

#[async_trait]
impl DnsControl for ContainerDns {
    async fn corefile(&self) -> Result<String> {
        self.program.shell().run(&format!("cat {COREFILE}")).await
    }

    fn may_lack_corefile(&self) -> bool {
        false
    }

    async fn store_corefile(&self, text: &str) -> Result<()> {
        self.program.shell().run(&write_file_script(COREFILE, text)).await.map(drop)
    }

    /// CoreDNS reads the stored file itself, so there is no copy to refresh.
    async fn refresh_corefile(&self) -> Result<()> {
        Ok(())
    }

    async fn restart(&self) -> Result<DnsRestart> {
        self.program.clone().restart().await?;
        Ok(DnsRestart { replaced_pods: Vec::new(), is_probed: false })
    }
}
