//! Looking for objects, as expectations do.

use super::api::{Objects, api_error};
use anyhow::Result;
use futures::future::try_join_all;
use kube::api::{DynamicObject, ListParams};
use kube::discovery::Scope;
use kube::{Api, ResourceExt};
use quorate_spec::ObjectExpectation;
use serde_json::Value;

impl Objects {
    /// Each object that fits, as `Kind name` and its content.
    pub async fn find(&self, wanted: &ObjectExpectation) -> Result<Vec<(String, Value)>> {
        let namespace = wanted.namespace.as_deref().unwrap_or(self.namespace);
        let apis: Vec<(String, Api<DynamicObject>)> = match &wanted.kind {
            Some(kind) => vec![(kind.clone(), self.api(kind, None, Some(namespace)).await?)],
            None => {
                let mut kinds = self.lasting_kinds().await?;
                kinds.retain(|(_, can)| can.scope == Scope::Namespaced);
                kinds
                    .iter()
                    .map(|(kind, _)| (kind.kind.clone(), Api::namespaced_with(self.client.clone(), namespace, kind)))
                    .collect()
            }
        };
        let labels: Vec<String> = wanted.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut query = match &wanted.name {
            Some(name) => ListParams::default().fields(&format!("metadata.name={name}")),
            None => ListParams::default().labels(&labels.join(",")),
        };
        if wanted.cached {
            query = query.match_any();
        }
        let lists = try_join_all(apis.iter().map(|(_, api)| api.list(&query))).await.map_err(api_error)?;
        let found =
            apis.iter().zip(lists).flat_map(|((kind, _), list)| list.into_iter().map(move |object| (kind, object)));
        found
            .map(|(kind, object)| Ok((format!("{kind} {}", object.name_any()), serde_json::to_value(object)?)))
            .collect()
    }

    /// An error has the checks of `/readyz` that fail, or why it gave no answer.
    pub async fn readiness(&self) -> Result<()> {
        let answer = self.client.request_text(http::Request::get("/readyz").body(Vec::new())?).await;
        answer.map(drop).map_err(|error| {
            let said = format!("{:#}", api_error(error)).replace("\\n", "\n");
            let failing: Vec<&str> = said.lines().filter(|line| line.starts_with("[-]")).collect();
            anyhow::anyhow!(if failing.is_empty() { said.clone() } else { failing.join("; ") })
        })
    }
}
