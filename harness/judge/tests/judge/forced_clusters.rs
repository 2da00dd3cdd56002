//! What etcd owes after `--force-new-cluster`.

use crate::script::{Script, failed};
use quorate_judge::history::{Event, Role};
use quorate_judge::{Judgement, Verdict};

const WRITES: [(&str, &str, i64); 3] = [("a", "a1", 2), ("b", "b1", 3), ("c", "c1", 4)];

/// etcd-1 had the first write for long, got the second just before it stopped, and never got the third. A new cluster is
/// forced from it, starts at the revision `kept`, and holds `found`.
fn forced(kept: i64, found: &[(&str, &str, i64)]) -> Judgement {
    elected().at(7100).event(Event::KeptRevision { revision: kept }).read_back(kept, found).judge()
}

/// The same, until etcd-1 has become the leader of the new cluster at 7 s.
fn elected() -> Script {
    let mut script = Script::workload();
    script.put("a", "a1", 2).status(1, 1, 2, 2).at(1500).put("b", "b1", 3).status(1, 1, 2, 3).put("c", "c1", 4);
    script.list(4, &WRITES).list(4, &WRITES).list(4, &WRITES).at(3000).status(0, 1, 2, 4).at(5000).status(0, 1, 2, 4);
    script.at(6000).event(Event::ForcedNewCluster { member: "etcd-1".to_owned() });
    script.at(7000).log("etcd-1", Role::Member, "2 became leader at term 3");
    script
}

#[test]
fn the_writes_that_the_member_lacked_or_had_just_applied_may_be_dropped_and_are_counted() {
    let caveat = |kept: usize| forced(kept as i64 + 1, &WRITES[..kept]).reason.unwrap();
    assert_eq!(caveat(2), "forcing a new cluster from etcd-1 dropped 1 acknowledged write");
    assert_eq!(caveat(1), "forcing a new cluster from etcd-1 dropped 2 acknowledged writes");
}

#[test]
fn what_the_member_had_held_for_a_second_must_be_kept() {
    assert_eq!(failed(&forced(1, &[])), ["durability", "linearizability"]);
}

#[test]
fn the_store_must_be_the_old_one_at_exactly_the_kept_revision() {
    assert_eq!(failed(&forced(3, &WRITES[1..2])), ["durability", "linearizability"]);
    assert_eq!(failed(&forced(3, &WRITES)), ["linearizability"]);
}

/// etcd-1 kept revision 3, and the expiry of a lease made revision 4.
#[test]
fn a_revision_that_was_read_late_or_never_fails_nothing() {
    let late = elected().at(11_000).event(Event::KeptRevision { revision: 4 }).read_back(4, &WRITES[..2]).judge();
    let never = elected().at(11_000).read_back(4, &WRITES[..2]).judge();
    for judgement in [late, never] {
        assert_eq!(judgement.verdict, Verdict::Inconclusive);
        assert!(judgement.reason.unwrap().ends_with("was not read before a lease could expire"));
    }
}

#[test]
fn a_late_revision_excuses_no_failure_from_before_the_cluster_was_forced() {
    let mut script = Script::workload();
    script.put("a", "a1", 2).list(2, &[]).at(6000).event(Event::ForcedNewCluster { member: "etcd-1".to_owned() });
    let judgement = script.at(11_000).event(Event::KeptRevision { revision: 2 }).read_back(2, &WRITES[..1]).judge();
    assert_eq!(failed(&judgement), ["linearizability"]);
}
