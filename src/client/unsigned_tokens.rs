//! Kafka's tokens for development, which a broker takes only if it has no validator of its own.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::net::{Token, TokenProvider};
use crate::properties::{Reader, names};

pub(super) struct UnsignedTokens {
    subject: String,
    lifetime: Duration,
    extensions: Vec<(String, String)>,
}

pub(super) fn read_unsigned_tokens(
    read: &mut Reader<'_>,
    mut options: BTreeMap<String, String>,
) -> Option<UnsignedTokens> {
    let subject = options.remove("unsecuredLoginStringClaim_sub");
    let seconds =
        options.remove("unsecuredLoginLifetimeSeconds").map_or(Some(3600), |text| text.parse::<u32>().ok());
    let extension =
        |(name, value): (String, _)| Some((name.strip_prefix("unsecuredLoginExtension_")?.to_owned(), value));
    let tokens = subject.zip(seconds).zip(options.into_iter().map(extension).collect()).map(
        |((subject, seconds), extensions)| UnsignedTokens {
            subject,
            lifetime: Duration::from_secs(seconds.into()),
            extensions,
        },
    );
    if tokens.is_none() {
        read.refuse(names::MECHANISM, "it needs tokens; give a TokenProvider with ClientBuilder::sasl");
    }
    tokens
}

#[async_trait]
impl TokenProvider for UnsignedTokens {
    async fn token(&self) -> Result<Token, Box<dyn std::error::Error + Send + Sync>> {
        let now = UNIX_EPOCH.elapsed()?;
        let subject = String::from_iter(self.subject.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        let (issued, expires) = (now.as_secs(), (now + self.lifetime).as_secs_f64());
        let claims = format!(r#"{{"sub":"{subject}","iat":{issued},"exp":{expires:.3}}}"#);
        let [header, claims] = [r#"{"alg":"none"}"#, &claims].map(|json| BASE64_URL_SAFE_NO_PAD.encode(json));
        let token = Token::new(format!("{header}.{claims}."));
        Ok(self.extensions.iter().fold(token, |token, (name, value)| token.extension(name, value)))
    }
}
