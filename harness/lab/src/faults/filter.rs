//! Tables of nftables that drop packets, in the namespace that those pass through.

use super::follow::{Context, Followed, Reapply};
use super::locate::Located;
use super::{Faults, Undo};
use crate::host::wait;
use crate::lab::Lab;
use crate::record::Member;
use anyhow::{Result, ensure};
use futures::future::join_all;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;

/// Heartbeats and the harness's own polls give a filter a packet to drop well within this.
pub(super) const PROOF_LIMIT: Duration = Duration::from_secs(5);
/// A sandbox sends and receives a member's packets, and a node forwards them.
const HOOKS: [&str; 3] = ["input", "output", "forward"];

/// The packets to drop for one pod or node.
#[derive(Clone)]
pub(super) struct Rules {
    pub subject: Located,
    /// In the language of nftables. A packet that fits any of them is dropped.
    pub matches: Vec<String>,
}

impl Rules {
    fn has_place_of(&self, other: &Self) -> bool {
        self.subject.shares_shell_with(&other.subject)
            && self.subject.member.name == other.subject.member.name
            && self.subject.member.address == other.subject.member.address
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.has_place_of(other) && self.matches == other.matches
    }
}

/// A table that drops and counts packets.
#[derive(Clone)]
struct Filter {
    rules: Rules,
    table: String,
}

impl Filter {
    async fn add(rules: Rules) -> Result<Self> {
        let table = format!("ip quorate_{:08x}", rand::random::<u32>());
        let drops: String = rules.matches.iter().map(|flow| format!("{flow} counter name dropped drop; ")).collect();
        let chains = HOOKS.map(|hook| format!("chain {hook} {{ type filter hook {hook} priority -10; {drops}}};"));
        let script = format!("nft 'table {table} {{ counter dropped {{ }}; {} }}'", chains.join(" "));
        rules.subject.shell.run(&script).await?;
        Ok(Self { rules, table })
    }

    /// The script that takes it away, if it is still there.
    fn removal(&self) -> String {
        format!("nft 'table {0}; delete table {0}'", self.table)
    }

    async fn packets_dropped(&self) -> Result<u64> {
        let counter = self.rules.subject.shell.run(&format!("nft list counter {} dropped", self.table)).await?;
        Ok(counter.split_whitespace().skip_while(|word| *word != "packets").nth(1).unwrap_or("0").parse()?)
    }
}

/// The tables of one fault.
#[derive(Default)]
pub(super) struct Filters(Vec<Filter>);

impl Filters {
    /// Adds the tables that are missing, and then removes those that are no longer `wanted`. Returns the subjects that
    /// had no table at their present address.
    pub async fn set(&mut self, wanted: &[Rules]) -> Result<Vec<Located>> {
        let mut additions = Vec::new();
        let mut moved = Vec::new();
        for rules in wanted {
            if !self.0.iter().any(|filter| filter.rules.is_same_as(rules)) {
                additions.push(Filter::add(rules.clone()));
            }
            if !self.0.iter().any(|filter| filter.rules.has_place_of(rules)) {
                moved.push(rules.subject.clone());
            }
        }
        let added = join_all(additions).await;
        self.0.extend(added.iter().flatten().cloned());
        if let Some(error) = added.into_iter().find_map(Result::err) {
            return Err(error);
        }
        while let Some(index) = self.first_unwanted(wanted) {
            let filter = &self.0[index];
            let shell = &filter.rules.subject.shell;
            // A shell ends with its node, and so does the table.
            if shell.run("true").await.is_ok() {
                shell.run(&filter.removal()).await?;
            }
            self.0.remove(index);
        }
        Ok(moved)
    }

    fn first_unwanted(&self, wanted: &[Rules]) -> Option<usize> {
        self.0.iter().position(|filter| !wanted.iter().any(|rules| rules.is_same_as(&filter.rules)))
    }

    pub async fn remove(&self, lab: &Lab) -> Result<()> {
        let removals = self.0.iter().map(|filter| (filter.rules.subject.member.clone(), filter.removal()));
        super::run_scripts(lab, &removals.collect::<Vec<_>>()).await
    }
}

/// Says what a fault is to drop in the cluster as it is now.
pub(super) trait CurrentRules: Send + 'static {
    fn current(&mut self, context: &Context) -> impl Future<Output = Result<Vec<Rules>>> + Send;
}

/// A fault that consists of filters.
pub(super) struct FilterFault<R> {
    rules: R,
    filters: Filters,
}

impl<R: CurrentRules> Reapply for FilterFault<R> {
    async fn reapply(&mut self, context: &Context) -> Result<()> {
        let wanted = self.rules.current(context).await?;
        for subject in self.filters.set(&wanted).await? {
            let Member { name, address, .. } = &subject.member;
            let place = address.map_or("after its restart".to_owned(), |address| format!("at {address}"));
            let evidence = format!("the packets of {name} are filtered again, {place}");
            context.record_caught_up(&subject, evidence).await?;
        }
        Ok(())
    }
}

/// Waits until each of a fault's filters has dropped a packet.
pub(super) async fn await_drops<R>(fault: &Mutex<FilterFault<R>>, limit: Duration) -> Result<String> {
    wait::until("a packet of each to be dropped", limit, || async {
        let filters = fault.lock().await.filters.0.clone();
        ensure!(!filters.is_empty(), "no pod of theirs has an address");
        let mut counts = Vec::new();
        for filter in &filters {
            let subject = &filter.rules.subject.member.name;
            let packets = filter.packets_dropped().await?;
            ensure!(packets > 0, "none of {subject} was dropped");
            counts.push(format!("{packets} of {subject}"));
        }
        Ok(format!("packets dropped: {}", counts.join(", ")))
    })
    .await
}

impl Faults {
    /// Applies the `first` rules, keeps them up to date by `rules`, and records the fault as aimed at `aimed`.
    pub(super) async fn filter<R: CurrentRules>(
        &mut self,
        lab: &Lab,
        kind: &str,
        aimed: &[Member],
        first: &[Rules],
        rules: R,
    ) -> Result<Arc<Mutex<FilterFault<R>>>> {
        let mut filters = Filters::default();
        if let Err(error) = filters.set(first).await {
            return filters.remove(lab).await.and(Err(error));
        }
        let state = Arc::new(Mutex::new(FilterFault { rules, filters }));
        let followed = Followed::start(lab, self.next_fault(), state.clone());
        self.applied(lab, kind, aimed, Undo::by(async move |lab| followed.stop().await.filters.remove(lab).await));
        Ok(state)
    }
}
