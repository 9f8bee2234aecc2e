//! The command line.

use clap::{Args, Parser, Subcommand};

use crate::{completions, consume, partition, produce};

const EXAMPLES: &str = "\
Examples:
  ottla sandbox
  tail -F app.log | ottla produce logs
  ottla consume logs --until-end -b kafka-1:9092

Exit codes: 0 for success, 1 for failure, 2 for wrong usage.";

/// Work with Apache Kafka from a terminal
#[derive(Debug, Parser)]
#[command(name = "ottla", version, after_help = EXAMPLES, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) globals: Globals,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Produce(produce::Produce),
    Consume(consume::Consume),
    Partition(partition::Partition),
    Completions(completions::Completions),
}

/// The flags that every command takes.
#[derive(Debug, Args)]
#[command(next_help_heading = "Everywhere")]
pub(crate) struct Globals {
    /// Brokers to start from, with commas between [default: $KAFKA_BOOTSTRAP, or localhost:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT", visible_aliases = ["bootstrap-server", "broker-list"])]
    pub(crate) bootstrap: Option<String>,

    /// Print one JSON object on each line
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl Cli {
    /// Ends the process after `--help`, and with code 2 after wrong usage.
    pub(crate) fn from_environment() -> Self {
        Self::parse()
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn flags_do_not_contradict_each_other() {
        Cli::command().debug_assert();
    }

    #[test]
    fn help_of_every_command_has_examples() {
        let cli = Cli::command();
        for command in cli.get_subcommands().chain([&cli]) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.starts_with("Examples:\n"), "{} has none", command.get_name());
        }
    }
}
