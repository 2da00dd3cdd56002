//! Randomly damaged copies of every kind of file that Quorate parses. None may cause a panic, or be refused without a reason.

use crate::test_dir::{read_tree, repository_path};
use quorate_judge::history::{Event, History, Record};
use quorate_spec::{Bundle, Loader, Names, Source};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use regex::Regex;
use std::sync::LazyLock;

/// Tokens that are likely to upset a parser, separated by `|`.
const ODD_TOKENS: &str = "0|-1|1|9223372036854775807|18446744073709551615|1e400|0.0000000001s|99999999h|4GiB|null|~|[]|{}|[[a]]|\
                   {a: b}|\"\"|é€|$(x)|$(members)|$$(|*a|&a|<<|!!x|etcd-99|.|..|/|{|}|#|\n|\n---\n|\t|\r|\0";
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w./$()-]+").unwrap());
static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+").unwrap());

/// Calls `attempt` with each of 400 seeds, or with as many as `QUORATE_FUZZ_ROUNDS` says. A panic names its seed.
fn for_each_seed(mut attempt: impl FnMut(&mut ChaCha8Rng)) {
    let rounds = std::env::var("QUORATE_FUZZ_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let attempt = std::panic::AssertUnwindSafe(|| attempt(&mut ChaCha8Rng::seed_from_u64(seed)));
        assert!(std::panic::catch_unwind(attempt).is_ok(), "seed {seed}");
    }
}

/// Returns `text` with one to three random changes. A change replaces a match of `token` with an odd token or with
/// a token from `donor`, inserts a line from `donor`, or removes a line.
fn damage(text: &str, donor: &str, token: &Regex, random: &mut ChaCha8Rng) -> String {
    let odd_tokens: Vec<&str> = ODD_TOKENS.split('|').collect();
    let donor_tokens: Vec<&str> = token.find_iter(donor).map(|found| found.as_str()).collect();
    let donor_lines: Vec<&str> = donor.lines().collect();
    let mut text = text.to_owned();
    for _ in 0..random.random_range(1..4) {
        let token_ranges: Vec<_> = token.find_iter(&text).map(|found| found.range()).collect();
        let Some(range) = token_ranges.choose(random).cloned() else { break };
        let mut lines: Vec<&str> = text.lines().collect();
        let line_index = random.random_range(0..lines.len());
        match random.random_range(0..5) {
            0 | 1 => text.replace_range(range, odd_tokens.choose(random).unwrap()),
            2 => text.replace_range(range, donor_tokens.choose(random).unwrap_or(&"")),
            3 => {
                lines.insert(line_index, donor_lines.choose(random).unwrap());
                text = lines.join("\n");
            }
            _ => {
                lines.remove(line_index);
                text = lines.join("\n");
            }
        }
    }
    text + "\n"
}

/// Returns the text of every file under `folder`, by its relative path.
fn read_files(folder: &str) -> Bundle {
    let mut bundle = Bundle::new();
    for (name, text) in read_tree(&repository_path(folder)) {
        bundle.insert(name, text.leak());
    }
    bundle
}

#[test]
fn damaged_yaml_files_load_or_are_refused_with_a_reason() {
    let bundle = read_files("harness/quorate/embedded");
    let names = Names {
        checks: quorate_judge::CHECKS.to_vec(),
        causes: quorate_judge::cause_names(),
        measures: quorate_judge::MEASURES.to_vec(),
        deferred: quorate_lab::deferred_values(),
        kubernetes: vec!["1.34.3"],
    };
    let paths: Vec<&String> =
        bundle.keys().filter(|path| path.ends_with(".yaml") && !path.contains("/chart/")).collect();
    let mut loaded = 0;
    let mut refused = 0;
    for_each_seed(|random| {
        let path = *paths.choose(random).unwrap();
        let donor = *paths.choose(random).unwrap();
        let mut loader = Loader { bundle: bundle.clone(), names: names.clone(), ..Loader::default() };
        loader.bundle.insert(path.clone(), damage(bundle[path], bundle[donor], &WORD, random).leak());
        // A manifest in `NAME/` is only read when the target `NAME.yaml` is loaded.
        let target =
            path.rsplit_once('/').map(|(folder, _)| format!("{folder}.yaml")).filter(|file| bundle.contains_key(file));
        match loader.load(&Source::Bundled(target.unwrap_or(path.clone()))) {
            Ok(_) => loaded += 1,
            Err(problems) => {
                assert!(!problems.is_empty());
                refused += 1;
            }
        }
    });
    assert!(loaded > 20 && refused > 20, "{loaded} loaded, {refused} refused");
}

#[test]
fn damaged_histories_are_judged_without_a_panic_and_pass_only_if_complete() {
    let histories = Vec::from_iter(read_files("fixtures/histories").into_values());
    let corefiles = Vec::from_iter(read_files("fixtures/corefiles").into_values());
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut judged = 0;
    for_each_seed(|random| {
        let history = histories.choose(random).unwrap();
        let donor = histories.choose(random).unwrap();
        std::fs::write(&file, damage(history, donor, &NUMBER, random)).unwrap();
        let Ok(mut history) = History::read(file.path()) else { return };
        let text = damage(corefiles.choose(random).unwrap(), corefiles.choose(random).unwrap(), &WORD, random);
        history.records.insert(0, Record { at: 0, event: Event::Corefile { text, loaded: true } });
        let judgement = quorate_judge::judge(&history);
        assert!(history.is_complete() || judgement.verdict != quorate_judge::Verdict::Pass);
        judged += 1;
    });
    assert!(judged > 20);
}
