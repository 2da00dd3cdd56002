//! `quorate clean` beside a run that is starting, and beside another clean-up.

use super::fake_api::{FakeApi, JOURNAL};
use super::fake_run::{FakeRun, assert_fails_with, clean, config_map};
use serde_json::json;
use std::time::Duration;
use tokio::time::sleep;

const SCENARIO_OBJECT: &str = "/api/v1/namespaces/quorate-run/configmaps/scenarios";

/// Returns the cluster as it is when a run has created its first namespace, but no journal yet.
fn cluster_of_a_starting_run() -> FakeApi {
    let api = FakeApi::new();
    api.put("/api/v1/namespaces/quorate-lab", json!({"metadata": {"labels": {"quorate.test/lab": "temporary"}}}));
    api
}

#[tokio::test(start_paused = true)]
async fn clean_leaves_a_run_alone_that_has_no_journal_yet() {
    let api = cluster_of_a_starting_run();
    let (cleaned, run) = tokio::join!(clean(&api), async {
        sleep(Duration::from_secs(3)).await;
        FakeRun::start(&api).await
    });
    assert_fails_with(cleaned, "another run is using this cluster");
    run.unwrap().finish().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn clean_removes_the_namespace_of_a_run_that_died_before_its_journal() {
    let api = cluster_of_a_starting_run();
    assert_eq!(clean(&api).await.unwrap(), ["delete the namespace quorate-lab"]);
    assert_eq!(api.snapshot(), FakeApi::new().snapshot());
}

/// The fake server lets the two take turns after each request, so each offset is another order of their requests.
#[tokio::test(start_paused = true)]
async fn a_run_that_has_started_keeps_its_objects_however_its_requests_interleave_with_clean() {
    let mut started = 0;
    for (has_dead_run, delay) in [(false, 0), (false, 10), (true, 0)] {
        for offset in 0..40 {
            let api = cluster_of_a_starting_run();
            if has_dead_run {
                drop(FakeRun::start(&api).await.unwrap());
            }
            let after_turns = async |turns: i32| {
                for _ in 0..turns {
                    tokio::task::yield_now().await;
                }
            };
            let cleaning = async {
                after_turns(20 - offset).await;
                clean(&api).await
            };
            let starting = async {
                sleep(Duration::from_secs(delay)).await;
                after_turns(offset - 20).await;
                let run = FakeRun::start(&api).await?;
                run.apply(config_map("scenarios")).await.map(|()| run)
            };
            let (cleaned, run) = tokio::join!(cleaning, starting);
            let case = format!("dead run: {has_dead_run}, delay: {delay}, offset: {offset}");
            if let Ok(run) = run {
                started += 1;
                assert!(api.get(SCENARIO_OBJECT).is_some() && api.get(JOURNAL).is_some(), "{case}: {cleaned:?}");
                run.finish().await.unwrap();
            }
        }
    }
    assert!(started >= 40, "only {started} runs started");
}

#[tokio::test(start_paused = true)]
async fn only_one_of_two_clean_ups_takes_over_a_dead_runs_journal() {
    let api = FakeApi::new();
    drop(FakeRun::start(&api).await.unwrap());
    let (first, second) = tokio::join!(clean(&api), clean(&api));
    let (won, lost) = if first.is_ok() { (first, second) } else { (second, first) };
    assert!(won.unwrap().contains(&"delete the scenario's objects".to_owned()));
    assert_fails_with(lost, "another run is using this cluster");
}
