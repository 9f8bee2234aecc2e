//! What a failure of TLS means, and whether trying again can help.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError as Fault, Error as TlsError, InvalidMessage};

use crate::{Error, ErrorKind};

/// `None` if the failure is not one of TLS. `is_new` is whether the broker has yet to answer a request.
pub(in crate::net) fn explain(error: &io::Error, is_new: bool) -> Option<Error> {
    let error = error.get_ref()?.downcast_ref::<TlsError>()?;
    let text = match error {
        TlsError::InvalidCertificate(fault) => format!("its TLS certificate {}", explain_certificate(fault)),
        TlsError::AlertReceived(
            alert @ (Alert::BadCertificate
            | Alert::CertificateRequired
            | Alert::CertificateUnknown
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::UnsupportedCertificate
            | Alert::UnknownCA
            | Alert::AccessDenied),
        ) => format!(
            "it wants a client certificate that it trusts (TLS alert {alert:?}); give a valid one with \
             Tls::identity_files or ssl.keystore.location"
        ),
        TlsError::AlertReceived(
            Alert::HandshakeFailure | Alert::ProtocolVersion | Alert::InsufficientSecurity,
        )
        | TlsError::PeerIncompatible(_) => format!(
            "it refused the TLS handshake ({error}); check whether it needs a client certificate, and that it \
             allows TLS 1.2 or 1.3 with AES-GCM or ChaCha20"
        ),
        TlsError::InvalidMessage(
            InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
        ) => "its answer is not TLS; connect to the broker's TLS port, or turn TLS off".to_owned(),
        // What Kafka 2.8 sends in place of an alert, under TLS 1.3 and 1.2.
        TlsError::DecryptError | TlsError::InappropriateMessage { .. } if is_new => "it ended the TLS handshake with a garbled message, as older brokers do \
            when they want a client certificate that they trust; give a valid one with Tls::identity_files or \
            ssl.keystore.location"
            .to_owned(),
        // Damage on the way, or a broker that is shutting down.
        _ => return Some(Error::new(ErrorKind::Network, format!("TLS: {error}"))),
    };
    Some(Error::authentication(text))
}

fn explain_certificate(fault: &Fault) -> String {
    match fault {
        Fault::UnknownIssuer | Fault::BadSignature => {
            "is not trusted; name the authority that signed it with \
            Tls::ca_file, ssl.truststore.location or ssl.ca.location"
                .to_owned()
        }
        Fault::NotValidForName | Fault::NotValidForNameContext { .. } => format!(
            "is for another host name ({fault}); connect by a name in its subjectAltName, or add this one there"
        ),
        Fault::Expired
        | Fault::ExpiredContext { .. }
        | Fault::NotValidYet
        | Fault::NotValidYetContext { .. } => {
            format!("is out of date ({fault}); renew it, or correct this machine's clock")
        }
        _ => format!(
            "is not acceptable ({fault}); issue one of X.509 version 3 that is not itself a CA, is signed with \
             SHA-256 or better, and has a subjectAltName"
        ),
    }
}
