//! Finds the plugins of a Corefile, with their arguments and options.

use super::statements;

/// The most uses of one plugin that are kept, and the most addresses of one server block. There is a limit so that a
/// huge file cannot exhaust memory.
const MAX_ITEMS: usize = 256;

/// One use of a plugin.
pub(crate) struct Plugin<'a> {
    pub arguments: Vec<&'a str>,
    /// The words of each line in the plugin's block.
    options: Vec<Vec<&'a str>>,
    /// The addresses of the server block that the plugin is in, such as `.:53`.
    server_addresses: Vec<&'a str>,
}

impl<'a> Plugin<'a> {
    /// Returns the words after the option's name, or `None` if the option is not set.
    pub fn option(&self, name: &str) -> Option<&[&'a str]> {
        self.options.iter().find(|option| option[0] == name).map(|option| &option[1..])
    }

    /// Returns the plugin's own zones, or else those of its server block. The root zone is the empty string.
    pub fn zones(&self) -> Vec<&'a str> {
        let zones = if self.arguments.is_empty() { &self.server_addresses } else { &self.arguments };
        let bare_name = |zone: &&'a str| {
            let zone = zone.trim_start_matches("dns://");
            zone.strip_suffix(":53").unwrap_or(zone).trim_end_matches('.')
        };
        zones.iter().map(bare_name).collect()
    }
}

/// The words up to a brace or the end of a line. There is at least one word.
struct Directive<'a> {
    /// 0 for a server's addresses, 1 for a plugin, and more for a plugin's option.
    depth: usize,
    words: Vec<&'a str>,
}

fn directives(corefile: &str) -> Vec<Directive<'_>> {
    let is_brace = |word: &&str| matches!(*word, "{" | "}");
    let mut directives = Vec::new();
    for line in statements(corefile) {
        let mut depth = line.depth;
        for part in line.words.split_inclusive(is_brace) {
            let words: Vec<&str> = part.iter().copied().filter(|word| !is_brace(word)).collect();
            if !words.is_empty() {
                directives.push(Directive { depth, words });
            }
            match part.last().copied() {
                Some("{") => depth += 1,
                Some("}") => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
    }
    directives
}

/// Returns every use of the plugin with this name.
pub(crate) fn plugins<'a>(corefile: &'a str, name: &str) -> Vec<Plugin<'a>> {
    let mut plugins: Vec<Plugin> = Vec::new();
    let mut server_addresses = Vec::new();
    let mut is_in_wanted_plugin = false;
    for Directive { depth, words } in directives(corefile) {
        if depth == 0 {
            server_addresses = words.into_iter().take(MAX_ITEMS).collect();
        } else if depth == 1 {
            is_in_wanted_plugin = words[0] == name && plugins.len() < MAX_ITEMS;
            if is_in_wanted_plugin {
                let arguments = words[1..].to_vec();
                plugins.push(Plugin { arguments, options: Vec::new(), server_addresses: server_addresses.clone() });
            }
        } else if is_in_wanted_plugin && let Some(plugin) = plugins.last_mut() {
            plugin.options.push(words);
        }
    }
    plugins
}

pub fn has_plugin(corefile: &str, name: &str) -> bool {
    !plugins(corefile, name).is_empty()
}

/// Whether CoreDNS fills in this word from its environment, so that the file does not show its value.
pub(crate) fn is_variable(word: &str) -> bool {
    word.contains("{$") || word.contains("{%")
}

/// Returns the first zone of the `kubernetes` plugin that is a forward zone, such as `cluster.local`.
pub fn cluster_domain(corefile: &str) -> Option<&str> {
    let is_reverse = |zone: &str| zone.ends_with(".arpa") || zone.contains('/');
    let mut zones = plugins(corefile, "kubernetes").into_iter().flat_map(|plugin| plugin.zones());
    zones.find(|zone| !zone.is_empty() && !is_reverse(zone) && !is_variable(zone))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_of_a_plugin_is_not_a_plugin() {
        let corefile = "a:53 { # first\n  file a {\n    reload 1s\n  }\n}\n.:53 {\n  errors\n}\n";
        assert!(has_plugin(corefile, "errors"));
        assert!(!has_plugin(corefile, "reload"));
    }

    #[test]
    fn a_variable_is_an_argument_and_not_a_block() {
        let corefile = ". {\n  forward . {$UPSTREAM} log {\n    max_fails 2\n  }\n}";
        let forward = &plugins(corefile, "forward")[0];
        assert_eq!(forward.arguments, [".", "{$UPSTREAM}", "log"]);
        assert_eq!(forward.options, [["max_fails", "2"]]);
        assert!(!has_plugin(corefile, "log"));
    }

    #[test]
    fn a_variable_is_not_taken_for_the_cluster_domain() {
        assert_eq!(cluster_domain(". {\n  kubernetes {$DOMAIN} in-addr.arpa\n}"), None);
        assert_eq!(cluster_domain(". {\n  kubernetes in-addr.arpa corp.local.\n}"), Some("corp.local"));
    }

    #[test]
    fn a_block_can_start_on_the_line_of_its_brace() {
        let corefile = ". { reload\n  cache 30 { denial 9984 1 }\n}";
        assert!(has_plugin(corefile, "reload"));
        assert_eq!(plugins(corefile, "cache")[0].option("denial"), Some(&["9984", "1"][..]));
    }

    #[test]
    fn a_brace_that_is_part_of_a_word_opens_no_block() {
        let corefile = ". {\n  rewrite name regex a{2 b\n  reload\n}";
        assert!(has_plugin(corefile, "reload"));
    }
}
