//! What a target's status and its pods' readiness claim, held against what etcd says.

use quorate_spec::{JsonPath, MemberClaims, Status};
use serde_json::Value;
use std::collections::BTreeSet;

/// What etcd says.
#[derive(Clone, Default)]
pub(super) struct Truth {
    /// One for each member's pod.
    pub members: Vec<Fact>,
    /// `None` if no member lists them.
    pub membership: Option<Vec<Listed>>,
    pub cluster: Option<u64>,
}

#[derive(Clone, Default)]
pub(super) struct Fact {
    pub name: String,
    pub pod_is_ready: bool,
    /// It answered a linearizable read.
    pub serves: bool,
    pub leads: bool,
    /// `None` if it does not answer.
    pub version: Option<String>,
}

#[derive(Clone, Default)]
pub(super) struct Listed {
    pub name: String,
    pub id: u64,
    pub learner: bool,
}

fn texts(path: &JsonPath, object: &Value) -> Vec<String> {
    path.find(object).into_iter().map(|found| found.as_str().map_or_else(|| found.to_string(), str::to_owned)).collect()
}

/// Go leaves false, zero and empty values out of an object, so nothing counts as those.
fn text(path: &JsonPath, object: &Value) -> String {
    texts(path, object).join(", ")
}

fn flag(path: &JsonPath, object: &Value) -> bool {
    text(path, object).eq_ignore_ascii_case("true")
}

fn is_id(claimed: &str, id: u64) -> bool {
    u64::from_str_radix(claimed, 16) == Ok(id)
}

/// The claims that are false, in words.
#[derive(Default)]
struct Lies(Vec<String>);

impl Lies {
    fn unless(&mut self, holds: bool, (whose, path, object): (&str, &JsonPath, &Value), truth: String) {
        let said = match text(path, object) {
            said if said.is_empty() => "absent".to_owned(),
            said => format!("[{said}]"),
        };
        self.0.extend((!holds).then(|| format!("{whose}`{path}` is {said}, but {truth}")));
    }
}

impl Truth {
    fn serving(&self) -> BTreeSet<String> {
        self.members.iter().filter(|member| member.serves).map(|member| member.name.clone()).collect()
    }

    /// A target may be silent on what it cannot find out, but only while something is wrong.
    fn allows_silence(&self, claimed: &str) -> bool {
        claimed.is_empty() && self.members.iter().any(|member| !member.serves)
    }

    fn listed(&self, name: &str) -> Option<&Listed> {
        self.membership.iter().flatten().find(|listed| listed.name == name)
    }

    /// `status` is the description of the target's status, and the object that has it.
    pub fn false_claims(&self, status: Option<(&Status, &Value)>) -> Vec<String> {
        let mut lies = Lies::default();
        if let Some((status, object)) = status {
            self.of_cluster(status, object, &mut lies);
            status.members.iter().for_each(|claims| self.of_members(claims, object, &mut lies));
        }
        for Fact { name, serves, .. } in self.members.iter().filter(|member| member.pod_is_ready != member.serves) {
            let (ready, does) = if *serves { ("not ready", "serves") } else { ("ready", "does not serve") };
            lies.0.push(format!("the pod {name} is {ready}, but it {does}"));
        }
        lies.0
    }

    fn of_cluster(&self, status: &Status, object: &Value, lies: &mut Lies) {
        let serving = self.serving();
        let who = format!("those that serve are [{}]", Vec::from_iter(serving.clone()).join(", "));
        let mut claim = |path: &Option<JsonPath>, truth: String, holds: &dyn Fn(&JsonPath, String) -> bool| {
            path.iter()
                .for_each(|path| lies.unless(holds(path, text(path, object)), ("", path, object), truth.clone()));
        };
        let is_count = |claimed: &str, count: usize| claimed.parse() == Ok(count) || (claimed.is_empty() && count == 0);
        claim(&status.available, who.clone(), &|path, _| flag(path, object) != serving.is_empty());
        claim(&status.ready_count, who.clone(), &|_, claimed| is_count(&claimed, serving.len()));
        claim(&status.ready, who.clone(), &|path, _| BTreeSet::from_iter(texts(path, object)) == serving);
        claim(&status.unready, who, &|path, _| !texts(path, object).iter().any(|name| serving.contains(name)));
        if let Some(all) = &self.membership {
            let voters = all.iter().filter(|listed| !listed.learner).count();
            claim(&status.size, format!("etcd has {} members", all.len()), &|_, claimed| {
                is_count(&claimed, voters) || is_count(&claimed, all.len()) || self.allows_silence(&claimed)
            });
        }
        let versions: BTreeSet<&str> = self.members.iter().filter_map(|member| member.version.as_deref()).collect();
        claim(
            &status.version,
            format!("the members run [{}]", Vec::from_iter(versions.clone()).join(", ")),
            &|_, claimed| {
                versions.iter().all(|version| *version == claimed.trim_start_matches('v'))
                    || self.allows_silence(&claimed)
            },
        );
        let leader = self.members.iter().find(|member| member.leads).map(|member| member.name.as_str());
        claim(&status.leader, format!("{} leads", leader.unwrap_or("none")), &|_, claimed| match leader {
            Some(name) if claimed == name || self.listed(name).is_some_and(|listed| is_id(&claimed, listed.id)) => true,
            _ => self.allows_silence(&claimed),
        });
        if let Some(cluster) = self.cluster {
            claim(&status.cluster_id, format!("the cluster is {cluster:x}"), &|_, claimed| {
                is_id(&claimed, cluster) || self.allows_silence(&claimed)
            });
        }
    }

    fn of_members(&self, claims: &MemberClaims, object: &Value, lies: &mut Lies) {
        let entries = claims.each.find(object);
        let names: Vec<String> = entries.iter().map(|entry| text(&claims.name, entry)).collect();
        for name in self.serving().iter().filter(|name| !names.contains(name)) {
            lies.0.push(format!("`{}` has [{}], but {name} serves", claims.each, names.join(", ")));
        }
        for (entry, name) in entries.into_iter().zip(&names) {
            let fact = self.members.iter().find(|member| member.name == *name).cloned().unwrap_or_default();
            let (whose, listed) = (format!("{name}'s "), self.listed(name));
            if listed.is_none()
                && self.membership.as_ref().is_some_and(|all| all.iter().all(|one| !one.name.is_empty()))
            {
                lies.0.push(format!("`{}` has {name:?}, but etcd has no such member", claims.each));
            }
            let flags = [
                (&claims.ready, Some(fact.serves), ["it does not serve", "it serves"]),
                (&claims.leader, Some(fact.leads), ["it does not lead", "it leads"]),
                (&claims.learner, listed.map(|listed| listed.learner), ["it votes", "it is a learner"]),
            ];
            for (path, truth, words) in flags {
                if let Some((path, truth)) = path.as_ref().zip(truth) {
                    lies.unless(
                        flag(path, entry) == truth,
                        (&whose, path, entry),
                        words[usize::from(truth)].to_owned(),
                    );
                }
            }
            if let Some((path, listed)) = claims.id.as_ref().zip(listed) {
                lies.unless(
                    is_id(&text(path, entry), listed.id),
                    (&whose, path, entry),
                    format!("it is {:x}", listed.id),
                );
            }
            if let Some((path, version)) = claims.version.as_ref().zip(fact.version) {
                let claimed = text(path, entry);
                let holds = claimed.trim_start_matches('v') == version || (claimed.is_empty() && !fact.serves);
                lies.unless(holds, (&whose, path, entry), format!("it runs {version}"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    /// `a` leads. `b` is cut off, if it is `ill`.
    fn truth(ill: bool) -> Truth {
        let fact = |name: &str, serves| Fact {
            name: name.into(),
            pod_is_ready: serves,
            serves,
            leads: name == "a",
            version: Some("3.5.16".into()),
        };
        let listed = |name: &str, id| Listed { name: name.into(), id, learner: false };
        Truth {
            members: vec![fact("a", true), fact("b", !ill)],
            membership: Some(vec![listed("a", 10), listed("b", 11)]),
            cluster: Some(255),
        }
    }

    fn lies(truth: &Truth, object: &Value) -> Vec<String> {
        let status = json!({
            "kind": "K", "name": "n", "available": ".c[?(@.type==\"Available\")].status", "size": ".size", "ready-count": ".count",
            "ready": ".ready", "unready": ".unready", "version": "{.version}", "leader": ".leader", "cluster-id": ".id",
            "members": {"each": ".m[*]", "name": ".name", "id": ".id", "ready": ".ok", "leader": ".leads", "learner": ".learns", "version": ".v"},
        });
        truth.false_claims(Some((&serde_json::from_value(status).unwrap(), object)))
    }

    fn honest() -> Value {
        json!({
            "c": [{"type": "Other", "status": "False"}, {"type": "Available", "status": "True"}], "size": 2, "count": 1,
            "ready": ["a"], "unready": ["b"], "version": "v3.5.16", "leader": "a", "id": "ff",
            "m": [{"name": "a", "id": "a", "ok": true, "leads": true, "learns": false, "v": "3.5.16"}, {"name": "b", "id": "b", "ok": false, "leads": false}],
        })
    }

    #[test]
    fn each_claim_can_be_false_by_itself() {
        assert_eq!(lies(&truth(true), &honest()), [""; 0]);
        let changes = json!({
            "/c/1/status": "False", "/size": 3, "/count": 2, "/ready": ["b"], "/unready": ["a"], "/version": "3.4.23", "/leader": "b",
            "/id": "fe", "/m": [], "/m/0/id": "b", "/m/1/ok": true, "/m/1/leads": true, "/m/0/learns": true, "/m/0/v": "", "/m/1/name": "c",
        });
        for (pointer, value) in changes.as_object().unwrap() {
            let mut object = honest();
            *object.pointer_mut(pointer).unwrap() = value.clone();
            assert_eq!(lies(&truth(true), &object).len(), 1, "{pointer}");
        }
    }

    #[test]
    fn a_path_that_matches_nothing_is_false_of_a_healthy_cluster() {
        let found = lies(&truth(false), &json!({})).join("\n");
        for path in [".size", ".count", ".ready", ".version", ".leader", ".id"] {
            assert!(found.contains(&format!("`{path}` is absent")), "{path} in {found}");
        }
    }

    #[test]
    fn a_pods_readiness_is_a_claim_too() {
        let mut truth = truth(true);
        truth.members[1].pod_is_ready = true;
        assert_eq!(truth.false_claims(None), ["the pod b is ready, but it does not serve"]);
    }
}
