//! Each mistake gets an error that names its cause and its remedy.

use std::time::Duration;

use ottla::assignor::Range;
use ottla::{Acks, Client, ErrorKind, GroupProtocol, Guarantee, NewTopic, Record, StartAt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::support::*;

#[tokio::test]
async fn an_address_that_does_not_parse() {
    assert_fails(
        Client::connect("localhost:kafka").await,
        ErrorKind::InvalidInput,
        &["localhost:kafka", "host:port"],
    );
}

/// Connects to a server of ours that gives this answer, and then says no more.
async fn connect_to_fake_server(answer: &'static [u8]) -> TestResult<ottla::Result<Client>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let client =
        Client::builder(listener.local_addr()?.to_string()).connect_timeout(millis(500)).on_event(drop);
    let server = tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await?;
        socket.write_all(answer).await?;
        socket.read_to_end(&mut Vec::new()).await
    });
    let outcome = wait_for("the error", client).await;
    server.abort();
    Ok(outcome)
}

#[tokio::test]
async fn a_server_that_is_silent_or_is_not_kafka() -> TestResult {
    let huge_count = b"\0\0\0\x0b\0\0\0\0\0\0\xff\xff\xff\xff\x07";
    for (answer, kind, word) in [
        (&b""[..], ErrorKind::Timeout, "500ms"),
        (b"\0\0\0\x40\0\0\0\0", ErrorKind::Timeout, "500ms"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", ErrorKind::Protocol, "HTTP"),
        (b"SSH-2.0-OpenSSH\r\n", ErrorKind::Protocol, "the limit is"),
        (b"\0\0\0\x04\0\0\0\x09", ErrorKind::Protocol, "not asked"),
    ] {
        assert_fails(
            connect_to_fake_server(answer).await?,
            kind,
            &["cannot reach Kafka", "check the address", word],
        );
    }
    let alert = b"\x15\x03\x03\0\x02\x02\x50";
    assert_fails(connect_to_fake_server(alert).await?, ErrorKind::Authentication, &["needs TLS"]);
    assert_fails(connect_to_fake_server(huge_count).await?, ErrorKind::Protocol, &["cannot reach Kafka"]);
    Ok(())
}

#[tokio::test]
async fn a_port_where_nothing_listens() -> TestResult {
    let unused = tokio::net::TcpSocket::new_v4()?;
    unused.bind("127.0.0.1:0".parse()?)?;
    let address = unused.local_addr()?.to_string();
    let client = Client::builder(&address).connect_timeout(millis(300)).on_event(drop);
    assert_fails(wait_for("the error", client).await, ErrorKind::Timeout, &[&address, "refused"]);
    Ok(())
}

#[tokio::test]
async fn a_silent_bootstrap_address_does_not_hold_up_the_next() -> TestResult {
    let kafka = Kafka::start().await?;
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let client = Client::connect(format!("{},{}", silent.local_addr()?, kafka.bootstrap)).await?;
    assert_eq!(client.admin().describe_topic(&kafka.topic(1).await?).await?.partitions.len(), 1);
    Ok(())
}

#[tokio::test]
async fn an_unknown_topic() -> TestResult {
    let kafka = Kafka::start().await?;
    let name = unique("missing");
    let producer = kafka.client.producer().await?;
    let words = [&*name, "check the name"];
    let queued = producer.try_send(numbered(&name, 0))?;
    let (sent, consumer) =
        tokio::join!(producer.send(numbered(&name, 1)), kafka.client.consumer("g").subscribe([&name]));
    assert_fails(sent, ErrorKind::UnknownTopic, &words);
    assert_fails(consumer, ErrorKind::UnknownTopic, &words);
    assert_fails(queued.await, ErrorKind::UnknownTopic, &words);
    assert_fails(producer.close().await, ErrorKind::Undelivered, &["1 record"]);
    Ok(())
}

#[tokio::test]
async fn an_illegal_topic_name() -> TestResult {
    let kafka = Kafka::start().await?;
    let name = "my\u{1b}topic";
    let producer = kafka.client.producer().await?;
    let words = [r"my\u{1b}topic", "ASCII letters"];
    assert_fails(producer.send(Record::new(name)).await, ErrorKind::InvalidTopic, &words);
    assert_fails(producer.try_send(Record::new(name)), ErrorKind::InvalidTopic, &words);
    assert_fails(kafka.client.consumer("g").subscribe([name]).await, ErrorKind::InvalidTopic, &words);
    assert_fails(
        kafka.client.admin().create_topic(NewTopic::new(name)).await,
        ErrorKind::InvalidTopic,
        &words,
    );
    Ok(())
}

#[tokio::test]
async fn a_record_that_is_too_large_or_from_before_1970() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let producer = kafka.client.producer().await?;
    let huge = Record::new(&topic).with_value(vec![0; 1_048_588]);
    assert_fails(producer.send(huge).await, ErrorKind::RecordTooLarge, &["1048588", "max_record_bytes"]);
    let small = kafka.client.producer().buffer_bytes(4096).await?;
    let large = Record::new(&topic).with_value(&[0; 5000]);
    assert_fails(small.send(large).await, ErrorKind::RecordTooLarge, &["4096", "buffer_bytes"]);
    assert_fails(
        producer.send(Record::new(&topic).with_timestamp(-5)).await,
        ErrorKind::InvalidInput,
        &["-5", "1970"],
    );
    assert_eq!(
        producer.send(Record::new(&topic).with_value(vec![0; 1_048_500])).await?.await?.offset,
        Some(0)
    );
    Ok(())
}

#[tokio::test]
async fn settings_that_contradict_each_other() -> TestResult {
    let kafka = Kafka::start().await?;
    let producer = || kafka.client.producer();
    for (builder, words) in [
        (producer().acks(Acks::Leader).idempotent(true), ["idempotent", "Acks::All"]),
        (producer().linger(millis(900)).delivery_timeout(millis(800)), ["linger", "delivery_timeout"]),
        (producer().batch_bytes(9000).buffer_bytes(8000), ["batch_bytes", "buffer_bytes"]),
        (producer().max_record_bytes(9000).buffer_bytes(8000), ["max_record_bytes", "buffer_bytes"]),
        (producer().delivery_timeout(Duration::MAX), ["delivery_timeout", "between"]),
        (producer().linger(Duration::MAX), ["linger", "delivery_timeout"]),
    ] {
        assert_fails(builder.await, ErrorKind::InvalidInput, &words);
    }
    let member = || kafka.client.consumer("g").subscribe(["t"]);
    let without_group = || kafka.client.consumer_without_group().subscribe(["t"]);
    for (builder, words) in [
        (kafka.client.consumer("g"), ["nothing to read", "subscribe"]),
        (kafka.client.consumer("").subscribe(["t"]), ["group id", "between"]),
        (member().assign([("t", 0)]), ["subscribe", "assign"]),
        (member().max_loss(1), ["max_loss", "AtMostOnce"]),
        (member().guarantee(Guarantee::AtMostOnce).max_loss(0), ["max_loss", "between"]),
        (
            member().heartbeat_interval(millis(9)).session_timeout(millis(9)),
            ["heartbeat_interval", "session_timeout"],
        ),
        (member().ack_timeout(millis(9)).max_poll_interval(millis(9)), ["ack_timeout", "max_poll_interval"]),
        (member().assignor(Range).protocol(GroupProtocol::Consumer), ["assignor", "GroupProtocol::Consumer"]),
        (member().start_at(StartAt::Offset(-1)), ["offset", "-1"]),
        (member().subscribe_pattern("logs-("), ["logs-(", "without closing"]),
        (without_group().guarantee(Guarantee::AtMostOnce), ["AtMostOnce", "group"]),
        (without_group().instance_id("a"), ["instance_id", "group"]),
    ] {
        assert_fails(builder.await, ErrorKind::InvalidInput, &words);
    }
    Ok(())
}

#[tokio::test]
async fn a_partition_that_is_not_there_or_not_ours() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(2).await?;
    let builder = || kafka.client.consumer_without_group();
    assert_fails(
        builder().assign([(&topic, 2)]).await,
        ErrorKind::UnknownPartition,
        &["partition 2", "has 2"],
    );
    let consumer = builder().assign([(&topic, 0)]).await?;
    assert_fails(consumer.control().pause((&topic, 1)), ErrorKind::NotAssigned, &[&format!("{topic}-1")]);
    assert_fails(consumer.control().commit().await, ErrorKind::InvalidInput, &["no group"]);
    Ok(())
}

#[tokio::test]
async fn a_setting_that_the_coordinator_refuses_is_fatal() -> TestResult {
    let kafka = Kafka::start().await?;
    let topic = kafka.topic(1).await?;
    let mut consumer =
        kafka.client.consumer(unique("group")).subscribe([&topic]).session_timeout(millis(30)).await?;
    for _ in 0..2 {
        let received = wait_for("the error", consumer.recv()).await;
        assert!(assert_fails(received, ErrorKind::Broker, &["group.min.session.timeout.ms"]).is_fatal());
    }
    assert_fails(consumer.close().await, ErrorKind::Broker, &["INVALID_SESSION_TIMEOUT"]);
    Ok(())
}
