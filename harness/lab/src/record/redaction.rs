//! Keeping private keys and passwords out of the history. [`quorate_spec::secrets`] finds them.

use crate::kubernetes::Objects;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use quorate_judge::history::Event;
use quorate_spec::secrets;
use serde_json::Value;
use std::borrow::Cow;

pub(crate) use secrets::redact;

/// An error as the history is to have it.
pub fn error_text(error: &anyhow::Error) -> String {
    crate::kubernetes::kubeconfig::of_plugin(error).unwrap_or_else(|| format!("{error:#}"))
}

/// Conceals every text of an event that may quote a file, a server or a program.
pub(crate) fn redact_in(event: &mut Event) {
    match event {
        // These hold only what the workload made up, and the checks compare it exactly.
        Event::Invoke { .. } | Event::Return { .. } | Event::WatchOpened { .. } | Event::WatchReply { .. } => {}
        // A log is concealed as it is read, as a key may span its lines.
        Event::Log { .. } => {}
        Event::Corefile { text, .. } => {
            secrets::remember_in_corefile(text);
            *text = secrets::redact_corefile(text);
        }
        _ => {
            let mut fields = serde_json::to_value(&*event).expect("an event is JSON");
            if redact_strings(&mut fields) {
                let error = "an event cannot be recorded without a password that it has".to_owned();
                *event = serde_json::from_value(fields).unwrap_or(Event::LabBroke { error });
            }
        }
    }
}

/// Returns whether any string changed.
fn redact_strings(value: &mut Value) -> bool {
    match value {
        Value::String(text) => match redact(text) {
            Cow::Borrowed(_) => false,
            Cow::Owned(concealed) => {
                *text = concealed;
                true
            }
        },
        Value::Array(items) => items.iter_mut().map(redact_strings).filter(|changed| *changed).count() > 0,
        Value::Object(fields) => fields.values_mut().map(redact_strings).filter(|changed| *changed).count() > 0,
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Remembers the keys and passwords in a Secret, so that any piece of them is concealed.
pub(crate) fn remember_secret(secret: &Secret) {
    for (name, value) in secret.data.iter().flatten() {
        secrets::remember_assignment(name, &String::from_utf8_lossy(&value.0));
    }
}

impl Objects {
    /// Remembers every Secret of the scenario's namespace, before a program runs that could print one.
    pub(crate) async fn remember_secrets(&self) {
        let options = ListParams::default();
        let api = self.here::<Secret>();
        // A step may have cut the API server off. Keys and passwords are then still found by their form.
        if let Ok(Ok(all)) = tokio::time::timeout(std::time::Duration::from_secs(2), api.list(&options)).await {
            all.iter().for_each(remember_secret);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::pki::Authority;
    use quorate_judge::history::StepOutcome;

    #[test]
    fn a_corefile_is_recorded_without_its_passwords_and_so_is_an_error_that_quotes_one() {
        let corefile = |text: &str| Event::Corefile { text: text.to_owned(), loaded: true };
        let mut event = corefile(". {\n etcd {\n  credentials me hunter2\n }\n}");
        redact_in(&mut event);
        assert_eq!(event, corefile(". {\n etcd {\n  credentials (concealed)\n }\n}"));

        let broke = |error: &str| Event::StepEnded { step: 1, outcome: StepOutcome::Broke { error: error.to_owned() } };
        let mut event = broke("unexpected line ending after 'hunter2'");
        redact_in(&mut event);
        assert_eq!(event, broke("unexpected line ending after '(concealed)'"));
    }

    #[test]
    fn each_line_of_a_key_that_the_lab_made_is_concealed_and_its_certificate_is_not() {
        let issued = Authority::new("ca").unwrap().issue("client", Vec::new(), &Default::default()).unwrap();
        for line in issued.key.lines().filter(|line| !line.starts_with('-')) {
            assert_eq!(redact(&line[line.len() - 20..]), secrets::CONCEALED);
        }
        assert_eq!(redact(&issued.certificate), issued.certificate);
    }
}
