//! Certificates and keys. A file's contents tell its format, since Java's `.jks` files are often PKCS#12.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Identity, Source, locked};
use crate::net::Secret;
use crate::properties::read_up_to;
use crate::{Error, ErrorKind, Result};

const MAX_FILE_BYTES: usize = 8 << 20;

pub(super) type Chain = Vec<CertificateDer<'static>>;

pub(super) fn authorities(source: &Source, password: &Secret) -> Result<Chain> {
    if let Source::File(folder) = source
        && folder.is_dir()
    {
        return Ok(rustls_native_certs::load_certs_from_paths(None, Some(folder)).certs);
    }
    let bytes = source.read()?;
    match format_of(&bytes) {
        Format::Pkcs12 => locked::store_certificates(source, &bytes, password),
        Format::Java(kind) => Err(convert_java_store(source, kind)),
        Format::Der => Ok(vec![bytes.into()]),
        Format::Text => certificates(&bytes),
    }
}

pub(super) fn identity(
    identity: &Identity,
    key_password: Option<&Secret>,
) -> Result<(Chain, PrivateKeyDer<'static>)> {
    let blame = |what: &str, source: &Source, error: Error| {
        error.context(format_args!("the client's {what} in {source:?}"))
    };
    let (chain, key) = match identity {
        Identity::Pair { chain, key } => (chain, key),
        Identity::Store(store, password) => {
            let bytes = store.read().map_err(|error| blame("key", store, error))?;
            match format_of(&bytes) {
                Format::Pkcs12 => {
                    return locked::store_identity(store, &bytes, password)
                        .map_err(|error| blame("key", store, error));
                }
                Format::Java(kind) => return Err(blame("key", store, convert_java_store(store, kind))),
                Format::Der | Format::Text => (store, store),
            }
        }
    };
    let found = chain.read().and_then(|bytes| match certificates(&bytes)? {
        found if found.is_empty() => Err(Error::invalid("there is none; give PEM with BEGIN CERTIFICATE")),
        found => Ok(found),
    });
    let found = found.map_err(|error| blame("certificate", chain, error))?;
    Ok((found, private_key(key, key_password).map_err(|error| blame("key", key, error))?))
}

enum Format {
    Pkcs12,
    Java(&'static str),
    Der,
    Text,
}

fn format_of(bytes: &[u8]) -> Format {
    // After the length of the outer sequence, PKCS#12 has its version, 3.
    let is_pkcs12 = || bytes.windows(3).take(7).any(|window| window == [2, 1, 3]);
    match bytes {
        [0xfe, 0xed, 0xfe, 0xed, ..] => Format::Java("JKS"),
        [0xce, 0xce, 0xce, 0xce, ..] => Format::Java("JCEKS"),
        [0x30, ..] if is_pkcs12() => Format::Pkcs12,
        [0x30, 0x80..=0x84, ..] => Format::Der,
        _ => Format::Text,
    }
}

fn convert_java_store(source: &Source, kind: &str) -> Error {
    let (from, to) = (source.for_shell(""), source.for_shell(".p12"));
    let text = format!(
        "ottla does not read {kind} stores; convert it to PKCS#12, which Java reads too, with: keytool \
         -importkeystore -srckeystore {from} -srcstoretype {kind} -destkeystore {to} -deststoretype PKCS12"
    );
    Error::new(ErrorKind::Unsupported, text)
}

fn certificates(pem: &[u8]) -> Result<Chain> {
    let text = String::from_utf8_lossy(pem);
    sections(&text)
        .filter(|(label, _)| *label == "CERTIFICATE")
        .map(|(_, body)| Ok(decode(body)?.into()))
        .collect()
}

fn private_key(source: &Source, password: Option<&Secret>) -> Result<PrivateKeyDer<'static>> {
    let bytes = source.read()?;
    let text = String::from_utf8_lossy(&bytes);
    let key = sections(&text).find(|(label, _)| label.ends_with("PRIVATE KEY"));
    let (label, body) =
        key.ok_or_else(|| Error::invalid("there is none; give PEM with BEGIN PRIVATE KEY"))?;
    Ok(match label {
        _ if body.contains("Proc-Type:") => return Err(locked::convert_key(source, locked::OLD_CIPHER)),
        "ENCRYPTED PRIVATE KEY" => {
            let missing = || {
                Error::invalid(
                    "it is encrypted; give its password with Tls::key_password or ssl.key.password",
                )
            };
            locked::decrypt_key(source, &decode(body)?, password.ok_or_else(missing)?)?
        }
        "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(decode(body)?.into()),
        "EC PRIVATE KEY" => PrivateKeyDer::Sec1(decode(body)?.into()),
        _ => PrivateKeyDer::Pkcs8(decode(body)?.into()),
    })
}

/// Each label and body. Unlike rustls's reader it needs no line breaks, which a properties file drops.
fn sections(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("-----BEGIN ").skip(1).filter_map(|section| section.split_once("-----"))
}

fn decode(body: &str) -> Result<Vec<u8>> {
    let base64 = body.split_once("-----END ").map(|(base64, _)| String::from_iter(base64.split_whitespace()));
    base64
        .and_then(|base64| BASE64_STANDARD.decode(base64).ok())
        .ok_or_else(|| Error::invalid("its PEM is damaged or cut short; copy it again, from BEGIN to END"))
}

impl Source {
    fn read(&self) -> Result<Vec<u8>> {
        let bytes = match self {
            Self::Bytes(bytes) => return Ok(bytes.clone()),
            Self::File(path) => read_up_to(path, MAX_FILE_BYTES + 1),
        };
        match bytes {
            Ok(bytes) if bytes.len() <= MAX_FILE_BYTES => Ok(bytes),
            Ok(_) => Err(Error::invalid("it is larger than 8 MiB; check the path")),
            Err(error) => Err(Error::invalid(format!(
                "{error}; check the path, which starts at the working directory, and in a properties file needs / or \\\\"
            ))),
        }
    }

    /// The path with a suffix, quoted for a command that the user can paste.
    pub(super) fn for_shell(&self, suffix: &str) -> String {
        match self {
            Self::File(path) => format!("'{}{suffix}'", path.display().to_string().replace('\'', r"'\''")),
            Self::Bytes(_) => format!("FILE{suffix}"),
        }
    }
}
