//! What a qualification is to run: the requirements, on each subject. Nothing here needs Docker.

mod budget;
mod fingerprint;

pub(crate) use budget::Budget;

use quorate_lab::images::{Component, ImageSettings};
use quorate_report::{KnownFailure, Requirement, Subject, SubjectKey, Terms};
use quorate_spec::{Loader, Plan, Problem, Source, Target, suggest};

/// Each requirement is the file in here that is named after its ID.
const FOLDER: &str = "scenarios/conformance/";

pub(crate) const PROFILES: [&str; 3] = [quorate_spec::CORE, "tls", "lifecycle"];

pub(crate) struct Choice<'a> {
    /// Profiles and IDs. With none, every requirement.
    pub wanted: Vec<&'a str>,
    pub etcd: &'a [String],
    pub kubernetes: &'a [String],
    pub budgets: &'a [Budget],
    pub images: &'a ImageSettings,
    /// What tells a user's cluster from another. Empty for a lab's.
    pub cluster: String,
}

pub(crate) struct Programme {
    /// The ID of every requirement, selected or not.
    pub suite: Vec<String>,
    pub requirements: Vec<Requirement>,
    pub subjects: Vec<Subject>,
    /// By subject, and then by requirement.
    pub plans: Vec<Vec<Plan>>,
}

fn mistake(place: &str, message: String) -> Vec<Problem> {
    vec![Problem::new(place, 0, message)]
}

fn requirement_of(plan: &Plan) -> &quorate_spec::Requirement {
    plan.scenario.requirement.as_ref().expect("every scenario under `conformance` is a requirement")
}

fn target_of(plan: &Plan) -> &Target {
    &plan.target.as_ref().expect("every requirement runs on kind").0
}

/// Every requirement, in the order of the profiles.
fn all(loader: &Loader) -> Result<Vec<Plan>, Vec<Problem>> {
    let (mut plans, mut problems) = (Vec::new(), Vec::new());
    for path in loader.bundle.keys().filter(|path| path.starts_with(FOLDER)) {
        plans.extend(
            loader.load(&Source::Bundled(path.clone())).map_err(|found| problems.extend(found)).into_iter().flatten(),
        );
    }
    if !problems.is_empty() {
        // The mistakes are the target's or the command line's, and each requirement finds the same ones.
        problems.iter_mut().filter(|problem| problem.file.starts_with(FOLDER)).for_each(|problem| {
            (problem.file, problem.line) = ("the command line".to_owned(), 0);
        });
        problems.sort();
        problems.dedup();
        return Err(problems);
    }
    plans.sort_by_key(|plan| PROFILES.iter().position(|profile| *profile == requirement_of(plan).profile()));
    Ok(plans)
}

/// A minor release such as `1.33` stands for the catalogue's newest of it.
fn complete(version: &str, component: Component) -> String {
    let version = version.trim().trim_start_matches('v');
    let newest = component.versions().into_iter().rfind(|known| known.starts_with(&format!("{version}.")));
    newest.unwrap_or(version).to_owned()
}

impl Choice<'_> {
    fn plans(&self, loader: &Loader) -> Result<Vec<Plan>, Vec<Problem>> {
        let mut plans = all(loader)?;
        let ids: Vec<&str> = plans.iter().map(|plan| requirement_of(plan).id.as_str()).chain(PROFILES).collect();
        if let Some(unknown) = self.wanted.iter().find(|wanted| !ids.contains(wanted)) {
            return Err(mistake(
                "--requirement",
                format!("unknown requirement `{unknown}`; {}", suggest(unknown, ids)),
            ));
        }
        let is_wanted =
            |one: &quorate_spec::Requirement| [&*one.id, one.profile()].iter().any(|name| self.wanted.contains(name));
        plans.retain(|plan| self.wanted.is_empty() || is_wanted(requirement_of(plan)));
        let unfit = plans.iter().filter_map(|plan| {
            let (skip, (_, file)) = (plan.skip().filter(|skip| !skip.excused)?, plan.target.as_ref()?);
            Some(Problem::new(
                &file.to_string(),
                0,
                format!("{} cannot be run, as {}", requirement_of(plan).id, skip.reason),
            ))
        });
        let unfit: Vec<Problem> = unfit.collect();
        if !unfit.is_empty() {
            return Err(unfit);
        }
        for budget in self.budgets {
            budget.impose(&mut plans).map_err(|why| mistake("--budget", why))?;
        }
        Ok(plans)
    }

    fn subject(&self, etcd: Option<&String>, plans: &[Plan]) -> Result<Subject, Vec<Problem>> {
        let (plan, target) = (&plans[0], target_of(&plans[0]));
        let versions = [
            (
                "--etcd",
                self.etcd,
                self.images.fixed_etcd(plan),
                Component::Etcd.version(etcd.or(target.etcd.version.as_ref()).map(String::as_str)),
            ),
            (
                "--kubernetes",
                self.kubernetes,
                self.images.fixed_node(),
                Component::Node.version(plan.scenario.kind.kubernetes.as_deref()),
            ),
        ];
        let [etcd, kubernetes] = versions.map(|(flag, asked, image, version)| match image {
            Some(image) if !asked.is_empty() => {
                Err(mistake(flag, format!("the image {image} is one release; put `{{version}}` in its name")))
            }
            Some(image) => Ok(image.clone()),
            None => Ok(version.to_owned()),
        });
        let terms = target.requirements.iter().map(|(id, terms)| {
            let known = terms.known_failure.clone();
            let known_failure =
                known.map(|known| KnownFailure { link: known.link, why: known.why.unwrap_or_default() });
            (id.clone(), Terms { deadline: terms.deadline.map(|span| span.0.as_secs_f64()), known_failure })
        });
        Ok(Subject {
            key: SubjectKey { target: target.name.clone(), etcd: etcd?, kubernetes: kubernetes? },
            revision: target.revision.clone(),
            fingerprint: fingerprint::of(plans, self.images, &self.cluster)
                .map_err(|error| mistake(&target.name, format!("cannot read its files: {error}")))?,
            terms: terms.collect(),
        })
    }

    pub fn programme(&self, loader: &Loader) -> Result<Programme, Vec<Problem>> {
        let axis = |versions: &[String], component: Component| {
            let mut axis: Vec<Option<String>> = Vec::new();
            for version in versions.iter().map(|version| Some(complete(version, component))) {
                axis.extend((!axis.contains(&version)).then_some(version));
            }
            if axis.is_empty() { vec![None] } else { axis }
        };
        let mut subjects = Vec::new();
        let mut by_subject = Vec::new();
        for kubernetes in axis(self.kubernetes, Component::Node) {
            for etcd in axis(self.etcd, Component::Etcd) {
                let defaults = [("kind.kubernetes", &kubernetes), ("etcd.version", &etcd)];
                let defaults = defaults.iter().filter_map(|(path, version)| Some((*path, (*version).clone()?)));
                let plans = self.plans(&Loader { defaults: defaults.collect(), ..loader.clone() })?;
                subjects.push(self.subject(etcd.as_ref(), &plans)?);
                by_subject.push(plans);
            }
        }
        // The rest of a step's text depends on the target, as its deadline does.
        let kind_of_step = |text: &str| text.split([':', ' ']).next().unwrap_or_default().to_owned();
        let describe = |plan: &Plan| {
            let quorate_spec::Requirement { id, deadline, takes } = requirement_of(plan);
            let sentence = plan.scenario.description.clone().unwrap_or_default();
            Requirement {
                id: id.clone(),
                sentence,
                deadline: Some(deadline.0.as_secs_f64()),
                takes: takes.0.as_secs_f64(),
                steps: plan.all_steps().map(|planned| kind_of_step(&planned.text)).collect(),
            }
        };
        let suite = loader.bundle.keys().filter_map(|path| path.strip_prefix(FOLDER)?.strip_suffix(".yaml"));
        Ok(Programme {
            suite: suite.map(str::to_owned).collect(),
            requirements: by_subject[0].iter().map(describe).collect(),
            subjects,
            plans: by_subject,
        })
    }
}
