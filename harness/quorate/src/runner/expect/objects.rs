//! Conditions on an API server and its objects.

use super::{Condition, Found};
use crate::runner::Stage;
use anyhow::Result;
use quorate_judge::history::PodState;
use quorate_spec::{ObjectExpectation, Readiness};
use serde_json::Value;
use std::time::Duration;
use tokio::time::timeout;

/// Longer than the wait for a new kind, so that a misspelt one is reported as that.
const LIMIT: Duration = Duration::from_secs(12);

pub(super) fn api_server<'a>(stage: &'a Stage, wanted: Readiness) -> Result<Condition<'a>> {
    let objects = stage.lab.objects()?;
    Ok(Condition::new("apiserver", format!("the API server to be {wanted}"), move || {
        let objects = objects.clone();
        async move {
            let answer =
                timeout(LIMIT, objects.readiness()).await.unwrap_or_else(|_| Err(anyhow::anyhow!("no answer")));
            let exited =
                stage.lab.view.pods().into_iter().find(|pod| pod.name == "apiserver" && pod.state == PodState::Exited);
            Ok(match (wanted, answer, exited) {
                (Readiness::Ready, Err(_), Some(pod)) => {
                    Found::Wrong(format!("it end with {}", pod.reason.unwrap_or_default()))
                }
                (Readiness::Ready, answer, _) => Found::unless(answer.err().map(|error| error.to_string())),
                (Readiness::Unready, answer, _) => Found::unless(answer.ok().map(|()| "it ready".to_owned())),
            })
        }
    }))
}

/// The path of the first field of `wanted` that `found` lacks or has otherwise. Values are left out, as they may be secret.
fn difference(wanted: &Value, found: &Value) -> Option<String> {
    match wanted {
        Value::Object(fields) => {
            fields.iter().find_map(|(key, value)| Some(format!(".{key}{}", difference(value, &found[key])?)))
        }
        _ => (wanted != found).then(String::new),
    }
}

pub(super) fn object<'a>(stage: &'a Stage, wanted: &'a ObjectExpectation) -> Result<Condition<'a>> {
    let objects = stage.lab.objects()?;
    let labels = wanted.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
    let what = format!(
        "{} {}",
        wanted.kind.as_deref().unwrap_or("object"),
        wanted.name.clone().unwrap_or(format!("with {labels}"))
    );
    let given = if wanted.has.is_some() { " with the fields given" } else { "" };
    Ok(Condition::new("object", format!("{} {what}{given}", if wanted.absent { "no" } else { "a" }), move || {
        let objects = objects.clone();
        async move {
            let found = match timeout(LIMIT, objects.find(wanted)).await {
                Ok(Ok(found)) => found,
                Ok(Err(error)) if quorate_lab::is_invalid_request(&error) => return Err(error),
                Ok(Err(error)) => return Ok(Found::NotYet(format!("{error:#}"))),
                Err(_) => return Ok(Found::NotYet(format!("no answer within {LIMIT:?}"))),
            };
            let has = Value::Object(wanted.has.clone().unwrap_or_default());
            Ok(Found::unless(match (wanted.absent, &found[..]) {
                (true, []) => None,
                (true, _) => {
                    Some(format!("{} left", found.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")))
                }
                (false, []) => Some("none".to_owned()),
                (false, _) => {
                    found.iter().find_map(|(name, one)| Some(format!("{name} with {} changed", difference(&has, one)?)))
                }
            }))
        }
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_the_fields_given_are_compared() {
        let found = json!({"data": {"a": "1", "b": "2"}});
        assert_eq!(super::difference(&json!({"data": {"a": "1"}}), &found), None);
        assert_eq!(super::difference(&json!({"data": {"b": "1"}}), &found).unwrap(), ".data.b");
        assert_eq!(super::difference(&json!({"spec": {"size": 3}}), &found).unwrap(), ".spec.size");
    }
}
