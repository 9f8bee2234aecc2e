//! The library's advice names its builders' methods. Here the same things are flags and settings.

use std::fmt::Display;

/// The first that fits is taken, so a phrase comes before the words in it.
const TERMS: &[(&str, &str)] = &[
    // Settings that are refused.
    ("correct it, or allow unknown names", "correct it, or add --allow-unknown-settings"),
    ("with Properties::set", "with -X"),
    ("do its work in your code, and remove it", "remove it"),
    ("remove it, or bring your own TLS in a Connector", "remove it"),
    ("end its builder with transactional(id), or remove it", "remove it"),
    (
        "remove it, and give ProducerBuilder::partitioner HashMod::java_string(), or java_string_masked()",
        "use --partitioner java-string, or java-string-masked",
    ),
    ("remove it, and give ProducerBuilder::partitioner its equal", "name its equal with --partitioner"),
    ("remove it and call ConsumerBuilder::assignor", "remove it"),
    ("watch for Event::OffsetOutOfRange", "watch for the warning"),
    // TLS and SASL.
    ("set security.protocol, or call ClientBuilder::tls and sasl", "set security.protocol"),
    ("call ClientBuilder::tls, or set", "set"),
    ("with ClientBuilder::sasl, or with", "with"),
    ("give credentials, or a TokenProvider, with ClientBuilder::sasl", "remove it, and use PLAIN or SCRAM"),
    ("give a TokenProvider with ClientBuilder::sasl", "the command cannot get them, so use PLAIN or SCRAM"),
    ("Tls::identity_files or ssl.keystore.location", "ssl.keystore.location"),
    ("Tls::ca_file, ssl.truststore.location", "ssl.truststore.location"),
    ("Tls::ca_file or ssl.ca.location", "ssl.ca.location"),
    ("Tls::key_password or ssl.key.password", "ssl.key.password"),
    // The client.
    ("connect_timeout", "socket.connection.setup.timeout.ms"),
    ("request_timeout", "request.timeout.ms"),
    ("metadata_max_age", "metadata.max.age.ms"),
    // The producer.
    (
        "idempotent(true) needs Acks::All, but acks is Acks::Leader",
        "enable.idempotence=true needs acks=all, but acks is 1",
    ),
    (
        "idempotent(true) needs Acks::All, but acks is Acks::None",
        "enable.idempotence=true needs acks=all, but acks is 0",
    ),
    ("the producer's max_record_bytes", "-X max.request.size"),
    ("buffer_bytes is", "buffer.memory (for consume, queued.max.messages.kbytes), in bytes, is"),
    ("buffer_bytes", "buffer.memory"),
    ("delivery_timeout", "delivery.timeout.ms"),
    ("above linger", "above linger.ms"),
    // The consumer.
    ("assign names", "--partition names"),
    (
        "a consumer that uses assign; use another group, or subscribe",
        "outside; use another group, or drop --partition",
    ),
    ("call recv again to go on without it", "run the command again without it"),
    ("work in smaller steps, pause, or raise", "read the output sooner, or raise"),
    ("ack sooner, or raise ack_timeout", "read the output sooner"),
    ("ack_timeout", "half of max.poll.interval.ms"),
    ("max_poll_interval", "max.poll.interval.ms"),
    ("commit_interval", "auto.commit.interval.ms"),
    ("session_timeout", "session.timeout.ms"),
    ("heartbeat_interval", "heartbeat.interval.ms"),
    ("server_assignor", "group.remote.assignor"),
    ("assignor asks for", "partition.assignment.strategy asks for"),
    ("protocol asks for", "group.protocol asks for"),
    ("but protocol for", "but group.protocol for"),
    ("GroupProtocol::Classic", "the classic protocol"),
    ("GroupProtocol::Consumer", "the consumer protocol"),
];

/// One of the library's errors or events, in the command's terms. What the user named stays as it is:
/// that is in quotes, or part of a longer name such as a path or `topic-0`.
pub(crate) fn reworded(message: impl Display) -> String {
    let message = message.to_string();
    let (mut text, mut rest) = (String::new(), &*message);
    while let Some(first) = rest.chars().next() {
        let fits = |term| rest.strip_prefix(term).is_some_and(|after| !after.starts_with(is_in_a_name));
        if let Some((term, ours)) = TERMS.iter().find(|(term, _)| fits(*term)) {
            text += ours;
            rest = &rest[term.len()..];
            continue;
        }
        let length = match first {
            '"' => quoted_length(rest),
            _ => rest.find(|character| !is_in_a_name(character)).unwrap_or(rest.len()).max(first.len_utf8()),
        };
        text += &rest[..length];
        rest = &rest[length..];
    }
    text
}

fn is_in_a_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '.' | '/' | '=')
}

/// Up to the end of the string that `text` starts with, as `Debug` writes one.
fn quoted_length(text: &str) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'"' => return index + 1,
            b'\\' => _ = bytes.next(),
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_own_names_are_not_reworded() {
        let theirs =
            r#"é "a \" request_timeout" request_timeout-0 /etc/request_timeout client.id=request_timeout"#;
        assert_eq!(
            reworded(format!("{theirs}; raise request_timeout")),
            format!("{theirs}; raise request.timeout.ms")
        );
    }
}
