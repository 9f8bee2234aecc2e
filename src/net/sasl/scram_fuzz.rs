//! An input is a challenge, a line break, and a verdict. In the verdict, `$` stands for the right signature.

use super::*;
use crate::ErrorKind;
use crate::fuzzing::{ScramMessages, Target};

const NONCE: &str = "ours";

impl Target for ScramMessages {
    fn samples() -> Vec<Vec<u8>> {
        let samples = [
            "r=ourstheirs,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096\nv=$",
            "r=ours%,s=c2FsdA==,i=16384,x=y\nv=$,x=y",
        ];
        samples.map(Vec::from).into()
    }

    fn check(input: &[u8]) -> bool {
        let input = String::from_utf8_lossy(input);
        let (challenge, verdict) = input.split_once('\n').unwrap_or((&input, ""));
        // Real stretching would leave time for few inputs.
        let stretch = |password: &[u8], salting: &Salting| {
            assert!(ITERATIONS.contains(&salting.iterations));
            [password, &salting.salt].concat()
        };
        let scram = Scram { stretch, ..Scram::sha_256(Login::new("user", "pencil")) };
        let outcome = scram.answer(NONCE, challenge).and_then(|(answer, signature)| {
            // A challenge can put no field of its own into the answer.
            let [binding, nonce, proof] = Vec::from_iter(answer.split(','))[..] else { panic!("{answer}") };
            assert!(binding == "c=biws" && nonce.starts_with("r=ours") && challenge.starts_with(nonce));
            assert_eq!(BASE64_STANDARD.decode(proof.strip_prefix("p=").unwrap()).unwrap().len(), 32);
            let verdict = verdict.replacen('$', &signature, 1);
            let outcome = check_verdict(&verdict, &signature);
            assert_eq!(outcome.is_ok(), format!("{verdict},").starts_with(&format!("v={signature},")));
            outcome
        });
        let Err(error) = outcome else { return true };
        // The broker's words reach the log, where they must not start a line or steer a terminal.
        assert!(error.kind() == ErrorKind::Authentication && !error.to_string().contains(char::is_control));
        false
    }
}
