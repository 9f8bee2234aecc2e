//! The `traceparent` header of W3C Trace Context. With OpenTelemetry, its propagator does this.

use std::fmt;

use ottla::Message;

pub(crate) const HEADER: &str = "traceparent";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TraceParent {
    trace: u128,
    span: u64,
    is_sampled: bool,
}

impl TraceParent {
    pub(crate) fn start() -> Self {
        Self { trace: rand::random::<u128>().max(1), span: 0, is_sampled: true }.child()
    }

    /// The next step of the same trace.
    pub(crate) fn child(self) -> Self {
        Self { span: rand::random::<u64>().max(1), ..self }
    }

    /// `None` if the message has no valid header.
    pub(crate) fn of(message: &Message) -> Option<Self> {
        let header = message.headers().find(|header| header.name_bytes() == HEADER.as_bytes())?;
        Self::parse(str::from_utf8(header.value()?).ok()?)
    }

    pub(crate) fn trace_id(self) -> String {
        format!("{:032x}", self.trace)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let mut hex = |digits: usize| {
            let is_lowercase_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let field =
                fields.next().filter(|field| field.len() == digits && field.bytes().all(is_lowercase_hex))?;
            u128::from_str_radix(field, 16).ok()
        };
        let version = hex(2)?;
        let trace = hex(32)?;
        let span = hex(16)? as u64;
        let flags = hex(2)?;
        // Later versions may add fields.
        let is_valid = version != 0xff && trace != 0 && span != 0 && (version > 0 || fields.next().is_none());
        is_valid.then_some(Self { trace, span, is_sampled: flags & 1 == 1 })
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace, self.span, u8::from(self.is_sampled))
    }
}

#[test]
fn only_a_valid_header_is_followed() {
    let valid = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    assert_eq!(TraceParent::parse(valid).unwrap().to_string(), valid);
    assert_eq!(TraceParent::parse(&format!("01{}-more", &valid[2..])), TraceParent::parse(valid));
    let zero_span = valid.replace("00f067aa0ba902b7", &"0".repeat(16));
    let signed = valid.replace("-4b", "-+b");
    for invalid in ["", &valid[..54], &valid.to_uppercase(), &format!("{valid}-more"), &zero_span, &signed] {
        assert_eq!(TraceParent::parse(invalid), None, "{invalid}");
    }
}
