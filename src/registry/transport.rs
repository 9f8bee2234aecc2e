//! Sends a request to one of the registry's URLs, logs in, retries, and says whose fault a failure is.
//!
//! Only an answer about the schema or the subject is the caller's fault. Anything else is
//! [`ErrorKind::RegistryUnavailable`], which is transient, so that no good record is given up for it. That
//! includes a refused login, and a 404 that lacks the registry's own error code, as from a proxy.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use crate::client::Backoff;
use crate::error::Text;
use crate::net::BearerTokens;
use crate::net::http::{HttpClient, Method, Request, StatusCode, Url, is_too_large, status_error};
use crate::{Error, ErrorKind, Result};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// A registry's reason can quote both schemas.
const MAX_REASON_CHARACTERS: usize = 2000;

pub(super) struct Transport {
    pub(super) http: HttpClient,
    pub(super) urls: Vec<Url>,
    pub(super) login: Login,
    pub(super) headers: Vec<(String, String)>,
    pub(super) retries: u32,
    pub(super) pauses: RangeInclusive<Duration>,
    /// The URL that answered last.
    pub(super) current: AtomicUsize,
}

#[derive(Clone)]
pub(super) enum Login {
    None,
    /// The value of the `Authorization` header.
    Fixed(String),
    Tokens(BearerTokens),
}

enum Failure {
    /// The registry has refused what was asked.
    Refused(Error),
    /// The URL has no such path: it is no registry, or one that lacks this call.
    NoSuchPath(Error),
    Unavailable(Error),
}

impl Transport {
    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, None).await
    }

    pub(super) async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        self.send_with_retries(&method, path, body).await.map_err(Failure::into_error)
    }

    /// For a call that only newer registries have. `None` if the path is unknown.
    pub(super) async fn send_if_known(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Option<Value>> {
        match self.send_with_retries(&method, path, body).await {
            Err(Failure::NoSuchPath(_)) => Ok(None),
            outcome => outcome.map(Some).map_err(Failure::into_error),
        }
    }

    async fn send_with_retries(
        &self,
        method: &Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        let mut backoff = Backoff::default();
        for _ in 0..self.retries {
            match self.send_to_any(method, path, body).await {
                Err(Failure::Unavailable(error)) if error.is_retriable() => {
                    tracing::debug!(%error, "asking the schema registry again");
                }
                outcome => return outcome,
            }
            sleep_until(backoff.fail_within(self.pauses.clone(), Instant::now(), rand::random())).await;
        }
        self.send_to_any(method, path, body).await
    }

    /// Tries each URL once. An instance learns of a new schema a moment after the one that took it, so if one
    /// does not know a schema, the others are asked too.
    async fn send_to_any(&self, method: &Method, path: &str, body: Option<&Value>) -> Result<Value, Failure> {
        let first = self.current.load(Ordering::Relaxed);
        let mut clearest = Failure::Unavailable(Error::invalid("it has no URL"));
        for index in (first..self.urls.len()).chain(0..first) {
            match (self.send_to(&self.urls[index], method, path, body).await, &clearest) {
                (Ok(json), _) => {
                    self.current.store(index, Ordering::Relaxed);
                    return Ok(json);
                }
                (Err(Failure::Refused(error)), _) if error.kind() != ErrorKind::UnknownSchema => {
                    return Err(Failure::Refused(error));
                }
                (Err(Failure::Unavailable(_)), Failure::NoSuchPath(_)) | (Err(_), Failure::Refused(_)) => {}
                (Err(failure), _) => clearest = failure,
            }
        }
        Err(clearest)
    }

    async fn send_to(
        &self,
        base: &Url,
        method: &Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        let url = base.join(path).map_err(Failure::Refused)?;
        let authorization = match &self.login {
            Login::None => None,
            Login::Fixed(value) => Some(value.clone()),
            Login::Tokens(tokens) => {
                Some(tokens.authorization(self.http.timeout).await.map_err(Failure::Unavailable)?)
            }
        };
        let request = self.request(method, url.clone(), authorization.as_deref(), body);
        let response = match self.http.send(request.map_err(Failure::Unavailable)?).await {
            Ok(response) => response,
            Err(error) if is_too_large(&error) => {
                return Err(Failure::Refused(error.with_kind(ErrorKind::InvalidSchema)));
            }
            Err(error) => return Err(Failure::Unavailable(with_own_tls_remedy(error))),
        };
        let json = serde_json::from_slice::<Value>(&response.body);
        if response.status.is_success() {
            return json.map_err(|_| Failure::Unavailable(not_a_registry().context(url)));
        }
        if let (StatusCode::UNAUTHORIZED, Login::Tokens(tokens)) = (response.status, &self.login) {
            tokens.forget();
        }
        Err(classify(response.status, &json.unwrap_or_default(), &url))
    }

    pub(super) fn request(
        &self,
        method: &Method,
        url: Url,
        authorization: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Request> {
        let mut request = Request::new(method.clone(), url);
        request = request.header("accept", &format!("{MEDIA_TYPE}, application/json"))?;
        if let Some(body) = body {
            request = request.header("content-type", MEDIA_TYPE)?.body(body.to_string());
        }
        let own = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut headers = authorization.map(|value| ("authorization", value)).into_iter().chain(own);
        headers.try_fold(request, |request, (name, value)| request.header(name, value))
    }
}

fn classify(status: StatusCode, json: &Value, url: &Url) -> Failure {
    let message =
        String::from_iter(json["message"].as_str().unwrap_or_default().chars().take(MAX_REASON_CHARACTERS));
    let message = Vec::from_iter(message.split_whitespace()).join(" ");
    let refused = |kind| Failure::Refused(Error::new(kind, format!("the schema registry says: {message}")));
    let failed = || {
        let error = status_error(status).context(url);
        if message.is_empty() { error } else { error.with_note(format_args!("it says: {message}")) }
    };
    match (status.as_u16(), json["error_code"].as_i64()) {
        (404, Some(40400..=40499)) => refused(ErrorKind::UnknownSchema),
        (404 | 405, _) => Failure::NoSuchPath(failed().with_remedy("check the registry's URL")),
        // Apicurio says this to one of two clients that create a subject at the same moment.
        (409, _) if message.ends_with("already exists.") => Failure::Unavailable(failed().retriable()),
        (409, Some(_)) => refused(ErrorKind::IncompatibleSchema),
        // 42205 is a registry that is read-only for now.
        (422, Some(code)) if code != 42205 => refused(ErrorKind::InvalidSchema),
        (401 | 403, _) => {
            Failure::Unavailable(failed().with_remedy("check the credentials, and what they may do"))
        }
        _ => Failure::Unavailable(failed()),
    }
}

impl Failure {
    fn into_error(self) -> Error {
        match self {
            Self::Refused(error) => error,
            Self::NoSuchPath(error) | Self::Unavailable(error) => unavailable(error),
        }
    }
}

/// The usual remedies for TLS name the brokers' settings, which do not apply to the registry.
fn with_own_tls_remedy(error: Error) -> Error {
    if error.kind() != ErrorKind::Authentication || error.remedy().is_none() {
        return error;
    }
    let remedy =
        Text::either("check its URL, and RegistryBuilder::tls", "check its URL, and schema.registry.ssl.*");
    Error::authentication(error.reason()).with_remedy(remedy)
}

fn not_a_registry() -> Error {
    Error::new(ErrorKind::Protocol, "the answer is not that of a schema registry")
        .with_remedy("check the URL")
}

fn unavailable(cause: Error) -> Error {
    cause.with_kind(ErrorKind::RegistryUnavailable).context("the schema registry is not available")
}

/// For a successful response that lacks a field.
pub(super) fn understood<T>(parsed: Option<T>) -> Result<T> {
    parsed.ok_or_else(|| unavailable(not_a_registry()))
}
