//! The life of the script's spare node, which is a controller and a broker with two log directories.

use ottla::admin::{ConfigChange, ConfigResource, QuorumNode, Replica};
use ottla::{Admin, Client, ErrorKind, NewTopic, Record};

use crate::interop::{Tools, assert_has, has_words};
use crate::support::*;

const SPARE: i32 = 9;
const QUORUM: &str = "MetadataQuorumCommand @";
const THROTTLE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";

pub(super) async fn add_and_remove_a_node(client: &Client, tools: &mut Tools) -> TestResult {
    let admin = client.admin();
    let settings_file = script(&["spare"]).await?;
    change_voters(&admin, tools, &settings_file).await?;
    move_a_log(client, tools).await?;

    script(&["stop", &SPARE.to_string()]).await?;
    let brokers = "ClusterTool list-endpoints @ --include-fenced-brokers";
    let is_spare = |line: &String| line.starts_with(&format!("{SPARE} "));
    assert!(tools.run(brokers).await?.iter().any(is_spare));
    admin.unregister_broker(SPARE).await?;
    eventually("the broker is forgotten", async || {
        !tools.run(brokers).await.expect("brokers").iter().any(is_spare)
    })
    .await;
    assert_fails(admin.unregister_broker(SPARE).await, ErrorKind::Broker, &["BROKER_ID_NOT_REGISTERED"]);

    admin.unregister_controller(SPARE).await?;
    assert_fails(
        admin.unregister_controller(SPARE).await,
        ErrorKind::Broker,
        &["CONTROLLER_ID_NOT_REGISTERED"],
    );
    let again = tools.run(&format!("ClusterTool unregister-controller @ --id {SPARE}")).await;
    assert!(again.as_ref().is_err_and(|error| error.to_string().contains("registered")), "{again:?}");
    Ok(())
}

async fn change_voters(admin: &Admin, tools: &mut Tools, settings_file: &str) -> TestResult {
    let find = |members: Vec<QuorumNode>| members.into_iter().find(|member| member.id == SPARE);
    let replication = format!("{QUORUM} describe --replication");
    let quorum = admin.describe_quorum().await?;
    let lines = tools.run(&format!("{QUORUM} describe --status")).await?;
    assert_has(&lines, &format!("LeaderId: {}", quorum.leader.ok_or("no leader")?));
    assert_has(&lines, &format!("LeaderEpoch: {}", quorum.epoch));
    let directory = find(quorum.observers).and_then(|it| it.directory_id).ok_or("it is not an observer")?;
    assert_has(&tools.run(&replication).await?, &format!("{SPARE} {directory}"));

    tools.run(&format!("{QUORUM} --command-config {settings_file} add-controller")).await?;
    let voter = find(admin.describe_quorum().await?.voters).ok_or("the tool did not add it")?;
    assert!(voter.log_end_offset > Some(0) && voter.last_fetch_timestamp.is_some(), "{voter:?}");
    admin.remove_voter(SPARE, &directory).await?;
    assert!(!has_words(&tools.run(&replication).await?, "Follower"));
    assert_fails(admin.remove_voter(SPARE, &directory).await, ErrorKind::Broker, &["VOTER_NOT_FOUND"]);

    admin.add_voter(SPARE, &directory, &voter.listeners).await?;
    let status = tools.run(&format!("{QUORUM} describe --status")).await?;
    let voters = status.iter().find(|line| line.starts_with("CurrentVoters")).ok_or("no voters")?;
    assert!(voters.contains(&directory) && voters.contains(&voter.listeners[0]), "{voters}");
    let again = admin.add_voter(SPARE, &directory, &voter.listeners).await;
    assert_fails(again, ErrorKind::Broker, &["DUPLICATE_VOTER"]);
    tools.run(&format!("{QUORUM} remove-controller -i {SPARE} -d {directory}")).await?;
    assert_eq!(find(admin.describe_quorum().await?.voters), None);
    Ok(())
}

async fn move_a_log(client: &Client, tools: &mut Tools) -> TestResult {
    let (admin, topic) = (client.admin(), unique("topic"));
    let replica = Replica::from(((&topic, 0), SPARE));
    let dirs = async || admin.describe_replica_log_dirs([replica.clone()]).await.all().ok()?.remove(&replica);
    admin.create_topic(NewTopic::new(&topic).partitions(1).replication_factor(1)).await?;
    admin.reassign_partitions([((&topic, 0), [SPARE])]).await.all()?;
    eventually("the spare node leads it", async || {
        admin.describe_topic(&topic).await.is_ok_and(|it| it.partitions[0].leader == Some(SPARE))
    })
    .await;
    // The throttle lets the first fetch pass, so the log must take several.
    let producer = client.producer().compression(ottla::Compression::None).await?;
    for _ in 0..4 {
        producer.send(Record::new(&topic).with_value(vec![0; 900_000])).await?.await?;
    }
    producer.close().await?;

    let from = dirs().await.ok_or("no replica")?.current;
    let all = admin.describe_log_dirs([SPARE]).await.all()?.remove(&SPARE).unwrap_or_default();
    assert!(
        all.iter().all(|dir| dir.usable_bytes.is_some() && dir.usable_bytes <= dir.total_bytes),
        "{all:?}"
    );
    let to = all.into_iter().map(|dir| dir.path).find(|path| *path != from).ok_or("no other directory")?;
    let change = || ConfigChange::new(ConfigResource::Broker(SPARE));
    admin.alter_config(change().set(THROTTLE, "1")).await?;
    admin.alter_replica_log_dirs([(replica.clone(), &to)]).await.all()?;
    let moving = dirs().await.ok_or("no replica")?;
    assert_eq!((&moving.current, moving.future.as_ref()), (&from, Some(&to)));
    assert!(moving.future_offset_lag > Some(0), "{moving:?}");
    let json =
        tools.run(&format!("LogDirsCommand @ --describe --broker-list {SPARE} --topic-list {topic}")).await?;
    assert!(json.concat().contains(r#""isFuture":true"#), "{json:?}");

    admin.alter_config(change().reset(THROTTLE)).await?;
    eventually("the log has moved", async || {
        dirs().await.is_some_and(|it| it.current == to && it.future.is_none())
    })
    .await;
    assert_eq!(read_to_end(client, &topic).await?.len(), 4);
    Ok(admin.delete_topic(&topic).await?)
}
