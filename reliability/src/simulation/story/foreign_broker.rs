//! While one of our brokers is down, its address leads to a broker of another cluster.

use std::time::Duration;

use ottla::testing::{ApiKey, TestCluster};

use super::{Outcome, PATIENCE, Story, TOPIC};
use crate::history::Fact;
use crate::workload::survey::Survey;

/// A client may ask any broker for its versions and its metadata, to learn whose it is. These it may not.
const USES: &[ApiKey] = &[
    ApiKey::Produce,
    ApiKey::Fetch,
    ApiKey::ListOffsets,
    ApiKey::FindCoordinator,
    ApiKey::InitProducerId,
    ApiKey::JoinGroup,
    ApiKey::Heartbeat,
    ApiKey::ConsumerGroupHeartbeat,
    ApiKey::OffsetCommit,
    ApiKey::OffsetFetch,
    ApiKey::TxnOffsetCommit,
    ApiKey::EndTxn,
];

pub(super) struct ForeignCluster {
    cluster: TestCluster,
    /// Creating its topics took these.
    uses_at_start: usize,
}

impl Story {
    pub(super) fn put_foreign_broker_at(&mut self, broker: i32, time: Duration) -> Outcome {
        if self.foreign_cluster.is_none() {
            let cluster = self.start_foreign_cluster()?;
            self.foreign_cluster = Some(ForeignCluster { uses_at_start: count_uses(&cluster), cluster });
        }
        self.world
            .network
            .set_foreign_broker(self.foreign_cluster.as_ref().map(|it| (broker, it.cluster.connector())));
        self.stop_broker(broker, time)
    }

    /// It has the same broker ids, addresses and topics, as a staging cluster would.
    fn start_foreign_cluster(&mut self) -> Outcome<TestCluster> {
        let builder = self.plot.cluster(self.chance.seed()).cluster_id("foreign");
        let (groups, partitions) = (self.survey.groups.clone(), self.partitions);
        self.world.finish(self.world.now() + PATIENCE, async move {
            let cluster = builder.await?;
            let survey = Survey { client: cluster.client().await?, topic: TOPIC.to_owned(), groups };
            survey.create_topics(partitions, 3).await.map(|()| cluster)
        })
    }

    pub(super) fn note_foreign_requests(&self) {
        if let Some(ForeignCluster { cluster, uses_at_start }) = &self.foreign_cluster {
            let requests = count_uses(cluster) - uses_at_start;
            self.world.journal.note(Fact::ForeignBroker { requests });
        }
    }
}

fn count_uses(cluster: &TestCluster) -> usize {
    USES.iter().map(|api| cluster.request_count(*api)).sum()
}
