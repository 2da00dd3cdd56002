//! The private keys that this process has made or read, as every short fragment of each of their printed forms.

use super::encodings::{base64_forms, decode_base64, hex_forms, is_base64};
use regex::Regex;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{LazyLock, RwLock};

/// Both are 48 bits, which other text does not match by chance.
const BASE64_FRAGMENT: usize = 8;
const HEX_FRAGMENT: usize = 12;
/// Between this many fragments and twice as many are kept, which is those of several hundred labs' members.
const GENERATION: usize = 1_500_000;

static PEM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"-----BEGIN [A-Z ]*PRIVATE KEY-----([A-Za-z0-9+/=\s]+)-----END").expect("a valid pattern")
});
static KNOWN: LazyLock<RwLock<Fragments>> = LazyLock::new(RwLock::default);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// The algorithm or the public key, which the key's certificate has too.
    Public,
    Private,
}

/// A long search makes keys without end, so the oldest are forgotten.
#[derive(Default)]
struct Fragments {
    newer: HashMap<u64, Part>,
    older: HashMap<u64, Part>,
}

/// Remembers every private key that `text` has in PEM.
pub(super) fn remember(text: &str) {
    for found in PEM.captures_iter(text) {
        let body = found[1].as_bytes();
        let Some(der) = decode_base64(&found[1].split_whitespace().collect::<String>()) else { continue };
        let private = private_part(&der);
        let positions: Vec<usize> = (0..body.len()).filter(|index| is_base64(body[*index])).collect();
        let position_of = |der_index: usize| positions.get(der_index * 4 / 3).copied().unwrap_or(body.len());
        let private_body = &body[position_of(private.start)..position_of(private.end)];

        let mut known = KNOWN.write().expect("no reader panics");
        if known.newer.len() > GENERATION {
            known.older = std::mem::take(&mut known.newer);
        }
        let all = [(&der[..], Part::Public), (body, Part::Public)];
        for (bytes, part) in all.into_iter().chain([(&der[private], Part::Private), (private_body, Part::Private)]) {
            for form in base64_forms(bytes) {
                known.newer.extend(base64_fragments(form.as_bytes()).map(|(_, fragment)| (fragment, part)));
            }
            for form in hex_forms(bytes) {
                known.newer.extend(hex_fragments(form.as_bytes()).map(|(_, fragment)| (fragment, part)));
            }
        }
    }
}

/// Returns where the secret numbers are in a key's DER. For an unknown type of key, that is everywhere.
fn private_part(der: &[u8]) -> Range<usize> {
    /// Version 1 and the tag of the scalar, which its length follows (RFC 5915).
    const ELLIPTIC_CURVE: &[u8] = &[0x02, 0x01, 0x01, 0x04];
    /// The public exponent 65537, which the private numbers follow (RFC 8017).
    const RSA: &[u8] = &[0x02, 0x03, 0x01, 0x00, 0x01];
    let after = |mark: &[u8]| der.windows(mark.len()).position(|window| window == mark).map(|at| at + mark.len());
    match (after(RSA), after(ELLIPTIC_CURVE)) {
        (Some(start), _) => start..der.len(),
        (None, Some(at)) if at < der.len() => at + 1..der.len().min(at + 1 + usize::from(der[at])),
        _ => 0..der.len(),
    }
}

fn base64_fragments(text: &[u8]) -> impl Iterator<Item = (Range<usize>, u64)> {
    let number = |window: &[u8]| u64::from_be_bytes(window.try_into().expect("a fragment has eight bytes"));
    text.windows(BASE64_FRAGMENT).enumerate().map(move |(at, window)| (at..at + BASE64_FRAGMENT, number(window)))
}

/// Their numbers are below 2^48, and those of base64 fragments are above.
fn hex_fragments(text: &[u8]) -> impl Iterator<Item = (Range<usize>, u64)> {
    let mut number = 0;
    let mut digits = 0;
    text.iter().enumerate().filter_map(move |(at, byte)| {
        let digit = char::from(*byte).to_digit(16);
        digits = if digit.is_some() { digits + 1 } else { 0 };
        number = (number << 4 | u64::from(digit?)) & ((1 << (4 * HEX_FRAGMENT)) - 1);
        (digits >= HEX_FRAGMENT).then(|| (at + 1 - HEX_FRAGMENT..at + 1, number))
    })
}

/// Returns where `text`, which has only base64 characters, has a fragment of a known key.
pub(super) fn find(text: &[u8]) -> Vec<(Range<usize>, Part)> {
    let known = KNOWN.read().expect("no writer panics");
    let part_of = |fragment: u64| known.newer.get(&fragment).or_else(|| known.older.get(&fragment)).copied();
    let fragments = base64_fragments(text).chain(hex_fragments(text));
    fragments.filter_map(|(span, fragment)| Some((span, part_of(fragment)?))).collect()
}
