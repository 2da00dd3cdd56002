//! The conditions `apiserver` and `object`, which ask a Kubernetes API server.

use super::evaluator::{Evaluator, Finding};
use anyhow::{Result, anyhow};
use quorate_judge::history::{ObjectsLeft, PodState};
use quorate_lab::{Lab, ObjectControl};
use quorate_spec::{ObjectExpectation, Readiness};
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

/// The timeout of one request. It is longer than the lab's wait for an unknown resource kind to appear, so a misspelt
/// kind is reported as unknown, and not as a timeout.
const REQUEST_LIMIT: Duration = Duration::from_secs(12);
/// The name of the container that an `apiserver` step starts.
const API_SERVER: &str = "apiserver";

pub(super) fn api_server(lab: &Lab, wanted: Readiness) -> Result<Evaluator<'_>> {
    let objects = lab.objects()?;
    let expected = format!("the API server to be {wanted}");
    Ok(Evaluator::new(expected, move || evaluate_api_server(lab, objects.clone(), wanted)))
}

async fn evaluate_api_server(lab: &Lab, objects: Arc<dyn ObjectControl>, wanted: Readiness) -> Result<Finding> {
    let readyz = timeout(REQUEST_LIMIT, objects.readiness()).await.unwrap_or_else(|_| Err(anyhow!("no answer")));
    Ok(match (wanted, readyz) {
        (Readiness::Ready, Ok(())) | (Readiness::Unready, Err(_)) => Finding::true_now(),
        (Readiness::Unready, Ok(())) => Finding::NotYet("it ready".to_owned()),
        (Readiness::Ready, Err(error)) => {
            let exited =
                lab.view.pods().into_iter().find(|pod| pod.name == API_SERVER && pod.state == PodState::Exited);
            match exited {
                Some(pod) => Finding::Wrong(format!("it end with {}", pod.reason.unwrap_or_default())),
                None => Finding::NotYet(error.to_string()),
            }
        }
    })
}

pub(super) fn object<'a>(lab: &Lab, wanted: &'a ObjectExpectation) -> Result<Evaluator<'a>> {
    let objects = lab.objects()?;
    let article = if wanted.absent { "no" } else { "a" };
    let kind = wanted.kind.as_deref().unwrap_or("object");
    let labels: Vec<String> = wanted.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let name = wanted.name.clone().unwrap_or(format!("with {}", labels.join(",")));
    let fields = if wanted.has.is_some() { " with the fields given" } else { "" };
    Ok(Evaluator::new(format!("{article} {kind} {name}{fields}"), move || evaluate_object(objects.clone(), wanted)))
}

async fn evaluate_object(objects: Arc<dyn ObjectControl>, wanted: &ObjectExpectation) -> Result<Finding> {
    let found = match timeout(REQUEST_LIMIT, objects.find(wanted)).await {
        Ok(Ok(found)) => found,
        Ok(Err(error)) if quorate_lab::is_invalid_request(&error) => return Err(error),
        Ok(Err(error)) => return Ok(Finding::NotYet(format!("{error:#}"))),
        Err(_) => return Ok(Finding::NotYet(format!("no answer within {REQUEST_LIMIT:?}"))),
    };
    let mismatch = if wanted.absent {
        let names: Vec<&str> = found.iter().map(|(name, _)| name.as_str()).collect();
        (!names.is_empty()).then(|| ObjectsLeft(names.join(", ")).to_string())
    } else if found.is_empty() {
        Some("none".to_owned())
    } else {
        let wanted_fields = Value::Object(wanted.has.clone().unwrap_or_default());
        found.iter().find_map(|(name, object)| {
            let path = first_difference(&wanted_fields, object)?;
            Some(format!("{name} with {path} changed"))
        })
    };
    Ok(Finding::from_mismatch(mismatch))
}

/// Returns the path, such as `.spec.size`, of the first field of `wanted` that is missing or different in `found`. The
/// values are not returned, because they may be secret.
fn first_difference(wanted: &Value, found: &Value) -> Option<String> {
    let Value::Object(fields) = wanted else { return (wanted != found).then(String::new) };
    fields.iter().find_map(|(key, value)| {
        let rest_of_path = first_difference(value, &found[key])?;
        Some(format!(".{key}{rest_of_path}"))
    })
}

#[cfg(test)]
mod tests {
    use super::first_difference;
    use serde_json::json;

    #[test]
    fn only_the_fields_given_are_compared() {
        let found = json!({"data": {"a": "1", "b": "2"}});
        assert_eq!(first_difference(&json!({"data": {"a": "1"}}), &found), None);
        assert_eq!(first_difference(&json!({"data": {"b": "1"}}), &found).unwrap(), ".data.b");
        assert_eq!(first_difference(&json!({"spec": {"size": 3}}), &found).unwrap(), ".spec.size");
    }
}
