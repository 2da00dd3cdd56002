//! Follows the start scripts of some members, for the length of one wait.

use super::Cluster;
use super::readiness::{CannotTell, MIN_UPTIME, MayNeverStop, start_limit};
use anyhow::{Context, Result};
use futures::future::join_all;
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Member, StartScript, wait};
use std::cell::RefCell;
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
    /// When each member's script was last seen at work.
    seen_at_work: RefCell<BTreeMap<String, Micros>>,
}

impl<'a> StartScripts<'a> {
    pub fn new(cluster: &'a Cluster<'a>) -> Self {
        Self {
            cluster,
            lasting_after: start_limit(cluster),
            seen: RefCell::default(),
            seen_at_work: RefCell::default(),
        }
    }

    /// Fails while the start script of one of these members may still stop its etcd.
    pub async fn ensure_finished(&self, names: &[String]) -> Result<()> {
        self.look(names).await?;
        names.iter().find_map(|name| self.doubt(name)).map_or(Ok(()), |doubt| Err(MayNeverStop(doubt).into()))
    }

    /// Looks at the processes of these members.
    pub async fn look(&self, names: &[String]) -> Result<()> {
        // Each look may be an entry in the audit log of a user's cluster.
        let next_look = self.seen_at_work.borrow().values().max().map_or(0, |at| at + LOOK_EVERY);
        tokio::time::sleep(Duration::from_micros(next_look.saturating_sub(self.cluster.recorder.now()))).await;
        let mut members = self.cluster.members();
        members.retain(|member| names.contains(&member.name) && self.uptime(&member.name) < self.lasting_after);
        let looks = join_all(members.iter().map(|member| self.look_at(member))).await;
        looks.into_iter().collect::<Result<()>>().context(CannotTell)
    }

    /// Returns why the member's etcd may not be its lasting one, by the looks so far.
    pub fn doubt(&self, name: &str) -> Option<String> {
        let uptime = self.uptime(name);
        if uptime >= self.lasting_after {
            return None;
        }
        let seen = self.seen.borrow();
        let Some(script) = seen.get(name) else { return Some(format!("the processes of {name} are not known")) };
        // The script's last act may have been to stop etcd, which the polls must have time to notice.
        let now = self.cluster.recorder.now();
        let was_just_at_work = self.seen_at_work.borrow().get(name).is_some_and(|at| now < at + MIN_UPTIME);
        let is_new = *script != StartScript::None && uptime < Duration::from_micros(MIN_UPTIME);
        let just_finished = || format!("the start script of {name} has only just finished");
        doubt_about(name, script).or_else(|| (was_just_at_work || is_new).then(just_finished))
    }

    /// Notes that these members count as up from now on.
    pub fn count_as_up(&self, names: &[String]) {
        let cluster = self.cluster;
        for name in names {
            cluster.counted_as_up.lock().extend(cluster.monitor.up_since(name).map(|since| (name.clone(), since)));
            let seen = self.seen.borrow();
            let Some(script) = seen.get(name).filter(|script| **script != StartScript::None) else { continue };
            if let Some(doubt) = doubt_about(name, script) {
                let how = format!("{name} counted as up after serving for {:?}, although {doubt}", self.lasting_after);
                cluster.recorder.record(Event::Caveat { how });
            }
            cluster.temporary_etcds.watch(cluster, name);
        }
    }

    fn uptime(&self, name: &str) -> Duration {
        let now = self.cluster.recorder.now();
        Duration::from_micros(now.saturating_sub(self.cluster.monitor.up_since(name).unwrap_or(now)))
    }

    async fn look_at(&self, member: &Member) -> Result<()> {
        let name = &member.name;
        if self.seen.borrow().get(name) == Some(&StartScript::Hidden) {
            return Ok(());
        }
        let look = self.cluster.lab.backend().require_pods()?.start_script(member);
        let script = tokio::time::timeout(wait::scaled(LOOK_LIMIT), look).await.context("no answer").flatten();
        let script = script.inspect_err(|_| _ = self.seen.borrow_mut().remove(name));
        let script = script.with_context(|| format!("cannot list the processes of {name}"))?;
        if let StartScript::AtWork(_) = script {
            self.seen_at_work.borrow_mut().insert(name.clone(), self.cluster.recorder.now());
        }
        self.seen.borrow_mut().insert(name.clone(), script);
        Ok(())
    }
}

fn doubt_about(name: &str, script: &StartScript) -> Option<String> {
    match script {
        StartScript::None | StartScript::Finished => None,
        StartScript::AtWork(program) => Some(format!("the container of {name} runs {program}")),
        StartScript::Hidden => Some(format!("the `command` of {name} is not etcd, and its image has no shell")),
    }
}
