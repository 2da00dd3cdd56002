//! Says where a reply differs from the right one.

use serde::Serialize;
use serde_json::{Value, json};

pub(super) fn to_json(value: &impl Serialize) -> String {
    json!(value).to_string()
}

/// Returns a sentence about the first field in which the two differ, such as "`range.count` is 2, and must be 3."
pub(super) fn describe<T: Serialize>(seen: &T, right: &T) -> String {
    describe_at("", &json!(seen), &json!(right))
}

fn describe_at(path: &str, seen: &Value, right: &Value) -> String {
    let inner = match (seen, right) {
        // A key is shown whole, as its other fields say which write it came from.
        (Value::Object(seen), Value::Object(right))
            if seen.keys().eq(right.keys()) && !seen.contains_key("version") =>
        {
            let mut fields = seen.iter().zip(right.values());
            fields
                .find(|((_, seen), right)| seen != right)
                .map(|((name, seen), right)| (format!(".{name}"), seen, right))
        }
        (Value::Array(seen), Value::Array(right)) if seen.len() == right.len() => {
            let mut items = seen.iter().zip(right).enumerate();
            items
                .find(|(_, (seen, right))| seen != right)
                .map(|(index, (seen, right))| (format!("[{index}]"), seen, right))
        }
        _ => None,
    };
    match inner {
        Some((step, seen, right)) => describe_at(&format!("{path}{step}"), seen, right),
        None if path.is_empty() => format!("It is {seen}, and must be {right}."),
        None => format!("`{}` is {seen}, and must be {right}.", path.trim_start_matches('.')),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_field_that_differs_is_named() {
        let reply = |count: i64| json!({"txn": {"replies": [{"count": 1}, {"count": count, "more": count > 2}]}});
        assert_eq!(describe(&reply(2), &reply(3)), "`txn.replies[1].count` is 2, and must be 3.");
    }
}
