//! A temporary folder in which a test writes files and runs the `quorate` program.

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// One test uses Docker at a time. A second lab can starve the first, which makes an expected failure inconclusive.
static DOCKER: Mutex<()> = Mutex::new(());

pub struct TestDir {
    folder: tempfile::TempDir,
    /// Variables that are set for the program. A later entry overrides an earlier one.
    pub environment: Vec<(&'static str, String)>,
    /// A command that starts the program, such as `unshare`. It is empty by default.
    pub wrapper: Vec<&'static str>,
    _docker_lock: Option<MutexGuard<'static, ()>>,
}

/// A process that has exited.
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    /// Standard error, followed by standard output.
    pub output: String,
    pub pid: u32,
}

impl TestDir {
    fn new(docker_lock: Option<MutexGuard<'static, ()>>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { folder, environment: Vec::new(), wrapper: Vec::new(), _docker_lock: docker_lock }
    }

    /// For a test in which any use of Docker must fail.
    pub fn without_docker() -> Self {
        let mut dir = Self::new(None);
        dir.disable_docker();
        dir
    }

    /// Waits until no other test uses Docker.
    pub fn with_docker() -> Self {
        Self::new(Some(DOCKER.lock()))
    }

    /// Points the program at a Docker socket that does not exist.
    pub fn disable_docker(&mut self) {
        self.environment.push(("DOCKER_HOST", format!("unix://{}", self.path("no.sock").display())));
    }

    /// Undoes `disable_docker`.
    pub fn enable_docker(&mut self) {
        self.environment.retain(|(name, _)| *name != "DOCKER_HOST");
    }

    /// Gives the program a cache of its own, so that `lab up` and `lab down` leave the developer's warm lab alone.
    /// Downloaded packages are still shared.
    pub fn use_own_cache(&mut self) {
        self.run("images").assert_exit(0, &[]);
        let packages = quorate_lab::cache::root().unwrap().join("packages");
        std::fs::create_dir(self.path("cache")).unwrap();
        std::os::unix::fs::symlink(packages, self.path("cache/packages")).unwrap();
        self.environment.push(("QUORATE_CACHE", self.path("cache").display().to_string()));
    }

    /// Builds the image of a component, such as `etcd`, unless it is there already, and returns its name.
    pub fn image_name(&self, component: &str) -> String {
        let stdout = self.run(&format!("images {component}")).assert_exit(0, &[]).stdout;
        stdout.split_whitespace().nth(1).unwrap().to_owned()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Returns the `report.json` in the output folder `folder`.
    pub fn report(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/report.json"))).unwrap()
    }

    /// Returns the `scenarios` of the report in the default output folder.
    pub fn report_rows(&self) -> Vec<Value> {
        self.report("quorate-out")["scenarios"].as_array().unwrap().clone()
    }

    /// Starts the program. `arguments` is split at spaces.
    pub fn start(&self, arguments: &str) -> Child {
        let words = [&self.wrapper[..], &[env!("CARGO_BIN_EXE_quorate")]].concat();
        Command::new(words[0])
            .args(&words[1..])
            .args(arguments.split_whitespace())
            .current_dir(self.folder.path())
            .env_remove("QUORATE_OUT")
            .env("KUBECONFIG", self.path("kubeconfig"))
            .envs(self.environment.clone())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Starts the program, and returns once it has written `progress` to standard error.
    pub fn start_until(&self, arguments: &str, progress: &str) -> Child {
        let mut child = self.start(arguments);
        let stderr = BufReader::new(child.stderr.as_mut().unwrap());
        let was_written = stderr.lines().any(|line| line.unwrap().contains(progress));
        assert!(was_written, "the program exited before it wrote `{progress}`: {}", finish(child).output);
        child
    }

    pub fn run(&self, arguments: &str) -> Finished {
        finish(self.start(arguments))
    }

    /// Tests put the word `CANARY` in their secrets. It must be neither in the output nor in the output folder.
    #[track_caller]
    pub fn assert_no_canary(&self, finished: &Finished) {
        let text = format!("{}{}", finished.output, all_text_in(&self.path("quorate-out")));
        assert_eq!(text.lines().find(|line| line.contains("CANARY")), None);
    }
}

impl Finished {
    /// Asserts that the exit status is `status`, and that the output contains each of `phrases`.
    #[track_caller]
    pub fn assert_exit(self, status: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.output);
        for phrase in phrases {
            assert!(self.output.contains(phrase), "no `{phrase}` in:\n{}", self.output);
        }
        self
    }
}

/// Waits for `child` to exit.
pub fn finish(child: Child) -> Finished {
    let pid = child.id();
    let exited = child.wait_with_output().unwrap();
    let stdout = String::from_utf8_lossy(&exited.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&exited.stderr).into_owned();
    Finished { status: exited.status.code(), output: stderr + &stdout, stdout, pid }
}

/// Sends a signal, such as `TERM`, to `child`.
pub fn send_signal(child: &Child, signal: &str) {
    let script = format!("kill -{signal} {}", child.id());
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
}

/// Returns the path and the content of every file under `path`.
pub fn all_text_in(path: &Path) -> String {
    let content = match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| all_text_in(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned(),
    };
    format!("{}\n{content}\n", path.display())
}

/// Returns the text of every file under `folder`, by its path relative to `folder`.
pub fn read_tree(folder: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            files.extend(read_tree(&entry.path()).into_iter().map(|(path, text)| (format!("{name}/{path}"), text)));
        } else {
            files.insert(name, std::fs::read_to_string(entry.path()).unwrap());
        }
    }
    files
}

/// Returns the path of a file or folder in the repository, such as `docs/steps.md`.
pub fn repository_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name)
}
