//! What every command is given: its way to the cluster, its output, and word of signals.

use std::env;

use ottla::Client;

use crate::arguments::Globals;
use crate::failure::Result;
use crate::output::{Output, warn};
use crate::stop::{Signals, Stop};

const DEFAULT_BOOTSTRAP: &str = "localhost:9092";

pub(crate) struct Context {
    pub(crate) out: Output,
    globals: Globals,
    signals: Signals,
}

impl Context {
    pub(crate) fn new(globals: Globals) -> Result<Self> {
        Ok(Self { out: Output::new(globals.json), globals, signals: Signals::watch()? })
    }

    /// A client whose events are warnings on standard error.
    pub(crate) async fn connect(&self) -> Result<Client> {
        let variable = env::var_os("KAFKA_BOOTSTRAP").map(|value| value.to_string_lossy().into_owned());
        let bootstrap = choose_bootstrap(self.globals.bootstrap.as_deref(), variable.as_deref());
        Ok(Client::builder(bootstrap).on_event(warn).await?)
    }

    /// From now on, the first Ctrl-C or SIGTERM only asks the command to stop. Until then it ends the
    /// process with code 1, which suits a command that has nothing to finish.
    pub(crate) fn stop_on_signal(&self) -> Stop {
        self.signals.take_over()
    }
}

fn choose_bootstrap<'a>(given: Option<&'a str>, variable: Option<&'a str>) -> &'a str {
    given.or(variable.filter(|value| !value.is_empty())).unwrap_or(DEFAULT_BOOTSTRAP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bootstrap_comes_from_the_flag_then_the_environment_then_the_default() {
        assert_eq!(choose_bootstrap(Some("flag:1"), Some("variable:2")), "flag:1");
        assert_eq!(choose_bootstrap(None, Some("variable:2")), "variable:2");
        assert_eq!(choose_bootstrap(None, Some("")), "localhost:9092");
        assert_eq!(choose_bootstrap(None, None), "localhost:9092");
    }
}
