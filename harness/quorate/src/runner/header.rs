//! What a history records of its scenario before any lab starts.

use super::Job;
use quorate_judge::history::{Event, Header, MustFail};
use quorate_spec::Reads;

pub(super) fn of(job: &Job) -> Header {
    let scenario = &job.plan.scenario;
    let workload = scenario.workload.resolve();
    Header {
        scenario: job.plan.name(),
        lab: scenario.lab.to_string(),
        seed: job.seed,
        workload: workload.is_some(),
        strict_reads: workload.as_ref().is_some_and(|workload| workload.reads == Reads::SerializableJudgedStrictly),
        budgets: scenario.budgets.iter().map(|(measure, span)| (measure.clone(), span.0.as_secs_f64())).collect(),
        suite_budgets: job.plan.suite_budgets.clone(),
        min_write_rate: workload.and_then(|workload| workload.min_write_rate),
        must_fail: scenario.must_fail.clone().map(|way| MustFail {
            check: way.check,
            cause: way.cause,
            also: way.also,
            // The failure that it is compared with is concealed too.
            says: way.says.map(|text| quorate_spec::secrets::redact(&text).into_owned()),
            not_cause: way.not_cause,
            step: way.step,
            first_fault: job.plan.first_fault(),
        }),
        ..Header::default()
    }
}

/// The only event of a scenario that gets no lab, or `None` if it is to run.
pub(super) fn reason_not_to_start(job: &Job) -> Option<Event> {
    if let Some(reason) = job.skip.clone() {
        return Some(Event::Skipped { reason });
    }
    let parts = Vec::from_iter(job.plan.ineffective.iter().map(ToString::to_string));
    (!parts.is_empty()).then(|| Event::Ineffective { reason: parts.join("; ") })
}
