//! OAUTHBEARER (RFC 7628).

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::time::{Instant, timeout};

use super::{Exchange, Secret};
use crate::setting::{MAX_DURATION, require};
use crate::sync::Mutex;
use crate::{BoxError, Error, ErrorKind, Result};

/// Gets tokens for [`Sasl::oauth_bearer`](super::Sasl::oauth_bearer), as a rule from an identity provider.
///
/// ```
/// use ottla::net::{Token, TokenProvider};
///
/// struct Mounted;
///
/// #[ottla::async_trait]
/// impl TokenProvider for Mounted {
///     async fn token(&self) -> Result<Token, ottla::BoxError> {
///         Ok(Token::new(std::fs::read_to_string("/var/run/secrets/kafka/token")?.trim()))
///     }
/// }
/// ```
#[async_trait]
pub trait TokenProvider: Send + Sync + 'static {
    /// Called when a connection authenticates, one call at a time. It is cancelled after half of the
    /// client's `connect_timeout` at most, and when its connection is no longer wanted.
    ///
    /// A failure is retried like one of the network. Its text becomes part of the client's error.
    async fn token(&self) -> Result<Token, BoxError>;
}

#[async_trait]
impl<P: TokenProvider + ?Sized> TokenProvider for Arc<P> {
    async fn token(&self) -> Result<Token, BoxError> {
        (**self).token().await
    }
}

/// A bearer token. `Debug` does not show it.
#[derive(Clone)]
pub struct Token {
    value: Secret,
    lifetime: Duration,
    extensions: Vec<(String, String)>,
}

impl Token {
    /// A token for one authentication, without the word `Bearer`.
    pub fn new(value: impl Into<String>) -> Self {
        Self { value: Secret(value.into()), lifetime: Duration::ZERO, extensions: Vec::new() }
    }

    /// Lets all connections share the token for the first half of this time, and for the rest of it
    /// while the provider fails.
    #[must_use]
    pub fn expires_in(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime;
        self
    }

    /// Adds a SASL extension, such as Confluent Cloud's `logicalCluster`.
    #[must_use]
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), value.into()));
        self
    }

    fn message(&self) -> Result<String> {
        let value = &self.value.0;
        require(!value.is_empty() && value.bytes().all(|byte| byte.is_ascii_graphic()), || {
            "the token is empty, or has a blank or a line break in it; give the bare token".to_owned()
        })?;
        let mut message = format!("n,,\x01auth=Bearer {value}\x01");
        for (name, value) in &self.extensions {
            let is_name =
                !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
            let is_value = !value.is_empty() && value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
            require(is_name && is_value, || {
                format!(
                    "the token's extension {name:?} is not valid; use letters for its name, and ASCII for its value"
                )
            })?;
            message += &format!("{name}={value}\x01");
        }
        Ok(message + "\x01")
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("expires_in", &self.lifetime).finish_non_exhaustive()
    }
}

pub(super) struct Tokens {
    provider: Box<dyn TokenProvider>,
    /// The last token, and when it was asked for.
    kept: Mutex<Option<(Token, Instant)>>,
    /// Held while the provider is asked.
    asking: tokio::sync::Mutex<()>,
}

impl Tokens {
    pub(super) fn new(provider: impl TokenProvider) -> Self {
        Self { provider: Box::new(provider), kept: Mutex::default(), asking: tokio::sync::Mutex::default() }
    }

    pub(super) async fn authenticate(&self, exchange: &mut Exchange<'_>) -> Result<()> {
        let token = self.token(exchange.limit / 2).await?;
        let outcome = async {
            let complaint = exchange.say(token.message()?).await?;
            if complaint.is_empty() {
                return Ok(());
            }
            // Any reply is a refusal. The broker gives its error code once we acknowledge that.
            let coded = exchange.say("\x01".to_owned()).await.err().filter(|error| !error.is_retriable());
            Err(coded.unwrap_or_else(|| {
                Error::authentication(format!(
                    "the broker refused the token, and says {complaint}; check its claims"
                ))
            }))
        };
        let outcome = outcome.await;
        // The next attempt must not offer a refused token.
        if outcome.as_ref().is_err_and(|error| !error.is_retriable()) {
            self.kept.lock().take_if(|(kept, _)| kept.value.0 == token.value.0);
        }
        outcome
    }

    async fn token(&self, limit: Duration) -> Result<Token> {
        // With a token to fall back on, the wait for a turn counts too. Otherwise, behind a provider
        // that hangs, every connection would time out before it fell back.
        let patience = if self.kept_within(|life| life).is_some() { limit } else { MAX_DURATION };
        let late = || format!("the token provider gave no token within {limit:?}");
        let fresh = async {
            let _turn = self.asking.lock().await;
            if let Some(token) = self.kept_within(|life| life / 2) {
                return Ok(token);
            }
            let asked = Instant::now();
            match timeout(limit, AssertUnwindSafe(self.provider.token()).catch_unwind()).await {
                Ok(Ok(Ok(token))) => Ok(self.kept.lock().insert((token, asked)).0.clone()),
                Ok(Ok(Err(error))) => Err(format!("the token provider failed: {error}")),
                Ok(Err(_)) => Err("the token provider panicked".to_owned()),
                Err(_) => Err(late()),
            }
        };
        let fault = match timeout(patience, fresh).await.unwrap_or_else(|_| Err(late())) {
            Ok(token) => return Ok(token),
            Err(fault) => fault,
        };
        let token = self.kept_within(|life| life).ok_or_else(|| Error::new(ErrorKind::Network, &fault))?;
        tracing::warn!(error = %crate::error::printable(&fault), "using the last token until it expires");
        Ok(token)
    }

    /// The last token, if it is still in this part of its life.
    fn kept_within(&self, part: fn(Duration) -> Duration) -> Option<Token> {
        let kept = self.kept.lock();
        let (token, since) = kept.as_ref()?;
        (since.elapsed() < part(token.lifetime)).then(|| token.clone())
    }
}
