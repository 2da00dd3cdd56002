//! Tests the shrinker against simulated systems whose bugs are known.

use super::trial::Failure;
use super::*;
use quorate_judge::SAFETY_CHECKS;
use quorate_report::Symptom;
use quorate_spec::{Loader, Source};
use rand::{Rng, SeedableRng};

/// Simulates a run. Returns the check that fails and the index of the step in which it fails, or `None` for a pass.
type System = Box<dyn FnMut(&Draft) -> Option<(&'static str, usize)>>;

struct FakeRunner {
    loader: Loader,
    system: System,
    runs_left: u32,
    jobs: u32,
    saved: Option<String>,
}

impl TrialRunner for FakeRunner {
    fn load(&self, draft: &Draft) -> Option<Plan> {
        self.loader.load_text(&Source::command_line(), &draft.text()).ok()?.pop()
    }

    async fn run(&mut self, plan: &Plan, _: &str, max_runs: u32) -> Result<Vec<TrialResult>> {
        assert_eq!(plan.ineffective, [], "{}", plan.draft().text());
        let runs = max_runs.min(self.jobs).min(self.runs_left);
        self.runs_left -= runs;
        let run = |_| {
            let failure = (self.system)(&plan.draft()).map(|(check, index)| {
                let violation = SAFETY_CHECKS.contains(&check).then(|| "broken".to_owned());
                Failure {
                    symptom: Symptom { check: check.to_owned(), violation, cause: None, known_bug: None },
                    position: Some(index),
                }
            });
            TrialResult { failures: Vec::from_iter(failure), inconclusive: false }
        };
        Ok((0..runs).map(run).collect())
    }

    fn save(&mut self, best: &Reproduction) -> Result<()> {
        self.saved = Some(best.candidate.draft.text());
        Ok(())
    }

    fn has_time(&mut self) -> bool {
        true
    }
}

/// Returns the result, and the text that was saved last. The user interrupts after `runs_left` runs.
fn shrunk(
    scenario: &str,
    runs_left: u32,
    system: impl FnMut(&Draft) -> Option<(&'static str, usize)> + 'static,
) -> (ShrinkResult, Option<String>) {
    shrunk_in_parallel(1, scenario, runs_left, Box::new(system))
}

fn shrunk_in_parallel(jobs: u32, scenario: &str, runs_left: u32, system: System) -> (ShrinkResult, Option<String>) {
    let mut runner = FakeRunner { loader: crate::scenarios::loader(), system, runs_left, jobs, saved: None };
    let draft = runner.loader.load_text(&Source::command_line(), scenario).unwrap()[0].draft();
    (futures::executor::block_on(shrink(&mut runner, draft, None, 10)).unwrap(), runner.saved)
}

fn find_step(draft: &Draft, start: &str) -> Option<usize> {
    draft.steps.iter().position(|step| step.starts_with(start))
}

const LONG: &str = "{name: long, lab: containers, etcd: {members: 5, tls: mutual}, workload: mixed, steps: [
    kill: follower, wait: 2s, heal: all, restart: leader, pause: leader, wait: 16s, heal: all, partition: follower,
    wait: 1s, heal: all, expect: {recovered: true, within: 30s}]}";

/// A system whose leases break if a leader with peers is paused for 4 s.
fn paused_leader(draft: &Draft) -> Option<(&'static str, usize)> {
    let pause = find_step(draft, "pause")?;
    let text = draft.text();
    let seconds: u64 = draft.steps.get(pause + 1)?.strip_prefix("wait: ")?.strip_suffix('s')?.parse().ok()?;
    let has_leases = text.contains("cilium") || text.contains("mixed");
    (seconds >= 4 && has_leases && !text.contains("members: 1")).then_some(("leases", pause + 1))
}

const SMALLEST: &str =
    "name: long\nlab: containers\netcd: {members: 3}\nworkload: {cilium: 1}\nsteps:\n  - pause: leader\n  - wait: 4s\n";

#[test]
fn steps_clients_members_and_waits_are_reduced_while_the_check_fails() {
    let (ShrinkResult::Shrunk(best), saved) = shrunk(LONG, 200, paused_leader) else {
        panic!("the scenario should have failed")
    };
    assert_eq!(saved.unwrap(), SMALLEST);
    assert_eq!(best.rate, HitRate { hits: 3, runs: 3 });
    assert!(best.is_rate_unbiased);
}

#[test]
fn a_failure_that_shows_only_sometimes_is_shrunk_and_its_rate_is_measured() {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(3);
    let sometimes = move |draft: &Draft| paused_leader(draft).filter(|_| random.random_bool(0.4));
    let (ShrinkResult::Shrunk(best), _) = shrunk(LONG, 1000, sometimes) else {
        panic!("the scenario should have failed")
    };
    assert!(best.candidate.draft.steps.len() <= 3, "{}", best.candidate.draft.text());
    assert!(best.is_rate_unbiased && best.rate.runs == 10 && (1..9).contains(&best.rate.hits));
}

#[test]
fn parallel_runs_all_count_and_do_not_exceed_the_tries() {
    let mut runs = 0;
    let every_other = move |draft: &Draft| {
        runs += 1;
        paused_leader(draft).filter(|_| runs % 2 == 0)
    };
    let (ShrinkResult::Shrunk(best), saved) = shrunk_in_parallel(4, LONG, 1000, Box::new(every_other)) else {
        panic!("the scenario should have failed")
    };
    assert_eq!(saved.unwrap(), SMALLEST);
    assert_eq!(best.rate, HitRate { hits: 5, runs: 10 });
    assert!(best.is_rate_unbiased);
    assert!(matches!(
        shrunk_in_parallel(4, LONG, 200, Box::new(|_| None)),
        (ShrinkResult::NoFailure { runs: 10, inconclusive: 0 }, None)
    ));
}

#[test]
fn stopping_keeps_the_best_so_far_and_a_lone_fault_is_reached_in_four_runs() {
    let (ShrinkResult::Shrunk(best), saved) = shrunk(LONG, 4, paused_leader) else {
        panic!("the scenario should have failed")
    };
    assert_eq!(best.candidate.draft.steps, ["pause: leader", "wait: 16s"]);
    assert!(!best.is_rate_unbiased);
    assert_eq!(saved.unwrap(), best.candidate.draft.text());
}

#[test]
fn no_candidate_gets_a_second_run_while_another_has_had_none() {
    let texts = std::rc::Rc::new(std::cell::RefCell::new(Vec::new()));
    let seen = texts.clone();
    // Only the first scenario fails, and only in its fifth run.
    shrunk(LONG, 1000, move |draft: &Draft| {
        seen.borrow_mut().push(draft.text());
        paused_leader(draft).filter(|_| seen.borrow().len() == 5)
    });
    let candidates = Vec::from_iter(texts.take().into_iter().skip(5));
    let round = candidates.iter().skip(1).position(|text| *text == candidates[0]).unwrap() + 1;
    assert!(round > 10);
    assert_eq!(candidates[..round], candidates[round..2 * round]);
}

#[test]
fn a_scenario_that_does_not_fail_is_not_saved() {
    assert!(matches!(shrunk(LONG, 200, |_| None), (ShrinkResult::NoFailure { runs: 10, inconclusive: 0 }, None)));
}

#[test]
fn an_expectation_keeps_the_heal_that_makes_it_fair() {
    // The expectation fails after a pause, which is a bug. It also fails if a fault is left open, which is not.
    let system = |draft: &Draft| {
        let expect = find_step(draft, "expect")?;
        let mut actions = draft.steps[..expect].iter().filter(|step| !step.starts_with("wait"));
        let unhealed = actions.next_back().is_some_and(|step| !step.starts_with("heal"));
        (unhealed || find_step(draft, "pause").is_some()).then_some(("recovered", expect))
    };
    let (ShrinkResult::Shrunk(best), _) = shrunk(LONG, 200, system) else { panic!("the scenario should have failed") };
    assert_eq!(best.candidate.draft.steps, ["pause: leader", "heal: all", "expect: {recovered: true, within: 30s}"]);
}

#[test]
fn an_expectation_keeps_the_change_and_the_fault_that_it_depends_on() {
    let remaining_steps = |steps: &str| {
        let always = |draft: &Draft| Some(("healthy-members", find_step(draft, "expect")?));
        let (ShrinkResult::Shrunk(best), _) =
            shrunk(&format!("{{name: a, lab: containers, steps: [{steps}]}}"), 99, always)
        else {
            panic!("the scenario should have failed")
        };
        Vec::from_iter(best.candidate.draft.steps.iter().map(|step| step.split(':').next().unwrap().to_owned()))
    };
    assert_eq!(
        remaining_steps("restart: leader, add-member: {}, expect: {healthy-members: 4, within: 9s}"),
        ["add-member", "expect"]
    );
    assert_eq!(
        remaining_steps("restart: leader, kill: leader, wait: 3s, expect: {healthy-members: 2}"),
        ["kill", "wait", "expect"]
    );
}

#[test]
fn the_first_candidate_keeps_only_the_change_that_an_expectation_depends_on() {
    let long = LONG.replace("steps: [", "steps: [add-member: {},").replace("recovered: true", "healthy-members: 6");
    let always = |draft: &Draft| Some(("healthy-members", find_step(draft, "expect")?));
    let (ShrinkResult::Shrunk(best), _) = shrunk(&long, 2, always) else { panic!("the scenario should have failed") };
    assert_eq!(best.candidate.draft.steps, ["add-member: {}", "expect: {healthy-members: 6, within: 30s}"]);
}

#[test]
fn a_lone_fault_is_first_tried_with_the_expectation_that_it_waited_for() {
    let long = LONG.replace("pause: leader", "expect: {quorum: true, within: 5s}, pause: leader");
    let (ShrinkResult::Shrunk(best), _) = shrunk(&long, 4, paused_leader) else {
        panic!("the scenario should have failed")
    };
    assert_eq!(best.candidate.draft.steps, ["expect: {quorum: true, within: 5s}", "pause: leader", "wait: 16s"]);
}

#[test]
fn a_heal_is_removed_with_its_fault_and_every_candidate_tests_something() {
    let always = |_: &Draft| Some(("no-panic", 0));
    let scenario = "{name: a, lab: containers, steps: [[], heal: all, wait: 1s, kill: leader, wait: 1s, heal: all]}";
    let (ShrinkResult::Shrunk(best), _) = shrunk(scenario, 99, always) else {
        panic!("the scenario should have failed")
    };
    assert_eq!(best.plan.ineffective, []);
    assert!(find_step(&best.candidate.draft, "heal").is_none() && best.candidate.draft.steps.len() == 1);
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

#[test]
fn an_expectation_of_a_log_line_keeps_the_wipe_that_should_cause_it() {
    let scenario = "{name: a, lab: kind, steps: [wipe: follower, expect: {log: {contains: replacing}, within: 30s}]}";
    // Without the wipe, the line is missing on a sound target too.
    let always = |draft: &Draft| Some(("log", find_step(draft, "expect")?));
    let (ShrinkResult::Shrunk(best), _) = shrunk(scenario, 200, always) else {
        panic!("the scenario should have failed")
    };
    assert_eq!(best.candidate.draft.steps[0], "wipe: follower");
}
