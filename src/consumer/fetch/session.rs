//! A fetch session: the broker remembers what we asked for, and we send only the changes. Pure.

use std::collections::BTreeMap;

use crate::TopicPartition;
use crate::topic::group_by_topic;
use crate::wire::Uuid;
use crate::wire::messages::{FetchPartition, FetchRequest, FetchTopic, ForgottenTopic};

const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

#[derive(Default)]
pub(super) struct Session {
    id: i32,
    next_epoch: i32,
    by_name: bool,
    /// What the broker remembers.
    sent: BTreeMap<TopicPartition, (Uuid, FetchPartition)>,
}

impl Session {
    /// A request for exactly these partitions, with only the session's fields and the topics set.
    pub(super) fn request(&mut self, wanted: Vec<(TopicPartition, (Uuid, FetchPartition))>) -> FetchRequest {
        let by_name = wanted.iter().any(|(_, (id, _))| *id == Uuid::NONE);
        let is_recreated =
            |(name, (id, _)): &(_, (Uuid, _))| self.sent.get(name).is_some_and(|(old, _)| old != id);
        if by_name != self.by_name || wanted.iter().any(is_recreated) {
            self.restart();
        }
        self.by_name = by_name;

        let changed = wanted.iter().filter(|(name, ask)| self.sent.remove(name).as_ref() != Some(ask));
        let topics = group_by_topic(changed.map(|(name, ask)| (name, ask))).map(|(name, asks)| FetchTopic {
            name,
            topic_id: asks[0].0,
            partitions: asks.into_iter().map(|(_, partition)| partition.clone()).collect(),
        });
        let topics = topics.collect();
        // The broker goes on serving a partition until it is told to forget it.
        let forgotten = group_by_topic(&self.sent).map(|(name, asks)| ForgottenTopic {
            name,
            topic_id: asks[0].0,
            partitions: asks.iter().map(|(_, ask)| ask.partition).collect(),
        });
        let forgotten_topics = forgotten.collect();
        self.sent = wanted.into_iter().collect();
        let (session_id, session_epoch) = (self.id, self.next_epoch);
        FetchRequest { session_id, session_epoch, topics, forgotten_topics, by_name, ..Default::default() }
    }

    pub(super) fn on_response(&mut self, session_id: i32) {
        self.id = session_id;
        if session_id == NO_SESSION {
            self.restart();
        } else {
            self.next_epoch = self.next_epoch.checked_add(1).unwrap_or(1);
        }
    }

    /// Makes the next request a full one. It still names the old session, so the broker drops that.
    pub(super) fn restart(&mut self) {
        self.next_epoch = OPENING_EPOCH;
        self.sent.clear();
    }

    /// The request that frees the broker's memory of us, if it has any.
    pub(super) fn farewell(&self) -> Option<FetchRequest> {
        let (session_id, by_name) = (self.id, self.by_name);
        (session_id != NO_SESSION).then(|| FetchRequest {
            session_id,
            session_epoch: CLOSING_EPOCH,
            by_name,
            ..Default::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for partitions at offsets. Returns the epoch, the partitions sent and those forgotten.
    fn ask(session: &mut Session, id: u128, offsets: &[(u32, i64)]) -> (i32, Vec<u32>, Vec<u32>) {
        let wanted = offsets.iter().map(|&(partition, fetch_offset)| {
            (
                TopicPartition::new("t", partition),
                (Uuid(id), FetchPartition { partition, fetch_offset, ..Default::default() }),
            )
        });
        let request = session.request(wanted.collect());
        let sent =
            request.topics.iter().flat_map(|topic| &topic.partitions).map(|ask| ask.partition).collect();
        (
            request.session_epoch,
            sent,
            request.forgotten_topics.into_iter().flat_map(|topic| topic.partitions).collect(),
        )
    }

    #[test]
    fn only_changes_are_sent() {
        let mut session = Session::default();
        assert_eq!(ask(&mut session, 1, &[(0, 0), (1, 0), (2, 0)]), (0, vec![0, 1, 2], vec![]));
        session.on_response(77);
        assert_eq!(ask(&mut session, 1, &[(0, 0), (1, 9), (3, 0)]), (1, vec![1, 3], vec![2]));
    }

    #[test]
    fn a_refused_session_or_a_recreated_topic_takes_a_full_request() {
        let mut session = Session::default();
        ask(&mut session, 1, &[(0, 0)]);
        session.on_response(NO_SESSION);
        assert_eq!(ask(&mut session, 1, &[(0, 0)]), (0, vec![0], vec![]));
        session.on_response(77);
        assert_eq!(ask(&mut session, 2, &[(0, 0)]), (0, vec![0], vec![]));
    }
}
