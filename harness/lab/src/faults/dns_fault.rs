//! `dns-fault`: DNS gives errors or false answers for chosen names, whatever else the Corefile says.

use super::Faults;
use super::corefile::ChangeCorefile;
use super::fault::{Fault, FaultPlan, Start, address_of};
use super::open_fault::OpenFault;
use super::tracking::dns_names::{FollowTemplates, FollowedNames, Subject, drop_queries, template_blocks};
use super::tracking::filter::{Filters, FollowFilters, PROOF_LIMIT};
use super::tracking::locate::Located;
use crate::backend::{Backend, values};
use crate::host::wait;
use crate::net::dns;
use crate::record::{Member, StepError};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use hickory_proto::rr::Name;
use quorate_judge::history::{FaultKind, Role};
use quorate_spec::{DnsFault, RecordKind, ResponseCode};
use std::net::IpAddr;

/// The name that is queried to prove a fault that covers every name.
const ANY_NAME: &str = "any.quorate.test";

/// Runs a `dns-fault` step. `members` are the members that the step selects, and may be empty.
pub async fn run(
    lab: &dyn Backend,
    faults: &mut Faults,
    members: &[Member],
    wanted: &DnsFault,
) -> Result<(), StepError> {
    let subjects = subjects(lab, members, wanted).await?;
    if lab.view().with_role(Role::Dns).is_empty() {
        return Err(anyhow::anyhow!("no CoreDNS is running").into());
    }
    let wanted = wanted.clone();
    if wanted.code == Some(ResponseCode::Timeout) {
        return faults.run(lab, DropQueries { wanted, subjects, filters: Filters::default() }).await;
    }
    let change = ChangeCorefile::adding(template_blocks(&subjects, &wanted));
    let follower = Some(FollowTemplates::new(&wanted, &subjects, faults.templates.clone()));
    faults.run(lab, ForgeAnswers { wanted, subjects, change, follower }).await
}

async fn subjects(lab: &dyn Backend, members: &[Member], wanted: &DnsFault) -> Result<Vec<Subject>> {
    let answers_for = |member| values::fill(lab, wanted.answers.clone().unwrap_or_default(), member);
    if members.is_empty() {
        let name = wanted.name.as_deref().map(dns::full_name).transpose()?;
        return Ok(vec![Subject { name, answers: answers_for(None).await?, member: None }]);
    }
    let mut subjects = Vec::new();
    for member in members {
        let answers = answers_for(Some(member)).await?;
        for name in Subject::names_of(member, wanted)? {
            subjects.push(Subject { name: Some(name), answers: answers.clone(), member: Some(member.name.clone()) });
        }
    }
    Ok(subjects)
}

/// A `dns-fault` with `code: timeout`. A packet filter drops the queries before they reach CoreDNS.
struct DropQueries {
    wanted: DnsFault,
    subjects: Vec<Subject>,
    filters: Filters,
}

#[async_trait(?Send)]
impl Fault for DropQueries {
    fn kind(&self) -> FaultKind {
        FaultKind::DnsFault
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        let servers = Located::all(lab, &lab.view().with_role(Role::Dns)).await?;
        self.filters = Filters::plan(drop_queries(servers, &self.subjects, &self.wanted)?);
        Ok(FaultPlan::new(&[], Start::AfterInjection, self.filters.undos()).with_deferred_proof())
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        self.filters.create().await?;
        let rules = FollowedNames::new(&self.wanted, &self.subjects);
        open.follow(lab, FollowFilters { rules, filters: self.filters.clone() });
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        // A CoreDNS that is down does not answer either, so the filter must also have dropped a query.
        let (answers, drops) =
            tokio::try_join!(await_answers(lab, &self.subjects, &self.wanted), self.filters.await_drops(PROOF_LIMIT))?;
        Ok(format!("{answers}; {drops}"))
    }
}

/// A `dns-fault` with false records, or with any code except `timeout`. CoreDNS's `template` plugin gives the answers.
struct ForgeAnswers {
    wanted: DnsFault,
    subjects: Vec<Subject>,
    change: ChangeCorefile,
    /// Keeps the Corefile up to date with the members' names. `inject` takes it and starts it.
    follower: Option<FollowTemplates>,
}

#[async_trait(?Send)]
impl Fault for ForgeAnswers {
    fn kind(&self) -> FaultKind {
        FaultKind::DnsFault
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        self.change.plan(lab, faults).await
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        self.change.inject(lab, open).await?;
        if let Some(follower) = self.follower.take() {
            open.follow(lab, follower);
        }
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        await_answers(lab, &self.subjects, &self.wanted).await
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        self.change.complete(lab, faults).await
    }
}

/// Waits until every CoreDNS gives the fault's answer for every subject, at each of its addresses. Cached answers do not
/// delay this, because a reload empties CoreDNS's cache.
async fn await_answers(lab: &dyn Backend, subjects: &[Subject], wanted: &DnsFault) -> Result<String> {
    let servers = lab.view().with_role(Role::Dns);
    servers.iter().try_for_each(|server| address_of(server).map(drop))?;
    let check_all = || {
        let queries = servers
            .iter()
            .flat_map(Member::addresses)
            .flat_map(|server| subjects.iter().map(move |subject| (server, subject)));
        try_join_all(queries.map(|(server, subject)| check_answer(lab, server, subject, wanted)))
    };
    Ok(wait::until("CoreDNS to give the fault's answer", PROOF_LIMIT, check_all).await?.join("; "))
}

async fn check_answer(lab: &dyn Backend, server: IpAddr, subject: &Subject, wanted: &DnsFault) -> Result<String> {
    let kind = wanted.kind.unwrap_or(RecordKind::of_address(server));
    let name = subject.name.as_ref().map_or(ANY_NAME.to_owned(), Name::to_ascii);
    let records = dns::as_answered(&subject.answers);
    let answer = dns::query(lab.dialer(), server, kind, &name).await?;
    let evidence = format!("{kind} of {name} gives {} [{}]", answer.code, answer.records.join(", "));
    ensure!(answer.code == wanted.code.unwrap_or(ResponseCode::NoError) && answer.records == records, evidence);
    Ok(evidence)
}
