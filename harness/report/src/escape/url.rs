//! Escapes the targets of links.

/// True if the text is an HTTP or HTTPS URL. No other scheme is safe to link to.
pub(crate) fn is_web_address(text: &str) -> bool {
    (text.starts_with("https://") || text.starts_with("http://")) && !text.contains(' ')
}

/// Percent-encodes every byte except letters, digits and the characters in `kept`.
pub(crate) fn percent_encoded(text: &str, kept: &str) -> String {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    text.bytes().map(encode).collect()
}
