//! A user's Corefile, made fit for a lab.

use quorate_judge::corefile::{Line, statements};

/// The plugins that need nothing from outside the cluster.
const PLUGINS: [&str; 12] = [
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
/// Options that name a server or a file, or that the lab's CoreDNS is too old for.
const OPTIONS: [&str; 8] =
    ["endpoint", "tls", "kubeconfig", "lameduck", "disable", "servfail", "keepttl", "multicluster"];

/// Without what would reach out of a lab. `proxy` keeps its name, as CoreDNS fails on that alone.
pub(super) fn seal(text: &str) -> String {
    let (mut sealed, mut dropped_at) = (String::new(), None);
    for Line { words, depth, after, .. } in statements(text) {
        let is_kept = match (depth, words[0]) {
            (0, first) => first != "import" && !first.starts_with('('),
            (_, "}") => true,
            (1, plugin) => {
                PLUGINS.contains(&plugin)
                    && (plugin != "hosts" || words.get(1).is_none_or(|file| !file.starts_with('/')))
            }
            (_, option) => !OPTIONS.contains(&option),
        };
        let indent = "    ".repeat(depth.min(after));
        match dropped_at {
            None if is_kept => {
                sealed +=
                    &format!("{indent}{}\n", if words[0] == "upstream" { words[0].to_owned() } else { words.join(" ") })
            }
            None if words[0] == "proxy" => sealed += &format!("{indent}proxy\n"),
            _ => {}
        }
        dropped_at = dropped_at.or((!is_kept).then_some(depth)).filter(|at| after > *at);
    }
    sealed.replace("$(", "$$(")
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, seq::IndexedRandom};

    #[test]
    fn no_soup_of_words_panics_or_keeps_a_forward_in_a_server() {
        let words =
            ["\n", "\n", "{", "}", "{\n", "}\n", "#", "é", "\r\n", "\"", "cache", "hosts", "(a)", ".", "\nforward X\n"];
        for seed in 0..2000 {
            let mut random = rand::rngs::StdRng::seed_from_u64(seed);
            let soup: Vec<&str> = (0..12).map(|_| *words.choose(&mut random).unwrap()).collect();
            let sealed = super::seal(&format!(". {{\n{}", soup.join(" ")));
            assert!(!sealed.lines().any(|line| line.trim_end() == "    forward X"), "{soup:?}");
        }
    }

    #[test]
    fn a_captured_corefile_names_no_server_and_no_secret() {
        let real = "import x\n.:53 {\n kubernetes c.l {\n  endpoint 192.0.2.1\n  upstream 192.0.2.2\n  ttl 5 # secret\n }\n forward . 192.0.2.3 {\n  tls a b\n }\n \
                    etcd {\n  credentials a secret\n }\n proxy . 192.0.2.4\n cache 30\n}\n";
        assert_eq!(
            super::seal(real),
            ".:53 {\n    kubernetes c.l {\n        upstream\n        ttl 5\n    }\n    proxy\n    cache 30\n}\n"
        );
    }
}
