//! Steps that refer to something need an earlier step to have made it.

use crate::model::{LabKind, Route, Scenario, Side, Step, StepInfo};
use crate::problem::{Problems, suggest};
use crate::value::Selector;

/// The most that a target may be scaled to.
const MOST_MEMBERS: usize = 7;

/// What the steps so far have named, as its sort and its name.
struct Made<'a, 'p, 'q> {
    names: Vec<(&'static str, &'a str)>,
    problems: &'p mut Problems<'q>,
    line: usize,
}

impl<'a> Made<'a, '_, '_> {
    fn makes(&mut self, sort: &'static str, name: &'a str) {
        if self.names.contains(&(sort, name)) {
            self.problems.add(self.line, format!("there is already a {sort} `{name}`; rename one"));
        }
        self.names.push((sort, name));
    }

    fn needs(&mut self, sort: &'static str, name: &str) {
        if !self.names.contains(&(sort, name)) {
            let known = self.names.iter().filter(|(other, _)| *other == sort).map(|(_, name)| name);
            self.problems
                .add(self.line, format!("no earlier step saves the {sort} `{name}`; {}", suggest(name, known)));
        }
    }

    fn revision(&mut self, name: Option<&String>) {
        if let Some(name) = name.filter(|name| name.parse::<u32>().is_err() && *name != "latest") {
            self.needs("revision", name);
        }
    }

    fn follow(&mut self, step: &'a Step, route: Option<&'a Route>) {
        match step {
            Step::Snapshot(name) => self.makes("snapshot", name),
            Step::Restore(restore) => self.needs("snapshot", &restore.resolve().snapshot),
            Step::Put(put) => put.request.lease.iter().for_each(|name| self.needs("lease", name)),
            Step::Get(get) => self.revision(get.request.revision.as_ref()),
            Step::Compact(compact) => self.revision(Some(&compact.request.revision)),
            Step::Lease(lease) => self.makes("lease", &lease.request.name),
            Step::Revoke(revoke) => self.needs("lease", &revoke.request.lease),
            Step::Watch(watch) => {
                self.revision(watch.request.from.as_ref());
                self.makes("watch", &watch.request.name);
            }
            Step::Certificate(issue) => self.names.extend(issue.name.as_deref().map(|name| ("certificate", name))),
            Step::Expect(expect) => {
                expect.watch.iter().for_each(|watch| self.needs("watch", &watch.name));
                expect.lease.iter().for_each(|lease| self.needs("lease", &lease.name));
                expect.tls.iter().flat_map(|tls| &tls.certificate).for_each(|name| self.needs("certificate", name));
            }
            _ => {}
        }
        route.iter().flat_map(|route| &route.save).for_each(|name| self.makes("revision", name));
    }
}

pub(crate) fn order<'a>(scenario: &Scenario, steps: impl Iterator<Item = (&'a Step, usize)>, problems: &mut Problems) {
    let containers = scenario.lab == LabKind::Containers;
    // A target may be scaled by a later step, so only the containers lab knows its size in advance.
    let mut members = if containers { scenario.etcd.members } else { MOST_MEMBERS };
    let (mut made, mut aimed, mut has_api) = (Made { names: Vec::new(), problems, line: 0 }, false, !containers);
    let mut deleted = false;
    for (step, line) in steps {
        made.line = line;
        let info = step.info(scenario.lab);
        made.follow(step, info.route);
        if !aimed && info.selectors().any(|selector| selector == Selector::Last) {
            made.problems.add(line, "`last` means the members of an earlier fault, and there is none; name a member");
        }
        enough_members(step, &info, members, line, made.problems);
        if info.uses_api_server && !has_api {
            let advice = "use `lab: kind`, or start one with an `apiserver` step";
            made.problems.add(line, format!("this step needs Kubernetes, which the containers lab lacks; {advice}"));
        }
        if !deleted && matches!(step, Step::Expect(expect) if expect.leftovers.is_some()) {
            made.problems.add(line, "`leftovers` are what a deletion leaves; put `cluster: delete` before this step");
        }
        deleted |= matches!(step, Step::Cluster(_));
        has_api |= matches!(step, Step::Apiserver(_));
        aimed |= info.targets.is_some() || matches!(step, Step::AddMember(_));
        members += usize::from(matches!(step, Step::AddMember(new) if new.instead_of.is_none()));
    }
}

fn enough_members(step: &Step, info: &StepInfo, members: usize, line: usize, problems: &mut Problems) {
    if let Step::Partition(partition) = step
        && let partition = partition.resolve()
        && partition.from == Side::Peers
        && (partition.members == Selector::All || members == 1)
    {
        let advice = "cut off fewer members, or use `from: clients`";
        problems.add(line, format!("no peer is left on the other side of this partition; {advice}"));
    }
    for selector in info.selectors() {
        let needs = match selector {
            Selector::Member(index) => index.saturating_add(1),
            Selector::Follower | Selector::Followers => 2,
            Selector::Minority => 3,
            _ => 1,
        };
        if needs > members {
            let advice = format!("the members are etcd-0 to etcd-{}", members - 1);
            problems.add(line, format!("`{selector}` needs at least {needs} members; {advice}"));
        }
    }
}
