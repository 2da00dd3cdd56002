//! A scenario's folder of evidence, and the probes that let a cause be named.

use super::expect::{probe_dns, probe_tls};
use crate::output::HISTORY_FILE;
use crate::output::{COREFILE, EVENTS_FILE};
use anyhow::{Result, ensure};
use futures::future::join_all;
use quorate_judge::history::{self, Event, History, Record, Role};
use quorate_lab::{Lab, Recorder};
use quorate_spec::{Identity, Port, RecordKind};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

/// Makes the folder, and takes out the digests and logs of an earlier history in it. A file is Quorate's only if that
/// history accounts for its content. Any other file stays, and is an error if the evidence would replace it.
pub(super) fn clear(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let earlier = history::stream(&folder.join(HISTORY_FILE)).ok();
    let has_history = earlier.is_some();
    let mut digests = Digests::default();
    earlier.into_iter().flat_map(|(_, records)| records.flatten()).for_each(|record| digests.add(&record));

    let has_other_content = |name: &str, ours: &str| match fs::read(folder.join(name)) {
        Ok(content) => !content.is_empty() && content != ours.as_bytes(),
        Err(error) => error.kind() != ErrorKind::NotFound,
    };
    let files = [
        (HISTORY_FILE, !has_history && has_other_content(HISTORY_FILE, "")),
        (EVENTS_FILE, has_other_content(EVENTS_FILE, &digests.events)),
        (COREFILE, has_other_content(COREFILE, &digests.corefile)),
        (quorate_report::TIMELINE, quorate_report::has_foreign_timeline(folder)),
    ];
    for (name, is_foreign) in files {
        let is_foreign = is_foreign || folder.join(name).is_symlink();
        ensure!(!is_foreign, "its {name} is not Quorate's; move it, or give `--out` another folder");
    }

    for path in quorate_report::saved_logs(folder).into_iter().chain([folder.join(EVENTS_FILE), folder.join(COREFILE)])
    {
        let _ = fs::remove_file(path);
    }
    Ok(())
}

/// Asks DNS about every member, and each of its ports for its certificate.
pub(super) async fn gather(lab: &Lab, recorder: &Recorder) {
    let server = lab.view.with_role(Role::Dns).into_iter().find_map(|server| server.address);
    let members = lab.view.members();
    let probes = members.iter().filter_map(|member| Some((member, member.address?.to_string()))).map(
        async |(member, address)| {
            let questions = [(RecordKind::A, &member.dns_name), (RecordKind::Ptr, &address)];
            let dns = server.iter().flat_map(|server| {
                questions.map(|(kind, name)| probe_dns(lab, recorder, *server, kind, name, Some(member)))
            });
            let ports = [Port::Client, Port::Peer].into_iter().filter(|_| member.tls);
            let tls = ports.map(|port| probe_tls(&lab.etcd, recorder, member, port, Identity::Client));
            // Each probe records itself, and one that fails has nothing more to say.
            let _ = tokio::join!(join_all(dns), join_all(tls));
        },
    );
    join_all(probes).await;
}

/// Writes `events.txt` and `Corefile`, for readers who would rather not parse the history.
pub(crate) fn write_digests(folder: &Path, history: &History) -> Result<()> {
    let mut digests = Digests::default();
    history.records.iter().for_each(|record| digests.add(record));
    quorate_report::write_atomically(folder, EVENTS_FILE, &digests.events)?;
    Ok(quorate_report::write_atomically(folder, COREFILE, &digests.corefile)?)
}

#[derive(Default)]
struct Digests {
    events: String,
    /// The one that was stored when the steps ended.
    corefile: String,
    latest_corefile: String,
}

impl Digests {
    fn add(&mut self, record: &Record) {
        let line = match &record.event {
            Event::Corefile { text, .. } => return self.latest_corefile.clone_from(text),
            Event::StepEnded { .. } => return self.corefile.clone_from(&self.latest_corefile),
            Event::StepStarted { text, .. } => format!("step   {text}"),
            Event::KubeEvent { object, reason, message } => format!("event  {object} {reason}: {message}"),
            Event::Pod(pod) => format!(
                "pod    {} {}",
                pod.name,
                [Some(&*pod.state.to_string()), pod.node.as_deref(), pod.address.as_deref(), pod.reason.as_deref()]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join(" ")
            ),
            Event::Node { name, ready, cordoned } => format!("node   {name} ready={ready} cordoned={cordoned}"),
            _ => return,
        };
        self.events += &format!("{:9.3} {}\n", record.at as f64 / 1e6, crate::output::console::escaped(&line, &['\n']));
    }
}
