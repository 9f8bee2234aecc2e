//! The settings for TLS. Only the modules below need rustls.

#[cfg(feature = "tls")]
mod client;
#[cfg(feature = "tls")]
mod explain;
#[cfg(feature = "tls")]
mod files;
#[cfg(feature = "tls")]
mod locked;
#[cfg(feature = "tls")]
mod verifier;

use std::fmt;
use std::path::PathBuf;

#[cfg(feature = "tls")]
pub(super) use self::{client::TlsClient, explain::explain};
use super::Secret;

/// How to encrypt connections and check brokers, for [`ClientBuilder::tls`](crate::ClientBuilder::tls).
///
/// By default it trusts the system's roots, checks host names, and speaks TLS 1.2 and 1.3. Files are
/// read once, when the client's builder is awaited. It needs the `tls` feature. `Debug` shows no secret.
///
/// ```
/// let tls = ottla::Tls::new().ca_file("ca.pem").identity_files("client.pem", "client.key");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub struct Tls {
    /// Each with the password that it needs if it is a store. None means the system's.
    authorities: Vec<(Source, Secret)>,
    identity: Option<Identity>,
    key_password: Option<Secret>,
    pub(crate) skips_host_name: bool,
    pub(crate) skips_certificate: bool,
    /// These two restrict rustls's choices, by the names that Java uses.
    pub(crate) versions: Option<Vec<String>>,
    pub(crate) cipher_suites: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
enum Identity {
    Pair { chain: Source, key: Source },
    Store(Source, Secret),
}

#[derive(Clone)]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub(crate) enum Source {
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl Tls {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts the certificates in a PEM file, or in a folder of them, in place of the system's roots.
    /// Further calls add to them.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        self.trust_store(path, "")
    }

    /// Like [`ca_file`](Self::ca_file), from memory.
    pub fn ca_pem(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.authorities.push((Source::Bytes(pem.into()), Secret::default()));
        self
    }

    /// Like [`ca_file`](Self::ca_file), from a PKCS#12 store. It needs the `keystores` feature.
    pub fn trust_store(mut self, path: impl Into<PathBuf>, password: impl Into<String>) -> Self {
        self.authorities.push((Source::File(path.into()), Secret(password.into())));
        self
    }

    /// Shows brokers a client certificate. `chain` has it first, and then any intermediates. Both
    /// files are PEM, and can be the same one.
    pub fn identity_files(self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.identity(Source::File(chain.into()), Source::File(key.into()))
    }

    /// Like [`identity_files`](Self::identity_files), from memory.
    pub fn identity_pem(self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.identity(Source::Bytes(chain.into()), Source::Bytes(key.into()))
    }

    /// Like [`identity_files`](Self::identity_files), from a PKCS#12 store with one key in it. It
    /// needs the `keystores` feature.
    pub fn key_store(mut self, path: impl Into<PathBuf>, password: impl Into<String>) -> Self {
        self.identity = Some(Identity::Store(Source::File(path.into()), Secret(password.into())));
        self
    }

    /// The password of a PEM key that is encrypted. It needs the `keystores` feature.
    pub fn key_password(mut self, password: impl Into<String>) -> Self {
        self.key_password = Some(Secret(password.into()));
        self
    }

    /// Accepts a trusted certificate whatever host it names. Anyone with a certificate from the same
    /// authority can then pose as a broker.
    pub fn danger_skip_host_name_check(mut self) -> Self {
        self.skips_host_name = true;
        self
    }

    /// Accepts any certificate of X.509 version 3. Anyone on the network can then pose as a broker.
    pub fn danger_skip_certificate_check(mut self) -> Self {
        self.skips_certificate = true;
        self
    }

    pub(crate) fn with_system_roots(self) -> Self {
        Self { authorities: Vec::new(), ..self }
    }

    pub(crate) fn identity(mut self, chain: Source, key: Source) -> Self {
        self.identity = Some(Identity::Pair { chain, key });
        self
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // A key that was given where its path belongs.
            Self::File(path) if path.to_string_lossy().contains("-----") => {
                f.write_str("PEM text given as a path")
            }
            Self::File(path) => path.fmt(f),
            Self::Bytes(_) => f.write_str("the PEM text"),
        }
    }
}

/// Without the feature there can be none.
#[cfg(not(feature = "tls"))]
pub(crate) enum TlsClient {}

#[cfg(not(feature = "tls"))]
impl Tls {
    pub(crate) async fn prepare(self) -> crate::Result<TlsClient> {
        let text = "TLS needs ottla's `tls` feature; turn it on, or bring your own TLS in a Connector";
        Err(crate::Error::new(crate::ErrorKind::Unsupported, text))
    }
}
