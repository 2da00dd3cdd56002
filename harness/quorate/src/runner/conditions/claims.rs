//! For `true-status`: compares etcd's own answers with the claims made by the target's status and by the pods'
//! readiness.

use quorate_judge::history::ReadyWithoutServing;
use quorate_spec::{Flag, JsonPath, MemberClaims, Status, Version};
use serde_json::Value;
use std::collections::BTreeSet;

/// The cluster's state according to etcd.
#[derive(Default)]
pub(super) struct ActualState {
    /// One for each member's pod.
    pub members: Vec<ActualMember>,
    /// etcd's member list, or `None` if no member returned it.
    pub membership: Option<Vec<ListedMember>>,
    pub cluster_id: Option<u64>,
}

#[derive(Clone, Default)]
pub(super) struct ActualMember {
    pub name: String,
    pub pod_is_ready: bool,
    /// Whether the member answered a linearizable read.
    pub serves: bool,
    pub leads: bool,
    /// `None` if the member does not answer.
    pub version: Option<String>,
}

pub(super) struct ListedMember {
    /// Empty if the member has been added but has never started.
    pub name: String,
    pub id: u64,
    pub learner: bool,
}

impl ActualState {
    fn serving_names(&self) -> BTreeSet<&str> {
        self.members.iter().filter(|member| member.serves).map(|member| member.name.as_str()).collect()
    }

    fn listed(&self, name: &str) -> Option<&ListedMember> {
        self.membership.iter().flatten().find(|listed| listed.name == name)
    }

    /// True if the claim is empty and a member is down. The target may then be unable to find out the value.
    fn excuses_absence(&self, claim: &Claim) -> bool {
        claim.text.is_empty() && self.members.iter().any(|member| !member.serves)
    }
}

/// The value that a target's status has at one path.
struct Claim<'a> {
    path: &'a JsonPath,
    values: Vec<String>,
    /// The values, joined with commas. Go omits false, zero and empty values from JSON, so an empty text counts as
    /// false, zero or empty.
    text: String,
}

impl<'a> Claim<'a> {
    fn read(path: &'a JsonPath, object: &Value) -> Self {
        let to_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let values: Vec<String> = path.find(object).into_iter().map(to_text).collect();
        Self { path, text: values.join(", "), values }
    }

    fn is_count(&self, count: usize) -> bool {
        self.text.parse() == Ok(count) || (self.text.is_empty() && count == 0)
    }

    fn is_id(&self, id: u64) -> bool {
        u64::from_str_radix(&self.text, 16) == Ok(id)
    }

    fn is_version(&self, version: &str) -> bool {
        Version::strip_v(&self.text) == version
    }
}

/// Checks the claims in one object, and adds a description of each false claim to a list.
struct ClaimChecker<'a> {
    object: &'a Value,
    /// What each description starts with, such as "etcd-0's ".
    prefix: String,
    false_claims: &'a mut Vec<String>,
}

impl ClaimChecker<'_> {
    /// Does nothing if the target file gives no `path` for this claim. `actual` describes what is really so.
    fn check(&mut self, path: &Option<JsonPath>, actual: &str, is_right: impl FnOnce(&Claim) -> bool) {
        let Some(path) = path else { return };
        let claim = Claim::read(path, self.object);
        if !is_right(&claim) {
            let claimed = if claim.text.is_empty() { "absent".to_owned() } else { format!("[{}]", claim.text) };
            self.false_claims.push(format!("{}`{}` is {claimed}, but {actual}", self.prefix, claim.path));
        }
    }

    /// Like [`Self::check`], for a field that must say yes exactly if `is_so`.
    fn check_flag(&mut self, flag: &Option<Flag>, actual: &str, is_so: bool) {
        let Some(flag) = flag else { return };
        self.check(&Some(flag.path().clone()), actual, |claim| flag.is_set_by(&claim.text) == is_so);
    }
}

/// Returns a description of each false claim. `status` is a pair: the target file's `status` section, and the
/// Kubernetes object that the section describes.
pub(super) fn false_claims(actual: &ActualState, status: Option<(&Status, &Value)>) -> Vec<String> {
    let mut false_claims = Vec::new();
    if let Some((status, object)) = status {
        check_cluster(actual, status, object, &mut false_claims);
        if let Some(claims) = &status.members {
            check_members(actual, claims, object, &mut false_claims);
        }
    }
    for member in &actual.members {
        if member.serves && !member.pod_is_ready {
            false_claims.push(format!("the pod {} is not ready, but it serves", member.name));
        } else if !member.serves && member.pod_is_ready {
            false_claims.push(ReadyWithoutServing(&member.name).to_string());
        }
    }
    false_claims
}

fn join(items: &BTreeSet<&str>) -> String {
    Vec::from_iter(items.iter().copied()).join(", ")
}

fn check_cluster(actual: &ActualState, status: &Status, object: &Value, false_claims: &mut Vec<String>) {
    let mut checker = ClaimChecker { object, prefix: String::new(), false_claims };

    let serving = actual.serving_names();
    let who_serves = format!("those that serve are [{}]", join(&serving));
    let is_available = !serving.is_empty();
    checker.check_flag(&status.available, &who_serves, is_available);
    checker.check(&status.ready_count, &who_serves, |claim| claim.is_count(serving.len()));
    checker.check(&status.ready, &who_serves, |claim| {
        BTreeSet::from_iter(claim.values.iter().map(String::as_str)) == serving
    });
    checker
        .check(&status.unready, &who_serves, |claim| claim.values.iter().all(|name| !serving.contains(name.as_str())));

    if let Some(membership) = &actual.membership {
        // A target may count learners in its size, or leave them out.
        let voters = membership.iter().filter(|listed| !listed.learner).count();
        checker.check(&status.size, &format!("etcd has {} members", membership.len()), |claim| {
            claim.is_count(voters) || claim.is_count(membership.len()) || actual.excuses_absence(claim)
        });
    }

    let versions: BTreeSet<&str> = actual.members.iter().filter_map(|member| member.version.as_deref()).collect();
    checker.check(&status.version, &format!("the members run [{}]", join(&versions)), |claim| {
        versions.iter().all(|version| claim.is_version(version)) || actual.excuses_absence(claim)
    });

    let leader = actual.members.iter().find(|member| member.leads).map(|member| member.name.as_str());
    checker.check(&status.leader, &format!("{} leads", leader.unwrap_or("none")), |claim| {
        // A target may give the leader's name or its member ID.
        let names_member =
            |name: &str| claim.text == name || actual.listed(name).is_some_and(|listed| claim.is_id(listed.id));
        leader.is_some_and(names_member) || actual.excuses_absence(claim)
    });

    if let Some(id) = actual.cluster_id {
        checker.check(&status.cluster_id, &format!("the cluster is {id:x}"), |claim| {
            claim.is_id(id) || actual.excuses_absence(claim)
        });
    }
}

/// Checks a status that has a list with an entry for each member.
fn check_members(actual: &ActualState, claims: &MemberClaims, object: &Value, false_claims: &mut Vec<String>) {
    let entries = claims.each.find(object);
    let names: Vec<String> = entries.iter().map(|entry| Claim::read(&claims.name, entry).text).collect();
    for serving in actual.serving_names() {
        if !names.iter().any(|name| name == serving) {
            false_claims.push(format!("`{}` has [{}], but {serving} serves", claims.each, names.join(", ")));
        }
    }
    // A member that has not started has no name in etcd's list, so an entry with an unknown name could be that member.
    let all_names_are_known =
        actual.membership.as_ref().is_some_and(|membership| membership.iter().all(|listed| !listed.name.is_empty()));
    for (entry, name) in entries.into_iter().zip(&names) {
        let listed = actual.listed(name);
        if listed.is_none() && all_names_are_known {
            false_claims.push(format!("`{}` has {name:?}, but etcd has no such member", claims.each));
        }
        let member = actual.members.iter().find(|member| member.name == *name).cloned().unwrap_or_default();
        let mut checker = ClaimChecker { object: entry, prefix: format!("{name}'s "), false_claims };

        let serves = if member.serves { "it serves" } else { "it does not serve" };
        checker.check_flag(&claims.ready, serves, member.serves);
        let leads = if member.leads { "it leads" } else { "it does not lead" };
        checker.check_flag(&claims.leader, leads, member.leads);
        if let Some(listed) = listed {
            let role = if listed.learner { "it is a learner" } else { "it votes" };
            checker.check_flag(&claims.learner, role, listed.learner);
            checker.check(&claims.id, &format!("it is {:x}", listed.id), |claim| claim.is_id(listed.id));
        }
        if let Some(version) = &member.version {
            checker.check(&claims.version, &format!("it runs {version}"), |claim| {
                claim.is_version(version) || (claim.text.is_empty() && !member.serves)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    /// A cluster of two members, in which `a` leads.
    fn cluster(b_serves: bool) -> ActualState {
        let member = |name: &str, serves| ActualMember {
            name: name.into(),
            pod_is_ready: serves,
            serves,
            leads: name == "a",
            version: Some("3.5.16".into()),
        };
        let listed = |name: &str, id| ListedMember { name: name.into(), id, learner: false };
        ActualState {
            members: vec![member("a", true), member("b", b_serves)],
            membership: Some(vec![listed("a", 10), listed("b", 11)]),
            cluster_id: Some(255),
        }
    }

    fn false_claims_in(actual: &ActualState, object: &Value) -> Vec<String> {
        let status = json!({
            "kind": "K", "name": "n", "available": ".c[?(@.type==\"Available\")].status", "size": ".size",
            "ready-count": ".count", "ready": ".ready", "unready": ".unready", "version": "{.version}",
            "leader": ".leader", "cluster-id": ".id",
            "members": {
                "each": ".m[*]", "name": ".name", "id": ".id", "ready": ".ok", "leader": ".leads",
                "learner": ".learns", "version": ".v",
            },
        });
        false_claims(actual, Some((&serde_json::from_value(status).unwrap(), object)))
    }

    fn true_status_with_b_down() -> Value {
        json!({
            "c": [{"type": "Other", "status": "False"}, {"type": "Available", "status": "True"}], "size": 2, "count": 1,
            "ready": ["a"], "unready": ["b"], "version": "v3.5.16", "leader": "a", "id": "ff",
            "m": [
                {"name": "a", "id": "a", "ok": true, "leads": true, "learns": false, "v": "3.5.16"},
                {"name": "b", "id": "b", "ok": false, "leads": false},
            ],
        })
    }

    #[test]
    fn each_claim_can_be_false_by_itself() {
        assert_eq!(false_claims_in(&cluster(false), &true_status_with_b_down()), [""; 0]);
        let wrong_values = json!({
            "/c/1/status": "False", "/size": 3, "/count": 2, "/ready": ["b"], "/unready": ["a"], "/version": "3.4.23",
            "/leader": "b", "/id": "fe", "/m": [], "/m/0/id": "b", "/m/1/ok": true, "/m/1/leads": true,
            "/m/0/learns": true, "/m/0/v": "", "/m/1/name": "c",
        });
        for (pointer, value) in wrong_values.as_object().unwrap() {
            let mut object = true_status_with_b_down();
            *object.pointer_mut(pointer).unwrap() = value.clone();
            assert_eq!(false_claims_in(&cluster(false), &object).len(), 1, "{pointer}");
        }
    }

    #[test]
    fn a_missing_value_is_a_false_claim_while_the_cluster_is_healthy() {
        let found = false_claims_in(&cluster(true), &json!({})).join("\n");
        for path in [".size", ".count", ".ready", ".version", ".leader", ".id"] {
            assert!(found.contains(&format!("`{path}` is absent")), "{path} in {found}");
        }
    }

    #[test]
    fn a_flag_can_be_a_text() {
        let status = json!({"kind": "K", "name": "n", "members": {
            "each": ".m[*]", "name": ".name",
            "ready": {"path": ".status", "equals": "Ready"}, "leader": {"path": ".role", "equals": "Leader"},
        }});
        let status = serde_json::from_value(status).unwrap();
        let object = json!({"m": [
            {"name": "a", "status": "Ready", "role": "Leader"}, {"name": "b", "status": "NotReady", "role": "Member"},
        ]});
        assert_eq!(false_claims(&cluster(false), Some((&status, &object))), [""; 0]);
        assert_eq!(
            false_claims(&cluster(true), Some((&status, &object))),
            ["b's `.status` is [NotReady], but it serves"]
        );
    }

    #[test]
    fn a_ready_pod_whose_member_does_not_serve_is_a_false_claim() {
        let mut actual = cluster(false);
        actual.members[1].pod_is_ready = true;
        assert_eq!(false_claims(&actual, None), ["the pod b is ready, but it does not serve"]);
    }
}
