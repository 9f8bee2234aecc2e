//! A client forgets the topics that have been deleted, and a first send costs the same for each topic.
//!
//! The client has one thread, whose heap is counted. The cluster has another.

use std::ops::Range;

use ottla::testing::TestCluster;
use ottla::{Client, NewTopic, Record};
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use crate::{SECOND, TestResult};

fn names(numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("topic-{number}")).collect()
}

fn start() -> TestResult<(Runtime, TestCluster, Runtime)> {
    let brokers = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let cluster = brokers.block_on(TestCluster::start(1))?;
    Ok((brokers, cluster, Builder::new_current_thread().enable_all().build()?))
}

#[test]
fn topics_that_come_and_go_leave_no_memory_behind() -> TestResult {
    const TOPICS: usize = 300;
    let (_brokers, cluster, runtime) = start()?;
    let (client, producer, mut consumer) = runtime.block_on(async {
        let client = cluster.client().metadata_max_age(SECOND / 5).on_event(drop).await?;
        let consumer = client.consumer_without_group().subscribe_pattern("topic-.*").await?;
        TestResult::Ok((client.clone(), client.producer().await?, consumer))
    })?;
    let mut create_and_delete = |first: usize| {
        let round = async {
            let admin = client.admin();
            let names = names(first..first + TOPICS);
            admin.create_topics(names.iter().map(NewTopic::new)).await.all()?;
            for name in &names {
                producer.send(Record::new(name)).await?;
            }
            for _ in &names {
                consumer.recv().await?;
            }
            admin.delete_topics(&names).await.all()?;
            // The client's timers run on without the cluster's, which needs none here.
            for _ in 0..30 {
                sleep(SECOND / 20).await;
                tokio::time::pause();
                tokio::time::advance(5 * SECOND).await;
                tokio::time::resume();
            }
            TestResult::Ok(())
        };
        allocation_counter::measure(|| runtime.block_on(round).unwrap()).bytes_current
    };
    // The first round fills what is made only once.
    let left = [0, TOPICS, 2 * TOPICS].map(&mut create_and_delete);
    assert!(left[0] > 0 && left[1] + left[2] < 100 * TOPICS as i64, "the rounds left {left:?} bytes");
    Ok(())
}

#[test]
fn a_first_send_to_many_topics_costs_the_same_for_each() -> TestResult {
    let (brokers, cluster, runtime) = start()?;
    let costs = [200, 2000].map(|count| {
        let names = names(count..2 * count);
        let create = async {
            cluster.client().await?.admin().create_topics(names.iter().map(NewTopic::new)).await.all()
        };
        brokers.block_on(create).unwrap();
        let send = async {
            let producer = Client::connect(&cluster.bootstrap()).await?.producer().await?;
            for name in &names {
                producer.send(Record::new(name)).await?;
            }
            producer.close().await
        };
        allocation_counter::measure(|| runtime.block_on(send).unwrap()).bytes_total / count as u64
    });
    assert!(costs[1] < 2 * costs[0], "the bytes allocated for each topic were {costs:?}");
    Ok(())
}
