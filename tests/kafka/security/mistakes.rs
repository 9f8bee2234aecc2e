//! Each wrong setting gets an error that says which it is. Its kind shows that no timeout was waited for.

use std::error::Error;

use ottla::net::{Token, TokenProvider};
use ottla::{ErrorKind, Sasl, Tls};

use super::{Listener, Secure, TRUST_PEM, sasl_lines};
use crate::support::{TEST_TIMEOUT, TestResult, assert_fails};

pub(super) struct Fixed(pub(super) &'static str);

#[ottla::async_trait]
impl TokenProvider for Fixed {
    async fn token(&self) -> Result<Token, Box<dyn Error + Send + Sync>> {
        Ok(Token::new(self.0))
    }
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn settings_that_do_not_fit_the_listener_are_named() -> TestResult {
    let secure = Secure::start().await?;
    let at = |listener| secure.at(listener);
    let sasl = || Sasl::plain("test", "test-secret");
    let mut old_tls = format!("security.protocol=SSL\n{TRUST_PEM}\nssl.enabled.protocols=TLSv1.2");
    let without_certificate = secure.by_file(Listener::Mutual, &old_tls)?;
    old_tls += "\nssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
    for (builder, words) in [
        (at(Listener::Tls), "this listener needs TLS"),
        (at(Listener::SaslTls).sasl(sasl()), "this listener needs TLS"),
        (at(Listener::Plain).tls(secure.tls()), "speaks plaintext"),
        (at(Listener::Sasl).tls(secure.tls()).sasl(sasl()), "speaks plaintext"),
        (at(Listener::Sasl), "security.protocol=SASL_PLAINTEXT"),
        (at(Listener::SaslTls).tls(secure.tls()), "SCRAM-SHA-512"),
        (at(Listener::Plain).sasl(sasl()), "does not use SASL"),
        (at(Listener::Tls).tls(secure.tls()).sasl(sasl()), "does not use SASL"),
        (at(Listener::Tls).tls(Tls::new()), "is not trusted"),
        (at(Listener::Mutual).tls(secure.tls()), "client certificate"),
        (without_certificate, "client certificate"),
        (secure.by_file(Listener::Tls, &old_tls)?, "refused the TLS handshake"),
    ] {
        assert_fails(builder.connect_timeout(TEST_TIMEOUT).await, ErrorKind::Authentication, &[words]);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn wrong_credentials_are_refused_for_good() -> TestResult {
    let secure = Secure::start().await?;
    for (sasl, mechanism) in [
        (Sasl::plain("test", "wrong"), "PLAIN"),
        (Sasl::scram_sha_256("test", "wrong"), "SCRAM-SHA-256"),
        (Sasl::scram_sha_512("no=body,", "test-secret"), "SCRAM-SHA-512"),
        (Sasl::oauth_bearer(Fixed("not.a.token")), "OAUTHBEARER"),
    ] {
        let outcome = secure.at(Listener::Sasl).sasl(sasl).await;
        assert_fails(outcome, ErrorKind::Authentication, &[mechanism, "SASL_AUTHENTICATION_FAILED"]);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn a_mechanism_that_the_listener_lacks_is_answered_with_those_that_it_has() -> TestResult {
    let secure = Secure::start().await?;
    let outcome = secure.at(Listener::PlainOnly).sasl(Sasl::scram_sha_256("test", "test-secret")).await;
    assert_fails(
        outcome,
        ErrorKind::Authentication,
        &["SCRAM-SHA-256", "lacks this mechanism; choose one of PLAIN"],
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs a secure cluster"]
async fn code_can_stand_in_for_a_java_callback() -> TestResult {
    let secure = Secure::start().await?;
    let lines = format!(
        "security.protocol=SASL_PLAINTEXT\n{}\nsasl.login.callback.handler.class=com.example.Vault",
        sasl_lines("PLAIN", "placeholder")
    );
    let builder = secure.by_file(Listener::Sasl, &lines)?;
    assert_fails(
        builder.clone().await,
        ErrorKind::Unsupported,
        &["com.example.Vault", "ClientBuilder::sasl"],
    );
    builder.sasl(Sasl::plain("test", "test-secret")).await?;
    Ok(())
}
