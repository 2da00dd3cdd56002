//! A scenario's folder of evidence, and the probes that let a cause be named.

use super::expect::{probe_dns, probe_tls};
use crate::session::HISTORY_FILE;
use anyhow::Result;
use futures::future::join_all;
use quorate_judge::history::{self, Event, History, Role};
use quorate_lab::{Lab, Recorder};
use quorate_spec::{Identity, Port, RecordKind};
use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

const EVENTS_FILE: &str = "events.txt";
const COREFILE: &str = "Corefile";

/// Makes the folder, and takes out the digests and logs of an earlier history in it. Nothing else is deleted.
/// Without such a history, no file that the evidence would replace is ours.
pub(super) fn clear(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let Ok((_, records)) = history::stream(&folder.join(HISTORY_FILE)) else {
        let has_content = |name: &&str| folder.join(name).metadata().is_ok_and(|file| file.len() > 0);
        return match [HISTORY_FILE, EVENTS_FILE, COREFILE, quorate_report::TIMELINE].into_iter().find(has_content) {
            Some(name) => Err(anyhow::anyhow!("its {name} is not Quorate's; move it, or give `--out` another folder")),
            None => Ok(()),
        };
    };
    let logs = records
        .flatten()
        .filter_map(|record| if let Event::Log { file, .. } = record.event { Some(file) } else { None });
    let logs = logs.map(|log| Path::new("logs").join(Path::new(&*log).file_name().unwrap_or_default()));
    for file in logs.chain([EVENTS_FILE, COREFILE].map(Into::into)).collect::<std::collections::BTreeSet<_>>() {
        let _ = fs::remove_file(folder.join(file));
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

/// Writes `events.txt` and `Corefile`, for readers who would rather not parse the history. The Corefile is the one that
/// was stored when the steps ended.
pub(crate) fn write_digests(folder: &Path, history: &History) -> Result<()> {
    let mut events = BufWriter::new(fs::File::create(folder.join(EVENTS_FILE))?);
    let (mut latest, mut corefile) = ("", "");
    for record in &history.records {
        let line = match &record.event {
            Event::Corefile { text, .. } => {
                latest = text;
                continue;
            }
            Event::StepEnded { .. } => {
                corefile = latest;
                continue;
            }
            Event::StepStarted { text, .. } => format!("step   {text}"),
            Event::KubeEvent { object, reason, message } => format!("event  {object} {reason}: {message}"),
            Event::Pod(pod) => format!(
                "pod    {} {}",
                pod.name,
                [Some(&*pod.state), pod.node.as_deref(), pod.address.as_deref(), pod.reason.as_deref()]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join(" ")
            ),
            Event::Node { name, ready, cordoned } => format!("node   {name} ready={ready} cordoned={cordoned}"),
            _ => continue,
        };
        writeln!(events, "{:9.3} {}", record.at as f64 / 1e6, crate::console::inert(&line))?;
    }
    events.flush()?;
    Ok(fs::write(folder.join(COREFILE), corefile)?)
}
