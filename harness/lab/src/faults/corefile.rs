//! A changed Corefile, and the wait until CoreDNS has read it.

use super::dns_follow::TemplateFault;
use super::follow::Followed;
use super::templates::SharedTemplates;
use super::{Faults, OpenFault};
use crate::containers::{COREFILE, DNS, DNS_STARTED};
use crate::docker::Shell;
use crate::existing;
use crate::host::wait;
use crate::kubernetes::Objects;
use crate::lab::{Inner, Lab};
use crate::record::{Logs, View};
use anyhow::{Context, Result, bail, ensure};
use quorate_judge::corefile::{has_plugin, statements};
use quorate_judge::history::{Event, Micros, PodState, Role};
use quorate_spec::{Activation, CorefileChange};
use regex::Regex;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(60);
const NUDGE_EVERY: Duration = Duration::from_secs(1);
static RELOADED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("Reloading complete|reload failed|parse failed").expect("a valid pattern"));

pub(super) struct Undo {
    text: String,
    /// A reload serves only a CoreDNS that is known to run the faulty file, with the `reload` plugin.
    by: Activation,
    templates: SharedTemplates,
    /// The `dns-fault` that made the change, if it was one.
    dns_fault: Option<Followed<TemplateFault>>,
}

impl Undo {
    pub async fn run(&self, lab: &Lab) -> Result<()> {
        if let Some(fault) = &self.dns_fault {
            fault.stop().await.end(lab).await?;
        }
        // The members of an earlier `dns-fault` may have new addresses by now.
        let templates = self.templates.lock().await;
        let text = templates.add_to(&self.text)?;
        if let Inner::Kind(kubernetes) = &lab.inner {
            let undo = existing::Undo::Corefile { text: self.text.clone(), written: vec![text.clone()] };
            kubernetes.cluster.objects.record_undo(undo).await?;
        }
        // A fault whose members have no address left has no blocks. CoreDNS then has nothing to reload, and says nothing.
        let words = |text: &str| statements(text).map(|line| line.words.join(" ")).collect::<Vec<_>>();
        let is_unchanged = words(&text) == words(&lab.corefile().await?);
        let since = store(lab, &text).await?;
        activate(lab, &text, if is_unchanged { Activation::Restart } else { self.by }, since).await.map(drop)
    }
}

/// Returns a time before which CoreDNS cannot have read it.
async fn store(lab: &Lab, text: &str) -> Result<Micros> {
    let before = lab.recorder.now();
    let stored = match &lab.inner {
        Inner::Containers(containers) => {
            containers.service(DNS)?.shell.run(&Shell::write(COREFILE, text)).await.map(drop)
        }
        Inner::Kind(kubernetes) => kubernetes.cluster.objects.store_corefile(text).await,
    };
    stored.map(|()| before)
}

/// Returns whether CoreDNS now runs `text`, and what shows it.
async fn activate(lab: &Lab, text: &str, by: Activation, since: Micros) -> Result<(bool, String)> {
    let objects = lab.kubernetes().ok().map(|kubernetes| &kubernetes.cluster.objects);
    let (loaded, evidence) = if by == Activation::Reload {
        await_reload(&lab.view, &lab.logs, objects, since).await?
    } else {
        restart(lab).await?
    };
    lab.recorder.record(Event::Corefile { text: text.to_owned(), loaded });
    Ok((loaded, evidence))
}

/// As [`activate`], by a reload. `objects` is the API of the cluster that CoreDNS runs in, if it runs in one.
pub(super) async fn await_reload(
    view: &View,
    logs: &Logs,
    objects: Option<&Objects>,
    since: Micros,
) -> Result<(bool, String)> {
    let next_nudge = Mutex::new(Instant::now());
    wait::until("CoreDNS to reload its Corefile", LIMIT, || async {
        let is_due = Instant::now() >= *next_nudge.lock().expect("not shared");
        if let Some(objects) = objects.filter(|_| is_due) {
            *next_nudge.lock().expect("not shared") = Instant::now() + NUDGE_EVERY;
            objects.nudge(&view.with_role(Role::Dns)).await?;
        }
        let mut lines = Vec::new();
        for server in view.with_role(Role::Dns) {
            lines.push(
                logs.find(&server.name, since, &RELOADED)?
                    .with_context(|| format!("{} has logged no reload", server.name))?,
            );
        }
        ensure!(!lines.is_empty(), "no CoreDNS is running");
        Ok((lines.iter().all(|line| line.contains("complete")), lines.join("; ")))
    })
    .await
}

pub(super) async fn restart(lab: &Lab) -> Result<(bool, String)> {
    let since = lab.recorder.now();
    let (old, serving) = match &lab.inner {
        Inner::Containers(containers) => {
            containers.service(DNS)?.restart().await.map(|()| (Vec::new(), PodState::Running))?
        }
        Inner::Kind(kubernetes) => {
            let old = lab.view.with_role(Role::Dns).into_iter().map(|server| server.name).collect();
            kubernetes.cluster.objects.restart_dns().await.map(|()| (old, PodState::Ready))?
        }
    };
    wait::until("CoreDNS to restart", LIMIT, || async {
        let mut pods = lab.view.pods();
        pods.retain(|pod| pod.role == Role::Dns);
        ensure!(
            !pods.is_empty() && pods.iter().all(|pod| !old.contains(&pod.name)),
            "the old pods are not yet replaced"
        );
        if let Some(pod) = pods.iter().find(|pod| pod.state.has_exited()) {
            return Ok((false, format!("{} exited on the new Corefile", pod.name)));
        }
        // A Corefile without the `ready` plugin never makes its pod ready.
        let wants_ready = has_plugin(&lab.corefile().await?, "ready");
        for pod in &pods {
            ensure!(lab.logs.find(&pod.name, since, &DNS_STARTED)?.is_some(), "{} has not started", pod.name);
            ensure!(pod.state == serving || !wants_ready, "{} is {}", pod.name, pod.state);
        }
        Ok((true, "CoreDNS started on the new Corefile".to_owned()))
    })
    .await
}

impl Faults {
    pub async fn corefile(&mut self, lab: &Lab, change: &CorefileChange) -> Result<()> {
        let (text, with) = lab.fill((change.text.clone(), change.with.clone()), None).await?;
        self.change_corefile(lab, "corefile", &CorefileChange { text, with, ..change.clone() }, None).await
    }

    /// Adds the `blocks` of a `dns-fault` to the Corefile, and keeps them up to date.
    pub(super) async fn add_templates(&mut self, lab: &Lab, blocks: String, fault: TemplateFault) -> Result<()> {
        let number = self.next_fault();
        let same = CorefileChange { text: Some(lab.corefile().await?), ..CorefileChange::default() };
        let outcome = self.change_corefile(lab, "dns-fault", &same, Some(blocks)).await;
        match self.open.last_mut().filter(|open| open.number == number) {
            Some(OpenFault { undo: super::Undo::Corefile(undo), .. }) => {
                undo.dns_fault = Some(Followed::start(lab, number, Arc::new(tokio::sync::Mutex::new(fault))));
            }
            _ => self.templates.lock().await.remove(number),
        }
        outcome
    }

    /// `blocks` are those that this fault adds to every server.
    async fn change_corefile(
        &mut self,
        lab: &Lab,
        kind: &str,
        change: &CorefileChange,
        blocks: Option<String>,
    ) -> Result<()> {
        let shared = self.templates.clone();
        let mut templates = shared.lock().await;
        if let Some(blocks) = blocks {
            templates.set(self.next_fault(), blocks);
        }
        let before = lab.corefile().await?;
        let text = match (&change.text, change.remove.as_ref().or(change.replace.as_ref())) {
            (Some(text), _) => text.clone(),
            (None, Some(old)) if before.contains(old) => {
                before.replace(old, change.with.as_deref().unwrap_or_default())
            }
            (None, old) => {
                bail!(
                    "the Corefile, which is among the evidence, does not contain {:?}",
                    old.map_or("", String::as_str)
                )
            }
        };
        // A new Corefile does not end a `dns-fault`.
        let text = templates.add_to(&text)?;
        if change.then == Activation::Reload {
            ensure!(has_plugin(&before, "reload"), "the current Corefile has no `reload`; use `then: restart`");
            ensure!(text != before, "the Corefile is already this one, so there is nothing to reload");
        }
        if let Inner::Kind(kubernetes) = &lab.inner {
            kubernetes
                .cluster
                .objects
                .record_undo(existing::Undo::Corefile { text: before.clone(), written: vec![text.clone()] })
                .await?;
        }
        let since = store(lab, &text).await?;
        let undo = Undo { text: before, by: Activation::Restart, templates: shared.clone(), dns_fault: None };
        self.applied(lab, kind, &[], super::Undo::Corefile(undo));
        let outcome = activate(lab, &text, change.then, since).await;
        if change.then == Activation::Restart && matches!(lab.inner, Inner::Containers(_)) {
            self.started_by_step(lab, DNS);
        }
        if let (Ok((true, _)), Some(OpenFault { undo: super::Undo::Corefile(undo), .. })) =
            (&outcome, self.open.last_mut())
            && has_plugin(&text, "reload")
            && undo.text != text
        {
            undo.by = Activation::Reload;
        }
        // What follows is timed from when the change took effect.
        self.moment = lab.recorder.now();
        // A rejected reload leaves the old Corefile at work, so whatever follows would test nothing.
        let proof = outcome.and_then(|(loaded, evidence)| match (loaded, change.rejected) {
            (false, false) if change.then == Activation::Reload => {
                bail!("CoreDNS kept its old Corefile; add `rejected: true` if that is the point: {evidence}")
            }
            (true, true) => bail!("CoreDNS loaded the Corefile that it was to reject"),
            _ => Ok(evidence),
        });
        self.proved(lab, proof)
    }
}
