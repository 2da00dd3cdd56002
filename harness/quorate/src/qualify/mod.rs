//! Works out what a qualification runs: each selected requirement on each subject. A subject is the target at one
//! version of etcd and one version of Kubernetes. Nothing here needs Docker.

mod budget;
mod claims;
mod fingerprint;
mod requirements;

pub(crate) use budget::Budget;
pub(crate) use requirements::profiles;

use quorate_lab::images::{Component, ImageSettings};
use quorate_report::{Configuration, KnownFailure, Requirement, Subject, SubjectKey, Terms};
use quorate_spec::{IpFamily, Loader, Plan, Problem, Target, secrets, suggest};
use requirements::{requirement_of, target_of};
use std::collections::{BTreeMap, BTreeSet};

/// What the user asked to qualify.
pub(crate) struct Request<'a> {
    /// Profiles and requirement IDs. If this is empty, every requirement is selected.
    pub selected: Vec<&'a str>,
    /// Profiles and requirement IDs that are selected too. They never narrow the selection.
    pub required: &'a [String],
    /// The name of the target's configuration. The loader must already apply that configuration.
    pub configuration: Option<&'a str>,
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

impl Matrix {
    /// Whether the target has a `run` step, even one that no selected requirement uses.
    pub fn has_run_step(&self) -> bool {
        self.plans.iter().flatten().any(fingerprint::has_run_step)
    }
}

/// The selected requirements of one subject.
struct Selection {
    plans: Vec<Plan>,
    /// The TLS mode of every requirement that does not set its own.
    tls: String,
    parameters: BTreeMap<String, String>,
    /// The IDs of the claimed requirements that the configuration's TLS mode rules out.
    needs_other_tls: BTreeSet<String>,
}

impl Request<'_> {
    pub fn matrix(&self, loader: &Loader) -> Result<Matrix, Vec<Problem>> {
        let mut subjects = Vec::new();
        let mut plans_by_subject = Vec::new();
        for kubernetes in versions_to_test(self.kubernetes_versions, Component::Node) {
            for etcd in versions_to_test(self.etcd_versions, Component::Etcd) {
                let versions = [("kind.kubernetes", kubernetes.clone()), ("etcd.version", etcd.clone())];
                let defaults = versions.into_iter().filter_map(|(path, version)| Some((path, version?)));
                let defaults = loader.defaults.iter().cloned().chain(defaults).collect();
                let selection = self.select(&Loader { defaults, ..loader.clone() })?;
                subjects.push(self.subject(etcd.as_deref(), &selection)?);
                plans_by_subject.push(selection.plans);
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
    fn select(&self, loader: &Loader) -> Result<Selection, Vec<Problem>> {
        let mut plans = requirements::load_all(loader)?;
        let mut known: Vec<&str> = profiles();
        known.extend(plans.iter().map(|plan| requirement_of(plan).id.as_str()));
        if let Some(unknown) = self.selected.iter().find(|name| !known.contains(name)) {
            let message = format!("unknown requirement `{unknown}`; {}", suggest(unknown, known));
            return Err(problem("--requirement", message));
        }
        if let Some(unknown) = self.required.iter().find(|name| !known.contains(&name.as_str())) {
            let message = format!("`{unknown}` is neither a profile nor a requirement; {}", suggest(unknown, known));
            return Err(problem("--require", message));
        }
        // The first requirement is in `core`, which sets neither a TLS mode nor parameters of its own.
        let (mode, mut parameters) = (plans[0].scenario.etcd.tls, plans[0].target_parameters());
        if plans[0].scenario.ip_family != IpFamily::Ipv4 {
            parameters.insert(Subject::IP_FAMILY.to_owned(), plans[0].scenario.ip_family.to_string());
        }
        let tls = claims::describe_tls(&plans[0]);
        plans.retain(|plan| self.selects(requirement_of(plan)));
        let needs_other_tls = match self.configuration {
            Some(name) => claims::withdraw_for_other_tls(&mut plans, name, mode),
            None => BTreeSet::new(),
        };
        let problems: Vec<Problem> = plans.iter().filter_map(why_target_cannot_run).collect();
        if !problems.is_empty() {
            return Err(problems);
        }
        for budget in self.budgets {
            budget.apply(&mut plans).map_err(|message| problem("--budget", message))?;
        }
        Ok(Selection { plans, tls, parameters, needs_other_tls })
    }

    fn selects(&self, requirement: &quorate_spec::Requirement) -> bool {
        let mut names = self.selected.iter().copied().chain(self.required.iter().map(String::as_str));
        self.selected.is_empty() || names.any(|name| name == requirement.id || name == requirement.profile())
    }

    fn subject(&self, etcd: Option<&str>, selection: &Selection) -> Result<Subject, Vec<Problem>> {
        let plans = &selection.plans;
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
        let configuration = self.configuration.map(|name| {
            let description = target.configurations.get(name).and_then(|chosen| chosen.description.as_deref());
            Configuration {
                name: name.to_owned(),
                description: description.map(|text| secrets::redact(text).into_owned()),
                needs_other_tls: selection.needs_other_tls.clone(),
            }
        });
        let name = subject_name(&target.name, self.configuration, plan.scenario.ip_family);
        Ok(Subject {
            key: SubjectKey { target: name, etcd, kubernetes },
            revision: target.revision.clone(),
            fingerprint,
            terms: declared_terms(target),
            configuration,
            tls: Some(selection.tls.clone()),
            parameters: selection.parameters.clone(),
            unclaimed: claims::unclaimed(plans),
        })
    }
}

/// Returns the `target` of a [`SubjectKey`], such as `chart:passwords+ipv6`.
fn subject_name(target: &str, configuration: Option<&str>, family: IpFamily) -> String {
    let name = configuration.map_or(target.to_owned(), |configuration| format!("{target}:{configuration}"));
    if family == IpFamily::Ipv4 { name } else { format!("{name}+{family}") }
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
    for version in requested.iter().map(|version| Some(component.full_version(version))) {
        if !versions.contains(&version) {
            versions.push(version);
        }
    }
    if versions.is_empty() { vec![None] } else { versions }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_spec::{InstallStep, Step};

    fn matrix_of(target: &str, requirement: &str) -> Matrix {
        let images = ImageSettings::default();
        let request = Request {
            selected: vec![requirement],
            required: &[],
            configuration: None,
            etcd_versions: &[],
            kubernetes_versions: &[],
            budgets: &[],
            images: &images,
            cluster_identity: String::new(),
        };
        request.matrix(&Loader { target: Some(target.to_owned()), ..crate::scenarios::loader() }).unwrap()
    }

    #[test]
    fn a_minor_version_stands_for_a_release_that_has_packages_or_an_official_image() {
        let expanded = |versions: &[&str], component| {
            let requested: Vec<String> = versions.iter().map(ToString::to_string).collect();
            versions_to_test(&requested, component).into_iter().flatten().collect::<Vec<_>>()
        };
        let kubernetes = expanded(&["1.34", "1.35", "v1.36", "1.37", "1.35.1"], Component::Node);
        assert_eq!(kubernetes, ["1.34.3", "1.35.8", "1.36.4", "1.37.0", "1.35.1"]);
        assert_eq!(expanded(&["3.5", "3.6", "3.7"], Component::Etcd), ["3.5.30", "3.6.14", "3.7.1"]);
    }

    #[test]
    fn a_run_step_counts_even_if_no_selected_requirement_uses_it() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mine.yaml");
        let text = "name: mine\ncreate: []\nbackup: [{run: [echo]}]\nmembers: {labels: {app: etcd}, service: etcd}\n";
        std::fs::write(&file, text).unwrap();
        assert!(matrix_of(file.to_str().unwrap(), "core/spread").has_run_step());
        assert!(!matrix_of("chart", "core/spread").has_run_step());
    }

    #[test]
    fn after_a_partition_that_grows_with_the_deadline_a_member_has_the_rejoin_deadline() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mine.yaml");
        let text = "\
name: mine
create: [{run: [echo]}]
members: {labels: {app: etcd}, service: etcd}
requirements: {core/drain-while-ill: {deadline: 5m}}
";
        std::fs::write(&file, text).unwrap();
        for (target, seconds) in [("reference", 130), (file.to_str().unwrap(), 300)] {
            let matrix = matrix_of(target, "core/drain-while-ill");
            let last_step = &matrix.plans[0][0].steps.last().unwrap().step;
            let Step::Expect(rejoined) = last_step else { panic!("{last_step:?}") };
            assert_eq!(rejoined.within.map(|span| span.0.as_secs()), Some(seconds), "{target}");
        }
    }

    #[test]
    fn a_subject_is_named_after_its_configuration_and_any_family_but_ipv4() {
        assert_eq!(subject_name("chart", None, IpFamily::Ipv4), "chart");
        assert_eq!(subject_name("chart", Some("passwords"), IpFamily::Ipv4), "chart:passwords");
        assert_eq!(subject_name("chart", None, IpFamily::Dual), "chart+dual");
        assert_eq!(subject_name("chart", Some("passwords"), IpFamily::Ipv6), "chart:passwords+ipv6");
    }

    #[test]
    fn a_configuration_reaches_the_steps_that_deploy_the_target() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mine.yaml");
        let text = "\
name: mine
parameters: {tag: old, label: plain, size: 1}
tls: {none: {scheme: http}, server: {scheme: https}}
configurations: {open: {tls: none, parameters: {tag: 1.10, size: 2, label: '$(namespace), $$(literal)'}}}
create: [{run: [echo, '$(tag)', '$(size)', '$(label)', '$(scheme)']}]
members: {labels: {app: etcd}, service: etcd}
client: {secret: etcd-tls, ca: ca.crt}
";
        std::fs::write(&file, text).unwrap();
        let overrides = vec![("parameters.size".to_owned(), "5".to_owned())];
        let loader = Loader { target: Some(file.display().to_string()), overrides, ..crate::scenarios::loader() };
        let command = |loader: &Loader| match &target_of(&requirements::load_all(loader).unwrap()[0]).create[0] {
            InstallStep::Run(words) => words.join("|"),
            other => panic!("{other:?}"),
        };
        assert_eq!(command(&loader), "echo|old|5|plain|https");
        assert_eq!(command(&loader.with_configuration("open").unwrap()), "echo|1.10|5|quorate, $(literal)|http");
    }
}
