//! Keeps a `dns-fault` on its members when they get new names or addresses, and on every pod of CoreDNS.

use super::corefile::await_reload;
use super::dns::{Subject, questions_to, template};
use super::filter::{CurrentRules, Filters, Rules};
use super::follow::{Context, Reapply};
use super::locate::Locator;
use super::templates::SharedTemplates;
use crate::existing;
use anyhow::{Result, bail, ensure};
use quorate_judge::history::{Event, Role};
use quorate_spec::DnsFault;
use tokio::task::JoinSet;

/// What a fault is about, and who is asked about it.
pub(super) struct Scope {
    fault: DnsFault,
    /// As they were when the fault began, each with the pods that its member has had since.
    subjects: Vec<(Subject, Locator)>,
    servers: Locator,
}

impl Scope {
    pub fn new(fault: &DnsFault, subjects: &[Subject]) -> Self {
        let subjects = subjects.iter().map(|subject| (subject.clone(), Locator::default())).collect();
        Self { fault: fault.clone(), subjects, servers: Locator::default() }
    }

    async fn current_subjects(&mut self, context: &Context) -> Result<Vec<Subject>> {
        let mut current = Vec::new();
        for (subject, locator) in &mut self.subjects {
            let Some(member) = &subject.member else {
                current.push(subject.clone());
                continue;
            };
            let reported = context.view.pods_of(std::slice::from_ref(member));
            let pods = locator.locate(context, reported).await?;
            if !Subject::is_named_by_address(&self.fault) {
                // A name stays the member's while its pod is away.
                current.push(subject.clone());
            }
            for pod in pods {
                // A pod that has no address has no reverse name.
                if let Ok(name) = Subject::name_of(&pod.member, &self.fault) {
                    current.push(Subject { name: Some(name), ..subject.clone() });
                }
            }
        }
        current.dedup();
        Ok(current)
    }

    /// The rules that drop the questions about `subjects`.
    async fn silence(&mut self, context: &Context, subjects: &[Subject]) -> Result<Vec<Rules>> {
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let servers = self.servers.locate(context, context.view.with_role(Role::Dns)).await?;
        questions_to(servers, subjects, &self.fault)
    }
}

impl CurrentRules for Scope {
    async fn current(&mut self, context: &Context) -> Result<Vec<Rules>> {
        let subjects = self.current_subjects(context).await?;
        self.silence(context, &subjects).await
    }
}

/// A fault that CoreDNS's `template` plugin carries out. CoreDNS takes seconds to load a changed Corefile, and until
/// then the questions about a new name are dropped, so that none gets a true answer.
pub(super) struct TemplateFault {
    number: u32,
    scope: Scope,
    templates: SharedTemplates,
    /// The subjects in the Corefile that CoreDNS runs.
    loaded: Vec<Subject>,
    /// At most one reload, which returns the subjects that it has loaded.
    reloading: JoinSet<Result<Vec<Subject>>>,
    /// Why a reload failed.
    failure: Option<String>,
    filters: Filters,
}

impl TemplateFault {
    pub fn new(number: u32, fault: &DnsFault, subjects: &[Subject], templates: SharedTemplates) -> Self {
        Self {
            number,
            scope: Scope::new(fault, subjects),
            templates,
            loaded: subjects.to_vec(),
            reloading: JoinSet::new(),
            failure: None,
            filters: Filters::default(),
        }
    }

    /// Undoes all but the change to the Corefile. A reload is awaited, as its log line would pass for the next one's.
    pub async fn end(&mut self, lab: &crate::lab::Lab) -> Result<()> {
        self.reloading.join_next().await;
        self.templates.lock().await.remove(self.number);
        self.filters.remove(lab).await
    }
}

impl Reapply for TemplateFault {
    async fn reapply(&mut self, context: &Context) -> Result<()> {
        match self.reloading.try_join_next().transpose()? {
            Some(Ok(loaded)) => self.loaded = loaded,
            Some(Err(error)) => self.failure = Some(format!("{error:#}")),
            None => {}
        }
        if let Some(failure) = &self.failure {
            bail!("{failure}");
        }
        let subjects = self.scope.current_subjects(context).await?;
        let not_loaded: Vec<Subject> = subjects.iter().filter(|one| !self.loaded.contains(one)).cloned().collect();
        let silence = self.scope.silence(context, &not_loaded).await?;
        self.filters.set(&silence).await?;
        if subjects != self.loaded && self.reloading.is_empty() {
            let blocks: String = subjects.iter().map(|subject| template(subject, &self.scope.fault)).collect();
            let reload = load(context.clone(), self.templates.clone(), self.number, blocks);
            self.reloading.spawn(async move { reload.await.map(|()| subjects) });
        }
        Ok(())
    }
}

/// Replaces a fault's blocks in the Corefile, and waits until CoreDNS runs them.
async fn load(context: Context, templates: SharedTemplates, fault: u32, blocks: String) -> Result<()> {
    let objects = &context.cluster.objects;
    let mut templates = templates.lock().await;
    templates.set(fault, blocks);
    let before = objects.corefile().await?;
    let text = templates.add_to(&before)?;
    objects.record_undo(existing::Undo::Corefile { text: before, written: vec![text.clone()] }).await?;
    let since = context.recorder.now();
    objects.store_corefile(&text).await?;
    // A CoreDNS that is stopped reads the Corefile when it starts.
    if !context.view.with_role(Role::Dns).is_empty() {
        let (loaded, evidence) = await_reload(&context.view, &context.logs, Some(objects), since).await?;
        ensure!(loaded, "CoreDNS kept its old Corefile: {evidence}");
        context.recorder.record(Event::Corefile { text, loaded });
    }
    context.record_applied("the Corefile has the members' present names and addresses".to_owned());
    Ok(())
}
