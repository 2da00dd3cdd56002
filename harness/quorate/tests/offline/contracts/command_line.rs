//! Every command's flags, value names, defaults and environment variables. The help's prose is left out.

use super::assert_matches_snapshot;
use crate::test_dir::TestDir;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// The start of an entry in the help, such as `-j, --jobs <N>` or `[FILE]...`. Two spaces separate it from its prose.
static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^ {2,6}([-<\[]\S*(?: \S+)*)").unwrap());
/// What clap appends to an entry's prose. The current value of an environment variable is not captured.
static DETAIL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[(env: \w+|(?:default|possible values|aliases): [^\]]*)").unwrap());

fn subcommands(help: &str) -> Vec<&str> {
    let section = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    section.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect()
}

/// Returns each argument with its details, such as `-j, --jobs <N> [default: 1]`.
fn arguments(help: &str) -> Vec<String> {
    let mut arguments: Vec<String> = Vec::new();
    for line in help.lines() {
        arguments.extend(ARGUMENT.captures(line).map(|found| found[1].to_owned()));
        for detail in DETAIL.captures_iter(line) {
            *arguments.last_mut().unwrap() += &format!(" [{}]", &detail[1]);
        }
    }
    arguments
}

/// Adds the usage and the arguments of `command`, such as `quorate lab`, and of its subcommands.
fn describe(dir: &TestDir, command: &str, lines: &mut BTreeSet<String>) {
    let words = command.strip_prefix("quorate").unwrap();
    let help = dir.run(&format!("{words} -h")).assert_exit(0, &[]).stdout;
    let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
    lines.insert(format!("{command}: {usage}\n"));
    lines.extend(arguments(&help).iter().map(|argument| format!("{command}: {argument}\n")));
    for subcommand in subcommands(&help) {
        describe(dir, &format!("{command} {subcommand}"), lines);
    }
}

#[test]
fn commands_flags_and_defaults_are_unchanged() {
    let mut lines = BTreeSet::new();
    describe(&TestDir::without_docker(), "quorate", &mut lines);
    assert_matches_snapshot("command-line.txt", &String::from_iter(lines));
}
