//! The list of bugs. The release numbers come from etcd's changelogs.

use super::evidence::Evidence;
use quorate_judge::{CheckKind, FailureCode as Code};
use quorate_spec::Version;

const REPOSITORY: &str = "https://github.com/etcd-io/etcd";

/// What a workload must do to trigger a bug.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trigger {
    ProgressRequest,
    Compaction,
    /// An isolated member falls so far behind that the leader sends it a snapshot, while a watch is open on it.
    WatchOnIsolatedMember,
}

pub(crate) struct Bug {
    /// The upstream report, as a path in etcd's repository.
    report: &'static str,
    /// For each minor release that had the bug, the first patch release with the fix. The oldest is first. It is empty if no
    /// release has a fix.
    fixed_in: &'static [Version],
    /// Empty if no requirement's workload can trigger the bug.
    pub triggers: &'static [Trigger],
    /// Whether a failure has this bug's signature. It must be narrow, or a new bug would be taken for this one.
    matches: fn(&Evidence) -> bool,
}

fn skipped_a_deletion(failure: &Evidence) -> bool {
    let lacks_deletion = failure.says("went past the deletion") || failure.says(r#""is_put":false"#);
    failure.has_code(&[Code::WatchSkippedEvent]) && lacks_deletion && failure.had_compaction()
}

/// If a failure matches several bugs, the first names it.
pub(crate) static BUGS: [Bug; 15] = [
    // A progress notification overtakes events.
    Bug {
        report: "issues/15220",
        fixed_in: &[Version::new(3, 4, 25), Version::new(3, 5, 8)],
        triggers: &[Trigger::ProgressRequest],
        matches: |failure| failure.has_code(&[Code::ProgressOvertookEvent]),
    },
    // A watch repeats revisions after a snapshot.
    Bug {
        report: "issues/15271",
        fixed_in: &[Version::new(3, 4, 25), Version::new(3, 5, 8)],
        triggers: &[Trigger::WatchOnIsolatedMember],
        matches: |failure| {
            failure.has_code(&[Code::WatchWentBack, Code::WatchRepeatedRevision]) && failure.had_snapshot_transfer()
        },
    },
    // A watch that starts ahead of its member gets a progress notification from before its start, or after a snapshot gets
    // events from before it.
    Bug {
        report: "issues/20221",
        fixed_in: &[Version::new(3, 4, 38), Version::new(3, 5, 22), Version::new(3, 6, 2)],
        triggers: &[Trigger::ProgressRequest, Trigger::WatchOnIsolatedMember],
        matches: |failure| {
            failure.has_code(&[Code::WatchBeganEarly, Code::WatchWentBack, Code::WatchRepeatedRevision])
                && failure.had_snapshot_transfer()
        },
    },
    // A compaction drops a deletion at exactly its revision.
    Bug {
        report: "issues/18089",
        fixed_in: &[Version::new(3, 4, 34), Version::new(3, 5, 16)],
        triggers: &[Trigger::Compaction],
        matches: skipped_a_deletion,
    },
    // A watch that starts at the compacted revision misses a deletion there.
    Bug {
        report: "issues/19179",
        fixed_in: &[Version::new(3, 4, 36), Version::new(3, 5, 18)],
        triggers: &[Trigger::Compaction],
        matches: skipped_a_deletion,
    },
    // A slow watch loses events to a compaction, and is not told.
    Bug {
        report: "issues/17529",
        fixed_in: &[Version::new(3, 4, 31), Version::new(3, 5, 13)],
        triggers: &[Trigger::Compaction],
        matches: |failure| failure.has_code(&[Code::WatchSkippedEvent]) && failure.had_compaction(),
    },
    // A revision is used twice after a crash during a compaction.
    Bug {
        report: "issues/17780",
        fixed_in: &[Version::new(3, 4, 32), Version::new(3, 5, 14)],
        triggers: &[Trigger::Compaction],
        matches: |failure| failure.has_code(&[Code::DuplicateRevision]) && failure.had_compaction(),
    },
    // A leader that was paused answers a linearizable read with stale data.
    Bug {
        report: "issues/20418",
        fixed_in: &[Version::new(3, 5, 28), Version::new(3, 6, 9)],
        triggers: &[],
        matches: |failure| {
            failure.has_code(&[Code::StaleRead, Code::ReadBehindWatch]) && failure.follows_pause_of_leader()
        },
    },
    // A deposed leader revokes live leases. The report's fix does not cover a leader that was paused: see docs/findings.md.
    Bug {
        report: "issues/15247",
        fixed_in: &[],
        triggers: &[],
        matches: |failure| failure.has_code(&[Code::LeaseEndedEarly]) && failure.follows_pause_of_leader(),
    },
    // The other members apply a transaction that the client's member refused, and the members differ from then on.
    Bug {
        report: "issues/18667",
        fixed_in: &[Version::new(3, 7, 0)],
        triggers: &[],
        matches: |failure| {
            CheckKind::of(&failure.check.name).is_some_and(CheckKind::judges_data)
                && !failure.has_code(&[Code::LeaseTtlTooShort, Code::LeaseTtlTooLong, Code::LeaseTtlChanged])
                && failure.members_differ
                && failure.had_txn_refused_for_revision()
        },
    },
    // A call uses the database after a stopping member has closed it. The report is about another call: see docs/findings.md.
    Bug {
        report: "issues/17223",
        fixed_in: &[],
        triggers: &[],
        matches: |failure| {
            failure.has_code(&[Code::MemberPanicked])
                && failure.says("nil pointer dereference")
                && !failure.says(quorate_judge::SECOND_PANIC)
                && failure.follows_interrupted_compaction()
        },
    },
    // The members differ after `--force-new-cluster`.
    Bug {
        report: "issues/14009",
        fixed_in: &[],
        triggers: &[],
        matches: |failure| failure.has_code(&[Code::HashMismatch]) && failure.had_forced_cluster(),
    },
    // A learner survives `--force-new-cluster`.
    Bug {
        report: "issues/20893",
        fixed_in: &[Version::new(3, 5, 25), Version::new(3, 6, 6)],
        triggers: &[],
        matches: |failure| failure.is_step("force-new-cluster") && failure.says("as a learner"),
    },
    // An update of a learner's peer URL promotes it.
    Bug {
        report: "pull/21737",
        fixed_in: &[Version::new(3, 5, 31), Version::new(3, 6, 12)],
        triggers: &[],
        matches: |failure| failure.is_step("update-member") && failure.says("as a learner"),
    },
    // No member can be added while one is down, however large the majority.
    Bug {
        report: "pull/21669",
        fixed_in: &[Version::new(3, 5, 30), Version::new(3, 6, 11)],
        triggers: &[],
        matches: |failure| {
            failure.is_step("add-member") && failure.says("unhealthy cluster") && failure.could_grow_with_a_voter_down()
        },
    },
];

impl Bug {
    /// A version that is not a final release, such as a release candidate, is assumed to have every bug.
    pub fn affects(&self, version: &str) -> bool {
        let is_final = |version: &Version| version.patch.is_some() && version.pre_release.is_none();
        let Some(release) = Version::parse(version).filter(is_final) else { return true };
        // A minor release that is older than all those listed never got the fix. A newer one never had the bug.
        let fix = self.fixed_in.iter().find(|fixed| release.minor_release() <= fixed.minor_release());
        self.fixed_in.is_empty() || fix.is_some_and(|fixed| release < *fixed)
    }
}

/// Returns the link to the bug that the failure matches. A pre-release may well have the fix, so it matches none.
pub(super) fn link_for(failure: &Evidence) -> Option<String> {
    let is_release = |version: &str| Version::parse(version).is_some_and(|version| version.pre_release.is_none());
    let mut matching = BUGS.iter().filter(|bug| (bug.matches)(failure));
    let bug = matching.find(|bug| failure.all_ran(|version| is_release(version) && bug.affects(version)))?;
    Some(format!("{REPOSITORY}/{}", bug.report))
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_judge::history::{History, Record};
    use serde_json::{Value, json};

    fn status(member: usize, version: Option<&str>) -> Value {
        let status = version.map(|version| {
            json!({"cluster": 1, "id": member + 1, "leader": 1, "term": 2, "revision": 9, "learner": false,
                "version": version, "errors": []})
        });
        json!({"status": {"member": format!("etcd-{member}"), "status": status}})
    }

    /// Returns the number of the report that a failure at 2 s matches, if `events` come at the time `at`.
    fn label(version: &str, (check, code, summary): (&str, &str, &str), events: &[Value], at: u64) -> Option<String> {
        let check = json!({"name": check, "verdict": "fail", "code": code, "summary": summary, "counterexample": [],
            "step": 1, "at": 2.0});
        let record = |at: u64, event: &Value| Record { at, event: serde_json::from_value(event.clone()).unwrap() };
        let mut records = vec![record(0, &status(0, Some(version)))];
        records.extend(events.iter().map(|event| record(at, event)));
        let history = History { records, ..History::default() };
        let link = link_for(&Evidence::of(&history, &serde_json::from_value(check).unwrap(), true))?;
        link.rsplit('/').next().map(str::to_owned)
    }

    fn log(line: &str) -> Vec<Value> {
        vec![json!({"log": {"source": "etcd-0", "role": "member", "file": "a", "line": line}})]
    }

    const INTERRUPTED: &str = r#"{"msg":"Failed compaction","error":"interrupted due to stop signal"}"#;

    fn panic(summary: &str) -> (&str, &str, &str) {
        ("no-panic", "member-panicked", summary)
    }

    fn refused_txn() -> Vec<Value> {
        vec![json!({"api": {"session": 1, "member": "etcd-0", "invoked": 0, "request": {"op": {"txn": {}}},
            "outcome": {"refused": "compacted"}}})]
    }

    fn step(text: &str) -> Vec<Value> {
        vec![json!({"step-started": {"step": 1, "text": text, "location": ""}})]
    }

    fn pause_of(member: &str) -> Vec<Value> {
        let injected = json!({"fault-injected": {"fault": 1, "step": 1, "kind": "pause", "members": [member]}});
        vec![injected, json!({"fault-healed": {"fault": 1}})]
    }

    /// The step `add-member`, while the last of these voters is down.
    fn growing(voters: usize, version: &str) -> Vec<Value> {
        let peers = (0..voters).map(|id| json!({"id": id + 1, "name": "", "peer_urls": [], "learner": false}));
        let statuses = (0..voters).map(|member| status(member, (member + 1 < voters).then_some(version)));
        let membership = json!({"membership": {"members": Vec::from_iter(peers)}});
        statuses.chain([membership]).chain(step("add-member: {}")).collect()
    }

    #[test]
    fn a_failure_needs_the_release_the_code_and_the_circumstances_of_its_bug() {
        let paused = || pause_of("etcd-0");
        let forced = json!({"forced-new-cluster": {"member": "etcd-0"}});
        let (snapshot, compaction) = (|| log("applying snapshot"), || log("compact tree index"));
        let skipped = ("watches", "watch-skipped-event", "went past the deletion of /a");
        let learner = ("membership", "step-failed", "saw 1 as a voter, 2 as a learner");
        let cases = [
            ("15220", "3.5.7", ("watches", "progress-overtook-event", ""), Vec::new()),
            ("15271", "3.5.7", ("watches", "watch-went-back", ""), snapshot()),
            ("20221", "3.5.21", ("api", "watch-began-early", ""), snapshot()),
            ("18089", "3.5.15", skipped, compaction()),
            ("19179", "3.5.17", skipped, compaction()),
            ("17529", "3.5.12", ("watches", "watch-skipped-event", "went past the put of /a"), compaction()),
            ("17780", "3.5.13", ("linearizability", "duplicate-revision", ""), compaction()),
            ("20418", "3.6.8", ("linearizability", "stale-read", ""), paused()),
            ("15247", "3.7.1", ("leases", "lease-ended-early", ""), paused()),
            ("18667", "3.6.14", ("api", "wrong-reply", ""), refused_txn()),
            ("17223", "3.7.1", panic("etcd-0 panicked: nil pointer dereference"), log(INTERRUPTED)),
            ("14009", "3.7.1", ("members-agree", "hash-mismatch", ""), vec![forced]),
            ("20893", "3.6.5", learner, step("force-new-cluster: leader")),
            ("21737", "3.5.30", learner, step("update-member: {}")),
            ("21669", "3.5.29", ("membership", "step-failed", "unhealthy cluster"), growing(5, "3.5.29")),
        ];
        assert_eq!(cases.len(), BUGS.len());
        for ((number, version, failure, events), bug) in cases.into_iter().zip(&BUGS) {
            assert_eq!(label(version, failure, &events, 1_500_000).as_deref(), Some(number));
            for unrelated in [("one-leader", "two-leaders", failure.2), panic(failure.2)] {
                assert_eq!(label(version, unrelated, &events, 1_500_000).is_some(), unrelated == failure, "{number}");
            }
            assert_eq!(label(version, failure, &events, 4_000_000).is_some(), events.is_empty(), "{number}");
            if number != "21669" {
                assert_eq!(label("3.8.0", failure, &events, 1_500_000).is_some(), bug.fixed_in.is_empty(), "{number}");
                assert_eq!(label("3.8.0-alpha.0", failure, &events, 1_500_000), None, "{number}");
            }
        }
    }

    #[test]
    fn the_pause_of_a_follower_and_a_member_with_the_fix_each_rule_a_label_out() {
        let ended_early = ("leases", "lease-ended-early", "");
        let of_follower = [vec![status(1, Some("3.7.1"))], pause_of("etcd-1")].concat();
        assert_eq!(label("3.7.1", ended_early, &of_follower, 1), None);
        let overtook = ("watches", "progress-overtook-event", "");
        assert_eq!(label("3.5.7", overtook, &[status(1, Some("3.5.30"))], 1), None);
    }

    #[test]
    fn another_panic_another_member_and_an_earlier_stop_each_rule_a_label_out() {
        for (summary, at) in [
            ("etcd-0 panicked: index out of range", 1_500_000),
            ("etcd-0 panicked: nil pointer dereference. A second panic came", 1_500_000),
            ("etcd-1 panicked: nil pointer dereference", 1_500_000),
            ("etcd-0 panicked: nil pointer dereference", 1),
        ] {
            assert_eq!(label("3.7.1", panic(summary), &log(INTERRUPTED), at), None, "{summary}");
        }
    }

    #[test]
    fn members_that_differ_after_a_refused_transaction_fail_leases_too() {
        assert_eq!(label("3.6.14", ("leases", "lease-left-key", ""), &refused_txn(), 1).as_deref(), Some("18667"));
        assert_eq!(label("3.6.14", ("leases", "lease-ttl-changed", ""), &refused_txn(), 1), None);
        let also_paused = [refused_txn(), pause_of("etcd-0")].concat();
        assert_eq!(label("3.6.14", ("leases", "lease-ended-early", ""), &also_paused, 1).as_deref(), Some("15247"));
    }

    #[test]
    fn etcd_is_right_not_to_add_a_member_while_one_of_three_is_down() {
        let refusal = ("membership", "step-failed", "unhealthy cluster");
        assert_eq!(label("3.5.29", refusal, &growing(3, "3.5.29"), 1), None);
        assert_eq!(label("3.5.30", refusal, &growing(5, "3.5.30"), 1), None);
    }
}
