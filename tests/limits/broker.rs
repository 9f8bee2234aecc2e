//! Mock brokers in memory. A test supplies the responses of one API, and the others get valid ones.
//!
//! They write their own bytes, in the oldest versions that ottla takes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut};
use ottla::net::{Connector, Stream};
use ottla::testing::ApiKey;
use ottla::{Client, ClientBuilder, Consumer};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::TOPIC;

const VERSIONS: [(ApiKey, i16); 9] = [
    (ApiKey::Produce, 3),
    (ApiKey::Fetch, 4),
    (ApiKey::ListOffsets, 2),
    (ApiKey::Metadata, 4),
    (ApiKey::ListGroups, 0),
    (ApiKey::SaslHandshake, 1),
    (ApiKey::ApiVersions, 4),
    (ApiKey::InitProducerId, 0),
    (ApiKey::SaslAuthenticate, 0),
];
static ZEROS: [u8; 1 << 16] = [0; 1 << 16];

/// What a broker writes for one request.
#[derive(Clone, Default)]
pub(crate) struct Reply {
    /// If set, the frame has this size instead of its true one.
    pub(crate) size: Option<u32>,
    /// If set, the frame has this correlation id instead of the request's.
    pub(crate) correlation_id: Option<i32>,
    pub(crate) body: Vec<u8>,
    /// Zeros that follow the body, and cost the broker no memory.
    pub(crate) zeros: usize,
    pub(crate) mode: WriteMode,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum WriteMode {
    #[default]
    Normal,
    Silent,
    /// A byte at a time, with this pause before each.
    Trickle(Duration),
    Disconnect,
    /// The same frame over and over.
    Endless,
}

impl Reply {
    pub(crate) fn of(body: Vec<u8>) -> Self {
        Self { body, ..Self::default() }
    }
}

/// A request, as far as a test needs it.
pub(crate) struct Request<'a> {
    /// The broker's id, and the one partition that it leads.
    pub(crate) broker: i32,
    request: &'a [u8],
}

impl Request<'_> {
    /// The fetch offset of the last partition in a Fetch request.
    pub(crate) fn offset(&self) -> i64 {
        (&self.request[self.request.len() - 12..]).get_i64()
    }

    /// A fetch response whose records are these bytes, and then `zeros`.
    pub(crate) fn records(&self, records: &[u8], zeros: usize) -> Reply {
        self.records_with_aborted(records, zeros, &[])
    }

    pub(crate) fn records_with_aborted(&self, records: &[u8], zeros: usize, producers: &[i64]) -> Reply {
        let mut body = self.partition_header();
        body.put_i64(i64::MAX);
        body.put_i64(i64::MAX);
        body.put_i32(producers.len() as i32);
        body.extend(producers.iter().flat_map(|producer| [*producer, 0]).flat_map(i64::to_be_bytes));
        body.put_i32((records.len() + zeros) as i32);
        body.extend(records);
        Reply { zeros, ..Reply::of(body) }
    }

    /// No throttle, one topic, one partition, and no error.
    fn partition_header(&self) -> Vec<u8> {
        [&[0, 0, 0, 0, 0, 0, 0, 1][..], &text(TOPIC), &[0, 0, 0, 1], &self.broker.to_be_bytes(), &[0, 0]]
            .concat()
    }
}

#[derive(Clone)]
pub(crate) struct MockBrokers {
    count: i32,
    api: ApiKey,
    reply: Arc<dyn Fn(Request<'_>) -> Reply + Send + Sync>,
}

impl MockBrokers {
    pub(crate) fn new(
        count: i32,
        api: ApiKey,
        reply: impl Fn(Request<'_>) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self { count, api, reply: Arc::new(reply) }
    }

    pub(crate) fn client(self) -> ClientBuilder {
        Client::builder("mock.invalid:1").connector(self)
    }

    async fn serve(self, broker: i32, mut stream: DuplexStream) -> io::Result<()> {
        loop {
            let mut request = vec![0; stream.read_u32().await? as usize];
            stream.read_exact(&mut request).await?;
            let key = (&request[..]).get_i16();
            let correlation_id = (&request[4..]).get_i32();
            let (api, _) =
                VERSIONS.into_iter().find(|(api, _)| *api as i16 == key).expect("an API that is offered");
            let request = Request { broker, request: &request };
            let reply = if api == self.api {
                (self.reply)(request)
            } else {
                Reply::of(self.valid_response(api, request))
            };

            let size = reply.size.unwrap_or((4 + reply.body.len() + reply.zeros) as u32);
            let correlation_id = reply.correlation_id.unwrap_or(correlation_id);
            let head = [&size.to_be_bytes()[..], &correlation_id.to_be_bytes(), &reply.body].concat();
            match reply.mode {
                WriteMode::Silent => {}
                WriteMode::Trickle(pause) => {
                    for byte in head.into_iter().chain(std::iter::repeat_n(0, reply.zeros)) {
                        tokio::time::sleep(pause).await;
                        stream.write_u8(byte).await?;
                    }
                }
                WriteMode::Disconnect => return stream.write_all(&head).await,
                WriteMode::Endless => loop {
                    stream.write_all(&head.repeat(1000)).await?;
                },
                WriteMode::Normal => {
                    stream.write_all(&head).await?;
                    for written in (0..reply.zeros).step_by(ZEROS.len()) {
                        stream.write_all(&ZEROS[..ZEROS.len().min(reply.zeros - written)]).await?;
                    }
                }
            }
        }
    }

    fn valid_response(&self, api: ApiKey, request: Request<'_>) -> Vec<u8> {
        let mut body = Vec::new();
        match api {
            ApiKey::ApiVersions => {
                body.extend([0, 0, VERSIONS.len() as u8 + 1]);
                for (api, version) in VERSIONS {
                    body.extend([0, api as u8, 0, 0, 0, version as u8, 0]);
                }
                body.extend([0; 5]);
            }
            ApiKey::Metadata => {
                body.extend([0, self.count].into_iter().flat_map(i32::to_be_bytes));
                for id in 0..self.count {
                    body.extend(
                        [&id.to_be_bytes()[..], &text("mock.invalid"), &(id + 1).to_be_bytes(), &text("")]
                            .concat(),
                    );
                }
                body.extend(
                    [&text("mock")[..], &[0, 0, 0, 0, 0, 0, 0, 1, 0, 0], &text(TOPIC), &[0]].concat(),
                );
                body.put_i32(self.count);
                for id in 0..self.count {
                    body.put_i16(0);
                    body.extend([id, id, 1, id, 1, id].into_iter().flat_map(i32::to_be_bytes));
                }
            }
            ApiKey::ListOffsets => body = [request.partition_header(), vec![0; 16]].concat(),
            // Zeros are success, with empty lists, and a response may be longer than its fields.
            _ => body.extend([0; 16]),
        }
        body
    }
}

#[ottla::async_trait]
impl Connector for MockBrokers {
    async fn connect(&self, _: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let (near, far) = tokio::io::duplex(256 << 10);
        tokio::spawn(self.clone().serve(i32::from(port) - 1, far));
        Ok(Box::new(near))
    }
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

/// Reads all partitions from their starts.
pub(crate) async fn reader(client: ClientBuilder) -> ottla::Result<Consumer> {
    client.await?.consumer_without_group().subscribe([TOPIC]).await
}
