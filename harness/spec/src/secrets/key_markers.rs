//! Finds the markers at which a key or a certificate begins and ends: in PEM, and in the base64 or hex of PEM or DER.

use super::encodings::{base64_forms, hex_forms};
use regex::bytes::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// No marker has more characters than this.
pub(super) const MAX_LENGTH: usize = 40;

const KEY_LABELS: [&str; 6] = ["PRIVATE", "RSA PRIVATE", "EC PRIVATE", "DSA PRIVATE", "ENCRYPTED", "OPENSSH"];
const PUBLIC_LABELS: [&str; 2] = ["CERTIFICATE", "PUBLIC KEY"];
/// Bytes near the start of a key's DER that are the same in every key of that type.
const KEY_STARTS: [&[u8]; 8] = [
    // PKCS #8: RSA.
    b"\x02\x01\x00\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00",
    // PKCS #8: P-256.
    b"\x02\x01\x00\x30\x13\x06\x07\x2a\x86\x48\xce\x3d",
    // PKCS #8: P-384 and P-521.
    b"\x02\x01\x00\x30\x10\x06\x07\x2a\x86\x48\xce\x3d",
    // PKCS #8: Ed25519.
    b"\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20",
    // PKCS #1: 2048 and 4096 bits.
    b"\x02\x01\x00\x02\x82\x01\x01\x00",
    b"\x02\x01\x00\x02\x82\x02\x01\x00",
    // SEC 1: P-256 and P-384.
    b"\x30\x77\x02\x01\x01\x04\x20",
    b"\x30\x81\xa4\x02\x01\x01\x04\x30",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Marker {
    KeyBegins,
    KeyEnds,
    /// A certificate or a public key.
    PublicBegins,
    PublicEnds,
}

/// The pattern of each marker. Every character that is not base64, such as a space or a dash, is removed from the text
/// before the patterns are applied.
static MARKERS: LazyLock<[(Marker, Regex); 4]> = LazyLock::new(|| {
    let key_begins = [pem_boundaries("BEGIN", &KEY_LABELS), KEY_STARTS.map(<[u8]>::to_vec).into()].concat();
    [
        // `PrivateKey...bit` matches the heading that `openssl pkey -text` prints, such as `Private-Key: (256 bit)`.
        (Marker::KeyBegins, pattern("BEGIN[A-Z]{0,9}PRIVATEKEY|PrivateKey[0-9]{3,4}bit", &key_begins)),
        (Marker::KeyEnds, pattern("END[A-Z]{0,9}PRIVATEKEY", &pem_boundaries("END", &KEY_LABELS))),
        (
            Marker::PublicBegins,
            pattern("BEGIN(?:CERTIFICATE|PUBLICKEY|X509CRL)", &pem_boundaries("BEGIN", &PUBLIC_LABELS)),
        ),
        (Marker::PublicEnds, pattern("END(?:CERTIFICATE|PUBLICKEY|X509CRL)", &pem_boundaries("END", &PUBLIC_LABELS))),
    ]
});

/// Returns a piece of the PEM line `-----BEGIN LABEL-----` or `-----END LABEL-----` for each label. The piece is short
/// enough to fit on the first line of a hex dump.
fn pem_boundaries(begin_or_end: &str, labels: &[&str]) -> Vec<Vec<u8>> {
    const LENGTH: usize = 13;
    labels.iter().map(|label| format!("--{begin_or_end} {label}").bytes().take(LENGTH).collect()).collect()
}

/// Returns a pattern that matches the regular expression `plain`, or the base64 or hex of any of `to_encode`.
fn pattern(plain: &str, to_encode: &[Vec<u8>]) -> Regex {
    let mut forms = vec![plain.to_owned()];
    for bytes in to_encode {
        forms.extend(base64_forms(bytes).iter().map(|form| regex::escape(form)));
        forms.extend(hex_forms(bytes).iter().flat_map(|form| [form.clone(), form.to_uppercase()]));
    }
    Regex::new(&forms.join("|")).expect("a valid pattern")
}

/// Returns the markers in `text`, which has only base64 characters.
pub(super) fn find(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Marker)> {
    MARKERS.iter().flat_map(move |(marker, pattern)| pattern.find_iter(text).map(|found| (found.range(), *marker)))
}
