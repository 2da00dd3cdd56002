//! The rules of one step, wherever it stands.

use super::{command, expectation::expectation, flags, is_word, release};
use crate::model::{Configuration, DnsFault, Issue, Keys, LabKind, LabValues, ResponseCode, Route, Step, Write};
use crate::problem::Problems;
use crate::yaml::Node;
use std::time::Duration;

/// The harness's own keys start with these.
const RESERVED: [&str; 2] = ["/quorate/", "/quorate-probe/"];

/// Reports a broken rule at the step's line.
struct Rules<'p, 'q> {
    line: usize,
    problems: &'p mut Problems<'q>,
}

impl Rules<'_, '_> {
    fn require(&mut self, holds: bool, message: &str) {
        if !holds {
            self.problems.add(self.line, message);
        }
    }

    /// It becomes part of a file's name.
    fn word(&mut self, word: &str) {
        self.require(is_word(word), &format!("`{word}` cannot name a file; use letters, digits, `-`, `_` and `.`"));
    }

    /// A write that the history lacks would look like a lost or invented one.
    fn writes(&mut self, key: &str, prefix: bool) {
        let overlaps = |ours: &&str| key.starts_with(ours) || (prefix && ours.starts_with(key));
        if let Some(ours) = RESERVED.into_iter().find(overlaps) {
            self.problems.add(self.line, format!("keys under `{ours}` are the harness's own; write elsewhere"));
        }
    }

    fn dns_fault(&mut self, fault: &DnsFault) {
        let named = fault.name.is_some() || fault.member.is_some();
        self.require(fault.code.is_some() != fault.answers.is_some(), "`dns-fault` takes either `code` or `answers`");
        self.require(fault.name.is_none() || fault.member.is_none(), "`dns-fault` takes `name` or `member`, not both");
        self.require(fault.answers.is_none() || fault.kind.is_some(), "`answers` needs their `type`");
        let silent = fault.code == Some(ResponseCode::Timeout);
        self.require(!silent || named || fault.kind.is_none(), "silence for one `type` needs `name` or `member`");
        for text in fault.name.iter().chain(fault.answers.iter().flatten()) {
            let plain = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "\"\\{}#".contains(c));
            self.require(
                plain,
                &format!("`{text}` cannot be put in a DNS record here; write the Corefile with `corefile`"),
            );
        }
    }

    fn certificate(&mut self, issue: &Issue) {
        let places = [issue.members.is_some(), issue.name.is_some(), issue.secret.is_some()];
        self.require(
            places.iter().filter(|place| **place).count() == 1,
            "`certificate` takes one of `members`, `name` and `secret`",
        );
        self.require(issue.port.is_none() || issue.members.is_some(), "`port` goes with `members`");
        issue.name.iter().chain(&issue.issuer).for_each(|word| self.word(word));
        let taken = issue.name.as_deref().filter(|name| ["ca", "server", "peer"].contains(name));
        self.require(taken.is_none(), "the lab has files named `ca`, `server` and `peer`; choose another name");
    }

    fn configure(&mut self, change: &Configuration) {
        let swaps = change.version.is_some() || change.image.is_some() || change.static_pod.is_some();
        let edits = !change.flags.is_empty() || !change.without.is_empty() || change.tls.is_some();
        self.require(swaps || edits, "`configure` changes nothing; to restart members as they are, use `restart`");
        self.require(
            change.version.is_none() || change.image.is_none(),
            "`configure` takes `version` or `image`, not both",
        );
        self.require(change.port.is_none() || change.tls.is_some(), "`port` goes with `tls`");
        flags(change.flags.iter().chain(&change.without), self.line, self.problems);
        release(change.version.as_ref(), self.line, self.problems);
    }

    fn call(&mut self, step: &Step, route: &Route) {
        self.require(route.user.as_ref().is_none_or(|user| user.contains(':')), "write `user` as `name:password`");
        self.require(
            route.error.as_ref().is_none_or(|error| !error.is_empty()),
            "`error` needs some of the error's text",
        );
        let disturbs = matches!(step, Step::Put(_) | Step::Del(_) | Step::Compact(_) | Step::Defragment(_));
        self.require(
            route.give_up_after.is_none() || (disturbs && route.error.is_none() && route.save.is_none()),
            "`give-up-after` is for a `put`, `del`, `compact` or `defragment` with no `error` and no `save`",
        );
        let has_revision =
            route.error.is_none() && !matches!(step, Step::Defragment(_) | Step::Disarm(_) | Step::Auth(_));
        self.require(has_revision || route.save.is_none(), "this call gives no revision to `save`");
        let is_name = |name: &String| name != "latest" && name.parse::<i64>().is_err();
        self.require(
            route.save.as_ref().is_none_or(is_name),
            "a number and `latest` are revisions already; `save` needs a name",
        );
        match step {
            Step::Put(put) => {
                self.require(
                    put.request.value.is_some() != put.request.size.is_some(),
                    "`put` takes either `value` or `size`",
                );
                self.require(
                    put.request.size.is_none_or(|size| size.0 <= 16 << 20),
                    "a value's `size` is at most 16 MiB",
                );
                self.writes(&put.request.key, false);
            }
            Step::Get(get) => {
                let expects = get.request.value.is_some() || get.request.count.is_some();
                self.require(expects != route.error.is_some(), "`get` expects `value` or `count`, or else an `error`");
            }
            Step::Del(del) => {
                let Keys { key, prefix } = &del.request;
                self.writes(key, *prefix);
            }
            Step::Txn(txn) => {
                for write in txn.request.then.iter().chain(&txn.request.otherwise) {
                    let (Write::Put(crate::model::Pair { key, .. }) | Write::Del(key)) = write;
                    self.writes(key, false);
                }
                let guarded = !txn.request.when.is_empty();
                self.require(guarded || txn.request.holds != Some(false), "with no `if`, a transaction always holds");
            }
            Step::Lease(lease) => {
                let lease = &lease.request;
                self.writes(&lease.key, false);
                self.require(lease.ttl.0.as_secs() > 0 && lease.ttl.0.subsec_nanos() == 0, "a `ttl` is whole seconds");
                self.require(lease.keep_alive || lease.measure.is_none(), "`measure` needs `keep-alive: true`");
            }
            Step::Watch(watch) => {
                self.require(watch.request.from.as_deref() != Some("latest"), "for the next revision, leave `from` out")
            }
            Step::Auth(auth) => {
                self.require(
                    !auth.request.users.is_empty() || auth.request.enabled.is_some(),
                    "`auth` needs `users` or `enabled`",
                );
            }
            Step::Disarm(disarm) => {
                self.require(disarm.request.alarm != crate::model::Alarm::None, "name the alarm to disarm")
            }
            _ => {}
        }
    }
}

pub(crate) fn step(step: &Step, node: &Node, lab: LabKind, problems: &mut Problems) {
    let mut rules = Rules { line: node.line, problems };
    let info = step.info(lab);
    let text = node.inline();
    rules.require(
        info.lab_values != LabValues::Cluster || !text.contains("$(member."),
        "`$(member...)` has no member to stand for in this step",
    );
    if let Some(route) = info.route {
        rules.call(step, route);
    }
    match step {
        Step::Corefile(change) => {
            let ways: Vec<&String> =
                [&change.file, &change.text, &change.remove, &change.replace].into_iter().flatten().collect();
            let one = ways.len() == 1 && change.replace.is_some() == change.with.is_some();
            rules.require(one, "`corefile` takes one of `file`, `text`, `remove`, or `replace` and `with`");
            rules.require(!one || !ways[0].is_empty(), "the text for `corefile` is empty");
        }
        Step::DnsFault(fault) => rules.dns_fault(fault),
        Step::Certificate(issue) => rules.certificate(issue),
        Step::Trust(trust) => {
            rules.require(!trust.issuers.is_empty(), "`trust` needs at least one issuer");
            trust.issuers.iter().for_each(|issuer| rules.word(issuer));
        }
        Step::Certificates(rotation) => rotation.issuer.iter().chain(&rotation.trust).for_each(|ca| rules.word(ca)),
        Step::Upgrade(version) => release(Some(version), node.line, problems),
        Step::Configure(change) => rules.configure(change),
        Step::Corrupt(damage) => {
            rules.require(damage.file.is_some() != damage.text.is_some(), "`corrupt` takes either `file` or `text`");
            let findable = |text: &String| {
                text.len() >= 8 && text.chars().all(|c| c.is_ascii_graphic()) && text.ends_with(char::is_alphanumeric)
            };
            rules.require(
                damage.text.as_ref().is_none_or(findable),
                "`text` is 8 or more ASCII characters with no space, and ends in a letter or digit",
            );
        }
        Step::Delay(crate::model::Delay { by, .. }) | Step::StallDisk(crate::model::Stall { by, .. }) => {
            rules.require(by.0 >= Duration::from_millis(1), "`by` is at least 1ms");
        }
        Step::KillPod(name) | Step::Stop(name) => rules.require(!name.is_empty(), "the name is empty"),
        Step::Restore(restore) => flags(&restore.resolve().flags, node.line, problems),
        Step::Exec(exec) => {
            let says = exec.output.as_ref().map_or(!exec.fails, |output| !output.is_empty());
            rules.require(says, "a command that `fails` could do so for any reason; give some of its `output`");
            exec.files.keys().for_each(|name| rules.word(name));
            command(&exec.command, node.line, problems);
            release(exec.version.as_ref(), node.line, problems);
        }
        Step::Apiserver(server) => {
            flags(server.flags.iter().chain(&server.without), node.line, problems);
            release(server.version.as_ref(), node.line, problems);
        }
        Step::Run(words) => command(words, node.line, problems),
        Step::Expect(expect) => expectation(expect, node, problems),
        _ => {}
    }
}
