//! The order of imports, between crates and between the top-level folders of each crate. It rules out import cycles.

mod paths;

use crate::test_dir::{read_tree, repository_path};
use std::collections::{BTreeMap, BTreeSet};

struct Crate {
    /// Its folder in `harness/`.
    name: &'static str,
    /// The crates of this repository that it may depend on.
    dependencies: &'static [&'static str],
    /// Its top-level folders and files. Each may import only from those before it.
    /// Names that share an entry, as in `a | b`, may not import each other.
    order: &'static [&'static str],
}

const CRATES: [Crate; 5] = [
    Crate {
        name: "spec",
        dependencies: &[],
        order: &["problem", "value", "yaml", "secrets", "model", "validate", "ineffective", "load"],
    },
    Crate {
        name: "judge",
        dependencies: &[],
        order: &[
            "history",
            "corefile",
            "judgement",
            "index",
            "store",
            "measures",
            "causes",
            "crashes",
            "checks",
            "verdict",
        ],
    },
    Crate {
        name: "report",
        dependencies: &["judge"],
        order: &[
            "record",
            "escape",
            "text",
            "files",
            "analysis",
            "qualification",
            "terminal",
            "junit",
            "markdown",
            "html",
            "store",
            "merge",
            "diagnosis",
        ],
    },
    Crate {
        name: "lab",
        dependencies: &["spec", "judge"],
        order: &[
            "host",
            "record",
            "net",
            "etcd",
            "backend",
            "faults",
            "docker",
            "images",
            "kubernetes",
            "agents",
            "diagnose",
            "containers | kind | existing",
            "lab",
        ],
    },
    Crate {
        name: "quorate",
        dependencies: &["spec", "judge", "report", "lab", "operator"],
        order: &[
            "output",
            "process",
            "scenarios",
            "known_bugs",
            "workload",
            "runner",
            "session",
            "qualify",
            "explore",
            "shrink",
            "cli",
            "suite",
        ],
    },
];

/// Returns a sentence for each import that breaks `order`, and for each difference between `order` and the folders.
/// `sources` holds the text of each file, by its path in `src/`.
fn import_violations(order: &[&str], sources: &BTreeMap<String, String>) -> Vec<String> {
    let position = |folder: &str| order.iter().position(|entry| entry.split(" | ").any(|name| name == folder));
    let mut violations = BTreeSet::new();
    let mut missing_folders: BTreeSet<&str> = order.iter().flat_map(|entry| entry.split(" | ")).collect();
    for (file, source) in sources {
        let Some(stem) = file.strip_suffix(".rs").filter(|stem| !["lib", "main"].contains(stem)) else { continue };
        let module: Vec<&str> = stem.trim_end_matches("/mod").split('/').collect();
        let folder = module[0];
        missing_folders.remove(folder);
        let Some(own_position) = position(folder) else {
            violations.insert(format!("`{folder}` is not listed in the order"));
            continue;
        };
        for imported in paths::top_level_names(&module, source).iter().filter(|name| *name != folder) {
            match position(imported) {
                Some(imported_position) if imported_position < own_position => {}
                Some(_) => {
                    _ = violations.insert(format!("{file} imports `{imported}`, which is not before `{folder}`"))
                }
                None => _ = violations.insert(format!("{file} imports `{imported}` from the crate root")),
            }
        }
    }
    violations.extend(missing_folders.iter().map(|folder| format!("`{folder}` is listed, but does not exist")));
    violations.into_iter().collect()
}

/// Returns the crates of this repository that a `Cargo.toml` depends on and that are not in `allowed`.
fn forbidden_dependencies(allowed: &[&str], manifest: &str) -> Vec<String> {
    let dependency = regex::Regex::new(r"(?m)^(?:\[.*dependencies\.)?quorate-(\w+)").unwrap();
    let names = dependency.captures_iter(manifest).map(|found| found[1].to_owned());
    names.filter(|name| !allowed.contains(&name.as_str())).collect()
}

#[test]
fn each_folder_imports_only_from_the_folders_before_it() {
    let mut violations = Vec::new();
    for Crate { name, order, .. } in CRATES {
        let sources = read_tree(&repository_path(&format!("harness/{name}/src")));
        violations.extend(import_violations(order, &sources).iter().map(|violation| format!("{name}: {violation}")));
    }
    assert!(violations.is_empty(), "the order is in {}\n{}", file!(), violations.join("\n"));
}

#[test]
fn each_crate_depends_only_on_the_crates_listed_for_it() {
    let entries = repository_path("harness").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for folder in entries.filter(|path| path.is_dir()) {
        let listed = CRATES.iter().find(|listed| folder.ends_with(listed.name));
        let listed = listed.unwrap_or_else(|| panic!("{} is not listed in {}", folder.display(), file!()));
        let manifest = std::fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        let forbidden = forbidden_dependencies(listed.dependencies, &manifest);
        assert!(forbidden.is_empty(), "{} must not depend on {forbidden:?}", listed.name);
    }
}

#[test]
fn a_forbidden_dependency_is_found() {
    let manifest = "[dependencies]\nquorate-judge.workspace = true\nquorate-lab.workspace = true\n\
                    [dev-dependencies.quorate-spec]\nworkspace = true";
    assert_eq!(forbidden_dependencies(&["judge"], manifest), ["lab", "spec"]);
}

/// Returns the violations of a small crate in which `file` has the text `source`.
fn violations_with(file: &str, source: &str) -> Vec<String> {
    let empty_files = ["first.rs", "left/mod.rs", "right/mod.rs", "last/mod.rs"];
    let mut sources = BTreeMap::from(empty_files.map(|file| (file.to_owned(), String::new())));
    sources.insert(file.to_owned(), source.to_owned());
    import_violations(&["first", "left | right", "last"], &sources)
}

#[test]
fn an_import_from_a_later_folder_is_found_however_it_is_written() {
    for source in [
        "use crate::last::Item;",
        "use crate::{first::{A, B}, last};",
        "use crate::{\n    first::A as B,\n    {last::*},\n};",
        "fn f() { crate::last::g::<u8>() }",
        "macro_rules! m { () => { $crate::last::f() } }",
        "use super::super::last::Item;",
        "use super::{Item, super::last};",
        "mod tests { fn f() {} use super::super::super::last; }",
        "mod tests { const C: char = '{'; } use super::super::last;",
        "fn f<'a>(_: &'a crate::last::Item<'a>) {}",
        "const URL: &str = \"http://a\"; use crate::last;",
        "#[serde(default = \"crate::last::f\")] struct S;",
    ] {
        let expected = "left/a.rs imports `last`, which is not before `left`";
        assert_eq!(violations_with("left/a.rs", source), [expected], "{source}");
    }
}

#[test]
fn each_other_kind_of_violation_is_found() {
    for (file, source, expected) in [
        ("left/mod.rs", "use super::right;", "left/mod.rs imports `right`, which is not before `left`"),
        ("right/a.rs", "use crate::left;", "right/a.rs imports `left`, which is not before `right`"),
        ("last/a.rs", "use crate::Item;", "last/a.rs imports `Item` from the crate root"),
        ("last/a.rs", "use crate::{first, Item};", "last/a.rs imports `Item` from the crate root"),
        ("first.rs", "use super::*;", "first.rs imports `*` from the crate root"),
        ("first.rs", "use crate as root;", "first.rs imports `self` from the crate root"),
        ("other/mod.rs", "", "`other` is not listed in the order"),
    ] {
        assert_eq!(violations_with(file, source), [expected], "{source}");
    }
    assert_eq!(import_violations(&["gone"], &BTreeMap::new()), ["`gone` is listed, but does not exist"]);
}

#[test]
fn allowed_imports_comments_and_strings_are_not_violations() {
    let source = r##"
        //! See [`crate::last`].
        use crate::{first::{self, last}, left::b};
        use super::last;
        /* crate::last */
        pub(crate) const A: &str = "use crate::last; \" crate::last";
        pub(super) const B: &str = r#"a " crate::last"#;
        mod tests { use super::super::last; }
    "##;
    assert_eq!(violations_with("left/a.rs", source), [""; 0]);
}
