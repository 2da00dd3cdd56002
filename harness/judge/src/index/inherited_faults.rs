//! A fault holds on its member until it is healed, even if the member's pod is replaced by one with another name.

use super::HistoryIndex;
use crate::history::{Event, FaultClass, ProcessEnd, Replacements, Role};
use std::collections::HashSet;

impl HistoryIndex<'_> {
    pub(super) fn extend_faults_to_replacement_pods(&mut self) {
        let mut replacements = Replacements::default();
        let mut known = HashSet::new();
        for &record in &self.observations {
            let Event::Pod(pod) = &record.event else { continue };
            // Only Kubernetes replaces a member under a new name.
            if pod.role != Role::Member || self.header.lab == "containers" {
                continue;
            }
            let is_new = known.insert(&pod.name);
            replacements.observe(pod, is_new);
            for fault in self.faults.iter_mut().filter(|fault| is_new && fault.is_active(record.at)) {
                let info = fault.kind.info();
                let follows_member = info.process_end == ProcessEnd::None && info.class != FaultClass::Node;
                let mut successors = fault.members.iter().flat_map(|member| replacements.chain_from(member));
                if follows_member && successors.any(|name| name == pod.name) {
                    fault.replacement_pods.push(&pod.name);
                }
            }
        }
    }
}
