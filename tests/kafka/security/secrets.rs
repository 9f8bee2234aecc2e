//! No password, token or key in `Debug`, errors, events or traces.

use std::fmt::Write;

use ottla::{Client, Properties, Sasl, Tls};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};

use super::mistakes::Fixed;
use super::{Listener, Secure, TRUST_PEM, sasl_lines};
use crate::support::{Recorder, TestResult, fill};

/// Keeps every field of every span and event.
struct Listening(Recorder<String>);

impl Listening {
    fn keep(&self, visit: impl FnOnce(&mut dyn tracing::field::Visit)) {
        let mut line = String::new();
        visit(&mut |field: &Field, value: &dyn std::fmt::Debug| write!(line, "{field}={value:?} ").unwrap());
        self.0.push(line);
    }
}

impl tracing::Subscriber for Listening {
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.keep(|visitor| span.record(visitor));
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, values: &Record<'_>) {
        self.keep(|visitor| values.record(visitor));
    }

    fn event(&self, event: &tracing::Event<'_>) {
        self.keep(|visitor| event.record(visitor));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn nothing_that_the_client_says_has_a_secret_in_it() -> TestResult {
    let secure = Secure::start().await?;
    let said = Recorder::new();
    // While there is only one subscriber, another test's thread can switch an event off for all.
    let _second = tracing::Dispatch::new(Listening(Recorder::new()));
    // This thread runs all of the test's tasks.
    let _listening = tracing::subscriber::set_default(Listening(said.clone()));
    let key = std::fs::read_to_string(secure.path("client.key"))?;
    let mut builders = vec![
        secure.at(Listener::Sasl).sasl(Sasl::oauth_bearer(Fixed("wrong-secret.wrong-secret."))),
        secure.at(Listener::Mutual).tls(secure.tls().identity_pem(&*key, &*key).key_password("wrong-secret")),
        secure.at(Listener::Mutual).tls(secure.tls().identity_files(secure.path("client.pem"), &key)),
        secure.at(Listener::Tls).tls(Tls::new().trust_store(secure.path("client.key"), "wrong-secret")),
        Client::builder("test:wrong-secret@127.0.0.1"),
    ];
    for mechanism in ["PLAIN", "SCRAM-SHA-256"] {
        for password in ["test-secret", "wrong-secret"] {
            let lines =
                format!("security.protocol=SASL_SSL\n{TRUST_PEM}\n{}", sasl_lines(mechanism, password));
            let properties = Properties::load(secure.file(Listener::SaslTls, &lines)?)?;
            said.push(format!("{properties:?}"));
            builders.push(Client::from_properties(&properties));
        }
    }
    for builder in builders {
        said.push(format!("{builder:#?}"));
        match builder.await {
            Ok(client) => {
                said.push(format!("{client:?} {:?} {:?}", client.producer(), client.consumer("group")));
                fill(&client, &secure.topic("").await?, 1, 0..1).await?;
            }
            Err(error) => said.push(format!("{error} {error:?}")),
        }
    }
    let said = said.entries().join("\n");
    assert!(
        said.lines().any(|line| line.contains("message=") && line.contains("SASL_AUTHENTICATION_FAILED")),
        "{said}"
    );
    for secret in ["-secret", key.lines().nth(3).ok_or("a short key")?] {
        assert!(!said.contains(secret), "{said}");
    }
    Ok(())
}
