//! `corefile`: a changed Corefile, and the wait until CoreDNS has read it.

use super::dns_templates::{SharedTemplates, Templates};
use super::fault::{Fault, FaultPlan, Start};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::{Backend, DNS_PROGRAM, DnsControl, LabContext, has_dns_started, values};
use crate::host::wait;
use crate::record::StepError;
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use quorate_judge::corefile::{has_plugin, statements};
use quorate_judge::history::{Event, FaultKind, Micros, PodState, Role};
use quorate_spec::{Activation, CorefileChange};
use regex::Regex;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tokio::sync::OwnedMutexGuard;

const LIMIT: Duration = Duration::from_secs(60);
const REFRESH_EVERY: Duration = Duration::from_secs(1);
static RELOAD_OUTCOME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("Reloading complete|reload failed|parse failed").expect("a valid pattern"));

pub struct ChangeCorefile {
    change: CorefileChange,
    /// The `template` blocks to add to every server block of the Corefile, if this change carries out a `dns-fault`.
    blocks: Option<String>,
    old_text: String,
    new_text: String,
    /// This lock is held from `plan` until CoreDNS has read the change, so that the background task of an open
    /// `dns-fault` cannot change the Corefile in between.
    templates: Option<OwnedMutexGuard<Templates>>,
    evidence: String,
    took_effect: Micros,
}

/// What CoreDNS did with a new Corefile.
pub(super) struct LoadOutcome {
    pub is_loaded: bool,
    pub evidence: String,
}

impl ChangeCorefile {
    pub async fn new(lab: &dyn Backend, change: &CorefileChange) -> Result<Self> {
        let text = values::fill(lab, change.text.clone(), None).await?;
        let with = values::fill(lab, change.with.clone(), None).await?;
        Ok(Self::of(CorefileChange { text, with, ..change.clone() }, None))
    }

    /// Returns the change that adds the `template` blocks of a `dns-fault` to the current Corefile.
    pub(super) fn adding(blocks: String) -> Self {
        Self::of(CorefileChange::default(), Some(blocks))
    }

    fn of(change: CorefileChange, blocks: Option<String>) -> Self {
        Self {
            change,
            blocks,
            old_text: String::new(),
            new_text: String::new(),
            templates: None,
            evidence: String::new(),
            took_effect: 0,
        }
    }

    /// Returns the current Corefile with the step's edit.
    fn edited(&self) -> Result<String> {
        let change = &self.change;
        if let Some(text) = &change.text {
            return Ok(text.clone());
        }
        let Some(part) = change.remove.as_ref().or(change.replace.as_ref()) else { return Ok(self.old_text.clone()) };
        ensure!(self.old_text.contains(part), "the Corefile, which is among the evidence, does not contain {part:?}");
        Ok(self.old_text.replace(part, change.with.as_deref().unwrap_or_default()))
    }

    fn undo(&self, fault: u32, activation: Activation) -> Undo {
        Undo::RestoreCorefile { fault, text: self.old_text.clone(), activation }
    }
}

#[async_trait(?Send)]
impl Fault for ChangeCorefile {
    fn kind(&self) -> FaultKind {
        FaultKind::Corefile
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        let locked = faults.templates.clone().lock_owned().await;
        let mut templates = locked.clone();
        if let Some(blocks) = &self.blocks {
            templates.set(faults.next_number(), blocks.clone());
        }
        self.old_text = lab.dns().corefile().await?;
        // A new Corefile does not end an open `dns-fault`.
        self.new_text = templates.add_to(&self.edited()?)?;
        if self.change.then == Activation::Reload {
            ensure!(has_plugin(&self.old_text, "reload"), "the current Corefile has no `reload`; use `then: restart`");
            ensure!(self.new_text != self.old_text, "the Corefile is already this one, so there is nothing to reload");
        }
        self.templates = Some(locked);
        // The undo restarts CoreDNS, which works whatever state CoreDNS is in. `inject` changes the undo to a reload if
        // that will be enough.
        Ok(FaultPlan::new(&[], Start::BeforeInjection, vec![self.undo(faults.next_number(), Activation::Restart)]))
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        let mut templates = self.templates.take().context("the change was not planned")?;
        if let Some(blocks) = &self.blocks {
            templates.set(open.number, blocks.clone());
        }
        let outcome = store_and_activate(lab, &self.new_text, self.change.then).await;
        // If the Corefile was never stored, drop the undo, so that healing does not restart CoreDNS needlessly.
        let is_refused = async || lab.dns().corefile().await.is_ok_and(|stored| stored == self.old_text);
        if outcome.is_err() && self.new_text != self.old_text && is_refused().await {
            templates.remove(open.number);
            open.undos.remove(|undo| matches!(undo, Undo::RestoreCorefile { .. }));
        }
        let LoadOutcome { is_loaded, evidence } = outcome?;
        self.took_effect = lab.recorder().now();
        if is_loaded && has_plugin(&self.new_text, "reload") && self.new_text != self.old_text {
            open.undos.remove(|undo| matches!(undo, Undo::RestoreCorefile { .. }));
            open.undos.push(self.undo(open.number, Activation::Reload));
        }
        // After a rejected reload the old Corefile is still in force, so the following steps would test nothing.
        if !is_loaded && !self.change.rejected && self.change.then == Activation::Reload {
            bail!("CoreDNS kept its old Corefile; add `rejected: true` if that is the point: {evidence}");
        }
        ensure!(!(is_loaded && self.change.rejected), "CoreDNS loaded the Corefile that it was to reject");
        self.evidence = evidence;
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        // Ignore the blocks of open `dns-fault` steps, whose background tasks may have updated them since `inject`.
        let stored = Templates::strip(&lab.dns().corefile().await?);
        ensure!(stored == Templates::strip(&self.new_text), "the stored Corefile is not the new one");
        Ok(self.evidence.clone())
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        if self.change.then == Activation::Restart {
            faults.program_was_started(lab, DNS_PROGRAM);
        }
        faults.moment = self.took_effect;
        Ok(())
    }
}

/// Runs [`Undo::RestoreCorefile`].
pub(super) async fn restore(
    lab: &dyn Backend,
    templates: &SharedTemplates,
    fault: u32,
    text: &str,
    activation: Activation,
) -> Result<()> {
    let mut templates = templates.lock().await;
    templates.remove(fault);
    // The members of an earlier `dns-fault` may have new addresses by now.
    let text = templates.add_to(text)?;
    // A `dns-fault` whose members have lost their addresses has no blocks, so the Corefile may be unchanged. CoreDNS
    // would then log no reload to wait for, so it is restarted instead.
    let words = |text: &str| statements(text).map(|line| line.words.join(" ")).collect::<Vec<_>>();
    let is_unchanged = words(&text) == words(&lab.dns().corefile().await?);
    store_and_activate(lab, &text, if is_unchanged { Activation::Restart } else { activation }).await.map(drop)
}

async fn store_and_activate(lab: &dyn Backend, text: &str, activation: Activation) -> Result<LoadOutcome> {
    let dns = lab.dns();
    let before_storing = lab.recorder().now();
    dns.store_corefile(text).await?;
    let outcome = match activation {
        Activation::Reload => await_reload(lab.context(), &*dns, before_storing).await?,
        Activation::Restart => restart_dns(lab).await?,
    };
    lab.recorder().record(Event::Corefile { text: text.to_owned(), loaded: outcome.is_loaded });
    Ok(outcome)
}

/// Waits until every CoreDNS has logged the outcome of a reload after `since`.
pub(super) async fn await_reload(lab: &LabContext, dns: &dyn DnsControl, since: Micros) -> Result<LoadOutcome> {
    let next_refresh = Mutex::new(Instant::now());
    wait::until("CoreDNS to reload its Corefile", LIMIT, || async {
        let is_due = Instant::now() >= *next_refresh.lock();
        if is_due {
            *next_refresh.lock() = Instant::now() + REFRESH_EVERY;
            dns.refresh_corefile().await?;
        }
        let mut lines = Vec::new();
        for server in lab.view.with_role(Role::Dns) {
            let line = lab.logs.find(&server.name, since, &RELOAD_OUTCOME)?;
            lines.push(line.with_context(|| format!("{} has logged no reload", server.name))?);
        }
        ensure!(!lines.is_empty(), "no CoreDNS is running");
        Ok(LoadOutcome { is_loaded: lines.iter().all(|line| line.contains("complete")), evidence: lines.join("; ") })
    })
    .await
}

/// Restarts CoreDNS, and waits until it serves or has exited.
pub(super) async fn restart_dns(lab: &dyn Backend) -> Result<LoadOutcome> {
    let dns = lab.dns();
    let since = lab.recorder().now();
    let restart = dns.restart().await?;
    let serving = if restart.is_probed { PodState::Ready } else { PodState::Running };
    wait::until("CoreDNS to restart", LIMIT, || async {
        let mut pods = lab.view().pods();
        pods.retain(|pod| pod.role == Role::Dns);
        let are_new = !pods.is_empty() && pods.iter().all(|pod| !restart.replaced_pods.contains(&pod.name));
        ensure!(are_new, "the old pods are not yet replaced");
        if let Some(pod) = pods.iter().find(|pod| pod.state.has_exited()) {
            return Ok(LoadOutcome { is_loaded: false, evidence: format!("{} exited on the new Corefile", pod.name) });
        }
        // Without the `ready` plugin, a CoreDNS pod never becomes ready.
        let can_become_ready = has_plugin(&dns.corefile().await?, "ready");
        for pod in &pods {
            ensure!(has_dns_started(&lab.context().logs, &pod.name, since)?, "{} has not started", pod.name);
            ensure!(pod.state == serving || !can_become_ready, "{} is {}", pod.name, pod.state);
        }
        Ok(LoadOutcome { is_loaded: true, evidence: "CoreDNS started on the new Corefile".to_owned() })
    })
    .await
}
