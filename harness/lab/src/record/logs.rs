//! The output of everything in the lab. It is copied to disk as it appears, so a container that dies takes none with it.

use super::Recorder;
use anyhow::Result;
use quorate_judge::history::{Event, Micros, Role};
use quorate_spec::secrets::Redactor;
use regex::Regex;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

/// For each source: how much of its log is kept, and how many of its lines go into the history as well.
const MOST_BYTES: usize = 64 << 20;
const MOST_ORDINARY_LINES: usize = 3_000;
const MOST_NOTABLE_LINES: usize = 20_000;
const LONGEST_LINE: usize = 8 << 10;

static NOTABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i)warn|error|fatal|rejected| [WEC] \\| ").expect("a valid pattern"));
/// What the safety checks read is never left out.
static VITAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"panic|fatal error|runtime error: |\[signal SIG|SIGSEGV|became leader|removed member")
        .expect("a valid pattern")
});

#[derive(Clone)]
pub struct Logs {
    folder: PathBuf,
    recorder: Recorder,
    sources: Arc<Mutex<BTreeMap<String, Log>>>,
}

struct Log {
    role: Role,
    /// There is none until the source has written a line.
    file: Option<LogFile>,
    bytes: usize,
    lines: usize,
    error: Option<String>,
    redactor: Redactor,
    /// The lines that had a secret, as they were written, by their position in the file. They never leave memory.
    unconcealed: BTreeMap<usize, String>,
}

impl Log {
    fn new(role: Role) -> Self {
        let (redactor, unconcealed) = Default::default();
        Self { role, file: None, bytes: 0, lines: 0, error: None, redactor, unconcealed }
    }
}

struct LogFile {
    /// Relative to the folder of evidence.
    name: String,
    file: File,
}

impl LogFile {
    /// Never replaces a file. Where the user or another source has the name, it gets a number: `etcd-0+2.log`.
    fn create(evidence: &Path, source: &str) -> std::io::Result<Self> {
        let stem = source.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_', "-");
        let mut name = format!("logs/{stem:.200}.log");
        let mut number = 1;
        loop {
            match File::create_new(evidence.join(&name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                created => return Ok(Self { name, file: created? }),
            }
            name = format!("logs/{stem:.200}+{number}.log");
        }
    }
}

/// A line that was read back from its file.
struct SavedLine {
    stamp: String,
    text: String,
}

impl Logs {
    pub fn new(evidence: &Path, recorder: &Recorder) -> std::io::Result<Self> {
        std::fs::create_dir_all(evidence.join("logs"))?;
        Ok(Self { folder: evidence.to_owned(), recorder: recorder.clone(), sources: Arc::default() })
    }

    /// Adds a line that starts with its time, as Docker and the kubelet give it, unless that is not after `seen`.
    /// Returns its time.
    pub(crate) fn add_stamped(
        &self,
        source: &str,
        role: Role,
        stamped: &str,
        seen: jiff::Timestamp,
    ) -> jiff::Timestamp {
        let (stamp, line) = stamped.split_once(' ').unwrap_or((stamped, ""));
        let Ok(time) = stamp.parse::<jiff::Timestamp>() else { return seen };
        if time > seen {
            self.add(source, role, time, line);
        }
        time
    }

    /// Notes that `source` is being read, even if it never says anything.
    pub(crate) fn open(&self, source: &str, role: Role) {
        self.sources.lock().expect("no writer panics").entry(source.to_owned()).or_insert_with(|| Log::new(role));
    }

    pub(crate) fn add(&self, source: &str, role: Role, time: jiff::Timestamp, line: &str) {
        self.add_with(source, role, time, line, |redactor| redactor.line(line).into_owned());
    }

    /// Adds all that a program has written. Having all of it, more of a key that was cut short can be recognised.
    pub(crate) fn add_output(&self, source: &str, role: Role, output: &str) {
        for (line, concealed) in output.split_terminator('\n').zip(crate::record::redaction::redact(output).split('\n'))
        {
            self.add_with(source, role, jiff::Timestamp::now(), line, |_| concealed.to_owned());
        }
    }

    /// `redact` returns the line as it is to be saved.
    fn add_with(
        &self,
        source: &str,
        role: Role,
        time: jiff::Timestamp,
        original: &str,
        redact: impl FnOnce(&mut Redactor) -> String,
    ) {
        let Some(at) = self.recorder.convert(time) else { return };
        let mut sources = self.sources.lock().expect("no writer panics");
        let log = sources.entry(source.to_owned()).or_insert_with(|| Log::new(role));
        if log.file.is_none() && log.error.is_none() {
            match LogFile::create(&self.folder, source) {
                Ok(file) => log.file = Some(file),
                Err(error) => {
                    self.recorder
                        .record(Event::LabBroke { error: format!("cannot save the log of {source}: {error}") });
                    log.error = Some(error.to_string());
                }
            }
        }
        let Some(LogFile { name, file }) = &mut log.file else { return };
        let shortened = |line: &str| line[..line.floor_char_boundary(LONGEST_LINE)].trim_end().replace('\n', " ");
        let line = shortened(&redact(&mut log.redactor));
        let original = shortened(original);
        log.bytes += original.len();
        if log.bytes > MOST_BYTES {
            log.error.get_or_insert_with(|| format!("it passed the limit of {} MiB", MOST_BYTES >> 20));
        } else if let Err(error) = file.write_all(format!("{time:.6} {line}\n").as_bytes()) {
            log.error = Some(error.to_string());
        } else if line != original {
            log.unconcealed.insert(log.lines, original);
        }
        log.lines += 1;
        if log.lines <= MOST_ORDINARY_LINES
            || (log.lines <= MOST_NOTABLE_LINES && NOTABLE.is_match(&line))
            || VITAL.is_match(&line)
        {
            self.recorder.record_at(at, Event::Log { source: source.into(), role, file: name.as_str().into(), line });
        }
    }

    /// The lines in the file of `source`, oldest first.
    fn saved_lines(&self, source: &str) -> Result<impl Iterator<Item = Result<SavedLine>> + use<>> {
        let sources = self.sources.lock().expect("no writer panics");
        let path = sources.get(source).and_then(|log| Some(self.folder.join(&log.file.as_ref()?.name)));
        let lines = path.map(File::open).transpose()?.into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
        Ok(lines.map(|stamped| {
            let stamped = stamped?;
            let stamped = String::from_utf8_lossy(&stamped);
            let (stamp, text) = stamped.split_once(' ').unwrap_or((&stamped, ""));
            Ok(SavedLine { stamp: stamp.to_owned(), text: text.to_owned() })
        }))
    }

    /// The sources that have been read and that `wanted` picks.
    pub fn sources(&self, wanted: impl Fn(&str, Role) -> bool) -> Vec<String> {
        let sources = self.sources.lock().expect("no writer panics");
        sources.iter().filter(|(name, log)| wanted(name, log.role)).map(|(name, _)| name.clone()).collect()
    }

    /// The last lines of `source`, oldest first and without their times.
    pub fn tail(&self, source: &str, most: usize) -> Result<Vec<String>> {
        let mut lines = std::collections::VecDeque::new();
        for line in self.saved_lines(source)? {
            lines.push_back(line?.text);
            if lines.len() > most {
                lines.pop_front();
            }
        }
        Ok(lines.into())
    }

    /// The first line of `source` from `since` on that matches. A log that is not whole cannot show that there is none.
    /// Lines are matched as they were written, so that concealing changes no verdict, and are returned concealed.
    pub fn find(&self, source: &str, since: Micros, pattern: &Regex) -> Result<Option<String>> {
        let sources = || self.sources.lock().expect("no writer panics");
        let Some(error) = sources().get(source).map(|log| log.error.clone()) else { return Ok(None) };
        for (position, line) in self.saved_lines(source)?.enumerate() {
            let SavedLine { stamp, text } = line?;
            let original = sources()[source].unconcealed.get(&position).cloned();
            if pattern.is_match(original.as_ref().unwrap_or(&text))
                && self.recorder.convert(stamp.parse()?).is_some_and(|at| at >= since)
            {
                return Ok(Some(text));
            }
        }
        error.map_or(Ok(None), |error| Err(anyhow::anyhow!("the log of {source} is not whole: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logs_in(folder: &Path) -> Logs {
        Logs::new(folder, &Recorder::create(&folder.join("history.jsonl"), Default::default()).unwrap()).unwrap()
    }

    #[test]
    fn a_log_replaces_neither_a_file_of_the_users_nor_the_log_of_another_source() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        let mine = "2026-01-01T00:00:00Z mine\n";
        std::fs::write(folder.path().join("logs/etcd-0.log"), mine).unwrap();
        for source in ["etcd-0", "etcd/0"] {
            logs.add_output(source, Role::Member, source);
        }
        let read = |name: &str| std::fs::read_to_string(folder.path().join("logs").join(name)).unwrap();
        assert_eq!(read("etcd-0.log"), mine);
        assert!(read("etcd-0+2.log").ends_with(" etcd-0\n") && read("etcd-0+3.log").ends_with(" etcd/0\n"));
        assert_eq!(logs.tail("etcd/0", 5).unwrap(), ["etcd/0"]);
    }

    #[test]
    fn a_search_sees_a_password_and_does_not_return_it() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        for line in ["starting", "password=canary"] {
            logs.add("app", Role::Other, jiff::Timestamp::now(), line);
        }
        let find = |text: &str| logs.find("app", 0, &Regex::new(text).unwrap()).unwrap();
        assert_eq!(find("canary").unwrap(), "password=(concealed)");
        assert_eq!(find("concealed"), None);
    }
}
