//! The chart's rows, called lanes, and the merging of items in a lane that has too many.

use crate::escape::truncated_line;
use crate::text::counted;
use quorate_judge::history::Micros;
use serde::Serialize;
use std::collections::BTreeMap;

const MAX_LANES_IN_GROUP: usize = 24;
const MAX_LABEL: usize = 100;
const MAX_DETAIL: usize = 300;
const MAX_DETAILS: usize = 6;

/// How an item is drawn. When items are merged, the latest variant in this list wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Style {
    Plain,
    Good,
    Follower,
    Leader,
    Absent,
    Warning,
    Outage,
    Fault,
    Bad,
}

/// A period, or an instant if `to` is `None`. Its text is already escaped.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Item {
    from: Micros,
    to: Option<Micros>,
    style: Style,
    label: String,
    details: Vec<String>,
    /// The ID of the element on the page that has more details.
    #[serde(skip_serializing_if = "Option::is_none")]
    anchor: Option<String>,
    /// The number of events that were merged into this item.
    #[serde(skip)]
    event_count: usize,
    /// In a merged item, the label of the event that is shown as an example.
    #[serde(skip)]
    example: Option<String>,
}

impl Item {
    pub fn new(from: Micros, style: Style, label: &str) -> Self {
        Self {
            from,
            to: None,
            style,
            label: truncated_line(label, MAX_LABEL),
            details: Vec::new(),
            anchor: None,
            event_count: 1,
            example: None,
        }
    }

    pub fn until(self, to: Micros) -> Self {
        Self { to: Some(to.max(self.from)), ..self }
    }

    pub fn details<T: AsRef<str>>(mut self, details: impl IntoIterator<Item = T>) -> Self {
        let room = MAX_DETAILS - self.details.len();
        let lines = details.into_iter().map(|text| truncated_line(text.as_ref(), MAX_DETAIL));
        self.details.extend(lines.filter(|line| !line.is_empty()).take(room));
        self
    }

    pub fn anchor(self, anchor: String) -> Self {
        Self { anchor: Some(anchor), ..self }
    }

    fn end(&self) -> Micros {
        self.to.unwrap_or(self.from)
    }

    fn merge(&mut self, next: Item) {
        let from = self.from;
        let event_count = self.event_count + next.event_count;
        let to = self.end().max(next.end());
        if next.style > self.style {
            *self = next;
        }
        let example = self.example.get_or_insert_with(|| self.label.clone());
        self.label = format!("{}, such as: {example}", counted(event_count, "event"));
        self.from = from;
        self.to = Some(to);
        self.event_count = event_count;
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
        Self { group, name: truncated_line(name, MAX_LABEL), items }
    }

    /// Merges items until at most about `limit` are left. The lane is divided into equal time slots, and items that
    /// start in the same slot are merged, so quiet periods keep their detail. An item longer than a slot is not merged,
    /// because a brief failure would then colour that whole item. Each slot therefore keeps at most two items.
    fn limit_items(&mut self, limit: usize) {
        if self.items.len() <= limit {
            return;
        }
        let first = self.items[0].from;
        let span = self.items[self.items.len() - 1].from - first;
        let slot_count = (limit as u64 / 2).max(1);
        let slot = (span / slot_count).saturating_add(1);
        let should_merge = |last: &Item, item: &Item| {
            let is_long_and_separate = item.end() - item.from > slot && item.from >= last.end();
            (last.from - first) / slot == (item.from - first) / slot && !is_long_and_separate
        };
        let mut kept: Vec<Item> = Vec::new();
        for item in self.items.drain(..) {
            match kept.last_mut() {
                Some(last) if should_merge(last, &item) => last.merge(item),
                _ => kept.push(item),
            }
        }
        self.items = kept;
    }
}

/// Merges items until the lanes have about `total` items in all. The smallest lanes are handled first, so that the
/// larger lanes get any unused share of `total`.
pub(super) fn limit_items(lanes: &mut [Lane], total: usize) {
    let mut pending: Vec<&mut Lane> = lanes.iter_mut().collect();
    pending.sort_by_key(|lane| std::cmp::Reverse(lane.items.len()));
    let mut left = total;
    while let Some(lane) = pending.pop() {
        lane.limit_items((left / (pending.len() + 1)).max(1));
        left = left.saturating_sub(lane.items.len());
    }
}

/// The lanes under one heading.
#[derive(Default)]
pub(super) struct LaneGroup {
    items_by_lane: BTreeMap<String, Vec<Item>>,
}

impl LaneGroup {
    pub fn add(&mut self, lane: &str, item: Item) {
        self.items_by_lane.entry(lane.to_owned()).or_default().push(item);
    }

    /// Starts a state that lasts until the lane's next state, or until `end`. A repeat of the current state is ignored.
    pub fn enter(&mut self, lane: &str, state: Item, end: Micros) {
        if let Some(last) = self.items_by_lane.get_mut(lane).and_then(|items| items.last_mut()) {
            if last.style == state.style && last.label == state.label && last.details == state.details {
                return;
            }
            last.to = Some(state.from.max(last.from));
        }
        self.add(lane, state.until(end));
    }

    /// Returns the lanes. If there are too many, the excess lanes are combined into one last lane. It shows their items
    /// as instants, each labelled with the name of its original lane.
    pub fn lanes(self, group: &'static str) -> Vec<Lane> {
        let separate =
            if self.items_by_lane.len() > MAX_LANES_IN_GROUP { MAX_LANES_IN_GROUP - 1 } else { MAX_LANES_IN_GROUP };
        let mut named = self.items_by_lane.into_iter();
        let mut lanes: Vec<Lane> =
            named.by_ref().take(separate).map(|(name, items)| Lane::new(group, &name, items)).collect();
        if named.len() > 0 {
            let name = format!("{} more", named.len());
            let as_instant = |lane: &str, item: Item| Item {
                to: None,
                label: format!("{}: {}", truncated_line(lane, MAX_LABEL), item.label),
                ..item
            };
            let items = named.flat_map(|(lane, items)| items.into_iter().map(move |item| as_instant(&lane, item)));
            lanes.push(Lane::new(group, &name, items.collect()));
        }
        lanes
    }
}
