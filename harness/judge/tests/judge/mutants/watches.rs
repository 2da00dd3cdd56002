//! Watches that skip, invent, repeat or reorder events, that report the wrong progress, or that fall silent.

use super::Expected::{Failure, NoPass};
use super::mutant::{Mutant, UNUSED};
use super::recording::{Message, Recording, Watch};
use super::{Expected, MutantRunner};
use quorate_judge::history::*;

const CHECK_FAILS: Expected = Failure("watches");

/// A message with events, and the next message of the same watch that has events.
#[derive(Clone, Copy)]
struct Target {
    watch: &'static Watch,
    message: &'static Message,
    next: &'static Message,
}

pub fn mutate(runner: &mut MutantRunner) {
    events(runner);
    previous_values(runner);
    order(runner);
    notifications(runner);
    silence(runner);
}

fn is_acknowledged(original: &Recording, watch: &Watch, event: &WatchEvent) -> bool {
    let calls = original.calls.iter().filter(|call| call.restores == watch.restores);
    calls.into_iter().any(|call| call.reply.revision == event.revision && call.wrote())
}

fn target(mutant: &mut Mutant, wanted: impl Fn(&Target) -> bool) -> Option<Target> {
    let mut targets = Vec::new();
    for watch in &mutant.original.watches {
        let with_events: Vec<_> = watch.messages.iter().filter(|message| !message.events().is_empty()).collect();
        targets.extend(with_events.windows(2).map(|pair| Target { watch, message: pair[0], next: pair[1] }));
    }
    let target = mutant.pick(targets, |target| Some(target).filter(&wanted))?;
    mutant.picked.push(format!("line {}", target.message.record + 2));
    Some(target)
}

/// Picks a target whose first event comes from an acknowledged put, or from an acknowledged delete if `is_put` is
/// false.
fn acknowledged(mutant: &mut Mutant, is_put: bool) -> Option<Target> {
    let original = mutant.original;
    target(mutant, |target| {
        let first = &target.message.events()[0];
        first.value.is_some() == is_put && is_acknowledged(original, target.watch, first)
    })
}

fn replace(mutant: &mut Mutant, message: &Message, new: WatchReply) -> Option<()> {
    let Event::WatchReply { reply, .. } = mutant.event(message.record) else { return None };
    *reply = new;
    Some(())
}

fn edit_events(mutant: &mut Mutant, message: &Message, edit: impl FnOnce(&mut Vec<WatchEvent>)) -> Option<()> {
    let mut events = message.events().to_vec();
    edit(&mut events);
    if events.is_empty() {
        mutant.history.records.remove(message.record);
        return Some(());
    }
    replace(mutant, message, WatchReply::Events(events.into()))
}

fn add_after(mutant: &mut Mutant, target: Target, reply: WatchReply) -> Option<()> {
    mutant.insert_after(target.message.record, Event::WatchReply { watch: target.watch.id, reply })
}

fn last_revision(message: &Message) -> i64 {
    message.events().last().map_or(0, |event| event.revision)
}

fn events(runner: &mut MutantRunner) {
    type Edit = fn(&mut Vec<WatchEvent>);
    let edits: [(&str, Edit); 9] = [
        ("is skipped", |events| _ = events.remove(0)),
        ("comes twice in its message", |events| events.insert(0, events[0].clone())),
        ("has a value that nobody wrote", |events| events[0].value = Some("invented".into())),
        ("has a key that nobody wrote", |events| events[0].key = format!("{}!", events[0].key).into()),
        ("has a key outside the watch's range", |events| events[0].key = "/quorate/!".into()),
        ("comes with one that did not happen", |events| {
            events.insert(0, WatchEvent { key: format!("{}!", events[0].key).into(), ..events[0].clone() })
        }),
        ("has too low a revision", |events| events[0].revision -= 1),
        ("has too high a revision", |events| events[0].revision += 1),
        ("has no revision", |events| events[0].revision = 0),
    ];
    for (kind, is_put) in [("put", true), ("deletion", false)] {
        for (what, edit) in edits {
            runner.add(&format!("the event of a {kind} {what}"), CHECK_FAILS, |mutant| {
                let target = acknowledged(mutant, is_put)?;
                edit_events(mutant, target.message, edit)
            });
        }
    }
    runner.add("a put is delivered as a deletion", CHECK_FAILS, |mutant| {
        let target = acknowledged(mutant, true)?;
        edit_events(mutant, target.message, |events| events[0].value = None)
    });
    runner.add("the end of a lease is delivered for only some of its keys", CHECK_FAILS, |mutant| {
        let target = target(mutant, deletes_two_keys)?;
        edit_events(mutant, target.message, |events| _ = events.remove(0))
    });
}

/// Mutates what an event says about its key's previous state.
fn previous_values(runner: &mut MutantRunner) {
    type Edit = fn(&mut WatchEvent);
    let edits: [(&str, Edit); 3] = [
        ("an event has a previous value that nobody wrote", |event| event.previous = Some("invented".into())),
        ("an event has its own value as the previous one", |event| event.previous = event.value.clone()),
        ("an update is delivered as a creation", |event| event.created = Some(true)),
    ];
    for (name, edit) in edits {
        runner.add(name, CHECK_FAILS, |mutant| {
            let is_update = |event: &WatchEvent| event.value.is_some() && event.previous.is_some();
            let target = target(mutant, |target| is_update(&target.message.events()[0]))?;
            edit_events(mutant, target.message, |events| edit(&mut events[0]))
        });
    }
}

fn deletes_two_keys(target: &Target) -> bool {
    matches!(target.message.events(), [first, second, ..] if first.revision == second.revision && first.value.is_none())
}

fn order(runner: &mut MutantRunner) {
    runner.add("a message comes twice", CHECK_FAILS, |mutant| {
        let target = target(mutant, |_| true)?;
        add_after(mutant, target, target.message.reply.clone())
    });
    runner.add("two messages change places", CHECK_FAILS, |mutant| {
        let Target { message, next, .. } = target(mutant, |_| true)?;
        replace(mutant, message, next.reply.clone())?;
        replace(mutant, next, message.reply.clone())
    });
    runner.add("a message is out of order in itself", CHECK_FAILS, |mutant| {
        let Target { message, next, .. } = target(mutant, |_| true)?;
        replace(mutant, next, WatchReply::Events([next.events(), message.events()].concat().into()))?;
        edit_events(mutant, message, Vec::clear)
    });
    runner.add("a revision is split over two messages", CHECK_FAILS, |mutant| {
        let target = target(mutant, deletes_two_keys)?;
        edit_events(mutant, target.message, |events| events.truncate(1))?;
        add_after(mutant, target, WatchReply::Events(target.message.events()[1..].to_vec().into()))
    });
    runner.add("an event comes before its write is sent", CHECK_FAILS, |mutant| {
        let calls = &mutant.original.calls;
        let target = target(mutant, |Target { watch, message, next }| {
            let mut later = calls.iter().filter(|call| call.restores == watch.restores && call.invoked > message.at);
            later.any(|call| call.wrote() && call.reply.revision == last_revision(next))
        })?;
        edit_events(mutant, target.message, |events| events.extend_from_slice(target.next.events()))?;
        edit_events(mutant, target.next, Vec::clear)
    });
    runner.add("a watch delivers an event from before its start", CHECK_FAILS, |mutant| {
        let target = target(mutant, |_| true)?;
        let Event::WatchOpened { from, .. } = mutant.event(target.watch.open_record) else { return None };
        *from = last_revision(target.message) + 1;
        Some(())
    });
    runner.add("a resumed watch leaves out its first event", CHECK_FAILS, |mutant| {
        let original = mutant.original;
        let target = target(mutant, |Target { watch, message, .. }| {
            let first = watch.messages.iter().find(|message| !message.events().is_empty());
            watch.resumes.is_some()
                && first.is_some_and(|first| first.record == message.record)
                && is_acknowledged(original, watch, &message.events()[0])
        })?;
        edit_events(mutant, target.message, Vec::clear)
    });
}

fn notifications(runner: &mut MutantRunner) {
    type Notification = fn(Target) -> WatchReply;
    let notifications: [(&str, Notification); 6] = [
        ("progress is behind an event", |at| WatchReply::Progress { revision: last_revision(at.message) - 1 }),
        ("progress overtakes an event", |at| WatchReply::Progress { revision: last_revision(at.next) }),
        ("events follow the closing of a watch", |_| WatchReply::Closed { error: "cancelled".to_owned() }),
        ("progress has no revision", |_| WatchReply::Progress { revision: 0 }),
        ("a watch is created twice", |at| WatchReply::Created { revision: last_revision(at.message) }),
        ("events follow a cancellation", |at| WatchReply::Compacted { revision: last_revision(at.message) + 2 }),
    ];
    for (name, notification) in notifications {
        runner.add(name, CHECK_FAILS, |mutant| {
            let target = target(mutant, |_| true)?;
            add_after(mutant, target, notification(target))
        });
    }
    runner.add("progress is behind earlier progress", CHECK_FAILS, |mutant| {
        let target = target(mutant, |at| {
            at.next.events()[0].revision > last_revision(at.message) + 1 && at.next.at > at.message.at
        })?;
        // Both go just before the next event, by when the store is known to have reached them.
        let revision = last_revision(target.message);
        let progress = [revision + 1, revision].map(|revision| Record {
            at: target.next.at,
            event: Event::WatchReply { watch: target.watch.id, reply: WatchReply::Progress { revision } },
        });
        mutant.history.records.splice(target.next.record..target.next.record, progress);
        Some(())
    });
    let endings: [(&str, Notification); 4] = [
        ("progress is ahead of the store", |_| WatchReply::Progress { revision: UNUSED }),
        ("a compaction is ahead of the store", |_| WatchReply::Compacted { revision: UNUSED }),
        ("a compaction has no revision", |_| WatchReply::Compacted { revision: 0 }),
        ("a watch is cancelled over a compaction that it had passed", |at| WatchReply::Compacted {
            revision: last_revision(at.message),
        }),
    ];
    for (name, ending) in endings {
        runner.add(name, CHECK_FAILS, |mutant| {
            let original = mutant.original;
            let target = target(mutant, |at| original.has_write_after(at.message.at, at.watch.restores))?;
            for later in target.watch.messages.iter().rev().take_while(|later| later.record > target.message.record) {
                mutant.history.records.remove(later.record);
            }
            add_after(mutant, target, ending(target))
        });
    }
    for revision in [-1, UNUSED] {
        runner.add(&format!("a watch is created at revision {revision}"), CHECK_FAILS, |mutant| {
            let original = mutant.original;
            let target = target(mutant, |at| original.has_write_after(at.message.at, at.watch.restores))?;
            let created =
                target.watch.messages.iter().find(|first| matches!(first.reply, WatchReply::Created { .. }))?;
            replace(mutant, created, WatchReply::Created { revision })
        });
    }
}

fn silence(runner: &mut MutantRunner) {
    let is_event_or_progress =
        |reply: &WatchReply| matches!(reply, WatchReply::Events(_) | WatchReply::Progress { .. });
    runner.add("no watch delivers an event", NoPass, |mutant| {
        mutant.remove(|event| matches!(event, Event::WatchReply { reply: WatchReply::Events(_), .. }))
    });
    runner.add("no watch delivers an event or progress", NoPass, |mutant| {
        mutant.remove(|event| matches!(event, Event::WatchReply { reply, .. } if is_event_or_progress(reply)))
    });
    runner
        .add("no watch has a reply", NoPass, |mutant| mutant.remove(|event| matches!(event, Event::WatchReply { .. })));
    runner.add("a watch misses the last write, which it must catch up with", NoPass, |mutant| {
        let last_write = mutant.call(|call| call.read_back && call.wrote())?.reply.revision;
        let reaches_it = |message: &&Message| match message.reply {
            WatchReply::Progress { revision } => revision >= last_write,
            _ => last_revision(message) >= last_write,
        };
        let delivers_it = |message: &Message| message.events().iter().any(|event| event.revision == last_write);
        let watch =
            mutant.pick(&mutant.original.watches, |watch| watch.messages.iter().any(delivers_it).then_some(watch))?;
        for message in watch.messages.iter().rev().filter(reaches_it) {
            mutant.history.records.remove(message.record);
        }
        Some(())
    });
    runner.add("the watches of one client are silent", NoPass, |mutant| {
        let client = target(mutant, |at| at.watch.resumes.is_some() && at.watch.from > 1)?.watch.client;
        let own: Vec<_> = mutant.original.watches.iter().filter(|watch| watch.client == client).collect();
        let is_own = |id: u64| own.iter().any(|watch| watch.id == id);
        mutant.remove(|event| matches!(event, Event::WatchReply { watch, reply } if is_own(*watch) && is_event_or_progress(reply)))
    });
}
