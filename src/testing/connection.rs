//! One client's connection: a request at a time, in order, each with the fault that it meets.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::ApiKey;
use super::fault::Effect;
use super::requests::{self, Call, Hangup};
use super::state::Shared;
use crate::net::{FrameReader, FrameWriter, Stream};
use crate::wire::{Reader, RequestHeader};

/// Kafka's default for `socket.request.max.bytes`.
const MAX_REQUEST_BYTES: usize = 100 << 20;

pub(super) async fn serve(shared: Arc<Shared>, broker: i32, stream: Box<dyn Stream>) {
    let Err(reason) = exchange(&shared, broker, stream).await;
    tracing::debug!(broker, %reason, "the test cluster closed a connection");
}

async fn exchange(shared: &Shared, broker: i32, mut stream: Box<dyn Stream>) -> io::Result<Infallible> {
    let (mut reader, mut writer) = (FrameReader::default(), FrameWriter::default());
    loop {
        let request = reader.read(&mut stream).await?;
        if let Some(response) = answer(shared, broker, request).await.map_err(io::Error::other)? {
            writer.push(response);
            writer.write(&mut stream).await?;
        }
    }
}

async fn answer(shared: &Shared, broker: i32, request: Bytes) -> Result<Option<Vec<Bytes>>, Hangup> {
    if request.len() > MAX_REQUEST_BYTES {
        return Err(Hangup::TooLarge);
    }
    let mut input = Reader::new(request, 0, false);
    let header: RequestHeader = input.read()?;
    let api = ApiKey::ALL.iter().copied().find(|api| *api as i16 == header.api_key);
    let api = api.ok_or(Hangup::Unsupported { key: header.api_key, version: header.api_version })?;
    let effect = take_up(shared, broker, api)?;
    if effect == Some(Effect::DropRequest) {
        return Err(Hangup::Fault);
    }
    let mut call = Call { shared, broker, api, header, effect };
    if let Some(Effect::LateError(code)) = effect {
        requests::dispatch(&call, input.clone()).await?;
        call.effect = Some(Effect::Error(code));
    }
    let response = requests::dispatch(&call, input).await?;
    match effect {
        Some(Effect::DropResponse) => return Err(Hangup::Fault),
        Some(Effect::Delay(time)) => tokio::time::sleep(time).await,
        _ => {}
    }
    Ok(response)
}

/// Counts a request, and finds its fault.
fn take_up(shared: &Shared, broker: i32, api: ApiKey) -> Result<Option<Effect>, Hangup> {
    let mut state = shared.state.lock();
    // An aborted task runs on until it next has to wait.
    if !state.is_running(broker) {
        return Err(Hangup::Stopped);
    }
    *state.request_counts.entry((api, broker)).or_default() += 1;
    Ok(state.faults.next_effect(api, broker))
}
