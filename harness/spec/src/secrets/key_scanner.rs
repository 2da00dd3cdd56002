//! Finds private keys in a text, line by line.
//!
//! A *word* is a run of base64 characters. The scanner tracks whether it is inside a key, which it learns from markers
//! such as `BEGIN PRIVATE KEY`. Inside a key, it redacts every word that looks like encoded data. It also redacts any
//! fragment of a known key, wherever that appears.

use super::encodings::{decode_base64, is_base64};
use super::key_markers::{self, Marker};
use super::known_keys::{self, Part};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

const PEM_WIDTH: usize = 64;
/// A key or a certificate without an end marker is taken to have ended after this many lines without encoded data.
const MAX_LINES_WITHOUT_DATA: usize = 3;
const MAX_CANDIDATES: usize = 2000;

static HEX_DUMP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\b(?:[0-9a-fA-F]{2,8}[ :]{1,2}){5,}[0-9a-fA-F]{2}").expect("a valid pattern"));

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Inside {
    #[default]
    Nothing,
    Key,
    Certificate,
}

#[derive(Clone, Copy)]
enum FindingKind {
    Marker(Marker),
    KnownKey(Part),
}

/// A marker, or a fragment of a known key.
struct Finding {
    kind: FindingKind,
    /// The span in the text of the whole words that contain the finding.
    span: Range<usize>,
}

impl Finding {
    fn is_public_marker(&self) -> bool {
        matches!(self.kind, FindingKind::Marker(Marker::PublicBegins | Marker::PublicEnds))
    }
}

/// The latest words, concatenated across lines, so that a marker or a known key is found however it was wrapped.
#[derive(Default)]
struct JoinedWords {
    characters: Vec<u8>,
    /// For each character, the span of the word that it came from.
    words: Vec<Range<usize>>,
}

impl JoinedWords {
    /// Appends `words`, which are spans in a line that starts at `offset` in the text. Returns the findings that end in
    /// those words.
    fn add(&mut self, line: &str, offset: usize, words: &[Range<usize>]) -> Vec<Finding> {
        // Only enough of the earlier lines is kept to complete a marker.
        let forgotten = self.characters.len().saturating_sub(key_markers::MAX_LENGTH);
        self.characters.drain(..forgotten);
        self.words.drain(..forgotten);
        let start_of_new = self.characters.len();
        for word in words {
            self.characters.extend(line[word.clone()].trim_end_matches('=').as_bytes());
            self.words.resize(self.characters.len(), offset + word.start..offset + word.end);
        }

        let mut matches = Vec::new();
        for (characters, marker) in key_markers::find(&self.characters) {
            matches.push((characters, FindingKind::Marker(marker)));
        }
        for (characters, part) in known_keys::find(&self.characters) {
            matches.push((characters, FindingKind::KnownKey(part)));
        }
        matches.retain(|(characters, _)| characters.end > start_of_new);
        matches.sort_by_key(|(characters, _)| characters.end);

        let to_finding = |(characters, kind): (Range<usize>, FindingKind)| {
            let first_word = &self.words[characters.start];
            let last_word = &self.words[characters.end - 1];
            Finding { kind, span: first_word.start..last_word.end }
        };
        matches.into_iter().map(to_finding).collect()
    }
}

/// Where a piece of encoded data is in its line. The next piece of the same key is expected to have the same characters
/// around it, and to be no wider.
struct Layout {
    /// The two characters before the piece, without digits, which vary in timestamps and line numbers.
    before: String,
    /// The two characters after the piece, without digits.
    after: String,
    width: usize,
}

impl Layout {
    fn of(line: &str, word: &Range<usize>) -> Self {
        let not_digit = |c: &char| !c.is_ascii_digit();
        Self {
            before: line[..word.start].chars().rev().take(2).filter(not_digit).collect(),
            after: line[word.end..].chars().take(2).filter(not_digit).collect(),
            width: word.len(),
        }
    }
}

#[derive(Default)]
pub(super) struct KeyScanner {
    all_words: JoinedWords,
    /// The longest word of each line. If a logger has added a prefix or a suffix, this word is usually the key's
    /// encoded data.
    longest_words: JoinedWords,
    /// The last word of each line. This finds the encoded data when the logger's prefix has a word that is longer than
    /// the data.
    last_words: JoinedWords,
    inside: Inside,
    /// The layout of the latest piece of data. `None` if that piece was narrower than the one before, and so was the
    /// last piece.
    layout: Option<Layout>,
    lines_without_data: usize,
    /// The latest words that could be base64. They are redacted if a key's end marker follows, as it does when `tail`
    /// has cut off the key's beginning.
    candidates: Vec<Range<usize>>,
}

impl KeyScanner {
    /// Scans the next line, which starts at `offset` in the text. Returns the spans of the text to redact, some of
    /// which may be in earlier lines.
    pub fn scan(&mut self, line: &str, offset: usize) -> Vec<Range<usize>> {
        let words = words(line);
        let findings = self.find_in_line(line, offset, &words);

        let mut spans = Vec::new();
        let mut has_data = !findings.is_empty();
        // A line of a hex dump ends by repeating its bytes as ASCII text, so the rest of the line is redacted too.
        if let Some(dump) = HEX_DUMP.find(line).filter(|_| self.inside == Inside::Key) {
            spans.push(offset + dump.start()..offset + line.len());
            has_data = true;
        }
        let mut has_candidate = false;
        let mut remaining = &findings[..];
        for word in &words {
            let span = offset + word.start..offset + word.end;
            let count = remaining.partition_point(|finding| finding.span.end <= span.end);
            let word_findings = &remaining[..count];
            remaining = &remaining[count..];
            let text = &line[word.clone()];
            let is_alone = line.trim() == text || line[..word.start].ends_with("\\n");
            let is_data = self.accept_as_data(line, word, is_alone, !word_findings.is_empty());
            let was_in_key = self.inside == Inside::Key;
            self.apply_findings(word_findings, &mut spans);
            if self.inside == Inside::Nothing && word_findings.is_empty() && is_piece_of_pem(line, word) {
                self.inside = Inside::Key;
            }
            if is_data && (was_in_key || self.inside == Inside::Key) {
                spans.push(span.clone());
            }
            has_data |= is_data;
            // The last line of a key may be too short to look random.
            let could_end_base64 = text.len().is_multiple_of(4) && text.bytes().any(|byte| byte.is_ascii_uppercase());
            if word_findings.is_empty() && (is_data || could_end_base64) && self.candidates.len() < MAX_CANDIDATES {
                self.candidates.push(span);
                has_candidate = true;
            }
        }
        if !has_candidate {
            self.candidates.clear();
        }
        self.lines_without_data = if has_data { 0 } else { self.lines_without_data + 1 };
        if self.lines_without_data > MAX_LINES_WITHOUT_DATA {
            self.inside = Inside::Nothing;
            self.layout = None;
        }
        spans
    }

    /// Returns the markers and the fragments of known keys that end in this line, in the order of their ends.
    fn find_in_line(&mut self, line: &str, offset: usize, words: &[Range<usize>]) -> Vec<Finding> {
        let longest = words.iter().max_by_key(|word| word.len()).cloned();
        let last = words.last().cloned();
        let mut findings = self.all_words.add(line, offset, words);
        findings.extend(self.longest_words.add(line, offset, longest.as_slice()));
        findings.extend(self.last_words.add(line, offset, last.as_slice()));
        findings.sort_by_key(|finding| finding.span.end);
        findings
    }

    /// Returns whether the word is a piece of encoded data. If so, updates the layout that is expected of the next
    /// piece. `is_alone` is whether the word fills its line, or follows an escaped line break.
    fn accept_as_data(&mut self, line: &str, word: &Range<usize>, is_alone: bool, has_finding: bool) -> bool {
        let text = &line[word.clone()];
        if has_finding || looks_random(text) || (self.inside == Inside::Key && is_long_hex(text)) {
            let layout = Layout::of(line, word);
            // After `-----BEGIN PRIVATE KEY-----`, the width of the data is not known yet.
            let is_label = matches!(text, "KEY" | "CERTIFICATE");
            self.layout =
                Some(if is_label { Layout { width: PEM_WIDTH, after: String::new(), ..layout } } else { layout });
            return true;
        }
        let Some(expected) = self.layout.as_ref().filter(|_| self.inside != Inside::Nothing) else { return false };
        let layout = Layout::of(line, word);
        let has_same_layout = is_alone || (layout.before == expected.before && layout.after == expected.after);
        if !has_same_layout || layout.width > expected.width {
            return false;
        }
        // A narrower piece is the last, unless it is the first piece after a marker and so sets the width.
        let is_first_piece = expected.width == PEM_WIDTH && is_alone && self.candidates.is_empty();
        let expects_more = layout.width == expected.width || is_first_piece;
        self.layout = expects_more.then_some(layout);
        true
    }

    /// Enters or leaves a key or a certificate as one word's findings say, and adds what must be redacted to `spans`.
    fn apply_findings(&mut self, findings: &[Finding], spans: &mut Vec<Range<usize>>) {
        let in_certificate = self.inside == Inside::Certificate || findings.iter().any(Finding::is_public_marker);
        for finding in findings {
            match finding.kind {
                FindingKind::KnownKey(Part::Public) if in_certificate => {}
                FindingKind::KnownKey(_) => spans.push(finding.span.clone()),
                FindingKind::Marker(marker) => {
                    let candidates = std::mem::take(&mut self.candidates);
                    self.inside = match marker {
                        Marker::KeyBegins => Inside::Key,
                        Marker::PublicBegins => Inside::Certificate,
                        Marker::KeyEnds | Marker::PublicEnds => Inside::Nothing,
                    };
                    if marker == Marker::KeyEnds {
                        spans.extend(candidates);
                    }
                    if !finding.is_public_marker() {
                        spans.push(finding.span.clone());
                    }
                }
            }
        }
    }
}

/// Returns the span of each word, including its `=` padding. The letter of an escape such as `\n` belongs to no word.
fn words(line: &str) -> Vec<Range<usize>> {
    let bytes = line.as_bytes();
    let mut words = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let length = bytes[at..].iter().take_while(|byte| is_base64(**byte)).count();
        if length == 0 {
            at += if matches!(bytes[at..], [b'\\', b'n' | b'r' | b't', ..]) { 2 } else { 1 };
            continue;
        }
        let padding = bytes[at + length..].iter().take_while(|byte| **byte == b'=').count();
        words.push(at..at + length + padding);
        at += length + padding;
    }
    words
}

/// Whether at least a fifth of the word is capitals. In random base64, two fifths of the characters are capitals. Names
/// and paths have far fewer.
fn looks_random(word: &str) -> bool {
    word.len() >= 16
        && word.bytes().filter(u8::is_ascii_uppercase).count() * 5 >= word.len()
        && word.bytes().any(|byte| byte.is_ascii_lowercase())
}

fn is_long_hex(word: &str) -> bool {
    word.len() >= 16 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether the word is a full line of PEM, or the base64 of such lines. Such a word may be part of a key even if no
/// marker came before it.
fn is_piece_of_pem(line: &str, word: &Range<usize>) -> bool {
    let text = &line[word.clone()];
    if text.len() < 40 || !looks_random(text) {
        return false;
    }
    let is_pem = |bytes: Vec<u8>| {
        bytes.iter().all(|byte| is_base64(*byte) || b"\r\n=".contains(byte))
            && looks_random(&String::from_utf8_lossy(&bytes))
    };
    let is_hash = line[..word.start].ends_with("sha384-");
    let is_pem_line = text.len() == PEM_WIDTH && !is_hash;
    // The word may start anywhere in a group of four base64 characters.
    let mut decodings = (0..4).filter_map(|skipped| decode_base64(&text[skipped..]));
    is_pem_line || decodings.any(is_pem)
}
