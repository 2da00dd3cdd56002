//! The cluster under test, and the ways in which Quorate probes it. These probes are not part of the workload.

mod auth;
mod exits;
mod health;
mod lasting_quorum;
mod network;
mod objects;
mod readiness;
mod rollout;
mod service;
mod start_scripts;
mod temporary_etcd;

pub(super) use auth::Account;
pub(super) use exits::{describe_exits, last_error_of};
pub(super) use health::{ANSWER_LIMIT, Baseline, Health, MARKER_PREFIX, commit_write, read_markers};
pub(super) use lasting_quorum::wait_for_lasting_quorum;
pub(super) use network::{TlsOutcome, probe_all_members, probe_dns, probe_tls, published_addresses};
pub(super) use objects::record_objects;
pub(super) use readiness::{MIN_UPTIME, READY_LIMIT, Readiness, wait_for_start_scripts, wait_until_ready};
pub(super) use service::check_service;

use crate::workload::Monitor;
use anyhow::Result;
use etcd_client::StatusResponse;
use parking_lot::Mutex;
use quorate_judge::history::Micros;
use quorate_lab::{Etcd, Lab, LiveService, Member, RecordedFault, Recorder};
use quorate_spec::{Capability, Plan};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use temporary_etcd::TemporaryEtcds;

/// What every step and condition shares.
pub(super) struct Cluster<'a> {
    pub lab: &'a Lab,
    pub plan: &'a Plan,
    pub etcd: Etcd,
    pub monitor: Monitor,
    pub recorder: Recorder,
    /// The number, from 1, of the API server's latest start that the condition `apiserver` has seen finish.
    pub api_server_starts: AtomicU32,
    /// For each member that a step has counted as up, when the process that it counted first answered.
    counted_as_up: Mutex<BTreeMap<String, Micros>>,
    pub temporary_etcds: TemporaryEtcds,
}

impl<'a> Cluster<'a> {
    /// Starts polling the members.
    pub fn new(lab: &'a Lab, plan: &'a Plan, recorder: &Recorder) -> Self {
        let monitor = Monitor::start(&lab.etcd.with_own_connections(), &lab.view, recorder);
        Self {
            lab,
            plan,
            etcd: lab.etcd.clone(),
            monitor,
            recorder: recorder.clone(),
            api_server_starts: AtomicU32::new(0),
            counted_as_up: Mutex::default(),
            temporary_etcds: TemporaryEtcds::default(),
        }
    }

    /// Returns whether the lab has the capability.
    pub fn can(&self, capability: Capability) -> bool {
        self.plan.scenario.lab.can(capability)
    }

    /// Returns the members that have a pod, whether or not they are running.
    pub fn members(&self) -> Vec<Member> {
        self.lab.view.members()
    }

    /// Returns the etcd IDs of these members, and of any other member on one of their nodes.
    pub fn member_ids_on_nodes_of(&self, members: &[Member]) -> Vec<u64> {
        let mut on_nodes = self.members();
        on_nodes.retain(|other| members.iter().any(|member| member.node == other.node));
        let mut peers = self.monitor.membership();
        peers.retain(|peer| {
            let pod = self.monitor.pod_name_of(peer.id).unwrap_or_else(|| peer.name.clone());
            on_nodes.iter().any(|member| member.name == pod)
        });
        peers.iter().map(|peer| peer.id).collect()
    }

    /// Returns the Service that applications connect to, if the scenario has a target that names one.
    pub fn service(&self) -> Option<&'a LiveService> {
        self.lab.backend().target()?.client_service()
    }

    /// Returns the faults that have not been healed, oldest first.
    pub fn open_faults(&self) -> Vec<RecordedFault> {
        let mut faults = self.recorder.faults();
        faults.retain(|fault| fault.healed.is_none());
        faults
    }

    pub async fn status(&self, member: &Member, limit: Duration) -> Result<StatusResponse> {
        self.etcd.call(member, limit, |mut client| async move { client.status().await }).await
    }

    /// Finds out which members serve.
    pub async fn health(&self) -> Health {
        self.health_of(&self.members()).await
    }

    pub async fn health_of(&self, members: &[Member]) -> Health {
        Health::probe(&self.etcd, members).await
    }
}
