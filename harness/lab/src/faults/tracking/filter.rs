//! nftables tables that drop packets, in the network namespace that the packets pass through.

use super::families::{KEEP_NEIGHBOUR_DISCOVERY, family_of, list};
use super::follow::{FollowContext, Reapply};
use super::locate::Located;
use crate::faults::undo::{Undo, UndoList};
use crate::host::wait;
use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::Mutex;
use quorate_spec::{Flap, IpFamily};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

/// Heartbeats and the harness's own polls give a filter a packet to drop well within this time.
pub(in crate::faults) const PROOF_LIMIT: Duration = Duration::from_secs(5);
/// The netfilter hooks to filter. A member's packets pass `input` and `output` in a sandbox, and `forward` on a node.
const HOOKS: [&str; 3] = ["input", "output", "forward"];

/// The packets to drop for one pod or node.
#[derive(Clone)]
pub(in crate::faults) struct Rules {
    pub subject: Located,
    /// nftables expressions. A packet that matches any of them is dropped.
    pub matches: Vec<String>,
    /// The subject's address in each IP family. The proof needs a dropped packet of each family.
    pub addresses: Vec<IpAddr>,
    pub action: Action,
}

/// What happens to a packet that matches.
#[derive(Clone, Copy, Default)]
pub(in crate::faults) struct Action {
    /// Whether the sender of a dropped TCP packet gets a reset.
    pub resets: bool,
    pub spares: Option<Spared>,
}

/// The packets that match, and are let through all the same.
#[derive(Clone, Copy)]
pub(in crate::faults) enum Spared {
    /// Those that come while a flapping link is up.
    WhileUp(Flap),
    /// Those of the TCP connections that begin after the table was created.
    NewConnections,
}

impl Spared {
    /// Returns the sets that the rules need, and the rules. The kernel keeps this state, so it costs the lab no task.
    fn sets_and_rules(self) -> (&'static str, String) {
        match self {
            // The first packet of each cycle adds an element to both sets, and their timeouts end the two phases.
            Self::WhileUp(Flap { down, up }) => (
                "set cycle { type inet_proto; flags dynamic, timeout; size 256; }; \
                 set down { type inet_proto; flags dynamic, timeout; size 256; };",
                format!(
                    "meta l4proto != @cycle add @cycle {{ meta l4proto timeout {}ms }} \
                     add @down {{ meta l4proto timeout {}ms }}; meta l4proto != @down accept;",
                    (down.0 + up.0).as_millis(),
                    down.0.as_millis()
                ),
            ),
            Self::NewConnections => (
                "set new_ports { type inet_service; flags dynamic; size 65536; };",
                "meta l4proto != tcp accept; tcp flags & (syn | ack) == syn add @new_ports { tcp sport }; \
                 tcp sport @new_ports accept; tcp dport @new_ports accept;"
                    .to_owned(),
            ),
        }
    }
}

impl Rules {
    /// Whether both are for the same pod or node, at the same address, with no restart of the node in between.
    fn has_same_subject(&self, other: &Self) -> bool {
        self.subject.shares_shell_with(&other.subject)
            && self.subject.member.name == other.subject.member.name
            && self.addresses == other.addresses
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.has_same_subject(other) && self.matches == other.matches
    }
}

/// One table, which drops and counts packets.
#[derive(Clone)]
struct Table {
    rules: Rules,
    /// Its address family and name.
    name: String,
}

impl Table {
    fn new(rules: Rules) -> Self {
        Self { rules, name: format!("inet quorate_{:08x}", rand::random::<u32>()) }
    }

    async fn create(&self) -> Result<()> {
        let drops: String = self.rules.matches.iter().map(|rule| format!("{rule} goto discard; ")).collect();
        let chains = HOOKS.map(|hook| format!("chain {hook} {{ type filter hook {hook} priority -10; {drops}}};"));
        // The resets match the same rules, so they must be let through.
        let (keep_resets, reset) = match self.rules.action.resets {
            true => ("tcp flags & rst == rst accept;", "meta l4proto tcp reject with tcp reset;"),
            false => ("", ""),
        };
        let (sets, spare) = self.rules.action.spares.map(Spared::sets_and_rules).unwrap_or_default();
        let discard = format!(
            "{sets} counter dropped_ipv4 {{ }}; counter dropped_ipv6 {{ }}; chain discard {{ {KEEP_NEIGHBOUR_DISCOVERY}; \
             {keep_resets} {spare} meta nfproto ipv4 counter name dropped_ipv4; meta nfproto ipv6 counter name dropped_ipv6; \
             {reset} drop; }};"
        );
        let script = format!("nft 'table {} {{ {discard} {} }}'", self.name, chains.join(" "));
        self.rules.subject.shell.run(&script).await.map(drop)
    }

    /// Returns a script that deletes the table. The script declares the table first, so it also works if the table does
    /// not exist.
    fn delete_script(&self) -> String {
        format!("nft 'table {0}; delete table {0}'", self.name)
    }

    fn undo(&self) -> Undo {
        Undo::RunScript { place: self.rules.subject.member.clone(), script: self.delete_script() }
    }

    fn forget_undo(&self, undos: &UndoList) {
        undos.remove(|undo| matches!(undo, Undo::RunScript { script, .. } if *script == self.delete_script()));
    }

    /// Returns the number of dropped packets as evidence. Fails if there is none in one of the subject's IP families.
    async fn check_drops(&self) -> Result<String> {
        let subject = &self.rules.subject.member.name;
        let mut counts = Vec::new();
        for family in self.rules.addresses.iter().copied().map(family_of) {
            let is_dual_stack = self.rules.addresses.len() > 1;
            let source = if is_dual_stack { format!("{subject} over {family}") } else { subject.clone() };
            let packets = self.packets_dropped(family).await?;
            ensure!(packets > 0, "no packet of {source} was dropped");
            counts.push(format!("{packets} of {source}"));
        }
        ensure!(!counts.is_empty(), "{subject} has no address");
        Ok(counts.join(", "))
    }

    /// Like [`Self::check_drops`], but one packet in any of the subject's IP families is enough.
    async fn check_any_drop(&self) -> Result<String> {
        let mut packets = 0;
        for family in self.rules.addresses.iter().copied().map(family_of) {
            packets += self.packets_dropped(family).await?;
        }
        ensure!(packets > 0, "no packet of {} was dropped", self.rules.subject.member.name);
        Ok(format!("{packets} of {}", self.rules.subject.member.name))
    }

    async fn packets_dropped(&self, family: IpFamily) -> Result<u64> {
        let counter = self.rules.subject.shell.run(&format!("nft list counter {} dropped_{family}", self.name)).await?;
        let mut from_packets = counter.split_whitespace().skip_while(|word| *word != "packets");
        Ok(from_packets.nth(1).unwrap_or("0").parse()?)
    }
}

/// The tables of one fault. Clones share the tables, so that the proof also sees those that [`FollowFilters`] adds
/// later.
#[derive(Clone, Default)]
pub(in crate::faults) struct Filters(Arc<Mutex<Vec<Table>>>);

impl Filters {
    /// Names a table for each of `rules`, and creates none yet.
    pub fn plan(rules: Vec<Rules>) -> Self {
        Self(Arc::new(Mutex::new(rules.into_iter().map(Table::new).collect())))
    }

    fn tables(&self) -> Vec<Table> {
        self.0.lock().clone()
    }

    pub fn undos(&self) -> Vec<Undo> {
        self.tables().iter().map(Table::undo).collect()
    }

    /// Creates the planned tables.
    pub async fn create(&self) -> Result<()> {
        join_all(self.tables().iter().map(Table::create)).await.into_iter().collect()
    }

    /// Creates a table for each of the `wanted` rules that has none, and then deletes the tables that are no longer
    /// wanted. Returns the subjects that had no table at their current address.
    pub async fn update(&self, wanted: &[Rules], undos: &UndoList) -> Result<Vec<Located>> {
        let current = self.tables();
        let mut missing = Vec::new();
        let mut moved = Vec::new();
        for rules in wanted {
            if !current.iter().any(|table| table.rules.is_same_as(rules)) {
                missing.push(Table::new(rules.clone()));
            }
            if !current.iter().any(|table| table.rules.has_same_subject(rules)) {
                moved.push(rules.subject.clone());
            }
        }
        let additions: Vec<_> = missing.into_iter().map(|table| self.add(table, undos)).collect();
        join_all(additions).await.into_iter().collect::<Result<()>>()?;
        for table in current {
            if !wanted.iter().any(|rules| rules.is_same_as(&table.rules)) {
                self.delete(&table, undos).await?;
            }
        }
        Ok(moved)
    }

    async fn add(&self, table: Table, undos: &UndoList) -> Result<()> {
        undos.push(table.undo());
        // If nft fails, it has created nothing, so drop the undo. The node may have stopped, and the undo would then
        // fail too.
        table.create().await.inspect_err(|_| table.forget_undo(undos))?;
        self.0.lock().push(table);
        Ok(())
    }

    async fn delete(&self, table: &Table, undos: &UndoList) -> Result<()> {
        let shell = &table.rules.subject.shell;
        // If the shell has ended, its node has stopped, and the table is gone too.
        if shell.run("true").await.is_ok() {
            shell.run(&table.delete_script()).await?;
        }
        table.forget_undo(undos);
        self.0.lock().retain(|other| other.name != table.name);
        Ok(())
    }

    /// Waits until every table has dropped a packet of either IP family, and returns the counts as evidence.
    pub async fn await_first_drops(&self, limit: Duration) -> Result<String> {
        self.await_each(limit, Table::check_any_drop).await
    }

    /// Waits until every table has dropped a packet of each of its IP families, and returns the counts as evidence.
    pub async fn await_drops(&self, limit: Duration) -> Result<String> {
        self.await_each(limit, Table::check_drops).await
    }

    async fn await_each(&self, limit: Duration, check: impl AsyncFn(&Table) -> Result<String>) -> Result<String> {
        wait::until("each filter to drop a packet", limit, || async {
            let tables = self.tables();
            ensure!(!tables.is_empty(), "none of the members' pods has an address");
            let mut counts = Vec::new();
            for table in &tables {
                counts.push(check(table).await?);
            }
            Ok(format!("packets dropped: {}", counts.join(", ")))
        })
        .await
    }
}

/// Says which packets a fault should drop in the cluster as it is now.
#[async_trait]
pub(in crate::faults) trait CurrentRules: Send + 'static {
    async fn current(&mut self, context: &FollowContext) -> Result<Vec<Rules>>;
}

/// Keeps a fault's tables equal to its current rules.
pub(in crate::faults) struct FollowFilters<R> {
    pub rules: R,
    pub filters: Filters,
}

#[async_trait]
impl<R: CurrentRules> Reapply for FollowFilters<R> {
    async fn reapply(&mut self, context: &FollowContext) -> Result<()> {
        let wanted = self.rules.current(context).await?;
        for subject in self.filters.update(&wanted, &context.undos).await? {
            let member = &subject.member;
            let place =
                member.address.map_or("after its restart".to_owned(), |_| format!("at {}", list(member.addresses())));
            let evidence = format!("the packets of {} are filtered again, {place}", member.name);
            context.record_applied_to(&subject, evidence).await?;
        }
        Ok(())
    }
}
