//! Finds passwords of any length where Quorate quotes the user's input: in steps, flags, saved scenarios and errors.
//!
//! `$(name)` can put a password anywhere in a step, so no context identifies it there. A password such as `root` cannot
//! be concealed in all text either, because checks and causes read logs and names in which that word is ordinary.

use super::known_passwords;
use parking_lot::RwLock;
use std::collections::BTreeSet;
use std::ops::Range;

/// The words that the judge reads in a step's text, as in `cluster: stop`, apart from keys and ordinary words.
const READ_IN_STEPS: [&str; 5] = ["delete", "destroy", "kill", "restore", "stop"];

/// The texts that `$(name)` can stand for. Whether one is a password may be known only after more has been read.
static VALUES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// Remembers an entry of `values` or `parameters`, or a nested value whose own key does not show it to be a password.
pub(super) fn remember_value(text: &str) {
    VALUES.write().insert(text.to_owned());
}

/// Returns the span of each word that is a known password. A password that is also an ordinary word, such as `leader`,
/// counts only if `$(name)` can stand for it or it follows `user:`.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    known_passwords::find_words(text, |password, before| {
        let follows_user = before.strip_suffix(':').is_some_and(|user| user.ends_with(char::is_alphanumeric));
        let is_ordinary = known_passwords::is_ordinary(password) || READ_IN_STEPS.contains(&password);
        !is_ordinary || follows_user || VALUES.read().contains(password)
    })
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
