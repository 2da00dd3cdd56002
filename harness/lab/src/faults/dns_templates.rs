//! The blocks that `dns-fault` adds to the Corefile. They must outlast later changes to the Corefile, and follow a
//! member to its new name or address.

use anyhow::{Context, Result};
use regex::{NoExpand, Regex};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::Mutex;

/// The `template` blocks of each open `dns-fault`, by the fault's number.
#[derive(Clone, Default)]
pub(super) struct Templates(BTreeMap<u32, String>);

/// Whoever changes the Corefile holds this lock until CoreDNS has read the change.
pub(super) type SharedTemplates = Arc<Mutex<Templates>>;

impl Templates {
    pub fn set(&mut self, fault: u32, blocks: String) {
        self.0.insert(fault, blocks);
    }

    pub fn remove(&mut self, fault: u32) {
        self.0.remove(&fault);
    }

    /// Returns `corefile` without the blocks of any fault.
    pub fn strip(corefile: &str) -> String {
        let section = Regex::new(r"(?s)    # Quorate's fault \d+ begins\n.*?    # Quorate's fault \d+ ends\n");
        section.expect("a valid pattern").replace_all(corefile, "").into_owned()
    }

    /// Returns `corefile` with the current blocks of every open fault, the latest fault's first.
    pub fn add_to(&self, corefile: &str) -> Result<String> {
        let mut corefile = corefile.to_owned();
        for (fault, blocks) in &self.0 {
            let begin = format!("    # Quorate's fault {fault} begins\n");
            let end = format!("    # Quorate's fault {fault} ends\n");
            let section = format!("{begin}{blocks}{end}");
            let earlier = Regex::new(&format!("(?s){}.*?{}", regex::escape(&begin), regex::escape(&end)))?;
            corefile = if earlier.is_match(&corefile) {
                earlier.replace_all(&corefile, NoExpand(&section)).into_owned()
            } else {
                quorate_judge::corefile::add_to_every_server(&corefile, &section)
                    .context("the Corefile has no server block for the `dns-fault`")?
            };
        }
        Ok(corefile)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faults_blocks_are_added_once_to_each_server_and_then_kept_up_to_date() {
        let mut templates = Templates::default();
        templates.set(1, "old$\n".to_owned());
        let first = templates.add_to("a {\n}\nb {\n}\n").unwrap();
        assert_eq!(first.matches("old$\n").count(), 2);
        assert_eq!(templates.add_to(&first).unwrap(), first);
        templates.set(1, "new$1\n".to_owned());
        assert_eq!(templates.add_to(&first).unwrap(), first.replace("old$", "new$1"));
        assert_eq!(Templates::strip(&first), "a {\n}\nb {\n}\n");
        assert!(templates.add_to("# no server\n").is_err());
    }
}
