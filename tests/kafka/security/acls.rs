//! What a user with few rights is told. The kind `Denied` shows that no timeout was waited for.

use ottla::{ErrorKind, GroupProtocol, NewTopic};

use super::Secure;
use crate::support::{TestResult, ack_numbers, assert_fails, fill, numbered, unique, wait_for};

fn open_group() -> String {
    format!("open-{}", unique("group"))
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn a_denied_topic_is_named_to_each_role() -> TestResult {
    let secure = Secure::start().await?;
    let guest = secure.guest().await?;
    let hidden = secure.topic("").await?;
    let seen = secure.topic("seen-").await?;
    let producer = guest.producer().await?;
    for topic in [&hidden, &seen] {
        let words = [topic, "TOPIC_AUTHORIZATION_FAILED"];
        assert_fails(
            async { producer.send(numbered(topic, 0)).await?.await }.await,
            ErrorKind::Denied,
            &words,
        );
        for consumer in [guest.consumer_without_group(), guest.consumer(open_group())] {
            let first = async { consumer.subscribe([topic]).await?.recv().await };
            assert_fails(wait_for("the refusal", first).await, ErrorKind::Denied, &words);
        }
        assert_fails(guest.admin().delete_topic(topic).await, ErrorKind::Denied, &words);
    }
    assert_fails(guest.admin().describe_topic(&hidden).await, ErrorKind::Denied, &[&hidden]);
    assert_fails(guest.admin().create_topic(NewTopic::new("closed")).await, ErrorKind::Denied, &["closed"]);

    let open = secure.topic("open-").await?;
    producer.send(numbered(&open, 7)).await?.await?;
    let mut consumer = guest.consumer(open_group()).subscribe([&open]).await?;
    assert_eq!(ack_numbers(&mut consumer, 1).await?, [7]);
    Ok(consumer.close().await?)
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn a_denied_group_is_named() -> TestResult {
    let secure = Secure::start().await?;
    let guest = secure.guest().await?;
    let topic = secure.topic("open-").await?;
    let group = unique("group");
    fill(&secure.root, &topic, 1, 0..1).await?;
    let member = || guest.consumer(&group).subscribe([&topic]);
    for consumer in
        [member(), member().protocol(GroupProtocol::Classic), guest.consumer(&group).assign([(&*topic, 0)])]
    {
        let first = async { consumer.await?.recv().await };
        assert_fails(
            wait_for("the refusal", first).await,
            ErrorKind::Denied,
            &[&group, "GROUP_AUTHORIZATION_FAILED"],
        );
    }
    assert_fails(guest.admin().describe_group(&group).await, ErrorKind::Denied, &[&group]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn a_denied_transactional_id_is_named() -> TestResult {
    let secure = Secure::start().await?;
    let id = unique("id");
    let outcome = secure.guest().await?.producer().transactional(&id).await;
    assert_fails(outcome, ErrorKind::Denied, &[&id, "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn a_denied_cluster_is_named() -> TestResult {
    let secure = Secure::start().await?;
    let anyone = super::sasl_lines("OAUTHBEARER", "").replace("\"test\"", "\"stranger\"");
    let client = secure
        .by_file(super::Listener::Sasl, &format!("security.protocol=SASL_PLAINTEXT\n{anyone}"))?
        .await?;
    assert_fails(
        client.producer().await,
        ErrorKind::Denied,
        &["idempotence", "CLUSTER_AUTHORIZATION_FAILED"],
    );
    assert_fails(
        client.admin().list_acls(ottla::admin::AclFilter::all()).await,
        ErrorKind::Denied,
        &["CLUSTER_AUTHORIZATION_FAILED"],
    );
    Ok(())
}
