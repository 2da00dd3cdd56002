//! The keys, values and names of calls. A long history repeats most of them, and holds each once.

use super::{Event, Op, OpResult, Outcome, Request, WatchReply};

pub type Text = arcstr::ArcStr;

#[derive(Default)]
pub(super) struct Texts(foldhash::HashSet<Text>);

impl Texts {
    /// Makes the event point to texts that earlier events have.
    pub fn share(&mut self, event: &mut Event) {
        match event {
            Event::Invoke { member, request, .. } => {
                self.all([member]);
                match request {
                    Request::Op(op) => self.op(op),
                    Request::Txn(txn) => {
                        self.all(txn.when.iter_mut().map(|compare| &mut compare.key));
                        txn.then.iter_mut().chain(txn.otherwise.iter_mut()).for_each(|op| self.op(op));
                    }
                    _ => {}
                }
            }
            Event::Return { outcome: Outcome::Ok(reply), .. } => {
                for result in reply.results.iter_mut() {
                    if let OpResult::Range { kvs, .. } = result {
                        self.all(kvs.iter_mut().flat_map(|kv| [&mut kv.key, &mut kv.value]));
                    }
                }
            }
            Event::WatchReply { reply: WatchReply::Events(events), .. } => {
                self.all(
                    events
                        .iter_mut()
                        .flat_map(|event| event.value.iter_mut().chain(&mut event.previous).chain([&mut event.key])),
                );
            }
            Event::Log { source, file, .. } => self.all([source, file]),
            _ => {}
        }
    }

    fn op(&mut self, op: &mut Op) {
        match op {
            Op::Put { key, value, .. } => self.all([key, value]),
            Op::Range { key, end, .. } | Op::Delete { key, end } => self.all(end.iter_mut().chain([key])),
        }
    }

    fn all<'a>(&mut self, texts: impl IntoIterator<Item = &'a mut Text>) {
        for text in texts {
            match self.0.get(text) {
                Some(known) => text.clone_from(known),
                None => drop(self.0.insert(text.clone())),
            }
        }
    }
}
