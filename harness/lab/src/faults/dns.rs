//! DNS that fails or lies about chosen names, whatever else the Corefile does.

use super::dns_follow::{Scope, TemplateFault};
use super::filter::{PROOF_LIMIT, Rules, await_drops};
use super::locate::Located;
use super::packets::address_of;
use super::{Faults, Undo};
use crate::host::wait;
use crate::lab::Lab;
use crate::net::dns;
use crate::record::Member;
use anyhow::{Result, ensure};
use hickory_proto::rr::{Name, RecordType};
use quorate_judge::history::Role;
use quorate_spec::{DnsFault, RecordKind, ResponseCode};

/// Where a question's name starts in a UDP packet, in bits: after UDP's header and that of DNS.
const QUESTION: usize = 8 * (8 + 12);
/// What is asked to prove a fault that holds for every name.
const ANY_NAME: &str = "any.quorate.test";

/// A name that the fault is about, or with none every name, and the records to give for it.
#[derive(Clone, PartialEq)]
pub(super) struct Subject {
    pub name: Option<Name>,
    pub answers: Vec<String>,
    /// The member that has the name, if the fault names members.
    pub member: Option<String>,
}

impl Subject {
    pub fn is_named_by_address(fault: &DnsFault) -> bool {
        fault.kind == Some(RecordKind::Ptr)
    }

    pub fn name_of(member: &Member, fault: &DnsFault) -> Result<Name> {
        if Self::is_named_by_address(fault) {
            dns::full_name(&address_of(member)?.to_string())
        } else {
            dns::full_name(&member.dns_name)
        }
    }
}

async fn subjects(lab: &Lab, members: &[Member], fault: &DnsFault) -> Result<Vec<Subject>> {
    let answers = |member| lab.fill(fault.answers.clone().unwrap_or_default(), member);
    let mut all = Vec::new();
    for member in members {
        let name = Some(Subject::name_of(member, fault)?);
        all.push(Subject { name, answers: answers(Some(member)).await?, member: Some(member.name.clone()) });
    }
    if members.is_empty() {
        all.push(Subject {
            name: fault.name.as_deref().map(dns::full_name).transpose()?,
            answers: answers(None).await?,
            member: None,
        });
    }
    Ok(all)
}

/// A block of CoreDNS's `template` plugin, which comes after the cache and before every source of records.
pub(super) fn template(subject: &Subject, fault: &DnsFault) -> String {
    let kind = fault.kind.map_or("ANY".to_owned(), |kind| kind.to_string());
    let name = subject.name.iter().map(|name| format!("match ^{}$", regex::escape(&name.to_ascii())));
    let answers = subject.answers.iter().map(|answer| {
        let data = match (fault.kind, answer.rsplit_once(':')) {
            (Some(RecordKind::Srv), Some((host, port))) => format!("0 1 {port} {}.", host.trim_end_matches('.')),
            (Some(RecordKind::Ptr), _) => format!("{}.", answer.trim_end_matches('.')),
            _ => answer.clone(),
        };
        format!("answer \"{{{{ .Name }}}} 5 IN {kind} {data}\"")
    });
    let code = [format!("rcode {}", fault.code.unwrap_or(ResponseCode::NoError)), "fallthrough".to_owned()];
    let lines: String = name.chain(answers).chain(code).map(|line| format!("        {line}\n")).collect();
    format!("    template IN {kind} . {{\n{lines}    }}\n")
}

/// An nftables match for the questions about a subject. A match compares at most 16 bytes.
fn question(subject: &Subject, kind: Option<RecordKind>) -> Result<String> {
    let Some(name) = &subject.name else { return Ok(String::new()) };
    let mut bytes: Vec<u8> = name.iter().flat_map(|label| [&[label.len() as u8], label].concat()).chain([0]).collect();
    if let Some(kind) = kind {
        bytes.extend(u16::from(kind.to_string().parse::<RecordType>()?).to_be_bytes());
    }
    let part = |(index, part): (usize, &[u8])| {
        format!(" @th,{},{} 0x{}", QUESTION + 128 * index, 8 * part.len(), hex::encode(part))
    };
    Ok(bytes.chunks(16).enumerate().map(part).collect())
}

/// The rules that drop the questions about `subjects` on their way to `servers`.
pub(super) fn questions_to(servers: Vec<Located>, subjects: &[Subject], fault: &DnsFault) -> Result<Vec<Rules>> {
    let questions: Vec<String> = subjects.iter().map(|subject| question(subject, fault.kind)).collect::<Result<_>>()?;
    let rules = |server: Located| {
        let address = server.member.address?;
        let matches = questions.iter().map(|one| format!("ip daddr {address} udp dport 53{one}")).collect();
        Some(Rules { subject: server, matches })
    };
    Ok(servers.into_iter().filter_map(rules).collect())
}

/// Asks every CoreDNS about every subject. A cache may hold an earlier answer only if it survives a reload, which none does.
async fn prove(lab: &Lab, subjects: &[Subject], fault: &DnsFault) -> Result<String> {
    let (kind, code) = (fault.kind.unwrap_or(RecordKind::A), fault.code.unwrap_or(ResponseCode::NoError));
    let servers = lab.view.with_role(Role::Dns);
    let questions = servers.iter().flat_map(|server| subjects.iter().map(move |subject| (server, subject)));
    let ask = async |(server, subject): (&Member, &Subject)| {
        let name = subject.name.as_ref().map_or(ANY_NAME.to_owned(), Name::to_ascii);
        let mut wanted: Vec<&str> = subject.answers.iter().map(|answer| answer.trim_end_matches('.')).collect();
        wanted.sort_unstable();
        let answer = dns::ask(&lab.dialer, address_of(server)?, kind, &name).await?;
        let seen = format!("{kind} of {name} gives {} [{}]", answer.code, answer.records.join(", "));
        ensure!(answer.code == code && answer.records == wanted, seen);
        Ok(seen)
    };
    let ask_all = || futures::future::try_join_all(questions.clone().map(&ask));
    Ok(wait::until("CoreDNS to answer so", PROOF_LIMIT, ask_all).await?.join("; "))
}

impl Faults {
    /// `members` are those that the fault names, if it names any.
    pub async fn dns_fault(&mut self, lab: &Lab, members: &[Member], fault: &DnsFault) -> Result<()> {
        let (subjects, servers) = (subjects(lab, members, fault).await?, lab.view.with_role(Role::Dns));
        ensure!(!servers.is_empty(), "no CoreDNS is running");
        if fault.code == Some(ResponseCode::Timeout) {
            let first = questions_to(Located::all(lab, &servers).await?, &subjects, fault)?;
            let filters = self.filter(lab, "dns-fault", &[], &first, Scope::new(fault, &subjects)).await?;
            let fault = fault.clone();
            self.prove_later(async move |lab| {
                // A CoreDNS that is down is silent too, so the filter must have had a part in it.
                let (asked, dropped) =
                    tokio::try_join!(prove(lab, &subjects, &fault), await_drops(&filters, PROOF_LIMIT))?;
                Ok(format!("{asked}; {dropped}"))
            });
            return Ok(());
        }
        let blocks: String = subjects.iter().map(|subject| template(subject, fault)).collect();
        let number = self.next_fault();
        self.add_templates(lab, blocks, TemplateFault::new(number, fault, &subjects, self.templates.clone())).await?;
        self.proved(lab, prove(lab, &subjects, fault).await)
    }

    pub async fn unpublish(&mut self, lab: &Lab, members: &[Member]) -> Result<()> {
        let names: Vec<String> = members.iter().map(|member| member.name.clone()).collect();
        let loaded = lab.containers()?.publish(|hidden| hidden.extend_from_slice(&names)).await;
        // Faults are undone in reverse, so this one's names are the last on the list.
        let undo = Undo::by(async move |lab| {
            lab.containers()?
                .publish(|hidden| hidden.truncate(hidden.len().saturating_sub(names.len())))
                .await
                .map(drop)
        });
        self.applied(lab, "dns-unpublish", &[], undo);
        self.proved(lab, loaded)
    }
}
