//! The shrinker, against systems whose failures are known.

use super::*;
use quorate_spec::{Loader, Source};
use rand::{Rng, SeedableRng};

/// The step of a draft at which a check fails, if any does.
type System = Box<dyn FnMut(&Draft) -> Option<(&'static str, usize)>>;

struct Model {
    loader: Loader,
    system: System,
    runs_left: u32,
    jobs: u32,
    saved: Option<String>,
}

impl Bench for Model {
    fn load(&self, draft: &Draft) -> Option<Plan> {
        self.loader.load_text(&Source::command_line(), &draft.text()).ok()?.pop()
    }

    async fn run(&mut self, plan: &Plan, _: &str, most: u32) -> Result<Vec<Seen>> {
        assert_eq!(plan.ineffective, [], "{}", plan.draft().text());
        let runs = most.min(self.jobs).min(self.runs_left);
        self.runs_left -= runs;
        let run = |_| {
            let failure = (self.system)(&plan.draft()).map(|(check, index)| {
                let gist = SAFETY_CHECKS.contains(&check).then(|| "broken".to_owned());
                (Symptom { check: check.to_owned(), gist, cause: None }, Some(index + 1))
            });
            Seen { failures: Vec::from_iter(failure), inconclusive: false }
        };
        Ok((0..runs).map(run).collect())
    }

    fn save(&mut self, best: &Best) -> Result<()> {
        self.saved = Some(best.remains.draft.text());
        Ok(())
    }

    fn has_time(&mut self) -> bool {
        true
    }
}

fn shrunk(
    scenario: &str,
    runs_left: u32,
    system: impl FnMut(&Draft) -> Option<(&'static str, usize)> + 'static,
) -> (Ending, Option<String>) {
    shrunk_by(1, scenario, runs_left, Box::new(system))
}

fn shrunk_by(jobs: u32, scenario: &str, runs_left: u32, system: System) -> (Ending, Option<String>) {
    let mut model = Model { loader: crate::scenarios::loader(), system, runs_left, jobs, saved: None };
    let draft = model.loader.load_text(&Source::command_line(), scenario).unwrap()[0].draft();
    (futures::executor::block_on(shrink(&mut model, draft, None, 10)).unwrap(), model.saved)
}

fn at(draft: &Draft, start: &str) -> Option<usize> {
    draft.steps.iter().position(|step| step.starts_with(start))
}

const LONG: &str = "{name: long, lab: containers, etcd: {members: 5, tls: mutual}, workload: mixed, steps: [
    kill: follower, wait: 2s, heal: all, restart: leader, pause: leader, wait: 16s, heal: all, partition: follower,
    wait: 1s, heal: all, expect: {recovered: true, within: 30s}]}";

/// Leases break when a leader with peers is paused for 4 s.
fn paused_leader(draft: &Draft) -> Option<(&'static str, usize)> {
    let (pause, text) = (at(draft, "pause")?, draft.text());
    let seconds: u64 = draft.steps.get(pause + 1)?.strip_prefix("wait: ")?.strip_suffix('s')?.parse().ok()?;
    let has_leases = text.contains("cilium") || text.contains("mixed");
    (seconds >= 4 && has_leases && !text.contains("members: 1")).then_some(("leases", pause + 1))
}

const SMALLEST: &str =
    "name: long\nlab: containers\netcd: {members: 3}\nworkload: {cilium: 1}\nsteps:\n  - pause: leader\n  - wait: 4s\n";

#[test]
fn steps_clients_members_and_time_go_while_the_check_fails() {
    let (Ending::Shrunk(best), saved) = shrunk(LONG, 200, paused_leader) else { panic!("it failed") };
    assert_eq!(saved.unwrap(), SMALLEST);
    assert_eq!((best.rate.hits, best.rate.runs, best.measured), (3, 3, true));
}

#[test]
fn a_failure_that_shows_only_sometimes_is_shrunk_and_its_rate_is_measured() {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(3);
    let sometimes = move |draft: &Draft| paused_leader(draft).filter(|_| random.random_bool(0.4));
    let (Ending::Shrunk(best), _) = shrunk(LONG, 1000, sometimes) else { panic!("it failed") };
    assert!(best.remains.draft.steps.len() <= 3, "{}", best.remains.draft.text());
    assert!(best.measured && best.rate.runs == 10 && (1..9).contains(&best.rate.hits));
}

#[test]
fn runs_side_by_side_all_count_and_keep_to_the_tries() {
    let mut runs = 0;
    let every_other = move |draft: &Draft| {
        runs += 1;
        paused_leader(draft).filter(|_| runs % 2 == 0)
    };
    let (Ending::Shrunk(best), saved) = shrunk_by(4, LONG, 1000, Box::new(every_other)) else { panic!("it failed") };
    assert_eq!(saved.unwrap(), SMALLEST);
    assert_eq!((best.rate.hits, best.rate.runs, best.measured), (5, 10, true));
    assert!(matches!(shrunk_by(4, LONG, 200, Box::new(|_| None)), (Ending::NoFailure(10, 0), None)));
}

#[test]
fn stopping_keeps_the_best_so_far_and_a_lone_fault_is_reached_in_four_runs() {
    let (Ending::Shrunk(best), saved) = shrunk(LONG, 4, paused_leader) else { panic!("it failed") };
    assert_eq!(best.remains.draft.steps, ["pause: leader", "wait: 16s"]);
    assert!(!best.measured);
    assert_eq!(saved.unwrap(), best.remains.draft.text());
}

#[test]
fn no_cut_gets_a_second_run_while_another_has_had_none() {
    let texts = std::rc::Rc::new(std::cell::RefCell::new(Vec::new()));
    let seen = texts.clone();
    // Only the first scenario fails, and only in its fifth run.
    shrunk(LONG, 1000, move |draft: &Draft| {
        seen.borrow_mut().push(draft.text());
        paused_leader(draft).filter(|_| seen.borrow().len() == 5)
    });
    let cuts = Vec::from_iter(texts.take().into_iter().skip(5));
    let round = cuts.iter().skip(1).position(|text| *text == cuts[0]).unwrap() + 1;
    assert!(round > 10);
    assert_eq!(cuts[..round], cuts[round..2 * round]);
}

#[test]
fn a_scenario_that_does_not_fail_is_not_saved() {
    assert!(matches!(shrunk(LONG, 200, |_| None), (Ending::NoFailure(10, 0), None)));
}

#[test]
fn an_expectation_keeps_the_heal_that_makes_it_fair() {
    // It fails after a pause by a bug, and fairly wherever a fault is left open.
    let system = |draft: &Draft| {
        let expect = at(draft, "expect")?;
        let mut stirring = draft.steps[..expect].iter().filter(|step| !step.starts_with("wait"));
        let unhealed = stirring.next_back().is_some_and(|step| !step.starts_with("heal"));
        (unhealed || at(draft, "pause").is_some()).then_some(("recovered", expect))
    };
    let (Ending::Shrunk(best), _) = shrunk(LONG, 200, system) else { panic!("it failed") };
    assert_eq!(best.remains.draft.steps, ["pause: leader", "heal: all", "expect: {recovered: true, within: 30s}"]);
}

#[test]
fn an_expectation_keeps_the_change_and_the_fault_that_it_counts_on() {
    let left = |steps: &str| {
        let always = |draft: &Draft| Some(("healthy-members", at(draft, "expect")?));
        let (Ending::Shrunk(best), _) = shrunk(&format!("{{name: a, lab: containers, steps: [{steps}]}}"), 99, always)
        else {
            panic!("it failed")
        };
        Vec::from_iter(best.remains.draft.steps.iter().map(|step| step.split(':').next().unwrap().to_owned()))
    };
    assert_eq!(
        left("restart: leader, add-member: {}, expect: {healthy-members: 4, within: 9s}"),
        ["add-member", "expect"]
    );
    assert_eq!(
        left("restart: leader, kill: leader, wait: 3s, expect: {healthy-members: 2}"),
        ["kill", "wait", "expect"]
    );
}

#[test]
fn the_first_cut_keeps_only_the_change_that_an_expectation_counts_on() {
    let long = LONG.replace("steps: [", "steps: [add-member: {},").replace("recovered: true", "healthy-members: 6");
    let always = |draft: &Draft| Some(("healthy-members", at(draft, "expect")?));
    let (Ending::Shrunk(best), _) = shrunk(&long, 2, always) else { panic!("it failed") };
    assert_eq!(best.remains.draft.steps, ["add-member: {}", "expect: {healthy-members: 6, within: 30s}"]);
}

#[test]
fn a_lone_fault_is_first_tried_with_the_expectation_that_it_waited_for() {
    let long = LONG.replace("pause: leader", "expect: {quorum: true, within: 5s}, pause: leader");
    let (Ending::Shrunk(best), _) = shrunk(&long, 4, paused_leader) else { panic!("it failed") };
    assert_eq!(best.remains.draft.steps, ["expect: {quorum: true, within: 5s}", "pause: leader", "wait: 16s"]);
}

#[test]
fn a_heal_goes_with_its_fault_and_no_cut_tests_nothing() {
    let always = |_: &Draft| Some(("no-panic", 0));
    let scenario = "{name: a, lab: containers, steps: [[], heal: all, wait: 1s, kill: leader, wait: 1s, heal: all]}";
    let (Ending::Shrunk(best), _) = shrunk(scenario, 99, always) else { panic!("it failed") };
    assert_eq!(best.plan.ineffective, []);
    assert!(at(&best.remains.draft, "heal").is_none() && best.remains.draft.steps.len() == 1);
}

#[test]
fn the_draft_of_each_built_in_scenario_has_the_same_steps_and_set_up() {
    let loader = crate::scenarios::loader();
    let files = loader.bundle.keys().filter(|path| path.starts_with("scenarios/") && path.ends_with(".yaml"));
    for plan in files.flat_map(|path| loader.load(&Source::Bundled(path.clone())).unwrap()) {
        let text = plan.draft().text();
        let again = loader.load_text(&plan.source, &text).expect(&text).remove(0);
        let parts = |plan: &Plan| {
            let steps = Vec::from_iter(plan.before.iter().chain(&plan.steps).map(|planned| &planned.step));
            format!("{steps:?} {:?} {:?}", plan.scenario.etcd, plan.scenario.workload)
        };
        assert_eq!(parts(&again), parts(&plan), "{text}");
    }
}
