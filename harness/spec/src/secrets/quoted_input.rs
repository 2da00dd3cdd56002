//! Finds passwords of any length where Quorate quotes the user's input: in steps, flags, saved scenarios and errors.
//!
//! `$(name)` can put a password anywhere in a step, so no context identifies it there. A password such as `root` cannot
//! be concealed in all text either, because checks and causes read logs and names in which that word is ordinary.

use super::known_passwords;
use parking_lot::RwLock;
use std::collections::BTreeSet;
use std::ops::Range;

/// The texts that `$(name)` can stand for. Whether one is a password may be known only after more has been read.
static VALUES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// Remembers an entry of `values` or `parameters`.
pub(super) fn remember_value(text: &str) {
    VALUES.write().insert(text.to_owned());
}

/// Returns the span of each word that is a known password, if `$(name)` can stand for it or it follows `user:`.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for password in known_passwords::occurring_in(text) {
        let is_value = VALUES.read().contains(&password);
        for (start, _) in text.match_indices(&password) {
            let end = start + password.len();
            let (before, after) = (&text[..start], &text[end..]);
            let follows_user = before.strip_suffix(':').is_some_and(|user| user.ends_with(char::is_alphanumeric));
            if (is_value || follows_user) && is_whole_word(before, after) && !is_name(before, after) {
                spans.push(start..end);
            }
        }
    }
    spans
}

/// Like [`find`], but only between backticks, which is how messages quote the user's input and commands.
pub(super) fn find_in_backticks(message: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut offset = 0;
    for (index, part) in message.split('`').enumerate() {
        if index % 2 == 1 {
            spans.extend(find(part).into_iter().map(|span| offset + span.start..offset + span.end));
        }
        offset += part.len() + 1;
    }
    spans
}

fn is_whole_word(before: &str, after: &str) -> bool {
    let follows_escape = before.ends_with("\\n") || before.ends_with("\\t");
    (follows_escape || !before.ends_with(char::is_alphanumeric)) && !after.starts_with(char::is_alphanumeric)
}

/// Whether the word is a key, a user's name or the start of a member's name, as in `root:...` and `etcd-0`. Concealing
/// such a word would give the password away, and a saved scenario would no longer run.
fn is_name(before: &str, after: &str) -> bool {
    let is_numbered = after.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    after.starts_with(':') || before.trim_end_matches('"').ends_with("name: ") || is_numbered
}
