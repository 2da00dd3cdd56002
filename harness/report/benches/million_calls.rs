//! The report of a million-call run: how large it is, and how soon Chromium has drawn it. Fails beyond either limit.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/report/chromium.rs"]
mod chromium;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/report/sample.rs"]
mod sample;

use chromium::Chromium;
use quorate_judge::history::{Event, History};
use std::process::ExitCode;
use std::time::{Duration, Instant};

const CALLS: u64 = 1_000_000;
/// How much longer than the sample's 20 s the run lasts. The calls then come at about 2,000 a second.
const STRETCH: u64 = 25;
const NOISE: u32 = 20_000;
const OPENINGS: usize = 5;
const SIZE_LIMIT: u64 = 5 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// With more Kubernetes events than the chart can hold, so that the page is as crowded as it gets.
fn history() -> History {
    let mut history = sample::history(CALLS, "connection refused");
    for tick in 0..NOISE {
        let seconds = 20.0 * f64::from(tick) / f64::from(NOISE);
        let message = format!("Readiness probe {tick} failed: HTTP probe failed with statuscode: 503");
        history.records.push(sample::at(seconds, sample::log("etcd-2", "logs/etcd-2.log", &message)));
        history.records.push(sample::at(
            seconds,
            Event::KubeEvent { object: "pod/etcd-2".into(), reason: "Unhealthy".into(), message },
        ));
    }
    history.records.iter_mut().for_each(|record| record.at *= STRETCH);
    history
}

fn main() -> ExitCode {
    let row = sample::failure();
    let history = history();
    let started = Instant::now();
    let out = sample::folder("million-calls", &row, &history);
    println!("calls: {CALLS}, in {} records", history.records.len());
    println!("written in: {:.2} s", started.elapsed().as_secs_f64());

    let timeline = out.join(&row.evidence).join("timeline.html");
    let files = [timeline.clone(), out.join("index.html"), out.join("report.json"), out.join("junit.xml")];
    let size: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
    println!("size: {:.2} MiB (limit 5)", size as f64 / f64::from(1 << 20));

    // Each opening has a new browser, so that nothing is cached, and runs from the navigation to the second frame.
    let mut openings = [(); OPENINGS].map(|()| {
        let mut browser = Chromium::start();
        let started = Instant::now();
        browser.open(&timeline);
        let took = started.elapsed();
        assert!(browser.text(".facts").contains("1,000,000 calls"));
        assert_eq!(browser.eval("document.querySelector('.latency .median').getTotalLength() > 0"), true);
        took
    });
    openings.sort();
    let median = openings[OPENINGS / 2];
    let slowest = openings[OPENINGS - 1];
    println!(
        "opens in: median {:.2} s, slowest of {OPENINGS} {:.2} s (limit 2)",
        median.as_secs_f64(),
        slowest.as_secs_f64()
    );
    if size < SIZE_LIMIT && slowest <= TIME_LIMIT { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
