//! The rules for a single step, which hold in every lab and at every position.

use super::call;
use super::expectation::check_expectation;
use super::formats::check_command;
use super::rules::Rules;
use crate::model::{
    Configuration, CorefileChange, Corruption, Delay, DnsFault, Exec, Flap, Issue, LabKind, LabValues, Partition,
    ResponseCode, Side, Stall, Step,
};
use crate::problem::Problems;
use crate::value::Selector;
use crate::yaml::Node;
use std::time::Duration;

/// `node` is the step's YAML. The rules that depend on other steps are in `order`, and those that depend on the
/// scenario's set-up are in `placement`.
#[deny(clippy::wildcard_enum_match_arm)]
pub(crate) fn check_step(step: &Step, node: &Node, lab: LabKind, problems: &mut Problems) {
    let rules = &mut Rules { line: node.line, problems };
    let info = step.info(lab);
    rules.forbid(
        info.lab_values == LabValues::Cluster && node.inline().contains("$(member."),
        "this step does not act on one member at a time, so `$(member...)` has no value",
    );
    if let Some(route) = info.route {
        call::check_route(step, route, rules);
    }
    match step {
        Step::KillPod(name) | Step::Stop(name) => rules.forbid(name.is_empty(), "the name is empty"),
        Step::Delay(Delay { by, .. }) | Step::StallDisk(Stall { by, .. }) => {
            rules.require(by.0 >= Duration::from_millis(1), "`by` must be at least 1ms");
        }
        Step::Partition(choice) => check_partition(&choice.resolve(), rules),
        Step::Corefile(change) => check_corefile(change, rules),
        Step::DnsFault(fault) => check_dns_fault(fault, rules),
        Step::Certificate(issue) => check_certificate(issue, rules),
        Step::Trust(trust) => {
            rules.forbid(trust.issuers.is_empty(), "`trust` needs at least one issuer");
            rules.require_file_names(&trust.issuers);
        }
        Step::Certificates(rotation) => rules.require_file_names(rotation.issuer.iter().chain(&rotation.trust)),
        Step::Upgrade(version) => rules.require_release(Some(version)),
        Step::Configure(change) => check_configure(change, rules),
        Step::Corrupt(corruption) => check_corrupt(corruption, rules),
        Step::Restore(restore) => rules.require_flags(&restore.resolve().flags),
        Step::Put(put) => call::check_put(&put.request, rules),
        Step::Overwrite(overwrite) => {
            call::check_not_reserved(&overwrite.key, false, rules);
            // etcd reports its database's size a moment late, and a smaller total could be written in that moment.
            rules.require(overwrite.total.0 >= 64 << 20, "`total` must be at least 64MiB");
            rules.require(overwrite.over.0 >= Duration::from_secs(1), "`over` must be at least 1s");
        }
        Step::S3Backup(backup) => {
            rules.forbid(backup.fails && backup.restore_point, "a backup that `fails` cannot be a `restore-point`");
            rules.forbid(backup.fails && backup.retry_for.is_some(), "a backup that `fails` cannot have `retry-for`");
            rules.forbid(backup.within.0.is_zero(), "no backup can end within 0s; give it some time");
        }
        Step::KillJoiner(kill) => {
            rules.forbid(kill.within.0.is_zero(), "no pod can start within 0s; give it some time")
        }
        Step::Get(get) => call::check_get(&get.request, &get.route, rules),
        Step::Del(del) => call::check_not_reserved(&del.request.keys.key, del.request.keys.prefix, rules),
        Step::Txn(txn) => call::check_txn(&txn.request, rules),
        Step::Lease(lease) => call::check_lease(&lease.request, rules),
        Step::Lock(lock) => call::check_lock(&lock.request, &lock.route, rules),
        Step::Campaign(campaign) => call::check_lock(&campaign.request.lock, &campaign.route, rules),
        Step::ForceNewCluster(member) => rules.forbid(
            matches!(member, Selector::All | Selector::Followers | Selector::Majority | Selector::Minority),
            "a new cluster is forced from one member; name it, as in `etcd-0` or `survivor`",
        ),
        Step::Watch(watch) => call::check_watch(&watch.request, rules),
        Step::Auth(auth) => call::check_auth(&auth.request, rules),
        Step::Disarm(disarm) => call::check_disarm(&disarm.request, rules),
        Step::Exec(exec) => check_exec(exec, rules),
        Step::Apiserver(server) => {
            rules.require_flags(server.flags.iter().chain(&server.without));
            rules.require_release(server.version.as_ref());
        }
        Step::Run(command) => check_command(command, rules.line, rules.problems),
        Step::Expect(expect) => check_expectation(expect, node, rules.problems),
        // These steps have no rules beyond their schema.
        Step::Kill(_)
        | Step::KillProcess(_)
        | Step::Pause(_)
        | Step::Loss(_)
        | Step::Bandwidth(_)
        | Step::Unpublish(_)
        | Step::Restart(_)
        | Step::AddMember(_)
        | Step::Promote(_)
        | Step::UpdateMember(_)
        | Step::RemoveMember(_)
        | Step::MoveLeader(_)
        | Step::Wipe(_)
        | Step::FillDisk(_)
        | Step::LimitCpu(_)
        | Step::LimitMemory(_)
        | Step::BlockLog(_)
        | Step::ResetConnections(_)
        | Step::IgnoreSyncs(_)
        | Step::DiskErrors(_)
        | Step::ReadOnlyDisk(_)
        | Step::Truncate(_)
        | Step::TearWal(_)
        | Step::Snapshot(_)
        | Step::Scale(_)
        | Step::Release(_)
        | Step::Operator(_)
        | Step::Cluster(_)
        | Step::ObjectStore(_)
        | Step::Revoke(_)
        | Step::Unlock(_)
        | Step::Resign(_)
        | Step::Compact(_)
        | Step::Defragment(_)
        | Step::RestartNode(_)
        | Step::PowerCut(_)
        | Step::StopNode(_)
        | Step::LoseNode(_)
        | Step::CutNode(_)
        | Step::RollNodes(_)
        | Step::Drain(_)
        | Step::Taint(_)
        | Step::Firewall(_)
        | Step::Withdraw(_)
        | Step::Apply(_)
        | Step::Patch(_)
        | Step::Delete(_)
        | Step::Wait(_)
        | Step::Heal(_) => {}
    }
}

fn check_partition(partition: &Partition, rules: &mut Rules) {
    rules.forbid(
        partition.only.is_some() && partition.except.is_some(),
        "`partition` takes `only` or `except`, not both",
    );
    if let Some(others) = partition.only.or(partition.except) {
        rules.require(partition.from == Side::Peers, "`only` and `except` name members, so they need `from: peers`");
        let is_the_same = others == partition.members && !matches!(others, Selector::Follower | Selector::Survivor);
        rules.forbid(
            is_the_same || others == Selector::Last,
            &format!("`{others}` selects the partition's own `members`; name other members"),
        );
    }
    if let Some(Flap { down, up }) = partition.flap {
        rules.require(down.0.min(up.0) >= Duration::from_millis(100), "`down` and `up` must be at least 100ms");
    }
}

fn check_corefile(change: &CorefileChange, rules: &mut Rules) {
    let given: Vec<&String> =
        [&change.file, &change.text, &change.remove, &change.replace].into_iter().flatten().collect();
    let is_replacement_complete = change.replace.is_some() == change.with.is_some();
    match given[..] {
        [text] if is_replacement_complete => rules.forbid(text.is_empty(), "the text for `corefile` is empty"),
        _ => {
            rules.problems.add(rules.line, "`corefile` takes one of `file`, `text`, `remove`, or `replace` and `with`")
        }
    }
}

fn check_dns_fault(fault: &DnsFault, rules: &mut Rules) {
    rules.require(fault.code.is_some() != fault.answers.is_some(), "`dns-fault` takes either `code` or `answers`");
    rules.forbid(fault.name.is_some() && fault.member.is_some(), "`dns-fault` takes `name` or `member`, not both");
    rules.forbid(fault.answers.is_some() && fault.kind.is_none(), "`answers` needs a record `type`");
    let affects_every_name = fault.name.is_none() && fault.member.is_none();
    rules.forbid(
        fault.code == Some(ResponseCode::Timeout) && fault.kind.is_some() && affects_every_name,
        "`code: TIMEOUT` for one `type` needs `name` or `member`",
    );
    // The lab writes these texts into a Corefile.
    for text in fault.name.iter().chain(fault.answers.iter().flatten()) {
        let has_corefile_syntax = text.contains(|c: char| c.is_whitespace() || "\"\\{}#".contains(c));
        rules.forbid(
            text.is_empty() || has_corefile_syntax,
            &format!("`{text}` cannot be put in a DNS record by `dns-fault`; use a `corefile` step instead"),
        );
    }
}

fn check_certificate(issue: &Issue, rules: &mut Rules) {
    let destinations = [issue.members.is_some(), issue.name.is_some(), issue.secret.is_some()];
    let destination_count = destinations.into_iter().filter(|is_given| *is_given).count();
    rules.require(destination_count == 1, "`certificate` takes one of `members`, `name` and `secret`");
    rules.forbid(issue.port.is_some() && issue.members.is_none(), "`port` needs `members`");
    rules.require_file_names(issue.name.iter().chain(&issue.issuer));
    rules.forbid(
        matches!(issue.name.as_deref(), Some("ca" | "server" | "peer")),
        "the lab already has certificates named `ca`, `server` and `peer`; choose another name",
    );
}

fn check_configure(change: &Configuration, rules: &mut Rules) {
    let replaces_program = change.version.is_some() || change.image.is_some() || change.static_pod.is_some();
    let edits_flags = !change.flags.is_empty() || !change.without.is_empty() || change.tls.is_some();
    rules.require(
        replaces_program || edits_flags,
        "`configure` changes nothing; to restart members as they are, use `restart`",
    );
    rules
        .forbid(change.version.is_some() && change.image.is_some(), "`configure` takes `version` or `image`, not both");
    rules.forbid(change.port.is_some() && change.tls.is_none(), "`port` needs `tls`");
    rules.require_flags(change.flags.iter().chain(&change.without));
    rules.require_release(change.version.as_ref());
}

fn check_corrupt(corruption: &Corruption, rules: &mut Rules) {
    rules.require(corruption.file.is_some() != corruption.text.is_some(), "`corrupt` takes either `file` or `text`");
    if let Some(text) = &corruption.text {
        rules.require(
            text.len() >= 8 && text.chars().all(|c| c.is_ascii_graphic()) && text.ends_with(char::is_alphanumeric),
            "`text` must be 8 or more ASCII characters with no space, and must end in a letter or a digit",
        );
    }
}

fn check_exec(exec: &Exec, rules: &mut Rules) {
    match &exec.output {
        Some(output) => rules.forbid(output.is_empty(), "`output` is empty; give some of the command's output"),
        None => {
            rules.forbid(exec.fails, "with `fails` alone, any failure of the command passes; give some of its `output`")
        }
    }
    rules.require_file_names(exec.files.keys());
    check_command(&exec.command, rules.line, rules.problems);
    rules.require_release(exec.version.as_ref());
}
