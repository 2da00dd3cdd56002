//! Wrong revisions and cluster IDs in the header of each kind of reply.

use super::Expected::Failure;
use super::mutant::UNUSED;
use super::recording::Call;
use super::{Expected, MutantRunner};
use quorate_judge::history::*;

const CHECK_FAILS: Expected = Failure("linearizability");

struct Kind {
    name: &'static str,
    /// Whether a member that lags may answer with its own revision.
    may_lag: bool,
    includes: fn(&Call) -> bool,
}

const KINDS: [Kind; 10] = [
    Kind { name: "put", may_lag: false, includes: |call| matches!(call.request, Request::Op(Op::Put { .. })) },
    Kind { name: "delete", may_lag: false, includes: |call| matches!(call.request, Request::Op(Op::Delete { .. })) },
    Kind {
        name: "linearizable read",
        may_lag: false,
        includes: |call| matches!(call.request, Request::Op(Op::Range { serializable: false, .. })),
    },
    Kind { name: "serializable read", may_lag: true, includes: Call::is_serializable },
    Kind {
        name: "transaction",
        may_lag: false,
        includes: |call| matches!(call.request, Request::Txn(_)) && call.wrote(),
    },
    Kind { name: "failed comparison", may_lag: false, includes: |call| !call.reply.succeeded },
    Kind { name: "compaction", may_lag: false, includes: |call| matches!(call.request, Request::Compact { .. }) },
    Kind { name: "grant", may_lag: false, includes: |call| matches!(call.request, Request::Grant { .. }) },
    Kind { name: "revocation", may_lag: false, includes: |call| matches!(call.request, Request::Revoke { .. }) },
    Kind { name: "keep-alive", may_lag: true, includes: |call| matches!(call.request, Request::KeepAlive { .. }) },
];

pub fn mutate(runner: &mut MutantRunner) {
    for Kind { name, may_lag, includes } in KINDS {
        for revision in [0, -1] {
            runner.add(&format!("a {name} has revision {revision}"), CHECK_FAILS, |mutant| {
                let call = mutant.call(includes)?;
                mutant.reply(call).revision = revision;
                Some(())
            });
        }
        runner.add(&format!("a {name} has a revision from the future"), CHECK_FAILS, |mutant| {
            let original = mutant.original;
            let call = mutant.call(|call| includes(call) && original.has_write_after(call.returned, call.restores))?;
            mutant.reply(call).revision += UNUSED;
            Some(())
        });
        if !may_lag {
            runner.add(&format!("a {name} has an older revision than an earlier reply"), CHECK_FAILS, |mutant| {
                let call = mutant.call(includes)?;
                mutant.reply(call).revision = mutant.original.revision_before(call) - 1;
                Some(())
            });
        }
        runner.add(&format!("a {name} is answered by another cluster"), Failure("cluster-id"), |mutant| {
            let call = mutant.call(includes)?;
            mutant.reply(call).cluster ^= 1;
            Some(())
        });
    }
    runner.add("a reply has no cluster ID", Failure("cluster-id"), |mutant| {
        let call = mutant.call(|_| true)?;
        mutant.reply(call).cluster = 0;
        Some(())
    });
    for step in [-1, 1] {
        runner.add(&format!("a write has the revision of the write {step:+} from it"), CHECK_FAILS, |mutant| {
            let calls = &mutant.original.calls;
            let call = mutant.call(|call| {
                let is_neighbour = |other: &Call| {
                    other.restores == call.restores && other.reply.revision == call.reply.revision + step
                };
                call.wrote() && calls.iter().any(|other| other.wrote() && is_neighbour(other))
            })?;
            mutant.reply(call).revision += step;
            Some(())
        });
    }
}
