//! The service itself: it writes a receipt for each order.

use std::net::SocketAddr;
use std::sync::Arc;

use ottla::{Client, Consumer, Failure, Message, Producer, Properties, Record};
use tracing::{Instrument, info, info_span};

use crate::common::Result;
use crate::prometheus::Exporter;
use crate::trace_context::{self, TraceParent};

pub(crate) struct Service {
    consumer: Consumer,
    producer: Producer,
    receipts: Arc<str>,
    exporter: Exporter,
}

impl Service {
    pub(crate) async fn start(mut properties: Properties) -> Result<Self> {
        let own_names = ["service.orders", "service.receipts", "service.metrics.port"];
        let [orders, receipts, port] = own_names.map(|name| {
            properties
                .get(name)
                .map(str::to_owned)
                .ok_or_else(|| format!("{name} is not set; add it to the file"))
        });
        let orders = orders?;
        let receipts = receipts?;
        let port = port?;
        let port = port.parse().map_err(|_| format!("service.metrics.port is {port:?}; give 0 to 65535"))?;
        // With the service's own settings removed, any name that ottla does not know is a typing error.
        for name in own_names {
            properties = properties.remove(name);
        }

        // This must come before the client, which registers its metrics as it starts.
        let exporter = Exporter::install(port).await?;
        let client = Client::from_properties(&properties).await?;
        let producer = client.producer().await?;
        let consumer = client.consumer_from_properties().subscribe([orders]).await?;
        Ok(Self { consumer, producer, receipts: receipts.into(), exporter })
    }

    pub(crate) fn metrics_address(&self) -> SocketAddr {
        self.exporter.address
    }

    /// After `stop` it finishes the orders that it has started, commits, and leaves its group.
    pub(crate) async fn run(self, stop: impl Future + Send + 'static) -> Result {
        let Self { consumer, producer, receipts, exporter } = self;
        info!("metrics are at http://{}/metrics", exporter.address);
        let writer = Arc::new(producer.clone());
        let handler = async move |order: Message| {
            let trace = TraceParent::of(&order).map_or_else(TraceParent::start, TraceParent::child);
            let span = info_span!("order", trace_id = %trace.trace_id(), offset = order.offset());
            write_receipt(&writer, &receipts, &order, trace).instrument(span).await
        };
        consumer.run(handler).per_key(64).retries(3).until(stop).await?;
        // The handlers have seen each failure, and retried it.
        let _ = producer.close().await;
        info!("stopped cleanly");
        Ok(())
    }
}

async fn write_receipt(
    producer: &Producer,
    topic: &str,
    order: &Message,
    trace: TraceParent,
) -> std::result::Result<(), Failure> {
    let mut receipt =
        Record::new(topic).with_value("paid").with_header(trace_context::HEADER, trace.to_string());
    if let Some(key) = order.key() {
        receipt = receipt.with_key(key);
    }
    // The order counts as done when this returns, so its receipt must be stored by then.
    producer.send(receipt).await?.await?;
    info!("receipt stored");
    Ok(())
}
