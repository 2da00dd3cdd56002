//! The members that a condition is about.

use crate::runner::cluster::Cluster;
use crate::runner::selection::MemberSelection;
use quorate_lab::{Member, StepError};
use quorate_spec::Selector;

/// A selector such as `leader` is resolved to names once, when the step starts. The pods with those names are looked up
/// again at each evaluation.
pub(super) enum Subjects {
    AllMembers,
    Named(Vec<String>),
}

impl Subjects {
    pub async fn select(
        cluster: &Cluster<'_>,
        selection: &mut MemberSelection,
        selector: Option<Selector>,
    ) -> Result<Self, StepError> {
        let Some(selector) = selector.filter(|selector| *selector != Selector::All) else {
            return Ok(Self::AllMembers);
        };
        let members = selection.select(cluster, selector).await?;
        Ok(Self::Named(members.into_iter().map(|member| member.name).collect()))
    }

    pub fn includes(&self, member: &str) -> bool {
        match self {
            Self::AllMembers => true,
            Self::Named(names) => names.iter().any(|name| name == member),
        }
    }

    /// Returns the members as they are now. If a member has no pod, the error is the text that follows "saw" in the
    /// step's failure.
    pub fn current_members(&self, cluster: &Cluster) -> Result<Vec<Member>, String> {
        let mut members = cluster.members();
        members.retain(|member| self.includes(&member.name));
        if let Self::Named(names) = self
            && let Some(missing) = names.iter().find(|name| !members.iter().any(|member| member.name == **name))
        {
            return Err(format!("no pod {missing}"));
        }
        if members.is_empty() { Err("no member".to_owned()) } else { Ok(members) }
    }

    /// Returns the members' names, or `words_for_all` if the condition is about all members.
    pub fn describe(&self, words_for_all: &str) -> String {
        match self {
            Self::AllMembers => words_for_all.to_owned(),
            Self::Named(names) => names.join(", "),
        }
    }
}
