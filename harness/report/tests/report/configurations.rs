//! How a report shows a target's configuration, TLS mode and parameters.

use crate::chromium::Chromium;
use crate::merge::merged;
use crate::plan::*;
use crate::sample::{HOSTILE, MARKUP};
use quorate_judge::Verdict::{Fail, Pass};
use quorate_report::{Configuration, Report, Subject, terminal, write_report};
use std::path::Path;

fn configured(name: &str, tls: &str, volume: &str, seed: u64) -> Report {
    let configuration =
        Configuration { name: name.into(), description: Some("For a test.".into()), needs_other_tls: [].into() };
    let mut report = passing(|plan| {
        plan.subjects = vec![Subject {
            configuration: Some(configuration),
            tls: Some(tls.into()),
            parameters: [("volume".into(), volume.into())].into(),
            ..subject(&format!("chart:{name}"), "3.5.16")
        }];
    });
    report.seed = seed;
    for (number, row) in report.scenarios.iter_mut().enumerate() {
        row.seed = seed;
        row.evidence = number.to_string();
    }
    report
}

fn side_by_side(volume: &str) -> Report {
    let defaults = with_verdict(configured("defaults", "none", "ephemeral", 11), 1, Fail);
    merged(&[defaults, configured("hardened", "mutual", volume, 22)]).unwrap()
}

#[test]
fn every_rendering_shows_each_configuration_with_its_own_decision() {
    let report = side_by_side("8Gi");
    let subjects = &json(&report)["subjects"];
    assert_eq!([&subjects[0]["decision"], &subjects[1]["decision"]], ["no-go", "go"]);
    let lines = "chart:hardened\n  Configuration: hardened (For a test)\n  TLS mode: mutual\n  Parameter volume: 8Gi\n";
    assert_decision(&report, "no-go", Fail, lines);
    for (file, facts) in [
        ("summary.md", ["TLS none |", "Parameter volume: ephemeral", "seeds 11, 22"]),
        ("index.html", ["<dd>defaults (For a test)", "TLS none, ", "volume:</span> 8Gi"]),
        ("junit.xml", [".configuration\" value=\"defaults", ".tls\" value=\"none", ".parameter.volume\" value=\"8Gi"]),
    ] {
        facts.iter().for_each(|fact| assert_contains(&written(&report, file), fact));
    }
}

#[test]
fn the_decision_on_one_configuration_names_it() {
    let report = configured("hardened", "mutual", "8Gi", 1);
    assert_decision(&report, "go", Pass, "(3 requirements) in the configuration hardened; 3 passed");
    assert!(!terminal::qualification(&side_by_side("8Gi"), false).contains("in the configuration"));
}

#[test]
fn a_configurations_text_stays_text() {
    let report = configured(HOSTILE, HOSTILE, HOSTILE, 1);
    roxmltree::Document::parse(&written(&report, "junit.xml")).unwrap();
    for file in ["index.html", "junit.xml", "summary.md"] {
        let text = written(&report, file);
        assert!(!text.replace("\\<", "").contains("<img") && !text.contains('\x1b'), "{file}");
    }
    assert!(!terminal::qualification(&report, false).contains('\x1b'));
}

#[test]
#[ignore = "needs Chromium"]
fn a_merged_page_leads_from_each_column_to_its_parameters_and_its_seed() {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report/configurations");
    write_report(&side_by_side(HOSTILE), &out).unwrap();
    let mut browser = Chromium::start();
    browser.open(&out.join("index.html"));
    assert_contains(&browser.text("#run"), "Seeds\n11, 22");
    browser.click(".matrix thead th:last-child a");
    for fact in ["chart:hardened", "Seed\n22\n", MARKUP] {
        assert_contains(&browser.text(":target"), fact);
    }
}
