//! A registry that is down, overloaded or refuses the login is never a record's fault.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use ottla::codec::Utf8;
use ottla::net::{Token, TokenProvider};
use ottla::registry::{Avro, Registry, RegistryBuilder, Schema, SchemaId};
use ottla::testing::TestRegistry;
use ottla::{BoxError, ErrorKind, OnFailure, Record, Topic};
use serde_json::json;

use crate::servers::{MockRegistry, decode, encode, framed};
use crate::support::{
    Kafka, Recorder, TestResult, assert_fails, eventually, millis, read_to_end, unique, wait_for,
};

fn impatient(urls: &str) -> RegistryBuilder {
    Registry::builder(urls).retries(2).retry_backoff(millis(1), millis(1))
}

fn strings(registry: &Registry) -> Avro<String> {
    Avro::new(registry, Schema::avro(r#""string""#)).expect("a valid schema")
}

async fn assert_transient(registry: &Registry, words: &str) {
    let codec = strings(registry);
    let guid_in_payload = Record::new("topic").with_value(&[1; 20]);
    for error in [
        decode(&codec, &framed(1, &[0])).await.err(),
        decode(&codec, &guid_in_payload).await.err(),
        encode(&codec, "topic", &String::new()).await.err(),
    ] {
        assert!(
            error.as_ref().is_some_and(|error| error.is_transient() && error.to_string().contains(words)),
            "{error:?}"
        );
    }
    assert!(assert_fails(registry.subjects().await, ErrorKind::RegistryUnavailable, &[words]).is_transient());
}

#[tokio::test]
async fn every_failure_of_the_registry_itself_is_transient() -> TestResult {
    let server = TestRegistry::start().await?;
    for status in [301, 400, 401, 403, 404, 408, 429, 500, 502, 503] {
        server.fail_with(Some(status));
        assert_transient(&impatient(server.url()).build()?, &format!("HTTP {status}")).await;
    }
    server.fail_with(None);
    assert_transient(
        &impatient(&format!("{}/wrong/path", server.url())).build()?,
        "check the registry's URL",
    )
    .await;
    assert_transient(
        &MockRegistry::start(|_| (200, json!("<html>"))).await?.client,
        "schema registry is not available",
    )
    .await;

    let race = json!({"error_code": 0, "message": "An artifact with ID 'a' in group 'null' already exists."});
    assert_transient(&MockRegistry::start(move |_| (409, race.clone())).await?.client, "already exists")
        .await;

    server.set_latency(Duration::from_secs(600));
    let registry = impatient(server.url()).request_timeout(millis(20)).build()?;
    assert_transient(&registry, "no answer within").await;
    Ok(())
}

#[tokio::test]
async fn an_overloaded_registry_is_asked_again_and_a_refused_login_is_not() -> TestResult {
    let server = TestRegistry::start().await?;
    for (status, requests) in [(429, 3), (401, 4)] {
        server.fail_with(Some(status));
        assert!(impatient(server.url()).build()?.subjects().await.is_err());
        assert_eq!(server.request_count(), requests);
    }
    Ok(())
}

#[tokio::test]
async fn the_next_url_answers_for_one_that_is_down_or_behind() -> TestResult {
    // Nothing accepts its connections.
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let (failing, behind, good) =
        (TestRegistry::start().await?, TestRegistry::start().await?, TestRegistry::start().await?);
    failing.fail_with(Some(503));
    let id = good.client().register("a", &Schema::avro(r#""string""#)).await?;
    let urls = format!("http://{}, {},{}/,{}", silent.local_addr()?, failing.url(), behind.url(), good.url());
    let registry = impatient(&urls).request_timeout(Duration::from_secs(1)).build()?;
    assert_eq!(registry.schema(SchemaId::Id(id)).await?.text(), r#""string""#);
    assert_eq!(registry.subjects().await?, ["a"]);
    assert_eq!((failing.request_count(), behind.request_count()), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_token_is_cached_until_the_registry_refuses_it() -> TestResult {
    struct Counting(AtomicU32);

    #[ottla::async_trait]
    impl TokenProvider for Counting {
        async fn token(&self) -> Result<Token, BoxError> {
            let number = self.0.fetch_add(1, Ordering::Relaxed);
            Ok(Token::new(format!("token-{number}")).expires_in(Duration::from_secs(3600)))
        }
    }

    let server = TestRegistry::start().await?;
    let registry = impatient(server.url()).token_provider(Counting(AtomicU32::new(0))).build()?;
    server.require_authorization(Some("Bearer token-0"));
    registry.subjects().await?;
    registry.subjects().await?;
    server.require_authorization(Some("Bearer token-1"));
    assert_fails(registry.subjects().await, ErrorKind::RegistryUnavailable, &["401"]);
    registry.subjects().await?;
    Ok(())
}

#[tokio::test]
async fn an_outage_sends_no_good_record_to_the_dead_letter_topic() -> TestResult {
    let (server, kafka) = (TestRegistry::start().await?, Kafka::start().await?);
    let (name, dead) = (kafka.topic(1).await?, kafka.topic(1).await?);
    let (written, producer) =
        (Topic::named(&name, Utf8, strings(&server.client())), kafka.client.producer().await?);
    producer.send(written.record("k", &"first".to_owned())).await?;
    producer.send(Record::new(&name).with_value(b"\0\0\0\0\x63?")).await?;
    producer.send(written.record("k", &"last".to_owned())).await?;
    producer.close().await?;

    server.fail_with(Some(503));
    let (topic, seen) =
        (Topic::named(&name, Utf8, strings(&impatient(server.url()).build()?)), Recorder::new());
    let (log, consumer) =
        (seen.clone(), kafka.client.consumer(unique("group")).topic(&topic).until_end().await?);
    let run = consumer.run(async move |message| {
        log.push(message.into_value());
        Ok(())
    });
    let run = run.retries(0).backoff(millis(1), millis(5)).on_failure(OnFailure::dead_letter(&dead));
    let outage = async {
        for status in [503, 401] {
            server.fail_with(Some(status));
            let before = server.request_count();
            eventually("it has asked again and again", async || server.request_count() > before + 12).await;
        }
        server.fail_with(None);
    };
    tokio::join!(wait_for("the run", run), outage).0?;

    assert_eq!(seen.entries(), [Some("first".to_owned()), Some("last".to_owned())]);
    let dead_letters = read_to_end(&kafka.client, &dead).await?;
    assert_eq!(
        Vec::from_iter(dead_letters.iter().map(|message| message.value())),
        [Some(&b"\0\0\0\0\x63?"[..])]
    );
    Ok(())
}
