//! The methods of [`Consumer`], with librdkafka's errors.

use std::collections::BTreeSet;
use std::ffi::CString;

use ottla::{CommittedOffset, TopicPartition};

use super::member::as_pattern;
use super::state::{Offsets, State};
use super::{BaseConsumer, CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata, RebalanceProtocol};
use crate::client::Client;
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code, code_of};
use crate::groups::GroupList;
use crate::message::{BorrowedMessage, Message};
use crate::metadata::Metadata;
use crate::topic_partition_list::{Offset, TopicPartitionList};
use crate::util::Timeout;

fn refusal(code: Code) -> KafkaError {
    KafkaError::Subscription(code.text().to_owned())
}

/// rdkafka gives the name of the code for some calls, and its text for others.
fn named_refusal(code: Code) -> KafkaError {
    KafkaError::Subscription(code.short_name())
}

fn offset_after(message: &BorrowedMessage<'_>) -> CommittedOffset {
    CommittedOffset::new(message.offset() + 1).with_leader_epoch(message.leader_epoch())
}

impl<C: ConsumerContext> BaseConsumer<C> {
    fn commit_chosen(
        &self,
        mode: CommitMode,
        choose: impl FnOnce(&State) -> Result<Offsets, Code>,
    ) -> KafkaResult<()> {
        let queued = self.shared.with(|state| {
            state.require_group()?;
            Ok(match (mode, choose(state)) {
                (CommitMode::Async, offsets) => {
                    state.commit_later(offsets.unwrap_or_default(), false);
                    None
                }
                (CommitMode::Sync, offsets) => {
                    Some(state.commit(Some(offsets?).filter(|all| !all.is_empty()).ok_or(Code::NoOffset)?))
                }
            })
        });
        let outcome = queued.and_then(|queued| {
            let Some(outcome) = queued else { return Ok(()) };
            self.client.wait(None, outcome).and_then(Result::ok).unwrap_or(Err(Code::Fail))
        });
        outcome.map_err(KafkaError::ConsumerCommit)
    }

    fn set_paused(&self, partitions: &TopicPartitionList, is_paused: bool) -> KafkaResult<()> {
        self.shared.with(|state| {
            for element in partitions.iter() {
                element.set_error(state.set_paused(element.topic(), element.partition(), is_paused).err());
            }
        });
        Ok(())
    }

    fn list(&self, list: impl FnOnce(&State) -> TopicPartitionList) -> KafkaResult<TopicPartitionList> {
        self.shared
            .with(|state| state.require_group().map(|()| list(state)))
            .map_err(KafkaError::MetadataFetch)
    }
}

impl<C: ConsumerContext> Consumer<C> for BaseConsumer<C> {
    fn client(&self) -> &Client<C> {
        &self.client
    }

    fn group_metadata(&self) -> Option<ConsumerGroupMetadata> {
        let own = self.shared.with(|state| {
            let present = state.group.member.as_ref().and_then(|member| member.membership().ok());
            present.or_else(|| state.group.last_membership.clone())
        });
        own.or_else(|| self.shared.outsider.as_ref()?.membership().ok()).map(ConsumerGroupMetadata)
    }

    fn subscribe(&self, topics: &[&str]) -> KafkaResult<()> {
        let names = Vec::from_iter(BTreeSet::from_iter(topics.iter().map(|topic| (*topic).to_owned())));
        let is_valid = !topics.is_empty()
            && names.len() == topics.len()
            && !topics.contains(&"")
            && as_pattern(&names).is_none_or(|pattern| regex_lite::Regex::new(&pattern).is_ok());
        let subscribed = self.shared.with(|state| match state.require_group() {
            Ok(()) if !is_valid => Err(Code::InvalidArgument),
            Ok(()) if self.client.core.inbox.fatal().is_some() => Err(Code::Fatal),
            allowed => allowed.map(|()| state.subscribe(names)),
        });
        subscribed.map_err(refusal)
    }

    fn unsubscribe(&self) {
        self.shared.with(|state| state.subscribe(Vec::new()));
    }

    fn assign(&self, assignment: &TopicPartitionList) -> KafkaResult<()> {
        self.shared.with(|state| state.assign(assignment)).map_err(refusal)
    }

    fn unassign(&self) -> KafkaResult<()> {
        self.assign(&TopicPartitionList::new())
    }

    fn incremental_assign(&self, assignment: &TopicPartitionList) -> KafkaResult<()> {
        self.shared.with(|state| state.assign_more(assignment)).map_err(named_refusal)
    }

    fn incremental_unassign(&self, assignment: &TopicPartitionList) -> KafkaResult<()> {
        self.shared.with(|state| state.unassign_some(assignment)).map_err(named_refusal)
    }

    fn seek<T: Into<Timeout>>(&self, topic: &str, partition: i32, offset: Offset, _: T) -> KafkaResult<()> {
        CString::new(topic)?;
        offset.to_raw().ok_or_else(|| KafkaError::Seek("Local: Unrepresentable offset".to_owned()))?;
        self.shared
            .with(|state| state.seek(topic, partition, offset))
            .map_err(|code| KafkaError::Seek(code.text().to_owned()))
    }

    fn seek_partitions<T: Into<Timeout>>(
        &self,
        list: TopicPartitionList,
        _: T,
    ) -> KafkaResult<TopicPartitionList> {
        if list.count() == 0 {
            return Err(KafkaError::Seek(Code::InvalidArgument.short_name()));
        }
        self.shared.with(|state| {
            for element in list.iter() {
                element.set_error(
                    state
                        .seek(element.topic(), element.partition(), element.offset())
                        .err()
                        .and(Some(Code::State)),
                );
            }
        });
        Ok(list)
    }

    fn commit(&self, list: &TopicPartitionList, mode: CommitMode) -> KafkaResult<()> {
        let offsets = list.iter().filter_map(|element| element.to_commit()).collect();
        self.commit_chosen(mode, |_| Ok(offsets))
    }

    fn commit_consumer_state(&self, mode: CommitMode) -> KafkaResult<()> {
        self.commit_chosen(mode, State::stored_offsets)
    }

    fn commit_message(&self, message: &BorrowedMessage<'_>, mode: CommitMode) -> KafkaResult<()> {
        let name = TopicPartition::new(message.topic(), message.partition() as u32);
        self.commit_chosen(mode, |_| Ok([(name, offset_after(message))].into()))
    }

    fn store_offset(&self, topic: &str, partition: i32, offset: i64) -> KafkaResult<()> {
        let next = Some(offset.saturating_add(1)).filter(|next| *next >= 0).map(CommittedOffset::new);
        self.shared.with(|state| state.store(topic, partition, next)).map_err(KafkaError::StoreOffset)
    }

    fn store_offset_from_message(&self, message: &BorrowedMessage<'_>) -> KafkaResult<()> {
        let next = Some(offset_after(message));
        self.shared
            .with(|state| state.store(message.topic(), message.partition(), next))
            .map_err(KafkaError::StoreOffset)
    }

    fn store_offsets(&self, list: &TopicPartitionList) -> KafkaResult<()> {
        let stored = self.shared.with(|state| {
            if state.options.stores_automatically {
                return Err(Code::InvalidArgument);
            }
            let results = list.iter().map(|element| {
                let result = state.store(
                    element.topic(),
                    element.partition(),
                    element.to_commit().map(|(_, offset)| offset),
                );
                element.set_error(result.err());
                result
            });
            results.reduce(Result::or).unwrap_or(Ok(()))
        });
        stored.map_err(KafkaError::StoreOffset)
    }

    fn subscription(&self) -> KafkaResult<TopicPartitionList> {
        self.list(|state| {
            state.group.subscription.iter().map(|topic| (topic.clone(), -1, Offset::Invalid)).collect()
        })
    }

    fn assignment(&self) -> KafkaResult<TopicPartitionList> {
        self.list(State::assignment)
    }

    fn assignment_lost(&self) -> bool {
        self.shared.with(|state| state.group.is_lost())
    }

    fn committed<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<TopicPartitionList> {
        self.committed_offsets(self.assignment()?, timeout)
    }

    fn committed_offsets<T: Into<Timeout>>(
        &self,
        list: TopicPartitionList,
        timeout: T,
    ) -> KafkaResult<TopicPartitionList> {
        let outsider = self.shared.outsider.clone().ok_or(KafkaError::MetadataFetch(Code::UnknownGroup))?;
        let (shared, names) =
            (self.shared.clone(), Vec::from_iter(list.iter().filter_map(|element| element.name())));
        let found = self.client.ask(timeout.into(), async move {
            shared.wait_for_commits().await;
            loop {
                match outsider.committed_offsets(names.clone()).await {
                    Err(error) if error.kind() == ottla::ErrorKind::Timeout => {}
                    found => return found.map_err(|error| code_of(&error)),
                }
            }
        });
        let found = found.map_err(KafkaError::MetadataFetch)?;
        for mut element in list.iter() {
            let committed = element.name().and_then(|name| found.get(&name));
            element.set_found(Ok(
                committed.map_or(Offset::Invalid, |committed| Offset::Offset(committed.offset))
            ));
            element.set_metadata(committed.map_or("", |committed| &committed.metadata));
        }
        Ok(list)
    }

    fn offsets_for_timestamp<T: Into<Timeout>>(
        &self,
        timestamp: i64,
        timeout: T,
    ) -> KafkaResult<TopicPartitionList> {
        let mut list = self.assignment()?;
        list.set_all_offsets(Offset::Offset(timestamp)).and_then(|()| self.offsets_for_times(list, timeout))
    }

    fn offsets_for_times<T: Into<Timeout>>(
        &self,
        timestamps: TopicPartitionList,
        timeout: T,
    ) -> KafkaResult<TopicPartitionList> {
        self.client
            .look_up_times(&timestamps, timeout.into())
            .map(|()| timestamps)
            .map_err(KafkaError::MetadataFetch)
    }

    fn position(&self) -> KafkaResult<TopicPartitionList> {
        self.list(State::positions)
    }

    fn fetch_metadata<T: Into<Timeout>>(&self, topic: Option<&str>, timeout: T) -> KafkaResult<Metadata> {
        self.client.fetch_metadata(topic, timeout)
    }

    fn fetch_watermarks<T: Into<Timeout>>(
        &self,
        topic: &str,
        partition: i32,
        timeout: T,
    ) -> KafkaResult<(i64, i64)> {
        self.client.fetch_watermarks(topic, partition, timeout)
    }

    fn fetch_group_list<T: Into<Timeout>>(&self, group: Option<&str>, timeout: T) -> KafkaResult<GroupList> {
        self.client.fetch_group_list(group, timeout)
    }

    fn pause(&self, partitions: &TopicPartitionList) -> KafkaResult<()> {
        self.set_paused(partitions, true)
    }

    fn resume(&self, partitions: &TopicPartitionList) -> KafkaResult<()> {
        self.set_paused(partitions, false)
    }

    fn rebalance_protocol(&self) -> RebalanceProtocol {
        self.shared.with(|state| state.protocol())
    }
}
