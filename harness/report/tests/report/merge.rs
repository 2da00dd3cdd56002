//! Joining shards, and combining the qualifications of several targets.

use crate::plan::*;
use crate::sample::{self, row};
use quorate_judge::Verdict::{Fail, Inconclusive, Pass};
use quorate_report::{
    Qualification, Report, Row, Shard, compare_with_baseline, merge_reports, read_report, verdict_of, write_report,
};
use std::fs;
use std::path::PathBuf;
use tempfile::TempDir;

/// Writes the reports to folders `in0`, `in1` and so on. Each evidence file contains the name of its folder.
fn saved(reports: &[Report]) -> (TempDir, Vec<PathBuf>) {
    let root = TempDir::new().unwrap();
    let folders: Vec<_> = (0..reports.len()).map(|position| root.path().join(format!("in{position}"))).collect();
    for (position, (report, folder)) in reports.iter().zip(&folders).enumerate() {
        write_report(report, folder).unwrap();
        for row in &report.scenarios {
            fs::create_dir_all(folder.join(&row.evidence).join("logs")).unwrap();
            for file in ["history.jsonl", "logs/etcd.log"] {
                fs::write(folder.join(&row.evidence).join(file), format!("in{position}")).unwrap();
            }
        }
    }
    (root, folders)
}

pub fn merged(reports: &[Report]) -> Result<Report, String> {
    let (root, folders) = saved(reports);
    let out = root.path().join("out");
    let result = merge_reports(&folders, &out);
    assert_eq!(result.as_ref().ok(), read_report(&out).ok().as_ref());
    result.map_err(|why| why.replace(&format!("{}/", root.path().display()), ""))
}

fn second_shard(change: fn(&mut Qualification)) -> Report {
    passing(|plan| {
        plan.shard = Some(Shard { index: 2, count: 2 });
        change(plan);
    })
}

fn run(name: &str, index: usize, count: usize) -> Report {
    Report { shard: Some(Shard { index, count }), ..sample::report(vec![row(name, Pass)]) }
}

#[test]
fn all_shards_together_make_a_go() {
    let whole = merged(&[shard(2, 2), shard(1, 2)]).unwrap();
    assert_decision(&whole, "go", Pass, "3 passed");
    assert_eq!(whole.qualification, planned(|_| {}).qualification);
    assert_decision(&merged(&[1, 2, 3, 4].map(|index| shard(index, 4))).unwrap(), "go", Pass, "3 passed");
    assert_eq!(verdict_of(&merged(&[with_verdict(shard(1, 2), 0, Inconclusive), shard(2, 2)]).unwrap()), Inconclusive);
}

#[test]
fn shards_may_differ_in_seed_host_and_command() {
    let mut other = second_shard(|plan| {
        plan.again = "q --shard 2/2 --seed 9".into();
        plan.hosts[0].cores = 8;
    });
    other.seed = 9;
    other.scenarios[0].seed = 9;
    let whole = merged(&[shard(1, 2), other]).unwrap();
    assert_eq!((whole.seed, whole.scenarios[1].seed), (4127, 9));
    let plan = whole.qualification.unwrap();
    assert_eq!((plan.again.as_str(), plan.hosts.len()), ("quorate qualify --seed 4127\nq --seed 9", 2));
}

#[test]
fn shards_that_do_not_make_a_whole_are_refused() {
    for (other, why) in [
        (shard(1, 2), "in0 and in1 are both shard 1 of 2"),
        (shard(2, 3), "in0 and in1 do not match: the number of shards"),
        (shard(3, 2), "in1 says that it is shard 3 of 2"),
        (Report { interrupted: true, ..shard(2, 2) }, "in1 was interrupted"),
        (Report { scenarios: vec![], ..shard(2, 2) }, "in1 is unfinished, with 2 trials"),
        (Report { version: "0.0.0".into(), ..shard(2, 2) }, "version of Quorate"),
        (second_shard(|plan| plan.requirements.truncate(2)), "requirements differ"),
        (second_shard(|plan| plan.subjects.push(subject("chart", "3.6.4"))), "subjects differ"),
        (second_shard(|plan| plan.subjects[0].key.etcd = "3.6.4".into()), "shard 2 of 2 is missing"),
        (second_shard(|plan| plan.subjects[0].fingerprint = "other".into()), "fingerprint"),
        (second_shard(|plan| plan.budgets = [("failover".into(), 2.0)].into()), "budgets differ"),
        (second_shard(|plan| plan.repeat = 2), "repeats differs"),
        (passing(|_| {}), "in0 and in1 both qualify reference"),
        (run("a", 2, 2), "in1 is a plain run"),
    ] {
        assert_contains(&merged(&[shard(1, 2), other]).unwrap_err(), why);
    }
    let mut rebuilt = shard(2, 2);
    rebuilt.scenarios[0].images.values_mut().for_each(|image| image.push('0'));
    assert_contains(&merged(&[shard(1, 2), rebuilt]).unwrap_err(), "the image quay.io/coreos/etcd:v3.5.16 differs");
    assert_contains(&merged(&[shard(2, 3)]).unwrap_err(), "shards 1, 3 of 3 are missing");
    assert_contains(&merged(&[passing(|_| {}), passing(|_| {})]).unwrap_err(), "both qualify");
    assert_contains(&merged(&[]).unwrap_err(), "nothing to merge");
}

#[test]
fn comparisons_are_joined_and_each_baseline_applies_only_to_its_own_subjects() {
    let baseline = with_verdict(passing(|_| {}), 1, Fail);
    let mut shards = [with_verdict(shard(1, 2), 0, Fail), shard(2, 2)];
    shards.iter_mut().for_each(|shard| compare_with_baseline(shard, &baseline, "old").unwrap());
    let whole = merged(&shards).unwrap();
    assert_decision(&whole, "no-go", Pass, "no worse than the baseline");
    let chart = with_verdict(passing(|plan| plan.subjects = vec![subject("chart", "3.5.16")]), 1, Fail);
    assert_decision(&merged(&[whole, chart]).unwrap(), "no-go", Fail, "no counterpart of chart");
    compare_with_baseline(&mut shards[1], &passing(|_| {}), "old").unwrap();
    assert_contains(&merged(&shards).unwrap_err(), "the baseline differs");
}

#[test]
fn merged_targets_keep_their_own_selections_and_repeats() {
    let other = |target: &str| {
        passing(|plan| {
            plan.subjects = vec![subject(target, "3.5.16")];
            plan.repeat = 2;
            plan.requirements.truncate(2);
        })
    };
    let both = merged(&[other("chart"), shard(1, 2), shard(2, 2)]).unwrap();
    assert_decision(&both, "go", Pass, "profile core (2 requirements) on chart; profiles core, tls");
    assert_decision(&both, "go", Pass, "not selected");
    assert_decision(&both, "go", Pass, "for core on chart; core and tls on reference: ");
    let few = passing(|plan| {
        plan.subjects = vec![subject("statefulset", "3.5.16")];
        plan.requirements.truncate(1);
    });
    let uneven = merged(&[both.clone(), few]).unwrap();
    assert_decision(&uneven, "partial", Pass, "part of core (1 of 2) on statefulset, but a go needs all of core");
    assert_eq!([0, 2].map(|index| json(&uneven)["subjects"][index]["decision"].clone()), ["go", "partial"]);
    assert_decision(&merged(&[both.clone(), other("statefulset")]).unwrap(), "go", Pass, "11 passed");
    for lost in 0..both.scenarios.len() {
        let mut report = both.clone();
        report.scenarios.remove(lost);
        assert_eq!((verdict_of(&report), report.remaining_trials().len()), (Inconclusive, 1));
    }
}

#[test]
fn shards_of_a_plain_run_must_be_complete_and_distinct() {
    let whole = merged(&[run("a", 1, 2), run("b", 2, 2)]).unwrap();
    assert_eq!((verdict_of(&whole), whole.shard, whole.scenarios.len()), (Pass, None, 2));
    for (other, why) in [
        (sample::report(vec![]), "shard 2 of 2 is missing from the run: in0 is shard 1"),
        (run("b", 1, 2), "both shard 1 of 2"),
        (run("b", 2, 3), "number of shards"),
        (run("a", 2, 2), "in0 and in1 both have a (containers)"),
    ] {
        assert_contains(&merged(&[run("a", 1, 2), other]).unwrap_err(), why);
    }
}

#[test]
fn evidence_is_copied_without_collisions_and_others_files_are_left_alone() {
    let on = |target: &str| sample::report(vec![Row { target: Some(target.into()), ..row("a/b", Pass) }]);
    let (root, folders) = saved(&[on("x"), on("y")]);
    let out = root.path().join("out");
    fs::create_dir_all(out.join("a/b")).unwrap();
    fs::write(out.join("a/b/history.jsonl"), "mine").unwrap();
    for _ in 0..2 {
        let whole = merge_reports(&folders, &out).unwrap();
        assert_eq!(whole.scenarios.iter().map(|row| &row.evidence).collect::<Vec<_>>(), ["a-2/b", "a-3/b"]);
        let files = ["a/b/history.jsonl", "a-2/b/history.jsonl", "a-3/b/logs/etcd.log"];
        assert_eq!(files.map(|file| fs::read_to_string(out.join(file)).unwrap()), ["mine", "in0", "in1"]);
    }
    assert_contains(&merge_reports(&folders, &folders[1].join("../in0")).unwrap_err(), "is one of the inputs");
    assert_contains(&merge_reports(&folders, &folders[0].join("a/b/out")).unwrap_err(), "within the evidence");
    assert!(merge_reports(&folders, root.path()).is_ok());
}

#[cfg(unix)]
#[test]
fn symbolic_links_are_not_followed() {
    let (root, folders) = saved(&[sample::report(vec![row("a/b", Pass)])]);
    let [out, elsewhere] = ["out", "elsewhere"].map(|name| root.path().join(name));
    [&out, &elsewhere].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    std::os::unix::fs::symlink(&elsewhere, folders[0].join("a/b/link")).unwrap();
    std::os::unix::fs::symlink(&elsewhere, out.join("a")).unwrap();
    merge_reports(&folders, &out).unwrap();
    assert!(out.join("a-2/b/history.jsonl").exists() && !out.join("a-2/b/link").exists());
    assert_eq!(fs::read_dir(elsewhere).unwrap().count(), 0);
}
