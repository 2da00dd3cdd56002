//! The logs of everything in the lab. Each line is saved as it appears, in a file and in the history, so a log
//! survives its container.

use super::Recorder;
use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use quorate_judge::history::{Event, Micros, Role, Text};
use quorate_spec::secrets::{self, Redactor};
use regex::Regex;
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The size limit of each log file.
const MAX_FILE_MIB: usize = 64;
const MAX_LINE_BYTES: usize = 8 * 1024;

/// One log for each source, such as a pod or a program. Clones share the same logs.
#[derive(Clone)]
pub struct Logs {
    evidence_folder: PathBuf,
    recorder: Recorder,
    by_source: Arc<Mutex<BTreeMap<String, Log>>>,
}

struct Log {
    role: Role,
    /// `None` until the source writes its first line.
    file: Option<LogFile>,
    byte_count: usize,
    line_count: usize,
    /// Why the file is missing some lines, if it is.
    error: Option<String>,
    /// Whether the file has reached its limit or cannot be written.
    is_closed: bool,
    redactor: Redactor,
    /// The original text of each redacted or shortened line, by its index in the file. It is never written to disk.
    unredacted: BTreeMap<usize, String>,
}

impl Log {
    fn new(source: &str, role: Role) -> Self {
        Self {
            role,
            file: None,
            byte_count: 0,
            line_count: 0,
            error: None,
            is_closed: false,
            redactor: if is_output_of_step(source, role) { Redactor::for_output() } else { Redactor::default() },
            unredacted: BTreeMap::new(),
        }
    }

    /// Appends `line`, which is `original` redacted and shortened, and returns the file's name.
    fn save(
        &mut self,
        evidence_folder: &Path,
        source: &str,
        time: jiff::Timestamp,
        line: &str,
        original: String,
    ) -> Result<Text> {
        let entry = format!("{time:.6} {line}\n");
        self.byte_count += entry.len().max(original.len());
        ensure!(self.byte_count <= MAX_FILE_MIB * 1024 * 1024, "it passed the limit of {MAX_FILE_MIB} MiB");
        let LogFile { name, file } = match &mut self.file {
            Some(file) => file,
            none => none.insert(LogFile::create(evidence_folder, source).context("its file cannot be created")?),
        };
        file.write_all(entry.as_bytes()).context("its file cannot be written")?;
        if line != original {
            self.unredacted.insert(self.line_count, original);
        }
        self.line_count += 1;
        Ok(name.as_str().into())
    }
}

struct LogFile {
    /// The file's path, relative to the evidence folder.
    name: String,
    file: File,
}

impl LogFile {
    /// Creates `logs/SOURCE.log`. If that file exists, the new file gets a number instead, as in `etcd-0+2.log`.
    fn create(evidence_folder: &Path, source: &str) -> io::Result<Self> {
        let stem = source.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_', "-");
        let mut name = format!("logs/{stem:.200}.log");
        let mut number = 1;
        loop {
            match File::create_new(evidence_folder.join(&name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                created => return Ok(Self { name, file: created? }),
            }
            name = format!("logs/{stem:.200}+{number}.log");
        }
    }
}

/// A line that was read back from a log file.
struct SavedLine {
    timestamp: String,
    text: String,
}

impl Logs {
    pub fn new(evidence_folder: &Path, recorder: &Recorder) -> io::Result<Self> {
        std::fs::create_dir_all(evidence_folder.join("logs"))?;
        Ok(Self { evidence_folder: evidence_folder.to_owned(), recorder: recorder.clone(), by_source: Arc::default() })
    }

    /// Lets each log that is still complete grow by its whole limit again, for the next round of a soak.
    pub fn renew_limits(&self) {
        self.by_source.lock().values_mut().for_each(|log| log.byte_count = 0);
    }

    /// Registers `source`, so that [`Self::sources`] lists it even if it never writes a line.
    pub(crate) fn open(&self, source: &str, role: Role) {
        self.by_source.lock().entry(source.to_owned()).or_insert_with(|| Log::new(source, role));
    }

    pub(crate) fn add(&self, source: &str, role: Role, time: jiff::Timestamp, line: &str) {
        self.add_line(source, role, time, line, |redactor| redactor.line(line).into_owned());
    }

    /// Adds a line that starts with a timestamp, as lines from Docker and the kubelet do, and returns that timestamp.
    ///
    /// A reopened log stream repeats old lines, so a line that is not newer than `last_seen` is skipped. A line without a
    /// timestamp is skipped too, and `last_seen` is returned.
    pub(crate) fn add_timestamped(
        &self,
        source: &str,
        role: Role,
        line: &str,
        last_seen: jiff::Timestamp,
    ) -> jiff::Timestamp {
        let (timestamp, text) = split_timestamp(line);
        let Ok(time) = timestamp.parse::<jiff::Timestamp>() else { return last_seen };
        if time > last_seen {
            self.add(source, role, time, text);
        }
        time
    }

    /// Adds a program's complete output. Redacting it as a whole finds more of a truncated private key than redacting it
    /// line by line.
    pub(crate) fn add_output(&self, source: &str, role: Role, output: &str) {
        let redacted_output = secrets::redact_output(output);
        for (line, redacted) in output.split_terminator('\n').zip(redacted_output.split('\n')) {
            self.add_line(source, role, jiff::Timestamp::now(), line, |_| redacted.to_owned());
        }
    }

    /// `redact` is given the log's redactor, and returns the text to save in place of `original`.
    fn add_line(
        &self,
        source: &str,
        role: Role,
        time: jiff::Timestamp,
        original: &str,
        redact: impl FnOnce(&mut Redactor) -> String,
    ) {
        let Some(at) = self.recorder.convert(time) else { return };
        let mut by_source = self.by_source.lock();
        let log = by_source.entry(source.to_owned()).or_insert_with(|| Log::new(source, role));
        if log.is_closed {
            return;
        }
        let redacted = redact(&mut log.redactor);
        let line = to_single_line(&redacted[..redacted.floor_char_boundary(MAX_LINE_BYTES)]);
        match log.save(&self.evidence_folder, source, time, &line, to_single_line(original)) {
            Ok(file) => self.recorder.record_at(at, Event::Log { source: source.into(), role, file, line }),
            Err(error) => {
                log.is_closed = true;
                self.record_loss(source, log, at, format!("{error:#}"));
            }
        }
    }

    /// Records that the end of the latest output of `source` was lost. Later output is still saved.
    pub(crate) fn cut_short(&self, source: &str, reason: String) {
        if let Some(log) = self.by_source.lock().get_mut(source).filter(|log| log.error.is_none()) {
            self.record_loss(source, log, self.recorder.now(), reason);
        }
    }

    fn record_loss(&self, source: &str, log: &mut Log, at: Micros, reason: String) {
        log.error = Some(reason.clone());
        self.recorder.record_at(at, Event::LogCutShort { source: source.into(), role: log.role, reason });
    }

    /// Returns the lines in the log file of `source`, oldest first.
    fn saved_lines(&self, source: &str) -> Result<impl Iterator<Item = Result<SavedLine>> + use<>> {
        let by_source = self.by_source.lock();
        let log_file = by_source.get(source).and_then(|log| log.file.as_ref());
        let file = log_file.map(|log_file| File::open(self.evidence_folder.join(&log_file.name))).transpose()?;
        let lines = file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
        Ok(lines.map(|bytes| {
            let bytes = bytes?;
            let line = String::from_utf8_lossy(&bytes);
            let (timestamp, text) = split_timestamp(&line);
            Ok(SavedLine { timestamp: timestamp.to_owned(), text: text.to_owned() })
        }))
    }

    /// Returns the names of the sources that `filter` accepts. `filter` is given each source's name and role.
    pub fn sources(&self, filter: impl Fn(&str, Role) -> bool) -> Vec<String> {
        let by_source = self.by_source.lock();
        by_source.iter().filter(|(name, log)| filter(name, log.role)).map(|(name, _)| name.clone()).collect()
    }

    /// Returns the last `count` lines of `source`, oldest first and without their timestamps. It is an error if the log is
    /// incomplete.
    pub fn tail(&self, source: &str, count: usize) -> Result<Vec<String>> {
        self.ensure_complete(source)?;
        let mut lines = VecDeque::new();
        for line in self.saved_lines(source)? {
            lines.push_back(line?.text);
            if lines.len() > count {
                lines.pop_front();
            }
        }
        Ok(lines.into())
    }

    /// Returns the first line of `source` that matches `pattern` and was written at or after `since`.
    ///
    /// The pattern is matched against the original text, so that redaction changes no verdict. The returned line is
    /// redacted. If nothing matches and the log is incomplete, the result is an error, as a lost line might have matched.
    pub fn find(&self, source: &str, since: Micros, pattern: &Regex) -> Result<Option<String>> {
        for (index, line) in self.saved_lines(source)?.enumerate() {
            let SavedLine { timestamp, text } = line?;
            let original = self.by_source.lock()[source].unredacted.get(&index).cloned();
            if pattern.is_match(original.as_ref().unwrap_or(&text))
                && self.recorder.convert(timestamp.parse()?).is_some_and(|at| at >= since)
            {
                return Ok(Some(text));
            }
        }
        self.ensure_complete(source).map(|()| None)
    }

    fn ensure_complete(&self, source: &str) -> Result<()> {
        match self.by_source.lock().get(source).and_then(|log| log.error.as_ref()) {
            Some(error) => bail!("the log of {source} is incomplete: {error}"),
            None => Ok(()),
        }
    }
}

/// Whether `source` is the log of the `run` steps, or the pod of an `exec` step.
fn is_output_of_step(source: &str, role: Role) -> bool {
    role == Role::Other && (source == "run" || source.split(['-', '/']).any(|word| word == "exec"))
}

/// Returns a line's first word, which is its timestamp, and the rest of the line.
fn split_timestamp(line: &str) -> (&str, &str) {
    line.split_once(' ').unwrap_or((line, ""))
}

fn to_single_line(text: &str) -> String {
    text.trim_end().replace('\n', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logs_in(folder: &Path) -> Logs {
        Logs::new(folder, &Recorder::create(&folder.join("history.jsonl"), Default::default()).unwrap()).unwrap()
    }

    fn finish_and_read_events(logs: &Logs) -> Vec<Event> {
        logs.recorder.finish().unwrap();
        let (_, records) = quorate_judge::history::stream(&logs.evidence_folder.join("history.jsonl")).unwrap();
        records.map(|record| record.unwrap().event).filter(|event| *event != Event::End).collect()
    }

    #[test]
    fn the_history_has_every_line_of_a_long_log() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        for _ in 0..21_000 {
            logs.add("etcd-0", Role::Member, jiff::Timestamp::now(), "ready");
        }
        assert_eq!(finish_and_read_events(&logs).len(), 21_000);
    }

    #[test]
    fn a_log_that_passes_the_limit_is_recorded_as_cut_short_once_and_has_no_tail() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        let add = |line: &str| logs.add("etcd-0", Role::Member, jiff::Timestamp::now(), line);
        add("first");
        logs.by_source.lock().get_mut("etcd-0").unwrap().byte_count = MAX_FILE_MIB * 1024 * 1024;
        add("second");
        add("third");
        let events = finish_and_read_events(&logs);
        let [Event::Log { .. }, Event::LogCutShort { reason, .. }] = &events[..] else { panic!("{events:?}") };
        assert_eq!(reason, "it passed the limit of 64 MiB");
        let find = |text: &str| logs.find("etcd-0", 0, &Regex::new(text).unwrap());
        assert_eq!(find("first").unwrap().unwrap(), "first");
        assert!(find("second").is_err() && logs.tail("etcd-0", 1).is_err());
    }

    #[test]
    fn a_search_matches_the_part_of_a_long_line_that_is_not_saved() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        logs.add("app", Role::Other, jiff::Timestamp::now(), &format!("{}needle", "hay ".repeat(MAX_LINE_BYTES)));
        let found = logs.find("app", 0, &Regex::new("needle").unwrap()).unwrap().unwrap();
        assert!(found.len() <= MAX_LINE_BYTES);
    }

    #[test]
    fn a_log_whose_file_cannot_be_created_is_recorded_as_cut_short() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        std::fs::remove_dir(folder.path().join("logs")).unwrap();
        logs.add("etcd-0", Role::Member, jiff::Timestamp::now(), "first");
        assert!(matches!(finish_and_read_events(&logs)[..], [Event::LogCutShort { .. }]));
    }

    #[test]
    fn a_log_overwrites_neither_an_existing_file_nor_the_log_of_another_source() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        let existing = "2026-01-01T00:00:00Z existing\n";
        std::fs::write(folder.path().join("logs/etcd-0.log"), existing).unwrap();
        for source in ["etcd-0", "etcd/0"] {
            logs.add_output(source, Role::Member, source);
        }
        let read = |name: &str| std::fs::read_to_string(folder.path().join("logs").join(name)).unwrap();
        assert_eq!(read("etcd-0.log"), existing);
        assert!(read("etcd-0+2.log").ends_with(" etcd-0\n") && read("etcd-0+3.log").ends_with(" etcd/0\n"));
        assert_eq!(logs.tail("etcd/0", 5).unwrap(), ["etcd/0"]);
    }

    #[test]
    fn a_search_matches_a_password_but_returns_the_line_redacted() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        for line in ["starting", "password=canary"] {
            logs.add("app", Role::Other, jiff::Timestamp::now(), line);
        }
        let find = |text: &str| logs.find("app", 0, &Regex::new(text).unwrap()).unwrap();
        assert_eq!(find("canary").unwrap(), "password=(concealed)");
        assert_eq!(find("concealed"), None);
    }

    #[test]
    fn a_password_that_checks_read_as_a_word_is_kept_only_in_lines_that_etcd_logs() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        secrets::remember_assignment("password", "sigfpe");
        secrets::remember_assignment("password", "letmein");
        let saved = |source: &str, line: &str| {
            logs.add(source, Role::Other, jiff::Timestamp::now(), line);
            logs.tail(source, 1).unwrap().remove(0)
        };
        let from_etcd = "I | sigfpe, letmein";
        assert_eq!(saved("app", from_etcd), "I | sigfpe, (concealed)");
        assert_eq!(saved("app", "creating root with sigfpe"), "creating root with (concealed)");
        for source in ["run", "exec-1"] {
            assert_eq!(saved(source, from_etcd), "I | (concealed), (concealed)");
        }
    }

    #[test]
    fn a_search_matches_an_ordinary_word_that_is_concealed_in_a_scripts_line() {
        let folder = tempfile::tempdir().unwrap();
        let logs = logs_in(folder.path());
        secrets::remember_assignment("password", "sigbus");
        logs.add("etcd-0", Role::Member, jiff::Timestamp::now(), "creating root with sigbus");
        let find = |text: &str| logs.find("etcd-0", 0, &Regex::new(text).unwrap()).unwrap();
        assert_eq!(find("with sigbus").unwrap(), "creating root with (concealed)");
        assert_eq!(find("concealed"), None);
    }
}
