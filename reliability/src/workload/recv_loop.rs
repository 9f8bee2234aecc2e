//! A member that calls `recv`, and acks from other tasks in any order.

use std::time::Duration;

use ottla::{Batch, Consumer, Received, Result};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::records::{row_of, rows_of};
use super::{Life, Member};
use crate::history::{Fact, Row};

const MOST_IN_HAND: usize = 16;

enum Lot {
    One(Received),
    Many(Batch),
}

pub(super) async fn read(life: &Life, member: &Member, mut consumer: Consumer) -> Result<()> {
    let mut in_hand = JoinSet::new();
    loop {
        let received = tokio::select! {
            biased;
            () = life.stop.clone() => break,
            _ = in_hand.join_next(), if in_hand.len() >= MOST_IN_HAND => continue,
            received = life.attempt(life.receive(next_lot(life, &mut consumer), Lot::rows)) => received,
        };
        match received {
            Some(Ok(lot)) => {
                let (is_dropped, work) =
                    (life.chance.one_in(member.failure_odds), member.time_for_work(life));
                in_hand.spawn(finish(life.clone(), lot, is_dropped, work));
            }
            Some(Err(error)) if error.is_fatal() => return Err(error),
            Some(Err(error)) => life.suffer(&error),
            None => {}
        }
    }
    let closed = life.attempt(consumer.close()).await;
    if closed.is_none() {
        sleep(life.chance.time(4000)).await;
        life.upset("its close was cancelled");
    }
    closed.unwrap_or(Ok(()))
}

async fn next_lot(life: &Life, consumer: &mut Consumer) -> Result<Option<Lot>> {
    Ok(match life.chance.pick(&[None, None, Some(3), Some(50)]) {
        None => consumer.recv().await?.map(Lot::One),
        Some(limit) => consumer.recv_batch(limit).await?.map(Lot::Many),
    })
}

async fn finish(life: Life, lot: Lot, is_dropped: bool, work: Duration) {
    sleep(work).await;
    if is_dropped {
        return life.upset("it dropped a message");
    }
    life.journal.note(Fact::Done(lot.rows()));
    match lot {
        Lot::One(received) => received.ack(),
        Lot::Many(batch) => batch.ack(),
    }
}

impl Lot {
    fn rows(&self) -> Vec<Row> {
        match self {
            Self::One(received) => vec![row_of(received.view())],
            Self::Many(batch) => rows_of(batch),
        }
    }
}
