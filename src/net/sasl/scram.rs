//! SCRAM (RFC 5802). As in Kafka, there is no channel binding and no SASLprep.

use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256, Sha512};

use super::{Exchange, Login};
use crate::sync::Mutex;
use crate::{Error, Result};

/// Fewer would help an impostor to guess the password, and more would let one stall the runtime.
/// Kafka itself allows up to 16,384.
const ITERATIONS: RangeInclusive<u32> = 4096..=65_536;

pub(super) struct Scram {
    pub(super) name: &'static str,
    pub(super) login: Login,
    hash: fn(&[u8]) -> Vec<u8>,
    hmac: fn(&[u8], &[u8]) -> Vec<u8>,
    stretch: fn(&[u8], &Salting) -> Vec<u8>,
    /// Stretching the password takes milliseconds, and all brokers ask for the same.
    stretched: Mutex<Option<(Salting, Vec<u8>)>>,
}

#[derive(PartialEq)]
struct Salting {
    salt: Vec<u8>,
    iterations: u32,
}

impl Scram {
    pub(super) fn sha_256(login: Login) -> Self {
        Self::new::<Sha256>("SCRAM-SHA-256", login)
    }

    pub(super) fn sha_512(login: Login) -> Self {
        Self::new::<Sha512>("SCRAM-SHA-512", login)
    }

    fn new<H: EagerHash + Digest>(name: &'static str, login: Login) -> Self {
        Self {
            name,
            login,
            hash: |bytes| H::digest(bytes).to_vec(),
            hmac: |key, bytes| {
                let mac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
                mac.chain_update(bytes).finalize().into_bytes().to_vec()
            },
            stretch: |password, salting| {
                let mut key = vec![0; <H as Digest>::output_size()];
                pbkdf2::pbkdf2_hmac::<H>(password, &salting.salt, salting.iterations, &mut key);
                key
            },
            stretched: Mutex::default(),
        }
    }

    pub(super) async fn authenticate(&self, exchange: &mut Exchange<'_>) -> Result<()> {
        let nonce = format!("{:032x}", rand::random::<u128>());
        let challenge = exchange.say(format!("n,,{}", self.greeting(&nonce))).await?;
        let (answer, signature) = self.answer(&nonce, &challenge)?;
        check_verdict(&exchange.say(answer).await?, &signature)
    }

    fn greeting(&self, nonce: &str) -> String {
        format!("n={},r={nonce}", self.login.user.replace('=', "=3D").replace(',', "=2C"))
    }

    /// Our proof, and the signature by which the broker must show that it knows the password too.
    fn answer(&self, nonce: &str, challenge: &str) -> Result<(String, String)> {
        let (both_nonces, salting) =
            parse_challenge(challenge).ok_or_else(|| impostor("its challenge is malformed"))?;
        if !both_nonces.starts_with(nonce) {
            return Err(impostor("its nonce does not start with ours"));
        }
        if !ITERATIONS.contains(&salting.iterations) {
            return Err(Error::authentication(format!(
                "the broker asks for {} iterations; store the user's credentials with a count in {ITERATIONS:?}",
                salting.iterations
            )));
        }
        let (hmac, password) = (self.hmac, self.stretched_password(salting));
        let unproven = format!("c=biws,r={both_nonces}");
        let transcript = format!("{},{challenge},{unproven}", self.greeting(nonce));
        let key = hmac(&password, b"Client Key");
        let mask = hmac(&(self.hash)(&key), transcript.as_bytes());
        let proof = Vec::from_iter(key.iter().zip(mask).map(|(key, mask)| key ^ mask));
        let signature = hmac(&hmac(&password, b"Server Key"), transcript.as_bytes());
        Ok((format!("{unproven},p={}", BASE64_STANDARD.encode(proof)), BASE64_STANDARD.encode(signature)))
    }

    fn stretched_password(&self, salting: Salting) -> Vec<u8> {
        let mut kept = self.stretched.lock();
        let known = kept.take().filter(|(known, _)| *known == salting).map(|(_, password)| password);
        let password = known.unwrap_or_else(|| (self.stretch)(self.login.password.0.as_bytes(), &salting));
        *kept = Some((salting, password.clone()));
        password
    }
}

fn parse_challenge(challenge: &str) -> Option<(&str, Salting)> {
    let mut fields = challenge.split(',');
    let mut next = |prefix| fields.next()?.strip_prefix(prefix);
    let (nonce, salt, iterations) = (next("r=")?, next("s=")?, next("i=")?);
    Some((nonce, Salting { salt: BASE64_STANDARD.decode(salt).ok()?, iterations: iterations.parse().ok()? }))
}

/// Each signature is checked once, so the time that comparing takes gives nothing away.
fn check_verdict(verdict: &str, signature: &str) -> Result<()> {
    match verdict.split(',').next().and_then(|field| field.split_once('=')) {
        Some(("v", given)) if given == signature => Ok(()),
        Some(("e", reason)) => Err(Error::authentication(format!(
            "the broker says {reason}; check the user name and the password"
        ))),
        _ => Err(impostor("its signature is wrong")),
    }
}

fn impostor(fault: &str) -> Error {
    Error::authentication(format!(
        "the broker did not prove itself: {fault}; check that it is the one you mean"
    ))
}

#[cfg(any(test, fuzzing))]
#[path = "scram_fuzz.rs"]
mod fuzz;

#[cfg(test)]
mod tests {
    use super::*;

    // The example of RFC 7677.
    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const CHALLENGE: &str =
        "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";

    fn scram() -> Scram {
        Scram::sha_256(Login::new("user", "pencil"))
    }

    #[test]
    fn the_proof_and_the_signature_are_those_of_the_rfc_after_another_salt() {
        let scram = scram();
        scram.answer(NONCE, &CHALLENGE.replace("s=W", "s=X")).unwrap();
        let (answer, signature) = scram.answer(NONCE, CHALLENGE).unwrap();
        assert!(answer.ends_with("hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="), "{answer}");
        check_verdict("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=", &signature).unwrap();
    }

    #[test]
    fn a_user_name_is_escaped_and_a_password_is_hashed_as_it_is() {
        assert_eq!(Scram::sha_256(Login::new("a=b,c=2C", "p")).greeting("x"), "n=a=3Db=2Cc=3D2C,r=x");
        // SASLprep would make "IX" of all three.
        let [plain, hyphenated, numeral] = ["IX", "I\u{ad}X", "\u{2168}"]
            .map(|password| Scram::sha_256(Login::new("user", password)).answer(NONCE, CHALLENGE).unwrap());
        assert!(plain != hyphenated && plain != numeral && hyphenated != numeral);
    }

    #[test]
    fn a_weak_or_foreign_challenge_gets_no_proof() {
        for (from, to, fault) in [
            ("i=4096", "i=4095", "4095 iterations"),
            ("i=4096", "i=4000000000", "4000000000 iterations"),
            ("r=rO", "r=xx", "nonce"),
            ("r=rO", "m=must,r=rO", "malformed"),
            ("s=W", "s=*", "malformed"),
        ] {
            let error = scram().answer(NONCE, &CHALLENGE.replace(from, to)).unwrap_err();
            assert!(error.to_string().contains(fault), "{error}");
        }
    }

    #[test]
    fn a_broker_that_does_not_know_the_password_is_refused() {
        for verdict in ["", "v=", "v=other", "e=invalid-proof", "right"] {
            assert!(check_verdict(verdict, "right").is_err(), "{verdict}");
        }
    }
}
