//! Avro's schema resolution, and Avro without a registry.

use ottla::codec::Avro;
use ottla::registry::{self, Schema};
use ottla::{ErrorKind, Record};
use serde::{Deserialize, Serialize};

use crate::fixtures::*;
use crate::servers::{Server, assert_permanent, decode, encode, framed, id_of};
use crate::support::{TestResult, assert_fails, unique};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct A {
    a: i64,
    b: String,
}

const A_AND_B: &str = r#"{"name": "a", "type": "long"}, {"name": "b", "type": "string", "default": "none"}"#;

fn record(bytes: &[u8]) -> Record<'_> {
    Record::new("topic").with_value(bytes)
}

/// The bytes are the example in Avro's specification.
#[tokio::test]
async fn plain_avro_has_no_framing() -> TestResult {
    let (codec, value) = (Avro::<A>::new(record_with(A_AND_B).text())?, A { a: 27, b: "foo".into() });
    assert_eq!(encode(&codec, "topic", &value).await?.value(), Some(&b"\x36\x06foo"[..]));
    assert_eq!(decode(&codec, &record(b"\x36\x06foo")).await?, value);
    assert_eq!(decode(&codec, &record(b"\x36\x06foo\0\0")).await?, value);
    assert_permanent(decode(&codec, &record(b"\x36\x06foo!")).await, "1 byte(s) are left over");
    assert_permanent(decode(&codec, &record(b"\x36\x06fo")).await, "field b: it claims a length of 3 bytes");

    let old = codec.clone().written_with(record_with(r#"{"name": "a", "type": "int"}"#).text())?;
    assert_eq!(decode(&old, &record(b"\x36")).await?, A { a: 27, b: "none".into() });
    assert_fails(
        codec.written_with(record_with("").text()),
        ErrorKind::IncompatibleSchema,
        &["field a", "no default"],
    );
    assert_fails(Avro::<A>::new(r#""B""#), ErrorKind::InvalidSchema, &["B is neither defined"]);
    Ok(())
}

#[tokio::test]
async fn a_type_that_does_not_match_its_schema_names_the_field() -> TestResult {
    let codec =
        Avro::<A>::new(record_with(r#"{"name": "a", "type": "long"}, {"name": "b", "type": "int"}"#).text())?;
    assert_permanent(encode(&codec, "topic", &A { a: 1, b: String::new() }).await, "field b");
    Ok(())
}

#[tokio::test]
async fn a_good_record_is_no_poison_message_for_a_type_that_does_not_match_its_schema() -> TestResult {
    let renamed = r#"{"type": "record", "name": "Other", "fields": [{"name": "a", "type": "long"}]}"#;
    let lacks_b = record_with(r#"{"name": "a", "type": "long"}"#);
    for schema in [renamed, lacks_b.text()] {
        let error = decode(&Avro::<A>::new(schema)?, &record(b"\x36")).await.unwrap_err();
        assert!(error.is_transient() && error.to_string().contains("correct the Rust type"), "{error:?}");
    }
    // This value is at fault: it is 300.
    assert_permanent(decode(&Avro::<u8>::new(r#""int""#)?, &record(b"\xd8\x04")).await, "300");
    Ok(())
}

#[tokio::test]
async fn a_struct_may_leave_a_field_out_unless_it_denies_unknown_fields() -> TestResult {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename = "A")]
    struct Part {
        b: String,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename = "A", deny_unknown_fields)]
    struct Misspelt {
        aa: Option<i64>,
        b: String,
    }
    let (schema, payload) = (record_with(A_AND_B), record(b"\x36\x06foo"));
    assert_eq!(decode(&Avro::<Part>::new(schema.text())?, &payload).await?, Part { b: "foo".into() });
    let error = decode(&Avro::<Misspelt>::new(schema.text())?, &payload).await.unwrap_err();
    assert!(error.is_transient() && error.to_string().contains("unknown field `a`"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_newer_type_reads_old_records() -> TestResult {
    let (server, topic) = (Server::start().await?, unique("topic"));
    let (old, new) = (avro::<AvroV1>(&server.client, 1, &topic), avro::<AvroV2>(&server.client, 2, &topic));
    let records = [encode(&old, &topic, &avro_v1()).await?, encode(&new, &topic, &avro_v2()).await?];
    assert_eq!(
        [decode(&new, &records[0]).await?, decode(&new, &records[1]).await?],
        [avro_v1_as_v2(), avro_v2()]
    );
    assert_eq!(decode(&old, &records[0]).await?, avro_v1());
    assert_permanent(decode(&old, &records[1]).await, "field note: it is missing, and has no default");
    Ok(())
}

#[tokio::test]
async fn a_branch_or_a_symbol_that_the_reader_lacks_fails_only_the_records_that_have_it() -> TestResult {
    let server = Server::embedded().await?;
    let id = server.client.register("a", &Schema::avro(r#"["null", "int", "string"]"#)).await?;
    let codec = registry::Avro::<Option<f64>>::new(&server.client, Schema::avro(r#"["double", "null"]"#))?;
    assert_eq!(decode(&codec, &framed(id, &[0])).await?, None);
    assert_eq!(decode(&codec, &framed(id, &[2, 6])).await?, Some(3.0));
    assert_permanent(decode(&codec, &framed(id, &[4, 0])).await, "the reader's union has no string");

    #[derive(Debug, PartialEq, Deserialize)]
    enum E {
        Other,
        Y,
    }
    let symbols = |rest| Schema::avro(format!(r#"{{"type": "enum", "name": "E", "symbols": {rest}}}"#));
    let id = server.client.register("b", &symbols(r#"["Y", "Z"]"#)).await?;
    let strict = registry::Avro::<E>::new(&server.client, symbols(r#"["Other", "Y"]"#))?;
    assert_eq!(decode(&strict, &framed(id, &[0])).await?, E::Y);
    assert_permanent(decode(&strict, &framed(id, &[2])).await, "no symbol Z");
    let lenient = registry::Avro::<E>::new(&server.client, symbols(r#"["Other", "Y"], "default": "Other""#))?;
    assert_eq!(decode(&lenient, &framed(id, &[2])).await?, E::Other);
    Ok(())
}

#[tokio::test]
async fn blocks_with_a_size_are_read_with_and_without_resolution() -> TestResult {
    let (longs, blocks) =
        (Avro::<Vec<i64>>::new(r#"{"type": "array", "items": "long"}"#)?, [3, 4, 2, 4, 2, 6, 0]);
    assert_eq!(decode(&longs, &record(&blocks)).await?, [1, 2, 3]);
    let floats = Avro::<Vec<f32>>::new(r#"{"type": "array", "items": "float"}"#)?;
    let floats = floats.written_with(r#"{"type": "array", "items": "int"}"#)?;
    assert_eq!(decode(&floats, &record(&blocks)).await?, [1.0, 2.0, 3.0]);
    Ok(())
}

#[test]
fn another_unit_of_time_is_not_read_as_the_same_number() -> TestResult {
    let [millis, micros] =
        ["millis", "micros"].map(|unit| format!(r#"{{"type": "long", "logicalType": "timestamp-{unit}"}}"#));
    assert_fails(
        Avro::<i64>::new(&micros)?.written_with(&millis),
        ErrorKind::IncompatibleSchema,
        &["unit of time"],
    );
    Ok(())
}

#[tokio::test]
async fn a_schema_of_bytes_has_no_length_as_in_confluents_serializers() -> TestResult {
    let server = Server::embedded().await?;
    let topic = server.topic_with(&Schema::avro(r#""bytes""#)).await?;
    let record = encode(&server.any(), &topic, r#""aGk=""#).await?;
    assert_eq!(record.value(), framed(id_of(&record), b"hi").value());
    assert_eq!(
        decode(&registry::Avro::<String>::new(&server.client, Schema::avro(r#""string""#))?, &record).await?,
        "hi"
    );
    Ok(())
}
