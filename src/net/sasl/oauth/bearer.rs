//! The tokens of a [`TokenProvider`], for an HTTP server.

use std::sync::Arc;
use std::time::Duration;

use super::OAuthBearer;
use crate::Result;
use crate::net::TokenProvider;

#[derive(Clone)]
pub(crate) struct BearerTokens(Arc<OAuthBearer>);

impl BearerTokens {
    pub(crate) fn new(provider: impl TokenProvider) -> Self {
        Self(Arc::new(OAuthBearer::new(provider)))
    }

    /// The value of the `Authorization` header.
    pub(crate) async fn authorization(&self, limit: Duration) -> Result<String> {
        let token = self.0.cache.get(limit, Box::pin(async { self.0.provider.token().await })).await?;
        Ok(format!("Bearer {}", token.value.0))
    }

    /// The next request must not send a token that has been refused.
    pub(crate) fn forget(&self) {
        self.0.cache.forget(|_| true);
    }
}
