//! What the timeline takes from a run's folder and from its judgement.

use crate::sample::{self, at, invoke};
use crate::timeline::{chart_in, outline, page};
use quorate_judge::history::{Event, History, OpResult, Outcome, Reply};
use quorate_report::{Row, write_timeline};
use std::fs;

/// Returns a workload from 1 s to 10 s, whose writes are acknowledged at these times, and the row that judges it.
pub fn judged_writes(times: &[f64]) -> (Row, History) {
    let mut records = vec![at(1.0, Event::WorkloadStarted), at(10.0, Event::WorkloadStopped), at(12.0, Event::End)];
    for (call, &time) in (0..).zip(times) {
        let results = vec![OpResult::Put].into();
        let reply = Reply { revision: call as i64 + 2, succeeded: true, results, ..Reply::default() };
        records.push(at(time.min(10.0) - 0.01, invoke(call, "etcd-0")));
        records.push(at(time, Event::Return { call, outcome: Outcome::Ok(reply) }));
    }
    records.sort_by_key(|record| record.at);
    let history = History { records, ..History::default() };
    (Row { judgement: quorate_judge::judge(&history), ..sample::failure() }, history)
}

#[test]
fn the_marked_outage_is_the_one_that_the_judge_measured() {
    for (times, expected) in [
        (&[2.0, 3.0, 7.0, 9.9][..], "3000..7000 write-outage 4 s"),
        (&[6.0, 9.9], "1000..6000 write-outage 5 s"),
        (&[2.0, 5.0], "5000..10000 write-outage at least 5 s, not recovered"),
        (&[2.0, 5.0, 11.0], "5000..11000 write-outage 6 s"),
    ] {
        let (row, history) = judged_writes(times);
        assert_eq!(outline(&chart_in(&page(&row, history.records)), "longest outage"), [expected]);
    }
}

#[test]
fn a_write_through_the_service_does_not_end_the_marked_outage_and_a_delete_of_nothing_may() {
    let (mut row, mut history) = judged_writes(&[2.0, 3.0, 7.0, 9.9]);
    for (call, time, member, result) in
        [(8, 4.0, "service/etcd", OpResult::Put), (9, 6.5, "etcd-0", OpResult::Delete { deleted: 0 })]
    {
        let outcome = Outcome::Ok(Reply { results: vec![result].into(), ..Reply::default() });
        history.records.extend([at(time, invoke(call, member)), at(time, Event::Return { call, outcome })]);
    }
    for (judged, expected) in [(4.0, "3000..7000 write-outage 4 s"), (3.5, "3000..6500 write-outage 3.5 s")] {
        row.judgement.measures.insert("write-outage".into(), judged);
        assert_eq!(outline(&chart_in(&page(&row, history.records.clone())), "longest outage"), [expected]);
    }
}

#[test]
fn no_outage_is_marked_if_the_history_has_none_of_the_judged_length() {
    let (_, history) = judged_writes(&[2.0, 3.0, 7.0, 9.9]);
    assert!(!page(&sample::failure(), history.records).contains("longest outage\""));
}

#[test]
fn every_file_of_the_run_is_linked_and_no_file_of_another_run() {
    let out = tempfile::tempdir().unwrap();
    let row = sample::failure();
    let folder = out.path().join(&row.evidence);
    for name in
        ["events.txt", "objects/a <b>#.yaml", "logs/mine.log", ".partial", "case/history.jsonl", "case/Corefile"]
    {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), "text").unwrap();
    }
    std::os::unix::fs::symlink(&folder, folder.join("loop")).unwrap();
    // The second time, the folder has the timeline itself.
    (0..2).for_each(|_| write_timeline(out.path(), &row, &History::default()).unwrap());
    let page = fs::read_to_string(folder.join("timeline.html")).unwrap();
    let list = page.split_once(r#"<ul class="files">"#).unwrap().1.split_once("</ul>").unwrap().0;
    let links = Vec::from_iter(list.split("href=\"").skip(1).map(|rest| rest.split_once('"').unwrap().0));
    assert_eq!(links, ["history.jsonl", "events.txt", "logs/mine.log", "objects/a%20%3Cb%3E%23.yaml"]);
    assert!(list.contains("a &lt;b&gt;#.yaml") && list.contains("4 bytes"), "{list}");
}
