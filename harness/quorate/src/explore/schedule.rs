//! Drawing one schedule: a moment, a fault or two aimed into it, the healing, and what is then owed.
//!
//! A step that needs a leader, or a cluster that is whole, is drawn only where the steps before it leave one.

use super::ground::{Ground, pair};
use super::vocabulary::{CALM, FAULTS, Fault, Harm, MOMENTS, Moment, PROMISES};
use quorate_report::Coverage;
use quorate_spec::LabKind;
use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;

/// Shorter than an election, than a lease, and than the time in which service is owed; and longer than each.
const HOLDS_MS: [u64; 4] = [300, 2000, 5000, 12_000];

/// The promise that a watch reports its progress truly. Watches try it by asking.
pub(super) const PROGRESS: &str = "progress";

#[derive(Clone)]
enum Covers {
    Fault(String),
    Pair(String),
    Moment(String),
}

/// A choice, alone or together with others. A schedule with traits that are new is preferred.
pub(super) struct Trait {
    pub name: String,
    pub weight: f64,
    /// How many of the steps come before it.
    after: usize,
}

/// The weights of traits: each fault, moment and promise is tried before they are combined.
const WHOLE: f64 = 8.0;
/// A fault puts more at stake when it takes the majority.
const WIDE: f64 = 4.0;
const DETAIL: f64 = 1.0;

#[derive(Default)]
pub(crate) struct Schedule {
    /// Lines of YAML.
    set_up: Vec<String>,
    before: Vec<String>,
    steps: Vec<String>,
    /// Each with how many of `steps` it takes.
    covers: Vec<(usize, Covers)>,
    pub(super) traits: Vec<Trait>,
    /// Each with its place in `steps`.
    promises: Vec<(&'static str, Range<usize>)>,
    /// About how long it runs if it passes.
    pub seconds: u64,
    /// How many of those it holds its faults for.
    pub(super) held: u64,
}

/// What the steps so far have done.
#[derive(Default)]
struct Cluster {
    /// Each selector that harm was aimed by.
    harmed: Vec<&'static str>,
    /// Whether `last` names members whose processes are there.
    has_last: bool,
    disturbed: bool,
    /// Whether it has no leader once any member is harmed.
    needs_all: bool,
}

impl Cluster {
    fn aims(&self, fault: &Fault) -> Vec<&'static str> {
        let aim = |aim: &&'static str| match (*aim, &self.harmed[..]) {
            ("last", _) => self.has_last.then_some("last"),
            (aim, []) => Some(aim),
            (_, harmed) if harmed.contains(&"all") => None,
            ("leader", ["follower"]) if !self.needs_all => Some("leader"),
            ("follower", [_]) => Some("survivor"),
            _ => None,
        };
        fault.aims.iter().filter_map(aim).collect()
    }

    fn suffer(&mut self, aim: &'static str, harm: Harm) {
        self.harmed.extend((harm != Harm::None && aim != "last").then_some(aim));
        self.has_last = harm == Harm::Ailing;
    }
}

struct Drawing<'a> {
    ground: &'a Ground,
    broken: &'a [&'a str],
    random: &'a mut ChaCha8Rng,
    schedule: Schedule,
    cluster: Cluster,
    tls: bool,
    members: usize,
}

impl Schedule {
    /// The promises that are known to be `broken` are left out.
    pub fn draw(ground: &Ground, broken: &[&str], random: &mut ChaCha8Rng) -> Self {
        let tls = ground.has(&["tls"]) && random.random_bool(0.5);
        let members = if ground.lab == LabKind::Containers && random.random_bool(0.15) { 5 } else { 3 };
        let mut drawing =
            Drawing { ground, broken, random, schedule: Self::default(), cluster: Cluster::default(), tls, members };
        let (moment, faults) = drawing.episode();
        drawing.promises();
        drawing.set_up(&moment, &faults);
        drawing.schedule
    }

    pub fn text(&self, name: &str) -> String {
        let (before, steps) = (self.before.iter(), self.steps.iter());
        let list =
            |steps: std::slice::Iter<String>| steps.map(|step| format!("{{{step}}}")).collect::<Vec<_>>().join(", ");
        format!("name: {name}\n{}\nbefore: [{}]\nsteps: [{}]", self.set_up.join("\n"), list(before), list(steps))
    }

    /// The traits that a run has not come to, if it ended in the step after `done` steps.
    pub(super) fn unreached(&self, done: usize) -> impl Iterator<Item = &Trait> {
        self.traits.iter().filter(move |one| one.after > done.saturating_sub(self.before.len()))
    }

    /// The promise that the step after `done` steps is part of.
    pub(super) fn promise_after(&self, done: usize) -> Option<&'static str> {
        let place = done.checked_sub(self.before.len())?;
        self.promises.iter().find(|(_, steps)| steps.contains(&place)).map(|(name, _)| *name)
    }

    /// `done` counts the steps that were carried out, with those of `before`.
    pub fn covered(&self, done: usize) -> Coverage {
        let mut coverage = Coverage::default();
        for (_, covers) in self.covers.iter().filter(|(steps, _)| self.before.len() + steps <= done).cloned() {
            match covers {
                Covers::Fault(name) => coverage.faults.insert(name),
                Covers::Pair(name) => coverage.pairs.insert(name),
                Covers::Moment(name) => coverage.moments.insert(name),
            };
        }
        coverage
    }
}

impl Drawing<'_> {
    fn has(&self, needs: &[&str]) -> bool {
        self.ground.has(needs) && (self.tls || !needs.contains(&"tls"))
    }

    fn add(&mut self, steps: &[&str], aim: &str) {
        let within = if self.ground.lab == LabKind::Containers { "30s" } else { "90s" };
        let values = [
            ("{}", aim),
            ("{members}", &self.members.to_string()),
            ("{next}", &self.ground.next),
            ("{within}", within),
        ];
        let fill =
            |step: &&str| values.iter().fold((*step).to_owned(), |step, (name, value)| step.replace(name, value));
        self.schedule.steps.extend(steps.iter().map(fill));
    }

    fn cover(&mut self, covers: Covers) {
        self.schedule.covers.push((self.schedule.steps.len(), covers));
    }

    /// A trait of the steps that are added next.
    fn mark(&mut self, name: impl Into<String>, weight: f64) {
        self.schedule.traits.push(Trait { name: name.into(), weight, after: self.schedule.steps.len() });
    }

    fn episode(&mut self) -> (Moment, Vec<Fault>) {
        let moments = Vec::from_iter(MOMENTS.iter().filter(|moment| self.has(moment.needs)));
        let moment =
            moments.choose(self.random).filter(|_| self.random.random_bool(0.6)).map_or(CALM, |moment| **moment);
        self.mark(moment.name, WHOLE);
        self.add(moment.opening, "");
        moment.harms.into_iter().for_each(|(aim, harm)| self.cluster.suffer(aim, harm));
        self.cluster.disturbed = moment.in_flux || moment.harms.is_some();
        self.cluster.needs_all = moment.removes && self.members == 3;
        self.schedule.seconds += moment.seconds;

        let mut faults: Vec<Fault> = Vec::new();
        // A change that the target makes can go wrong with no fault at all.
        let least = u8::from(!moment.in_flux);
        for _ in 0..self.random.random_range(least..=2) {
            let Some(fault) = self.fault(&faults) else { break };
            for first in &faults {
                self.mark(pair(first, &fault), DETAIL);
                self.cover(Covers::Pair(pair(first, &fault)));
            }
            self.mark(format!("{} at {}", fault.name, moment.name), DETAIL);
            self.hold(fault.name);
            faults.push(fault);
        }
        self.cover(Covers::Moment(moment.name.to_owned()));
        self.add(&["heal: all", super::RECOVERY], "");
        self.add(moment.closing, "");
        (moment, faults)
    }

    fn fault(&mut self, earlier: &[Fault]) -> Option<Fault> {
        let fits = |fault: &&Fault| {
            self.has(fault.needs)
                && !(fault.first && self.cluster.disturbed)
                && earlier.iter().all(|other| other.name != fault.name)
                && (fault.aims.is_empty() || !self.cluster.aims(fault).is_empty())
        };
        let fault = **Vec::from_iter(FAULTS.iter().filter(fits)).choose(self.random)?;
        let aim = self.cluster.aims(&fault).into_iter().choose(self.random);
        self.mark(fault.name, WHOLE);
        if let Some(aim) = aim {
            self.mark(
                format!("{} of {aim}", fault.name),
                if ["majority", "all"].contains(&aim) { WIDE } else { DETAIL },
            );
        }
        self.add(fault.steps, aim.unwrap_or_default());
        self.cover(Covers::Fault(fault.name.to_owned()));
        self.schedule.seconds += fault.seconds;
        if aim.is_some() || fault.harm != Harm::None {
            self.cluster.suffer(aim.unwrap_or("follower"), fault.harm);
        }
        self.cluster.disturbed = true;
        Some(fault)
    }

    fn hold(&mut self, fault: &str) {
        let hold = HOLDS_MS[self.random.random_range(0..HOLDS_MS.len())];
        self.mark(format!("{fault} for {hold} ms"), DETAIL);
        self.add(&[&format!("wait: {:?}", std::time::Duration::from_millis(hold))], "");
        self.schedule.seconds += hold.div_ceil(1000);
        self.schedule.held += hold.div_ceil(1000);
    }

    /// Only some each time, so that one that is broken does not hide all that would come after it.
    fn promises(&mut self) {
        for promise in PROMISES {
            if self.has(promise.needs) && self.random.random_bool(0.4) && !self.broken.contains(&promise.name) {
                self.schedule.before.extend(promise.before.iter().map(|step| (*step).to_owned()));
                let from = self.schedule.steps.len();
                self.schedule.promises.push((promise.name, from..from + promise.steps.len()));
                self.mark(promise.name, WHOLE);
                self.add(promise.steps, "");
            }
        }
    }

    /// Each style of client is left out of some schedules, for the same reason.
    fn clients(&mut self) -> String {
        let mut clients = vec!["kv: 2"];
        if self.random.random_bool(0.5) {
            clients.push("kubernetes: 2");
            clients.extend([None, Some("replay: 1"), Some("replay: 2")][self.random.random_range(0..3)]);
        }
        clients.extend(self.random.random_bool(0.5).then_some("cilium: 3"));
        clients.extend((clients.len() > 1 && self.random.random_bool(0.5)).then_some("watch-for: 2m"));
        clients.extend((clients.len() > 1 && self.broken.contains(&PROGRESS)).then_some("progress: false"));
        clients.join(", ")
    }

    fn set_up(&mut self, moment: &Moment, faults: &[Fault]) {
        let (ground, upgrades) = (self.ground, moment.needs.contains(&"lifecycle/etcd-upgrade"));
        let mut etcd =
            vec![format!("members: {}", self.members), format!("tls: {}", if self.tls { "mutual" } else { "none" })];
        let version = if upgrades { Some("$(upgrade.from)") } else { ground.version.as_deref() };
        etcd.extend(version.map(|version| format!("version: {version}")));
        let mut lines = vec![format!("lab: {}", ground.lab)];
        if ground.lab == LabKind::Containers {
            let fills = faults.iter().any(|fault| fault.name == "full disk");
            let more = if fills { ", --wal-dir=/lab/wal], disk: 32MiB" } else { "]" };
            etcd.push(format!("flags: [--snapshot-count=100{more}"));
        } else if ground.has(&["lifecycle/scale"]) {
            lines.push("kind: {config: five-workers}".to_owned());
        }
        lines.push(format!("etcd: {{{}}}", etcd.join(", ")));

        // The release that an upgrade starts from is not the one that is searched, so its watches and leases are left alone.
        let clients = if upgrades { "kv: 2".to_owned() } else { self.clients() };
        for name in faults.iter().map(|fault| fault.name).chain([moment.name]) {
            self.schedule.traits.push(Trait { name: format!("{name} under {clients}"), weight: DETAIL, after: 0 });
        }
        lines.push(format!("workload: {{{clients}}}"));
        let unprovoked =
            if faults.is_empty() && ground.lab != LabKind::Containers { ", majority-down: 1s" } else { "" };
        lines.push(format!("budgets: {{owed-outage: 10s{unprovoked}}}"));
        self.schedule.set_up = lines;
        self.schedule.seconds += if ground.lab == LabKind::Containers { 5 } else { 15 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_spec::{Loader, Source};
    use rand::SeedableRng;

    #[test]
    fn nothing_is_aimed_at_the_leader_of_two_voters_once_the_other_is_harmed() {
        let pause = FAULTS.iter().find(|fault| fault.name == "pause").unwrap();
        for (needs_all, aims) in [(false, &["leader", "survivor"][..]), (true, &["survivor"])] {
            assert_eq!(Cluster { harmed: vec!["follower"], needs_all, ..Cluster::default() }.aims(pause), aims);
        }
    }

    #[test]
    fn every_schedule_is_a_short_scenario_and_all_of_them_cover_the_space() {
        for (lab, target) in [("containers", None), ("kind", Some("reference")), ("kind", Some("statefulset"))] {
            let loader = Loader { target: target.map(str::to_owned), ..crate::scenarios::loader() };
            let load = |text: &str| loader.load_text(&Source::command_line(), text).expect(text).remove(0);
            let ground = Ground::of(&load(&format!("{{name: any, lab: {lab}}}")));
            let (mut random, mut covered) = (ChaCha8Rng::seed_from_u64(1), Vec::new());
            for _ in 0..400 {
                let schedule = Schedule::draw(&ground, &[], &mut random);
                let plan = load(&schedule.text("drawn"));
                assert!(plan.skip().is_none() && schedule.seconds < 110, "{}", schedule.text("drawn"));
                assert_eq!(plan.ineffective, [], "{}", schedule.text("drawn"));
                assert_eq!(schedule.covered(0), Coverage::default());
                covered.push(schedule.covered(usize::MAX));
            }
            let all = covered.into_iter().reduce(Coverage::union).unwrap();
            let space = ground.space();
            assert_eq!((&all.faults, &all.moments), (&space.faults, &space.moments));
            assert!(all.pairs.is_subset(&space.pairs));
        }
    }
}
