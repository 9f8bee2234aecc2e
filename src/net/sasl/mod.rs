//! Proving who the client is.

mod oauth;
mod scram;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::oauth::Tokens;
pub use self::oauth::{Token, TokenProvider};
use self::scram::Scram;
use super::{Connection, Secret};
use crate::setting::{MAX_DURATION, require};
use crate::wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use crate::{Error, ErrorCode, ErrorKind, Result};

/// A mechanism's replies are a line of text.
const MAX_REPLY_BYTES: usize = 64 << 10;

/// A SASL mechanism and its credentials, for [`ClientBuilder::sasl`](crate::ClientBuilder::sasl).
///
/// Each connection authenticates when it opens, and again before the broker ends its session.
/// `Debug` shows no secret.
#[derive(Clone)]
pub struct Sasl(Arc<Mechanism>);

enum Mechanism {
    Plain(Login),
    Scram(Scram),
    OAuthBearer(Tokens),
}

struct Login {
    user: String,
    password: Secret,
}

impl Login {
    fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: user.into(), password: Secret(password.into()) }
    }
}

impl Sasl {
    /// PLAIN. It sends the password as it is, so use it with [`Tls`](super::Tls).
    pub fn plain(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self(Arc::new(Mechanism::Plain(Login::new(user, password))))
    }

    /// SCRAM-SHA-256.
    pub fn scram_sha_256(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self(Arc::new(Mechanism::Scram(Scram::sha_256(Login::new(user, password)))))
    }

    /// SCRAM-SHA-512.
    pub fn scram_sha_512(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self(Arc::new(Mechanism::Scram(Scram::sha_512(Login::new(user, password)))))
    }

    /// OAUTHBEARER. It sends the token as it is, so use it with [`Tls`](super::Tls).
    pub fn oauth_bearer(provider: impl TokenProvider) -> Self {
        Self(Arc::new(Mechanism::OAuthBearer(Tokens::new(provider))))
    }

    fn name(&self) -> &'static str {
        match &*self.0 {
            Mechanism::Plain(_) => "PLAIN",
            Mechanism::Scram(scram) => scram.name,
            Mechanism::OAuthBearer(_) => "OAUTHBEARER",
        }
    }

    fn login(&self) -> Option<&Login> {
        match &*self.0 {
            Mechanism::Plain(login) | Mechanism::Scram(Scram { login, .. }) => Some(login),
            Mechanism::OAuthBearer(_) => None,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Some(Login { user, password }) = self.login() else { return Ok(()) };
        [("user name", user), ("password", &password.0)].into_iter().try_for_each(|(what, text)| {
            require(!text.is_empty() && !text.contains('\0'), || {
                format!("the SASL {what} is empty, or has a NUL in it; give the one that the cluster knows")
            })
        })
    }

    /// Returns when to authenticate again, if the session has an end.
    pub(super) async fn authenticate(
        &self,
        connection: &Connection,
        limit: Duration,
    ) -> Result<Option<Instant>> {
        let mut exchange = Exchange { connection, limit, renew_at: None };
        let outcome = async {
            exchange.shake_hands(self.name()).await?;
            match &*self.0 {
                Mechanism::Plain(Login { user, password }) => {
                    exchange.say(format!("\0{user}\0{}", password.0)).await.map(drop)
                }
                Mechanism::Scram(scram) => scram.authenticate(&mut exchange).await,
                Mechanism::OAuthBearer(tokens) => tokens.authenticate(&mut exchange).await,
            }
        };
        let doing = format!("SASL {} with broker {}", self.name(), connection.address());
        outcome.await.map_err(|error| error.context(doing))?;
        Ok(exchange.renew_at)
    }
}

impl fmt::Debug for Sasl {
    // Some services put a key in the user name.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sasl").field("mechanism", &self.name()).finish_non_exhaustive()
    }
}

/// The requests that carry a mechanism's messages.
struct Exchange<'a> {
    connection: &'a Connection,
    limit: Duration,
    renew_at: Option<Instant>,
}

impl Exchange<'_> {
    async fn shake_hands(&self, mechanism: &str) -> Result<()> {
        let request = SaslHandshakeRequest { mechanism: mechanism.to_owned() };
        let response = self.connection.send(&request, self.limit).await?;
        let text = match response.error_code {
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                format!("the broker lacks this mechanism; choose one of {}", response.mechanisms.join(", "))
            }
            ErrorCode::ILLEGAL_SASL_STATE => {
                "this listener does not use SASL; connect to the broker's SASL port, or turn SASL off"
                    .to_owned()
            }
            code => return Error::check(code),
        };
        Err(Error::authentication(text).with_code(response.error_code))
    }

    /// Returns the broker's reply.
    async fn say(&mut self, message: String) -> Result<String> {
        let (request, sent) = (SaslAuthenticateRequest { auth_bytes: message.into() }, Instant::now());
        let response = self.connection.send(&request, self.limit).await?;
        if response.error_code.is_error() {
            let error = Error::broker(response.error_code, response.error_message.as_deref());
            // Amazon MSK limits the rate of new connections, and says so with the code for a wrong password.
            let is_rate_limit =
                response.error_message.is_some_and(|text| text.to_lowercase().contains("too many connects"));
            return Err(if is_rate_limit {
                error.with_kind(ErrorKind::Network)
            } else if error.is_retriable() {
                error
            } else {
                error.with_kind(ErrorKind::Authentication)
            });
        }
        if response.auth_bytes.len() > MAX_REPLY_BYTES {
            let text = format!(
                "its reply has {} bytes, and the limit is {MAX_REPLY_BYTES}",
                response.auth_bytes.len()
            );
            return Err(Error::new(ErrorKind::Protocol, text));
        }
        // The last quarter is for requests that are written in time, and wait in the socket behind others.
        let lifetime = u64::try_from(response.session_lifetime_ms).ok().filter(|millis| *millis > 0);
        self.renew_at = lifetime.map(|millis| sent + Duration::from_millis(millis).min(MAX_DURATION) * 3 / 4);
        Ok(String::from_utf8_lossy(&response.auth_bytes).into_owned())
    }
}
