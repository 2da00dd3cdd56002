//! The rows of the chart, and how a crowded one is thinned.

use crate::text::{clipped, counted};
use quorate_judge::history::Micros;
use serde::Serialize;
use std::collections::BTreeMap;

const MAX_LANES_IN_GROUP: usize = 24;
const MAX_LABEL: usize = 100;
const MAX_DETAIL: usize = 300;
const MAX_DETAILS: usize = 6;

/// How an item is drawn. Where items are merged, the greatest stands for them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Look {
    Plain,
    Good,
    Follower,
    Leader,
    Absent,
    Unsettled,
    Fault,
    Bad,
}

/// A stretch of time, or with no `to` a moment. Its text is already safe to show.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Item {
    from: Micros,
    to: Option<Micros>,
    look: Look,
    label: String,
    details: Vec<String>,
    /// The ID of the element that says more.
    #[serde(skip_serializing_if = "Option::is_none")]
    anchor: Option<String>,
    /// How many of the history's items this one stands for.
    #[serde(skip)]
    weight: usize,
    /// The label of the one among them that is shown.
    #[serde(skip)]
    example: Option<String>,
}

impl Item {
    pub fn new(from: Micros, look: Look, label: &str) -> Self {
        Self {
            from,
            to: None,
            look,
            label: clipped(label, MAX_LABEL),
            details: Vec::new(),
            anchor: None,
            weight: 1,
            example: None,
        }
    }

    pub fn until(self, to: Micros) -> Self {
        Self { to: Some(to.max(self.from)), ..self }
    }

    pub fn details<T: AsRef<str>>(mut self, details: impl IntoIterator<Item = T>) -> Self {
        let room = MAX_DETAILS - self.details.len();
        self.details.extend(
            details
                .into_iter()
                .map(|text| clipped(text.as_ref(), MAX_DETAIL))
                .filter(|text| !text.is_empty())
                .take(room),
        );
        self
    }

    pub fn anchor(self, anchor: String) -> Self {
        Self { anchor: Some(anchor), ..self }
    }

    fn end(&self) -> Micros {
        self.to.unwrap_or(self.from)
    }

    fn absorb(&mut self, next: Item) {
        let (from, weight) = (self.from, self.weight + next.weight);
        let to = self.end().max(next.end());
        if next.look > self.look {
            *self = next;
        }
        let example = self.example.get_or_insert_with(|| self.label.clone());
        self.label = format!("{}, such as: {example}", counted(weight, "event"));
        (self.from, self.to, self.weight) = (from, Some(to), weight);
    }
}

/// `items` are in order of time.
#[derive(Debug, Serialize)]
pub(super) struct Lane {
    group: &'static str,
    name: String,
    items: Vec<Item>,
}

impl Lane {
    pub fn new(group: &'static str, name: &str, mut items: Vec<Item>) -> Self {
        items.sort_by_key(|item| item.from);
        Self { group, name: clipped(name, MAX_LABEL), items }
    }

    /// Merges the items that start in the same slot of time, so that a quiet stretch keeps its detail. One that outlasts
    /// a slot stays apart, or a moment's failure would colour all of it. A slot so holds two items at most.
    fn thin(&mut self, limit: usize) {
        if self.items.len() <= limit {
            return;
        }
        let first = self.items[0].from;
        let slot = ((self.items[self.items.len() - 1].from - first) / (limit as u64 / 2).max(1)).saturating_add(1);
        let merges = |last: &Item, item: &Item| {
            let stands_apart = item.end() - item.from > slot && item.from >= last.end();
            (last.from - first) / slot == (item.from - first) / slot && !stands_apart
        };
        let mut kept: Vec<Item> = Vec::new();
        for item in self.items.drain(..) {
            match kept.last_mut() {
                Some(last) if merges(last, &item) => last.absorb(item),
                _ => kept.push(item),
            }
        }
        self.items = kept;
    }
}

/// Thins the most crowded lanes until all together have about `total` items at most.
pub(super) fn thin(lanes: &mut [Lane], total: usize) {
    let mut crowded: Vec<&mut Lane> = lanes.iter_mut().collect();
    crowded.sort_by_key(|lane| std::cmp::Reverse(lane.items.len()));
    let mut left = total;
    while let Some(lane) = crowded.pop() {
        lane.thin((left / (crowded.len() + 1)).max(1));
        left = left.saturating_sub(lane.items.len());
    }
}

/// The lanes of one heading, by name.
#[derive(Default)]
pub(super) struct Group(BTreeMap<String, Vec<Item>>);

impl Group {
    pub fn add(&mut self, lane: &str, item: Item) {
        self.0.entry(lane.to_owned()).or_default().push(item);
    }

    /// Starts a state that lasts until the lane's next one, or until `end`. Seeing the same state again changes nothing.
    pub fn enter(&mut self, lane: &str, state: Item, end: Micros) {
        if let Some(last) = self.0.get_mut(lane).and_then(|items| items.last_mut()) {
            if (last.look, &last.label, &last.details) == (state.look, &state.label, &state.details) {
                return;
            }
            last.to = Some(state.from.max(last.from));
        }
        self.add(lane, state.until(end));
    }

    /// Where there are too many lanes, the last gathers the rest as moments, each naming the lane that it came from.
    pub fn lanes(self, group: &'static str) -> Vec<Lane> {
        let own = if self.0.len() > MAX_LANES_IN_GROUP { MAX_LANES_IN_GROUP - 1 } else { MAX_LANES_IN_GROUP };
        let mut named = self.0.into_iter();
        let mut lanes: Vec<Lane> =
            named.by_ref().take(own).map(|(name, items)| Lane::new(group, &name, items)).collect();
        if named.len() > 0 {
            let name = format!("{} more", named.len());
            let moment = |lane: &str, item: Item| Item {
                to: None,
                label: format!("{}: {}", clipped(lane, MAX_LABEL), item.label),
                ..item
            };
            let items = named.flat_map(|(lane, items)| items.into_iter().map(move |item| moment(&lane, item)));
            lanes.push(Lane::new(group, &name, items.collect()));
        }
        lanes
    }
}
