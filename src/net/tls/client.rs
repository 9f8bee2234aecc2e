//! From settings to rustls, and from a stream to an encrypted one.

use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::ServerName;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore, version};
use tokio_rustls::TlsConnector;

use super::verifier::Verifier;
use super::{Identity, Tls, explain, files};
use crate::net::{Address, Stream};
use crate::{Error, ErrorKind, Result};

pub(crate) struct TlsClient(TlsConnector);

impl TlsClient {
    pub(in crate::net) async fn secure(
        &self,
        stream: Box<dyn Stream>,
        address: &Address,
    ) -> Result<Box<dyn Stream>> {
        // A certificate names neither the root's dot nor an IPv6 zone.
        let host = address.host.split('%').next().unwrap_or_default().trim_end_matches('.');
        let name = ServerName::try_from(host.to_owned()).map_err(|_| {
            Error::authentication("no certificate can name this host; use a DNS name or an IP address")
        })?;
        match self.0.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(explain(&error, true).unwrap_or_else(|| {
                Error::new(ErrorKind::Network, format!("the TLS handshake broke off: {error}"))
            })),
        }
    }
}

impl Tls {
    /// Reading the system's roots, or opening a store, can take a good part of a second.
    pub(crate) async fn prepare(self) -> Result<TlsClient> {
        let config = tokio::task::spawn_blocking(move || self.config()).await;
        let config = config
            .map_err(|_| Error::invalid("a certificate or a key cannot be read; check the files"))??;
        Ok(TlsClient(Arc::new(config).into()))
    }

    fn config(&self) -> Result<ClientConfig> {
        let allows = |list: &Option<Vec<String>>, name: &str| {
            list.as_ref().is_none_or(|list| list.iter().any(|allowed| allowed.eq_ignore_ascii_case(name)))
        };
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it builds everywhere")]
        let mut provider = ring::default_provider();
        provider.cipher_suites.retain(|suite| {
            allows(&self.cipher_suites, &suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_"))
        });
        let versions = [("TLSv1.3", &version::TLS13), ("TLSv1.2", &version::TLS12)];
        let versions = versions.into_iter().filter(|(name, _)| allows(&self.versions, name));
        let provider = Arc::new(provider);
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&Vec::from_iter(versions.map(|(_, version)| version)))
            .map_err(|_| {
                let text = "ssl.enabled.protocols and ssl.cipher.suites leave nothing that ottla speaks; allow \
                            TLSv1.2 or TLSv1.3, and an AES-GCM or ChaCha20 suite by its IANA name";
                Error::new(ErrorKind::Unsupported, text)
            })?;
        let verifier = Verifier {
            roots: if self.skips_certificate { None } else { Some(self.roots()?) },
            checks_host_name: !self.skips_host_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.identity {
            Some(identity) => {
                let key = self.certified_key(identity, &provider)?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key)))
            }
            None => builder.with_no_client_auth(),
        };
        // Connections are few and long-lived, so each can afford to check certificates anew.
        config.resumption = Resumption::disabled();
        Ok(config)
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        for (source, password) in &self.authorities {
            let added = files::authorities(source, password).and_then(|found| {
                match roots.add_parsable_certificates(found) {
                    (0, _) => {
                        Err(Error::invalid("it has no certificate; give the authority's, as PEM or PKCS#12"))
                    }
                    _ => Ok(()),
                }
            });
            added.map_err(|error| error.context(format_args!("cannot trust {source:?}")))?;
        }
        if self.authorities.is_empty() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        if roots.is_empty() {
            return Err(Error::invalid(
                "this system has no root certificates; install them (the package is often ca-certificates), \
                 or name the brokers' authority with Tls::ca_file or ssl.ca.location",
            ));
        }
        Ok(roots)
    }

    fn certified_key(&self, identity: &Identity, provider: &CryptoProvider) -> Result<CertifiedKey> {
        let (chain, key) = files::identity(identity, self.key_password.as_ref())?;
        let key = provider.key_provider.load_private_key(key).map_err(|_| {
            Error::invalid("the client's key cannot be used; make one of RSA with 2048 to 4096 bits, P-256, P-384 or Ed25519")
        })?;
        let certified = CertifiedKey::new(chain, key);
        // Any other fault is for the broker to judge: Java takes old certificates that rustls cannot parse.
        if certified.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(Error::invalid(
                "the client's key does not belong to its certificate; put that certificate first in the chain",
            ));
        }
        Ok(certified)
    }
}
