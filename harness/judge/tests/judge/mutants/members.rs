//! Hashes, statuses and log lines that show a broken cluster.

use super::Expected::{Failure, NoPass};
use super::MutantRunner;
use super::mutant::{Mutant, UNUSED};
use quorate_judge::history::*;

const PANICS: [&str; 8] = [
    "panic: runtime error: invalid memory address or nil pointer dereference",
    "panic: tocommit(9) is out of range [lastIndex(0)]. Was the raft log corrupted, truncated, or lost?",
    "panic: unexpected state of a removed member",
    "fatal error: concurrent map writes",
    "SIGBUS: bus error",
    r#"{"level":"panic","ts":"2026-01-01T00:00:00Z","msg":"failed to recover v3 backend from snapshot"}"#,
    "2026/01/01 00:00:00 http: panic serving 10.0.0.2:4711: send on closed channel",
    "panic: failed to find local ID in cluster",
];

pub fn mutate(runner: &mut MutantRunner) {
    final_state(runner);
    statuses(runner);
    leaders(runner);
    for line in PANICS {
        runner.add(&format!("a member logs `{line}`"), Failure("no-panic"), |mutant| {
            let record = mutant.record(|event| matches!(event, Event::Log { role: Role::Member, .. }))?;
            let Event::Log { line: logged, .. } = mutant.event(record) else { return None };
            *logged = line.to_owned();
            Some(())
        });
    }
}

fn final_state(runner: &mut MutantRunner) {
    runner.add("a member has another hash", Failure("members-agree"), |mutant| {
        let record = mutant.record(|event| matches!(event, Event::Hash { .. }))?;
        let Event::Hash { hash, .. } = mutant.event(record) else { return None };
        *hash ^= 1;
        Some(())
    });
    runner.add("no two hashes are of one compaction", NoPass, |mutant| {
        for (shift, record) in (0..).zip(&mut mutant.history.records) {
            if let Event::Hash { compact_revision, .. } = &mut record.event {
                *compact_revision += shift;
            }
        }
        Some(())
    });
    runner.add("no member gives a hash", NoPass, |mutant| mutant.remove(|event| matches!(event, Event::Hash { .. })));
    runner.add("a member is missing at the end", NoPass, |mutant| {
        let record = mutant.record(|event| matches!(event, Event::Settled { .. }))?;
        let Event::Settled { member: missing, .. } = mutant.event(record).clone() else { return None };
        mutant.remove(|event| match event {
            Event::Settled { member, .. } | Event::Hash { member, .. } => *member == missing,
            _ => matches!(event, Event::FinalMembers(_)),
        })
    });
    for (name, serves) in [("a member serves without having caught up", true), ("a member stays behind", false)] {
        runner.add(name, NoPass, |mutant| {
            let record = mutant.record(|event| matches!(event, Event::Settled { .. }))?;
            let Event::Settled { revision, target, in_quorum, .. } = mutant.event(record) else { return None };
            *revision = *target - 1;
            *in_quorum = serves;
            Some(())
        });
    }
}

fn statuses(runner: &mut MutantRunner) {
    for (name, cluster) in [("a status names another cluster", 1), ("a status has no cluster ID", 0)] {
        runner.add(name, Failure("cluster-id"), |mutant| {
            let record = mutant.record(|event| matches!(event, Event::Status { status: Some(_), .. }))?;
            let Event::Status { status: Some(status), .. } = mutant.event(record) else { return None };
            status.cluster = cluster;
            Some(())
        });
    }
    runner.add("every member keeps reporting that it leads", Failure("one-leader"), |mutant| {
        mutant.original.calls.last().filter(|last| last.restores == 0)?;
        for record in &mut mutant.history.records {
            if let Event::Status { status: Some(status), .. } = &mut record.event {
                status.leader = status.id;
            }
        }
        Some(())
    });
}

fn leaders(runner: &mut MutantRunner) {
    runner.add("a follower logs that it won the leader's term", Failure("one-leader"), |mutant| {
        log_second_winner(mutant).map(drop)
    });
    runner.add("a member that answers no poll logs that it won the leader's term", Failure("one-leader"), |mutant| {
        let id = log_second_winner(mutant)?;
        for record in &mut mutant.history.records {
            if let Event::Status { status: Some(status), .. } = &mut record.event
                && status.id == id
            {
                status.id = UNUSED as u64;
            }
        }
        Some(())
    });
}

/// Repeats the log line of an election for another member, and returns that member's ID.
fn log_second_winner(mutant: &mut Mutant) -> Option<u64> {
    const WON: &str = " became leader at term ";
    let record = mutant.record(|event| matches!(event, Event::Log { line, .. } if line.contains(WON)))?;
    let Event::Log { source, role, file, line } = mutant.event(record).clone() else { return None };
    let (id, member) = mutant.history.records.iter().find_map(|record| match &record.event {
        Event::Status { member, status: Some(status) } if *member != *source => Some((status.id, member.into())),
        _ => None,
    })?;
    let (_, term) = line.split_once(WON)?;
    mutant.insert_after(record, Event::Log { source: member, role, file, line: format!("{id:x}{WON}{term}") })?;
    Some(id)
}
