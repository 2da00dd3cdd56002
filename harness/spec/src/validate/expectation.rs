//! The rules of an `expect` step.

use crate::model::{ConditionKind, Expect, PodState, Readiness, RecordKind};
use crate::problem::Problems;
use crate::yaml::Node;

pub(super) fn expectation(expect: &Expect, node: &Node, problems: &mut Problems) {
    // The keys are counted as they were written, because a condition with a wrong value is missing from `expect`.
    let keys = node.get("expect").map_or(&[][..], Node::entries);
    let is_condition = |key: &str| ConditionKind::all().any(|kind| kind.name() == key);
    let conditions = keys.iter().filter(|entry| is_condition(&entry.key)).count();
    let mut require = |holds: bool, key: &str, message: &str| {
        if !holds {
            problems.add(node.line_of(&format!("expect.{key}")), message);
        }
    };
    require(conditions > 0, "", "`expect` has no condition; add one, such as `quorum: true`");
    require(expect.measure.is_none() || expect.within.is_some(), "measure", "`measure` times a wait; add `within`");
    require(expect.recovered != Some(false), "recovered", "`recovered` can only be true; count `healthy-members`");
    let waits = expect.within.is_some();
    require(expect.steady.is_none() || expect.steady < expect.within, "steady", "`steady` needs a longer `within`");
    require(!expect.or_down || (waits && expect.hold.is_none()), "or-down", "`or-down` needs `within`, and no `for`");
    if let Some(dns) = &expect.dns {
        match dns.kind {
            RecordKind::Srv => require(dns.name.is_some(), "dns", "an SRV question needs `name`"),
            _ => require(dns.name.is_some() != dns.member.is_some(), "dns", "`dns` takes either `name` or `member`"),
        }
    }
    if let Some(log) = &expect.log {
        let patterns: Vec<&String> = log.contains.iter().chain(&log.matches).collect();
        require(
            matches!(patterns[..], [only] if !only.is_empty()),
            "log",
            "`log` takes either `contains` or `matches`, with some text",
        );
        let alone = conditions == 1;
        require(
            !(log.absent && alone && expect.within.is_some()),
            "within",
            "a line that is absent is so at once; use `for`, not `within`",
        );
        require(log.member.is_none() || log.pod.is_none(), "log", "`log` takes `member` or `pod`, not both");
    }
    if let Some(pod) = &expect.pod {
        require(
            pod.state != PodState::Gone || pod.count.is_none(),
            "pod",
            "`Gone` means that none is left; remove `count`",
        );
        require(pod.member.is_none() || pod.name.is_none(), "pod", "`pod` takes `member` or `name`, not both");
    }
    let at_once = expect.apiserver == Some(Readiness::Unready) && expect.hold.is_none();
    require(!at_once, "apiserver", "a server is unready while it starts; add a `for` that is longer than that");
    if let Some(served) = &expect.served {
        let says =
            served.latest.is_some() || served.issuer.is_some() || served.names.is_some() || served.usages.is_some();
        require(says, "served", "`served` needs one of `latest`, `issuer`, `names` and `usages`");
    }
    if let Some(watch) = &expect.watch {
        require(watch.events.is_some() != watch.count.is_some(), "watch", "`watch` takes either `events` or `count`");
    }
    if let Some(object) = &expect.object {
        let one = object.kind.is_some() && object.name.is_some() && object.labels.is_empty();
        let many = object.name.is_none() && !object.labels.is_empty();
        require(one || many, "object", "`object` takes `kind` and `name`, or else `labels`");
        require(
            !object.absent || object.has.is_none(),
            "object",
            "an object that is `absent` has nothing; remove `has`",
        );
    }
}
