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

/// Shorter than an election, than a lease, and than the time in which service is owed; and longer than each.
const HOLDS_MS: [u64; 4] = [300, 2000, 5000, 12_000];

#[derive(Clone)]
enum Covers {
    Fault(String),
    Pair(String),
    Moment(String),
}

#[derive(Default)]
pub(crate) struct Schedule {
    /// Lines of YAML.
    set_up: Vec<String>,
    before: Vec<String>,
    steps: Vec<String>,
    /// Each with how many of `steps` it takes.
    covers: Vec<(usize, Covers)>,
    /// Its choices, alone and together. One with traits that are new is preferred.
    pub traits: Vec<String>,
    /// About how long it runs if it passes.
    pub seconds: u64,
}

/// What the steps so far have done.
#[derive(Default)]
struct Cluster {
    /// Each selector that harm was aimed by.
    harmed: Vec<&'static str>,
    /// Whether `last` names members whose processes are there.
    has_last: bool,
    disturbed: bool,
}

impl Cluster {
    fn aims(&self, fault: &Fault) -> Vec<&'static str> {
        let aim = |aim: &&'static str| match (*aim, &self.harmed[..]) {
            ("last", _) => self.has_last.then_some("last"),
            (aim, []) => Some(aim),
            (_, harmed) if harmed.contains(&"all") => None,
            ("leader", ["follower"]) => Some("leader"),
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
    random: &'a mut ChaCha8Rng,
    schedule: Schedule,
    cluster: Cluster,
    tls: bool,
    members: usize,
}

impl Schedule {
    pub fn draw(ground: &Ground, random: &mut ChaCha8Rng) -> Self {
        let tls = ground.has(&["tls"]) && random.random_bool(0.5);
        let members = if ground.lab == LabKind::Containers && random.random_bool(0.15) { 5 } else { 3 };
        let mut drawing =
            Drawing { ground, random, schedule: Self::default(), cluster: Cluster::default(), tls, members };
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
        let (Covers::Fault(name) | Covers::Pair(name) | Covers::Moment(name)) = &covers;
        self.schedule.traits.push(name.clone());
        self.schedule.covers.push((self.schedule.steps.len(), covers));
    }

    fn episode(&mut self) -> (Moment, Vec<Fault>) {
        let moments = Vec::from_iter(MOMENTS.iter().filter(|moment| self.has(moment.needs)));
        let moment =
            moments.choose(self.random).filter(|_| self.random.random_bool(0.6)).map_or(CALM, |moment| **moment);
        self.add(moment.opening, "");
        moment.harms.into_iter().for_each(|(aim, harm)| self.cluster.suffer(aim, harm));
        self.cluster.disturbed = moment.in_flux || moment.harms.is_some();
        self.schedule.seconds += moment.seconds;

        let mut faults: Vec<Fault> = Vec::new();
        // A change that the target makes can go wrong with no fault at all.
        let least = u8::from(!moment.in_flux);
        for _ in 0..self.random.random_range(least..=2) {
            let Some(fault) = self.fault(&faults) else { break };
            faults.iter().for_each(|first| self.cover(Covers::Pair(pair(first, &fault))));
            self.schedule.traits.push(format!("{} at {}", fault.name, moment.name));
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
        self.add(fault.steps, aim.unwrap_or_default());
        self.cover(Covers::Fault(fault.name.to_owned()));
        self.schedule.traits.extend(aim.map(|aim| format!("{} of {aim}", fault.name)));
        self.schedule.seconds += fault.seconds;
        if aim.is_some() || fault.harm != Harm::None {
            self.cluster.suffer(aim.unwrap_or("follower"), fault.harm);
        }
        self.cluster.disturbed = true;
        Some(fault)
    }

    fn hold(&mut self, fault: &str) {
        let hold = HOLDS_MS[self.random.random_range(0..HOLDS_MS.len())];
        self.add(&[&format!("wait: {:?}", std::time::Duration::from_millis(hold))], "");
        self.schedule.traits.push(format!("{fault} for {hold} ms"));
        self.schedule.seconds += hold.div_ceil(1000);
    }

    /// Only some each time, so that one that is broken does not hide all that would come after it.
    fn promises(&mut self) {
        for promise in PROMISES {
            if self.has(promise.needs) && self.random.random_bool(0.4) {
                self.schedule.before.extend(promise.before.iter().map(|step| (*step).to_owned()));
                self.add(promise.steps, "");
                self.schedule.traits.push(promise.name.to_owned());
            }
        }
    }

    /// Each style of client is left out of some schedules, for the same reason.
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
        let mut clients = vec!["kv: 2"];
        for style in ["kubernetes: 2", "cilium: 3", "replay: 1"] {
            if !upgrades && self.random.random_bool(0.5) && (style != "replay: 1" || clients.contains(&"kubernetes: 2"))
            {
                clients.push(style);
                self.schedule.traits.extend(faults.iter().map(|fault| format!("{} under {style}", fault.name)));
            }
        }
        lines.push(format!("workload: {{{}}}", clients.join(", ")));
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
    fn every_schedule_is_a_short_scenario_and_all_of_them_cover_the_space() {
        for (lab, target) in [("containers", None), ("kind", Some("reference")), ("kind", Some("statefulset"))] {
            let loader = Loader { target: target.map(str::to_owned), ..crate::bundle::loader() };
            let load = |text: &str| loader.load_text(&Source::command_line(), text).expect(text).remove(0);
            let ground = Ground::of(&load(&format!("{{name: any, lab: {lab}}}")));
            let (mut random, mut covered) = (ChaCha8Rng::seed_from_u64(1), Vec::new());
            for _ in 0..400 {
                let schedule = Schedule::draw(&ground, &mut random);
                let plan = load(&schedule.text("drawn"));
                assert!(plan.skip().is_none() && schedule.seconds < 110, "{}", schedule.text("drawn"));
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
