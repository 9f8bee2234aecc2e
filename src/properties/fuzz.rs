//! An input is a settings file. It is also read as the value of `sasl.jaas.config`, and of `bootstrap.servers`.

use super::{Properties, Reader, Role};
use crate::Client;
use crate::client::jaas;
use crate::fuzzing::{Settings, Target};
use crate::net::Address;

const FILE: &str = "# a comment\r\nbootstrap.servers = SASL_SSL://a:1,[::1]:2\nclient.id:caf\\u00e9\n\
    security.protocol SASL_SSL\nssl.ca.location=C:\\\\ca.pem\nrequest.timeout.ms=100\nacks=all\n\
    sasl.mechanism=PLAIN\nsasl.jaas.config=a.Module required \\\n  username=\"u\" \\\n  password='p';\n";
const TOKENS: &str = "bootstrap.servers=a\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
    sasl.jaas.config=M required unsecuredLoginStringClaim_sub=u unsecuredLoginLifetimeSeconds=9;";
const JAAS: &str = "a.Module required /* old */ username=u // why\n password=\"a\\\"\\101\\t\";";
const ADDRESSES: &str = "a:1, b ,[fe80::1%eth0]:3,PLAINTEXT://c.example:4,";

impl Target for Settings {
    fn samples() -> Vec<Vec<u8>> {
        let utf16 = format!("\u{feff}{FILE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        [FILE, TOKENS, JAAS, ADDRESSES].map(Vec::from).into_iter().chain([utf16]).collect()
    }

    fn check(input: &[u8]) -> bool {
        let text = String::from_utf8_lossy(input);
        check_file(input) | check_jaas(&text) | check_addresses(&text)
    }
}

/// What is read survives being written with escapes, and read again.
fn check_file(bytes: &[u8]) -> bool {
    let Ok(properties) = Properties::from_bytes(bytes) else { return false };
    let pairs = |properties: &Properties| {
        Vec::from_iter(properties.entries.iter().map(|entry| (entry.name.clone(), entry.value.clone())))
    };
    let escape = |text: &str| {
        let plain = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map(char::from);
        let unit = |unit| plain(unit).map_or_else(|| format!("\\u{unit:04x}"), String::from);
        String::from_iter(text.encode_utf16().map(unit))
    };
    let lines =
        properties.entries.iter().map(|entry| format!("{}={}\n", escape(&entry.name), escape(&entry.value)));
    assert_eq!(pairs(&Properties::from_bytes(String::from_iter(lines)).unwrap()), pairs(&properties));

    // A builder reads its values at once, and opens no file or socket until it is awaited.
    drop(Client::from_properties(&properties.clone().allow_unknown(true)));
    let fault = Reader::new(&properties, Role::Consumer).into_fault();
    assert!(fault.iter().all(|fault| !fault.to_string().contains(char::is_control)));
    fault.is_none()
}

fn check_jaas(text: &str) -> bool {
    let Ok(options) = jaas::options(text) else { return false };
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let written =
        String::from_iter(options.iter().map(|(name, value)| format!(" {}={}", quote(name), quote(value))));
    assert_eq!(jaas::options(&format!("Module required{written};")), Ok(options));
    true
}

fn check_addresses(text: &str) -> bool {
    let Ok(addresses) = Address::parse_list(text) else { return false };
    let written = Vec::from_iter(addresses.iter().map(Address::to_string)).join(",");
    assert_eq!(Address::parse_list(&written).unwrap(), addresses);
    true
}
