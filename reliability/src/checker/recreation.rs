//! A topic that is deleted and created again. The logs are those of the new topic, and a group's rules
//! hold for it as if the old one had never been.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Verdict, demand};
use crate::history::{Actor, Entry, Fact, History, Id, Row, Writes};

/// No record that is known to have been in the deleted topic is sent again to the new one.
pub(super) fn check(history: &History) -> Verdict {
    let Some(creation) = position_of(history, &Fact::TopicCreated) else { return Ok(()) };
    let in_new_topic = BTreeSet::from_iter(history.logs.values().flatten().map(|row| row.id));
    let may_repeat =
        history.entries.iter().filter(|entry| entry.fact == Fact::SenderStarted(Writes::Repeatable));
    let may_repeat = BTreeSet::from_iter(may_repeat.map(|entry| entry.actor));
    for entry in &history.entries[..creation] {
        let Fact::Delivered(rows) = &entry.fact else { continue };
        let crossed = rows
            .iter()
            .find(|row| in_new_topic.contains(&row.id) && !may_repeat.contains(&Actor::behind(row.id)));
        demand!(crossed.is_none(), NothingCrossesTopics, "{crossed:?} is in the new topic too: {entry}");
    }
    Ok(())
}

/// The history without the deliveries, the outputs and the commits that belong to the deleted topic.
pub(super) fn without_deleted_topic(history: &History) -> Cow<'_, History> {
    let (Some(deletion), Some(creation)) =
        (position_of(history, &Fact::TopicDeleted), position_of(history, &Fact::TopicCreated))
    else {
        return Cow::Borrowed(history);
    };
    let sent_before: BTreeSet<Id> = (history.entries[..deletion].iter())
        .filter_map(|entry| if let Fact::Sending(id) = entry.fact { Some(id) } else { None })
        .collect();
    let new_rows = BTreeSet::from_iter(history.logs.values().flatten());
    let is_new = |row: &Row| new_rows.contains(row) || !sent_before.contains(&row.id);
    let new_topic_id = new_topic_id(&history.entries[creation..]);

    let (mut kept, mut old_tickets) = (history.clone(), BTreeSet::new());
    let mut moments = 0..;
    kept.entries.retain_mut(|Entry { actor, fact, .. }| {
        let is_early = moments.next() < Some(creation);
        match fact {
            Fact::Delivered(rows) | Fact::Done(rows) => {
                rows.retain(|row| !is_early && is_new(row));
                !rows.is_empty()
            }
            Fact::CommitAsked { ticket, topic_id, .. }
                if is_early || topic_id.is_some() && *topic_id != new_topic_id =>
            {
                old_tickets.insert((*actor, *ticket));
                false
            }
            Fact::ReadAsked { ticket } if is_early => {
                old_tickets.insert((*actor, *ticket));
                false
            }
            Fact::CommitAccepted { ticket, .. } | Fact::CommitsRead { ticket, .. } => {
                !old_tickets.contains(&(*actor, *ticket))
            }
            _ => true,
        }
    });
    kept.outputs.values_mut().for_each(|rows| rows.retain(is_new));
    Cow::Owned(kept)
}

/// The coordinator accepts a commit only under the id of the topic that exists.
fn new_topic_id(entries: &[Entry]) -> Option<[u8; 16]> {
    let accepted = entries.iter().filter_map(|entry| match &entry.fact {
        Fact::CommitAccepted { ticket, partitions } if !partitions.is_empty() => Some((entry.actor, *ticket)),
        _ => None,
    });
    let accepted = BTreeSet::from_iter(accepted);
    entries.iter().rev().find_map(|entry| match entry.fact {
        Fact::CommitAsked { ticket, topic_id, .. } if accepted.contains(&(entry.actor, ticket)) => topic_id,
        _ => None,
    })
}

fn position_of(history: &History, fact: &Fact) -> Option<usize> {
    history.entries.iter().position(|entry| entry.fact == *fact)
}
