//! Follows the start scripts of some members, for the length of one wait.

use super::Cluster;
use super::readiness::{CannotTell, MIN_UPTIME, MayNeverStop};
use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Member, StartScript, wait};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

/// How long it may take to list a member's processes, which may have to open a shell on its node.
const LOOK_LIMIT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Micros = 1_000_000;

pub(super) struct StartScripts<'a> {
    cluster: &'a Cluster<'a>,
    /// An etcd that has served for this long is the lasting one, whatever runs beside it.
    lasting_after: Duration,
    /// What the latest look showed, by member name.
    seen: RefCell<BTreeMap<String, StartScript>>,
    /// When a script was last seen at work.
    seen_at_work: Cell<Option<Micros>>,
}

impl<'a> StartScripts<'a> {
    pub fn new(cluster: &'a Cluster<'a>, lasting_after: Duration) -> Self {
        Self { cluster, lasting_after, seen: RefCell::default(), seen_at_work: Cell::default() }
    }

    /// Fails while the start script of one of these members may still stop its etcd.
    pub async fn ensure_finished(&self, names: &[String]) -> Result<()> {
        let recorder = &self.cluster.recorder;
        // Each look may be an entry in the audit log of a user's cluster.
        if let Some(at) = self.seen_at_work.get() {
            tokio::time::sleep(Duration::from_micros((at + LOOK_EVERY).saturating_sub(recorder.now()))).await;
        }
        let mut members = self.cluster.members();
        members.retain(|member| names.contains(&member.name) && self.uptime(&member.name) < self.lasting_after);
        let doubts = try_join_all(members.iter().map(|member| self.look_at(member))).await.context(CannotTell)?;
        if let Some(doubt) = doubts.into_iter().flatten().next() {
            self.seen_at_work.set(Some(recorder.now()));
            bail!(MayNeverStop(doubt));
        }
        // The script's last act may have been to stop etcd, which the polls must have time to notice.
        let is_recent = self.seen_at_work.get().is_some_and(|at| recorder.now() < at + MIN_UPTIME);
        ensure!(members.is_empty() || !is_recent, MayNeverStop("a start script has only just finished".to_owned()));
        Ok(())
    }

    /// Returns those of the members that may have a start script.
    pub async fn of(&self, names: &[String]) -> Vec<String> {
        // A member that could not be looked at stays in the list, and the wait looks again.
        let _ = self.ensure_finished(names).await;
        let seen = self.seen.borrow();
        names.iter().filter(|name| seen.get(*name) != Some(&StartScript::None)).cloned().collect()
    }

    /// Notes that the members count as up from now on.
    pub fn count_as_up(self) {
        for (name, script) in self.seen.into_inner() {
            if let Some(doubt) = doubt_about(&name, &script) {
                let how = format!("{name} counted as up after serving for {:?}, although {doubt}", self.lasting_after);
                self.cluster.recorder.record(Event::Caveat { how });
            }
            if script != StartScript::None {
                self.cluster.temporary_etcds.watch(self.cluster, &name);
            }
        }
    }

    fn uptime(&self, name: &str) -> Duration {
        let now = self.cluster.recorder.now();
        Duration::from_micros(now.saturating_sub(self.cluster.monitor.up_since(name).unwrap_or(now)))
    }

    /// Returns why the member may still be starting.
    async fn look_at(&self, member: &Member) -> Result<Option<String>> {
        let name = &member.name;
        if self.seen.borrow().get(name) != Some(&StartScript::Hidden) {
            let look = self.cluster.lab.backend().require_pods()?.start_script(member);
            let script = tokio::time::timeout(wait::scaled(LOOK_LIMIT), look).await.context("no answer").flatten();
            let script = script.with_context(|| format!("cannot list the processes of {name}"))?;
            self.seen.borrow_mut().insert(name.clone(), script);
        }
        Ok(doubt_about(name, &self.seen.borrow()[name]))
    }
}

fn doubt_about(name: &str, script: &StartScript) -> Option<String> {
    match script {
        StartScript::None | StartScript::Finished => None,
        StartScript::AtWork(program) => Some(format!("the container of {name} runs {program}")),
        StartScript::Hidden => Some(format!("the `command` of {name} is not etcd, and its image has no shell")),
    }
}
