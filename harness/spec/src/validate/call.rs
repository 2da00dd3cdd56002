//! The rules for the steps that call etcd.

use super::rules::Rules;
use crate::model::{
    Alarm, Auth, Comparison, Disarm, Get, Guard, Lease, Lock, Pair, Put, Route, Step, Txn, TxnOperation, Watch,
};

/// The workload's keys start with these prefixes.
const RESERVED_PREFIXES: [&str; 2] = ["/quorate/", "/quorate-probe/"];
const MAX_VALUE_BYTES: u64 = 16 << 20;

pub(super) fn check_route(step: &Step, route: &Route, rules: &mut Rules) {
    if let Some(user) = &route.user {
        rules.require(user.contains(':'), "write `user` as `name:password`");
    }
    if let Some(error) = &route.error {
        rules.forbid(error.is_empty(), "`error` needs some of the error's text");
    }
    let expects_previous = matches!(step, Step::Put(put) if put.request.previous.is_some())
        || matches!(step, Step::Del(del) if del.request.previous.is_some());
    let expects_reply = expects_previous || matches!(step, Step::Txn(txn) if txn.request.has_expecting_operation());
    rules.forbid(expects_reply && route.error.is_some(), "a call that expects an `error` has no reply to check");
    if route.give_up_after.is_some() {
        rules.forbid(expects_previous, "`give-up-after` ignores the reply, so `previous` would not be checked");
        let can_be_abandoned = matches!(step, Step::Put(_) | Step::Del(_) | Step::Compact(_) | Step::Defragment(_));
        rules.require(
            can_be_abandoned && route.error.is_none() && route.save.is_none(),
            "`give-up-after` is for a `put`, `del`, `compact` or `defragment` with no `error` and no `save`",
        );
    }
    if let Some(name) = &route.save {
        let has_no_revision =
            route.error.is_some() || matches!(step, Step::Defragment(_) | Step::Disarm(_) | Step::Auth(_));
        rules.forbid(has_no_revision, "this call returns no revision to `save`");
        let is_revision = name == "latest" || name.parse::<i64>().is_ok();
        rules.forbid(is_revision, "`save` needs a name, which cannot be a number or `latest`");
    }
}

pub(super) fn check_put(put: &Put, rules: &mut Rules) {
    let values = usize::from(put.value.is_some()) + usize::from(put.size.is_some());
    rules.require(values == 1 || (values == 0 && put.ignore_value), "`put` takes either `value` or `size`");
    rules.forbid(put.previous.is_some() && put.times.is_some(), "`put` takes `previous` or `times`, not both");
    if let Some(size) = put.size {
        rules.require(size.0 <= MAX_VALUE_BYTES, "a value's `size` can be at most 16 MiB");
    }
    check_not_reserved(&put.key, false, rules);
}

pub(super) fn check_get(get: &Get, route: &Route, rules: &mut Rules) {
    let expects_error = route.error.is_some();
    rules.require(
        get.has_expectation() != expects_error,
        "`get` expects `value`, `count` or `returns`, or else an `error`",
    );
    check_read_options(get, rules);
}

fn check_read_options(get: &Get, rules: &mut Rules) {
    let names_latest = get.filters().any(|revision| revision == "latest");
    rules.forbid(names_latest, "a filter needs a number or a saved revision, and not `latest`");
    let expects_keys = get.value.is_some() || get.returns.is_some();
    rules.forbid(get.count_only && expects_keys, "`count-only` returns no keys, so it can only expect a `count`");
}

/// `holds` decides which branch must run, so nothing in the other branch is ever checked.
fn check_branch_that_must_not_run(txn: &Txn, rules: &mut Rules) {
    let skipped = if txn.holds == Some(false) { &txn.then } else { &txn.otherwise };
    rules.forbid(
        skipped.iter().any(TxnOperation::has_expectation),
        "an expectation is in the branch that `holds` rules out, so it would not be checked",
    );
    for operation in txn.then.iter().chain(&txn.otherwise) {
        if let TxnOperation::Txn(nested) = operation {
            check_branch_that_must_not_run(&nested.resolve(), rules);
        }
    }
}

pub(super) fn check_txn(txn: &Txn, rules: &mut Rules) {
    for operation in txn.all_operations() {
        match operation {
            TxnOperation::Put(Pair { key, .. }) | TxnOperation::Del(key) => check_not_reserved(&key, false, rules),
            TxnOperation::Get(read) => check_read_options(&read.get, rules),
            TxnOperation::Txn(_) => {}
        }
    }
    check_branch_that_must_not_run(txn, rules);
    for guard in txn.all_guards() {
        let Guard::Compare(Comparison { version, create_revision, mod_revision, value, lease, .. }) = guard else {
            continue;
        };
        let fields =
            [create_revision, mod_revision, value, lease].into_iter().flatten().count() + version.iter().count();
        rules.require(
            fields == 1,
            "`compare` takes one of `version`, `create-revision`, `mod-revision`, `value` and `lease`",
        );
        let names_latest = create_revision.iter().chain(mod_revision).any(|revision| revision == "latest");
        rules.forbid(names_latest, "`compare` needs a number or a saved revision, and not `latest`");
    }
    rules.forbid(
        txn.when.is_empty() && txn.holds == Some(false),
        "a transaction with no `if` always holds; add an `if`, or remove `holds: false`",
    );
}

pub(super) fn check_lease(lease: &Lease, rules: &mut Rules) {
    check_not_reserved(&lease.key, false, rules);
    let ttl = lease.ttl.0;
    rules.require(ttl.as_secs() > 0 && ttl.subsec_nanos() == 0, "`ttl` must be whole seconds, and at least 1s");
    rules.forbid(lease.measure.is_some() && !lease.keep_alive, "`measure` needs `keep-alive: true`");
}

pub(super) fn check_lock(lock: &Lock, route: &Route, rules: &mut Rules) {
    check_not_reserved(&format!("{}/", lock.name), false, rules);
    rules.forbid(
        lock.waits && (route.error.is_some() || route.save.is_some()),
        "a call that `waits` gets no reply, so it takes neither `error` nor `save`",
    );
}

pub(super) fn check_watch(watch: &Watch, rules: &mut Rules) {
    let from_latest = watch.from.as_deref() == Some("latest");
    rules.forbid(from_latest, "a watch cannot start from `latest`; for the next revision, leave `from` out");
}

pub(super) fn check_auth(auth: &Auth, rules: &mut Rules) {
    rules.forbid(auth.users.is_empty() && auth.enabled.is_none(), "`auth` needs `users` or `enabled`");
}

pub(super) fn check_disarm(disarm: &Disarm, rules: &mut Rules) {
    rules.forbid(disarm.alarm == Alarm::None, "name the alarm to disarm: `NOSPACE` or `CORRUPT`");
}

/// Forbids a write to the workload's keys. A step's write is not in the history, so the checks would mistake its effect
/// for lost or invented data. `is_prefix` is whether the write covers every key that starts with `key`.
pub(super) fn check_not_reserved(key: &str, is_prefix: bool, rules: &mut Rules) {
    let overlaps = |reserved: &&str| key.starts_with(reserved) || (is_prefix && reserved.starts_with(key));
    if let Some(reserved) = RESERVED_PREFIXES.into_iter().find(overlaps) {
        rules.problems.add(rules.line, format!("keys under `{reserved}` are reserved for Quorate; write elsewhere"));
    }
}
