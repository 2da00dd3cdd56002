//! An empty folder to run the program in.

use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard};

pub struct Desk {
    folder: tempfile::TempDir,
    pub environment: Vec<(&'static str, String)>,
    /// The command that the program is run under.
    pub wrapper: Vec<&'static str>,
    _turn: Option<MutexGuard<'static, ()>>,
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub said: String,
    pub pid: u32,
}

impl Desk {
    /// Any use of Docker fails.
    pub fn without_docker() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let environment = vec![("DOCKER_HOST", format!("unix://{}/no.sock", folder.path().display()))];
        Self { folder, environment, wrapper: Vec::new(), _turn: None }
    }

    /// One such test runs at a time, as labs share the cores that they are timed on.
    pub fn with_docker() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        Self { folder: tempfile::tempdir().unwrap(), environment: Vec::new(), wrapper: Vec::new(), _turn: Some(turn) }
    }

    /// Keeps a warm lab apart from the user's.
    pub fn use_own_cache(&mut self) {
        self.run("images").ends(0, &[]);
        let packages = quorate_lab::cache::root().unwrap().join("packages");
        std::fs::create_dir(self.path("cache")).unwrap();
        std::os::unix::fs::symlink(packages, self.path("cache/packages")).unwrap();
        self.environment.push(("QUORATE_CACHE", self.path("cache").display().to_string()));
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

    pub fn rows(&self) -> Vec<Value> {
        serde_json::from_str::<Value>(&self.read("quorate-out/report.json")).unwrap()["scenarios"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn start(&self, arguments: &str) -> Child {
        let words = [&self.wrapper[..], &[env!("CARGO_BIN_EXE_quorate")]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command.args(arguments.split_whitespace()).current_dir(self.folder.path()).env_remove("QUORATE_OUT");
        command.env("KUBECONFIG", self.path("kubeconfig"));
        command.envs(self.environment.clone()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Returns once the program has written `progress` to standard error.
    pub fn start_until(&self, arguments: &str, progress: &str) -> Child {
        let mut child = self.start(arguments);
        let seen = BufReader::new(child.stderr.as_mut().unwrap()).lines().any(|line| line.unwrap().contains(progress));
        assert!(seen, "it ended before `{progress}`: {}", finish(child).said);
        child
    }

    pub fn run(&self, arguments: &str) -> Ran {
        finish(self.start(arguments))
    }
}

pub fn finish(child: Child) -> Ran {
    let (pid, output) = (child.id(), child.wait_with_output().unwrap());
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    Ran {
        status: output.status.code(),
        said: String::from_utf8_lossy(&output.stderr).into_owned() + &stdout,
        stdout,
        pid,
    }
}

impl Ran {
    #[track_caller]
    pub fn ends(self, status: i32, wanted: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.said);
        for wanted in wanted {
            assert!(self.said.contains(wanted), "no `{wanted}` in:\n{}", self.said);
        }
        self
    }
}

/// Those of a diagnosis in JSON, each as `name when`.
pub fn causes(json: &str) -> Vec<String> {
    let diagnosis: Value = serde_json::from_str(json).unwrap_or_else(|_| panic!("this is no JSON: {json}"));
    let all =
        diagnosis["clusters"].as_array().unwrap().iter().flat_map(|cluster| cluster["causes"].as_array().unwrap());
    all.map(|cause| format!("{} {}", cause["name"].as_str().unwrap(), cause["when"].as_str().unwrap())).collect()
}

pub fn docker(arguments: &[&str]) -> String {
    let output = Command::new("docker").args(arguments).output().unwrap();
    assert!(output.status.success(), "docker {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// How many containers, volumes and networks the process with this ID owns.
pub fn owned_by(pid: u32) -> [usize; 3] {
    [&["ps", "--all"][..], &["volume", "ls"], &["network", "ls"]].map(|list| {
        let owners =
            docker(&[list, &["--filter", "label=quorate.run", "--format", "{{.Label \"quorate.owner\"}}"]].concat());
        owners.lines().filter(|owner| owner.split('/').nth(3) == Some(&pid.to_string())).count()
    })
}
