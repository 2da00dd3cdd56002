//! An interrupted qualification resumes, and a later one is compared with it.

use crate::test_dir::{TestDir, finish, send_signal};

#[test]
#[ignore = "slow: qualifies a target three times on kind"]
fn an_interrupted_qualification_resumes_and_then_serves_as_a_baseline() {
    let dir = TestDir::with_docker();
    let qualify = "qualify --target reference --requirement core/bootstrap,core/spread";
    let child = dir.start_until(&format!("{qualify} --out good"), "[2/2]");
    send_signal(&child, "TERM");
    finish(child).assert_exit(3, &["UNDECIDED"]);
    dir.run(&format!("{qualify} --out good")).assert_exit(0, &["with 1 trial done", "[1/1] core/spread", "PARTIAL"]);
    assert!(dir.read("good/summary.md").contains("sha256:"));

    let worse = "--set defects=[no-anti-affinity] --budget core/bootstrap:set-up=1ms --baseline good/report.json";
    dir.run(&format!("{qualify} {worse}")).assert_exit(1, &["NO-GO", "its budget is 0.001 s"]);
    assert_eq!(dir.report("quorate-out")["changes"].as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "slow: qualifies a target three times on kind"]
fn a_target_with_a_run_step_starts_again_unless_it_is_told_to_resume() {
    let dir = TestDir::with_docker();
    let with_run_step = include_str!("../../../../fixtures/targets/reference.yaml").replace(
        "apply: reference/",
        concat!("apply: ", env!("CARGO_MANIFEST_DIR"), "/../../fixtures/targets/reference/"),
    ) + "backup: [run: [\"true\"]]\n";
    dir.write("mine.yaml", with_run_step);
    let qualify = "qualify --target mine.yaml --requirement core/bootstrap,core/spread";
    // The second run reaches a second trial only if it starts again.
    for _ in 0..2 {
        let child = dir.start_until(qualify, "[2/2]");
        send_signal(&child, "TERM");
        finish(child).assert_exit(3, &["UNDECIDED"]);
    }
    dir.run(&format!("{qualify} --resume")).assert_exit(0, &["with 1 trial done", "[1/1] core/spread", "PARTIAL"]);
    assert_eq!(dir.report_rows().len(), 2);
}
