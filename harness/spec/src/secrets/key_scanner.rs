//! Finds private keys in a text, line by line. A *word* here is a run of base64 characters.

use super::encodings::{decode_base64, is_base64};
use super::key_markers::{self, Marker};
use super::known_keys::{self, Part};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

const PEM_WIDTH: usize = 64;
/// A key or certificate that was cut short is over after this many lines that have none of it.
const MOST_OTHER_LINES: usize = 3;
const MOST_RECENT_WORDS: usize = 2000;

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
enum Finding {
    Marker(Marker),
    KnownKey(Part),
}

/// Words that are joined across lines, so that a marker or a known key is found however it was wrapped.
#[derive(Default)]
struct Joined {
    characters: Vec<u8>,
    /// For each character, the word that it is from.
    words: Vec<Range<usize>>,
}

impl Joined {
    /// Adds words of a line that starts at `offset`. Returns what ends in them, with the span of the words that have it.
    fn add(&mut self, line: &str, offset: usize, words: &[Range<usize>]) -> Vec<(Range<usize>, Finding)> {
        let forgotten = self.characters.len().saturating_sub(key_markers::LONGEST);
        self.characters.drain(..forgotten);
        self.words.drain(..forgotten);
        let earlier = self.characters.len();
        for word in words {
            self.characters.extend(line[word.clone()].trim_end_matches('=').as_bytes());
            self.words.resize(self.characters.len(), offset + word.start..offset + word.end);
        }
        let markers = key_markers::find(&self.characters).map(|(span, marker)| (span, Finding::Marker(marker)));
        let known = known_keys::find(&self.characters).into_iter().map(|(span, part)| (span, Finding::KnownKey(part)));
        let mut new: Vec<_> = markers.chain(known).filter(|(span, _)| span.end > earlier).collect();
        new.sort_by_key(|(span, _)| span.end);
        new.into_iter()
            .map(|(span, finding)| (self.words[span.start].start..self.words[span.end - 1].end, finding))
            .collect()
    }
}

/// How a piece of encoded data stood in its line. The next piece stands in the same way, and is no longer.
struct Layout {
    before: String,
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
    all_words: Joined,
    /// Where each line has a prefix or a suffix, the data is its longest word or its last.
    longest_words: Joined,
    last_words: Joined,
    inside: Inside,
    /// Of the latest piece, unless that was shorter than the piece before it, and so the last.
    layout: Option<Layout>,
    other_lines: usize,
    /// The words that were part of a key if its end comes next, as in the output of `tail`.
    recent: Vec<Range<usize>>,
}

impl KeyScanner {
    /// Returns the spans to redact, in a text in which `line` starts at `offset`. Some may be in earlier lines.
    pub fn scan(&mut self, line: &str, offset: usize) -> Vec<Range<usize>> {
        let words = words(line);
        let mut findings = self.all_words.add(line, offset, &words);
        let longest = words.iter().max_by_key(|word| word.len()).cloned();
        findings.extend(self.longest_words.add(line, offset, longest.as_slice()));
        findings.extend(self.last_words.add(line, offset, words.last().cloned().as_slice()));
        findings.sort_by_key(|(span, _)| span.end);

        let mut spans = Vec::new();
        let mut has_data = !findings.is_empty();
        if let Some(dump) = HEX_DUMP.find(line).filter(|_| self.inside == Inside::Key) {
            spans.push(offset + dump.start()..offset + line.len());
            has_data = true;
        }
        let mut has_candidate = false;
        let mut remaining = &findings[..];
        for word in &words {
            let span = offset + word.start..offset + word.end;
            let (here, later) = remaining.split_at(remaining.partition_point(|(found, _)| found.end <= span.end));
            remaining = later;
            let text = &line[word.clone()];
            let is_alone = line.trim() == text || line[..word.start].ends_with("\\n");
            let is_data = self.is_data(line, word, is_alone, !here.is_empty());
            let was_in_key = self.inside == Inside::Key;
            self.follow(here, &mut spans);
            if self.inside == Inside::Nothing && here.is_empty() && is_piece_of_pem(line, word) {
                self.inside = Inside::Key;
            }
            if is_data && (was_in_key || self.inside == Inside::Key) {
                spans.push(span.clone());
            }
            has_data |= is_data;
            let could_end_base64 = text.len().is_multiple_of(4) && text.bytes().any(|byte| byte.is_ascii_uppercase());
            if here.is_empty() && (is_data || could_end_base64) && self.recent.len() < MOST_RECENT_WORDS {
                self.recent.push(span);
                has_candidate = true;
            }
        }
        if !has_candidate {
            self.recent.clear();
        }
        self.other_lines = if has_data { 0 } else { self.other_lines + 1 };
        if self.other_lines > MOST_OTHER_LINES {
            self.inside = Inside::Nothing;
            self.layout = None;
        }
        spans
    }

    /// Whether the word is a piece of encoded data. If so, the next piece is expected to stand as this one does.
    fn is_data(&mut self, line: &str, word: &Range<usize>, is_alone: bool, has_finding: bool) -> bool {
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
        let stands_alike = is_alone || (layout.before == expected.before && layout.after == expected.after);
        if !stands_alike || layout.width > expected.width {
            return false;
        }
        let goes_on =
            layout.width == expected.width || expected.width == PEM_WIDTH && is_alone && self.recent.is_empty();
        self.layout = goes_on.then_some(layout);
        true
    }

    /// Acts on what was found in one word.
    fn follow(&mut self, findings: &[(Range<usize>, Finding)], spans: &mut Vec<Range<usize>>) {
        let is_public =
            |finding: &Finding| matches!(finding, Finding::Marker(Marker::PublicBegins | Marker::PublicEnds));
        let in_certificate = self.inside == Inside::Certificate || findings.iter().any(|(_, found)| is_public(found));
        for (span, finding) in findings {
            match finding {
                Finding::KnownKey(Part::Public) if in_certificate => {}
                Finding::KnownKey(_) => spans.push(span.clone()),
                Finding::Marker(marker) => {
                    let recent = std::mem::take(&mut self.recent);
                    self.inside = match marker {
                        Marker::KeyBegins => Inside::Key,
                        Marker::PublicBegins => Inside::Certificate,
                        Marker::KeyEnds | Marker::PublicEnds => Inside::Nothing,
                    };
                    if *marker == Marker::KeyEnds {
                        spans.extend(recent);
                    }
                    if !is_public(finding) {
                        spans.push(span.clone());
                    }
                }
            }
        }
    }
}

/// Each word includes its padding. The letter of an escape such as `\n` belongs to no word.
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

/// Random base64 is two fifths capitals, and names and paths have far fewer.
fn looks_random(word: &str) -> bool {
    word.len() >= 16
        && word.bytes().filter(u8::is_ascii_uppercase).count() * 5 >= word.len()
        && word.bytes().any(|byte| byte.is_ascii_lowercase())
}

fn is_long_hex(word: &str) -> bool {
    word.len() >= 16 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether the word is a whole line of PEM, or the base64 of PEM's lines. Without its first line, that may be a key.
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
    (text.len() == PEM_WIDTH && !is_hash) || (0..4).filter_map(|skipped| decode_base64(&text[skipped..])).any(is_pem)
}
