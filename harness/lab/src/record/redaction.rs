//! Keeps private keys and passwords out of the history. [`quorate_spec::secrets`] recognises them.

use quorate_judge::history::{Event, StepOutcome};
use quorate_spec::secrets::{self, redact, redact_log};
use serde_json::Value;
use std::borrow::Cow;

/// Redacts every string in `event` that could quote a file, a server's reply or a program's output.
pub(super) fn redact_event(event: &mut Event) {
    if let Event::Pod(pod) = &*event {
        secrets::remember_pod_name(&pod.name);
    }
    match event {
        // These events hold only keys and values that the workload generated, and the checks compare them exactly.
        Event::Invoke { .. } | Event::Return { .. } | Event::WatchOpened { .. } | Event::WatchReply { .. } => {}
        // `Logs` has already redacted the line. That cannot be done here, because a private key spans several lines.
        Event::Log { .. } | Event::LogCutShort { .. } => {}
        Event::Corefile { text, .. } => {
            secrets::remember_in_corefile(text);
            *text = secrets::redact_corefile(text);
        }
        Event::StepEnded { outcome: StepOutcome::Failed { expected, saw, .. }, .. } => {
            let redacted = redact_log(expected.as_str()).into_owned();
            *expected = redacted.as_str().into();
            *saw = redact_log(saw).into_owned();
        }
        Event::StepEnded { outcome: StepOutcome::Broke { error }, .. } | Event::LabBroke { error } => {
            *error = redact_log(error).into_owned();
        }
        _ => {
            let mut fields = serde_json::to_value(&*event).expect("every event can be serialized");
            if redact_strings(&mut fields, redact) {
                let error =
                    "an event cannot be recorded, because removing a password from it makes it invalid".to_owned();
                *event = serde_json::from_value(fields).unwrap_or(Event::LabBroke { error });
            }
        }
    }
}

/// Applies `redact_text` to every string within `value`. Returns true if any string changed.
pub fn redact_strings(value: &mut Value, redact_text: fn(&str) -> Cow<'_, str>) -> bool {
    match value {
        Value::String(text) => match redact_text(text) {
            Cow::Borrowed(_) => false,
            Cow::Owned(redacted) => {
                *text = redacted;
                true
            }
        },
        Value::Array(items) => redact_each(items.iter_mut(), redact_text),
        Value::Object(fields) => redact_each(fields.values_mut(), redact_text),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Returns true if any string changed.
fn redact_each<'a>(values: impl Iterator<Item = &'a mut Value>, redact_text: fn(&str) -> Cow<'_, str>) -> bool {
    let mut changed = false;
    for value in values {
        changed |= redact_strings(value, redact_text);
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_corefiles_password_is_redacted_from_the_corefile_and_from_a_later_error() {
        let corefile = |text: &str| Event::Corefile { text: text.to_owned(), loaded: true };
        let mut event = corefile(". {\n etcd {\n  credentials me hunter2\n }\n}");
        redact_event(&mut event);
        assert_eq!(event, corefile(". {\n etcd {\n  credentials (concealed)\n }\n}"));

        let broke = |error: &str| Event::StepEnded { step: 1, outcome: StepOutcome::Broke { error: error.to_owned() } };
        let mut event = broke("unexpected line ending after 'hunter2'");
        redact_event(&mut event);
        assert_eq!(event, broke("unexpected line ending after '(concealed)'"));
    }

    #[test]
    fn a_short_password_is_redacted_from_a_failure() {
        secrets::remember_assignment("password", "sesame");
        let failed = |text: &str| {
            let outcome =
                StepOutcome::Failed { check: "get".into(), expected: text.into(), saw: text.into(), timed: false };
            Event::StepEnded { step: 1, outcome }
        };
        let mut event = failed("the value sesame");
        redact_event(&mut event);
        assert_eq!(event, failed("the value (concealed)"));
    }
}
