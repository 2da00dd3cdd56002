//! What the history records about a scenario before any lab starts.

use super::Job;
use quorate_judge::history::{Event, Header, MustFail};
use quorate_spec::{Reads, secrets};

pub(super) fn for_job(job: &Job) -> Header {
    let scenario = &job.plan.scenario;
    let workload = scenario.workload.resolve();
    Header {
        scenario: job.plan.name(),
        lab: scenario.lab.to_string(),
        seed: job.seed,
        workload: workload.is_some(),
        has_api_clients: workload.as_ref().is_some_and(|workload| workload.api > 0),
        strict_reads: workload.as_ref().is_some_and(|workload| workload.reads == Reads::SerializableJudgedStrictly),
        budgets: scenario.budgets.iter().map(|(measure, span)| (measure.clone(), span.0.as_secs_f64())).collect(),
        suite_budgets: job.plan.suite_budgets.clone(),
        min_write_rate: workload.and_then(|workload| workload.min_write_rate),
        must_fail: scenario.must_fail.clone().map(|must_fail| MustFail {
            says: must_fail.says.map(|text| redact_as_failure(&text, must_fail.check.as_deref())),
            check: must_fail.check,
            cause: must_fail.cause,
            also: must_fail.also,
            not_cause: must_fail.not_cause,
            step: must_fail.step,
            first_fault: job.plan.first_fault(),
            has_rust_steps: job.script.is_some(),
        }),
        has_cpu_limit: scenario.etcd.cpu.is_some(),
        has_memory_limit: scenario.etcd.memory.is_some(),
        allows_partial: job.allow_partial,
        ..Header::default()
    }
}

/// Secrets in a failure's text are redacted, so `says` can match only if it is redacted in the same way.
fn redact_as_failure(says: &str, check: Option<&str>) -> String {
    if check == Some("exec") { secrets::redact_output(says) } else { secrets::redact_log(says) }.into_owned()
}

/// Returns the event that says why the scenario is not run, or `None` if it is to be run.
pub(super) fn reason_not_to_start(job: &Job) -> Option<Event> {
    if let Some(reason) = job.skip.clone() {
        return Some(Event::Skipped { reason });
    }
    let problems: Vec<String> = job.plan.ineffective.iter().map(ToString::to_string).collect();
    (!problems.is_empty()).then(|| Event::Ineffective { reason: problems.join("; ") })
}
