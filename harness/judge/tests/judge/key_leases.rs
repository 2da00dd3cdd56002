//! A read or a watch event must have each key with the lease of the put that wrote its value.

use crate::script::*;
use quorate_judge::FailureCode::{self, ReadWrongLease, ReadWrongValue, WatchWrongLease};
use quorate_judge::Verdict;
use quorate_judge::history::*;

/// Grants the leases 7 and 8, and puts `k1` on `lease` at revision 2.
fn written(lease: i64, is_acknowledged: bool) -> Script {
    let mut script = Script::workload();
    for lease in [7, 8] {
        script.lease(Request::Grant { lease, ttl: 5 }, Some(5));
    }
    match is_acknowledged {
        true => script.op(put("k", "k1", lease), 2, OpResult::Put),
        false => script.unknown(put("k", "k1", lease)),
    };
    script
}

fn returned(value: &str, mod_revision: i64, lease: Option<i64>) -> OpResult {
    let kv = KeyValue { key: "/quorate/k".into(), value: value.into(), mod_revision, lease: lease.map(LeaseId::from) };
    OpResult::Range { kvs: [kv].into(), more: false }
}

fn violations(script: &Script) -> Vec<FailureCode> {
    script.judge().checks.iter().filter(|check| check.verdict == Verdict::Fail).filter_map(|check| check.code).collect()
}

/// The lease of the put, the lease that etcd reports, and whether that is wrong.
const CASES: [(i64, Option<i64>, bool); 8] = [
    (7, Some(7), false),
    (0, Some(0), false),
    (7, None, false),
    (0, None, false),
    (7, Some(0), true),
    (7, Some(8), true),
    (0, Some(7), true),
    (0, Some(i64::MIN), true),
];

#[test]
fn a_read_fails_on_a_wrong_or_missing_lease_but_not_on_one_that_was_not_recorded() {
    for (lease, reported, is_wrong) in CASES {
        for (read, is_acknowledged) in [(get("k"), true), (list("", 0), true), (get("k"), false)] {
            let found = violations(written(lease, is_acknowledged).op(read, 2, returned("k1", 2, reported)));
            assert_eq!(found, Vec::from_iter(is_wrong.then_some(ReadWrongLease)), "{lease} as {reported:?}");
        }
    }
}

#[test]
fn a_watch_fails_on_a_wrong_or_missing_lease_but_not_on_one_that_was_not_recorded() {
    for (lease, reported, is_wrong) in CASES {
        let WatchReply::Events(mut delivered) = events(&[("k", "k1", 2)]) else { unreachable!() };
        delivered[0].lease = reported.map(LeaseId::from);
        let found = violations(written(lease, true).watch(1, 2, None).delivered(1, WatchReply::Events(delivered)));
        assert_eq!(found, Vec::from_iter(is_wrong.then_some(WatchWrongLease)), "{lease} as {reported:?}");
    }
}

#[test]
fn a_put_without_a_lease_takes_the_key_off_its_lease() {
    let overwritten =
        |reported| violations(written(7, true).put("k", "k2", 3).op(get("k"), 3, returned("k2", 3, Some(reported))));
    assert_eq!([overwritten(0), overwritten(7)], [vec![], vec![ReadWrongLease]]);
}

#[test]
fn a_wrong_value_is_not_reported_as_a_wrong_lease() {
    assert_eq!(violations(written(7, true).op(get("k"), 2, returned("invented", 2, Some(7)))), [ReadWrongValue]);
}

#[test]
fn the_counterexample_names_the_put_and_both_leases() {
    let judgement = written(7, true).op(get("k"), 2, returned("k1", 2, Some(0))).judge();
    assert_eq!(
        check(&judgement, "linearizability").counterexample,
        [
            r#"call 3 (put /quorate/k through etcd-0, 0.005 to 0.006 s) wrote "k1" with lease 7."#,
            r#"call 4 (read /quorate/k through etcd-0, 0.007 to 0.008 s) returned /quorate/k = "k1" with no lease."#
        ]
    );
}

#[test]
fn a_lease_is_an_optional_number_in_the_file() {
    for lease in [None, Some(0), Some(7), Some(-1), Some(i64::MAX)] {
        let field = lease.map_or(String::new(), |lease| format!(r#","lease":{lease}"#));
        let json = format!(r#"{{"key":"k","value":"v","mod_revision":2{field}}}"#);
        let kv: KeyValue = serde_json::from_str(&json).unwrap();
        assert_eq!((kv.lease.map(i64::from), serde_json::to_string(&kv).unwrap()), (lease, json));
    }
}
