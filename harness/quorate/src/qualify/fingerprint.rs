//! A hash of everything that is under test. A run is resumed, and shards are merged, only if their hashes are equal.

use quorate_lab::cache;
use quorate_lab::images::ImageSettings;
use quorate_spec::{Files, InstallStep, Plan, Source};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Returns a file's hash, or the name and hash of every file in a folder. Hidden files are skipped, and so are symbolic
/// links to folders, which can form loops.
fn digest(path: &Path) -> io::Result<String> {
    if !path.is_dir() {
        return cache::sha256(fs::File::open(path)?);
    }
    let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.retain(|entry| !entry.path().is_symlink() || entry.path().is_file());
    entries.sort_by_key(fs::DirEntry::file_name);
    entries.iter().map(|entry| Ok(format!("{:?} [{}]", entry.file_name(), digest(&entry.path())?))).collect()
}

/// Adds `path` to `found`. For a kustomization, also adds every file or folder that it names. For a script, also adds
/// every file that it names. A name may be relative to `folder`, or to the folder of the file that contains the name.
fn add_with_references(path: &Path, folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    if found.contains(&path) {
        return Ok(());
    }
    found.push(path.clone());
    let kustomization = KUSTOMIZATIONS.iter().map(|name| path.join(name)).find(|file| file.is_file());
    let referrer = kustomization.as_ref().unwrap_or(&path);
    // A folder with no kustomization, or a binary file, refers to nothing.
    let Ok(text) = fs::read_to_string(referrer) else { return Ok(()) };
    let is_script = text.starts_with("#!") || path.extension().is_some_and(|extension| extension == "sh");
    if kustomization.is_none() && !is_script {
        return Ok(());
    }
    for start in [referrer.parent().unwrap_or(folder), folder] {
        for named in paths_in(&text, start).filter(|named| kustomization.is_some() || named.is_file()) {
            add_with_references(&named, folder, found)?;
        }
    }
    Ok(())
}

/// Returns the words of `text` that are existing paths relative to `folder`.
fn paths_in(text: &str, folder: &Path) -> impl Iterator<Item = PathBuf> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'=,;[]{}()<>".contains(c));
    let relative = words.filter(|word| !word.starts_with('/') && word.contains(char::is_alphanumeric));
    relative.map(|word| folder.join(word)).filter(|path| path.exists())
}

/// Whether the plan's target has a `run` step. Its program can read any file, so an equal hash does not prove that such
/// a target is unchanged. The `run` steps of built-in targets read no file, and do not count.
pub(super) fn has_run_step(plan: &Plan) -> bool {
    if plan.target.as_ref().is_some_and(|target| matches!(target.source, Source::Bundled(_))) {
        return false;
    }
    let mut target = super::requirements::target_of(plan).clone();
    let lists = target.step_lists();
    lists.iter().flat_map(|(_, steps)| steps.iter()).any(|step| matches!(step, InstallStep::Run(_)))
}

/// Returns a hash of the target, its parameters, the files that the target refers to, the requirements' steps, the
/// images and the cluster.
pub(super) fn of(plans: &[Plan], images: &ImageSettings, cluster: &str) -> io::Result<String> {
    let mut text = format!("{images:?}{cluster}");
    let mut named = BTreeSet::new();
    let mut folder = PathBuf::from(".");
    for plan in plans {
        let mut target = super::requirements::target_of(plan).clone();
        text += &format!("{target:?}{}{:?}{:?}", plan.scenario.ip_family, plan.before, plan.steps);
        let target_folder = plan.target.as_ref().map(|target| target.source.resolve("."));
        for step in target.step_lists().iter().flat_map(|(_, steps)| steps.iter()) {
            for files in step.files() {
                if let Files::Disk(path) = files {
                    named.insert(path.clone());
                }
            }
            if let (InstallStep::Run(words), Some(Source::Disk(target_folder))) = (step, &target_folder) {
                folder.clone_from(target_folder);
                named.extend(paths_in(&words.join(" "), &folder));
            }
        }
    }
    let mut paths = Vec::new();
    for path in named {
        add_with_references(&path, &folder, &mut paths)?;
    }
    for path in paths {
        text += &digest(&path)?;
    }
    Ok(cache::key(&text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn what_a_kustomization_or_a_script_names_is_found_too() {
        let root = tempfile::TempDir::new().unwrap();
        // `../base` is also looked for beside the root, where nothing else may be.
        let root = root.path().canonicalize().unwrap().join("project");
        for (name, text) in [
            ("overlay/kustomization.yaml", "resources: [../base]"),
            ("base/kustomization.yaml", "patches:\n- path: ../patch.yaml\nresources: [../overlay]"),
            ("patch.yaml", "unused.yaml"),
            ("hack/install.sh", "kubectl apply --filename=etcd.yaml"),
            ("etcd.yaml", ""),
            ("unused.yaml", ""),
        ] {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
        let mut found = Vec::new();
        for named in ["overlay", "hack/install.sh"] {
            add_with_references(&root.join(named), &root, &mut found).unwrap();
        }
        assert_eq!(
            found,
            ["overlay", "base", "patch.yaml", "hack/install.sh", "etcd.yaml"].map(|name| root.join(name))
        );
    }

    #[test]
    fn a_change_behind_a_link_to_a_file_changes_the_folder() {
        let root = tempfile::TempDir::new().unwrap();
        let folder = root.path().join("chart");
        let shared = root.path().join("values.yaml");
        fs::create_dir(&folder).unwrap();
        symlink(&shared, folder.join("values.yaml")).unwrap();
        symlink(&folder, folder.join("loop")).unwrap();
        let digest_with = |text: &str| {
            fs::write(&shared, text).unwrap();
            digest(&folder).unwrap()
        };
        assert_ne!(digest_with("replicas: 3"), digest_with("replicas: 1"));
    }
}
