//! An image for another processor is the lab's failure.

use crate::script::*;
use quorate_judge::Verdict::{Fail, Inconclusive};
use quorate_judge::history::Role;

#[test]
fn a_program_that_cannot_run_on_this_architecture_makes_a_failure_inconclusive() {
    let judged = |role, line| Script::new().at(100).log("etcd-0", role, line).at(0).fail(2000, "none").judge();
    for line in [
        "exec /usr/local/bin/etcd: exec format error",
        "standard_init_linux.go:228: exec user process caused: exec format error",
        "exec container process `/usr/local/bin/etcd`: Exec format error",
        r#"{"msg":"exec container process `/etcd`: Exec format error","level":"error"}"#,
        "etcd on unsupported platform without ETCD_UNSUPPORTED_ARCH=arm64 set",
        r#"{"level":"error","msg":"refusing to run etcd on unsupported architecture since ETCD_UNSUPPORTED_ARCH is not set"}"#,
    ] {
        for role in [Role::Member, Role::Other] {
            let judgement = judged(role, line);
            assert_eq!(judgement.verdict, Inconclusive, "{line}");
            assert!(
                judgement.reason.unwrap().contains("processor architecture, or its program is invalid; see etcd-0.log")
            );
        }
    }
    for line in [
        r#"running etcd on unsupported architecture "arm64" since ETCD_UNSUPPORTED_ARCH is set"#,
        r#"{"msg":"slow request","key":"exec /a: exec format error"}"#,
    ] {
        assert_eq!(judged(Role::Member, line).verdict, Fail, "{line}");
    }
}
