//! The forms in which programs print bytes.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// Returns how `bytes` appear in the base64 of a longer text. Base64 encodes three bytes at a time, so there are three
/// possible forms. Characters that also depend on the surrounding bytes are left out.
pub(super) fn base64_forms(bytes: &[u8]) -> [String; 3] {
    [0, 1, 2].map(|bytes_before: usize| {
        let shifted = [&vec![0; bytes_before], bytes].concat();
        let encoded = BASE64_STANDARD_NO_PAD.encode(shifted);
        // A base64 character encodes 6 bits.
        let first = (bytes_before * 8).div_ceil(6);
        let end = (bytes_before + bytes.len()) * 8 / 6;
        encoded.get(first..end).unwrap_or_default().to_owned()
    })
}

/// Returns `bytes` in hex, in three forms. The first form has the bytes in their own order. The other two have each
/// pair of bytes swapped, as `hexdump` prints them, with the pairs starting at the first byte or at the second.
pub(super) fn hex_forms(bytes: &[u8]) -> [String; 3] {
    let swapped = |bytes: &[u8]| hex(bytes.chunks_exact(2).flat_map(|pair| [pair[1], pair[0]]));
    [hex(bytes.iter().copied()), swapped(bytes), swapped(bytes.get(1..).unwrap_or_default())]
}

fn hex(bytes: impl Iterator<Item = u8>) -> String {
    let digits = bytes.flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

pub(super) fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

/// Decodes base64 that may have been cut short. An incomplete last group of four characters is ignored.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let whole_groups = text.get(..text.len() / 4 * 4)?;
    BASE64_STANDARD_NO_PAD.decode(whole_groups.trim_end_matches('=')).ok()
}
