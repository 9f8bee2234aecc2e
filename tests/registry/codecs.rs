//! What all the codecs share: framing, subjects, the choice of a schema, and the cache.

use futures_util::future::try_join_all;
use ottla::codec::Utf8;
use ottla::registry::{Avro, Compatibility, IdPlacement, Registry, Schema, SchemaChoice, SubjectStrategy};
use ottla::testing::TestRegistry;
use ottla::{ErrorKind, Record, Topic};
use prost::Message;

use crate::fixtures::*;
use crate::servers::{Server, assert_permanent, decode, encode, framed, id_of};
use crate::support::{Kafka, TestResult, assert_fails, eventually, millis, read_to_end, unique};

fn longs(registry: &Registry) -> Avro<i64> {
    Avro::new(registry, Schema::avro(r#"{"type": "long"}"#)).expect("a valid schema")
}

#[tokio::test]
async fn the_id_and_the_message_indexes_come_before_the_payload() -> TestResult {
    let server = TestRegistry::start().await?;
    let registry = server.client();
    assert_eq!(encode(&longs(&registry), "a", &-65).await?.value(), Some(&b"\0\0\0\0\x01\x81\x01"[..]));
    for (message, indexes) in [("shop.Note", &[0][..]), ("Order", &[2, 2]), ("shop.Order.Line", &[4, 2, 0])] {
        let codec = protobuf::<ProtoLine>(&registry, 1, "", message);
        let record = encode(&codec, "b", &proto_line()).await?;
        assert_eq!(record.value(), framed(3, &[indexes, &proto_line().encode_to_vec()].concat()).value());
        assert_eq!(decode(&codec, &record).await?, proto_line());
    }
    // Some clients write the first message's index in full.
    let notes = protobuf::<ProtoLine>(&registry, 1, "", "shop.Note");
    assert_eq!(decode(&notes, &framed(3, &[2, 0])).await?, ProtoLine::default());
    assert_permanent(
        decode(&notes, &framed(3, &[2, 2])).await,
        "the message is shop.Order, and the codec is for shop.Note",
    );
    assert_permanent(decode(&notes, &framed(1, &[0])).await, "it is Avro, and the codec is for Protobuf");
    Ok(())
}

#[tokio::test]
async fn a_guid_goes_in_a_header_if_the_registry_has_guids() -> TestResult {
    let (server, topic) = (Server::start().await?, unique("topic"));
    let encoded = encode(&longs(&server.client).id_placement(IdPlacement::Header), &topic, &7).await;
    let Some(guid) = server.client.latest(&format!("{topic}-value")).await?.guid else {
        assert!(server.is_real());
        assert_permanent(encoded, "no GUIDs");
        return Ok(());
    };
    let (record, header) = (encoded?, [&[1][..], &guid.to_be_bytes()].concat());
    assert_eq!((record.value(), record.header("__value_schema_id")), (Some(&[14][..]), Some(&*header)));
    assert_eq!(decode(&longs(&server.client), &record).await?, 7);

    // A header that is copied from another message must not name the wrong schema.
    let copied = Topic::named(topic, Utf8, longs(&server.client));
    assert_eq!(
        copied.record("k", &7).with_header("__value_schema_id", header).encode().await?.headers().len(),
        0
    );
    Ok(())
}

#[tokio::test]
async fn each_strategy_names_its_subject() -> TestResult {
    let server = TestRegistry::start().await?;
    let registry = server.client();
    for strategy in [SubjectStrategy::Topic, SubjectStrategy::Record, SubjectStrategy::TopicRecord] {
        avro::<AvroV1>(&registry, 1, "x").subject_strategy(strategy).prepare_values("a").await?;
        protobuf::<ProtoLine>(&registry, 1, "x", "Line").subject_strategy(strategy).prepare_keys("p").await?;
        json(&registry, 1, "x").subject_strategy(strategy).prepare_values("j").await?;
    }
    let subjects =
        Vec::from_iter(registry.subjects().await?.into_iter().filter(|subject| !subject.starts_with("x-")));
    assert_eq!(
        subjects.join(" "),
        "Order a-shop.Order a-value j-Order j-value p-key p-shop.Order.Line shop.Order shop.Order.Line"
    );
    let nameless = longs(&registry).subject_strategy(SubjectStrategy::Record);
    assert_fails(nameless.prepare_values("a").await, ErrorKind::InvalidInput, &["record's name"]);
    Ok(())
}

#[tokio::test]
async fn a_codec_registers_or_uses_the_latest_or_a_pinned_version() -> TestResult {
    let (server, topic) = (Server::start().await?, unique("topic"));
    let (registry, subject) = (&server.client, format!("{topic}-value"));
    let write = async |choice| encode(&longs(registry).schema_choice(choice), &topic, &3).await;
    for choice in [SchemaChoice::Existing, SchemaChoice::Latest] {
        assert_permanent(write(choice).await, &subject);
    }
    let own = id_of(&write(SchemaChoice::Register).await?);
    let latest = registry.register(&subject, &Schema::avro(r#"{"type": "double"}"#)).await?;
    for choice in [SchemaChoice::Existing, SchemaChoice::Version(1), SchemaChoice::Id(own)] {
        assert_eq!(write(choice).await?.value(), framed(own, &[6]).value());
    }
    assert_eq!(write(SchemaChoice::Latest).await?.value(), framed(latest, &3_f64.to_le_bytes()).value());
    assert_eq!(registry.versions(&subject).await?, [1, 2]);
    Ok(())
}

#[tokio::test]
async fn the_latest_avro_schema_must_take_every_field() -> TestResult {
    let (server, prefix) = (Server::start().await?, unique("latest"));
    let topic = server.topic_with(&avro_schema(2, &prefix)).await?;
    let codec = avro(&server.client, 1, &prefix).schema_choice(SchemaChoice::Latest);
    assert_permanent(encode(&codec, &topic, &avro_v1()).await, "field note: the schema has no such field");
    Ok(())
}

#[tokio::test]
async fn an_incompatible_schema_fails_before_anything_is_sent() -> TestResult {
    let (server, kafka) = (Server::start().await?, Kafka::start().await?);
    let topic = Topic::named(kafka.topic(1).await?, Utf8, longs(&server.client));
    let subject = format!("{}-value", topic.name());
    server.client.register(&subject, &record_with("")).await?;
    server.client.set_compatibility(&subject, Compatibility::Backward).await?;

    let producer = kafka.client.producer().await?;
    let reason = if server.is_real() { "Unable to read schema" } else { "A cannot be read as long" };
    let error =
        assert_fails(producer.send(topic.record("k", &1)).await, ErrorKind::Encode, &[&subject, reason]);
    assert!(!error.is_transient());
    producer.close().await?;
    assert_eq!(read_to_end(&kafka.client, topic.name()).await?.len(), 0);
    Ok(())
}

#[tokio::test]
async fn json_is_checked_against_its_schema_on_request() -> TestResult {
    let (server, topic) = (Server::start().await?, unique("topic"));
    let (codec, mut order) = (json(&server.client, 1, &topic), json_order(1));
    order.address.clear();
    let record = encode(&codec, &topic, &order).await?;
    assert_eq!(decode(&codec, &record).await?, order);
    let strict = codec.validate(true);
    assert_permanent(encode(&strict, &topic, &order).await, "field address.city: it is required");
    assert_permanent(decode(&strict, &record).await, "field address.city: it is required");
    Ok(())
}

#[tokio::test]
async fn many_records_that_miss_the_cache_together_cause_one_request() -> TestResult {
    let server = TestRegistry::start().await?;
    server.set_latency(millis(50));
    let writer = longs(&server.client());
    let records = try_join_all((0..100).map(async |number| encode(&writer, "a", &number).await)).await?;
    // One registers the schema, and one fetches it as the registry has stored it.
    assert_eq!(server.request_count(), 2);

    let registry = server.client();
    let readers = [longs(&registry), longs(&registry)];
    let decoding = records.iter().zip(readers.iter().cycle()).map(|(record, reader)| decode(reader, record));
    assert_eq!(try_join_all(decoding).await?, Vec::from_iter(0..100));
    assert_eq!(server.request_count(), 3);

    drop(server);
    assert_eq!(decode(&readers[0], &encode(&writer, "a", &5).await?).await?, 5);
    Ok(())
}

#[tokio::test]
async fn the_cache_forgets_its_oldest_schema() -> TestResult {
    let server = TestRegistry::start().await?;
    for number in 1..=3 {
        server
            .client()
            .register("a", &Schema::avro(format!(r#"{{"type": "long", "doc": "{number}"}}"#)))
            .await?;
    }
    let (codec, before) =
        (longs(&Registry::builder(server.url()).cache_capacity(2).build()?), server.request_count());
    for (id, requests) in [(1, 1), (2, 2), (1, 2), (3, 3), (2, 3), (1, 4)] {
        decode(&codec, &framed(id, &[0])).await?;
        assert_eq!(server.request_count() - before, requests, "schema {id}");
    }
    Ok(())
}

#[tokio::test]
async fn an_unknown_id_is_asked_for_again() -> TestResult {
    let server = TestRegistry::start().await?;
    let codec = longs(&server.client());
    assert_permanent(
        decode(&codec, &framed(1, &[2])).await,
        "schema 1: the schema registry says: Schema not found",
    );
    codec.prepare_values("a").await?;
    assert_eq!(decode(&codec, &framed(1, &[2])).await?, 1);
    assert_permanent(
        decode(&codec, &Record::new("a").with_value("{}")).await,
        "0x7b and not with the magic byte",
    );
    Ok(())
}

#[tokio::test]
async fn try_send_succeeds_once_the_lookup_that_it_started_has_ended() -> TestResult {
    let (server, kafka) = (Server::start().await?, Kafka::start().await?);
    let topic = Topic::named(kafka.topic(1).await?, Utf8, longs(&server.client));
    let producer = kafka.client.producer().await?;
    assert!(producer.try_send(topic.record("k", &1)).is_err_and(|error| error.is_transient()));
    eventually("try_send succeeds", async || producer.try_send(topic.record("k", &1)).is_ok()).await;
    Ok(producer.close().await?)
}
