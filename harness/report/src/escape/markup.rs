//! Escapes text for HTML and XML.

use super::control_characters;
use std::fmt::{self, Write};

/// The escaper that `askama.toml` applies to every value in a template. Line feeds and tabs are kept.
#[derive(Clone, Copy)]
pub(crate) struct Markup;

impl askama::filters::Escaper for Markup {
    fn write_escaped_str<W: Write>(&self, mut out: W, text: &str) -> fmt::Result {
        control_characters(text, &['\n', '\t']).chars().try_for_each(|c| match c {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '"' => out.write_str("&quot;"),
            '\'' => out.write_str("&#39;"),
            c => out.write_char(c),
        })
    }
}
