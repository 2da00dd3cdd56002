//! Generates one random schedule.
//!
//! The order in which random numbers are drawn decides which schedule a seed gives, so keep that order.

use super::faults::{EXPECT_RECOVERY, FAULTS, Fault, pair_name};
use super::moments::{CALM, MOMENTS, Moment, SCALING_BY_TARGET, UPGRADE_BY_TARGET};
use super::promises::{PROGRESS, PROMISES, REVISIONS_IN_TXN, WATCH_AHEAD};
use super::schedule::{CoverageItem, Feature, Schedule};
use super::search_space::{Need, SearchSpace};
use super::targeting::{Harm, Targeting};
use quorate_spec::Capability;
use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand_chacha::ChaCha8Rng;
use std::time::Duration;

/// The times for which a fault may stay unhealed. For each of the election timeout, a lease's TTL and the outage
/// budget, some of these times are shorter and some are longer.
const HOLDS_MS: [u64; 4] = [300, 2000, 5000, 12_000];

/// The numbers of members to draw from, in a lab without a target.
const SIZES: [usize; 7] = [1, 3, 3, 3, 3, 3, 5];

/// For each of etcd's settings, the flags to draw from. An empty text leaves etcd's default.
const SETTINGS: &[(&[Need], &[&str])] = &[
    (&[], &["--snapshot-count=10", "--snapshot-count=100", "--snapshot-count=200"]),
    (&[], &["", "", "--heartbeat-interval=50, --election-timeout=500", "--election-timeout=2000"]),
    (&[Need::ExperimentalFlags], &["", "--experimental-compaction-batch-limit=10"]),
    (&[Need::ExperimentalFlags], &["", "--experimental-watch-progress-notify-interval=100ms"]),
    (&[Need::GraduatedFlags], &["", "--compaction-batch-limit=10"]),
    (&[Need::GraduatedFlags], &["", "--watch-progress-notify-interval=100ms"]),
    (&[Need::GraduatedFlags], &["", "--snapshot-catchup-entries=10"]),
];

/// The weight that the search gives to a fault, a moment or a promise. It is the highest weight, so that each of them
/// is tried before their combinations are.
const MAIN_WEIGHT: f64 = 8.0;
/// The weight of the cluster's size, and of injecting a fault into a majority, where more can go wrong.
const MEDIUM_WEIGHT: f64 = 4.0;
const DETAIL_WEIGHT: f64 = 1.0;

/// Returns a random schedule that has none of the `avoided` promises and moments.
pub(super) fn generate(space: &SearchSpace, avoided: &[&str], random: &mut ChaCha8Rng) -> Schedule {
    let tls = space.has(Need::Tls) && random.random_bool(0.5);
    let has_target = space.lab.can(Capability::Target);
    let members = if has_target { 3 } else { SIZES[random.random_range(0..SIZES.len())] };
    let mut generator = Generator { space, avoided, random, schedule: Schedule::default(), tls, has_target, members };
    let moment = generator.start_moment();
    let faults = generator.add_faults(&moment);
    generator.add_recovery(&moment);
    generator.add_promises();
    generator.add_set_up(&moment, &faults);
    generator.schedule
}

struct Generator<'a> {
    space: &'a SearchSpace,
    avoided: &'a [&'a str],
    random: &'a mut ChaCha8Rng,
    schedule: Schedule,
    tls: bool,
    /// True if a target runs etcd. A target takes longer to start the members than Quorate does.
    has_target: bool,
    members: usize,
}

impl Generator<'_> {
    fn can_use(&self, needs: &[Need]) -> bool {
        self.space.has_all(needs)
            && (self.tls || !needs.contains(&Need::Tls))
            && (self.members > 1 || !needs.contains(&Need::Peers))
    }

    fn add_steps(&mut self, steps: &[&str]) {
        let within = if self.has_target { "90s" } else { "30s" };
        for step in steps {
            let step = step
                .replace("{members}", &self.members.to_string())
                .replace("{other}", self.space.other_version.unwrap_or_default())
                .replace("{scheme}", if self.tls { "https" } else { "http" })
                .replace("{within}", within);
            self.schedule.steps.push(step);
        }
    }

    /// Records that the steps added so far cover the item.
    fn add_coverage(&mut self, item: CoverageItem) {
        self.schedule.coverage.push((item, self.schedule.steps.len()));
    }

    /// Records a feature of the steps that are added next.
    fn add_feature(&mut self, name: impl Into<String>, weight: f64) {
        self.schedule.features.push(Feature { name: name.into(), weight, first_step: self.schedule.steps.len() });
    }

    fn start_moment(&mut self) -> Moment {
        let fits = |moment: &&Moment| {
            self.can_use(moment.needs) && moment.sizes.contains(&self.members) && !self.avoided.contains(&moment.name)
        };
        let moments = Vec::from_iter(MOMENTS.iter().filter(fits));
        let drawn = moments.choose(self.random).map_or(CALM, |moment| **moment);
        let moment = if self.random.random_bool(0.6) { drawn } else { CALM };
        self.add_feature(moment.name, MAIN_WEIGHT);
        self.add_feature(format!("{} members", self.members), MEDIUM_WEIGHT);
        self.add_steps(moment.start);
        self.schedule.moment = Some((moment.name, moment.start.len()));
        self.schedule.seconds += moment.seconds;
        moment
    }

    fn add_faults(&mut self, moment: &Moment) -> Vec<Fault> {
        let mut targeting = Targeting::new(self.members - usize::from(moment.removes_voter));
        if let Some((selector, harm)) = moment.harms {
            targeting.record(selector, harm);
        }
        // A change of members can go wrong without any fault.
        let fewest: u8 = if moment.changes_members { 0 } else { 1 };
        let mut faults: Vec<Fault> = Vec::new();
        for _ in 0..self.random.random_range(fewest..=2) {
            let Some(fault) = self.choose_fault(moment, &faults, &targeting) else { break };
            self.inject(&fault, &mut targeting);
            for earlier in &faults {
                self.add_feature(pair_name(earlier, &fault), DETAIL_WEIGHT);
                self.add_coverage(CoverageItem::Pair(pair_name(earlier, &fault)));
            }
            self.add_feature(format!("{} at {}", fault.name, moment.name), DETAIL_WEIGHT);
            self.hold(&fault);
            faults.push(fault);
        }
        faults
    }

    fn choose_fault(&mut self, moment: &Moment, earlier: &[Fault], targeting: &Targeting) -> Option<Fault> {
        let is_healthy = !moment.changes_members && moment.harms.is_none() && earlier.is_empty();
        let fits = |fault: &&Fault| {
            self.can_use(fault.needs)
                && (is_healthy || !fault.needs_healthy_cluster)
                && earlier.iter().all(|other| other.name != fault.name)
                // A full disk has its log elsewhere, where a power cut would lose nothing.
                && !(fault.name == "power-cut" && earlier.iter().any(Fault::has_own_disk))
                && (fault.selectors.is_empty() || !targeting.usable_selectors(fault).is_empty())
        };
        let candidates = Vec::from_iter(FAULTS.iter().filter(fits));
        candidates.choose(self.random).map(|fault| **fault)
    }

    fn inject(&mut self, fault: &Fault, targeting: &mut Targeting) {
        let selector = targeting.usable_selectors(fault).into_iter().choose(self.random);
        self.add_feature(fault.name, MAIN_WEIGHT);
        if let Some(selector) = selector {
            let weight = if ["majority", "all"].contains(&selector) { MEDIUM_WEIGHT } else { DETAIL_WEIGHT };
            self.add_feature(format!("{} of {selector}", fault.name), weight);
        }
        for step in fault.steps {
            self.add_steps(&[&step.replace("{}", selector.unwrap_or_default())]);
        }
        self.add_coverage(CoverageItem::Fault(fault.name.to_owned()));
        self.schedule.seconds += fault.seconds;
        if fault.removes_voter {
            *targeting = Targeting::new(self.members - 1);
        } else if selector.is_some() || fault.harm != Harm::None {
            // A harmful fault with no selector, such as `roll-nodes`, counts as harming one follower.
            targeting.record(selector.unwrap_or("follower"), fault.harm);
        }
    }

    fn hold(&mut self, fault: &Fault) {
        let millis = HOLDS_MS[self.random.random_range(0..HOLDS_MS.len())];
        self.add_feature(format!("{} for {millis} ms", fault.name), DETAIL_WEIGHT);
        self.add_steps(&[&format!("wait: {:?}", Duration::from_millis(millis))]);
        self.schedule.seconds += millis.div_ceil(1000);
        self.schedule.hold_seconds += millis.div_ceil(1000);
    }

    fn add_recovery(&mut self, moment: &Moment) {
        self.add_coverage(CoverageItem::Moment(moment.name.to_owned()));
        self.add_steps(&["heal: all", EXPECT_RECOVERY]);
        self.add_steps(moment.after_recovery);
    }

    /// Adds a random subset of the promises, so that one broken promise does not always hide those after it.
    fn add_promises(&mut self) {
        for promise in PROMISES {
            let is_drawn = self.can_use(promise.needs) && self.random.random_bool(0.4);
            if is_drawn && !self.avoided.contains(&promise.name) {
                self.schedule.before.extend(promise.before.iter().map(|step| (*step).to_owned()));
                let first_step = self.schedule.steps.len();
                self.schedule.promises.push((promise.name, first_step..first_step + promise.steps.len()));
                self.add_feature(promise.name, MAIN_WEIGHT);
                self.add_steps(promise.steps);
            }
        }
    }

    /// Returns the keys of `workload`. Every kind of client except `kv` is left out of some schedules, so that a bug
    /// that one kind triggers does not hide other bugs.
    fn choose_clients(&mut self) -> String {
        let mut keys = vec!["kv: 2"];
        if self.random.random_bool(0.5) {
            keys.push("kubernetes: 2");
            keys.extend([None, Some("replay: 1"), Some("replay: 2")][self.random.random_range(0..3)]);
            // Such watchers get old events from etcd before 3.5.22, for which a target is not to blame.
            if self.random.random_bool(0.6) && !self.has_target && !self.avoided.contains(&WATCH_AHEAD) {
                keys.push("watch-ahead: 3");
            }
        }
        if self.random.random_bool(0.5) {
            keys.push("cilium: 3");
        }
        let has_watches = keys.len() > 1;
        if has_watches && self.random.random_bool(0.5) {
            keys.push("watch-for: 2m");
        }
        if has_watches && self.avoided.contains(&PROGRESS) {
            keys.push("progress: false");
        }
        if self.space.has(Need::WholeApi) && self.random.random_bool(0.6) {
            keys.push(if self.has_target { "api: 1" } else { "api: 2, rate: 25" });
            // Such revisions make etcd before 3.7 diverge, for which a target is not to blame.
            if self.has_target || self.avoided.contains(&REVISIONS_IN_TXN) || self.random.random_bool(0.7) {
                keys.push("revisions-in-txn: false");
            }
        }
        keys.join(", ")
    }

    fn add_set_up(&mut self, moment: &Moment, faults: &[Fault]) {
        let upgrades = moment.needs.contains(&UPGRADE_BY_TARGET);
        let mut lines = vec![format!("lab: {}", self.space.lab)];
        if self.space.has(SCALING_BY_TARGET) {
            lines.push("kind: {config: five-workers}".to_owned());
        }
        lines.push(format!("etcd: {{{}}}", self.etcd_keys(upgrades, faults)));

        // An upgrade starts from an older release, whose watch and lease bugs are not what the search is looking for.
        let clients = if upgrades { "kv: 2".to_owned() } else { self.choose_clients() };
        for name in faults.iter().map(|fault| fault.name).chain([moment.name]) {
            let name = format!("{name} under {clients}");
            self.schedule.features.push(Feature { name, weight: DETAIL_WEIGHT, first_step: 0 });
        }
        lines.push(format!("workload: {{{clients}}}"));

        // Without a fault, the target has no reason to take a majority down.
        let majority_budget = if faults.is_empty() && self.has_target { ", majority-down: 1s" } else { "" };
        lines.push(format!("budgets: {{owed-outage: 10s{majority_budget}}}"));
        self.schedule.set_up = lines;
        self.schedule.seconds += if self.has_target { 15 } else { 5 };
    }

    fn etcd_keys(&mut self, upgrades: bool, faults: &[Fault]) -> String {
        let tls = if self.tls { "mutual" } else { "none" };
        let mut keys = vec![format!("members: {}", self.members), format!("tls: {tls}")];
        let version = if upgrades { Some("$(upgrade.from)") } else { self.space.version.as_deref() };
        keys.extend(version.map(|version| format!("version: {version}")));
        if faults.iter().any(Fault::has_own_disk) {
            keys.push(format!("flags: [{}, --wal-dir=/lab/wal], disk: 32MiB", self.choose_flags()));
        } else if self.space.lab.can(Capability::MemberFlags) {
            keys.push(format!("flags: [{}]", self.choose_flags()));
        }
        keys.join(", ")
    }

    fn choose_flags(&mut self) -> String {
        let choices = SETTINGS.iter().filter(|(needs, _)| self.space.has_all(needs));
        let drawn = choices.filter_map(|(_, choices)| choices.choose(self.random).filter(|flags| !flags.is_empty()));
        let flags: Vec<&str> = drawn.copied().collect();
        for flag in &flags {
            self.schedule.features.push(Feature { name: (*flag).to_owned(), weight: DETAIL_WEIGHT, first_step: 0 });
        }
        flags.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_report::Coverage;
    use quorate_spec::{Loader, Source};
    use rand::SeedableRng;

    #[test]
    fn every_schedule_is_a_short_valid_scenario_and_together_they_cover_the_space() {
        for (lab, target) in [("containers", None), ("kind", Some("reference")), ("kind", Some("statefulset"))] {
            let loader = Loader { target: target.map(str::to_owned), ..crate::scenarios::loader() };
            let load = |text: &str| loader.load_text(&Source::command_line(), text).expect(text).remove(0);
            let space = SearchSpace::of(&load(&format!("{{name: any, lab: {lab}}}")));
            let mut random = ChaCha8Rng::seed_from_u64(1);
            let mut covered = Coverage::default();
            for _ in 0..1000 {
                let schedule = generate(&space, &[], &mut random);
                let text = schedule.to_yaml("generated");
                let plan = load(&text);
                assert!(plan.skip().is_none() && schedule.seconds < 110, "{text}");
                assert_eq!(plan.ineffective, [], "{text}");
                assert_eq!(schedule.covered(0), Coverage::default());
                covered = covered.union(schedule.covered(usize::MAX));
            }
            let possible = space.full_coverage();
            assert_eq!(covered.faults, possible.faults);
            assert_eq!(covered.moments, possible.moments);
            assert!(covered.pairs.is_subset(&possible.pairs));
        }
    }
}
