//! rdkafka: `ThreadedProducer` and `BaseConsumer`, or with `STYLE=future` `FutureProducer` and
//! `StreamConsumer`.

mod consume;
mod produce;
mod steady;
mod transform;

use std::collections::HashMap;
use std::env;

use peers::{Args, Mode};
use rdkafka::ClientConfig;

fn main() {
    peers::run(async |args| match (args.mode, args.style.as_deref()) {
        (Mode::Produce | Mode::Latency, None) => produce::produce(args).await,
        (Mode::Produce | Mode::Latency, Some("future")) => produce::produce_futures(args).await,
        (Mode::Consume, None) => consume::consume(args),
        (Mode::Consume, Some("future")) => consume::consume_stream(args).await,
        (Mode::Audit, None) => consume::audit(args),
        (Mode::Steady, None) => steady::steady(args).await,
        (Mode::Restart, None) => steady::restart(args).await,
        (Mode::Transform, None) => transform::transform(args),
        _ => Err(peers::UNSUPPORTED.into()),
    });
}

/// Adds what producers and consumers share, and then `RDKAFKA_SETTINGS`.
fn config(args: &Args, settings: HashMap<String, String>) -> ClientConfig {
    let mut config = ClientConfig::from_iter(settings);
    config.set("bootstrap.servers", &args.bootstrap).set("socket.nagle.disable", "true");
    if let Some(path) = &args.tls_ca {
        config.set("security.protocol", "ssl").set("ssl.ca.location", path);
    }
    for setting in env::var("RDKAFKA_SETTINGS").unwrap_or_default().split_whitespace() {
        let Some((name, value)) = setting.split_once('=') else {
            peers::fail(format!("{setting} has no value"))
        };
        config.set(name, value);
    }
    config
}

/// ottla's pauses start at 20 ms and double up to 1 s. rdkafka's start at 100 or 500 ms by default.
fn retry_like_ottla(config: &mut ClientConfig) -> &mut ClientConfig {
    for name in ["retry.backoff.ms", "reconnect.backoff.ms", "fetch.error.backoff.ms"] {
        config.set(name, "20");
    }
    config.set("retry.backoff.max.ms", "1000").set("reconnect.backoff.max.ms", "1000")
}
