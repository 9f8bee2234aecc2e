//! The settings of a registry's client.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Registry;
use super::cache::Cache;
use super::client::Inner;
use super::options::WriteOptions;
use super::transport::{Login, Transport};
use crate::net::http::{HttpClient, Method, Url};
use crate::net::{BearerTokens, TokenProvider};
use crate::schema::percent_decoded;
use crate::setting::{check_duration, check_range, require};
use crate::{Error, Result, Tls};

/// Enough for the names of a few hundred thousand subjects.
const MAX_RESPONSE_BYTES: usize = 16 << 20;

/// The settings of a [`Registry`]. `Debug` shows no secret.
#[derive(Clone)]
#[must_use]
pub struct RegistryBuilder {
    urls: String,
    /// An error from properties stands in place of the login, so that a later call can replace it.
    pub(super) login: Result<Login>,
    pub(super) tls: Tls,
    headers: Vec<(String, String)>,
    request_timeout: Duration,
    retries: u32,
    pub(super) pauses: RangeInclusive<Duration>,
    cache_capacity: usize,
    normalizes: bool,
    pub(super) write_options: [WriteOptions; 2],
    pub(super) validates_json: bool,
    pub(super) properties_error: Option<Error>,
}

impl Registry {
    /// A client with the default settings. See [`builder`](Self::builder).
    pub fn new(urls: impl Into<String>) -> Result<Self> {
        Self::builder(urls).build()
    }

    /// Settings for a client of the registry at `urls`, such as `https://a:8081,https://b:8081`. If one URL
    /// fails, it tries the next. A `user:password@` in a URL logs in, unless a method sets another login.
    pub fn builder(urls: impl Into<String>) -> RegistryBuilder {
        RegistryBuilder {
            urls: urls.into(),
            login: Ok(Login::None),
            tls: Tls::new(),
            headers: Vec::new(),
            request_timeout: Duration::from_secs(10),
            retries: 3,
            pauses: Duration::from_millis(100)..=Duration::from_secs(2),
            cache_capacity: 1000,
            normalizes: false,
            write_options: Default::default(),
            validates_json: false,
            properties_error: None,
        }
    }
}

impl RegistryBuilder {
    /// Logs in with a user and a password, or with an API key and its secret.
    pub fn basic_auth(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Ok(Login::basic(&format!("{}:{}", user.into(), password.into()))), ..self }
    }

    /// Logs in with a token that does not change.
    pub fn bearer_token(self, token: impl Into<String>) -> Self {
        Self { login: Ok(Login::Fixed(format!("Bearer {}", token.into()))), ..self }
    }

    /// Logs in with tokens that expire. Each is cached, as for [`Sasl::oauth_bearer`](crate::Sasl::oauth_bearer).
    pub fn token_provider(self, provider: impl TokenProvider) -> Self {
        Self { login: Ok(Login::Tokens(BearerTokens::new(provider))), ..self }
    }

    /// What to trust, and which certificate to show, for `https` URLs. By default it trusts the system's roots.
    /// Its files are read at the first request.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls, ..self }
    }

    /// Adds a header to every request, such as Confluent Cloud's `target-sr-cluster`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// How long one request to one URL may take. The default is 10 s.
    pub fn request_timeout(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }

    /// How often to try all the URLs again, while the registry is down or overloaded. The default is 3.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// The first and the longest pause before a retry. The defaults are 100 ms and 2 s.
    pub fn retry_backoff(self, first: Duration, longest: Duration) -> Self {
        Self { pauses: first..=longest, ..self }
    }

    /// How many schemas the client and each codec keep. The default is 1000. They also keep at most 8 MiB of text.
    pub fn cache_capacity(self, schemas: usize) -> Self {
        Self { cache_capacity: schemas, ..self }
    }

    /// Whether the registry should ignore differences of layout and order when it compares schemas. The default is
    /// `false`.
    pub fn normalize(self, normalizes: bool) -> Self {
        Self { normalizes, ..self }
    }

    /// Checks the settings. It does not connect.
    pub fn build(self) -> Result<Registry> {
        self.properties_error.map_or(Ok(()), Err)?;
        let urls = self.urls.split(',').filter(|url| !url.trim().is_empty()).map(Url::parse);
        let urls =
            urls.collect::<Result<Vec<_>>>().map_err(|error| error.context("the schema registry's URL"))?;
        require(!urls.is_empty(), || {
            ("no schema registry is named", "give its URL, such as https://registry:8081")
        })?;
        check_duration("the registry's request timeout", self.request_timeout)?;
        check_duration("the registry's longest backoff", *self.pauses.end())?;
        check_range(
            "the registry's first backoff",
            *self.pauses.start(),
            Duration::from_millis(1)..=*self.pauses.end(),
        )?;
        check_range("the registry's cache capacity", self.cache_capacity, 1..=usize::MAX)?;
        let login = match (self.login?, urls.iter().find_map(Url::user_info)) {
            (Login::None, Some(user_info)) => Login::basic(&percent_decoded(user_info)),
            (login, _) => login,
        };
        let transport = Transport {
            http: HttpClient::new(self.tls, self.request_timeout, MAX_RESPONSE_BYTES),
            urls,
            login,
            headers: self.headers,
            retries: self.retries,
            pauses: self.pauses,
            current: AtomicUsize::new(0),
        };
        // This finds a header or a token that HTTP cannot carry.
        let authorization =
            if let Login::Fixed(value) = &transport.login { Some(value.as_str()) } else { None };
        transport.request(&Method::GET, transport.urls[0].clone(), authorization, None)?;
        Ok(Registry(Arc::new(Inner {
            transport,
            by_id: Cache::new(self.cache_capacity),
            cache_capacity: self.cache_capacity,
            normalizes: self.normalizes,
            write_options: self.write_options,
            validates_json: self.validates_json,
        })))
    }
}

impl Login {
    pub(super) fn basic(user_and_password: &str) -> Self {
        Self::Fixed(format!("Basic {}", STANDARD.encode(user_and_password)))
    }
}

impl fmt::Debug for RegistryBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let urls = Vec::from_iter(self.urls.split(',').filter_map(|url| Url::parse(url).ok()));
        f.debug_struct("RegistryBuilder").field("urls", &urls).field("tls", &self.tls).finish_non_exhaustive()
    }
}
