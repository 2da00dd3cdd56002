//! A history on disk: one JSON value a line, the header first.

use super::{Header, Record};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

const MARKER: &str = "quorate-history";
const VERSION: u64 = 1;
/// Limits the memory used on a large file that is not a history and has no line breaks.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// Some editors put this at the start of a UTF-8 file.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Serialize, Deserialize)]
struct FirstLine<H> {
    format: String,
    version: u64,
    header: H,
}

/// Appends records to a new file. A crash loses the records since the last `flush`, and leaves the rest readable.
#[derive(Debug)]
pub struct Writer {
    file: BufWriter<File>,
}

impl Writer {
    /// Replaces any file at `path`. The header is in the file when this returns.
    pub fn create(path: &Path, header: &Header) -> io::Result<Writer> {
        let mut writer = Writer { file: BufWriter::with_capacity(1 << 16, File::create(path)?) };
        writer.line(&FirstLine { format: MARKER.to_owned(), version: VERSION, header })?;
        writer.flush()?;
        Ok(writer)
    }

    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        self.line(record)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }

    fn line(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.file, value)?;
        self.file.write_all(b"\n")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error("{} is not a Quorate history: {why}", path.display())]
    NotAHistory { path: PathBuf, why: &'static str },
    #[error("{} has history format {version}, and this Quorate reads format {VERSION}; upgrade Quorate", path.display())]
    Newer { path: PathBuf, version: u64 },
    #[error("{} is corrupt at line {line}: {problem}", path.display())]
    Corrupt { path: PathBuf, line: usize, problem: String },
}

/// Returns the header, and an iterator that reads one record at a time. The iterator stops after the first error. An
/// incomplete last line, which a crash can leave, is ignored.
pub fn stream(path: &Path) -> Result<(Header, impl Iterator<Item = Result<Record, ReadError>> + use<>), ReadError> {
    let path = path.to_owned();
    let mut text = Vec::new();
    let mut line = 0;
    let opened = File::open(&path).and_then(|file| {
        let mut file = BufReader::with_capacity(1 << 16, file);
        if file.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
            file.consume(BYTE_ORDER_MARK.len());
        }
        read_nonblank_line(&mut file.by_ref().take(MAX_HEADER_BYTES), &mut text, &mut line)?;
        Ok(file)
    });
    let file = opened.map_err(|error| ReadError::Io { path: path.clone(), error })?;
    let header = parse_header(&path, &text, line)?;
    Ok((header, Records { path, file, text, line, failed: false }))
}

/// Replaces `text` with the next line that is not blank, and advances `line` to its number. At the end of the file
/// `text` is left empty.
fn read_nonblank_line(file: &mut impl BufRead, text: &mut Vec<u8>, line: &mut usize) -> io::Result<()> {
    loop {
        text.clear();
        *line += 1;
        if file.read_until(b'\n', text)? == 0 || !text.trim_ascii().is_empty() {
            return Ok(());
        }
    }
}

fn parse_header(path: &Path, text: &[u8], line: usize) -> Result<Header, ReadError> {
    let path = path.to_owned();
    let Ok(mut first) = serde_json::from_slice::<serde_json::Value>(text) else {
        return Err(if text.starts_with(format!("{{\"format\":\"{MARKER}\"").as_bytes()) {
            ReadError::Corrupt { path, line, problem: "the header is cut short or damaged".to_owned() }
        } else {
            ReadError::NotAHistory {
                path,
                why: if text.is_empty() { "it is empty" } else { "its first line is not JSON" },
            }
        });
    };
    if first["format"] != MARKER {
        return Err(ReadError::NotAHistory { path, why: "its first line has no format marker" });
    }
    match first["version"].as_u64() {
        Some(VERSION) => serde_json::from_value(first["header"].take()).map_err(|error| ReadError::Corrupt {
            path,
            line,
            problem: error.to_string(),
        }),
        Some(version) if version > VERSION => Err(ReadError::Newer { path, version }),
        _ => Err(ReadError::Corrupt { path, line, problem: "the header has no valid version".to_owned() }),
    }
}

struct Records {
    path: PathBuf,
    file: BufReader<File>,
    text: Vec<u8>,
    line: usize,
    failed: bool,
}

impl Iterator for Records {
    type Item = Result<Record, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let error = match read_nonblank_line(&mut self.file, &mut self.text, &mut self.line) {
            Ok(()) => match serde_json::from_slice(&self.text) {
                Ok(record) => return Some(Ok(record)),
                // The file ends here, perhaps in the middle of a line.
                Err(_) if !self.text.ends_with(b"\n") => return None,
                Err(error) => {
                    let problem = error.to_string().replace(" at line 1 column ", " at column ");
                    ReadError::Corrupt { path: self.path.clone(), line: self.line, problem }
                }
            },
            Err(error) => ReadError::Io { path: self.path.clone(), error },
        };
        self.failed = true;
        Some(Err(error))
    }
}
