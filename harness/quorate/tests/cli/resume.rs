//! An interrupted qualification resumes, and a later one is compared with it.

use crate::test_dir::{TestDir, finish};

#[test]
#[ignore = "slow"]
fn an_interrupted_run_resumes_and_a_later_one_is_held_against_it() {
    let dir = TestDir::with_exclusive_docker();
    let qualify = "qualify --target reference --requirement core/bootstrap,core/spread";
    let child = dir.start_until(&format!("{qualify} --out good"), "[2/2]");
    assert!(std::process::Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
    finish(child).assert_exit(3, &["UNDECIDED"]);
    dir.run(&format!("{qualify} --out good")).assert_exit(0, &["with 1 trial done", "[1/1] core/spread", "PARTIAL"]);
    assert!(dir.read("good/summary.md").contains("sha256:"));

    let worse = "--set defects=[no-anti-affinity] --budget core/bootstrap:set-up=1ms --baseline good/report.json";
    dir.run(&format!("{qualify} {worse}")).assert_exit(1, &["NO-GO", "its budget is 0.001 s"]);
    assert_eq!(dir.report("quorate-out")["changes"].as_array().unwrap().len(), 2);
}
