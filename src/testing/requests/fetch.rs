//! Fetch, with its long poll and its sessions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Call;
use super::read::{describe, is_worth_sending, read_all};
use crate::ErrorCode;
use crate::testing::fetch_session::{CLOSING_EPOCH, NO_SESSION, OPENING_EPOCH, Wanted};
use crate::testing::state::State;
use crate::wire::messages::*;

pub(super) const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;

pub(super) async fn fetch(call: &Call<'_>, request: FetchRequest) -> FetchResponse {
    serve(call, &request)
        .await
        .unwrap_or_else(|error_code| FetchResponse { error_code, ..Default::default() })
}

async fn serve(call: &Call<'_>, request: &FetchRequest) -> Result<FetchResponse, ErrorCode> {
    let (session_id, wanted) = begin(call, &mut call.shared.state.lock(), request)?;
    // A throttled fetch gets nothing, and opens no session.
    if call.throttle_millis() > 0 {
        return Ok(FetchResponse { session_id, ..Default::default() });
    }
    let deadline = Instant::now() + Duration::from_millis(request.max_wait_ms.max(0) as u64);
    loop {
        // Made before the look at the logs, so that no append can slip in between.
        let changed = call.shared.partitions_changed.notified();
        {
            let mut state = call.shared.state.lock();
            let reads = read_all(call, &state, request, &wanted);
            if Instant::now() >= deadline || is_worth_sending(request, &reads) {
                let answers = wanted.iter().zip(reads).map(|(it, read)| (it, describe(request, it, read)));
                let answers = answers.collect();
                return finish(call, &mut state, request, session_id, answers);
            }
        }
        let _ = timeout_at(deadline, changed).await;
    }
}

fn uses_topic_ids(call: &Call<'_>) -> bool {
    call.version() >= FIRST_VERSION_WITH_TOPIC_IDS
}

/// The session that the request goes on with, if any, and the partitions to read.
fn begin(
    call: &Call<'_>,
    state: &mut State,
    request: &FetchRequest,
) -> Result<(i32, Vec<Wanted>), ErrorCode> {
    let sessions = state.fetch_sessions.entry(call.broker).or_default();
    let is_full = matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH);
    // A client that is told that its session is gone would never close it.
    if is_full || call.check_fault() == Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND) {
        sessions.close(request.session_id);
    }
    if let Err(
        code @ (ErrorCode::FETCH_SESSION_ID_NOT_FOUND
        | ErrorCode::INVALID_FETCH_SESSION_EPOCH
        | ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR),
    ) = call.check_fault()
    {
        return Err(code);
    }
    let session =
        if is_full { None } else { sessions.advance(Instant::now(), request, uses_topic_ids(call))? };
    let (session_id, mut wanted) = match session {
        Some(session) => (request.session_id, session.wanted()),
        None => (NO_SESSION, Wanted::all_in(request).collect()),
    };
    if uses_topic_ids(call) {
        name_topics(state, &mut wanted);
    }
    Ok((session_id, wanted))
}

fn name_topics(state: &State, wanted: &mut [Wanted]) {
    let mut names = None::<BTreeMap<_, Arc<str>>>;
    let index = || state.topics.iter().map(|(name, topic)| (topic.id, name.as_str().into())).collect();
    for wanted in wanted.iter_mut().filter(|wanted| wanted.name.is_empty()) {
        if let Some(name) = names.get_or_insert_with(index).get(&wanted.topic_id) {
            wanted.name = name.clone();
        }
    }
}

fn finish(
    call: &Call<'_>,
    state: &mut State,
    request: &FetchRequest,
    mut session_id: i32,
    mut answers: Vec<(&Wanted, FetchedPartition)>,
) -> Result<FetchResponse, ErrorCode> {
    // A broker's tasks can run on for a moment after it has stopped.
    let may_open = request.session_epoch == OPENING_EPOCH && state.is_running(call.broker);
    let sessions = state.fetch_sessions.entry(call.broker).or_default();
    if session_id != NO_SESSION {
        let session = sessions.resume(request)?;
        answers.retain(|(wanted, answer)| session.report(wanted, answer, true));
    } else if may_open
        && let Some((id, session)) =
            sessions.open(Instant::now(), &mut state.rng, request, uses_topic_ids(call))
    {
        session_id = id;
        for (wanted, answer) in &answers {
            session.report(wanted, answer, false);
        }
    }
    // The order of reading is kept, so a topic can appear more than once, as it does from Kafka.
    let mut topics = Vec::<FetchedTopic>::new();
    for (Wanted { topic_id, name, .. }, answer) in answers {
        match topics.last_mut().filter(|last| last.topic_id == *topic_id && last.name == **name) {
            Some(last) => last.partitions.push(answer),
            None => topics.push(FetchedTopic {
                name: name.to_string(),
                topic_id: *topic_id,
                partitions: vec![answer],
            }),
        }
    }
    Ok(FetchResponse { session_id, topics, ..Default::default() })
}
