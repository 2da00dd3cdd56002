//! A scenario's output folder, and the digests of the history that it holds: `events.txt`, `Corefile` and `objects.json`.

use super::to_seconds;
use crate::output::{COREFILE, EVENTS_FILE, HISTORY_FILE, OBJECTS_FILE};
use anyhow::{Result, ensure};
use quorate_judge::history::{self, Event, History, Pod, Record};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

/// Creates the folder, and removes the digests and logs of an earlier run from it.
///
/// Fails if the run would overwrite a file that Quorate did not write. A digest counts as Quorate's only if it matches
/// the history that is in the folder.
pub(super) fn prepare(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut has_history = false;
    let mut digests = Digests::default();
    if let Ok((_header, records)) = history::stream(&folder.join(HISTORY_FILE)) {
        has_history = true;
        records.flatten().for_each(|record| digests.add(&record));
    }

    let has_other_content = |name: &str, our_content: &str| match fs::read(folder.join(name)) {
        Ok(content) => !content.is_empty() && content != our_content.as_bytes(),
        Err(error) => error.kind() != ErrorKind::NotFound,
    };
    let files = [
        (HISTORY_FILE, !has_history && has_other_content(HISTORY_FILE, "")),
        (EVENTS_FILE, has_other_content(EVENTS_FILE, &digests.events)),
        (COREFILE, has_other_content(COREFILE, &digests.corefile)),
        (OBJECTS_FILE, has_other_content(OBJECTS_FILE, &digests.objects)),
        (quorate_report::TIMELINE, quorate_report::has_foreign_timeline(folder)),
    ];
    for (name, is_foreign) in files {
        let is_foreign = is_foreign || folder.join(name).is_symlink();
        ensure!(!is_foreign, "the {name} in that folder is not Quorate's; move it, or give `--out` another folder");
    }

    let digest_paths = [EVENTS_FILE, COREFILE, OBJECTS_FILE].map(|name| folder.join(name));
    for path in quorate_report::saved_logs(folder).into_iter().chain(digest_paths) {
        let _ = fs::remove_file(path);
    }
    Ok(())
}

/// Writes the digests, which are easier to read than the history.
pub(crate) fn write_digests(folder: &Path, history: &History) -> Result<()> {
    let mut digests = Digests::default();
    history.records.iter().for_each(|record| digests.add(record));
    quorate_report::write_atomically(folder, EVENTS_FILE, &digests.events)?;
    quorate_report::write_atomically(folder, COREFILE, &digests.corefile)?;
    if !digests.objects.is_empty() {
        quorate_report::write_atomically(folder, OBJECTS_FILE, &digests.objects)?;
    }
    Ok(())
}

#[derive(Default)]
struct Digests {
    events: String,
    /// The Corefile at the end of the latest step. It does not include the changes of the final heal.
    corefile: String,
    latest_corefile: String,
    objects: String,
}

impl Digests {
    fn add(&mut self, record: &Record) {
        let line = match &record.event {
            Event::Corefile { text, .. } => return self.latest_corefile.clone_from(text),
            Event::StepEnded { .. } => return self.corefile.clone_from(&self.latest_corefile),
            Event::Objects { json } => return self.objects.clone_from(json),
            Event::ServiceEndpoints { service, ready } => format!("svc    {service} ready=[{}]", ready.join(", ")),
            Event::StepStarted { text, .. } => format!("step   {text}"),
            Event::KubeEvent { object, reason, message } => format!("event  {object} {reason}: {message}"),
            Event::Pod(pod) => format!("pod    {}", describe_pod(pod)),
            Event::Node { name, ready, cordoned } => format!("node   {name} ready={ready} cordoned={cordoned}"),
            _ => return,
        };
        let line = quorate_report::escape::control_characters(&line, &['\n']);
        self.events += &format!("{:9.3} {line}\n", to_seconds(record.at));
    }
}

fn describe_pod(pod: &Pod) -> String {
    let mut words = vec![pod.name.clone(), pod.state.to_string()];
    words.extend([&pod.node, &pod.address, &pod.reason].into_iter().flatten().cloned());
    words.join(" ")
}
