//! Finds the volumes that hold a member's data directory and TLS files.

use super::etcd_pod::EtcdPod;
use crate::diagnose::observations::Storage;
use k8s_openapi::api::core::v1::{KeyToPath, Volume};
use std::path::{Path, PathBuf};

/// One key of one Secret.
#[derive(Debug, PartialEq)]
pub(super) struct SecretKey {
    pub secret: String,
    pub key: String,
}

fn volumes(pod: &EtcdPod) -> impl Iterator<Item = &Volume> {
    pod.pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten())
}

/// Returns the volume that holds a path of the etcd container, and the path within that volume.
fn locate<'a>(pod: &'a EtcdPod, path: &str) -> Option<(&'a Volume, PathBuf)> {
    let container = &pod.container;
    let path = Path::new(container.working_dir.as_deref().unwrap_or("/")).join(path);
    let mounts = container.volume_mounts.iter().flatten().filter(|mount| path.starts_with(&mount.mount_path));
    let innermost = mounts.max_by_key(|mount| mount.mount_path.len())?;
    let volume = volumes(pod).find(|volume| volume.name == innermost.name)?;
    let sub_path = Path::new(innermost.sub_path.as_deref().unwrap_or_default());
    let below_mount = path.strip_prefix(&innermost.mount_path).ok()?;
    Some((volume, sub_path.iter().chain(below_mount).collect()))
}

/// Returns the Secret keys that may hold the file that `flag` names. A projected volume can give several candidates.
pub(super) fn secret_keys(pod: &EtcdPod, flag: &str) -> Vec<SecretKey> {
    let Some((volume, file)) = pod.flags.get(flag).and_then(|path| locate(pod, path)) else { return Vec::new() };
    let candidate = |secret: &str, items: &Option<Vec<KeyToPath>>| {
        let key = match items {
            Some(items) => items.iter().find(|item| Path::new(&item.path) == file)?.key.as_str(),
            None => file.to_str()?,
        };
        Some(SecretKey { secret: secret.to_owned(), key: key.to_owned() })
    };
    let direct = volume.secret.iter().filter_map(|source| candidate(source.secret_name.as_ref()?, &source.items));
    let projections = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
    let projected =
        projections.flat_map(|source| &source.secret).filter_map(|source| candidate(&source.name, &source.items));
    direct.chain(projected).collect()
}

fn is_persistent(volume: &Volume) -> bool {
    let holds_configuration = volume.secret.is_some()
        || volume.config_map.is_some()
        || volume.projected.is_some()
        || volume.downward_api.is_some();
    !holds_configuration && volume.empty_dir.is_none() && volume.ephemeral.is_none()
}

/// Returns the member's data directory, if the pod object shows it.
fn data_directory(pod: &EtcdPod) -> Option<&str> {
    match pod.flags.get("data-dir") {
        Some(variable) if variable.starts_with('$') => None,
        Some(directory) => Some(directory),
        None if pod.flags.may_be_incomplete => None,
        // etcd's default is under the working directory.
        None => Some("default.etcd"),
    }
}

pub(super) fn storage(pod: &EtcdPod) -> Storage {
    let Some(directory) = data_directory(pod) else {
        return if volumes(pod).any(is_persistent) { Storage::Unknown } else { Storage::NoPersistentVolume };
    };
    match locate(pod, directory) {
        Some((volume, _)) if is_persistent(volume) => Storage::Persistent,
        Some((volume, _)) if volume.empty_dir.is_some() => Storage::EmptyDir,
        Some(_) => Storage::OtherEphemeralVolume,
        None => Storage::ContainerFilesystem,
    }
}
