//! A proxy between a client and the embedded cluster, where a test reads and edits their messages.

use std::collections::BTreeMap;
use std::io;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};

use super::*;
use crate::net::{FrameReader, FrameWriter, Stream};
use crate::sync::Mutex;
use crate::wire::{self, Reader, RequestHeader, Wire, Writer};
use crate::{Client, NewTopic};

/// Takes a frame and the header of its request, and returns the frame to pass on.
type Edit = Box<dyn FnMut(&RequestHeader, Bytes) -> Vec<Bytes> + Send>;

#[derive(Default)]
struct Edits {
    requests: BTreeMap<i16, Edit>,
    responses: BTreeMap<i16, Edit>,
}

#[derive(Clone)]
pub(super) struct Tap {
    brokers: Arc<dyn Connector>,
    edits: Arc<Mutex<Edits>>,
}

impl Tap {
    /// Three brokers, a topic whose one partition broker 1 leads, and a client behind a tap.
    pub(super) async fn start() -> Result<(TestCluster, Self, Client)> {
        let cluster = TestCluster::builder().in_memory(1).await?;
        let tap = Self { brokers: connector(&cluster), edits: Arc::default() };
        let client = cluster.client().connector(tap.clone()).await?;
        client.admin().create_topic(NewTopic::new(TOPIC).replication_factor(3)).await?;
        Ok((cluster, tap, client))
    }

    /// From now on `edit` gets each request of this kind, with its version, as the client writes it.
    pub(super) fn edit_requests<R: Request>(&self, mut edit: impl FnMut(&mut R, i16) + Send + 'static) {
        let edit = move |header: &RequestHeader, frame| {
            let version = header.api_version;
            let mut input = Reader::new(frame, 0, false);
            input.read::<RequestHeader>().unwrap();
            input.version = version;
            input.flexible = R::API.is_flexible(version);
            input.skip_tags().unwrap();
            let mut request = input.read().unwrap();
            edit(&mut request, version);
            wire::encode_request(&request, version, header.correlation_id, "tap").unwrap()
        };
        self.edits.lock().requests.insert(R::API as i16, Box::new(edit));
    }

    /// The versions and contents of the requests of this kind that the client writes from now on.
    pub(super) fn record<R: Request + Clone + 'static>(&self) -> Arc<Mutex<Vec<(i16, R)>>> {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        self.edit_requests(move |request: &mut R, version| log.lock().push((version, request.clone())));
        seen
    }

    /// From now on `edit` gets each response to this kind of request.
    pub(super) fn edit_responses<R: Request>(&self, mut edit: impl FnMut(&mut R::Response) + Send + 'static) {
        let edit = move |header: &RequestHeader, frame: Bytes| {
            let version = header.api_version;
            let mut response = wire::decode_response::<R>(frame.slice(4..), version).unwrap();
            edit(&mut response);
            let mut out = Writer::new(version, R::API.is_flexible(version));
            header.correlation_id.write(&mut out);
            if R::API.response_header_has_tags(version) {
                out.write_no_tags();
            }
            response.write(&mut out);
            out.into_segments().unwrap()
        };
        self.edits.lock().responses.insert(R::API as i16, Box::new(edit));
    }

    pub(super) fn stop_editing(&self) {
        *self.edits.lock() = Edits::default();
    }

    /// Until either side closes.
    async fn relay(self, client: impl Stream, broker: Box<dyn Stream>) -> io::Result<()> {
        let (from_client, to_client) = tokio::io::split(client);
        let (from_broker, to_broker) = tokio::io::split(broker);
        let headers = Mutex::new(BTreeMap::new());
        let on_request = |frame: Bytes| {
            let header: RequestHeader = Reader::new(frame.clone(), 0, false).read().unwrap();
            headers.lock().insert(frame.slice(4..8), header.clone());
            apply(&mut self.edits.lock().requests, &header, frame)
        };
        let on_response = |frame: Bytes| {
            let header = headers.lock().remove(&frame[..4]).unwrap();
            apply(&mut self.edits.lock().responses, &header, frame)
        };
        tokio::select! {
            biased;
            ended = pump(from_client, to_broker, on_request) => ended,
            ended = pump(from_broker, to_client, on_response) => ended,
        }
    }
}

#[async_trait]
impl Connector for Tap {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let broker = self.brokers.connect(host, port).await?;
        let (near, far) = tokio::io::duplex(64 << 10);
        tokio::spawn(self.clone().relay(far, broker));
        Ok(Box::new(near))
    }
}

fn apply(edits: &mut BTreeMap<i16, Edit>, header: &RequestHeader, frame: Bytes) -> Vec<Bytes> {
    match edits.get_mut(&header.api_key) {
        Some(edit) => edit(header, frame),
        None => vec![frame],
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    edit: impl Fn(Bytes) -> Vec<Bytes>,
) -> io::Result<()> {
    let mut reader = FrameReader::default();
    let mut writer = FrameWriter::default();
    loop {
        writer.push(edit(reader.read(&mut from).await?));
        writer.write(&mut to).await?;
    }
}
