//! Finds the line of a process's log that says why the process exited.

use regex::Regex;
use std::sync::LazyLock;

/// An error that is not fatal counts only if it is within this many lines of the log's end. The process is assumed to
/// have survived any earlier error.
const LAST_LINES: usize = 40;
const LONGEST_QUOTE: usize = 300;

type Pattern = LazyLock<Regex>;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// What etcd logs once at each start.
static STARTED: Pattern =
    Pattern::new(|| pattern(r#""msg":"(?:Running: |starting an etcd server)"|etcdmain: etcd Version:"#));
static SIGNALLED: Pattern = Pattern::new(|| pattern("received signal; shutting down|received [a-z]+ signal, shutting"));
/// Matches the errors about a bad flag. Those in the pattern's first string are from Go's `flag` package, which then
/// prints a long usage text. Those in the second string are from etcd.
pub(super) static BAD_FLAG: Pattern = Pattern::new(|| {
    pattern(concat!(
        r#"^(?:flag provided but not defined|flag needs an argument|bad flag syntax|invalid (?:boolean )?value ".*" for )"#,
        "|failed to verify flags|error verifying flags|conflicting environment variable"
    ))
});
/// etcd exits after these messages, although their log level is lower than `fatal`.
static GIVES_UP: Pattern =
    Pattern::new(|| pattern("^failed to start: |must include .*=|has been permanently removed from the cluster"));
static GO_PANIC: Pattern = Pattern::new(|| pattern("^(?:panic|fatal error): "));
/// The format of etcd 3.4 and earlier: `2024-01-01 10:00:00.000000 C | etcdmain: text`.
static CAPNSLOG: Pattern = Pattern::new(|| pattern(r"^(?:[0-9-]+ [0-9:.]+ )?([CEWNIDT]) \| (?:[a-z0-9/]+: )?(.*)"));
/// zap with `--log-format=console`: time, level, caller, message and JSON fields, with tabs between them.
static ZAP_CONSOLE: Pattern = Pattern::new(|| pattern(r"^[^\t]+\t([A-Za-z]+)\t(?:[^\t]+\.go:[0-9]+\t)?([^\t]*)"));
/// The JSON is not parsed whole, because a line with a long stack trace may have been cut off.
static ZAP_FIELD: Pattern = Pattern::new(|| pattern(r#""(level|msg|error)": ?("(?:[^"\\]|\\.)*")"#));
/// For lines with no level, such as those of a start script.
static PLAIN_ERROR: Pattern =
    Pattern::new(|| pattern("(?i)error|fatal|failed|cannot|denied|not found|no such file|crc mismatch"));

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    /// The process always exits after such a line.
    Fatal,
    Error,
    Harmless,
}

struct Entry {
    severity: Severity,
    /// The message and the error, without time, caller or stack trace.
    text: String,
}

/// Returns the message and error of the line that best says why a process exited. `lines` are its log, oldest first
/// and without Docker's or the kubelet's timestamps. Lines from before etcd's latest start are ignored.
///
/// Returns `None` if the log gives no reason, as when the process was killed or was told to stop.
pub fn last_error(lines: &[&str]) -> Option<String> {
    let entries = since_latest_start(lines);
    let entry = fatal_entry(&entries).or_else(|| late_error(&entries))?;
    Some(shorten(&entry.text, LONGEST_QUOTE))
}

/// Like [`last_error`], for a process that may still run. Only a line that ends the process counts.
pub(crate) fn fatal_error(lines: &[&str]) -> Option<String> {
    Some(shorten(&fatal_entry(&since_latest_start(lines))?.text, LONGEST_QUOTE))
}

/// Whether etcd logged that it got a signal to stop, since its latest start.
pub(crate) fn was_signalled(lines: &[&str]) -> bool {
    lines.iter().rev().take_while(|line| !is_start_line(line)).any(|line| SIGNALLED.is_match(line))
}

fn since_latest_start(lines: &[&str]) -> Vec<Entry> {
    let start = lines.iter().rposition(|line| is_start_line(line)).unwrap_or(0);
    lines[start..].iter().map(|line| parse(line)).collect()
}

/// Whether etcd logs this line as it starts.
pub(crate) fn is_start_line(line: &str) -> bool {
    STARTED.is_match(line)
}

/// Returns at most `limit` characters of `text`, and `...` if some were left out. It cuts only between words, because
/// the first half of a password would not be recognised and redacted later.
pub(super) fn shorten(text: &str, limit: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(limit) else { return text.to_owned() };
    let whole_words = &text[..text[..end].rfind([' ', '"']).unwrap_or(0)];
    // A password in quotes may have several words.
    let open_quote = whole_words.rfind('"').filter(|_| whole_words.matches('"').count() % 2 == 1);
    let starts_value = |quote: &usize| whole_words[..*quote].trim_end().ends_with(['=', ':']);
    format!("{}...", &whole_words[..open_quote.filter(starts_value).unwrap_or(whole_words.len())])
}

fn fatal_entry(entries: &[Entry]) -> Option<&Entry> {
    let mut fatal = entries.iter().rev().filter(|entry| entry.severity == Severity::Fatal);
    let last = fatal.next()?;
    // A logger that panics first logs the message with its error. Go then repeats the message alone.
    let repeated = last.text.strip_prefix("panic: ").map(|message| message.trim_end_matches(" [recovered]"));
    let logged = fatal.next().filter(|entry| repeated.is_some_and(|message| entry.text.contains(message)));
    Some(logged.unwrap_or(last))
}

fn late_error(entries: &[Entry]) -> Option<&Entry> {
    // An orderly shutdown logs errors about the listeners that it closes.
    if entries.iter().any(|entry| SIGNALLED.is_match(&entry.text)) {
        return None;
    }
    entries.iter().rev().take(LAST_LINES).find(|entry| entry.severity == Severity::Error)
}

fn parse(line: &str) -> Entry {
    let line = line.trim_end();
    let mut entry = parse_zap(line).or_else(|| parse_capnslog(line)).unwrap_or_else(|| parse_plain(line));
    if BAD_FLAG.is_match(&entry.text) || GIVES_UP.is_match(&entry.text) {
        entry.severity = Severity::Fatal;
    }
    entry.text = entry.text.split_whitespace().collect::<Vec<_>>().join(" ");
    entry
}

fn parse_zap(line: &str) -> Option<Entry> {
    let field = |name: &str| {
        let field = ZAP_FIELD.captures_iter(line).find(|field| &field[1] == name)?;
        serde_json::from_str::<String>(&field[2]).ok()
    };
    let (level, message) = match ZAP_CONSOLE.captures(line) {
        Some(parts) => (parts[1].to_lowercase(), parts[2].to_owned()),
        None => (field("level")?, field("msg")?),
    };
    let severity = match level.as_str() {
        "fatal" | "panic" => Severity::Fatal,
        "error" | "dpanic" => Severity::Error,
        _ => Severity::Harmless,
    };
    let text = match field("error") {
        Some(error) => format!("{message}: {error}"),
        None => message,
    };
    Some(Entry { severity, text })
}

fn parse_capnslog(line: &str) -> Option<Entry> {
    let parts = CAPNSLOG.captures(line)?;
    let severity = match &parts[1] {
        "C" => Severity::Fatal,
        "E" => Severity::Error,
        _ => Severity::Harmless,
    };
    Some(Entry { severity, text: parts[2].to_owned() })
}

fn parse_plain(line: &str) -> Entry {
    // Usage texts and stack traces are indented.
    let is_indented = line.starts_with([' ', '\t']);
    let severity = if GO_PANIC.is_match(line) {
        Severity::Fatal
    } else if !is_indented && PLAIN_ERROR.is_match(line) {
        Severity::Error
    } else {
        Severity::Harmless
    };
    Entry { severity, text: line.to_owned() }
}
