//! Tells from a container's processes whether its start script has finished. Until it has, the script may still stop
//! the etcd that serves, and start another.
//!
//! A script has finished once it has replaced itself with etcd, or does nothing but wait for etcd. A program that is not
//! known to leave etcd alone, such as a compiled launcher, never counts as finished.

use anyhow::{Context, Result};
use std::time::Duration;

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"];
const INTERPRETERS: [&str; 3] = ["python", "perl", "ruby"];
/// These only start a program, pass signals on to it, and wait for it.
const INIT_PROGRAMS: [&str; 13] = [
    "tini",
    "tini-static",
    "dumb-init",
    "docker-init",
    "catatonit",
    "su",
    "sudo",
    "runuser",
    "runsv",
    "runsvdir",
    "s6-svscan",
    "s6-supervise",
    "supervisord",
];
/// These never end by themselves. Scripts use them to copy a log, or to keep the container running.
const ENDLESS_PROGRAMS: [&str; 3] = ["tail", "tee", "cat"];
/// A `sleep` of this length only keeps the container running.
const ENDLESS_SLEEP: Duration = Duration::from_hours(1);

/// What starts etcd in a member's container.
#[derive(Debug, PartialEq, Eq)]
pub enum StartScript {
    /// etcd is the container's command, so it cannot stop while the container runs.
    None,
    /// Nothing in the container is about to stop etcd.
    Finished,
    /// Something may yet stop etcd. The text names it, as in "`sleep`".
    AtWork(String),
    /// The container's processes cannot be seen, now or later.
    Hidden,
}

/// Returns a script that prints a line for each process in `ids`, which is shell text that expands to process IDs.
///
/// An image may have a shell and no other program. Only dash needs one here, as its `read` cannot stop at a NUL.
pub(crate) fn describe_processes_script(ids: &str) -> String {
    format!(
        r#"if printf '\0' | read -r -d '' word 2>/dev/null; then
  words() {{ for _ in 1 2 3 4; do IFS= read -r -d '' word || break; printf '\t%s' "${{word%%[[:space:]]*}}"; done; }}
else
  command -v tr >/dev/null || exit 1
  words() {{ printf '\t'; tr '\0\n\t' '\t  '; }}
fi
for id in {ids}; do
  {{ IFS= read -r stat </proc/$id/stat; }} 2>/dev/null || continue
  channel=
  {{ IFS= read -r channel </proc/$id/wchan; }} 2>/dev/null || :
  printf '%s\t%s' "$stat" "$channel"
  {{ words </proc/$id/cmdline; }} 2>/dev/null || :
  echo
done"#
    )
}

/// Returns the first words in `command` that start a shell.
pub(crate) fn shell_in(command: &[String]) -> Option<&[String]> {
    let at = command.iter().position(|word| SHELLS.contains(&file_name(word)))?;
    let is_applet = at > 0 && file_name(&command[at - 1]) == "busybox";
    Some(&command[at - usize::from(is_applet)..=at])
}

/// Whether `program` is etcd's server, under a name such as `etcd` or `etcd-3.5.16`.
pub(crate) fn is_etcd(program: &str) -> bool {
    let version = file_name(program).strip_prefix("etcd").map(|rest| rest.trim_start_matches(['-', '_', 'v']));
    version.is_some_and(|version| version.chars().all(|character| character.is_ascii_digit() || character == '.'))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path).trim_start_matches('-')
}

/// `describe` runs [`describe_processes_script`] on the container's processes.
pub(crate) async fn examine(describe: impl AsyncFn() -> Result<String>) -> Result<StartScript> {
    let first = ProcessTree::parse(&describe().await?)?;
    if is_etcd(first.0[0].command().0) {
        return Ok(StartScript::None);
    }
    let mut work = first.work();
    if work.is_none() && !first.reaped_by_scripts().is_empty() {
        // Processes are not read all at once, so a short command can be missed. Its shell has then reaped it.
        let second = ProcessTree::parse(&describe().await?)?;
        let has_run_commands = first.reaped_by_scripts() != second.reaped_by_scripts();
        work = second.work().or(has_run_commands.then(|| "short commands".to_owned()));
    }
    Ok(work.map_or(StartScript::Finished, StartScript::AtWork))
}

struct Process {
    id: u32,
    parent: u32,
    /// The letter that `ps` shows.
    state: String,
    /// The page faults of the children that it has reaped. The number grows with each child.
    reaped: u64,
    started: u64,
    /// The kernel function that it sleeps in. Empty or `0` if that is hidden.
    wait_channel: String,
    /// The start of its command line.
    words: Vec<String>,
}

impl Process {
    fn parse(line: &str) -> Option<Self> {
        let mut columns = line.split('\t');
        // See proc_pid_stat(5). The name in brackets may hold spaces and brackets.
        let stat = columns.next()?;
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        Some(Self {
            id: stat.split(' ').next()?.parse().ok()?,
            state: (*fields.first()?).to_owned(),
            parent: fields.get(1)?.parse().ok()?,
            reaped: fields.get(8)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
            wait_channel: columns.next()?.to_owned(),
            words: columns.map(str::to_owned).collect(),
        })
    }

    /// Returns the program's name and its first argument.
    fn command(&self) -> (&str, &str) {
        let mut words: Vec<&str> = self.words.iter().map(|word| file_name(word)).collect();
        // An emulator, or a file that holds many programs, comes first. It may repeat the program's name.
        let runs_another = |word: &str| {
            ["busybox", "coreutils", "rosetta"].contains(&word)
                || word.starts_with("qemu-")
                || word.starts_with("coreutils-")
        };
        words.dedup();
        let mut words = words.into_iter().skip_while(|word| runs_another(word));
        (words.next().unwrap_or_default(), words.next().unwrap_or_default())
    }

    fn is_interpreter(&self) -> bool {
        INTERPRETERS.iter().any(|name| self.command().0.starts_with(name))
    }

    fn is_init(&self) -> bool {
        INIT_PROGRAMS.contains(&self.command().0)
            || (self.is_interpreter() && self.words.iter().any(|word| file_name(word) == "supervisord"))
    }

    fn is_script(&self) -> bool {
        SHELLS.contains(&self.command().0) || (self.is_interpreter() && !self.is_init())
    }

    fn may_stop_etcd(&self) -> bool {
        if self.is_script() {
            !self.is_waiting()
        } else {
            !(self.is_init() || self.is_known_to_be_endless() || self.filters_log())
        }
    }

    /// Whether it waits for a child, a signal or a pipe, as opposed to running or waiting for time to pass.
    fn is_waiting(&self) -> bool {
        let channel = self.wait_channel.as_str();
        let is_hidden = matches!(channel, "" | "0");
        let is_for_others = ["wait", "suspend", "pipe"].iter().any(|word| channel.contains(word));
        self.state == "S" && (is_hidden || (is_for_others && !channel.contains("futex")))
    }

    fn is_known_to_be_endless(&self) -> bool {
        match self.command() {
            ("sleep", "inf" | "infinity") => true,
            ("sleep", time) => sleep_time(time).is_some_and(|time| time >= ENDLESS_SLEEP),
            (program, _) => ENDLESS_PROGRAMS.contains(&program),
        }
    }

    /// Whether it filters etcd's log, as opposed to waiting for one line of it.
    fn filters_log(&self) -> bool {
        let stops_at_match = |word: &String| word.starts_with('-') && word.contains(['q', 'm']);
        self.wait_channel.contains("pipe") && !(self.command().0 == "grep" && self.words.iter().any(stops_at_match))
    }
}

fn sleep_time(argument: &str) -> Option<Duration> {
    let number_of = |unit: &str| argument.strip_suffix(unit)?.parse::<u64>().ok();
    let units = [("", 1), ("s", 1), ("m", 60), ("h", 3600), ("d", 86400)];
    units.into_iter().find_map(|(unit, seconds)| Some(Duration::from_secs(number_of(unit)?.saturating_mul(seconds))))
}

/// One container's processes, oldest first. The oldest is the container's command. Probes and hooks are not its
/// descendants.
struct ProcessTree(Vec<Process>);

impl ProcessTree {
    fn parse(described: &str) -> Result<Self> {
        let mut processes: Vec<Process> = described.lines().filter_map(Process::parse).collect();
        processes.sort_by_key(|process| (process.started, process.id));
        (!processes.is_empty()).then_some(Self(processes)).context("the container has no process")
    }

    fn children<'a>(&'a self, parent: &'a Process) -> impl Iterator<Item = &'a Process> {
        self.0.iter().filter(|process| process.parent == parent.id)
    }

    /// Whether `process` is what serves clients. If no process has etcd's name, another program embeds etcd. That is
    /// taken to be the first one that the container's command has started, directly or not.
    fn is_server(&self, process: &Process) -> bool {
        let has_name = |process: &Process| is_etcd(process.command().0);
        if self.0.iter().any(has_name) {
            return has_name(process);
        }
        let oldest_descendant = std::iter::successors(self.0.first(), |parent| self.children(parent).next()).last();
        oldest_descendant.is_some_and(|oldest| oldest.id == process.id)
            && !process.is_script()
            && process.command().0 != "sleep"
    }

    /// Returns the container's command and its descendants, down to the server.
    fn around_server(&self) -> Vec<&Process> {
        let mut found = Vec::new();
        let mut pending = vec![&self.0[0]];
        while let Some(process) = pending.pop() {
            if !self.is_server(process) {
                found.push(process);
                pending.extend(self.children(process));
            }
        }
        found
    }

    /// Names only a program, since its arguments may hold a password.
    fn work(&self) -> Option<String> {
        // A launcher that reads etcd's log sleeps on a pipe, just as a program that copies the log does.
        let is_launcher = |process: &Process| {
            let is_known = process.is_script() || process.is_init() || process.is_known_to_be_endless();
            !is_known && self.children(process).next().is_some()
        };
        let process =
            self.around_server().into_iter().rfind(|process| process.may_stop_etcd() || is_launcher(process))?;
        Some(format!("`{}`", process.command().0))
    }

    fn reaped_by_scripts(&self) -> Vec<(u32, u64)> {
        let shells = self.around_server().into_iter().filter(|process| process.is_script());
        shells.map(|shell| (shell.id, shell.reaped)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    /// A process's parent, its wait channel and its command. Processes are numbered from 1.
    type Described = (u32, &'static str, &'static str);

    fn described(processes: &[Described], reaped: u64) -> String {
        let line = |(id, (parent, channel, command)): (u32, &Described)| {
            let words = command.replace(' ', "\t");
            format!("{id} (a) b) S {parent} 0 0 0 0 0 0 {reaped} 0 0 0 0 0 0 0 0 0 0 {id} 0\t{channel}\t{words}\n")
        };
        (1..).zip(processes).map(line).collect()
    }

    fn work(processes: &[Described]) -> Option<String> {
        ProcessTree::parse(&described(processes, 0)).unwrap().work()
    }

    const SCRIPT: Described = (0, "do_wait", "/bin/bash /opt/etcd-start.sh");
    const ITS_ETCD: Described = (1, "futex_wait", "/usr/bin/etcd --name=a");

    #[test]
    fn a_script_that_only_waits_for_etcd_has_finished() {
        let finished: [&[Described]; 12] = [
            &[(0, "futex_wait", "etcd"), (1, "hrtimer_nanosleep", "sleep 5")],
            &[(0, "futex_wait", "/etcd-wrapper start-etcd")],
            &[SCRIPT, ITS_ETCD],
            &[SCRIPT, (1, "futex_wait", "/embeds-etcd")],
            &[SCRIPT, ITS_ETCD, (0, "do_wait", "sh -c probe"), (3, "futex_wait", "etcdctl endpoint")],
            &[SCRIPT, ITS_ETCD, (1, "anon_pipe_read", "awk {print}")],
            &[SCRIPT, ITS_ETCD, (1, "hrtimer_nanosleep", "tail -f"), (1, "hrtimer_nanosleep", "sleep 365d")],
            &[(0, "hrtimer_nanosleep", "sleep infinity"), (1, "futex_wait", "etcd-v3.5.16")],
            &[(0, "do_sigtimedwait", "tini -- sh"), (1, "sigsuspend", "sh -c"), (2, "futex_wait", "etcd")],
            &[SCRIPT, ITS_ETCD, (1, "0", "coreutils --coreutils-prog-shebang=sleep /bin/sleep infinity")],
            &[(0, "do_wait", "python3.12 start.py"), ITS_ETCD],
            &[(0, "do_poll", "python3 -s /usr/bin/supervisord"), ITS_ETCD],
        ];
        for processes in finished {
            assert_eq!(work(processes), None, "{processes:?}");
        }
    }

    #[test]
    fn a_script_that_does_anything_else_may_still_stop_etcd() {
        let unfinished: [(&[Described], &str); 17] = [
            (&[(0, "futex_wait", "/launcher"), ITS_ETCD], "`launcher`"),
            (&[(0, "pipe_read", "/launcher"), ITS_ETCD], "`launcher`"),
            (&[(0, "do_sigtimedwait", "tini"), (1, "ep_poll", "node start.js"), (2, "futex_wait", "etcd")], "`node`"),
            (&[(0, "do_poll", "python3 /usr/bin/supervisord"), ITS_ETCD, (1, "ep_poll", "set-up")], "`set-up`"),
            (&[SCRIPT, ITS_ETCD, (1, "hrtimer_nanosleep", "/tools/busybox sleep 5")], "`sleep`"),
            (&[SCRIPT, ITS_ETCD, (1, "futex_wait", "etcdctl --user=root:secret")], "`etcdctl`"),
            (&[SCRIPT, (1, "futex_wait", "/embeds-etcd"), (1, "0", "curl")], "`curl`"),
            (&[(0, "hrtimer_nanosleep", "/tools/busybox sh -c"), ITS_ETCD], "`sh`"),
            (&[SCRIPT, ITS_ETCD, (1, "0", "tail -f"), (1, "pipe_read", "grep -m1 ready")], "`grep`"),
            (&[SCRIPT, (1, "0", "sleep 3")], "`sleep`"),
            (&[(0, "futex_wait", "/launcher"), ITS_ETCD, (1, "futex_wait", "etcdctl")], "`etcdctl`"),
            (&[(0, "__futex_wait", "python3 start.py"), ITS_ETCD], "`python3`"),
            (&[(0, "0", "/usr/bin/qemu-x86_64 /bin/sh sh"), ITS_ETCD, (1, "0", "rosetta /bin/jq jq")], "`jq`"),
            (&[(0, "hrtimer_nanosleep", "python3 start.py"), ITS_ETCD], "`python3`"),
            (&[SCRIPT, (1, "sigsuspend", "timeout 30"), (2, "futex_wait", "etcd")], "`timeout`"),
            (&[SCRIPT, (1, "pipe_read", "bash setup.sh"), (2, "futex_wait", "etcd"), (2, "0", "sleep 5")], "`sleep`"),
            (&[(0, "do_sigtimedwait", "tini"), (1, "do_wait", "sh"), ITS_ETCD, (2, "0", "etcdutl")], "`etcdutl`"),
        ];
        for (processes, program) in unfinished {
            assert_eq!(work(processes).as_deref(), Some(program), "{processes:?}");
        }
    }

    #[tokio::test]
    async fn a_command_that_ends_between_two_looks_counts() {
        let at_work = StartScript::AtWork("short commands".to_owned());
        for (growth, expected) in [(0, StartScript::Finished), (90, at_work)] {
            let reaped = Cell::new(0);
            let describe = async || Ok(described(&[SCRIPT, ITS_ETCD], reaped.replace(reaped.get() + growth)));
            assert_eq!(examine(describe).await.unwrap(), expected);
        }
        assert!(examine(async || Ok(String::new())).await.is_err());
    }

    #[tokio::test]
    async fn only_etcd_itself_cannot_restart_inside_its_container() {
        for (command, expected) in [("etcd", StartScript::None), ("/embeds-etcd", StartScript::Finished)] {
            assert_eq!(examine(async || Ok(described(&[(0, "futex_wait", command)], 0))).await.unwrap(), expected);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_script_describes_real_processes_and_skips_those_that_have_ended() {
        let script = format!("set -e; {}", describe_processes_script("$$ 99999999"));
        for (shell, path) in [("/bin/sh", "/usr/bin:/bin"), ("/bin/bash", "/nonexistent")] {
            let output = std::process::Command::new(shell).env("PATH", path).args(["-c", &script]).output().unwrap();
            let tree = ProcessTree::parse(&String::from_utf8_lossy(&output.stdout)).unwrap();
            assert!(matches!(&tree.0[..], [shell] if shell.is_script() && shell.parent == std::process::id()));
            assert!(output.status.success() && output.stderr.is_empty());
        }
    }

    #[test]
    fn a_shell_is_found_anywhere_in_a_command() {
        let shell = |command: &str| Some(shell_in(&Vec::from_iter(command.split(' ').map(String::from)))?.join(" "));
        assert_eq!(shell("tini -- /tools/busybox sh -c x").as_deref(), Some("/tools/busybox sh"));
        assert_eq!(shell("/bin/bash start.sh").as_deref(), Some("/bin/bash"));
        assert_eq!(shell("/start.sh"), None);
    }
}
