//! Finds the images that a scenario's steps ask for.

use super::{Component, Image, Images};
use anyhow::Result;
use quorate_spec::{Configuration, Exec, Plan, Source};

/// Returns the image in which an `exec` step runs its command.
pub(crate) async fn exec_image(images: &Images, exec: &Exec, plan: &Plan) -> Result<Image> {
    let name = exec.image.as_deref().unwrap_or(Component::Tools.name());
    let version = exec.version.as_deref();
    match Component::ALL.into_iter().find(|component| component.name() == name) {
        Some(Component::Etcd) if version.is_none() => images.etcd_of(plan).await,
        Some(component) => images.get(component, version).await,
        None => images.named(name, &plan.source).await,
    }
}

/// Returns the members' new image, or `None` if the `configure` step does not change it. `file` is the step's scenario.
pub(crate) async fn configured_image(images: &Images, change: &Configuration, file: &Source) -> Result<Option<Image>> {
    Ok(match (&change.image, &change.version) {
        (Some(name), _) => Some(images.named(name, file).await?),
        (None, Some(version)) => Some(images.get(Component::Etcd, Some(version)).await?),
        (None, None) => None,
    })
}
