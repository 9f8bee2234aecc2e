//! The cluster's sessions last 2 s. A broker closes a connection that misses a renewal, and the client
//! would then open another, so these tests count connections.

use std::io;
use std::time::Duration;

use ottla::net::{Connector, Stream, TcpConnector};
use ottla::{Acks, GroupProtocol};
use tokio::time::sleep;

use super::{Listener, MECHANISMS, Secure, TRUST_PEM, sasl_lines};
use crate::support::{Recorder, TestResult, ack_numbers, fill, millis, numbered, take, unique};

const SESSION_TIMEOUT: Duration = Duration::from_secs(2);

struct Counted(Recorder<()>);

#[ottla::async_trait]
impl Connector for Counted {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        self.0.push(());
        TcpConnector::default().connect(host, port).await
    }
}

async fn counted(secure: &Secure, mechanism: &str) -> TestResult<(ottla::Client, Recorder<()>)> {
    let lines = format!("security.protocol=SASL_SSL\n{TRUST_PEM}\n{}", sasl_lines(mechanism, "test-secret"));
    let connections = Recorder::new();
    Ok((
        secure.by_file(Listener::SaslTls, &lines)?.connector(Counted(connections.clone())).await?,
        connections,
    ))
}

async fn flow(secure: &Secure, mechanism: &str, acks: Acks) -> TestResult {
    let (client, connections) = counted(secure, mechanism).await?;
    let topic = secure.topic("").await?;
    let producer = client.producer().acks(acks).await?;
    let idle = client.producer().acks(acks).await?;
    let mut consumer = client.consumer(unique("group")).subscribe([&topic]).await?;
    idle.send(numbered(&topic, 0)).await?.await?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [0]);
    producer.send(numbered(&topic, 1)).await?.await?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [1]);
    consumer.control().commit().await?;
    let opened = connections.len();

    for number in 2..800 {
        producer.send(numbered(&topic, number)).await?;
        sleep(millis(10)).await;
    }
    assert_eq!(ack_numbers(&mut consumer, 798).await?, Vec::from_iter(2..800), "{mechanism}");
    // Only long fetches and heartbeats go on meanwhile.
    sleep(SESSION_TIMEOUT * 3 / 2).await;
    idle.send(numbered(&topic, 800)).await?.await?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [800]);
    consumer.control().commit().await?;
    assert_eq!(connections.len(), opened, "{mechanism} with {acks:?}");
    Ok(consumer.close().await?)
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn records_flow_through_five_sessions_on_the_same_connections() -> TestResult {
    let secure = Secure::start().await?;
    let flows = MECHANISMS.into_iter().zip([Acks::None, Acks::All, Acks::Leader, Acks::All]);
    futures_util::future::try_join_all(flows.map(|(mechanism, acks)| flow(&secure, mechanism, acks)))
        .await
        .map(drop)
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn a_join_that_blocks_for_several_sessions_goes_through() -> TestResult {
    let secure = Secure::start().await?;
    let topic = secure.topic("").await?;
    let group = unique("group");
    let member = |client: &ottla::Client| {
        let builder = client.consumer(&group).subscribe([&topic]).protocol(GroupProtocol::Classic);
        builder.assignor(ottla::assignor::Range).heartbeat_interval(millis(200))
    };
    fill(&secure.root, &topic, 1, 0..1).await?;
    let mut first = member(&secure.root).await?;
    // Until this is acked, the first member does not let go, and the second one's join waits.
    let held = take(&mut first, 1).await?;
    let (client, connections) = counted(&secure, "PLAIN").await?;
    let mut second = member(&client).await?;
    sleep(SESSION_TIMEOUT * 3).await;
    assert!(second.control().assignment().is_empty());
    let opened = connections.len();
    held.into_iter().for_each(ottla::Received::ack);
    first.close().await?;

    fill(&secure.root, &topic, 1, 1..2).await?;
    assert_eq!(ack_numbers(&mut second, 1).await?, [1]);
    // One for the committed offset, and one for fetches.
    assert!(connections.len() <= opened + 2, "{opened} grew to {}", connections.len());
    Ok(second.close().await?)
}
