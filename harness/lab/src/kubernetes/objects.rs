//! Applying, changing, deleting and finding the objects that steps name.

use super::api::NEW_KIND_LIMIT;
use super::error::StuckDeleting;
use super::listing::list_matching;
use super::{KubeApi, api_error, ignore_status, pods};
use crate::backend::{ObjectControl, SecretData};
use crate::host::wait;
use crate::record::{Member, StepError};
use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, TypeMeta};
use kube::{Api, ResourceExt};
use quorate_spec::{ObjectExpectation, ObjectWait};
use serde_json::{Value, json};
use std::time::Duration;

/// How long an object may take to reach a condition, or to disappear once it is deleted.
const OBJECT_LIMIT: Duration = Duration::from_mins(2);

/// Where an object of a manifest is stored.
struct ObjectRef<'a> {
    api: Api<DynamicObject>,
    kind: &'a str,
    name: &'a str,
}

async fn locate<'a>(kube: &KubeApi, object: &'a Value) -> Result<ObjectRef<'a>> {
    let kind = object["kind"].as_str().context("an object has no kind")?;
    let name = object["metadata"]["name"].as_str().context("an object has no name")?;
    let api = kube.for_kind(kind, object["apiVersion"].as_str(), object["metadata"]["namespace"].as_str()).await?;
    Ok(ObjectRef { api, kind, name })
}

#[async_trait(?Send)]
impl ObjectControl for KubeApi {
    fn client(&self) -> kube::Client {
        self.client.clone()
    }

    fn namespace(&self) -> &'static str {
        self.policy.namespace()
    }

    async fn apply(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            let ObjectRef { api, kind, name } = locate(self, object).await?;
            if kind == "Namespace" {
                self.policy.prepare_namespace(name).await?;
            }
            if !self.policy.claim(&api, kind, name).await? {
                continue;
            }
            let options = PatchParams::apply("quorate").force().validation_strict();
            let applied = api.patch(name, &options, &Patch::Apply(object)).await;
            let applied = applied.map_err(api_error).with_context(|| format!("cannot apply {kind} {name}"))?;
            self.applied_uids.lock().extend(applied.metadata.uid);
            if kind == super::CRD {
                await_condition(&api, name, Some("Established"), wait::scaled(NEW_KIND_LIMIT)).await?;
            }
        }
        Ok(())
    }

    async fn patch(&self, patch: &quorate_spec::Patch, merge: Value) -> Result<()> {
        let quorate_spec::Patch { kind, name, namespace, .. } = patch;
        let api = self.for_kind(kind, None, namespace.as_deref()).await?;
        ensure!(
            self.policy.claim(&api, kind, name).await?,
            "Quorate did not create {kind} {name}, and so does not patch it"
        );
        let patched = api.patch(name, &PatchParams::default().validation_strict(), &Patch::Merge(merge)).await;
        patched.map(drop).map_err(api_error).with_context(|| format!("cannot patch {kind} {name}"))
    }

    async fn delete(&self, objects: &[Value]) -> Result<()> {
        for object in objects.iter().rev() {
            let ObjectRef { api, kind, name } = locate(self, object).await?;
            if !self.policy.claim(&api, kind, name).await? {
                continue;
            }
            let cannot_delete = || format!("cannot delete {kind} {name}");
            let uid = api.get(name).await.map_err(api_error).with_context(cannot_delete)?.metadata.uid;
            api.delete(name, &DeleteParams::background()).await.map_err(api_error).with_context(cannot_delete)?;
            wait::within(&format!("{kind} {name} to be deleted"), OBJECT_LIMIT, || async {
                // A controller may already have created another object with the same name.
                match api.get_opt(name).await?.filter(|found| found.metadata.uid == uid) {
                    Some(found) => Err(anyhow!(StuckDeleting { finalizers: found.finalizers().to_vec() })),
                    None => Ok(()),
                }
            })
            .await?;
        }
        Ok(())
    }

    async fn get(&self, object: &Value) -> Result<Option<Value>> {
        let ObjectRef { api, kind, name } = locate(self, object).await?;
        let found = api.get_opt(name).await.map_err(api_error).with_context(|| format!("cannot read {kind} {name}"))?;
        Ok(found.map(serde_json::to_value).transpose()?)
    }

    async fn find(&self, wanted: &ObjectExpectation) -> Result<Vec<(String, Value)>> {
        let namespace = wanted.namespace.as_deref().unwrap_or(self.namespace());
        let query = query_for(wanted);
        // In a list of a built-in kind, the API server leaves out each item's `apiVersion` and `kind`.
        let describe = |kind: &str, types: TypeMeta, mut object: DynamicObject| {
            object.types.get_or_insert(types);
            Ok((format!("{kind} {}", object.name_any()), serde_json::to_value(object)?))
        };
        if let Some(kind) = &wanted.kind {
            let found = self.for_kind(kind, None, Some(namespace)).await?.list(&query).await.map_err(api_error)?;
            let types = TypeMeta { kind: found.types.kind.trim_end_matches("List").to_owned(), ..found.types };
            return found.items.into_iter().map(|object| describe(kind, types.clone(), object)).collect();
        }
        let mut discovered = self.stable_kinds().await?;
        discovered.kinds.retain(|kind| kind.is_namespaced());
        let found = list_matching(&self.client, &discovered.kinds, Some(&[namespace.to_owned()]), &query).await?;
        if found.objects.is_empty() {
            discovered.unlisted.check_none()?;
            found.unlisted.check_none()?;
        }
        let described = found.objects.into_iter().map(|(kind, object)| {
            let types = TypeMeta { api_version: kind.resource.api_version.clone(), kind: kind.resource.kind.clone() };
            describe(&kind.resource.kind, types, object)
        });
        described.collect()
    }

    async fn readiness(&self) -> Result<()> {
        let Err(error) = self.client.request_text(http::Request::get("/readyz").body(Vec::new())?).await else {
            return Ok(());
        };
        let answer = format!("{:#}", api_error(error)).replace("\\n", "\n");
        let failing_checks: Vec<&str> = answer.lines().filter(|line| line.starts_with("[-]")).collect();
        Err(anyhow!(if failing_checks.is_empty() { answer.clone() } else { failing_checks.join("; ") }))
    }

    async fn secret(&self, name: &str) -> Result<Option<SecretData>> {
        let Some(secret) = self.in_scenario_namespace::<Secret>().get_opt(name).await? else { return Ok(None) };
        let data = serde_json::to_value(secret.data.unwrap_or_default())?;
        Ok(Some(serde_json::from_value(data)?))
    }

    async fn patch_secret(&self, name: &str, data: &SecretData) -> Result<()> {
        let patch = Patch::Merge(json!({"data": data}));
        self.in_scenario_namespace::<Secret>().patch(name, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    async fn delete_secret(&self, name: &str) -> Result<()> {
        let deleted = self.in_scenario_namespace::<Secret>().delete(name, &DeleteParams::default()).await;
        Ok(ignore_status(404, deleted)?)
    }

    async fn refresh_volumes(&self, pods: &[Member]) -> Result<()> {
        pods::refresh_volumes(&self.client, pods).await
    }
}

fn query_for(wanted: &ObjectExpectation) -> ListParams {
    let query = match &wanted.name {
        Some(name) => ListParams::default().fields(&format!("metadata.name={name}")),
        None => ListParams::default().labels(&pods::label_pairs(&wanted.labels).join(",")),
    };
    if wanted.cached { query.match_any() } else { query }
}

/// Runs a target's `wait` step. A timeout is the target's failure.
pub(super) async fn await_object(kube: &KubeApi, wanted: &ObjectWait) -> Result<(), StepError> {
    let api = kube.for_kind(&wanted.kind, None, wanted.namespace.as_deref()).await?;
    let condition = wanted.condition.as_deref();
    let limit = wanted.within.map_or(wait::scaled(OBJECT_LIMIT), |span| span.0);
    let expected = format!("{} {} to be {} within {limit:?}", wanted.kind, wanted.name, condition.unwrap_or("there"));
    let outcome = await_condition(&api, &wanted.name, condition, limit).await;
    outcome.map_err(|last_error| StepError::late("set-up", expected, &last_error))
}

/// Waits until the object exists, and until its status has `condition` set to true if a condition is given.
pub(super) async fn await_condition(
    api: &Api<DynamicObject>,
    name: &str,
    condition: Option<&str>,
    limit: Duration,
) -> Result<()> {
    wait::within(name, limit, || async {
        let object = api.get(name).await.map_err(api_error)?;
        let Some(condition) = condition else { return Ok(()) };
        let mut conditions = object.data["status"]["conditions"].as_array().into_iter().flatten();
        let found = conditions.find(|found| found["type"] == condition).context("no such condition")?;
        ensure!(found["status"] == "True", "{} ({})", found["status"], found["message"]);
        Ok(())
    })
    .await
}
