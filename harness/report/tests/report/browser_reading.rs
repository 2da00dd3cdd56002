//! Finding things on the pages in a real browser: with filters, after a zoom, and on a phone.

use crate::browser::{TIMELINE, WHOLE_RUN, assert_shows, focused, item, open};
use crate::chromium::{CONTROL, Chromium};
use crate::evidence::judged_writes;
use crate::merge::merged;
use crate::sample::{self, MARKUP, at, log};
use quorate_judge::history::{Event, History};
use quorate_judge::{Recovery, Verdict};
use quorate_report::{Report, Row, write_report};
use serde_json::{Value, json};

fn open_timeline(test: &str, row: &Row, history: &History) -> Chromium {
    let mut browser = Chromium::start();
    browser.open(&sample::folder(test, row, history).join(TIMELINE));
    browser
}

fn visible(browser: &mut Chromium, selector: &str) -> Value {
    let all = format!("[...document.querySelectorAll({})]", json!(selector));
    browser.eval(&format!("{all}.filter((e) => e.checkVisibility()).map((e) => e.textContent)"))
}

#[test]
#[ignore = "needs Chromium"]
fn a_verdict_in_the_filter_selects_only_that_verdict_and_back_keeps_the_filter() {
    let mut browser = open("verdict-filter", "index.html");
    browser.type_into("#filter", "failover");
    assert_eq!(visible(&mut browser, "#scenarios .name").as_array().unwrap().len(), 5);
    browser.type_into("#filter", "fail");
    assert_eq!(visible(&mut browser, "#scenarios .name"), json!(["dns/my-corefile"]));

    browser.click("#scenarios tr:not([hidden]) a");
    browser.wait_for("document.readyState === 'complete' && document.querySelector('#chart') !== null");
    browser.eval("setTimeout(() => history.back())");
    browser.wait_for("document.readyState === 'complete' && document.querySelector('#filter')?.value === 'fail'");
    assert_eq!(visible(&mut browser, "#scenarios .name"), json!(["dns/my-corefile"]));
}

#[test]
#[ignore = "needs Chromium"]
fn an_inconclusive_check_differs_from_a_failed_one_in_word_and_colour() {
    let mut row = sample::failure();
    row.judgement.checks.push(sample::check("watches", Verdict::Inconclusive, "no watch was opened"));
    let out = sample::folder("inconclusive", &row, &sample::history(0, ""));
    let mut browser = Chromium::start();
    for (page, badges) in [("index.html", "#attention .fail dd .badge"), (TIMELINE, ".lead .notice .badge")] {
        browser.open(&out.join(page));
        assert_eq!(visible(&mut browser, badges), json!(["fail", "inconclusive"]), "{page}");
        let colours = format!("[...document.querySelectorAll('{badges}')].map((e) => getComputedStyle(e).color)");
        assert_eq!(browser.eval(&format!("new Set({colours}).size")), 2, "{page}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_merged_run_shows_the_seed_of_each_input() {
    let run = |name, seed| Report { seed, ..sample::report(vec![sample::row(name, Verdict::Pass)]) };
    let first_two = merged(&[run("a", 11), run("b", 22)]).unwrap();
    let out = tempfile::tempdir().unwrap();
    write_report(&merged(&[first_two, run("c", 11), run("d", 33)]).unwrap(), out.path()).unwrap();
    let mut browser = Chromium::start();
    browser.open(&out.path().join("index.html"));
    assert_shows(&mut browser, ".facts", "Seeds 11, 22, 33");
}

#[test]
#[ignore = "needs Chromium"]
fn the_recovery_table_names_the_nodes_and_explains_its_dashes_and_phases() {
    let mut row = sample::failure();
    let kill = row.judgement.recoveries[0].clone();
    let phases = [("rejoined".into(), 3.0)].into();
    row.judgement.recoveries.push(Recovery { fault: 1, kind: "drain".into(), members: vec![], phases, ..kill });
    let mut history = sample::history(0, "");
    for record in history.records.iter_mut().filter(|record| record.at > 4_000_000) {
        if let Event::Pod(pod) = &mut record.event {
            pod.node = Some("worker3".into());
        }
    }
    history.records.extend([
        at(0.0, Event::Node { name: "worker2".into(), ready: true, cordoned: false }),
        at(12.0, Event::FaultProof { fault: 1, effective: true, evidence: "worker2 cordoned".into() }),
    ]);
    let mut browser = open_timeline("recovery", &row, &history);
    assert_shows(&mut browser, "#recovery tbody tr:first-child", "kill etcd-2\n\non node worker\n\n4.000 s");
    assert_shows(&mut browser, "#recovery tbody tr:last-child", "drain\n\non node worker2\n\n4.000 s");
    assert_shows(&mut browser, "#recovery dl", "rejoined\nFrom the heal until");
    assert_shows(&mut browser, "#recovery dl", "(a dash)\nNothing was measured.");
}

#[test]
#[ignore = "needs Chromium"]
fn the_longest_outage_is_marked_across_the_chart_and_its_measure_leads_to_it() {
    let (row, history) = judged_writes(&[2.0, 3.0, 7.0, 9.9]);
    let mut browser = open_timeline("outage", &row, &history);
    let band = "((e) => [e.offsetLeft, e.offsetWidth].map((x) => Math.round(12 * x / e.parentElement.offsetWidth)))";
    assert_eq!(browser.eval(&format!("{band}(document.querySelector('#backdrop .outage'))")), json!([3, 4]));
    browser.click(".measures a");
    assert_eq!(focused(&mut browser), "longest outage: write-outage 4 s, 3.000 to 7.000 s");
    assert_eq!(browser.text("#range"), "2.400 to 7.600 s");
}

#[test]
#[ignore = "needs Chromium"]
fn the_log_excerpt_is_readable_tall_and_can_be_filtered() {
    let entry = json!({"level": "warn", "ts": "2026", "caller": "a.go:1", "msg": MARKUP, "addr": [1], "error": "EOF"});
    let mut history = sample::history(0, "plain {text}");
    for member in 3..7 {
        let line = |tick| log(&format!("etcd-{member}"), &format!("logs/{member}.log"), &format!("tick {tick}"));
        history.records.extend((0..8).map(|tick| at(18.0, line(tick))));
    }
    history.records.push(at(18.95, log("etcd-2", "logs/etcd-2.log", &entry.to_string())));
    let mut browser = open_timeline("log", &sample::failure(), &history);
    assert!(browser.eval("document.querySelector('.log').clientHeight").as_u64().unwrap() > 600);
    browser.type_into(".excerpt input", "WARN etcd-2");
    assert_eq!(visible(&mut browser, ".log samp"), json!([format!("warn {MARKUP}  error=EOF  addr=[1]")]));
    assert_shows(&mut browser, ".excerpt output", "1 of 43 lines");
    assert_shows(&mut browser, ".log .now", "healthy-members");
    browser.type_into(".excerpt input", "etcd-0");
    assert_eq!(visible(&mut browser, ".log samp"), json!(["plain {text}"]));
}

#[test]
#[ignore = "needs Chromium"]
fn the_keys_work_after_each_way_of_zooming_with_the_mouse() {
    let mut browser = open("keys-after-mouse", TIMELINE);
    browser.drag(".latency .track", 0.5, 0.75);
    browser.press("+", 0);
    assert_eq!(browser.text("#range"), "11.250 to 13.750 s");
    browser.press("ArrowRight", 0);
    assert!(focused(&mut browser).starts_with("steps: expect: {healthy-members: 3}"));
    assert_eq!(browser.text("#range"), "11.250 to 13.750 s");

    let zooms: [fn(&mut Chromium); 2] =
        [|browser| browser.click("#zoom-in"), |browser| browser.wheel("#ticks", -50.0, CONTROL)];
    for zoom in zooms {
        browser.click("h1");
        zoom(&mut browser);
        browser.wait_for(&format!("document.querySelector('#range').value !== '{WHOLE_RUN}'"));
        browser.press("0", 0);
        assert_eq!(browser.text("#range"), WHOLE_RUN);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn on_a_phone_lane_names_are_whole_and_a_finger_pans() {
    let mut history = sample::history(600, "");
    let node = |name: &str| at(0.0, Event::Node { name: name.into(), ready: true, cordoned: false });
    history.records.extend(["quorate-6701a566-worker2", "quorate6701a566controlplane"].map(node));
    let mut browser = open_timeline("phone", &sample::failure(), &history);
    browser.resize(375, 800);
    browser.next_frame();
    let names = "[...document.querySelectorAll('.lane > span')]";
    let is_cut = "(e) => e.scrollWidth > e.clientWidth || e.offsetHeight > e.parentElement.offsetHeight";
    assert_eq!(browser.eval(&format!("{names}.filter({is_cut}).map((e) => e.textContent)")), json!([]));

    let start = |browser: &mut Chromium| browser.text("#range").split(' ').next().unwrap().parse::<f64>().unwrap();
    browser.click("#zoom-in");
    browser.click("#pan-earlier");
    assert_eq!(browser.text("#range"), "2.500 to 12.500 s");
    browser.swipe(".latency .track", 0.75, 0.25);
    assert!((start(&mut browser) - 7.5).abs() < 0.1, "{}", browser.text("#range"));
    browser.swipe(&item("worker: ready"), 0.25, 0.5);
    assert!((start(&mut browser) - 5.0).abs() < 0.1, "{}", browser.text("#range"));
    browser.click("#zoom-reset");
    browser.swipe(".latency .track", 0.5, 0.75);
    assert!((start(&mut browser) - 10.0).abs() < 0.1, "with the whole run shown, a finger zooms");
}
