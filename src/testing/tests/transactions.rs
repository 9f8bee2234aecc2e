use super::*;

#[tokio::test(start_paused = true)]
async fn a_producer_adopts_a_new_id_when_its_epochs_are_used_up() -> Result<()> {
    let (cluster, connection) = with_topic(&[]).await;
    let client = cluster.client().await?;
    client.producer().transactional("id").await?;
    cluster.shared.state.lock().transactions.get_mut("id").unwrap().producer.epoch = i16::MAX - 3;
    let mut producer = client.producer().transactional("id").await?;
    cluster.inject(Fault::drop_response(ApiKey::EndTxn).after(1));
    for _ in 0..3 {
        let transaction = producer.begin().await?;
        transaction.send(Record::new(TOPIC)).await?;
        transaction.commit().await?;
    }
    let mut log = &fetch(&connection, at(0)).await.records.unwrap()[..];
    let mut writers = Vec::new();
    while let Some(batch) = RawBatch::first_of(log).unwrap() {
        let Sequence { producer_id, epoch, first } = batch.header.sequence;
        writers.extend((!batch.header.is_control()).then_some((producer_id == 0, epoch, first)));
        log = &log[batch.bytes.len()..];
    }
    assert_eq!(writers, [(true, i16::MAX - 2, 0), (true, i16::MAX - 1, 0), (false, 0, 0)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_successor_gets_the_very_next_epoch_only_where_none_is_reserved() -> Result<()> {
    for (reserve, successors_epoch) in [(true, 2), (false, 1)] {
        let cluster = TestCluster::builder().brokers(1).in_memory(1).reserve_abort_epoch(reserve).await?;
        create(&connect(&cluster, 1).await?, 1, 1, &[]).await;
        let mut zombie = cluster.client().await?.producer().transactional("id").await?;
        let transaction = zombie.begin().await?;
        transaction.send(Record::new(TOPIC)).await?.await?;
        cluster.client().await?.producer().transactional("id").await?;

        assert_eq!(cluster.shared.state.lock().transactions["id"].producer.epoch, successors_epoch);
        assert_eq!(cluster.end_offset((TOPIC, 0)), Some(2), "an abort marker follows the record");
        assert_eq!(cluster.shared.versions(ApiKey::DescribeQuorum).is_empty(), !reserve);
    }
    Ok(())
}
