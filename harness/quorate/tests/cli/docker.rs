//! Asks Docker directly what the program has created.

use std::process::Command;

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
