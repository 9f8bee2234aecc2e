//! A broker that breaks the protocol costs each role an error that names the cause.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ottla::testing::ApiKey;
use ottla::{Acks, ErrorKind, Event, Record, Sasl};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::broker::{Brokers, Manner, Reply, reader};
use crate::{MIB, Outcome, SECOND, TOPIC, assert_fails, soon};

/// Each lie, with the error that it must cause.
fn lies() -> Vec<(Reply, ErrorKind, &'static str)> {
    let claims = |size| Reply { size: Some(size), zeros: 20, ..Reply::default() };
    let long = |manner| Reply { zeros: 1000, manner, ..Reply::default() };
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
        (long(Manner::Silent), ErrorKind::Timeout, "answer"),
        (long(Manner::Trickling(SECOND)), ErrorKind::Timeout, "answer"),
        (long(Manner::HangingUp), ErrorKind::Timeout, "closed the connection"),
    ]
}

fn liar(api: ApiKey, reply: Reply) -> Brokers {
    Brokers::new(1, api, move |_| reply.clone())
}

#[tokio::test(start_paused = true)]
async fn at_the_handshake() {
    for api in [ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate, ApiKey::Metadata] {
        for (reply, kind, cause) in lies() {
            assert_fails(
                soon(liar(api, reply).client().sasl(Sasl::plain("ada", "secret"))).await,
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
        soon(liar(ApiKey::ApiVersions, large).client()).await,
        ErrorKind::Protocol,
        "limit is 1048576",
    );

    let challenge = Reply { zeros: MIB, ..Reply::of(vec![0, 0, 0, 0, 0, 0x10, 0, 0]) };
    let client =
        liar(ApiKey::SaslAuthenticate, challenge).client().sasl(Sasl::scram_sha_256("ada", "secret"));
    assert_fails(
        soon(client).await,
        ErrorKind::Protocol,
        "its reply has 1048576 bytes, and the limit is 65536",
    );
}

/// Amazon MSK refuses a burst of connections with the code for a wrong password.
#[tokio::test(start_paused = true)]
async fn a_login_that_is_refused_for_the_rate_of_connections_is_tried_again() -> Outcome {
    let (attempts, text) = (AtomicUsize::new(0), b"[1d4e]: Too many connects");
    let refusal = [&[0, 58, 0, text.len() as u8][..], text, &[0; 4]].concat();
    let brokers = Brokers::new(1, ApiKey::SaslAuthenticate, move |_| {
        Reply::of(if attempts.fetch_add(1, Ordering::Relaxed) < 3 { refusal.clone() } else { vec![0; 16] })
    });
    let client = soon(brokers.client().sasl(Sasl::plain("ada", "secret"))).await?;
    assert_eq!(client.stats().failed_connections, 3);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn to_an_admin() -> Outcome {
    for (reply, kind, cause) in lies() {
        let client = liar(ApiKey::ListGroups, reply).client().await?;
        assert_fails(soon(client.admin().list_groups()).await, kind, cause);
    }
    Ok(())
}

/// A record is sent again until its deadline, as the next connection may do better.
#[tokio::test(start_paused = true)]
async fn to_a_producer() -> Outcome {
    for (reply, _, cause) in lies() {
        let producer = liar(ApiKey::Produce, reply).client().await?.producer().await?;
        let outcome = soon(producer.send(Record::new(TOPIC)).await?).await;
        assert!(outcome.as_ref().is_err_and(ottla::Error::may_be_written), "{outcome:?}");
        assert_fails(outcome, ErrorKind::Timeout, cause);
    }
    Ok(())
}

/// A consumer has no deadline, so it tells of silence by an event, and goes on trying.
#[tokio::test(start_paused = true)]
async fn to_a_consumer() -> Outcome {
    for (reply, kind, cause) in lies() {
        let (tell, mut events) = mpsc::unbounded_channel();
        let client = liar(ApiKey::Fetch, reply).client().on_event(move |event| drop(tell.send(event)));
        let mut consumer = reader(client).await?;
        if kind == ErrorKind::Protocol {
            assert_fails(soon(consumer.recv()).await, kind, cause);
        } else {
            let event = soon(events.recv()).await;
            let Some(Event::BrokerUnreachable { error, .. }) = event else { panic!("{event:?}") };
            assert!(error.to_string().contains(cause), "{error}");
            sleep(200 * SECOND).await;
            assert!(events.is_empty(), "one outage is told once");
        }
        soon(consumer.close()).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_answers_each_fetch_at_once_with_nothing_is_not_asked_in_a_loop() -> Outcome {
    let fetches = Arc::new(AtomicUsize::new(0));
    let counted = fetches.clone();
    let hasty = Brokers::new(1, ApiKey::Fetch, move |asked| {
        // Time stands still in a loop, so the broker ends one by falling silent.
        let is_looping = counted.fetch_add(1, Ordering::Relaxed) > 1000;
        Reply { manner: if is_looping { Manner::Silent } else { Manner::Prompt }, ..asked.records(&[], 0) }
    });
    let _consumer = reader(hasty.client()).await?;
    sleep(SECOND).await;
    assert!((20..=50).contains(&fetches.load(Ordering::Relaxed)), "{fetches:?}");
    Ok(())
}

/// Answers to requests without acks are tolerated, but only one for each.
#[tokio::test]
async fn a_flood_of_answers_ends_its_connection() -> Outcome {
    let flood = Reply { manner: Manner::Endless, ..Reply::default() };
    let client = liar(ApiKey::Produce, flood).client().await?;
    let producer = client.producer().acks(Acks::None).await?;
    producer.send(Record::new(TOPIC)).await?.await?;
    let before = client.stats().connections;
    for _ in 0..1000 {
        let _ = soon(producer.send(Record::new(TOPIC)).await?).await;
        if client.stats().connections > before {
            return Ok(());
        }
    }
    Err("the flooded connection is still in use".into())
}

#[tokio::test(start_paused = true)]
async fn an_absurd_throttle_holds_no_record_past_its_deadline() -> Outcome {
    let throttled = Reply::of([0, i32::MAX].into_iter().flat_map(i32::to_be_bytes).collect());
    let producer = liar(ApiKey::Produce, throttled).client().await?.producer().await?;
    let _ = soon(producer.send(Record::new(TOPIC)).await?).await;
    assert_fails(
        soon(producer.send(Record::new(TOPIC)).await?).await,
        ErrorKind::Timeout,
        "the delivery timeout of 120s passed",
    );
    Ok(())
}
