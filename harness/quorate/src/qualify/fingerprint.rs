//! What tells whether two parts of a qualification, resumed or from different machines, are of the same thing.

use quorate_lab::cache;
use quorate_lab::images::ImageSettings;
use quorate_spec::{Files, Plan};
use std::path::Path;
use std::{fs, io};

/// Each file's name and hash. A folder's hidden files are left out, and so are its links to folders, which can loop.
fn contents(path: &Path) -> io::Result<String> {
    if !path.is_dir() {
        return cache::sha256(fs::File::open(path)?);
    }
    let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.retain(|entry| !entry.path().is_symlink() || entry.path().is_file());
    entries.sort_by_key(fs::DirEntry::file_name);
    entries.iter().map(|entry| Ok(format!("{:?} [{}]", entry.file_name(), contents(&entry.path())?))).collect()
}

/// Of the target with its parameters and the files that it names, the requirements' steps, the images and the cluster.
pub(super) fn of(plans: &[Plan], images: &ImageSettings, cluster: &str) -> io::Result<String> {
    let mut text = format!("{images:?}{cluster}");
    let mut paths = std::collections::BTreeSet::new();
    for plan in plans {
        let mut target = super::target_of(plan).clone();
        text += &format!("{target:?}{:?}{:?}", plan.before, plan.steps);
        for step in target.step_lists().iter().flat_map(|(_, steps)| steps.iter()) {
            paths.extend(
                step.files()
                    .iter()
                    .filter_map(|files| if let Files::Disk(path) = files { Some(path.clone()) } else { None }),
            );
        }
    }
    for path in paths {
        text += &contents(&path)?;
    }
    Ok(cache::key(&text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn a_change_behind_a_link_to_a_file_changes_the_folder() {
        let root = tempfile::TempDir::new().unwrap();
        let folder = root.path().join("chart");
        let shared = root.path().join("values.yaml");
        fs::create_dir(&folder).unwrap();
        symlink(&shared, folder.join("values.yaml")).unwrap();
        symlink(&folder, folder.join("loop")).unwrap();
        let with = |text: &str| {
            fs::write(&shared, text).unwrap();
            contents(&folder).unwrap()
        };
        assert_ne!(with("replicas: 3"), with("replicas: 1"));
    }
}
