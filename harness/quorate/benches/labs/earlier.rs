//! Compares whole commands with the same commands at earlier commits, which `QUORATE_BENCH_AGAINST` names.

use crate::program::{QUORATE, report_rows, run, show};
use std::path::{Path, PathBuf};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const LAST_RELEASE: &str = "e77fb67";
/// How the names of the smoke scenarios' images start and end, at any commit.
const FIRST_IMAGES: [(&str, &str); 5] = [
    ("localhost/quorate/etcd-", ":v3.5.16"),
    ("localhost/quorate/coredns-", ""),
    ("localhost/quorate/tools-", ""),
    ("localhost/quorate/node-", ":v1.34.3"),
    ("localhost/quorate/operator-", ""),
];

fn earlier_commits() -> Vec<String> {
    let commits = std::env::var("QUORATE_BENCH_AGAINST").unwrap_or(LAST_RELEASE.to_owned());
    commits.split(',').map(str::to_owned).collect()
}

/// Returns a clone at `commit`. It is kept, with its build, for later benchmarks.
fn checkout(commit: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("at-{commit}"));
    if !folder.exists() {
        std::fs::create_dir_all(&folder).expect("the folder is writable");
        run(&folder, "git", "init --quiet");
    }
    let hash = run(Path::new(REPOSITORY), "git", &format!("rev-parse {commit}")).lines.remove(0).text;
    run(&folder, "git", &format!("fetch --quiet {REPOSITORY} HEAD"));
    run(&folder, "git", &format!("checkout --quiet {hash}"));
    folder
}

/// The start of an `env` command that leaves cargo's settings as a user has them.
const AS_A_USER: &str = "-u CARGO_TARGET_DIR -u CARGO_INCREMENTAL";

fn program_at(commit: &str) -> String {
    let folder = checkout(commit);
    run(&folder, "env", &format!("{AS_A_USER} cargo build --quiet --locked"));
    let program = folder.join("target/debug/quorate").display().to_string();
    run(&folder, &program, "images etcd coredns tools node operator");
    program
}

/// The README's first command at the latest commit, with nothing compiled, no image and an empty cache. Rust, Docker and
/// the crates' sources are already there.
pub fn first_command(folder: &Path) {
    run(folder, QUORATE, "lab down");
    let time_at = |commit: &str| {
        let checkout = checkout(commit);
        _ = std::fs::remove_dir_all(checkout.join("target"));
        for image in run(folder, "docker", "images --format {{.Repository}}:{{.Tag}}").lines {
            if FIRST_IMAGES.iter().any(|(start, end)| image.text.starts_with(start) && image.text.ends_with(end)) {
                run(folder, "docker", &format!("rmi {}", image.text));
            }
        }
        let cache = tempfile::tempdir().expect("a scratch folder");
        let settings = format!("{AS_A_USER} QUORATE_CACHE={}", cache.path().display());
        let usage = run(&checkout, "env", &format!("{settings} ./bootstrap.sh cargo run -- run --tag smoke"));
        assert!(!usage.times_of("building the node image").is_empty(), "an image was left over");
        let (compiled, first_verdict) = (usage.times_of("Running `")[0], usage.times_of("PASS ")[0]);
        let images = usage.times_of("creating a kind cluster")[0];
        println!("compiled at {compiled:.0} s, first verdict at {first_verdict:.0} s, all images at {images:.0} s");
        show(&format!("the first command at {commit}"), "s", vec![usage.seconds])
    };
    let now = time_at("HEAD");
    for commit in earlier_commits() {
        println!("ratio to {commit}: {:.2}", now / time_at(&commit));
    }
}

pub fn core(folder: &Path) {
    compare(folder, "qualify --target reference --profile core --fresh");
}

pub fn incident(folder: &Path) {
    compare(folder, "run --tag incident");
}

fn compare(folder: &Path, arguments: &str) {
    if !cfg!(debug_assertions) {
        panic!("the earlier commits get a debug build, so add `--profile dev`");
    }
    let earlier: Vec<(String, String)> =
        earlier_commits().into_iter().map(|commit| (program_at(&commit), commit)).collect();
    run(folder, QUORATE, "lab down");
    let time_of = |program: &str, name: &str| {
        _ = std::fs::remove_dir_all(folder.join("out"));
        let mut usage = run(folder, program, &format!("{arguments} --out out"));
        if !usage.times_of("building the ").is_empty() {
            println!("the run {name} built an image, so it is repeated");
            usage = run(folder, program, &format!("{arguments} --out out"));
        }
        let rows = report_rows(folder);
        for lab in ["containers", "kind"] {
            let seconds =
                Vec::from_iter(rows.iter().filter(|row| row["lab"] == lab).flat_map(|row| row["seconds"].as_f64()));
            println!("{} {lab} scenarios: {:.0} s in all", seconds.len(), seconds.iter().sum::<f64>());
        }
        println!("Quorate's own CPU time: {:.0} s", usage.cpu_seconds);
        show(&format!("`{arguments}` {name}"), "s", vec![usage.seconds])
    };
    let now = time_of(QUORATE, "now");
    for (program, commit) in earlier {
        println!("ratio to {commit}: {:.2}", now / time_of(&program, &format!("at {commit}")));
    }
}
