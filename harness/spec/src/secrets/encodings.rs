//! The forms in which programs print bytes.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// Returns what base64 makes of `bytes` when they are part of a longer text, for each of the three alignments.
/// A character that also depends on the surrounding bytes is left out.
pub(super) fn base64_forms(bytes: &[u8]) -> [String; 3] {
    [0, 1, 2].map(|bytes_before: usize| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..bytes_before], bytes].concat());
        let first = (bytes_before * 8).div_ceil(6);
        let end = (bytes_before + bytes.len()) * 8 / 6;
        encoded.get(first..end).unwrap_or_default().to_owned()
    })
}

/// Returns `bytes` in hex: in order, and with each pair of bytes swapped as `hexdump` prints them, in both alignments.
pub(super) fn hex_forms(bytes: &[u8]) -> [String; 3] {
    let swapped = |bytes: &[u8]| hex(bytes.chunks_exact(2).flat_map(|pair| [pair[1], pair[0]]));
    [hex(bytes.iter().copied()), swapped(bytes), swapped(bytes.get(1..).unwrap_or_default())]
}

fn hex(bytes: impl Iterator<Item = u8>) -> String {
    bytes.flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

pub(super) fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

/// Decodes the whole groups of four characters, and a last group that has its padding.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let whole_groups = text.get(..text.len() / 4 * 4)?;
    BASE64_STANDARD_NO_PAD.decode(whole_groups.trim_end_matches('=')).ok()
}
