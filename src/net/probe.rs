//! A broker hangs up on a client with the wrong security settings just as it does when it restarts.
//! A second connection, which carries no secret, tells the two apart.

use super::{Address, Connection, ConnectionSettings};
use crate::wire::messages::SaslHandshakeRequest;
use crate::{Error, ErrorCode};

/// For a TLS handshake that failed.
#[cfg(feature = "tls")]
pub(super) async fn explain_handshake(
    error: Error,
    address: &Address,
    settings: &ConnectionSettings,
) -> Error {
    let cause = if error.is_retriable() { find_missing_tls(address, settings).await } else { None };
    cause.unwrap_or(error).context(format_args!("broker {address}"))
}

#[cfg(feature = "tls")]
async fn find_missing_tls(address: &Address, settings: &ConnectionSettings) -> Option<Error> {
    let plain = ConnectionSettings {
        connector: settings.connector.clone(),
        client_id: env!("CARGO_PKG_NAME").into(),
        connect_timeout: settings.connect_timeout,
        max_idle: settings.max_idle,
        contact: settings.contact.clone(),
        traffic: settings.traffic.clone(),
        spares: settings.spares.clone(),
        tls: None,
        sasl: None,
    };
    let stream = plain.connector.connect(&address.host, address.port).await.ok()?;
    Connection::over(stream, address, None, &plain).await.ok()?;
    Some(Error::authentication(
        "the client uses TLS, but this listener speaks plaintext; connect to the broker's TLS port, or turn TLS off",
    ))
}

/// For a broker that told its versions, and hung up at the next request.
pub(crate) async fn find_missing_sasl(address: &Address, settings: &ConnectionSettings) -> Option<Error> {
    if settings.sasl.is_some() {
        return None;
    }
    let connection = Connection::open(address, None, settings).await.ok()?;
    let response = connection.send(&SaslHandshakeRequest::default(), settings.connect_timeout).await.ok()?;
    (response.error_code == ErrorCode::UNSUPPORTED_SASL_MECHANISM).then(|| {
        let protocol = if settings.tls.is_some() { "SASL_SSL" } else { "SASL_PLAINTEXT" };
        Error::authentication(format!(
            "broker {address}: this listener requires SASL, and the client has none; give credentials for one \
             of {} with ClientBuilder::sasl, or with security.protocol={protocol}",
            response.mechanisms.join(", ")
        ))
    })
}
