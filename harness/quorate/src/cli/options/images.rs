//! The flags that say where images come from.

use clap::Parser;
use quorate_lab::images::{Component, ImageSettings};
use quorate_spec::secrets::redact;
use quorate_spec::suggest;

#[derive(Parser)]
pub(crate) struct ImageOptions {
    /// Build images from the catalogue's packages, or pull the official ones
    #[arg(long, value_name = "FROM", default_value = "packages", value_parser = ["packages", "upstream"], env = "QUORATE_IMAGES")]
    images: String,
    /// Add this prefix to the name of every official image that is pulled, for example to use a mirror
    #[arg(long, value_name = "PREFIX", env = "QUORATE_REGISTRY")]
    registry: Option<String>,
    /// Use this image for etcd, coredns, node, tools, operator, apiserver, s3 or disk-tools. IMAGE is a local image,
    /// an image in a registry, or `archive:FILE`. `{version}` in the name is replaced with the release. With an image
    /// of kube-router, a kind lab enforces NetworkPolicies
    #[arg(long, value_name = "COMPONENT=IMAGE", value_parser = named_image, env = "QUORATE_IMAGE", value_delimiter = ',')]
    image: Vec<(Component, String)>,
    /// The image of kind's nodes, such as `kindest/node:v1.34.0`. It is short for `--image node=IMAGE`
    #[arg(long, value_name = "IMAGE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node_image: Option<String>,
}

impl ImageOptions {
    pub fn settings(&self) -> ImageSettings {
        let node_image = self.node_image.clone().map(|name| (Component::Node, name));
        ImageSettings {
            upstream: self.images == "upstream",
            registry: self.registry.clone(),
            named: self.image.iter().cloned().chain(node_image).collect(),
        }
    }

    /// Returns these options as flags, for a command that repeats the run.
    pub fn flags(&self) -> Vec<String> {
        let ImageSettings { upstream, registry, named } = self.settings();
        let upstream = upstream.then(|| "--images=upstream".to_owned());
        let registry = registry.map(|prefix| format!("--registry={prefix}"));
        let named = named.into_iter().map(|(component, image)| format!("--image={}={image}", component.name()));
        upstream.into_iter().chain(registry).chain(named).map(|flag| redact(&flag).into_owned()).collect()
    }
}

/// Parses `COMPONENT` or `COMPONENT=VALUE`.
pub(super) fn component(text: &str) -> Result<(Component, Option<String>), String> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
    let known = || Component::ALL.into_iter().chain([Component::KubeRouter]);
    let found = known().find(|component| component.name() == name);
    let component =
        found.ok_or_else(|| format!("unknown component; {}", suggest(name, known().map(Component::name))))?;
    Ok((component, value))
}

fn named_image(text: &str) -> Result<(Component, String), String> {
    let (component, image) = component(text)?;
    let image = image.filter(|image| !image.is_empty()).ok_or("write it as COMPONENT=IMAGE")?;
    Ok((component, image))
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::CommandFactory;

    #[test]
    fn the_help_of_image_names_every_component() {
        let command = ImageOptions::command();
        let image = command.get_arguments().find(|argument| argument.get_id() == "image").unwrap();
        let help = image.get_help().unwrap().to_string();
        for component in Component::ALL {
            assert!(help.contains(component.name()), "{help}");
        }
    }
}
