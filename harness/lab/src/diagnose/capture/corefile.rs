//! Adapts a user's Corefile for a lab, which has no access to the user's files or network.

use quorate_judge::corefile::{Line, statements};

/// The plugins that need nothing from outside the cluster.
const KEPT_PLUGINS: [&str; 12] = [
    "errors",
    "health",
    "ready",
    "kubernetes",
    "cache",
    "loop",
    "reload",
    "loadbalance",
    "autopath",
    "rewrite",
    "hosts",
    "template",
];
/// Options that name a server or a file, or that the lab's CoreDNS is too old to know.
const DROPPED_OPTIONS: [&str; 8] =
    ["endpoint", "tls", "kubeconfig", "lameduck", "disable", "servfail", "keepttl", "multicluster"];

/// Returns the Corefile without comments, and without anything that names an outside server or a file.
///
/// `proxy` and `upstream` stay, but lose their arguments. Newer releases of CoreDNS reject those words, and the copy
/// must fail in the same way as the original.
pub(super) fn for_lab(corefile: &str) -> String {
    let mut adapted = String::new();
    // The depth of the statement whose block is being dropped.
    let mut dropping_at: Option<usize> = None;
    for line in statements(corefile) {
        let keyword = line.words[0];
        if dropping_at.is_none() {
            let indent = "    ".repeat(line.depth.min(line.after));
            let is_kept = is_kept(&line);
            if is_kept && keyword != "upstream" {
                adapted += &format!("{indent}{}\n", line.words.join(" "));
            } else if is_kept || keyword == "proxy" {
                adapted += &format!("{indent}{keyword}\n");
            }
            if !is_kept {
                dropping_at = Some(line.depth);
            }
        }
        if dropping_at.is_some_and(|depth| line.after <= depth) {
            dropping_at = None;
        }
    }
    // In a scenario, `$(` would begin a substitution.
    adapted.replace("$(", "$$(")
}

fn is_kept(line: &Line) -> bool {
    let keyword = line.words[0];
    let is_snippet = keyword.starts_with('(');
    let reads_hosts_file = keyword == "hosts" && line.words.get(1).is_some_and(|argument| argument.starts_with('/'));
    match line.depth {
        0 => keyword != "import" && !is_snippet,
        _ if keyword == "}" => true,
        1 => KEPT_PLUGINS.contains(&keyword) && !reads_hosts_file,
        _ => !DROPPED_OPTIONS.contains(&keyword),
    }
}

#[cfg(test)]
mod tests {
    use super::for_lab;
    use rand::{SeedableRng, seq::IndexedRandom};

    #[test]
    fn random_words_cause_no_panic_and_never_keep_the_forward_plugin() {
        let words =
            ["\n", "\n", "{", "}", "{\n", "}\n", "#", "é", "\r\n", "\"", "cache", "hosts", "(a)", ".", "\nforward X\n"];
        for seed in 0..2000 {
            let mut random = rand::rngs::StdRng::seed_from_u64(seed);
            let chosen: Vec<&str> = (0..12).map(|_| *words.choose(&mut random).unwrap()).collect();
            let adapted = for_lab(&format!(". {{\n{}", chosen.join(" ")));
            assert!(!adapted.lines().any(|line| line.trim_end() == "    forward X"), "{chosen:?}");
        }
    }

    #[test]
    fn a_captured_corefile_names_no_server_and_no_secret() {
        let original = "import x\n.:53 {\n \
            kubernetes c.l {\n  endpoint 192.0.2.1\n  upstream 192.0.2.2\n  ttl 5 # secret\n }\n \
            forward . 192.0.2.3 {\n  tls a b\n }\n \
            etcd {\n  credentials a secret\n }\n \
            proxy . 192.0.2.4\n cache 30\n}\n";
        assert_eq!(
            for_lab(original),
            ".:53 {\n    kubernetes c.l {\n        upstream\n        ttl 5\n    }\n    proxy\n    cache 30\n}\n"
        );
    }
}
