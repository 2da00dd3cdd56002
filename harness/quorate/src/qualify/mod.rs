//! Works out what a qualification runs: each selected requirement on each subject. A subject is the target at one
//! version of etcd and one version of Kubernetes. Nothing here needs Docker.

mod budget;
mod fingerprint;
mod requirements;

pub(crate) use budget::Budget;
pub(crate) use requirements::PROFILES;

use quorate_lab::images::{Component, ImageSettings};
use quorate_report::{KnownFailure, Requirement, Subject, SubjectKey, Terms};
use quorate_spec::{Loader, Plan, Problem, Target, Version, suggest};
use requirements::{requirement_of, target_of};
use std::collections::BTreeMap;

/// What the user asked to qualify.
pub(crate) struct Request<'a> {
    /// Profiles and requirement IDs. If this is empty, every requirement is selected.
    pub selected: Vec<&'a str>,
    pub etcd_versions: &'a [String],
    pub kubernetes_versions: &'a [String],
    pub budgets: &'a [Budget],
    pub images: &'a ImageSettings,
    /// Identifies the user's cluster. Empty if Quorate creates the cluster.
    pub cluster_identity: String,
}

/// Every combination of a subject and a selected requirement.
pub(crate) struct Matrix {
    /// The ID of every requirement, selected or not.
    pub suite: Vec<String>,
    pub requirements: Vec<Requirement>,
    pub subjects: Vec<Subject>,
    /// Indexed by subject, and then by requirement.
    pub plans: Vec<Vec<Plan>>,
}

impl Request<'_> {
    pub fn matrix(&self, loader: &Loader) -> Result<Matrix, Vec<Problem>> {
        let mut subjects = Vec::new();
        let mut plans_by_subject = Vec::new();
        for kubernetes in versions_to_test(self.kubernetes_versions, Component::Node) {
            for etcd in versions_to_test(self.etcd_versions, Component::Etcd) {
                let versions = [("kind.kubernetes", kubernetes.clone()), ("etcd.version", etcd.clone())];
                let defaults = versions.into_iter().filter_map(|(path, version)| Some((path, version?)));
                let plans = self.plans(&Loader { defaults: defaults.collect(), ..loader.clone() })?;
                subjects.push(self.subject(etcd.as_deref(), &plans)?);
                plans_by_subject.push(plans);
            }
        }
        Ok(Matrix {
            suite: requirements::all_ids(loader),
            requirements: plans_by_subject[0].iter().map(requirements::to_record).collect(),
            subjects,
            plans: plans_by_subject,
        })
    }

    /// Returns the plans of the selected requirements, with the user's budgets applied.
    fn plans(&self, loader: &Loader) -> Result<Vec<Plan>, Vec<Problem>> {
        let mut plans = requirements::load_all(loader)?;
        let known: Vec<&str> = plans.iter().map(|plan| requirement_of(plan).id.as_str()).chain(PROFILES).collect();
        if let Some(unknown) = self.selected.iter().find(|name| !known.contains(name)) {
            let message = format!("unknown requirement `{unknown}`; {}", suggest(unknown, known));
            return Err(problem("--requirement", message));
        }
        plans.retain(|plan| self.selects(requirement_of(plan)));
        let problems: Vec<Problem> = plans.iter().filter_map(why_target_cannot_run).collect();
        if !problems.is_empty() {
            return Err(problems);
        }
        for budget in self.budgets {
            budget.apply(&mut plans).map_err(|message| problem("--budget", message))?;
        }
        Ok(plans)
    }

    fn selects(&self, requirement: &quorate_spec::Requirement) -> bool {
        self.selected.is_empty()
            || self.selected.iter().any(|name| *name == requirement.id || *name == requirement.profile())
    }

    fn subject(&self, etcd: Option<&str>, plans: &[Plan]) -> Result<Subject, Vec<Problem>> {
        let plan = &plans[0];
        let target = target_of(plan);
        let etcd = match self.images.fixed_etcd(plan) {
            Some(image) => fixed_image_name(image, "--etcd", self.etcd_versions)?,
            None => Component::Etcd.version(etcd.or(target.etcd.version.as_deref())).to_owned(),
        };
        let kubernetes = match self.images.fixed_node() {
            Some(image) => fixed_image_name(image, "--kubernetes", self.kubernetes_versions)?,
            None => Component::Node.version(plan.scenario.kind.kubernetes.as_deref()).to_owned(),
        };
        let fingerprint = fingerprint::of(plans, self.images, &self.cluster_identity)
            .map_err(|error| problem(&target.name, format!("cannot read its files: {error}")))?;
        Ok(Subject {
            key: SubjectKey { target: target.name.clone(), etcd, kubernetes },
            revision: target.revision.clone(),
            fingerprint,
            terms: declared_terms(target),
        })
    }
}

fn problem(place: &str, message: String) -> Vec<Problem> {
    vec![Problem::new(place, 0, message)]
}

/// Returns a problem if the requirement would be skipped because the target file is incomplete.
fn why_target_cannot_run(plan: &Plan) -> Option<Problem> {
    let skip = plan.skip().filter(|skip| !skip.excused)?;
    let target_file = &plan.target.as_ref()?.source;
    let message = format!("{} cannot be run, as {}", requirement_of(plan).id, skip.reason);
    Some(Problem::new(&target_file.to_string(), 0, message))
}

/// Returns the image's name, which takes the place of the version in a subject's key. Fails if the user also asked for
/// versions with `flag`, because the image has only one version.
fn fixed_image_name(image: &str, flag: &str, requested_versions: &[String]) -> Result<String, Vec<Problem>> {
    if !requested_versions.is_empty() {
        return Err(problem(flag, format!("the image {image} is one release; put `{{version}}` in its name")));
    }
    Ok(image.to_owned())
}

fn declared_terms(target: &Target) -> BTreeMap<String, Terms> {
    let mut terms = BTreeMap::new();
    for (id, declared) in &target.requirements {
        let deadline = declared.deadline.map(|span| span.0.as_secs_f64());
        let known_failure = declared
            .known_failure
            .clone()
            .map(|known| KnownFailure { link: known.link, why: known.why.unwrap_or_default() });
        terms.insert(id.clone(), Terms { deadline, known_failure });
    }
    terms
}

/// Returns the requested versions in full and without duplicates, or a single `None` to use the default version.
fn versions_to_test(requested: &[String], component: Component) -> Vec<Option<String>> {
    let mut versions = Vec::new();
    for version in requested.iter().map(|version| Some(full_version(version, component))) {
        if !versions.contains(&version) {
            versions.push(version);
        }
    }
    if versions.is_empty() { vec![None] } else { versions }
}

/// Expands a minor version such as `1.33` to the catalogue's newest patch release of it.
fn full_version(version: &str, component: Component) -> String {
    let version = Version::strip_v(version.trim());
    let newest = component.versions().into_iter().rfind(|known| known.starts_with(&format!("{version}.")));
    newest.unwrap_or(version).to_owned()
}
