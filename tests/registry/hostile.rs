//! Payloads and schemas from someone who means harm. Each test runs in a process that may map 1 GiB, on a
//! thread with the 2 MiB of stack that tokio gives its workers.

use ottla::Record;
use ottla::registry::{AnySchema, Avro, Json, Protobuf, Schema};
use prost::encoding::encode_varint;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::isolation::is_isolated;
use crate::servers::{MockRegistry, Server, assert_permanent, decode, encode, framed};
use crate::support::{TestResult, wait_for};

/// Avro's encoding of 2^40.
const HUGE: &[u8] = b"\x80\x80\x80\x80\x80\x40";
const TOO_MANY: &str = "over the limit of 2000000 values";
const TOO_DEEP: &str = "levels deep";

fn capped(trial: impl Future<Output = TestResult>) {
    if is_isolated() {
        setrlimit(Resource::As, Rlimit { current: Some(1 << 30), maximum: Some(1 << 30) }).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(wait_for("the trial", Box::pin(trial))).unwrap();
    }
}

/// It gives this schema for every id, and as the latest of every subject.
async fn serving(kind: &str, text: &str) -> TestResult<MockRegistry> {
    let answer = json!({"subject": "a", "version": 1, "id": 1, "schemaType": kind, "schema": text});
    MockRegistry::start(move |_| (200, answer.clone())).await
}

async fn assert_unreadable(kind: &str, schema: &str, payload: &[u8], words: &str) -> TestResult {
    let server = serving(kind, schema).await?;
    assert_permanent(decode(&AnySchema::new(&server.client), &framed(1, payload)).await, words);
    Ok(())
}

async fn assert_unwritable(kind: &str, schema: &str, json: &str, words: &str) -> TestResult {
    assert_permanent(encode(&AnySchema::new(&serving(kind, schema).await?.client), "a", json).await, words);
    Ok(())
}

/// The fields of a record. The type of each has two fields of the type before it, and takes no bytes.
fn doubling_fields(count: usize) -> String {
    let record = |level: usize| {
        let fields = ["a", "b"]
            .map(|name| json!({"name": name, "type": format!("R{}", level.wrapping_sub(1)), "default": {}}));
        json!({"type": "record", "name": format!("R{level}"), "fields": &fields[..if level == 0 { 0 } else { 2 }]})
    };
    Vec::from_iter(
        (0..count).map(|level| {
            json!({"name": format!("f{level}"), "type": record(level), "default": {}}).to_string()
        }),
    )
    .join(",")
}

/// The index of the first message, and then field `number` inside itself `depth` times, each after `prefix`.
fn nested(number: u8, prefix: &[u8], depth: usize) -> Vec<u8> {
    let (mut heads, mut length) = (Vec::new(), 0);
    for _ in 0..depth {
        let mut head = [prefix, &[number << 3 | 2]].concat();
        encode_varint(length, &mut head);
        length += head.len() as u64;
        heads.push(head);
    }
    heads.push(vec![0]);
    heads.into_iter().rev().flatten().collect()
}

#[test]
fn framing() {
    capped(async {
        let server = serving("PROTOBUF", "message M {}").await?;
        let codec = AnySchema::new(&server.client);
        for (value, words) in [
            (&b""[..], "0 byte(s)"),
            (b"\0\0\0", "too few for a schema id"),
            (b"\x01short", "too few for a schema id"),
            (b"\xffpayload", "0xff and not with the magic byte"),
            (b"\0\xff\xff\xff\xff", "no registry has such an id"),
            (b"\0\0\0\0\x01", "indexes are cut off"),
            (b"\0\0\0\0\x01\x80\x80\x80\x80\x80\x40", "claims 1099511627776 message indexes"),
            (b"\0\0\0\0\x01\x02\x01", "negative"),
            (b"\0\0\0\0\x01\x04\0\x02", "no message at the indexes [0, 1]"),
        ] {
            assert_permanent(decode(&codec, &Record::new("a").with_value(value)).await, words);
        }
        assert_permanent(
            decode(&codec, &framed(1, &[0]).with_header("__value_schema_id", "x")).await,
            "header",
        );
        Ok(())
    });
}

#[test]
fn avro_payloads() {
    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "only decoding is tested")]
    struct A {
        next: Option<Box<A>>,
    }

    capped(async {
        let list = record_with(r#"{"name": "next", "type": ["null", "A"]}"#);
        for (schema, payload, words) in [
            (r#""string""#, HUGE, "claims a length of 1099511627776 bytes"),
            (r#""string""#, b"\x80\x80\x80\xe0\x03", "claims a length of 503316480 bytes"),
            (r#""string""#, b"\x01", "claims a length of -1"),
            (r#"{"type": "array", "items": "null"}"#, HUGE, TOO_MANY),
            (r#"{"type": "array", "items": "null"}"#, &b"\x80\x80\x02".repeat(1000), TOO_MANY),
            (r#"{"type": "map", "values": "int"}"#, b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\0", TOO_MANY),
            (r#""long""#, &[0x80; 11], "more than 10 bytes"),
            (r#"["null", "int"]"#, HUGE, "choice 1099511627776"),
            (list.text(), &[2; 500_000], TOO_DEEP),
        ] {
            assert_unreadable("AVRO", schema, payload, words).await?;
            let plain = ottla::codec::Avro::<serde::de::IgnoredAny>::new(schema)?;
            assert_permanent(decode(&plain, &Record::new("a").with_value(payload)).await, words);
            assert_permanent(
                decode(&plain.written_with(schema)?, &Record::new("a").with_value(payload)).await,
                words,
            );
        }
        // The deepest value that is allowed must fit on the stack.
        let (server, deepest) =
            (serving("AVRO", list.text()).await?, framed(1, &[&[2; 99][..], &[0]].concat()));
        decode(&Avro::<A>::new(&server.client, list)?, &deepest).await?;
        let any = AnySchema::new(&server.client);
        assert_eq!(encode(&any, "topic", &decode(&any, &deepest).await?).await?, deepest);
        Ok(())
    });
}

#[test]
fn avro_schemas() {
    #[derive(Debug, Deserialize)]
    struct A {}

    capped(async {
        let endless = record_with(r#"{"name": "a", "type": "A", "default": {}}"#);
        let doubling = record_with(&doubling_fields(60));
        let many_names = Vec::from_iter(
            (0..5000).map(|number| json!({"type": "fixed", "name": format!("F{number}"), "size": 1})),
        );
        let long_namespace = json!({"type": "record", "name": "A", "namespace": "n".repeat(500_000), "fields": [{"name": "a", "type": many_names}]});
        for (schema, words) in [
            (&*r#"{"type": "array", "items": "#.repeat(50_000), "recursion limit"),
            (endless.text(), TOO_DEEP),
            (doubling.text(), TOO_MANY),
            (&long_namespace.to_string(), "bytes of full names"),
            (&" ".repeat(3 << 20), "larger than 2 MiB"),
            (&" ".repeat(17 << 20), "the response is larger"),
        ] {
            let server = serving("AVRO", schema).await?;
            assert_permanent(
                decode(&Avro::<A>::new(&server.client, record_with(""))?, &framed(1, &[])).await,
                words,
            );
        }
        assert_unreadable("AVRO", endless.text(), b"", TOO_DEEP).await?;
        assert_unreadable("AVRO", doubling.text(), b"", TOO_MANY).await?;
        assert_unreadable(
            "AVRO",
            r#"{"type": "fixed", "name": "F", "size": 5000000000}"#,
            b"",
            "ends too soon",
        )
        .await?;
        assert_unwritable("AVRO", endless.text(), "{}", TOO_DEEP).await?;
        assert_unwritable("AVRO", doubling.text(), "{}", TOO_MANY).await?;
        assert_unreadable("XML", "<a/>", b"", "not Avro, Protobuf or JSON Schema").await
    });
}

#[test]
fn references() {
    capped(async {
        let referring = |subject: &str| {
            let references = [json!({"name": subject, "subject": subject, "version": 1})];
            (
                200,
                json!({"subject": "a", "version": 1, "id": 1, "schema": "\"int\"", "references": references}),
            )
        };
        let cycle =
            MockRegistry::start(move |path| referring(if path.contains("/one/") { "two" } else { "one" }))
                .await?;
        let chain = MockRegistry::start(move |path| {
            referring(&format!("{}x", path.split('/').nth(2).unwrap_or_default()))
        })
        .await?;
        let escaping = MockRegistry::start(move |_| referring("..")).await?;
        for (server, words) in [
            (cycle, "form a cycle through one"),
            (chain, "more than 200 references"),
            (escaping, "name of a subject"),
        ] {
            assert_permanent(decode(&AnySchema::new(&server.client), &framed(1, &[0])).await, words);
        }
        Ok(())
    });
}

#[test]
fn protobuf_payloads_and_schemas() {
    #[derive(Clone, PartialEq, prost::Message)]
    struct M {
        #[prost(message, repeated, tag = "1")]
        inner: Vec<M>,
    }

    capped(async {
        let tree = "syntax = 'proto3'; message M { repeated M inner = 1; }";
        let server = serving("PROTOBUF", tree).await?;
        let (typed, any) = (
            Protobuf::<M>::new(&server.client, Schema::protobuf(tree), "M")?,
            AnySchema::new(&server.client),
        );
        let (deep, long) = (framed(1, &nested(1, b"", 50_000)), framed(1, b"\0\x0a\x80\x80\x80\x80\x10"));
        assert_permanent(decode(&typed, &deep).await, "recursion limit");
        assert_permanent(decode(&typed, &long).await, "buffer underflow");
        assert_permanent(decode(&any, &deep).await, TOO_DEEP);
        assert_permanent(decode(&any, &long).await, "claims a length of 4294967296");
        assert_permanent(
            decode(&any, &framed(1, &[&[0][..], &b"\x0a\x02\x0a\0".repeat(1_000_000)].concat())).await,
            TOO_MANY,
        );
        decode(&any, &framed(1, &nested(1, b"", 99))).await?;
        let _ = encode(&any, "a", &format!("{}{}", r#"{"inner":["#.repeat(49), "]}".repeat(49))).await?;

        let holds_any =
            "syntax = 'proto3'; import 'google/protobuf/any.proto'; message M { google.protobuf.Any a = 2; }";
        assert_unreadable(
            "PROTOBUF",
            holds_any,
            &nested(2, b"\x0a\x14/google.protobuf.Any", 10_000),
            TOO_DEEP,
        )
        .await?;
        let entry_with = |fields| {
            format!("message M {{ repeated E e = 1; }} message E {{ option map_entry = true; {fields} }}")
        };
        let long_package = format!("package {}; {}", "p".repeat(500_000), "message M {} ".repeat(5000));
        for (schema, words) in [
            (&*"message M {".repeat(100_000), TOO_DEEP),
            (&format!("/* /* */ \" */ {} \"", "message M {".repeat(100_000)), "expected"),
            (&long_package, "bytes of full names"),
            ("import 'default';", "has no reference"),
            ("message M { /*", "never ends"),
            ("message M {\n optional int32 a = 00048; }", "line 2: 00048 is not a number"),
            ("message M { optional double a = 1 [default = 1.e+]; }", "1.e+ is not a number"),
            ("AAAA", "no descriptor"),
            (&entry_with("optional float key = 1; optional int32 value = 2;"), "the map E needs"),
            (&entry_with("optional int32 key = 1;"), "the map E needs"),
            (&entry_with("optional int32 key = 1; repeated int32 value = 2;"), "the map E needs"),
        ] {
            assert_unreadable("PROTOBUF", schema, &[0], words).await?;
        }
        Ok(())
    });
}

#[test]
fn json_payloads_and_schemas() {
    capped(async {
        let server = serving("JSON", "{}").await?;
        let typed = Json::<Value>::new(&server.client, Schema::json("{}"))?;
        assert_permanent(decode(&typed, &framed(1, &[b'['; 500_000])).await, "recursion limit");
        assert_unreadable("JSON", "{}", &[b'['; 500_000], TOO_DEEP).await?;
        let crowded = format!("[{}0]", "{},".repeat(1_000_000));
        assert_permanent(decode(&typed.validate(true), &framed(1, crowded.as_bytes())).await, TOO_MANY);

        let twice = json!({"allOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}]});
        assert_unwritable("JSON", r##"{"$ref": "#"}"##, "1", TOO_DEEP).await?;
        assert_unwritable("JSON", r##"{"not": {"anyOf": [{"$ref": "#"}]}}"##, "1", TOO_DEEP).await?;
        assert_unwritable(
            "JSON",
            &twice.to_string(),
            &format!("{}{}", "[".repeat(60), "]".repeat(60)),
            "steps",
        )
        .await?;
        assert_unwritable("JSON", r#"{"$ref": "file:///no/such/file.json"}"#, "1", "leads nowhere").await
    });
}

#[test]
fn a_payload_with_any_one_byte_changed_is_read_or_refused() {
    capped(async {
        let server = Server::embedded().await?;
        let (registry, any, newer) = (&server.client, server.any(), avro::<AvroV2>(&server.client, 2, ""));
        let (mut read, mut refused) = (0, 0);
        for record in [
            encode(&avro(registry, 1, ""), "a", &avro_v1()).await?,
            encode(&newer, "a", &avro_v2()).await?,
            encode(&protobuf(registry, 2, "", "shop.Order"), "p", &proto_order(2)).await?,
        ] {
            let bytes = record.value().ok_or("no value")?;
            for (at, byte) in
                (5..bytes.len()).flat_map(|at| [0, 1, 2, 0x7f, 0x80, 0xff].map(|byte| (at, byte)))
            {
                let changed = Record::new("a").with_value([&bytes[..at], &[byte], &bytes[at + 1..]].concat());
                assert!(!decode(&newer, &changed).await.is_err_and(|error| error.is_transient()));
                match decode(&any, &changed).await {
                    Ok(json) => read += usize::from(serde_json::from_str::<Value>(&json)?.is_object()),
                    Err(error) => refused += usize::from(!error.is_transient()),
                }
            }
        }
        assert!(read > 100 && refused > 100, "{read} were read, and {refused} refused");
        Ok(())
    });
}
