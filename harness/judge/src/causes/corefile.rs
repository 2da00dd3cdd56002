//! As much of a Corefile as the rules need.

/// How many uses of a plugin, and addresses of a server block, are looked at.
const MOST: usize = 256;

/// One use of a plugin.
pub(super) struct Plugin<'a> {
    pub arguments: Vec<&'a str>,
    /// The lines of its block, each as words.
    pub options: Vec<Vec<&'a str>>,
    /// The addresses of its server block.
    pub servers: Vec<&'a str>,
}

impl<'a> Plugin<'a> {
    /// The words after an option's name.
    pub fn option(&self, name: &str) -> Option<&[&'a str]> {
        self.options.iter().find(|option| option[0] == name).map(|option| &option[1..])
    }

    /// Its own zones, or else those of its server block.
    pub fn zones(&self) -> Vec<&'a str> {
        let zones = if self.arguments.is_empty() { &self.servers } else { &self.arguments };
        let bare = |zone: &&'a str| {
            let zone = zone.trim_start_matches("dns://");
            zone.strip_suffix(":53").unwrap_or(zone).trim_end_matches('.')
        };
        zones.iter().map(bare).collect()
    }
}

pub(super) fn plugins<'a>(corefile: &'a str, name: &str) -> Vec<Plugin<'a>> {
    let (mut plugins, mut servers) = (Vec::<Plugin>::new(), Vec::new());
    let (mut depth, mut inside) = (0usize, false);
    let lines = corefile.lines().map(|line| line.split('#').next().unwrap_or(line));
    for part in lines.flat_map(|line| line.split_inclusive(['{', '}'])) {
        let words: Vec<_> = part.trim_end_matches(['{', '}']).split_whitespace().collect();
        match (depth, words.first()) {
            (_, None) => {}
            (0, _) => servers = words.into_iter().take(MOST).collect(),
            (1, Some(plugin)) => {
                inside = *plugin == name && plugins.len() < MOST;
                if inside {
                    plugins.push(Plugin {
                        arguments: words[1..].to_vec(),
                        options: Vec::new(),
                        servers: servers.clone(),
                    });
                }
            }
            _ => {
                plugins.last_mut().filter(|_| inside).into_iter().for_each(|plugin| plugin.options.push(words.clone()))
            }
        }
        depth = (depth + usize::from(part.ends_with('{'))).saturating_sub(usize::from(part.ends_with('}')));
    }
    plugins
}
