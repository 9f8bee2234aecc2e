//! Plain JSON in and out, for a schema that is known only when the program runs.

use super::framer::{Format, Framer};
use crate::codec::{CodecError, Decode, DecodeContext, Encode, EncodeContext};
use crate::registry::framing::Frame;
use crate::registry::references::Resolved;
use crate::registry::{Registry, Schema, SchemaKind};
use crate::schema::avro::AvroSchema;
use crate::schema::json_schema::JsonSchema;
#[cfg(feature = "protobuf-reflect")]
use crate::schema::protobuf::{Outline, compile, json as protobuf_json};
use crate::schema::{Checked, Mismatch, check_json_size, parse_json, push_compact};

/// Records of any schema, as the text of plain JSON on one line. It is for tools, such as `ottla consume`.
///
/// It has no schema of its own, so it writes with the subject's latest, unless a
/// [`schema_choice`](Self::schema_choice) pins one. What it sends must fit that schema. Protobuf needs the feature
/// `protobuf-reflect`. `docs/schema-registry.md` gives the JSON of each type.
pub struct AnySchema {
    framer: Framer<AnyFormat>,
}

struct AnyFormat {
    message: Option<String>,
}

enum Reader {
    Avro(AvroSchema),
    Json,
    #[cfg(feature = "protobuf-reflect")]
    Protobuf(prost_reflect::DescriptorPool, Outline),
}

enum Writer {
    Avro(AvroSchema),
    Json(JsonSchema),
    #[cfg(feature = "protobuf-reflect")]
    Protobuf(prost_reflect::MessageDescriptor),
}

framed_codec!(AnySchema);

impl AnySchema {
    /// The codec for the schemas of this registry.
    pub fn new(registry: &Registry) -> Self {
        Self { framer: Framer::new(registry, AnyFormat { message: None }) }
    }

    /// Which message of a Protobuf schema to write. The default is the first. The subject strategies take it
    /// as the record's name.
    #[must_use]
    pub fn message(self, name: impl Into<String>) -> Self {
        Self { framer: self.framer.with_format(AnyFormat { message: Some(name.into()) }) }
    }
}

impl Format for AnyFormat {
    type Reader = Reader;
    type Writer = Writer;

    fn own_schema(&self) -> Option<&Schema> {
        None
    }

    fn record_name(&self) -> Option<&str> {
        self.message.as_deref()
    }

    fn reader(&self, schema: &Resolved) -> Checked<Reader> {
        match schema.schema().kind() {
            SchemaKind::Avro => AvroSchema::parse(&schema.sources()).map(Reader::Avro),
            SchemaKind::Json => Ok(Reader::Json),
            #[cfg(feature = "protobuf-reflect")]
            SchemaKind::Protobuf => {
                let pool = compile(&schema.sources())?.parent_pool().clone();
                Ok(Reader::Protobuf(pool, Outline::parse(schema.schema().text())?))
            }
            #[cfg(not(feature = "protobuf-reflect"))]
            SchemaKind::Protobuf => Err(Mismatch::new("Protobuf needs ottla's feature `protobuf-reflect`")),
        }
    }

    fn writer(&self, schema: &Resolved) -> Checked<(Writer, Vec<u8>)> {
        Ok(match self.reader(schema)? {
            Reader::Avro(schema) => (Writer::Avro(schema), Vec::new()),
            Reader::Json => (Writer::Json(JsonSchema::parse(&schema.sources())?), Vec::new()),
            #[cfg(feature = "protobuf-reflect")]
            Reader::Protobuf(pool, outline) => {
                let message = self.message.as_ref().map_or(outline.first(), |name| outline.find(name))?;
                (Writer::Protobuf(message.descriptor(&pool)?), message.encoded_indexes.clone())
            }
        })
    }
}

impl Writer {
    fn write(&self, text: &str, out: &mut Vec<u8>) -> Checked {
        check_json_size(text.as_bytes())?;
        let json = parse_json(text)?;
        match self {
            Self::Avro(schema) => schema.write_for_registry(out, |out| schema.encode_json(&json, out)),
            // The text is sent, and not the parsed value, so that a long number keeps all its digits.
            Self::Json(schema) => schema.validate(&json).and_then(|()| push_compact(text.as_bytes(), out)),
            #[cfg(feature = "protobuf-reflect")]
            Self::Protobuf(message) => protobuf_json::encode_json(message, &json, out).map_err(|mismatch| {
                Mismatch::new(format!("{mismatch}, in the Protobuf message {}", message.full_name()))
            }),
        }
    }
}

impl Reader {
    fn read(&self, frame: Frame<'_>) -> Checked<String> {
        let mut out = Vec::new();
        match self {
            Self::Avro(schema) => {
                schema.decode_to_json(&schema.read_from_registry(frame.body()), &mut out)?
            }
            Self::Json => push_compact(frame.body(), &mut out)?,
            #[cfg(feature = "protobuf-reflect")]
            Self::Protobuf(pool, outline) => {
                let mut frame = frame;
                let message = outline.read_indexes(&mut frame.after_id)?.descriptor(pool)?;
                protobuf_json::decode_to_json(&message, frame.body(), &mut out)?;
            }
        }
        String::from_utf8(out).map_err(|_| Mismatch::new("it is not UTF-8"))
    }
}

impl Encode for AnySchema {
    type Input = str;

    async fn encode(
        &self,
        json: &str,
        out: &mut Vec<u8>,
        context: &mut EncodeContext<'_>,
    ) -> Result<(), CodecError> {
        self.framer.encode(out, context, |writer, out| writer.write(json, out)).await
    }
}

impl Decode for AnySchema {
    type Output = String;

    async fn decode(&self, bytes: &[u8], context: &DecodeContext<'_>) -> Result<String, CodecError> {
        self.framer.decode(bytes, context, Reader::read).await
    }
}
