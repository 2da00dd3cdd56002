//! What `timeline.html` holds, read without a browser.

use crate::sample::{self, HOSTILE, at, failure, invoke, log, status};
use quorate_judge::history::{Event, History, Outcome, Record, Reply};
use quorate_report::{Row, write_timeline};
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn page(row: &Row, records: Vec<Record>) -> String {
    let out = TempDir::new().unwrap();
    write_timeline(out.path(), row, &History { records, ..History::default() }).unwrap();
    std::fs::read_to_string(out.path().join(&row.evidence).join("timeline.html")).unwrap()
}

pub fn chart_in(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    let (json, _) = rest.split_once("</script>").unwrap();
    serde_json::from_str(json).unwrap()
}

fn items<'a>(chart: &'a Value, lane: &str) -> &'a [Value] {
    chart["lanes"].as_array().unwrap().iter().find(|other| other["name"] == lane).unwrap()["items"].as_array().unwrap()
}

/// Each item as `from..to label`, in milliseconds.
pub fn outline(chart: &Value, lane: &str) -> Vec<String> {
    let millis = |time: &Value| time.as_u64().unwrap() / 1000;
    items(chart, lane)
        .iter()
        .map(|item| format!("{}..{} {}", millis(&item["from"]), millis(&item["to"]), item["label"].as_str().unwrap()))
        .collect()
}

#[test]
fn a_members_lane_changes_with_its_role_or_term_and_not_with_each_poll() {
    let chart = chart_in(&page(&failure(), sample::history(0, "").records));
    assert_eq!(
        outline(&chart, "etcd-0"),
        ["200..5000 follower · term 2", "5000..5200 no leader · term 3", "5200..20000 leader · term 3"]
    );
    assert_eq!(
        outline(&chart, "etcd-2"),
        ["200..4040 leader · term 2", "4040..10000 no answer", "10000..20000 no leader · term 2"]
    );
    assert_eq!(items(&chart, "etcd-1")[2]["details"][0], "follows etcd-0");
}

#[test]
fn statuses_are_put_in_order_of_time_and_a_role_ends_soon_after_the_last() {
    let chart = chart_in(&page(&failure(), vec![at(2.0, status(1, 1, 3)), at(1.0, status(1, 0, 2))]));
    assert_eq!(outline(&chart, "etcd-0"), ["1000..2000 no leader · term 2", "2000..4000 leader · term 3"]);
}

#[test]
fn a_return_pairs_with_its_own_call_and_a_call_with_none_is_an_error() {
    let served = |call| Event::Return { call, outcome: Outcome::Ok(Reply::default()) };
    let calls = (0..3).map(|call| at(1.0 + call as f64 / 1000.0, invoke(call, "etcd-0")));
    let chart = chart_in(&page(
        &failure(),
        calls.chain([at(1.004, served(1)), at(1.5, served(0)), at(1.6, served(77))]).collect(),
    ));
    assert_eq!(chart["levels"][0], json!({"width": 10_000, "buckets": [[100, 2, 1, 3000, 500_000, 500_000]]}));
    assert_eq!(items(&chart, "calls to etcd-0")[0]["details"][1], "1 × no reply before the history ends");
}

#[test]
fn every_level_counts_every_call() {
    let chart = chart_in(&page(&failure(), sample::history(5000, "refused").records));
    let levels = chart["levels"].as_array().unwrap();
    assert!(levels.len() > 1);
    for level in levels {
        let calls = level["buckets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|bucket| bucket[1].as_u64().unwrap() + bucket[2].as_u64().unwrap());
        assert_eq!(calls.sum::<u64>(), 5000);
    }
}

#[test]
fn faults_that_overlap_get_a_lane_each_and_one_never_healed_runs_to_the_end() {
    let fault = |fault, kind: &str| Event::FaultInjected { fault, step: 0, kind: kind.into(), members: Vec::new() };
    let records = vec![
        at(1.0, fault(0, "pause")),
        at(2.0, fault(1, "kill")),
        at(3.0, Event::FaultHealed { fault: 0 }),
        at(4.0, fault(2, "delay")),
    ];
    let chart = chart_in(&page(&failure(), records));
    assert_eq!(outline(&chart, "faults"), ["1000..3000 pause", "4000..19000 delay"]);
    assert_eq!(outline(&chart, "faults (2)"), ["2000..19000 kill"]);
}

#[test]
fn merging_the_items_of_a_crowded_lane_keeps_its_one_bad_item() {
    let node = |tick: u32| Event::Node { name: "worker".into(), ready: tick != 7777, cordoned: tick % 2 == 1 };
    let chart = chart_in(&page(&failure(), (0..20_000).map(|tick| at(f64::from(tick), node(tick))).collect()));
    let items = items(&chart, "worker");
    let bad: Vec<_> = items.iter().filter(|item| item["style"] == "bad").collect();
    assert!(items.len() <= 4000);
    assert_eq!(bad.len(), 1);
    assert!(bad[0]["label"].as_str().unwrap().ends_with("events, such as: not ready, cordoned"));
    assert!((bad[0]["from"].as_u64()..=bad[0]["to"].as_u64()).contains(&Some(7_777_000_000)));
}

#[test]
fn merging_does_not_spread_a_brief_failure_over_the_long_healthy_period_after_it() {
    let node = |tick: u32| Event::Node { name: "worker".into(), ready: tick % 2 == 1, cordoned: false };
    let chart = chart_in(&page(&failure(), (0..10_000).map(|tick| at(f64::from(tick) / 1000.0, node(tick))).collect()));
    assert_eq!(outline(&chart, "worker").last().unwrap(), "9999..19000 ready");
}

#[test]
fn a_day_of_noisy_events_stays_under_five_mebibytes() {
    let noise = "<".repeat(1000);
    let records = (0..8000).flat_map(|tick| {
        let events = [
            Event::KubeEvent { object: (&noise).into(), reason: (&noise).into(), message: noise.clone() },
            Event::Node { name: format!("node-{tick}"), ready: true, cordoned: false },
            log("etcd-0", "logs/etcd-0.log", &noise),
            invoke(tick, "etcd-0"),
        ];
        events.map(|event| at(tick as f64 * 10.8, event))
    });
    let page = page(&failure(), records.collect());
    assert!(page.len() < 5 << 20, "{} bytes", page.len());
    assert!(!items(&chart_in(&page), "7977 more").is_empty());
}

#[test]
fn the_excerpt_has_the_lines_near_the_failure_from_every_file() {
    let chatter = (0..1000)
        .map(|line| at(18.5 + f64::from(line) / 1000.0, log("chatty", "logs/chatty.log", &format!("chatter {line}."))));
    let page = page(&failure(), chatter.chain([at(3.0, log("etcd-2", "logs/etcd-2.log", "its last words"))]).collect());
    let shown = ["its last words", "chatter 492.", "chatter 493.", "chatter 503.", "chatter 504."]
        .map(|line| page.contains(line));
    assert_eq!(shown, [true, false, true, true, false]);
}

#[test]
fn nothing_from_a_history_or_a_row_becomes_markup_or_a_link_to_elsewhere() {
    let row = Row { source: Some("javascript:alert(1)".into()), ..sample::failure_with_text(HOSTILE) };
    let mut records = sample::history(30, HOSTILE).records;
    records
        .extend(["../../secret", "/secret", "javascript:alert(1)"].map(|file| at(19.0, log(HOSTILE, file, HOSTILE))));
    let page = page(&row, records);
    for forbidden in ["<img", "<!--", "\x1b", "\0", "\u{202e}", "href=\"javascript:", "secret\""] {
        assert!(!page.contains(forbidden), "{forbidden:?}");
    }
    assert!(page.contains("href=\"javascript%3Aalert%281%29\""));
}
