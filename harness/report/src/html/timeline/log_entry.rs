//! Makes a log line readable. etcd and many operators log each entry as a JSON object.

use crate::escape::truncated_line;
use serde_json::{Map, Value};

const MAX_TEXT: usize = 600;
const MAX_LEVEL: usize = 10;
/// The excerpt has its own time for each line, and the log file has the place in the source code.
const OMITTED_KEYS: [&str; 4] = ["ts", "time", "timestamp", "caller"];

/// One line of a log. Its control characters are escaped.
pub(super) struct LogEntry {
    /// Such as `warn`. Empty if the line is not JSON, or has no level.
    pub level: String,
    /// The whole line, unless the line is a JSON object with a message.
    pub message: String,
    /// The object's other keys as `key=value`, with `error` first.
    pub fields: String,
}

impl LogEntry {
    pub fn of(line: &str) -> Self {
        Self::from_json(line).unwrap_or_else(|| Self {
            level: String::new(),
            message: shown(line, MAX_TEXT),
            fields: String::new(),
        })
    }

    fn from_json(line: &str) -> Option<Self> {
        let mut object: Map<String, Value> = serde_json::from_str(line).ok()?;
        let message = text(&object.remove("msg").or_else(|| object.remove("message"))?);
        let level = object.remove("level").map(|level| text(&level).to_lowercase()).unwrap_or_default();
        let mut fields: Vec<_> = object.iter().filter(|(key, _)| !OMITTED_KEYS.contains(&key.as_str())).collect();
        fields.sort_by_key(|(key, _)| *key != "error");
        let fields: Vec<String> = fields.into_iter().map(|(key, value)| format!("{key}={}", text(value))).collect();
        Some(Self {
            level: shown(&level, MAX_LEVEL),
            message: shown(&message, MAX_TEXT),
            fields: shown(&fields.join("  "), MAX_TEXT),
        })
    }

    /// Returns the CSS class that colours the level.
    pub fn style(&self) -> &'static str {
        match self.level.as_str() {
            "warn" | "warning" => "warning",
            "error" | "dpanic" | "panic" | "fatal" => "bad",
            _ => "plain",
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn shown(text: &str, limit: usize) -> String {
    truncated_line(&text.replace('\t', " "), limit)
}
