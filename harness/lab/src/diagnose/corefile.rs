//! The stored Corefile, against the one that a CoreDNS runs.

use jiff::Timestamp;
use md5::Digest;
use quorate_judge::corefile::{Line, statements};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Block<'a> {
    keys: Vec<&'a str>,
    tokens: BTreeMap<&'a str, Vec<Token<'a>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Token<'a> {
    /// Empty unless it was imported.
    file: &'a str,
    line: usize,
    text: &'a str,
}

/// The hashes that the `reload` plugin would log, in older releases and in newer: those of the parsed file as JSON.
/// They are wrong for a file with quotes, imports or variables, so they can show only that two files are the same.
fn hashes(corefile: &str) -> [String; 2] {
    let (mut blocks, mut plugin) = (Vec::<Block>::new(), "");
    for Line { number: line, words, depth, .. } in statements(corefile) {
        match (depth, blocks.last_mut()) {
            (0, _) | (_, None) => {
                let keys = words.iter().filter(|word| **word != "{").map(|key| key.trim_end_matches(','));
                blocks.push(Block { keys: keys.collect(), ..Block::default() });
            }
            (1, _) if words == ["}"] => {}
            (_, Some(block)) => {
                plugin = if depth == 1 { words[0] } else { plugin };
                block.tokens.entry(plugin).or_default().extend(words.iter().map(|text| Token { file: "", line, text }));
            }
        }
    }
    let json = serde_json::to_string(&blocks).expect("it has only text and numbers");
    [
        hex::encode(md5::Md5::digest(&json)),
        hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA512, json.as_bytes())),
    ]
}

/// Why a CoreDNS that `started` then, and whose log ends so, does not run the Corefile that was `changed` then. An error
/// if that cannot be told.
pub(super) fn staleness(
    (corefile, changed, is_alone): (&str, Option<Timestamp>, bool),
    started: Timestamp,
    (log, is_whole): (&[(Timestamp, String)], bool),
) -> Result<Option<String>, &'static str> {
    let last = |words: &[&str]| log.iter().rfind(|(_, line)| words.iter().any(|word| line.contains(word)));
    if last(&["Running configuration"])
        .is_some_and(|(_, line)| hashes(corefile).iter().any(|hash| line.ends_with(hash)))
    {
        return Ok(None);
    }
    let loaded = last(&["Running configuration", "Reloading complete"]).map(|(at, _)| *at);
    let changed = changed.ok_or("its ConfigMap does not say when it changed")?;
    if last(&["reload failed", "parse failed"]).is_some_and(|(at, _)| Some(*at) > loaded && *at >= changed) {
        return Ok(Some("it refused the stored one".to_owned()));
    }
    if loaded.unwrap_or(started) >= changed {
        return Ok(None);
    }
    if !is_alone {
        return Err("the last change to its ConfigMap may have been to another key");
    }
    if !is_whole && log.first().is_none_or(|(at, _)| *at > changed) {
        return Err("its log does not reach back to the last change");
    }
    Ok(Some(format!("it has loaded none since {:.0}, and the stored one is of {changed}", loaded.unwrap_or(started))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_one_that_coredns_logs() {
        let [md5, _] = hashes(crate::host::embedded::text("corefiles/kind.Corefile"));
        assert_eq!(md5, "ae28c285d1d3d3d52950b25af8c3b3bf");
    }

    #[test]
    fn a_corefile_is_stale_only_if_it_changed_after_the_last_load_and_its_hash_differs() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let stale = |changed, lines: &[(i64, &str)], whole| {
            let log: Vec<_> = lines.iter().map(|(second, line)| (at(*second), line.to_string())).collect();
            staleness((". {\n errors\n}", Some(at(changed)), true), at(10), (&log, whole)).map(|why| why.is_some())
        };
        let same = format!("Running configuration MD5 = {}", hashes(". {\n errors # new\n}")[0]);
        assert_eq!(stale(5, &[], true), Ok(false));
        assert_eq!(stale(20, &[], true), Ok(true));
        assert_eq!(stale(20, &[(10, &same)], true), Ok(false));
        assert_eq!(stale(20, &[(10, "Running configuration MD5 = 0")], true), Ok(true));
        assert_eq!(stale(20, &[(21, "Reloading complete")], true), Ok(false));
        assert_eq!(stale(20, &[(20, "Reloading complete"), (21, "reload failed")], true), Ok(true));
        assert!(stale(20, &[(30, "a query")], false).is_err());
    }
}
