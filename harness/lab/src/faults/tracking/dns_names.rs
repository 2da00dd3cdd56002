//! The names that a `dns-fault` covers. The fault follows its members to new names and addresses, and covers every
//! pod of CoreDNS.

use super::families::header_of;
use super::filter::{Action, CurrentRules, Filters, Rules};
use super::follow::{FollowContext, Reapply};
use super::locate::{Located, Locator};
use crate::faults::corefile::{LoadOutcome, await_reload};
use crate::faults::dns_templates::SharedTemplates;
use crate::faults::fault::address_of;
use crate::net::dns;
use crate::record::Member;
use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use hickory_proto::rr::{Name, RecordType};
use quorate_judge::history::{Event, Role};
use quorate_spec::{DnsFault, RecordKind, ResponseCode};
use std::net::IpAddr;
use tokio::task::JoinSet;

/// Where a query's name starts in a UDP packet, in bits: after the headers of UDP and DNS.
const NAME_OFFSET: usize = 8 * (8 + 12);
/// One nftables expression compares at most this many bytes.
const MATCH_BYTES: usize = 16;

/// One name that a fault covers, and the records to give for it.
#[derive(Clone, PartialEq)]
pub(in crate::faults) struct Subject {
    /// `None` stands for every name.
    pub name: Option<Name>,
    pub answers: Vec<String>,
    /// The member whose name this is, if the fault selects members.
    pub member: Option<String>,
}

impl Subject {
    /// Returns the member's DNS name, or for a fault of PTR records, the reverse name of each of its addresses.
    pub fn names_of(member: &Member, fault: &DnsFault) -> Result<Vec<Name>> {
        if is_reverse(fault) {
            address_of(member)?;
            member.addresses().map(|address| dns::full_name(&address.to_string())).collect()
        } else {
            Ok(vec![dns::full_name(&member.dns_name)?])
        }
    }
}

fn is_reverse(fault: &DnsFault) -> bool {
    fault.kind == Some(RecordKind::Ptr)
}

/// Returns blocks for CoreDNS's `template` plugin, which runs after the cache and before every source of records.
pub(in crate::faults) fn template_blocks(subjects: &[Subject], fault: &DnsFault) -> String {
    subjects.iter().map(|subject| template_block(subject, fault)).collect()
}

fn template_block(subject: &Subject, fault: &DnsFault) -> String {
    let kind = fault.kind.map_or("ANY".to_owned(), |kind| kind.to_string());
    let mut lines = Vec::new();
    if let Some(name) = &subject.name {
        lines.push(format!("match ^{}$", regex::escape(&name.to_ascii())));
    }
    for answer in &subject.answers {
        let data = match (fault.kind, answer.rsplit_once(':')) {
            (Some(RecordKind::Srv), Some((host, port))) => format!("0 1 {port} {}.", host.trim_end_matches('.')),
            (Some(RecordKind::Ptr), _) => format!("{}.", answer.trim_end_matches('.')),
            _ => answer.clone(),
        };
        lines.push(format!("answer \"{{{{ .Name }}}} 5 IN {kind} {data}\""));
    }
    lines.push(format!("rcode {}", fault.code.unwrap_or(ResponseCode::NoError)));
    lines.push("fallthrough".to_owned());
    let body: String = lines.iter().map(|line| format!("        {line}\n")).collect();
    format!("    template IN {kind} . {{\n{body}    }}\n")
}

/// Returns the rules that drop the queries about `subjects` on their way to `servers`.
pub(in crate::faults) fn drop_queries(
    servers: Vec<Located>,
    subjects: &[Subject],
    fault: &DnsFault,
) -> Result<Vec<Rules>> {
    let queries: Vec<String> =
        subjects.iter().map(|subject| query_match(subject, fault.kind)).collect::<Result<_>>()?;
    let rules_for = |server: Located| {
        let addresses: Vec<IpAddr> = server.member.addresses().collect();
        let sent_to = |address: IpAddr| {
            queries.iter().map(move |query| format!("{} daddr {address} udp dport 53{query}", header_of(address)))
        };
        let matches = server.member.addresses().flat_map(sent_to).collect();
        (!addresses.is_empty()).then_some(Rules { subject: server, matches, addresses, action: Action::default() })
    };
    Ok(servers.into_iter().filter_map(rules_for).collect())
}

/// Returns nftables expressions that match the bytes of a query about `subject`.
fn query_match(subject: &Subject, kind: Option<RecordKind>) -> Result<String> {
    let Some(name) = &subject.name else { return Ok(String::new()) };
    let mut bytes = Vec::new();
    for label in name {
        bytes.push(u8::try_from(label.len())?);
        bytes.extend(label);
    }
    bytes.push(0);
    if let Some(kind) = kind {
        bytes.extend(u16::from(kind.to_string().parse::<RecordType>()?).to_be_bytes());
    }
    let expression = |(index, chunk): (usize, &[u8])| {
        format!(" @th,{},{} 0x{}", NAME_OFFSET + 8 * MATCH_BYTES * index, 8 * chunk.len(), hex::encode(chunk))
    };
    Ok(bytes.chunks(MATCH_BYTES).enumerate().map(expression).collect())
}

/// Keeps track of a fault's current names, and of the pods of CoreDNS.
pub(in crate::faults) struct FollowedNames {
    fault: DnsFault,
    /// Each subject as it was when the fault began, with a locator for its member's pods.
    subjects: Vec<(Subject, Locator)>,
    servers: Locator,
}

impl FollowedNames {
    pub fn new(fault: &DnsFault, subjects: &[Subject]) -> Self {
        let subjects = subjects.iter().map(|subject| (subject.clone(), Locator::default())).collect();
        Self { fault: fault.clone(), subjects, servers: Locator::default() }
    }

    async fn current_subjects(&mut self, context: &FollowContext) -> Result<Vec<Subject>> {
        let mut current = Vec::new();
        for (subject, locator) in &mut self.subjects {
            let Some(member) = &subject.member else {
                current.push(subject.clone());
                continue;
            };
            let mut pods = context.lab.view.members_or_replacements(std::slice::from_ref(member));
            if context.has_shells {
                pods = locator.locate(context, pods).await?.into_iter().map(|located| located.member).collect();
            }
            if !is_reverse(&self.fault) {
                // A member keeps its DNS name while it has no pod.
                current.push(subject.clone());
            }
            for pod in pods {
                // A pod that has no address has no reverse name.
                for name in Subject::names_of(&pod, &self.fault).unwrap_or_default() {
                    let renamed = Subject { name: Some(name), ..subject.clone() };
                    if !current.contains(&renamed) {
                        current.push(renamed);
                    }
                }
            }
        }
        Ok(current)
    }

    /// Returns the rules that drop the queries about `subjects` at every current CoreDNS.
    async fn drop_rules(&mut self, context: &FollowContext, subjects: &[Subject]) -> Result<Vec<Rules>> {
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let servers = self.servers.locate(context, context.lab.view.with_role(Role::Dns)).await?;
        drop_queries(servers, subjects, &self.fault)
    }
}

#[async_trait]
impl CurrentRules for FollowedNames {
    async fn current(&mut self, context: &FollowContext) -> Result<Vec<Rules>> {
        let subjects = self.current_subjects(context).await?;
        self.drop_rules(context, &subjects).await
    }
}

/// Keeps a fault's `template` blocks up to date. CoreDNS takes seconds to load a changed Corefile. Until then, queries
/// about a member's new name are dropped, so that no query gets the true answer.
pub(in crate::faults) struct FollowTemplates {
    names: FollowedNames,
    templates: SharedTemplates,
    /// The subjects in the Corefile that CoreDNS runs.
    loaded: Vec<Subject>,
    /// At most one reload, which returns the subjects that it has loaded.
    reload: JoinSet<Result<Vec<Subject>>>,
    reload_error: Option<String>,
    filters: Filters,
}

impl FollowTemplates {
    pub fn new(fault: &DnsFault, subjects: &[Subject], templates: SharedTemplates) -> Self {
        Self {
            names: FollowedNames::new(fault, subjects),
            templates,
            loaded: subjects.to_vec(),
            reload: JoinSet::new(),
            reload_error: None,
            filters: Filters::default(),
        }
    }
}

#[async_trait]
impl Reapply for FollowTemplates {
    async fn reapply(&mut self, context: &FollowContext) -> Result<()> {
        match self.reload.try_join_next().transpose()? {
            Some(Ok(loaded)) => self.loaded = loaded,
            Some(Err(error)) => self.reload_error = Some(format!("{error:#}")),
            None => {}
        }
        if let Some(error) = &self.reload_error {
            bail!("{error}");
        }
        let subjects = self.names.current_subjects(context).await?;
        let not_loaded: Vec<Subject> =
            subjects.iter().filter(|subject| !self.loaded.contains(subject)).cloned().collect();
        let rules = self.names.drop_rules(context, &not_loaded).await?;
        self.filters.update(&rules, &context.undos).await?;
        if subjects != self.loaded && self.reload.is_empty() {
            let reload =
                load_blocks(context.clone(), self.templates.clone(), template_blocks(&subjects, &self.names.fault));
            self.reload.spawn(async move { reload.await.map(|()| subjects) });
        }
        Ok(())
    }

    /// Waits for any reload that is in progress. Otherwise healing would mistake this reload's log line for that of its
    /// own reload.
    async fn finish(&mut self) {
        self.reload.join_next().await;
    }
}

/// Replaces a fault's blocks in the Corefile, and waits until CoreDNS runs them.
async fn load_blocks(context: FollowContext, templates: SharedTemplates, blocks: String) -> Result<()> {
    let FollowContext { lab, dns, .. } = &context;
    let mut templates = templates.lock().await;
    templates.set(context.fault, blocks);
    let text = templates.add_to(&dns.corefile().await?)?;
    let before_storing = lab.recorder.now();
    dns.store_corefile(&text).await?;
    // A CoreDNS that is stopped reads the Corefile when it starts.
    if !lab.view.with_role(Role::Dns).is_empty() {
        let LoadOutcome { is_loaded, evidence } = await_reload(lab, &**dns, before_storing).await?;
        ensure!(is_loaded, "CoreDNS kept its old Corefile: {evidence}");
        lab.recorder.record(Event::Corefile { text, loaded: true });
    }
    context.record_applied("the Corefile has the members' current names and addresses".to_owned());
    Ok(())
}
