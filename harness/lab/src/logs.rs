//! The output of everything in the lab. It is copied to disk as it appears, so a container that dies takes none with it.

use crate::Recorder;
use crate::secrecy::Concealer;
use anyhow::{Result, ensure};
use quorate_judge::history::{Event, Micros, Role};
use regex::Regex;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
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
    file: File,
    bytes: usize,
    lines: usize,
    error: Option<String>,
    concealer: Concealer,
}

/// It replaces only a log, whose lines start with their time.
fn create(path: &Path) -> Result<File> {
    let first = File::open(path).ok().and_then(|file| BufReader::new(file).split(b' ').next()).transpose()?;
    let is_log = |word: Vec<u8>| String::from_utf8_lossy(&word).parse::<jiff::Timestamp>().is_ok();
    ensure!(first.is_none_or(is_log), "{} is not Quorate's; move it, or give `--out` another folder", path.display());
    Ok(File::create(path)?)
}

impl Logs {
    pub fn new(evidence: &Path, recorder: &Recorder) -> std::io::Result<Self> {
        std::fs::create_dir_all(evidence.join("logs"))?;
        Ok(Self { folder: evidence.to_owned(), recorder: recorder.clone(), sources: Arc::default() })
    }

    fn file_of(source: &str) -> String {
        format!("logs/{}.log", source.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_', "-"))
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
        if let Entry::Vacant(entry) = self.sources.lock().expect("no writer panics").entry(source.to_owned()) {
            match create(&self.folder.join(Self::file_of(source))) {
                Ok(file) => {
                    _ = entry.insert(Log {
                        role,
                        file,
                        bytes: 0,
                        lines: 0,
                        error: None,
                        concealer: Concealer::default(),
                    })
                }
                Err(error) => {
                    _ = self
                        .recorder
                        .record(Event::LabBroke { error: format!("cannot save the log of {source}: {error}") })
                }
            }
        }
    }

    pub(crate) fn add(&self, source: &str, role: Role, time: jiff::Timestamp, line: &str) {
        let Some(at) = self.recorder.convert(time) else { return };
        let line = line[..line.floor_char_boundary(LONGEST_LINE)].trim_end();
        self.open(source, role);
        let mut sources = self.sources.lock().expect("no writer panics");
        let Some(log) = sources.get_mut(source) else { return };
        let line = &*log.concealer.line(line);
        (log.bytes, log.lines) = (log.bytes + line.len(), log.lines + 1);
        if log.bytes > MOST_BYTES {
            log.error.get_or_insert_with(|| format!("it passed the limit of {} MiB", MOST_BYTES >> 20));
        } else if let Err(error) = log.file.write_all(format!("{time:.6} {line}\n").as_bytes()) {
            log.error = Some(error.to_string());
        }
        if log.lines <= MOST_ORDINARY_LINES
            || (log.lines <= MOST_NOTABLE_LINES && NOTABLE.is_match(line))
            || VITAL.is_match(line)
        {
            let (source, file) = (source.into(), Self::file_of(source).into());
            self.recorder.record_at(at, Event::Log { source, role, file, line: line.to_owned() });
        }
    }

    /// The sources that have been read and that `wanted` picks.
    pub fn sources(&self, wanted: impl Fn(&str, Role) -> bool) -> Vec<String> {
        let sources = self.sources.lock().expect("no writer panics");
        sources.iter().filter(|(name, log)| wanted(name, log.role)).map(|(name, _)| name.clone()).collect()
    }

    /// The last lines of `source`, oldest first and without their times.
    pub fn tail(&self, source: &str, most: usize) -> Result<Vec<String>> {
        let mut lines = std::collections::VecDeque::new();
        for stamped in BufReader::new(File::open(self.folder.join(Self::file_of(source)))?).lines() {
            lines.extend(stamped?.split_once(' ').map(|(_, line)| line.to_owned()));
            if lines.len() > most {
                lines.pop_front();
            }
        }
        Ok(lines.into())
    }

    /// The first line of `source` from `since` on that matches. A log that is not whole cannot show that there is none.
    pub fn find(&self, source: &str, since: Micros, pattern: &Regex) -> Result<Option<String>> {
        let error = match self.sources.lock().expect("no writer panics").get(source) {
            Some(log) => log.error.clone(),
            None => return Ok(None),
        };
        for stamped in BufReader::new(File::open(self.folder.join(Self::file_of(source)))?).split(b'\n') {
            let stamped = stamped?;
            let stamped = String::from_utf8_lossy(&stamped);
            let Some((stamp, line)) = stamped.split_once(' ').filter(|(_, line)| pattern.is_match(line)) else {
                continue;
            };
            if self.recorder.convert(stamp.parse()?).is_some_and(|at| at >= since) {
                return Ok(Some(line.to_owned()));
            }
        }
        error.map_or(Ok(None), |error| Err(anyhow::anyhow!("the log of {source} is not whole: {error}")))
    }
}
