//! A lab with three nodes that exist only in memory. It logs each change, and fails those that a test names.

use super::fake_parts::{FakeObjects, FakePrograms};
use crate::backend::values::Values;
use crate::backend::{
    Backend, CommandOutcome, DnsControl, JournalEntry, KeptLab, LabContext, Node, NodeControl, ObjectControl,
    PodControl, ProgramControl, Shell, TargetControl,
};
use crate::etcd::Etcd;
use crate::faults::Targets;
use crate::net::Dialer;
use crate::record::{Logs, Member, Recorder, StepError, View};
use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Taint;
use quorate_judge::history::{Event, Header, History};
use quorate_spec::{Exec, Nodes, Plan, Shutdown};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub struct FakeLab {
    context: LabContext,
    folder: tempfile::TempDir,
    /// Every change that was asked for, such as `stop a`.
    pub changes: RefCell<Vec<String>>,
    /// A change fails if its description starts with this text.
    pub failing: RefCell<Option<&'static str>>,
    /// Whether changes report success and do nothing.
    pub ignores_changes: bool,
    /// What is broken at the moment, such as `a is stopped`.
    pub broken: RefCell<BTreeSet<String>>,
    /// `None` by default, as on Kubernetes.
    pub programs: Option<FakePrograms>,
    pub objects: Arc<FakeObjects>,
}

impl FakeLab {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let recorder = Recorder::create(&folder.path().join("history"), Header::default()).unwrap();
        let dialer = Dialer::direct([127, 0, 0, 1].into());
        let context = LabContext {
            view: View::new(&recorder),
            logs: Logs::new(folder.path(), &recorder).unwrap(),
            recorder,
            etcd: Etcd::new(dialer.clone()),
            dialer,
            pki: Arc::default(),
            shapers: None,
        };
        let (changes, failing, broken) = Default::default();
        Self {
            context,
            folder,
            changes,
            failing,
            ignores_changes: false,
            broken,
            programs: None,
            objects: Arc::default(),
        }
    }

    /// Returns one member on each of these nodes.
    pub fn targets(nodes: &[&str]) -> Targets {
        let member = |node: &&str| Member { node: Some(node.to_string()), ..Member::default() };
        Targets::new(&nodes.iter().map(member).collect::<Vec<_>>()).unwrap()
    }

    /// Ends the history, and returns its events about faults, such as `injected 1`.
    pub fn fault_events(&self) -> Vec<String> {
        self.context.recorder.finish().unwrap();
        let history = History::read(&self.folder.path().join("history")).unwrap();
        let describe = |event: &Event| match event {
            Event::FaultInjected { fault, .. } => Some(format!("injected {fault}")),
            Event::FaultProof { fault, effective: true, .. } => Some(format!("proved {fault}")),
            Event::FaultProof { fault, effective: false, .. } => Some(format!("not proved {fault}")),
            Event::FaultHealed { fault } => Some(format!("healed {fault}")),
            _ => None,
        };
        history.records.iter().filter_map(|record| describe(&record.event)).collect()
    }

    fn log(&self, change: String) -> Result<()> {
        let fails = self.failing.borrow().is_some_and(|failing| change.starts_with(failing));
        self.changes.borrow_mut().push(change);
        ensure!(!fails, "the fake lab refuses");
        Ok(())
    }

    fn set(&self, change: &str, node: &str, state: &str, holds: bool) -> Result<()> {
        self.log(format!("{change} {node}"))?;
        let fact = format!("{node} is {state}");
        if holds && !self.ignores_changes {
            self.broken.borrow_mut().insert(fact);
        } else {
            self.broken.borrow_mut().remove(&fact);
        }
        Ok(())
    }

    fn is(&self, node: &str, state: &str) -> bool {
        self.broken.borrow().contains(&format!("{node} is {state}"))
    }
}

#[async_trait(?Send)]
impl Backend for FakeLab {
    fn context(&self) -> &LabContext {
        &self.context
    }
    fn dns(&self) -> Arc<dyn DnsControl> {
        panic!("the fake lab has no DNS")
    }
    fn programs(&self) -> Option<&dyn ProgramControl> {
        Some(self.programs.as_ref()?)
    }
    fn pods(&self) -> Option<&dyn PodControl> {
        None
    }
    fn nodes(&self) -> Option<&dyn NodeControl> {
        Some(self)
    }
    fn target(&self) -> Option<&dyn TargetControl> {
        None
    }
    fn disk_of(&self, _: &str) -> Result<Box<dyn crate::backend::Disk>> {
        bail!("the fake lab has no disks")
    }
    fn api(&self) -> Result<Arc<dyn ObjectControl>> {
        Ok(self.objects.clone())
    }
    fn is_api_under_test(&self) -> bool {
        false
    }
    fn has_shells(&self) -> bool {
        false
    }
    async fn shell(&self, _: &Member) -> Result<Arc<dyn Shell>> {
        bail!("the fake lab has no shells")
    }
    async fn values_for(&self, _: &str) -> Result<Values> {
        Ok(Values::new())
    }
    async fn install(&self, _: &Plan) -> Result<(), StepError> {
        Ok(())
    }
    async fn exec(&self, _: &Exec, _: &Plan, _: Option<&Member>, _: Duration) -> Result<CommandOutcome> {
        bail!("the fake lab runs no commands")
    }
    async fn journal(&self, entry: JournalEntry) -> Result<()> {
        self.log(format!("journal: {entry}"))
    }
    async fn check_health(&self, _: &[String]) -> Result<()> {
        Ok(())
    }
    fn is_reused(&self) -> bool {
        true
    }
    async fn finish(self: Box<Self>, healed: Result<()>) -> Result<()> {
        healed
    }
    async fn keep(self: Box<Self>) -> Result<KeptLab> {
        bail!("the fake lab cannot be kept")
    }
}

#[async_trait(?Send)]
impl NodeControl for FakeLab {
    fn list(&self, _: Nodes) -> Result<Vec<Node>> {
        let node = |name: &str| Node {
            name: name.to_owned(),
            address: [127, 0, 0, 1].into(),
            second_address: None,
            worker: true,
        };
        Ok(["a", "b", "c"].map(node).into())
    }
    fn has_power_control(&self) -> bool {
        true
    }
    fn check_may_lose(&self, node: &str) -> Result<()> {
        ensure!(node != "control-plane", "it is the control plane");
        Ok(())
    }
    async fn exit_status(&self, node: &str) -> Result<Option<i64>> {
        Ok(self.is(node, "stopped").then_some(137))
    }
    async fn stop(&self, node: &str, _: Shutdown) -> Result<()> {
        self.set("stop", node, "stopped", true)
    }
    async fn start(&self, node: &str) -> Result<()> {
        self.set("start", node, "stopped", false)
    }
    async fn await_kubelet(&self, node: &str, _: jiff::Timestamp) -> Result<()> {
        self.log(format!("await {node}"))
    }
    async fn local_volumes(&self, _: &str) -> Result<Vec<crate::backend::LocalVolume>> {
        Ok(Vec::new())
    }
    async fn remove(&self, node: &str) -> Result<()> {
        self.log(format!("remove {node}"))
    }
    async fn delete_local_volumes(&self, node: &str) -> Result<()> {
        self.log(format!("delete the volumes of {node}"))
    }
    async fn check_may_cordon(&self, _: &str) -> Result<()> {
        Ok(())
    }
    async fn is_cordoned(&self, node: &str) -> Result<bool> {
        Ok(self.is(node, "cordoned"))
    }
    async fn set_cordoned(&self, node: &str, cordoned: bool) -> Result<()> {
        self.set(if cordoned { "cordon" } else { "uncordon" }, node, "cordoned", cordoned)
    }
    async fn is_rolled(&self, node: &str) -> Result<bool> {
        Ok(node == "b")
    }
    async fn evict_pods(&self, node: &str, _: crate::backend::EvictionLimits) -> Result<Vec<String>, StepError> {
        Ok(self.log(format!("evict {node}")).map(|()| Vec::new())?)
    }
    async fn disruption_budgets(&self, _: &[Member]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
    async fn has_taint(&self, node: &str, _: &Taint) -> Result<bool> {
        Ok(self.is(node, "tainted"))
    }
    async fn set_taint(&self, node: &str, _: &Taint, present: bool) -> Result<()> {
        self.set(if present { "taint" } else { "untaint" }, node, "tainted", present)
    }
}
