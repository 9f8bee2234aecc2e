use ottla::{CommittedOffset, ErrorKind, GroupProtocol, TopicPartition};

use crate::support::*;

#[tokio::test]
async fn removed_members_are_gone_without_waiting_for_their_sessions() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    for protocol in kafka.protocols().await? {
        let is_classic = protocol == GroupProtocol::Classic;
        let group =
            TestGroup::new(&kafka, 3, if is_classic { GroupMode::Range } else { GroupMode::Kip848 }).await?;
        let mut members = Vec::new();
        for instance_id in [Some("a"), Some("b"), None] {
            let joining = group.join_with(move |settings| {
                let settings = if is_classic { settings.session_timeout(TEST_TIMEOUT) } else { settings };
                match instance_id {
                    Some(id) => settings.instance_id(id),
                    None => settings,
                }
            });
            members.push(joining.await?);
        }
        wait_for_balance(&members, &[1, 1, 1]).await;
        for member in members {
            member.crash().await?;
        }

        let removed = admin.remove_group_members(&group.id, ["a", "typo"]).await;
        removed.get("a").ok_or("no result")?.clone()?;
        assert_fails(removed.all(), ErrorKind::InvalidInput, &["\"typo\"", "instance id"]);
        let rest = admin.describe_group(&group.id).await?.members;
        assert_eq!(Vec::from_iter(rest.iter().filter_map(|member| member.instance_id.as_deref())), ["b"]);

        let removed = admin.remove_all_group_members(&group.id).await?.all()?;
        assert_eq!((removed.len(), removed.contains_key(&rest[0].id)), (2, true));
        assert_eq!(admin.describe_group(&group.id).await?.members, []);
    }
    assert_fails(admin.remove_all_group_members(&unique("group")).await, ErrorKind::UnknownGroup, &[]);
    Ok(())
}

#[tokio::test]
async fn a_groups_offsets_are_listed_with_their_metadata() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    let (partition, group) = (TopicPartition::new(kafka.topic(2).await?, 1), unique("group"));
    assert!(admin.list_group_offsets(&group).await?.is_empty());
    let consumer = kafka.client.consumer(&group).assign([&partition]).await?;
    let commit = (&partition, CommittedOffset::new(0).with_metadata("batch 7"));
    consumer.control().commit_offsets_with_metadata([commit]).await?;
    let listed = admin.list_group_offsets(&group).await?;
    assert_eq!(
        Vec::from_iter(listed.iter().map(|(p, it)| (p, it.offset, &*it.metadata))),
        [(&partition, 0, "batch 7")]
    );
    Ok(consumer.close().await?)
}
