//! TLS and SASL, by name.

use super::unsigned_tokens::read_unsigned_tokens;
use super::{ClientBuilder, Cluster, jaas};
use crate::net::{Address, Sasl, Source, Tls};
use crate::properties::Reader;
use crate::properties::names::{self, Protocol};
use crate::{Error, ErrorKind};

impl ClientBuilder {
    /// Properties can turn TLS or SASL on, and never off. A fault takes the place of the setting, so
    /// that a later call can replace both.
    pub(super) fn read_security(&mut self, read: &mut Reader<'_>) {
        let protocol = read.choice(names::PROTOCOL, names::PROTOCOLS);
        let Protocol { tls, sasl } = protocol.unwrap_or_default();
        // Other clients would go on without them, in plaintext.
        let stray = |read: &Reader<'_>, part| {
            let name = read.first_used_name(part).filter(|_| protocol.is_none())?;
            Some(Error::invalid(format!(
                "{name} is set, but security.protocol is not; set it to SSL, SASL_SSL or SASL_PLAINTEXT, or to \
                 PLAINTEXT for neither"
            )))
        };
        if tls {
            self.tls = match self.tls.take().unwrap_or(Ok(Tls::new())) {
                Ok(earlier) => read.apart(|read| Some(read_tls(earlier, read))),
                fault => Some(fault),
            };
        } else if let Some(fault) = stray(read, names::TLS_PART) {
            self.tls = Some(Err(fault));
        }
        let found = if sasl { read.apart(read_sasl) } else { stray(read, names::SASL_PART).map(Err) };
        // A call gives what a file lacks, or leaves to a plug-in. An earlier file may be another user's.
        let call_stands_in = sasl && self.has_sasl_call && matches!(found, Some(Err(_)));
        if found.is_some() && !call_stands_in {
            (self.sasl, self.has_sasl_call) = (found, false);
        }
    }
}

impl Cluster {
    /// For a role's properties, which come too late to change the client's connections.
    pub(crate) fn check_connections(&self, read: &mut Reader<'_>) {
        let protocol = read.choice(names::PROTOCOL, names::PROTOCOLS);
        let Protocol { tls, sasl } = protocol.unwrap_or_default();
        let settings = &self.connection_settings;
        if tls && settings.tls.is_none() || sasl && settings.sasl.is_none() {
            read.refuse(
                names::PROTOCOL,
                "the client was built without it; give these properties to the client",
            );
        }
        let is_on = |name: &str| {
            name.contains(names::TLS_PART) && (tls || protocol.is_none())
                || name.contains(names::SASL_PART) && (sasl || protocol.is_none())
        };
        for setting in names::USED.iter().filter(|setting| is_on(setting[0])) {
            if read.text(setting).is_some_and(|value| self.given(setting).all(|given| given != value)) {
                read.reject(setting, too_late());
            }
        }
        // An address from a call outranks a file's, but one file does not outrank another.
        let has_seed = |list: &str| {
            Address::parse_list(list)
                .is_ok_and(|list| list.iter().any(|address| self.seeds.contains(address)))
        };
        if let Some(list) = read.text(names::BOOTSTRAP)
            && !has_seed(list)
            && self.given(names::BOOTSTRAP).any(has_seed)
            && self.given(names::BOOTSTRAP).all(|given| given != list)
        {
            read.reject(names::BOOTSTRAP, too_late());
        }
    }

    /// The setting's value in each of the client's own properties.
    fn given(&self, setting: names::Setting) -> impl Iterator<Item = &str> {
        self.inherited.iter().filter_map(move |properties| properties.get(setting[0]))
    }
}

fn too_late() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "the client was not given this value, and its connections cannot change; give these properties to a \
         client of their own, or remove it",
    )
}

fn read_tls(mut tls: Tls, read: &mut Reader<'_>) -> Tls {
    if [names::CA_FILE, names::CA_PEM, names::TRUST_STORE]
        .into_iter()
        .any(|setting| read.text(setting).is_some())
    {
        tls = tls.with_system_roots();
    }
    // librdkafka's `probe` looks for the system's roots.
    if let Some(path) = read.text(names::CA_FILE).filter(|path| *path != "probe") {
        tls = tls.ca_file(path);
    }
    if let Some(pem) = read.text(names::CA_PEM) {
        tls = tls.ca_pem(pem);
    }
    if let Some(path) = read.text(names::TRUST_STORE) {
        tls = tls.trust_store(path, read.text(names::TRUST_STORE_PASSWORD).unwrap_or_default());
    }
    let mut source = |pem, file| {
        let pem = read.text(pem).map(|pem| Source::Bytes(pem.into()));
        pem.or(read.text(file).map(|path| Source::File(path.into())))
    };
    let (chain, key) = (source(names::CHAIN_PEM, names::CHAIN_FILE), source(names::KEY_PEM, names::KEY_FILE));
    match (chain, key, read.text(names::KEY_STORE)) {
        (None, None, None) => {}
        (Some(chain), Some(key), None) => tls = tls.identity(chain, key),
        (None, None, Some(path)) => {
            tls = tls.key_store(path, read.text(names::KEY_STORE_PASSWORD).unwrap_or_default())
        }
        _ => read.reject(
            &[],
            Error::invalid(
                "a client certificate takes one of: ssl.keystore.location; ssl.certificate.location with \
                 ssl.key.location; ssl.keystore.certificate.chain with ssl.keystore.key",
            ),
        ),
    }
    if let Some(password) = read.text(names::KEY_PASSWORD) {
        tls = tls.key_password(password);
    }
    let skips = read.choice(names::HOST_NAME_CHECK, &[("https", false), ("none", true), ("", true)]);
    tls.skips_host_name = skips.unwrap_or(tls.skips_host_name);
    tls.skips_certificate =
        read.flag(names::CERTIFICATE_CHECK).map_or(tls.skips_certificate, |checks| !checks);
    let mut list =
        |setting| Some(read.text(setting)?.split(',').map(|name| name.trim().to_owned()).collect());
    tls.versions = list(names::TLS_VERSIONS).or(tls.versions);
    tls.cipher_suites = list(names::CIPHER_SUITES).or(tls.cipher_suites);
    tls
}

/// `None` only after a fault.
fn read_sasl(read: &mut Reader<'_>) -> Option<Sasl> {
    const MECHANISMS: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER";
    let Some(mechanism) = read.text(names::MECHANISM) else {
        let text = format!(
            "sasl.mechanism is missing, and ottla lacks its default, Kerberos; set it to {MECHANISMS}"
        );
        read.reject(&[], Error::invalid(text));
        return None;
    };
    let login: Option<fn(String, String) -> Sasl> = match &*mechanism.to_ascii_uppercase() {
        "PLAIN" => Some(Sasl::plain),
        "SCRAM-SHA-256" => Some(Sasl::scram_sha_256),
        "SCRAM-SHA-512" => Some(Sasl::scram_sha_512),
        "OAUTHBEARER" => None,
        _ => {
            read.refuse(
                names::MECHANISM,
                &format!("ottla has no Kerberos or other plug-in; use {MECHANISMS}"),
            );
            return None;
        }
    };
    for plug_in in names::SASL_PLUG_INS {
        if read.text(plug_in).is_some() {
            let remedy = "ottla runs no Java class and asks no identity provider; give credentials, or a \
                          TokenProvider, with ClientBuilder::sasl";
            read.refuse(plug_in, remedy);
        }
    }
    let options = read.text(names::JAAS).map(jaas::options).transpose().map_err(|fault| {
        let text = format!("{fault}; write it as: MODULE required username=\"...\" password=\"...\";");
        read.reject(names::JAAS, Error::invalid(text));
    });
    let options = options.ok()?.unwrap_or_default();
    let Some(login) = login else { return read_unsigned_tokens(read, options).map(Sasl::oauth_bearer) };
    if options.get("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        read.refuse(names::JAAS, "ottla has no delegation tokens; use a user's own password");
    }
    let mut credential = |setting: names::Setting, option: &str| {
        let text = match (read.text(setting), options.get(option)) {
            (Some(one), Some(other)) if one != other => {
                format!("sasl.jaas.config has another {option}; keep one of the two")
            }
            (Some(value), _) => return Some(value.to_owned()),
            (None, Some(value)) => return Some(value.clone()),
            (None, None) => {
                format!("the SASL {option} is missing; set it in sasl.jaas.config, or as {}", setting[0])
            }
        };
        read.reject(setting, Error::invalid(text));
        None
    };
    Some(login(credential(names::USER, "username")?, credential(names::PASSWORD, "password")?))
}
