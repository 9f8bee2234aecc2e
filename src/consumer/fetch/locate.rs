//! Turns "earliest", "latest", a time, or an offset that was out of range, into a position.

use std::collections::BTreeMap;

use super::plan::Ask;
use crate::client::{Cluster, ListedOffsets};
use crate::consumer::StartAt;
use crate::consumer::settings::Settings;
use crate::consumer::state::{Cursor, Position, State};
use crate::sync::Mutex;
use crate::wire::messages::{EARLIEST_TIMESTAMP, LATEST_TIMESTAMP};
use crate::{Event, Isolation, Result};

/// One attempt. Gives an offset or an error for each of `asks`, in order.
pub(super) async fn locate(
    cluster: &Cluster,
    isolation: Isolation,
    asks: &[Ask<StartAt>],
) -> Vec<Result<i64>> {
    let offsets = |isolation, time_for: fn(StartAt) -> Option<i64>| {
        let times: BTreeMap<_, _> =
            asks.iter().filter_map(|ask| Some((ask.name.clone(), time_for(ask.what)?))).collect();
        async move {
            let listed = Mutex::new(ListedOffsets::new());
            cluster.ask_leaders(&times, isolation, &listed).await;
            std::mem::take(&mut *listed.lock())
        }
    };
    // The end comes before the time, so that a record written between the two is not skipped.
    let ends = offsets(isolation, |start| {
        matches!(start, StartAt::Latest | StartAt::Timestamp(_)).then_some(LATEST_TIMESTAMP)
    })
    .await;
    let firsts = offsets(isolation, |start| match start {
        StartAt::Earliest | StartAt::Offset(_) => Some(EARLIEST_TIMESTAMP),
        StartAt::Timestamp(millis) => Some(millis),
        StartAt::Latest => None,
    })
    .await;
    // An offset inside an open transaction is in range, whatever the isolation.
    let log_ends = offsets(Isolation::ReadUncommitted, |start| {
        matches!(start, StartAt::Offset(_)).then_some(LATEST_TIMESTAMP)
    })
    .await;
    let offset_for = |ask: &Ask<StartAt>| {
        let found = |listed: &ListedOffsets| {
            listed.get(&ask.name).cloned().transpose().map(|offset| offset.filter(|at| *at >= 0))
        };
        let (end, first, log_end) = (found(&ends)?, found(&firsts)?, found(&log_ends)?);
        Ok(match ask.what {
            StartAt::Offset(wanted) => wanted.min(log_end.unwrap_or(wanted)).max(first.unwrap_or(0)),
            _ => first.or(end).unwrap_or(0),
        })
    };
    asks.iter().map(offset_for).collect()
}

/// Moves a partition to the offset that was found, and says if the user must be told.
pub(super) fn arrive(
    state: &mut State,
    settings: &Settings,
    ask: &Ask<StartAt>,
    offset: i64,
) -> Option<Event> {
    let out_of_range = match ask.what {
        StartAt::Offset(wanted) if wanted != offset => Some(wanted),
        _ => None,
    };
    if let Some(wanted) = out_of_range.filter(|_| settings.fails_on_out_of_range) {
        state.update_if(ask.slot, ask.generation, |partition| partition.halt_out_of_range(wanted, offset));
        return None;
    }
    let to = Position::at(offset);
    let (goes_back, is_start) = state.update_if(ask.slot, ask.generation, |partition| {
        let goes_back = partition.progress.position.is_some_and(|position| offset < position.offset);
        if !goes_back {
            (partition.cursor, partition.progress.position) = (Cursor::At(to), Some(to));
        }
        (goes_back, !partition.was_sought)
    })?;
    if goes_back {
        state.rewind(ask.slot, to);
    }
    // A restart must find this start, or it would start later and skip what came in between.
    state.wake.committer |= is_start && matches!(ask.what, StartAt::Timestamp(_));
    // This may be its end, which a lane must act on.
    state.wake_all();
    Some(Event::OffsetOutOfRange { partition: ask.name.clone(), wanted: out_of_range?, resumed_at: offset })
}
