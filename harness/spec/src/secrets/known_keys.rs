//! The private keys that this process has generated or read. Every short fragment of a key's base64 and hex is stored,
//! so that even a small piece of the key is recognised.

use super::encodings::{base64_forms, decode_base64, hex_forms, is_base64};
use parking_lot::RwLock;
use regex::Regex;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

/// The length of a fragment in base64, and in hex. Each fragment encodes 48 bits, which is enough that other text does
/// not match by chance.
const BASE64_FRAGMENT: usize = 8;
const HEX_FRAGMENT: usize = 12;
/// How many fragments `Fragments::newer` holds before it replaces `Fragments::older`. That is enough for the keys of
/// several hundred labs.
const GENERATION_SIZE: usize = 1_500_000;

static PEM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"-----BEGIN [A-Z ]*PRIVATE KEY-----([A-Za-z0-9+/=\s]+)-----END").expect("a valid pattern")
});
static KNOWN: LazyLock<RwLock<Fragments>> = LazyLock::new(RwLock::default);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// The algorithm or the public key. Both also appear in the key's certificate.
    Public,
    Private,
}

/// A long `explore` keeps generating keys, so only two generations of fragments are kept. When `newer` is full, it
/// replaces `older`.
#[derive(Default)]
struct Fragments {
    newer: HashMap<u64, Part>,
    older: HashMap<u64, Part>,
}

impl Fragments {
    /// Stores every fragment of the base64 and the hex of `bytes`.
    fn insert(&mut self, bytes: &[u8], part: Part) {
        for form in base64_forms(bytes) {
            self.newer.extend(base64_fragments(form.as_bytes()).map(|(_, fragment)| (fragment, part)));
        }
        for form in hex_forms(bytes) {
            self.newer.extend(hex_fragments(form.as_bytes()).map(|(_, fragment)| (fragment, part)));
        }
    }
}

/// Remembers every private key that `text` has in PEM.
pub(super) fn remember(text: &str) {
    for found in PEM.captures_iter(text) {
        let body = found[1].as_bytes();
        let Some(der) = decode_base64(&found[1].split_whitespace().collect::<String>()) else { continue };
        let private = private_part(&der);
        // The body has line breaks, so a position in the DER is mapped through the positions of the base64 characters.
        let positions: Vec<usize> = (0..body.len()).filter(|index| is_base64(body[*index])).collect();
        let position_of = |der_index: usize| positions.get(der_index * 4 / 3).copied().unwrap_or(body.len());
        let private_body = &body[position_of(private.start)..position_of(private.end)];

        let mut known = KNOWN.write();
        if known.newer.len() > GENERATION_SIZE {
            known.older = std::mem::take(&mut known.newer);
        }
        // The whole key is first marked as public, and then its private part is marked again.
        known.insert(&der, Part::Public);
        known.insert(body, Part::Public);
        known.insert(&der[private], Part::Private);
        known.insert(private_body, Part::Private);
    }
}

/// Returns where the secret numbers are in a key's DER. For an unknown type of key, returns the whole DER.
fn private_part(der: &[u8]) -> Range<usize> {
    /// The DER of the version number 1, followed by the tag of the private scalar. The scalar's length and bytes come
    /// next (RFC 5915).
    const ELLIPTIC_CURVE: &[u8] = &[0x02, 0x01, 0x01, 0x04];
    /// The public exponent, 65537. The private numbers come next (RFC 8017).
    const RSA: &[u8] = &[0x02, 0x03, 0x01, 0x00, 0x01];
    let after = |mark: &[u8]| der.windows(mark.len()).position(|window| window == mark).map(|at| at + mark.len());
    match (after(RSA), after(ELLIPTIC_CURVE)) {
        (Some(start), _) => start..der.len(),
        (None, Some(length_at)) if length_at < der.len() => {
            let start = length_at + 1;
            start..der.len().min(start + usize::from(der[length_at]))
        }
        _ => 0..der.len(),
    }
}

/// Returns each base64 fragment's span, and its eight characters as a number.
fn base64_fragments(text: &[u8]) -> impl Iterator<Item = (Range<usize>, u64)> {
    let number = |window: &[u8]| u64::from_be_bytes(window.try_into().expect("a fragment has eight bytes"));
    text.windows(BASE64_FRAGMENT).enumerate().map(move |(at, window)| (at..at + BASE64_FRAGMENT, number(window)))
}

/// Returns each hex fragment's span and its value as a number. These numbers are below 2^48 and those of base64
/// fragments are above, so one map can hold both.
fn hex_fragments(text: &[u8]) -> impl Iterator<Item = (Range<usize>, u64)> {
    const FRAGMENT_MASK: u64 = (1 << (4 * HEX_FRAGMENT)) - 1;
    // The value of the latest digits, and how many digits in a row there have been.
    let mut number = 0;
    let mut digits = 0;
    text.iter().enumerate().filter_map(move |(at, byte)| {
        let digit = char::from(*byte).to_digit(16);
        digits = if digit.is_some() { digits + 1 } else { 0 };
        number = (number << 4 | u64::from(digit?)) & FRAGMENT_MASK;
        (digits >= HEX_FRAGMENT).then(|| (at + 1 - HEX_FRAGMENT..at + 1, number))
    })
}

/// Returns the span of each fragment of a known key in `text`, which must have only base64 characters.
pub(super) fn find(text: &[u8]) -> Vec<(Range<usize>, Part)> {
    let known = KNOWN.read();
    let part_of = |fragment: u64| known.newer.get(&fragment).or_else(|| known.older.get(&fragment)).copied();
    let fragments = base64_fragments(text).chain(hex_fragments(text));
    fragments.filter_map(|(span, fragment)| Some((span, part_of(fragment)?))).collect()
}
