//! Members that come back with their data gone or damaged.

use super::process::Processes;
use super::{Faults, Undo};
use crate::containers::{CommandLine, DATA, GRACE_SECONDS, Service};
use crate::docker::Shell;
use crate::host::command::quote;
use crate::lab::{Inner, Lab};
use crate::record::Member;
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use quorate_spec::DataFile;

#[derive(Clone, Copy)]
pub enum Damage<'a> {
    Wipe,
    /// Makes a file unreadable.
    File(DataFile),
    /// Changes one bit of this text, wherever the database has it.
    Text(&'a str),
}

/// A member's data folder and its log's, as words for a shell.
pub(super) fn folders(command: &CommandLine) -> [String; 2] {
    let data = command.value("--data-dir").unwrap_or(DATA);
    [quote(data), quote(&command.value("--wal-dir").map_or(format!("{data}/member/wal"), str::to_owned))]
}

/// The same, found from the files that a process has open, and reached through its root.
async fn open_folders(process: &Processes) -> Result<[String; 2]> {
    let script = format!(
        "for id in {}; do for fd in /proc/$id/fd/*; do echo /proc/$id/root$(readlink $fd); done; done",
        process.ids
    );
    let open = process.shell.run(&script).await?;
    let data = open.lines().find_map(|path| path.strip_suffix("/member/snap/db"));
    let log = open.lines().filter(|path| path.ends_with(".wal")).find_map(|path| Some(path.rsplit_once('/')?.0));
    Ok([quote(data.context("it has no database open")?), quote(log.context("it has no log open")?)])
}

/// Returns what shows that it was done.
async fn damage(shell: &Shell, [data, log]: &[String; 2], damage: Damage<'_>) -> Result<String> {
    let database = format!("{data}/member/snap/db");
    let overwrite = |file: &str, place: &str| {
        format!(
            "file={file}; was=$(md5sum <$file); dd if=/dev/urandom of=$file {place} conv=notrunc 2>/dev/null; [ \"$was\" != \"$(md5sum <$file)\" ]; echo ${{file##*/}} has changed"
        )
    };
    let script = match damage {
        Damage::Wipe => format!("ls {database} >/dev/null; rm -rf {log}/* {data}/member; echo the database is gone"),
        // The database's two copies of its header, and the inside of the log's first record. A damaged length
        // would be taken for a torn write, and the log cut off there.
        Damage::File(DataFile::Db) => overwrite(&database, "bs=4096 count=2"),
        Damage::File(DataFile::Wal) => overwrite(&format!("$(ls {log}/*.wal | tail -n 1)"), "bs=4 seek=10 count=1"),
        Damage::Text(text) => {
            let copies = flip(shell, data, text).await?;
            ensure!(copies > 0, "the database does not hold `{text}`");
            return Ok(format!("{copies} copies of the text have changed"));
        }
    };
    Ok(shell.run(&script).await?.trim().to_owned())
}

/// With the last bit of its last character changed. Validation allows only ASCII.
fn flipped(text: &str) -> String {
    let (start, last) = text.split_at(text.len() - 1);
    format!("{start}{}", char::from(last.as_bytes()[0] ^ 1))
}

/// Returns how many copies of `text` the database had.
async fn flip(shell: &Shell, data: &str, text: &str) -> Result<usize> {
    let database = format!("{data}/member/snap/db");
    let runs = shell.run(&format!("strings -t d {database} | grep -F -e {} || true", quote(text))).await?;
    let byte = text.as_bytes()[text.len() - 1] ^ 1;
    let write =
        |place: usize| format!("printf '\\{byte:03o}' | dd of={database} bs=1 seek={place} conv=notrunc 2>/dev/null");
    let writes: Vec<String> = runs.lines().flat_map(|line| places(line, text)).map(write).collect();
    shell.run(&writes.join("\n")).await.map(|_| writes.len())
}

/// The offset of the last byte of each copy of `text` in a line of `strings -t d`.
fn places(line: &str, text: &str) -> Vec<usize> {
    let Some((Ok(offset), run)) = line.trim_start().split_once(' ').map(|(offset, run)| (offset.parse::<usize>(), run))
    else {
        return Vec::new();
    };
    run.match_indices(text).map(|(at, _)| offset + at + text.len() - 1).collect()
}

/// The script that replaces a member's data by the copy in `saved`, if that was made.
fn put_back(service: &Service, saved: &str) -> String {
    let [data, log] = folders(&service.program().command);
    format!(
        "if [ -d {saved} ]; then rm -rf {data}; cp -a {saved}/data {data}; rm -rf {log}; cp -a {saved}/log {log}; fi"
    )
}

/// Flips the bit back. A member with such damage goes on voting, so an older copy of its log must never return.
fn mend(members: &[Member], text: &str) -> Undo {
    let (names, damaged): (Vec<String>, _) =
        (members.iter().map(|member| member.name.clone()).collect(), flipped(text));
    Undo::by(async move |lab| {
        for member in lab.view.members().iter().filter(|member| names.contains(&member.name)) {
            let service = lab.containers()?.service(&member.name)?;
            service.stop(GRACE_SECONDS).await?;
            flip(&service.shell, &folders(&service.program().command)[0], &damaged).await?;
            service.restart().await?;
        }
        Ok(())
    })
}

impl Faults {
    /// In `containers` the undo puts the data back. On Kubernetes, mending the member is the target's job.
    pub async fn damage(&mut self, lab: &Lab, members: &[Member], how: Damage<'_>) -> Result<()> {
        let kind = if matches!(how, Damage::Wipe) { "wipe" } else { "corrupt" };
        let Inner::Containers(containers) = &lab.inner else {
            let all = super::process::signal(lab, members, "STOP").await?;
            let fault = self.began(lab, kind, members);
            let done =
                try_join_all(all.iter().map(async |one| damage(&one.shell, &open_folders(one).await?, how).await))
                    .await;
            super::process::signal(lab, members, "KILL").await?;
            members.iter().for_each(|member| lab.view.killed(member));
            self.ended(lab, fault);
            return self.proved(lab, done.map(|done| done.join(", ")));
        };
        let services = members.iter().map(|member| containers.service(&member.name)).collect::<Result<Vec<_>>>()?;
        let reason = format!("damage{}", self.next_fault());
        let saved = format!("/lab/saved-{}", self.count);
        let undo_script =
            |service: &Service| format!("{}; {}", super::disk::unfill_script(&reason), put_back(service, &saved));
        let undo = match how {
            Damage::Text(text) => mend(members, text),
            _ => Undo::Restart(
                services.iter().map(|service| (service.member.name.clone(), undo_script(service))).collect(),
            ),
        };
        self.applied(lab, kind, members, undo);
        let done = try_join_all(services.iter().map(async |service| {
            let folders @ [data, log] = &folders(&service.program().command);
            if matches!(how, Damage::Text(_)) {
                // A clean stop leaves all that was written in the database, where the text is looked for.
                service.stop(self.grace_seconds(lab, &service.member)).await?;
            } else {
                service.stop(0).await?;
                let copy = format!("mkdir {saved}.new; cp -a {data} {saved}.new/data; cp -a {log} {saved}.new/log");
                service.shell.run(&format!("{copy}; mv {saved}.new {saved}")).await?;
            }
            let evidence = damage(&service.shell, folders, how).await?;
            if matches!(how, Damage::Wipe) {
                service.shell.run(&self.refill_script(&service.member.name, &reason)).await?;
            }
            anyhow::Ok(evidence)
        }))
        .await;
        self.proved(lab, done.map(|done| done.join(", ")))?;
        try_join_all(services.iter().map(|service| service.restart())).await?;
        members.iter().for_each(|member| self.started_by_step(lab, &member.name));
        // Copying the data aside is the lab's time, and not the member's.
        self.moment = lab.recorder.now();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_copy_of_a_text_is_placed_by_its_last_byte() {
        assert_eq!(super::places("   4100 *precious precious", "precious"), [4108, 4117]);
    }
}
