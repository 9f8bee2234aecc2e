//! `ottla topics`.

mod change;
mod configure;
mod describe;
mod list;

use clap::{Args, Subcommand};

use crate::context::Context;
use crate::failure::Result;

const EXAMPLES: &str = "\
Examples:
  ottla topics create orders --partitions 6 --replication-factor 3
  ottla topics list
  ottla topics describe orders";

/// Create, list, describe, grow, configure and delete topics
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Topics {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    Create(change::Create),
    List(list::List),
    Describe(describe::Describe),
    Grow(change::Grow),
    Configure(configure::Configure),
    Delete(change::Delete),
}

impl Topics {
    pub(crate) async fn run(self, context: &mut Context) -> Result {
        let (admin, out) = (&context.connect().await?.admin(), &mut context.out);
        match self.action {
            Action::Create(action) => action.run(admin, out).await,
            Action::List(action) => action.run(admin, out).await,
            Action::Describe(action) => action.run(admin, out).await,
            Action::Grow(action) => action.run(admin, out).await,
            Action::Configure(action) => action.run(admin, out).await,
            Action::Delete(action) => action.run(admin, out).await,
        }
    }
}
