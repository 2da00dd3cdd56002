//! Shared strings for keys, values and names. A long history repeats most of them, so each is stored only once.

use super::{Event, Op, OpResult, Outcome, Request, WatchReply};

pub type Text = arcstr::ArcStr;

#[derive(Default)]
pub(super) struct Interner(foldhash::HashSet<Text>);

impl Interner {
    /// Replaces each string of the event with an equal string from an earlier event, if there is one.
    pub fn intern_event(&mut self, event: &mut Event) {
        match event {
            Event::Invoke { member, request, .. } => {
                self.intern([member]);
                match request {
                    Request::Op(op) => self.intern_op(op),
                    Request::Txn(txn) => {
                        self.intern(txn.when.iter_mut().map(|compare| &mut compare.key));
                        txn.then.iter_mut().chain(txn.otherwise.iter_mut()).for_each(|op| self.intern_op(op));
                    }
                    _ => {}
                }
            }
            Event::Return { outcome: Outcome::Ok(reply), .. } => {
                for result in reply.results.iter_mut() {
                    if let OpResult::Range { kvs, .. } = result {
                        self.intern(kvs.iter_mut().flat_map(|kv| [&mut kv.key, &mut kv.value]));
                    }
                }
            }
            Event::WatchReply { reply: WatchReply::Events(events), .. } => {
                for event in events.iter_mut() {
                    self.intern([&mut event.key]);
                    self.intern(&mut event.value);
                    self.intern(&mut event.previous);
                }
            }
            Event::Log { source, file, .. } => self.intern([source, file]),
            _ => {}
        }
    }

    fn intern_op(&mut self, op: &mut Op) {
        match op {
            Op::Put { key, value, .. } => self.intern([key, value]),
            Op::Range { key, end, .. } | Op::Delete { key, end } => self.intern(end.iter_mut().chain([key])),
        }
    }

    fn intern<'a>(&mut self, texts: impl IntoIterator<Item = &'a mut Text>) {
        for text in texts {
            match self.0.get(text) {
                Some(known) => text.clone_from(known),
                None => drop(self.0.insert(text.clone())),
            }
        }
    }
}
