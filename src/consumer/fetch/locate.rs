//! Turns "earliest", "latest", a time, or an offset that was out of range, into a position.

use std::collections::BTreeMap;

use super::plan::Ask;
use crate::client::Cluster;
use crate::consumer::StartAt;
use crate::consumer::state::{Cursor, Position, State};
use crate::wire::messages::{EARLIEST_TIMESTAMP, LATEST_TIMESTAMP};
use crate::{Event, Isolation, Result};

/// The offset for each of `asks`, in order.
pub(super) async fn locate(
    cluster: &Cluster,
    isolation: Isolation,
    asks: &[Ask<StartAt>],
) -> Result<Vec<i64>> {
    let offsets = |isolation, time_for: fn(StartAt) -> Option<i64>| {
        let times: BTreeMap<_, _> =
            asks.iter().filter_map(|ask| Some((ask.name.clone(), time_for(ask.what)?))).collect();
        async move { cluster.offsets(&times, isolation).await }
    };
    // The end comes before the time, so that a record written between the two is not skipped.
    let ends = offsets(isolation, |start| {
        matches!(start, StartAt::Latest | StartAt::Timestamp(_)).then_some(LATEST_TIMESTAMP)
    })
    .await?;
    let firsts = offsets(isolation, |start| match start {
        StartAt::Earliest | StartAt::Offset(_) => Some(EARLIEST_TIMESTAMP),
        StartAt::Timestamp(millis) => Some(millis),
        StartAt::Latest => None,
    })
    .await?;
    // An offset inside an open transaction is in range, whatever the isolation.
    let log_ends = offsets(Isolation::ReadUncommitted, |start| {
        matches!(start, StartAt::Offset(_)).then_some(LATEST_TIMESTAMP)
    })
    .await?;

    let offset_for = |ask: &Ask<StartAt>| {
        let [end, first, log_end] =
            [&ends, &firsts, &log_ends].map(|found| found.get(&ask.name).copied().filter(|at| *at >= 0));
        match ask.what {
            StartAt::Offset(wanted) => wanted.min(log_end.unwrap_or(wanted)).max(first.unwrap_or(0)),
            _ => first.or(end).unwrap_or(0),
        }
    };
    Ok(asks.iter().map(offset_for).collect())
}

/// Moves a partition to the offset that was found, and says if the user must be told.
pub(super) fn arrive(state: &mut State, ask: &Ask<StartAt>, offset: i64) -> Option<Event> {
    let to = Position::at(offset);
    let goes_back = state.update_if(ask.slot, ask.generation, |partition| {
        let goes_back = partition.progress.position.is_some_and(|position| offset < position.offset);
        if !goes_back {
            (partition.cursor, partition.progress.position) = (Cursor::At(to), Some(to));
        }
        goes_back
    })?;
    if goes_back {
        state.rewind(ask.slot, to);
    }
    // This may be its end, which a lane must act on.
    state.wake_all();
    let StartAt::Offset(wanted) = ask.what else { return None };
    (wanted != offset).then(|| Event::OffsetOutOfRange {
        partition: ask.name.clone(),
        wanted,
        resumed_at: offset,
    })
}
