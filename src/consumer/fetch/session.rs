//! A fetch session (KIP-227): the broker remembers what we asked for, and we send only the changes.

use crate::TopicPartition;
use crate::topic::group_by_topic;
use crate::wire::Uuid;
use crate::wire::messages::{FetchPartition, FetchRequest, FetchTopic, ForgottenTopic};

const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

/// One partition of a session.
pub(super) struct SessionPartition {
    pub(super) name: TopicPartition,
    pub(super) topic_id: Uuid,
    pub(super) fetch: FetchPartition,
    /// A broker fills a response in order, so those that have waited longest go first.
    pub(super) last_served: u64,
}

#[derive(Default)]
pub(super) struct FetchSession {
    id: i32,
    next_epoch: i32,
    by_name: bool,
    /// What the broker remembers, in the order of the names.
    sent: Vec<SessionPartition>,
}

impl FetchSession {
    /// A request for exactly these partitions, which come in the order of their names. Only the
    /// session's fields and the topics are set.
    pub(super) fn request(&mut self, wanted: Vec<SessionPartition>) -> FetchRequest {
        debug_assert!(wanted.is_sorted_by_key(|partition| &partition.name));
        let by_name = wanted.iter().any(|partition| partition.topic_id == Uuid::NONE);
        let changes = Changes::between(&self.sent, &wanted).filter(|_| by_name == self.by_name);
        let must_restart = changes.is_none();
        let Changes { mut changed, dropped } =
            changes.unwrap_or_else(|| Changes { changed: wanted.iter().collect(), dropped: Vec::new() });

        changed.sort_by_key(|partition| partition.last_served);
        let topics = by_topic(changed).map(|(name, partitions)| FetchTopic {
            name,
            topic_id: partitions[0].topic_id,
            partitions: partitions.iter().map(|partition| partition.fetch.clone()).collect(),
        });
        // The broker goes on serving a partition until it is told to forget it.
        let forgotten = by_topic(dropped).map(|(name, partitions)| ForgottenTopic {
            name,
            topic_id: partitions[0].topic_id,
            partitions: partitions.iter().map(|partition| partition.fetch.partition).collect(),
        });
        let (topics, forgotten_topics) = (topics.collect(), forgotten.collect());
        if must_restart {
            self.restart();
        }
        self.sent = wanted;
        self.by_name = by_name;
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

    /// The request that closes the session, if the broker has one.
    pub(super) fn close_request(&self) -> Option<FetchRequest> {
        let (session_id, by_name) = (self.id, self.by_name);
        (session_id != NO_SESSION).then(|| FetchRequest {
            session_id,
            session_epoch: CLOSING_EPOCH,
            by_name,
            ..Default::default()
        })
    }
}

#[derive(Default)]
struct Changes<'a> {
    changed: Vec<&'a SessionPartition>,
    dropped: Vec<&'a SessionPartition>,
}

impl<'a> Changes<'a> {
    /// Walks the two sorted lists side by side. `None` if a topic has been recreated.
    fn between(sent: &'a [SessionPartition], wanted: &'a [SessionPartition]) -> Option<Self> {
        let (mut changes, mut sent) = (Self::default(), sent.iter().peekable());
        for partition in wanted {
            let name = &partition.name;
            let is_same = |old: &&SessionPartition| {
                old.name.partition() == name.partition() && old.name.has_topic_of(name)
            };
            while let Some(old) = sent.next_if(|old| !is_same(old) && old.name < *name) {
                changes.dropped.push(old);
            }
            match sent.next_if(is_same) {
                Some(old) if old.topic_id != partition.topic_id => return None,
                Some(old) if old.fetch == partition.fetch => {}
                _ => changes.changed.push(partition),
            }
        }
        changes.dropped.extend(sent);
        Some(changes)
    }
}

fn by_topic(partitions: Vec<&SessionPartition>) -> impl Iterator<Item = (String, Vec<&SessionPartition>)> {
    group_by_topic(partitions.into_iter().map(|partition| (&partition.name, partition)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for partitions at offsets. Returns the epoch, the partitions sent and those forgotten.
    fn request(session: &mut FetchSession, id: u128, offsets: &[(u32, i64)]) -> (i32, Vec<u32>, Vec<u32>) {
        let wanted = offsets.iter().map(|&(partition, fetch_offset)| SessionPartition {
            name: TopicPartition::new("t", partition),
            topic_id: Uuid(id),
            fetch: FetchPartition { partition, fetch_offset, ..Default::default() },
            last_served: fetch_offset as u64,
        });
        let request = session.request(wanted.collect());
        let sent =
            request.topics.iter().flat_map(|topic| &topic.partitions).map(|fetch| fetch.partition).collect();
        (
            request.session_epoch,
            sent,
            request.forgotten_topics.into_iter().flat_map(|topic| topic.partitions).collect(),
        )
    }

    #[test]
    fn only_changes_are_sent_and_the_longest_unserved_go_first() {
        let mut session = FetchSession::default();
        assert_eq!(request(&mut session, 1, &[(0, 0), (1, 0), (2, 0)]), (0, vec![0, 1, 2], vec![]));
        session.on_response(77);
        assert_eq!(request(&mut session, 1, &[(0, 0), (1, 9), (3, 0)]), (1, vec![3, 1], vec![2]));
        session.on_response(77);
        assert_eq!(request(&mut session, 1, &[(1, 9)]), (2, vec![], vec![0, 3]));
    }

    #[test]
    fn a_refused_session_or_a_recreated_topic_takes_a_full_request() {
        let mut session = FetchSession::default();
        request(&mut session, 1, &[(0, 0)]);
        session.on_response(NO_SESSION);
        assert_eq!(request(&mut session, 1, &[(0, 0)]), (0, vec![0], vec![]));
        session.on_response(77);
        assert_eq!(request(&mut session, 2, &[(0, 0)]), (0, vec![0], vec![]));
    }
}
