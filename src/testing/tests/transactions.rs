use super::*;

#[tokio::test(start_paused = true)]
async fn a_producer_adopts_a_new_id_when_its_epochs_are_used_up() -> Result<()> {
    let (cluster, connection) = with_topic(&[]).await;
    let client = cluster.client().await?;
    client.producer().transactional("id").await?;
    cluster.shared.state.lock().transactions.get_mut("id").unwrap().holder.epoch = i16::MAX - 3;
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
