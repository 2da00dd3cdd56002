//! The pages in a real browser. Any script error, policy violation or network request fails the test.

use crate::chromium::{CONTROL, Chromium, SHIFT};
use crate::sample::{self, HOSTILE, MARKUP};
use quorate_judge::Verdict;
use quorate_judge::history::{Event, History};
use serde_json::json;

pub const TIMELINE: &str = "dns/my-corefile/timeline.html";
pub const WHOLE_RUN: &str = "0.000 to 20.000 s";

pub fn open(test: &str, page: &str) -> Chromium {
    let mut row = sample::failure();
    row.judgement.checks[0].counterexample = vec!["etcd-2 last had a leader at 4.0 s.".into()];
    let out = sample::folder(test, &row, &sample::history(6000, "connection refused"));
    let mut browser = Chromium::start();
    browser.open(&out.join(page));
    browser
}

pub fn item(label: &str) -> String {
    format!("#chart [aria-label^='{label}']")
}

pub fn focused(browser: &mut Chromium) -> String {
    browser.eval("((e) => e.ariaLabel ?? (e.id || e.innerText))(document.activeElement)").as_str().unwrap().to_owned()
}

#[track_caller]
pub fn assert_shows(browser: &mut Chromium, selector: &str, expected: &str) {
    let text = browser.text(selector);
    assert!(text.contains(expected), "expected {selector} to show {expected:?}; saw {text:?}");
}

#[test]
#[ignore = "needs Chromium"]
fn markup_in_keys_names_and_logs_is_shown_as_text() {
    let out = sample::folder("markup", &sample::failure_with_text(HOSTILE), &sample::history(600, HOSTILE));
    let mut browser = Chromium::start();
    browser.open(&out.join(TIMELINE));
    for selector in ["h1", ".counterexample", ".log", "#causes", "#recovery", "#step-3", "#chart"] {
        assert_shows(&mut browser, selector, MARKUP);
    }
    browser.hover(&item("events: Started"), 0.5);
    assert_shows(&mut browser, "#detail", &format!("{MARKUP}\\u{{1b}}[2J"));
    assert_eq!(browser.eval("[document.images.length, document.scripts.length]"), json!([0, 2]));

    browser.click("nav a");
    browser.wait_for("document.querySelector('#repeats') !== null");
    for selector in ["#attention", "#scenarios", "#repeats"] {
        assert_shows(&mut browser, selector, MARKUP);
    }
    assert_eq!(browser.eval("document.images.length"), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn buttons_dragging_and_the_wheel_zoom() {
    let mut browser = open("zoom", TIMELINE);
    let fault = format!("document.querySelector({})", json!(item("faults: kill")));
    let share = format!("Math.round(100 * {fault}.offsetWidth / {fault}.parentElement.offsetWidth)");
    assert_eq!((browser.text("#range"), browser.eval(&share)), (WHOLE_RUN.into(), json!(25)));
    browser.click("#zoom-in");
    assert_eq!((browser.text("#range"), browser.eval(&share)), ("5.000 to 15.000 s".into(), json!(40)));
    browser.click("#zoom-out");
    browser.click("#zoom-out");
    assert_eq!(browser.text("#range"), WHOLE_RUN);

    browser.drag(".latency .track", 0.75, 0.5);
    assert_eq!(browser.text("#range"), "10.000 to 15.000 s");
    assert_eq!(browser.eval(&format!("{fault}.checkVisibility()")), false);
    browser.click("#zoom-reset");
    browser.wheel("#ticks", 50.0, 0);
    assert_eq!(browser.text("#range"), WHOLE_RUN);
    browser.wheel("#ticks", -50.0, CONTROL);
    browser.wait_for("document.querySelector('#range').value.startsWith('3.9')");
}

#[test]
#[ignore = "needs Chromium"]
fn hovering_shows_the_detail_of_each_kind_of_lane() {
    let mut browser = open("hover", TIMELINE);
    for (label, detail) in [
        ("faults: kill etcd-2", "took effect: its container exited"),
        ("etcd-1: follower · term 3", "follows etcd-0"),
        ("etcd-2: Pending", "on worker"),
        ("worker: ready", "0.000 to 20.000 s (20 s)"),
        ("PTR etcd-2: NXDOMAIN", "PTR 10.244.131.5"),
        ("etcd-0 peer: refused", "connection refused"),
    ] {
        browser.hover(&item(label), 0.5);
        assert_shows(&mut browser, "#detail", detail);
    }
    browser.hover(".latency .track", 0.1);
    assert_shows(&mut browser, "#detail", "served, 0 failed\n\nmedian 1.");
    browser.hover(".latency .track", 0.23);
    assert_shows(&mut browser, "#detail", "\n0 served");
    browser.hover("h1", 0.5);
    assert_eq!(browser.text("#detail"), "");
}

/// What the timeline shows after some keys were pressed.
struct Shown {
    focus: String,
    detail: String,
    range: String,
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_alone_moves_zooms_and_opens() {
    let mut browser = open("keyboard", TIMELINE);
    let mut after = |keys: &[&str], modifiers| {
        keys.iter().for_each(|key| browser.press(key, modifiers));
        Shown { focus: focused(&mut browser), detail: browser.text("#detail"), range: browser.text("#range") }
    };
    assert!((0..12).any(|_| after(&["Tab"], 0).focus == "zoom-reset"));
    let Shown { focus, detail, .. } = after(&["Tab"], 0);
    assert_eq!(focus, "steps: wait: 3.5s, 0.500 to 4.000 s");
    assert!(detail.contains("my-corefile.yaml:6"), "{detail}");

    let Shown { focus, detail, .. } = after(&["ArrowRight", "ArrowDown"], 0);
    assert!(focus.starts_with("faults: kill etcd-2") && detail.contains("took effect"), "{focus}: {detail}");
    assert_eq!(after(&["Escape"], 0).detail, "");
    assert_eq!(after(&["+"], 0).range, "3.250 to 13.250 s");
    let Shown { focus, range, .. } = after(&["ArrowRight"; 3], SHIFT);
    assert_eq!((&focus[..6], &range[..]), ("faults", "10.000 to 20.000 s"), "panning away keeps the focus");
    assert_eq!(after(&["0"], 0).range, WHOLE_RUN);

    let Shown { focus: bucket, detail, .. } = after(&["ArrowDown"; 6], 0);
    assert!(bucket.starts_with("calls that started") && detail.contains("served"), "{bucket}: {detail}");
    assert_ne!(after(&["ArrowRight"], 0).focus, bucket);
    assert_eq!(after(&["Tab"], 0).focus, "expect: {healthy-members: 3}", "the chart is one tab stop");
    assert!(after(&["Tab"], SHIFT).focus.starts_with("calls that started"));
    after(&["ArrowUp"; 9], 0);
    assert_eq!(after(&["End", "Enter"], 0).focus, "step-3");
}

#[test]
#[ignore = "needs Chromium"]
fn links_lead_from_the_summary_to_a_failure_its_step_its_moment_and_its_logs() {
    let mut browser = open("links", "index.html");
    assert_eq!(browser.eval("document.querySelectorAll('a[href*=ipv6]').length"), 0, "a skipped row has no timeline");
    browser.click("#attention dd a");
    browser.wait_for("document.readyState === 'complete' && location.hash === '#finding-0'");
    assert_shows(&mut browser, ":target .counterexample", "etcd-2 last had a leader");
    assert_shows(&mut browser, ":target .log", "connection refused");
    let dangling = "[...document.querySelectorAll('a[href^=\"#\"]')].filter((a) => !document.querySelector(a.hash)).map((a) => a.hash)";
    assert_eq!(browser.eval(dangling), json!([]));

    browser.click("#finding-0 a[href^='#step']");
    assert_shows(&mut browser, ":target", "expect: {healthy-members: 3}");
    browser.click("#finding-0 [data-reveal]");
    assert_eq!(
        (focused(&mut browser), browser.text("#range")),
        ("findings: healthy-members, 19.000 s".into(), "16.000 to 20.000 s".into())
    );
    browser.click(&item("findings"));
    assert_eq!(focused(&mut browser), "finding-0");

    let log = browser.eval("document.querySelector('.log a').href");
    assert_eq!(browser.eval("document.querySelector('#evidence a[href^=logs]').href"), log);
    browser.click(".log a");
    browser.wait_for("document.body.innerText === 'the whole log'");
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_reaches_an_event_that_another_covers() {
    let event =
        |reason: &str| Event::KubeEvent { object: "pod/a".into(), reason: reason.into(), message: String::new() };
    let records =
        vec![sample::at(1.0, event("Pulled")), sample::at(1.0, event("Created")), sample::at(9.0, Event::End)];
    let out = sample::folder("covered", &sample::row("a", Verdict::Pass), &History { records, ..History::default() });
    let mut browser = Chromium::start();
    browser.open(&out.join("a/timeline.html"));
    browser.click(&item("events: Pulled"));
    assert_eq!(browser.text(&item("events: Created")), "");
    browser.press("ArrowRight", 0);
    assert_eq!(focused(&mut browser), "events: Created, 1.000 s");
    assert_shows(&mut browser, "#detail", "Created");
}

/// The least contrast ratio between any shown text and what lies behind it, and the page's own luminance.
const CONTRAST: &str = include_str!("contrast.js");

#[test]
#[ignore = "needs Chromium"]
fn both_themes_are_legible_and_the_switch_overrides_the_system() {
    for page in ["index.html", TIMELINE] {
        let mut browser = open("themes", page);
        for (system, switched, is_dark) in
            [("light", false, false), ("dark", false, true), ("dark", true, false), ("light", true, true)]
        {
            browser.prefer(system);
            if switched {
                browser.click("#theme");
            }
            browser.next_frame();
            let seen = browser.eval(CONTRAST);
            assert_eq!(seen["page"].as_f64().unwrap() < 0.5, is_dark, "{page}, {system}, switched: {switched}");
            assert_eq!(browser.eval("document.querySelector('#theme').ariaPressed"), is_dark.to_string());
            assert!(seen["least"]["ratio"].as_f64().unwrap() >= 4.5, "{page}, dark: {is_dark}: {seen}");
        }
    }
}

#[test]
#[ignore = "needs Chromium"]
fn each_style_has_a_sign_of_its_own_as_well_as_a_colour() {
    let mut browser = open("signs", TIMELINE);
    let signs = "['leader', 'follower', 'good', 'warning', 'absent', 'fault', 'bad'].map((style) => \
                 getComputedStyle(document.querySelector(`.item.${style}:not(.no-icon)`), '::before').content)";
    assert_eq!(browser.eval(&format!("new Set({signs}.filter((sign) => sign !== 'none')).size")), 7);
}

#[test]
#[ignore = "needs Chromium"]
fn a_phone_needs_no_sideways_scrolling() {
    for page in ["index.html", TIMELINE] {
        let mut browser = open("narrow", page);
        browser.resize(375, 800);
        browser.next_frame();
        assert_eq!(
            browser.eval("((page) => page.scrollWidth - page.clientWidth)(document.documentElement)"),
            0,
            "{page}"
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_filter_keeps_the_rows_with_every_word() {
    let mut browser = open("filter", "index.html");
    browser.click("#filter");
    browser.call("Input.insertText", json!({"text": "NET/ skipped"}));
    assert_eq!(
        browser.eval("[...document.querySelectorAll('#scenarios tr:not([hidden]) .name')].map((e) => e.innerText)"),
        json!(["net/ipv6"])
    );
    browser.call("Input.insertText", json!({"text": " nothing"}));
    assert_shows(&mut browser, "#no-match", "No scenario matches.");
}

#[test]
#[ignore = "needs Chromium"]
fn an_empty_history_gives_a_page_that_says_so() {
    let out = sample::folder("empty", &sample::row("empty", Verdict::Inconclusive), &History::default());
    let mut browser = Chromium::start();
    browser.open(&out.join("empty/timeline.html"));
    assert_shows(&mut browser, "#timeline", "Nothing was recorded.");
}
