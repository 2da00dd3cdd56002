//! Which pod has taken a member's place, under a target that gives each new pod a new name.

use quorate_judge::history::{Pod, PodState};
use std::collections::HashMap;

#[derive(Default)]
pub(crate) struct Replacements {
    /// Pods that have ended and have no replacement yet, the latest last.
    vacant: Vec<String>,
    /// By the name of the pod that was replaced.
    replaced_by: HashMap<String, String>,
}

impl Replacements {
    /// Takes note of a change to a member's pod. `is_new` is true if no pod has had its name before.
    pub fn observe(&mut self, pod: &Pod, is_new: bool) {
        if is_new && let Some(replaced) = self.vacant.pop() {
            self.replaced_by.insert(replaced, pod.name.clone());
        }
        if ![PodState::Terminating, PodState::Exited, PodState::Gone].contains(&pod.state) {
            self.vacant.retain(|name| *name != pod.name);
            self.replaced_by.remove(&pod.name);
        } else if !self.vacant.contains(&pod.name) && !self.replaced_by.contains_key(&pod.name) {
            self.vacant.push(pod.name.clone());
        }
    }

    /// `name`, then the name of its replacement, and so on.
    pub fn succession<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(name), |name| self.replaced_by.get(*name).map(String::as_str))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_judge::history::Role;

    /// The succession of the pod `a` after these changes, each written `name:state`.
    fn succession_of_a(changes: &str) -> String {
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
        replacements.succession("a").collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_new_pod_takes_the_place_of_the_latest_pod_to_end() {
        assert_eq!(succession_of_a("a:Ready b:Ready b:Gone a:Gone c:Pending c:Gone d:Pending"), "a c d");
        assert_eq!(succession_of_a("a:Ready b:Ready a:Gone b:Gone c:Pending d:Pending"), "a d");
    }

    #[test]
    fn a_pod_that_runs_or_comes_back_has_no_replacement() {
        assert_eq!(succession_of_a("a:Ready b:Pending"), "a");
        assert_eq!(succession_of_a("a:Ready b:Ready a:Gone b:Ready"), "a");
        assert_eq!(succession_of_a("a:Ready a:Gone a:Pending b:Pending"), "a");
        assert_eq!(succession_of_a("a:Ready a:Exited b:Pending a:Running"), "a");
    }
}
