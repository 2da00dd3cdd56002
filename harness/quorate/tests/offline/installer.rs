//! The GitHub action's installer, against a release that is served on loopback, and the metadata for `cargo binstall`.

use crate::http_server::{Response, serve};
use crate::test_dir::{Finished, TestDir, finish, repository_path};
use regex::Regex;
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Serves the files in `folder`, and returns its URL.
fn serve_folder(folder: PathBuf) -> String {
    serve(move |request| match std::fs::read(folder.join(request.path.trim_start_matches('/'))) {
        Ok(body) => Response { status: 200, body },
        Err(_) => Response { status: 404, body: Vec::new() },
    })
}

fn run_script(dir: &TestDir, name: &str, arguments: &[&str]) -> Finished {
    let mut command = Command::new(repository_path(name));
    command.args(arguments).current_dir(dir.path("")).env("no_proxy", "*");
    command.env("PATH", format!("{}:{}", dir.path("tools").display(), std::env::var("PATH").unwrap()));
    finish(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

fn read(file: &str) -> String {
    std::fs::read_to_string(repository_path(file)).unwrap()
}

/// Returns the platforms that the release workflow builds a program for, such as `x86_64-linux`.
fn released_platforms() -> BTreeSet<String> {
    let text = read(".github/workflows/release.yml");
    let workflow = quorate_spec::parse_yaml("release.yml", &text).unwrap().remove(0);
    let architectures = workflow["jobs"]["linux"]["strategy"]["matrix"]["architecture"].as_array().unwrap();
    let linux = architectures.iter().map(|name| format!("{}-linux", name.as_str().unwrap()));
    let package_command = Regex::new(r"\.ci/package \S+ dist (\S+)").unwrap();
    linux.chain(package_command.captures_iter(&text).map(|found| found[1].to_owned())).collect()
}

/// Packages a script that prints `quorate PLATFORM`, for each platform of a release.
fn make_release(dir: &TestDir, folder: &str) {
    for platform in released_platforms() {
        dir.write("built/quorate", format!("#!/bin/sh\necho quorate {platform}\n"));
        std::fs::set_permissions(dir.path("built/quorate"), std::fs::Permissions::from_mode(0o755)).unwrap();
        run_script(dir, ".ci/package", &["built/quorate", folder, &platform]).assert_exit(0, &[]);
    }
}

/// Makes `uname` print `architecture` in the scripts.
fn pretend_architecture(dir: &TestDir, architecture: &str) {
    dir.write("tools/uname", format!("#!/bin/sh\necho {architecture}\n"));
    std::fs::set_permissions(dir.path("tools/uname"), std::fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_release_for_the_runners_architecture_is_installed() {
    let dir = TestDir::without_docker();
    make_release(&dir, "releases/v1");
    let url = serve_folder(dir.path("releases"));
    for architecture in ["x86_64", "aarch64"] {
        pretend_architecture(&dir, architecture);
        run_script(&dir, ".github/actions/qualify/install.sh", &[&url, architecture, "v1"])
            .assert_exit(0, &[&format!("quorate {architecture}-linux")]);
    }
}

#[test]
fn a_release_is_installed_unless_it_is_missing_or_damaged() {
    let dir = TestDir::without_docker();
    make_release(&dir, "releases/v1");
    let url = serve_folder(dir.path("releases"));
    let install = |tag: &str, to: &str| run_script(&dir, ".github/actions/qualify/install.sh", &[&url, to, tag]);

    pretend_architecture(&dir, "x86_64");
    let version = "quorate x86_64-linux";
    install("v1", "my bin").assert_exit(0, &[version]);
    assert_eq!(dir.read("my bin/quorate"), format!("#!/bin/sh\necho {version}\n"));
    make_release(&dir, concat!("releases/v", env!("CARGO_PKG_VERSION")));
    install("", "default").assert_exit(0, &[version]);
    install("v2", "other").assert_exit(1, &["is there such a release"]);
    dir.write("releases/v1/quorate-x86_64-linux.tar.gz", "damaged");
    install("v1", "other").assert_exit(1, &["but the release says"]);
    assert!(!dir.path("other").exists());
}

#[test]
fn cargo_binstall_finds_the_program_for_each_platform_of_a_release() {
    let dir = TestDir::without_docker();
    make_release(&dir, "releases/download/v1");
    let manifest = read("harness/quorate/Cargo.toml");
    assert!(manifest.contains("pkg-fmt = \"tgz\"\nbin-dir = \"{ bin }\"\n"));

    let url_of_target = Regex::new(r#"(?m)^(\w+)-(\S+)\.pkg-url = "\{ repo \}/(.*)"$"#).unwrap();
    let mut platforms = BTreeSet::new();
    for found in url_of_target.captures_iter(&manifest) {
        let system = if &found[2] == "apple-darwin" { "macos" } else { "linux" };
        let platform = format!("{}-{system}", &found[1]);
        let archive = dir.path(&found[3].replace("{ version }", "1"));
        let program = Command::new("tar").arg("-xzOf").arg(&archive).arg("quorate").output().unwrap();
        assert!(String::from_utf8_lossy(&program.stdout).contains(&platform), "{}", archive.display());
        platforms.insert(platform);
    }
    assert_eq!(platforms, released_platforms());
}

#[test]
fn the_action_names_other_actions_by_commit() {
    let action = read(".github/actions/qualify/action.yml");
    let used: Vec<&str> = action.lines().filter_map(|line| line.split_once("uses: ")?.1.split(' ').next()).collect();
    assert!(!used.is_empty());
    assert!(used.iter().all(|name| name.split_once('@').is_some_and(|(_, commit)| commit.len() == 40)), "{used:?}");
}
