//! The action's installer, against a release that is served on loopback.

use crate::test_dir::{Finished, TestDir, finish};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Serves a folder, and returns its URL.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let file = std::fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..]));
            let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    url
}

fn script(dir: &TestDir, name: &str, arguments: [&str; 2]) -> Finished {
    let mut command = Command::new(format!("{}/../../{name}", env!("CARGO_MANIFEST_DIR")));
    command.args(arguments).current_dir(dir.path("")).env("no_proxy", "*");
    finish(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

#[test]
fn a_release_is_installed_unless_it_is_missing_or_damaged() {
    let dir = TestDir::without_docker();
    dir.write("built/quorate", "#!/bin/sh\necho quorate 9.9.9\n");
    std::fs::set_permissions(dir.path("built/quorate"), std::fs::Permissions::from_mode(0o755)).unwrap();
    script(&dir, ".ci/package", ["built/quorate", "releases/v1"]).assert_exit(0, &[]);
    let url = serve(dir.path("releases"));
    let install =
        |tag: &str, to: &str| script(&dir, ".github/actions/qualify/install.sh", [&format!("{url}/{tag}"), to]);

    install("v1", "my bin").assert_exit(0, &["quorate 9.9.9"]);
    assert_eq!(dir.read("my bin/quorate"), dir.read("built/quorate"));
    install("v2", "other").assert_exit(1, &["is there such a release"]);
    dir.write(&format!("releases/v1/quorate-{}-linux.tar.gz", std::env::consts::ARCH), "damaged");
    install("v1", "other").assert_exit(1, &["but the release says"]);
    assert!(!dir.path("other").exists());
}
