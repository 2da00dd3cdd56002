//! Tracks which pod replaced which, for targets that give each new member pod a new name.

use super::{Pod, PodState};
use std::collections::HashMap;

#[derive(Default)]
pub struct Replacements {
    /// The names of pods that have ended and have no replacement yet, in the order in which they ended.
    unreplaced: Vec<String>,
    /// Maps the name of a replaced pod to the name of its replacement.
    replaced_by: HashMap<String, String>,
}

impl Replacements {
    /// Handles a change to a member's pod. `is_new` is true if no earlier pod had the same name.
    ///
    /// A new pod is taken to replace the pod that ended most recently.
    pub fn observe(&mut self, pod: &Pod, is_new: bool) {
        if is_new && let Some(replaced) = self.unreplaced.pop() {
            self.replaced_by.insert(replaced, pod.name.clone());
        }
        let has_ended = matches!(pod.state, PodState::Terminating | PodState::Exited | PodState::Gone);
        if !has_ended {
            self.unreplaced.retain(|name| *name != pod.name);
            self.replaced_by.remove(&pod.name);
        } else if !self.unreplaced.contains(&pod.name) && !self.replaced_by.contains_key(&pod.name) {
            self.unreplaced.push(pod.name.clone());
        }
    }

    /// Returns `name`, then the name of that pod's replacement, and so on.
    pub fn chain_from<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(name), |name| self.replaced_by.get(*name).map(String::as_str))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Role;

    /// Returns the pod `a` and its replacements after these changes, each written `name:state`.
    fn chain_from_a(changes: &str) -> String {
        let mut replacements = Replacements::default();
        let mut seen = std::collections::HashSet::new();
        for change in changes.split(' ') {
            let (name, state) = change.split_once(':').unwrap();
            let pod = Pod {
                name: name.to_owned(),
                role: Role::Member,
                node: None,
                address: None,
                state: state.parse().unwrap(),
                restarts: 0,
                reason: None,
                persistent: false,
            };
            replacements.observe(&pod, seen.insert(name));
        }
        replacements.chain_from("a").collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_new_pod_replaces_the_pod_that_ended_most_recently() {
        assert_eq!(chain_from_a("a:Ready b:Ready b:Gone a:Gone c:Pending c:Gone d:Pending"), "a c d");
        assert_eq!(chain_from_a("a:Ready b:Ready a:Gone b:Gone c:Pending d:Pending"), "a d");
    }

    #[test]
    fn a_pod_that_runs_or_comes_back_has_no_replacement() {
        assert_eq!(chain_from_a("a:Ready b:Pending"), "a");
        assert_eq!(chain_from_a("a:Ready b:Ready a:Gone b:Ready"), "a");
        assert_eq!(chain_from_a("a:Ready a:Gone a:Pending b:Pending"), "a");
        assert_eq!(chain_from_a("a:Ready a:Exited b:Pending a:Running"), "a");
    }
}
