//! What the client writes, in which version, and when.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::tap::Tap;
use super::*;
use crate::net::{FrameReader, FrameWriter};
use crate::sync::Mutex;
use crate::wire::decode_response;

fn versions<R>(seen: &Mutex<Vec<(i16, R)>>) -> Vec<i16> {
    seen.lock().iter().map(|(version, _)| *version).collect()
}

#[test]
fn an_api_versions_response_has_no_tags_in_its_header_and_its_error_is_in_version_0() {
    let flexible = &b"\0\0\x02\0\x12\0\0\0\x02\0\0\0\0\0\0"[..];
    let error = b"\0\x23\0\0\0\x01\0\x12\0\0\0\x02";
    for (bytes, code) in [(flexible, ErrorCode::NONE), (error, ErrorCode::UNSUPPORTED_VERSION)] {
        let response = decode_response::<ApiVersionsRequest>(Bytes::from_static(bytes), 4).unwrap();
        let range = ApiVersionRange { api_key: 18, min_version: 0, max_version: 2 };
        assert_eq!((response.error_code, response.api_keys), (code, vec![range]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_refuses_the_versions_that_it_lists_is_asked_in_ever_lower_ones() -> Result<()> {
    let (cluster, tap, _) = Tap::start().await?;
    let seen = tap.record::<ApiVersionsRequest>();
    cluster.inject(Fault::error(ApiKey::ApiVersions, ErrorCode::UNSUPPORTED_VERSION).times(20));
    let client = crate::Client::builder(address(&cluster, 1).to_string()).connector(tap).on_event(drop).await;
    assert_eq!(client.unwrap_err().code(), Some(ErrorCode::UNSUPPORTED_VERSION));
    let asked = versions(&seen);
    assert!(asked.is_sorted_by(|one, next| one > next) && asked.ends_with(&[0]), "{asked:?}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn each_connection_agrees_on_its_own_versions() -> Result<()> {
    let (cluster, tap, client) = Tap::start().await?;
    let (producer, seen) = (client.producer().await?, tap.record::<ProduceRequest>());
    producer.send(Record::new(TOPIC)).await?.await?;

    // The broker comes back as an older one.
    tap.edit_responses::<ApiVersionsRequest>(|response| {
        let produce = response.api_keys.iter_mut().filter(|api| api.api_key == ApiKey::Produce as i16);
        for api in produce {
            (api.min_version, api.max_version) = (0, 7);
        }
    });
    cluster.inject(Fault::drop_request(ApiKey::Produce));
    producer.send(Record::new(TOPIC)).await?.await?;
    assert_eq!(versions(&seen), [13, 13, 7]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn only_a_pattern_asks_about_all_topics() -> Result<()> {
    let (cluster, tap, _) = Tap::start().await?;
    let seen = tap.record::<MetadataRequest>();
    let asked_for_all = || seen.lock().iter().any(|(_, request)| request.topics.is_none());
    let client = cluster.client().connector(tap).await?;
    let _roles = (client.producer().await?, client.consumer("g").subscribe([TOPIC]).await?);
    sleep(TIMEOUT).await;
    assert!(versions(&seen).len() > 4 && !asked_for_all());
    client.consumer("other").subscribe_pattern("l.*").await?;
    assert!(asked_for_all());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_leader_gets_one_batch_until_it_has_acknowledged_one_and_then_five() -> Result<()> {
    let (cluster, tap, client) = Tap::start().await?;
    let producer = client.producer().batch_bytes(128).await?;
    for leader in [1, 2] {
        cluster.move_leader((TOPIC, 0), leader)?;
        sleep(SECOND).await;
        // A partition that the producer does not know makes it look the topic up.
        producer.send(Record::new(TOPIC).with_partition(1)).await.unwrap_err();
        let seen = tap.record::<ProduceRequest>();
        cluster.inject(Fault::delay(ApiKey::Produce, SECOND).times(2));
        for _ in 0..20 {
            producer.send(Record::new(TOPIC).with_value(&[0; 100])).await?;
        }
        sleep(SECOND / 2).await;
        assert_eq!(seen.lock().len(), 1, "at broker {leader}");
        sleep(SECOND).await;
        assert_eq!(seen.lock().len(), 6, "at broker {leader}");
        producer.flush().await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_transaction_protocol_changes_only_between_transactions() -> Result<()> {
    let (cluster, tap, client) = Tap::start().await?;
    cluster.shared.state.lock().has_transactions_v2 = false;
    let mut producer = client.producer().transactional("id").await?;
    let (writes, ends) = (tap.record::<ProduceRequest>(), tap.record::<EndTxnRequest>());
    let transaction = producer.begin().await?;
    transaction.send(Record::new(TOPIC)).await?.await?;

    // Both connections are opened again after the upgrade.
    cluster.shared.state.lock().has_transactions_v2 = true;
    cluster.inject(Fault::drop_request(ApiKey::Produce));
    cluster.inject(Fault::error(ApiKey::EndTxn, ErrorCode::NOT_COORDINATOR));
    transaction.send(Record::new(TOPIC)).await?;
    transaction.commit().await?;
    let transaction = producer.begin().await?;
    transaction.send(Record::new(TOPIC)).await?;
    transaction.commit().await?;
    assert_eq!((versions(&writes), versions(&ends)), (vec![11, 11, 11, 13], vec![4, 4, 5]));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_gives_up_abandons_only_its_own_response() {
    let (cluster, connection) = with_topic(&[]).await;
    cluster.inject(Fault::delay(ApiKey::Produce, 10 * SECOND));
    let first = connection.send(&produce_request(plain_batch()), TIMEOUT);
    // More than the pipe holds, so it is half written when it is given up.
    let second = connection.send(&produce_request(batch_at(&[10; 50_000], Sequence::NONE)), TIMEOUT);
    assert!(timeout(SECOND, async { tokio::join!(biased; first, second) }).await.is_err());
    assert_eq!(produce(&connection, plain_batch()).await.base_offset, 50_002);
}

#[tokio::test(start_paused = true)]
async fn a_frame_survives_a_read_or_a_write_that_is_cancelled_at_any_byte() {
    let frame = b"\0\0\0\x05hello";
    for cut in 1..frame.len() {
        let (mut near, mut far) = tokio::io::duplex(64);
        let mut reader = FrameReader::default();
        far.write_all(&frame[..cut]).await.unwrap();
        assert!(timeout(SECOND, reader.read(&mut near)).await.is_err());
        far.write_all(&frame[cut..]).await.unwrap();
        assert_eq!(timeout(SECOND, reader.read(&mut near)).await.unwrap().unwrap(), "hello");

        let (mut near, mut far) = tokio::io::duplex(cut);
        let mut writer = FrameWriter::default();
        writer.push(vec!["he".into(), "llo".into()]);
        assert!(timeout(SECOND, writer.write(&mut near)).await.is_err());
        let mut received = Vec::new();
        let rest = async move { writer.write(&mut near).await };
        tokio::try_join!(biased; rest, far.read_to_end(&mut received)).unwrap();
        assert_eq!(received, frame);
    }
}
