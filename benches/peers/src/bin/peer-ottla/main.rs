//! ottla, on its defaults. It consumes in a group, and its join and its commits are counted.

mod consume;
mod produce;
mod steady;
mod transform;

use ottla::{Client, Tls};
use peers::{Args, Mode, Result};
use tokio::runtime::{Handle, RuntimeFlavor};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Batch,
    Single,
    Run,
    Custom,
    Tasks,
    Many,
}

impl Style {
    fn of(args: &Args) -> Result<Self> {
        match (args.style.as_deref().unwrap_or("batch"), args.mode) {
            ("batch", _) => Ok(Self::Batch),
            ("single", Mode::Produce | Mode::Consume | Mode::Share) => Ok(Self::Single),
            ("run", Mode::Consume | Mode::Share) => Ok(Self::Run),
            ("custom", Mode::Produce) => Ok(Self::Custom),
            ("tasks", Mode::Produce) => Ok(Self::Tasks),
            ("many", Mode::Produce) => Ok(Self::Many),
            (other, _) => Err(format!("this mode has no STYLE {other:?}").into()),
        }
    }
}

fn main() {
    peers::run(async |args| {
        let style = Style::of(args)?;
        let mut builder = Client::builder(&args.bootstrap);
        if let Some(path) = &args.tls_ca {
            builder = builder.tls(Tls::new().ca_file(path));
        }
        let client: &Client = Box::leak(Box::new(builder.await?));
        match args.mode {
            Mode::Produce => on_a_worker(produce::produce(client, args, style)).await,
            Mode::Consume | Mode::Share if style == Style::Run => consume::with_run(client, args).await,
            Mode::Consume => on_a_worker(consume::consume(client, args, style)).await,
            Mode::Share => consume::share(client, args, style).await,
            Mode::Latency => produce::latency(client, args).await,
            Mode::Steady => on_a_worker(steady::steady(client, args)).await,
            Mode::Restart => steady::restart(client, args).await,
            Mode::Transform => transform::transform(client, args).await,
            Mode::Idle => consume::idle(client, args).await,
            Mode::Audit => Err(peers::UNSUPPORTED.into()),
        }
    });
}

/// A service on the multi-thread runtime works in spawned tasks, and not on the thread that runs `main`.
async fn on_a_worker(work: impl Future<Output = Result> + Send + 'static) -> Result {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work.await,
        _ => tokio::spawn(work).await?,
    }
}
