//! Asks Docker directly what the program has created.

use std::process::Command;

/// Runs the `docker` command, which must succeed, and returns its standard output.
pub fn docker(arguments: &[&str]) -> String {
    let output = Command::new("docker").args(arguments).output().unwrap();
    assert!(output.status.success(), "docker {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns how many containers, volumes and networks, in that order, the `quorate` process with this ID owns.
pub fn owned_by(pid: u32) -> [usize; 3] {
    let pid = pid.to_string();
    let count = |list_command: &[&str]| {
        let options = ["--filter", "label=quorate.run", "--format", "{{.Label \"quorate.owner\"}}"];
        let owner_labels = docker(&[list_command, &options].concat());
        // The process ID is the fourth part of the label.
        owner_labels.lines().filter(|label| label.split('/').nth(3) == Some(&pid)).count()
    };
    [count(&["ps", "--all"]), count(&["volume", "ls"]), count(&["network", "ls"])]
}
