//! What takes a password to open: PKCS#12 stores, and encrypted keys.

use rustls::pki_types::PrivateKeyDer;

pub(super) use self::open::{decrypt_key, store_certificates, store_identity};
use super::Source;
use super::files::Chain;
use crate::net::Secret;
use crate::{Error, ErrorKind, Result};

pub(super) const OLD_CIPHER: &str = "it is encrypted in a way that ottla does not read;";

pub(super) fn convert_key(source: &Source, cause: &str) -> Error {
    let (from, to) = (source.for_shell(""), source.for_shell(".plain"));
    Error::new(ErrorKind::Unsupported, format!("{cause} decrypt it with: openssl pkey -in {from} -out {to}"))
}

fn convert_store(source: &Source, cause: &str) -> Error {
    let (from, to) = (source.for_shell(""), source.for_shell(".pem"));
    let text = format!("{cause} convert it to PEM with: openssl pkcs12 -legacy -nodes -in {from} -out {to}");
    Error::new(ErrorKind::Unsupported, text)
}

#[cfg(feature = "keystores")]
mod open {
    use p12_keystore::error::Error as StoreError;
    use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy};
    use pkcs8::EncryptedPrivateKeyInfoRef;

    use super::*;

    /// As in Java, a key's own certificate is trusted, but the rest of its chain only if marked so.
    /// Only Java marks any, so in a store without keys all count.
    pub(in crate::net::tls) fn store_certificates(
        source: &Source,
        bytes: &[u8],
        password: &Secret,
    ) -> Result<Chain> {
        let Pkcs12Archive { certs, keys, .. } =
            Pkcs12Archive::from_pkcs12(bytes, &password.0).map_err(|error| explain(source, error))?;
        let trusted = certs.iter().filter(|bag| keys.is_empty() || bag.trusted || bag.local_key_id.is_some());
        Ok(trusted.map(|bag| bag.cert.as_der().to_vec().into()).collect())
    }

    pub(in crate::net::tls) fn store_identity(
        source: &Source,
        bytes: &[u8],
        password: &Secret,
    ) -> Result<(Chain, PrivateKeyDer<'static>)> {
        let store = KeyStore::from_pkcs12(bytes, &password.0, Pkcs12ImportPolicy::Strict)
            .map_err(|error| explain(source, error))?;
        let keys = Vec::from_iter(store.entries().filter_map(|(_, entry)| match entry {
            KeyStoreEntry::PrivateKeyChain(key) => Some(key),
            _ => None,
        }));
        let [key] = keys[..] else {
            let count = keys.len();
            return Err(Error::invalid(format!(
                "the store has {count} keys with a certificate; give one that has exactly one"
            )));
        };
        let chain = key.certs().iter().map(|certificate| certificate.as_der().to_vec().into());
        Ok((chain.collect(), PrivateKeyDer::Pkcs8(key.key().as_der().to_vec().into())))
    }

    pub(in crate::net::tls) fn decrypt_key(
        source: &Source,
        der: &[u8],
        password: &Secret,
    ) -> Result<PrivateKeyDer<'static>> {
        let locked = EncryptedPrivateKeyInfoRef::try_from(der).ok();
        let locked = locked.filter(|locked| locked.encryption_algorithm.pbes2().is_some());
        let key = locked.ok_or_else(|| convert_key(source, OLD_CIPHER))?.decrypt(&password.0);
        let key = key.map_err(|_| {
            Error::invalid("its password is wrong; check Tls::key_password or ssl.key.password")
        })?;
        Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
    }

    fn explain(source: &Source, error: StoreError) -> Error {
        match error {
            StoreError::MacError(_) => {
                Error::invalid("the store's password is wrong or missing; give the right one")
            }
            _ => convert_store(source, &format!("ottla cannot read this store ({error});")),
        }
    }
}

#[cfg(not(feature = "keystores"))]
mod open {
    use super::*;

    const CAUSE: &str = "turn on ottla's `keystores` feature to read it as it is, or else";

    pub(in crate::net::tls) fn store_certificates(source: &Source, _: &[u8], _: &Secret) -> Result<Chain> {
        Err(convert_store(source, CAUSE))
    }

    pub(in crate::net::tls) fn store_identity(
        source: &Source,
        _: &[u8],
        _: &Secret,
    ) -> Result<(Chain, PrivateKeyDer<'static>)> {
        Err(convert_store(source, CAUSE))
    }

    pub(in crate::net::tls) fn decrypt_key(
        source: &Source,
        _: &[u8],
        _: &Secret,
    ) -> Result<PrivateKeyDer<'static>> {
        Err(convert_key(source, CAUSE))
    }
}
