//! The journal, and the clean-up after a run that has died.

use super::fake_api::{CLUSTER_ROLES, COREDNS_CONFIG, COREDNS_DEPLOYMENT, COREFILE, FakeApi, JOURNAL, Outage};
use super::fake_run::{FakeRun, assert_fails_with, clean, config_map, namespace, no_docker, rbac_object, widget_crd};
use crate::backend::JournalEntry;
use crate::existing::guard::{Limits, guarded_api};
use crate::existing::journal::Journal;
use crate::existing::undo::undo;
use crate::faults::stop::Stop;
use crate::faults::taint::TaintNodes;
use anyhow::Result;
use quorate_spec::{Nodes, Taint, TaintEffect};
use serde_json::json;

/// One entry of each type, as commit e77fb67 wrote them. Users' clusters may hold such a journal, so never edit the
/// JSON file.
const OLD_JOURNAL: &str = include_str!("journal-e77fb67.json");

/// Each change outside the scenario's namespace that a run can make through the API alone.
#[derive(Clone, Copy, Debug)]
enum Change {
    CreateCrd,
    CreateClusterRole,
    CreateNamespace,
    Drain,
    Taint,
    StoreCorefile(&'static str),
    StopCoreDns,
}

const CHANGES: [Change; 8] = [
    Change::CreateCrd,
    Change::CreateClusterRole,
    Change::CreateNamespace,
    Change::Drain,
    Change::Taint,
    Change::StoreCorefile("first"),
    Change::StoreCorefile("second"),
    Change::StopCoreDns,
];

async fn make(change: Change, run: &mut FakeRun) -> Result<()> {
    match change {
        Change::CreateCrd => run.apply(widget_crd()).await,
        Change::CreateClusterRole => run.apply(rbac_object("ClusterRole", "operator")).await,
        Change::CreateNamespace => run.apply(namespace("operator")).await,
        Change::Drain => run.drain("worker-1").await,
        Change::Taint => {
            let taint = Taint { nodes: Nodes::Workers, key: "full".to_owned(), effect: TaintEffect::NoSchedule };
            run.inject(TaintNodes::new(&taint)).await
        }
        Change::StoreCorefile(text) => run.lab.dns().store_corefile(text).await,
        Change::StopCoreDns => run.inject(Stop::new("coredns")).await,
    }
}

async fn start_and_make_every_change(api: &FakeApi) -> Result<FakeRun> {
    let mut run = FakeRun::start(api).await?;
    run.apply(config_map("scenarios")).await?;
    for change in CHANGES {
        make(change, &mut run).await?;
    }
    Ok(run)
}

async fn stored_entries(api: &FakeApi) -> Vec<JournalEntry> {
    Journal::stored_entries(&api.client()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_change_is_not_made_until_its_entry_is_stored() {
    let api = FakeApi::new();
    let mut run = FakeRun::start(&api).await.unwrap();
    for change in CHANGES {
        let objects_before = api.snapshot();
        let entries_before = stored_entries(&api).await;
        api.set_outage(Outage::Journal);
        assert_fails_with(make(change, &mut run).await, "cannot write the journal");
        assert_eq!(api.snapshot(), objects_before, "{change:?}");

        api.set_outage(Outage::None);
        make(change, &mut run).await.unwrap();
        assert_ne!(api.snapshot(), objects_before, "{change:?}");
        assert_ne!(stored_entries(&api).await, entries_before, "{change:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn clean_restores_the_cluster_whichever_write_the_run_died_at() {
    for applies_first in [false, true] {
        for writes in 0.. {
            let api = FakeApi::new();
            let before = api.snapshot();
            let outage = Outage::After { writes, applies_first };
            api.set_outage(outage);
            let outcome = async { start_and_make_every_change(&api).await?.finish().await }.await;
            if outcome.is_err() {
                api.set_outage(Outage::None);
                clean(&api).await.unwrap_or_else(|error| panic!("{outage:?}: {error:#}"));
            }
            assert_eq!(api.snapshot(), before, "{outage:?}");
            assert_eq!(api.get(JOURNAL), None, "{outage:?}");
            if outcome.is_ok() {
                // Each change takes two writes, and so does its undo.
                assert!(writes > 4 * CHANGES.len(), "the run made only {writes} writes");
                break;
            }
            assert!(writes < 100, "the run fails even without an outage: {outcome:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn running_an_entry_a_second_time_changes_nothing() {
    let api = FakeApi::new();
    drop(start_and_make_every_change(&api).await.unwrap());
    let journal = Journal::of_dead_run(&api.client(), || ()).await.unwrap().unwrap();
    let kube = guarded_api(&journal, Limits::default());
    let entries = journal.entries().await;
    assert_eq!(entries.len(), 8);
    for entry in &entries {
        let before = api.snapshot();
        undo(entry, &kube, &no_docker()).await.unwrap();
        let after_first_run = api.snapshot();
        assert_ne!(after_first_run, before, "{entry}");
        undo(entry, &kube, &no_docker()).await.unwrap();
        assert_eq!(api.snapshot(), after_first_run, "{entry}");
    }
    assert_eq!(stored_entries(&api).await, entries, "an undo must not add entries");
}

#[tokio::test(start_paused = true)]
async fn what_someone_has_fixed_or_removed_since_the_crash_is_left_alone() {
    let api = FakeApi::new();
    drop(start_and_make_every_change(&api).await.unwrap());
    api.put(COREDNS_CONFIG, json!({"data": {"Corefile": "fixed by hand"}}));
    api.put(COREDNS_DEPLOYMENT, json!({"spec": {"replicas": 5}}));
    api.remove("/api/v1/nodes/worker-1");
    clean(&api).await.unwrap();
    assert_eq!(api.get(COREDNS_CONFIG).unwrap()["data"]["Corefile"], "fixed by hand");
    assert_eq!(api.get(COREDNS_DEPLOYMENT).unwrap()["spec"]["replicas"], 5);
    assert_eq!(api.get("/api/v1/nodes/worker-2").unwrap()["spec"]["taints"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_live_runs_cluster_is_neither_cleaned_nor_taken_over() {
    let api = FakeApi::new();
    let live_run = start_and_make_every_change(&api).await.unwrap();
    let before = api.snapshot();
    assert_fails_with(clean(&api).await, "another run is using this cluster");
    assert_fails_with(FakeRun::start(&api).await, "another run is using this cluster");
    assert_eq!(api.snapshot(), before);
    live_run.finish().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_next_run_first_undoes_a_dead_runs_changes() {
    let api = FakeApi::new();
    let run = FakeRun::start(&api).await.unwrap();
    let at_start = api.snapshot();
    drop(run);
    drop(start_and_make_every_change(&api).await.unwrap());
    let _next_run = FakeRun::start(&api).await.unwrap();
    assert_eq!(api.snapshot(), at_start);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_taken_for_dead_can_make_no_further_change() {
    let api = FakeApi::new();
    let mut stalled_run = FakeRun::start(&api).await.unwrap();
    api.remove(JOURNAL);
    let _next_run = FakeRun::start(&api).await.unwrap();
    let before = api.snapshot();
    assert_fails_with(stalled_run.drain("worker-1").await, "cannot write the journal");
    assert_eq!(api.snapshot(), before);
}

#[test]
fn an_old_journal_is_read_and_written_unchanged() {
    let entries: Vec<JournalEntry> = serde_json::from_str(OLD_JOURNAL).unwrap();
    assert_eq!(entries.len(), 8);
    assert_eq!(serde_json::to_string(&entries).unwrap(), OLD_JOURNAL.trim_end());
}

/// The old journal's `start` and `unfilter` need Docker, which these tests lack.
#[tokio::test(start_paused = true)]
async fn an_entry_that_fails_stays_in_the_journal_and_holds_back_only_cluster_wide_deletions() {
    let api = FakeApi::new();
    api.put(JOURNAL, json!({"data": {"undos": OLD_JOURNAL}}));
    api.put(COREDNS_CONFIG, json!({"data": {"Corefile": "broken"}}));
    api.put(&format!("{CLUSTER_ROLES}/operator"), json!({}));
    assert_fails_with(clean(&api).await, "cannot take the packet filters off worker-1");
    let remaining: Vec<String> = stored_entries(&api).await.iter().map(ToString::to_string).collect();
    assert_eq!(remaining, ["delete ClusterRole operator", "start worker-1", "take the packet filters off worker-1"]);
    assert_eq!(api.get(COREDNS_CONFIG).unwrap()["data"]["Corefile"], COREFILE);
    assert!(api.get(&format!("{CLUSTER_ROLES}/operator")).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_journal_with_an_unknown_entry_is_kept_for_the_release_that_wrote_it() {
    let api = FakeApi::new();
    api.put(JOURNAL, json!({"data": {"undos": r#"[{"from-the-future": {}}]"#}}));
    assert_fails_with(clean(&api).await, "another release of Quorate wrote the journal");
    assert!(api.get(JOURNAL).is_some());
}
