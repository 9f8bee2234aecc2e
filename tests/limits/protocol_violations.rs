//! When a broker violates the protocol, each role gets an error that names the cause.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ottla::testing::ApiKey;
use ottla::{Acks, ErrorKind, Event, Record, Sasl};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::broker::{MockBrokers, Reply, WriteMode, reader};
use crate::{MIB, SECOND, TOPIC, TestResult, assert_fails, with_deadline};

/// Each bad response, with the error that it must cause.
fn bad_responses() -> Vec<(Reply, ErrorKind, &'static str)> {
    let claims = |size| Reply { size: Some(size), zeros: 20, ..Reply::default() };
    let long = |mode| Reply { zeros: 1000, mode, ..Reply::default() };
    vec![
        (claims(u32::MAX), ErrorKind::Protocol, "a message of 4294967295 bytes, and the limit is"),
        (claims(256 * MIB as u32 + 1), ErrorKind::Protocol, "a message of 268435457 bytes, and the limit is"),
        (claims(u32::from_be_bytes(*b"HTTP")), ErrorKind::Protocol, "it answered in HTTP"),
        (claims(0), ErrorKind::Protocol, "a request that was not asked"),
        (claims(5), ErrorKind::Protocol, "is malformed: it ends early"),
        (claims(1000), ErrorKind::Timeout, "answer"),
        (
            Reply { correlation_id: Some(-7), ..claims(24) },
            ErrorKind::Protocol,
            "a request that was not asked",
        ),
        (Reply::of(vec![0x80; 9]), ErrorKind::Protocol, "is malformed: it"),
        (long(WriteMode::Silent), ErrorKind::Timeout, "answer"),
        (long(WriteMode::Trickle(SECOND)), ErrorKind::Timeout, "answer"),
        (long(WriteMode::Disconnect), ErrorKind::Timeout, "closed the connection"),
    ]
}

fn broker_with(api: ApiKey, reply: Reply) -> MockBrokers {
    MockBrokers::new(1, api, move |_| reply.clone())
}

#[tokio::test(start_paused = true)]
async fn at_the_handshake() {
    for api in [ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate, ApiKey::Metadata] {
        for (reply, kind, cause) in bad_responses() {
            assert_fails(
                with_deadline(broker_with(api, reply).client().sasl(Sasl::plain("ada", "secret"))).await,
                kind,
                cause,
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_handshake_has_lower_limits() {
    let large = Reply { size: Some(2 * MIB as u32), ..Reply::default() };
    assert_fails(
        with_deadline(broker_with(ApiKey::ApiVersions, large).client()).await,
        ErrorKind::Protocol,
        "limit is 1048576",
    );

    let challenge = Reply { zeros: MIB, ..Reply::of(vec![0, 0, 0, 0, 0, 0x10, 0, 0]) };
    let client =
        broker_with(ApiKey::SaslAuthenticate, challenge).client().sasl(Sasl::scram_sha_256("ada", "secret"));
    assert_fails(
        with_deadline(client).await,
        ErrorKind::Protocol,
        "its reply has 1048576 bytes, and the limit is 65536",
    );
}

/// Amazon MSK refuses a burst of connections with the code for a wrong password.
#[tokio::test(start_paused = true)]
async fn a_login_that_is_refused_for_the_rate_of_connections_is_tried_again() -> TestResult {
    let attempts = AtomicUsize::new(0);
    let text = b"[1d4e]: Too many connects";
    let rejection = [&[0, 58, 0, text.len() as u8][..], text, &[0; 4]].concat();
    let brokers = MockBrokers::new(1, ApiKey::SaslAuthenticate, move |_| {
        Reply::of(if attempts.fetch_add(1, Ordering::Relaxed) < 3 { rejection.clone() } else { vec![0; 16] })
    });
    let client = with_deadline(brokers.client().sasl(Sasl::plain("ada", "secret"))).await?;
    assert_eq!(client.stats().failed_connections, 3);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn to_an_admin() -> TestResult {
    for (reply, kind, cause) in bad_responses() {
        let client = broker_with(ApiKey::ListGroups, reply).client().await?;
        assert_fails(with_deadline(client.admin().list_groups()).await, kind, cause);
    }
    Ok(())
}

/// A record is sent again until its deadline, as the next connection may do better.
#[tokio::test(start_paused = true)]
async fn to_a_producer() -> TestResult {
    for (reply, _, cause) in bad_responses() {
        let producer = broker_with(ApiKey::Produce, reply).client().await?.producer().await?;
        let outcome = with_deadline(producer.send(Record::new(TOPIC)).await?).await;
        assert!(outcome.as_ref().is_err_and(ottla::Error::may_be_written), "{outcome:?}");
        assert_fails(outcome, ErrorKind::Timeout, cause);
    }
    Ok(())
}

/// A consumer has no deadline, so it reports a silent broker with an event, and keeps trying.
#[tokio::test(start_paused = true)]
async fn to_a_consumer() -> TestResult {
    for (reply, kind, cause) in bad_responses() {
        let (sender, mut events) = mpsc::unbounded_channel();
        let client =
            broker_with(ApiKey::Fetch, reply).client().on_event(move |event| drop(sender.send(event)));
        let mut consumer = reader(client).await?;
        if kind == ErrorKind::Protocol {
            assert_fails(with_deadline(consumer.recv()).await, kind, cause);
        } else {
            let event = with_deadline(events.recv()).await;
            let Some(Event::BrokerUnreachable { error, .. }) = event else { panic!("{event:?}") };
            assert!(error.to_string().contains(cause), "{error}");
            sleep(200 * SECOND).await;
            assert!(events.is_empty(), "one outage is reported once");
        }
        with_deadline(consumer.close()).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_answers_each_fetch_at_once_with_nothing_is_not_asked_in_a_loop() -> TestResult {
    let fetches = Arc::new(AtomicUsize::new(0));
    let counted = fetches.clone();
    let instant = MockBrokers::new(1, ApiKey::Fetch, move |request| {
        // Paused time does not advance in a busy loop, so the broker ends one by not responding.
        let is_looping = counted.fetch_add(1, Ordering::Relaxed) > 1000;
        Reply {
            mode: if is_looping { WriteMode::Silent } else { WriteMode::Normal },
            ..request.records(&[], 0)
        }
    });
    let _consumer = reader(instant.client()).await?;
    sleep(SECOND).await;
    assert!((20..=50).contains(&fetches.load(Ordering::Relaxed)), "{fetches:?}");
    Ok(())
}

/// Responses to `acks=0` requests are tolerated, but only one for each request.
#[tokio::test]
async fn a_flood_of_responses_ends_its_connection() -> TestResult {
    let flood = Reply { mode: WriteMode::Endless, ..Reply::default() };
    let client = broker_with(ApiKey::Produce, flood).client().await?;
    let producer = client.producer().acks(Acks::None).await?;
    producer.send(Record::new(TOPIC)).await?.await?;
    let before = client.stats().connections;
    for _ in 0..1000 {
        let _ = with_deadline(producer.send(Record::new(TOPIC)).await?).await;
        if client.stats().connections > before {
            return Ok(());
        }
    }
    Err("the flooded connection is still in use".into())
}

#[tokio::test(start_paused = true)]
async fn an_absurd_throttle_holds_no_record_past_its_deadline() -> TestResult {
    let throttled = Reply::of([0, i32::MAX].into_iter().flat_map(i32::to_be_bytes).collect());
    let producer = broker_with(ApiKey::Produce, throttled).client().await?.producer().await?;
    let _ = with_deadline(producer.send(Record::new(TOPIC)).await?).await;
    assert_fails(
        with_deadline(producer.send(Record::new(TOPIC)).await?).await,
        ErrorKind::Timeout,
        "the delivery timeout of 120s passed",
    );
    Ok(())
}
