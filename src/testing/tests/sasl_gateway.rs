//! SASL in front of the embedded cluster, with Kafka's rules for sessions.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::{Instant, sleep};

use crate::ErrorCode;
use crate::net::{Connector, FrameReader, FrameWriter, Stream};
use crate::sync::Mutex;
use crate::wire::messages::*;
use crate::wire::{ApiKey, Reader, RequestHeader, Wire, Writer};

#[derive(Default)]
pub(super) struct GatewayState {
    pub(super) lifetime: Duration,
    /// How long each SaslAuthenticate takes.
    pub(super) delay: Duration,
    /// A message with this in it is refused.
    pub(super) revoked: Option<&'static str>,
    pub(super) messages: Vec<String>,
    pub(super) connections: usize,
    pub(super) renewals: usize,
    /// How many connections were closed for a request after the session expired, or for reauthenticating too
    /// soon.
    pub(super) violations: usize,
}

pub(super) struct Gateway {
    pub(super) brokers: Arc<dyn Connector>,
    pub(super) state: Arc<Mutex<GatewayState>>,
}

#[async_trait]
impl Connector for Gateway {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let broker = self.brokers.connect(host, port).await?;
        let (near, far) = tokio::io::duplex(64 << 10);
        self.state.lock().connections += 1;
        tokio::spawn(serve(Box::new(far), broker, self.state.clone()));
        Ok(Box::new(near))
    }
}

/// Like a broker, it reads a request only when it has answered the one before.
async fn serve(
    mut client: Box<dyn Stream>,
    mut broker: Box<dyn Stream>,
    state: Arc<Mutex<GatewayState>>,
) -> io::Result<()> {
    let mut requests = FrameReader::default();
    let mut responses = FrameReader::default();
    let (mut session_ends, mut last_renewal) = (None, None::<Instant>);
    loop {
        let request = requests.read(&mut client).await?;
        let mut input = Reader::new(request.clone(), 0, false);
        let header: RequestHeader = input.read().unwrap();
        let api = *ApiKey::ALL.iter().find(|api| **api as i16 == header.api_key).unwrap();
        input.version = header.api_version;
        input.flexible = api.is_flexible(header.api_version);
        input.skip_tags().unwrap();
        let now = Instant::now();
        let response = match api {
            ApiKey::SaslHandshake => {
                if session_ends.take().is_some() {
                    state.lock().renewals += 1;
                    if last_renewal.replace(now).is_some_and(|last| now < last + Duration::from_secs(1)) {
                        break;
                    }
                }
                encode(&header, api, &SaslHandshakeResponse::default())
            }
            ApiKey::SaslAuthenticate => {
                let message = input.read::<SaslAuthenticateRequest>().unwrap().auth_bytes;
                let delay = state.lock().delay;
                sleep(delay).await;
                let mut state = state.lock();
                let message = String::from_utf8(message.into()).unwrap();
                let mut response = SaslAuthenticateResponse::default();
                let is_revoked = state.revoked.is_some_and(|secret| message.contains(secret));
                if is_revoked && message.contains("auth=Bearer") {
                    // The error code follows once the client has acknowledged this.
                    response.auth_bytes = Bytes::from_static(br#"{"status":"invalid_token"}"#);
                } else if is_revoked || message == "\x01" {
                    response.error_code = ErrorCode::SASL_AUTHENTICATION_FAILED;
                } else {
                    response.session_lifetime_ms = state.lifetime.as_millis() as i64;
                    session_ends = Some(Instant::now() + state.lifetime);
                }
                state.messages.push(message);
                encode(&header, api, &response)
            }
            _ if api != ApiKey::ApiVersions && session_ends.is_none_or(|end| now > end) => break,
            _ => {
                write(&mut broker, vec![request]).await?;
                if api == ApiKey::Produce && input.read::<ProduceRequest>().unwrap().acks == 0 {
                    continue;
                }
                vec![responses.read(&mut broker).await?]
            }
        };
        write(&mut client, response).await?;
    }
    state.lock().violations += 1;
    Ok(())
}

fn encode(header: &RequestHeader, api: ApiKey, response: &impl Wire) -> Vec<Bytes> {
    let mut out = Writer::new(header.api_version, api.is_flexible(header.api_version));
    header.correlation_id.write(&mut out);
    out.write_no_tags();
    response.write(&mut out);
    out.into_segments().unwrap()
}

async fn write(stream: &mut Box<dyn Stream>, frame: Vec<Bytes>) -> io::Result<()> {
    let mut writer = FrameWriter::default();
    writer.push(frame);
    writer.write(stream).await
}
