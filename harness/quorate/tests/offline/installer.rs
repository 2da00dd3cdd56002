//! The GitHub action's installer, against a release that is served on loopback.

use crate::http_server::{Response, serve};
use crate::test_dir::{Finished, TestDir, finish, repository_path};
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
    finish(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

#[test]
fn a_release_is_installed_unless_it_is_missing_or_damaged() {
    let dir = TestDir::without_docker();
    dir.write("built/quorate", "#!/bin/sh\necho quorate 9.9.9\n");
    std::fs::set_permissions(dir.path("built/quorate"), std::fs::Permissions::from_mode(0o755)).unwrap();
    run_script(&dir, ".ci/package", &["built/quorate", "releases/v1"]).assert_exit(0, &[]);
    let url = serve_folder(dir.path("releases"));
    let install = |tag: &str, to: &str| run_script(&dir, ".github/actions/qualify/install.sh", &[&url, to, tag]);

    install("v1", "my bin").assert_exit(0, &["quorate 9.9.9"]);
    assert_eq!(dir.read("my bin/quorate"), dir.read("built/quorate"));
    let own_release = concat!("releases/v", env!("CARGO_PKG_VERSION"));
    run_script(&dir, ".ci/package", &["built/quorate", own_release]).assert_exit(0, &[]);
    install("", "default").assert_exit(0, &["quorate 9.9.9"]);
    install("v2", "other").assert_exit(1, &["is there such a release"]);
    dir.write(&format!("releases/v1/quorate-{}-linux.tar.gz", std::env::consts::ARCH), "damaged");
    install("v1", "other").assert_exit(1, &["but the release says"]);
    assert!(!dir.path("other").exists());
}

#[test]
fn the_action_names_other_actions_by_commit() {
    let action = std::fs::read_to_string(repository_path(".github/actions/qualify/action.yml")).unwrap();
    let used: Vec<&str> = action.lines().filter_map(|line| line.split_once("uses: ")?.1.split(' ').next()).collect();
    assert!(!used.is_empty());
    assert!(used.iter().all(|name| name.split_once('@').is_some_and(|(_, commit)| commit.len() == 40)), "{used:?}");
}
