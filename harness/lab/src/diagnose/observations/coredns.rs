//! The stored Corefile, and what the CoreDNS pods logged about loading it.

use super::redaction;
use jiff::Timestamp;
use md5::Digest;
use quorate_judge::corefile::{Line, statements};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The `reload` plugin logs this, followed by the hash of the Corefile.
const RUNNING_CONFIGURATION: &str = "Running configuration";
/// A log line with one of these phrases may explain why CoreDNS cannot use its Corefile.
const COREFILE_ERRORS: [&str; 3] = ["Corefile", "plugin/loop", "unknown property"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CoreDns {
    /// The Corefile in the ConfigMap.
    #[serde(serialize_with = "redaction::corefile")]
    pub corefile: Option<String>,
    /// When the ConfigMap's data last changed.
    pub changed_at: Option<Timestamp>,
    pub config_map_has_other_keys: bool,
    /// The pods whose logs were read.
    pub pods: Vec<CoreDnsPod>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CoreDnsPod {
    pub name: String,
    /// `None` if the container is not running.
    pub running_since: Option<Timestamp>,
    pub log: CoreDnsLog,
}

/// A summary of the end of a CoreDNS log. The log itself is not kept, because it may list every DNS query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CoreDnsLog {
    /// Whether the last Corefile hash in the log is the hash of the stored Corefile.
    pub has_hash_of_stored_corefile: bool,
    pub last_load: Option<Timestamp>,
    pub last_failed_load: Option<Timestamp>,
    /// The time of the oldest line that was read, if the log may have older lines.
    pub truncated_before: Option<Timestamp>,
    /// The lines that may explain a problem with the Corefile, the latest first.
    #[serde(serialize_with = "redaction::each_text")]
    pub errors: Vec<String>,
}

/// A line of a container's log.
#[derive(Clone)]
pub(crate) struct LogLine {
    pub time: Timestamp,
    pub text: String,
}

impl LogLine {
    fn contains_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.text.contains(phrase))
    }
}

impl CoreDnsLog {
    pub fn summarize(lines: &[LogLine], is_truncated: bool, stored_corefile: &str) -> Self {
        let last_with = |phrases: &[&str]| lines.iter().rfind(|line| line.contains_any(phrases));
        let stored_hashes = hashes(stored_corefile);
        let has_stored_hash = |line: &LogLine| stored_hashes.iter().any(|hash| line.text.ends_with(hash));
        let errors = lines.iter().rev().filter(|line| line.contains_any(&COREFILE_ERRORS));
        Self {
            has_hash_of_stored_corefile: last_with(&[RUNNING_CONFIGURATION]).is_some_and(has_stored_hash),
            last_load: last_with(&[RUNNING_CONFIGURATION, "Reloading complete"]).map(|line| line.time),
            last_failed_load: last_with(&["reload failed", "parse failed"]).map(|line| line.time),
            truncated_before: lines.first().filter(|_| is_truncated).map(|line| line.time),
            errors: errors.map(|line| line.text.clone()).collect(),
        }
    }
}

/// A server block, in the form in which CoreDNS serializes it for hashing.
#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct ServerBlock<'a> {
    keys: Vec<&'a str>,
    /// By the name of the plugin.
    tokens: BTreeMap<&'a str, Vec<Token<'a>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Token<'a> {
    /// Empty unless the token comes from an imported file.
    file: &'a str,
    line: usize,
    text: &'a str,
}

/// Returns the hashes that the `reload` plugin would log: MD5 in older releases, and SHA-512 in newer releases.
///
/// CoreDNS hashes the parsed Corefile as JSON. This function does not handle quotes, imports or variables, so equal
/// hashes prove that two Corefiles are the same, but different hashes prove nothing.
fn hashes(corefile: &str) -> [String; 2] {
    let mut blocks: Vec<ServerBlock> = Vec::new();
    let mut plugin = "";
    for Line { number, words, depth, .. } in statements(corefile) {
        match blocks.last_mut() {
            Some(block) if depth > 0 => {
                if depth == 1 && words == ["}"] {
                    continue;
                }
                if depth == 1 {
                    plugin = words[0];
                }
                let tokens = words.iter().map(|text| Token { file: "", line: number, text });
                block.tokens.entry(plugin).or_default().extend(tokens);
            }
            _ => {
                let keys = words.iter().filter(|word| **word != "{").map(|key| key.trim_end_matches(','));
                blocks.push(ServerBlock { keys: keys.collect(), ..ServerBlock::default() });
            }
        }
    }
    let json = serde_json::to_string(&blocks).expect("server blocks hold only text and numbers");
    let md5 = md5::Md5::digest(&json);
    let sha512 = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA512, json.as_bytes());
    [hex::encode(md5), hex::encode(sha512)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_equals_the_hash_that_coredns_logs() {
        let [md5, _] = hashes(crate::host::embedded::text("corefiles/kind.Corefile"));
        assert_eq!(md5, "ae28c285d1d3d3d52950b25af8c3b3bf");
    }

    #[test]
    fn a_logged_hash_matches_a_stored_corefile_that_differs_only_in_a_comment() {
        let [md5, _] = hashes(". {\n errors # old\n}");
        let log = [LogLine { time: Timestamp::UNIX_EPOCH, text: format!("Running configuration MD5 = {md5}") }];
        assert!(CoreDnsLog::summarize(&log, false, ". {\n errors\n}").has_hash_of_stored_corefile);
        assert!(!CoreDnsLog::summarize(&log, false, ". {\n cache\n}").has_hash_of_stored_corefile);
    }
}
