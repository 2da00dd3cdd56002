//! Seeded damage to every kind of file that Quorate parses. None may cause a panic, or a refusal with no reason.

use quorate_judge::history::{Event, History, Record};
use quorate_spec::{Bundle, Loader, Names, Source};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;

const ODD: &str = "0|-1|1|9223372036854775807|18446744073709551615|1e400|0.0000000001s|99999999h|4GiB|null|~|[]|{}|[[a]]|\
                   {a: b}|\"\"|é€|$(x)|$(members)|$$(|*a|&a|<<|!!x|etcd-99|.|..|/|{|}|#|\n|\n---\n|\t|\r|\0";
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w./$()-]+").unwrap());
static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+").unwrap());

/// `QUORATE_FUZZ_ROUNDS` makes a longer campaign.
fn each_seed(attempt: impl Fn(&mut ChaCha8Rng)) {
    for seed in 0..std::env::var("QUORATE_FUZZ_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap()) {
        let attempt = std::panic::AssertUnwindSafe(|| attempt(&mut ChaCha8Rng::seed_from_u64(seed)));
        assert!(std::panic::catch_unwind(attempt).is_ok(), "seed {seed}");
    }
}

/// Replaces a few of the `parts` of `text` with odd words or with those of `donor`, and moves, repeats or drops lines.
fn damage(text: &str, donor: &str, parts: &Regex, random: &mut ChaCha8Rng) -> String {
    let mut text = text.to_owned();
    let odd: Vec<&str> = ODD.split('|').collect();
    for _ in 0..random.random_range(1..4) {
        let places: Vec<_> = parts.find_iter(&text).map(|found| found.range()).collect();
        let (mut lines, others): (Vec<&str>, Vec<&str>) = (text.lines().collect(), donor.lines().collect());
        let (Some(place), at) = (places.choose(random).cloned(), random.random_range(0..lines.len().max(1))) else {
            break;
        };
        let words: Vec<&str> = parts.find_iter(donor).map(|found| found.as_str()).collect();
        match random.random_range(0..5) {
            0 | 1 => text.replace_range(place, odd.choose(random).unwrap()),
            2 => text.replace_range(place, words.choose(random).unwrap_or(&"")),
            3 => text = [&lines[..at], &[*others.choose(random).unwrap()], &lines[at..]].concat().join("\n"),
            _ => {
                lines.remove(at);
                text = lines.join("\n");
            }
        }
    }
    text + "\n"
}

fn read_all(folder: &Path, name: &str, all: &mut Bundle) {
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = format!("{name}{}", entry.file_name().display());
        match entry.path() {
            path if path.is_dir() => read_all(&path, &format!("{name}/"), all),
            path => drop(all.insert(name, std::fs::read_to_string(path).unwrap().leak())),
        }
    }
}

fn files(folder: &str) -> Bundle {
    let mut all = Bundle::new();
    read_all(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), "", &mut all);
    all
}

#[test]
fn scenarios_targets_kind_configs_and_manifests() {
    let bundle = files("embedded");
    let names = Names {
        checks: quorate_judge::CHECKS.to_vec(),
        causes: quorate_judge::cause_names(),
        measures: quorate_judge::MEASURES.to_vec(),
        deferred: quorate_lab::deferred_values(),
        kubernetes: vec!["1.34.3"],
    };
    let paths: Vec<&String> =
        bundle.keys().filter(|path| path.ends_with(".yaml") && !path.contains("/chart/")).collect();
    let refused = std::cell::Cell::new([0, 0]);
    each_seed(|random| {
        let [path, donor] = [(); 2].map(|()| *paths.choose(random).unwrap());
        let mut loader = Loader { bundle: bundle.clone(), names: names.clone(), ..Loader::default() };
        loader.bundle.insert(path.clone(), damage(bundle[path], bundle[donor], &WORD, random).leak());
        // A target's manifest is read with the target, which is named after its folder.
        let target =
            path.rsplit_once('/').map(|(folder, _)| format!("{folder}.yaml")).filter(|one| bundle.contains_key(one));
        let outcome = loader.load(&Source::Bundled(target.unwrap_or(path.clone())));
        assert!(outcome.as_ref().err().is_none_or(|problems| !problems.is_empty()));
        refused.update(|[no, yes]| if outcome.is_ok() { [no + 1, yes] } else { [no, yes + 1] });
    });
    assert!(refused.get().iter().all(|count| *count > 20), "{refused:?}");
}

#[test]
fn histories_and_their_corefiles() {
    let (histories, corefiles) = (files("../../fixtures/histories"), files("../../fixtures/corefiles"));
    let [histories, corefiles] = [histories, corefiles].map(|all| all.into_values().collect::<Vec<_>>());
    let (file, judged) = (tempfile::NamedTempFile::new().unwrap(), std::cell::Cell::new(0));
    each_seed(|random| {
        let [history, donor] = [(); 2].map(|()| *histories.choose(random).unwrap());
        std::fs::write(&file, damage(history, donor, &NUMBER, random)).unwrap();
        let Ok(mut history) = History::read(file.path()) else { return };
        let text = damage(corefiles.choose(random).unwrap(), corefiles.choose(random).unwrap(), &WORD, random);
        history.records.insert(0, Record { at: 0, event: Event::Corefile { text, loaded: true } });
        let judgement = quorate_judge::judge(&history);
        assert!(history.is_complete() || judgement.verdict != quorate_judge::Verdict::Pass);
        judged.update(|count| count + 1);
    });
    assert!(judged.get() > 20);
}
