//! The "did you mean" part of a message about an unknown name.

/// The lowest similarity at which a name is suggested. Similarity runs from 0 for names with nothing in common, to 1
/// for equal names.
const MIN_SIMILARITY: f64 = 0.6;
const MAX_LISTED: usize = 24;
/// Comparing two names takes quadratic time, so only this much of the known names is compared.
const MAX_COMPARED_BYTES: usize = 5000;

/// Returns advice that names the entry of `known` most like `unknown`. If none is similar, the advice lists the known
/// names.
pub fn suggest<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> String {
    let known = truncated(known);
    let unknown = format!("{unknown:.60}").to_lowercase();
    let similarity = |name: &str| strsim::normalized_damerau_levenshtein(&unknown, &name.to_lowercase());
    // Reversed, so that the first of equally similar names wins.
    let scored = known.iter().rev().map(|name| (similarity(name), name));
    match scored.max_by(|(left, _), (right, _)| left.total_cmp(right)) {
        None => "there are none to choose from".to_owned(),
        Some((MIN_SIMILARITY.., nearest)) => format!("did you mean `{nearest}`?"),
        Some(_) if known.len() > MAX_LISTED => format!("choose from {}, ...", known[..MAX_LISTED].join(", ")),
        Some(_) => format!("choose from {}", known.join(", ")),
    }
}

/// Returns the first names, up to [`MAX_COMPARED_BYTES`] in all, each cut to 100 characters.
fn truncated<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Vec<String> {
    let mut kept = Vec::new();
    let mut bytes = 0;
    for name in names {
        let name = format!("{:.100}", name.as_ref());
        bytes += name.len() + 1;
        if bytes > MAX_COMPARED_BYTES {
            break;
        }
        kept.push(name);
    }
    kept
}
