//! Getting Debian's packages with the apt settings that people have.

use crate::docker::docker;
use crate::registry::{Registry, remove_image_and_cache};
use crate::test_dir::TestDir;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

fn use_apt_settings(dir: &mut TestDir, settings: &str) {
    dir.write("apt.conf", settings);
    dir.environment.push(("APT_CONFIG", dir.path("apt.conf").display().to_string()));
}

/// Runs apt-get with the program's settings, and returns its output.
fn apt_get(dir: &TestDir, arguments: &[&str]) -> String {
    let output = Command::new("apt-get").args(arguments).envs(dir.environment.clone()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn doctor_finds_a_mirror_that_cannot_be_reached_unless_the_packages_are_cached_or_not_needed() {
    let mut dir = TestDir::with_docker();
    dir.run("images").assert_exit(0, &[]);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let proxies = format!("Acquire::http::Proxy \"http://{closed}\"; Acquire::https::Proxy \"http://{closed}\";");
    use_apt_settings(&mut dir, &format!("Dir::Etc::Parts \"/dev/null\"; {proxies}"));
    dir.run("doctor").assert_exit(0, &["they are in the cache"]);
    dir.environment.push(("QUORATE_CACHE", dir.path("cache").display().to_string()));
    dir.run("doctor").assert_exit(3, &["Debian's packages", &closed.port().to_string(), "a proxy that works"]);

    dir.write("bin/kind", "#!/bin/sh\n");
    std::fs::set_permissions(dir.path("bin/kind"), PermissionsExt::from_mode(0o755)).unwrap();
    dir.environment.push(("PATH", format!("{}:{}", dir.path("bin").display(), std::env::var("PATH").unwrap())));
    dir.run("doctor --images upstream").assert_exit(3, &["Debian's packages"]);
    dir.run("doctor --image etcd=a --image tools=b --image node=c").assert_exit(0, &[]);
}

#[test]
#[ignore = "downloads packages into an empty cache, on Debian"]
fn an_image_builds_from_a_mirror_list_as_on_debians_cloud_images() {
    let mut dir = TestDir::with_docker();
    let mirrors = ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"];
    dir.write("debian.list", apt_get(&dir, &mirrors).lines().next().expect("apt has a Debian mirror"));
    let folder = dir.path("").display().to_string();
    dir.write("sources.list", format!("deb mirror+file:{folder}debian.list bookworm main\n"));
    std::fs::create_dir_all(dir.path("lists/partial")).unwrap();
    let sources = format!("Dir::Etc::SourceList \"{folder}sources.list\"; Dir::Etc::SourceParts \"/dev/null\";");
    let state = format!("Dir::State::Lists \"{folder}lists\"; Dir::Cache \"{folder}\"; APT::Sandbox::User \"root\";");
    use_apt_settings(&mut dir, &format!("{sources}{state}"));
    apt_get(&dir, &["update"]);
    assert!(apt_get(&dir, &mirrors).starts_with("mirror+file:"));

    remove_image_and_cache(&mut dir, "3.4.23");
    dir.run("images etcd=3.4.23").assert_exit(0, &["from Debian bookworm"]);
}

#[test]
#[ignore = "needs user namespaces, and downloads packages into an empty cache"]
fn as_on_ubuntu_an_image_builds_with_no_debian_mirror_and_a_keyring_that_is_too_old() {
    let mut dir = TestDir::with_docker();
    use_apt_settings(&mut dir, r#"Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "/dev/null";"#);
    assert_eq!(apt_get(&dir, &["indextargets", "Origin: Debian"]), "");
    remove_image_and_cache(&mut dir, "3.4.23");
    remove_image_and_cache(&mut dir, "3.5.30");
    let only_old_keys = r#"cd /usr/share/keyrings && mount --bind debian-archive-removed-keys.gpg debian-archive-keyring.gpg &&
        mount -t tmpfs none /etc/apt/trusted.gpg.d && cd "$OLDPWD" &&
        exec unshare --map-user=1000 --map-group=1000 "$0" "$@""#;
    dir.wrapper = vec!["unshare", "--map-root-user", "--mount", "sh", "-c", only_old_keys];
    dir.run("doctor").assert_exit(0, &["index was verified"]);
    dir.run("images etcd=3.4 etcd=3.5").assert_exit(0, &["from Debian bookworm", "from Debian forky"]);
    let packages: Vec<_> =
        std::fs::read_dir(dir.path("cache/packages")).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(packages.len() >= 2 && !packages.iter().any(|folder| folder.join("etc/apt/apt.conf.d").exists()));
}

#[test]
#[ignore = "needs docker-registry, and downloads packages into an empty cache"]
fn the_official_image_is_used_once_debians_package_has_moved_on() {
    let mut dir = TestDir::with_docker();
    let registry = Registry::start(&dir);
    let official = format!("{}/gcr.io/etcd-development/etcd:v3.5.30", registry.address);
    docker(&["tag", &dir.image_name("etcd=3.5.30"), &official]);
    docker(&["push", "--quiet", &official]);
    docker(&["rmi", &official]);

    remove_image_and_cache(&mut dir, "3.5.30");
    dir.image_name("etcd=3.5.30");
    remove_image_and_cache(&mut dir, "3.5.30");
    let packages = std::fs::read_dir(dir.path("cache/packages")).unwrap();
    let program =
        packages.map(|folder| folder.unwrap().path().join("usr/bin/etcd")).find(|path| path.exists()).unwrap();
    let moved = Command::new("sed").args(["-i", r"s/3\.5\.30/3.5.31/g"]).arg(program).status();
    assert!(moved.unwrap().success());

    let empty = format!("images etcd=3.5.30 --registry {}/empty", registry.address);
    dir.run(&empty).assert_exit(3, &["now has etcd 3.5.31", "--image etcd=IMAGE"]);
    let pulled = dir.run(&format!("images etcd=3.5.30 --registry {}", registry.address));
    pulled.assert_exit(0, &["comes from its official image", &official]);
    docker(&["rmi", &official]);
}
