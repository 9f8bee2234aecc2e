//! Plain Avro, with serde and `apache-avro`.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use apache_avro::error::Details;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::ResolvedSchema;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{CodecError, Decode, Encode, decode_without_waiting, encode_without_waiting};
use crate::schema::avro::{AvroSchema, Resolution};
use crate::schema::{Checked, Mismatch, Source, brief, parse_json};
use crate::{Error, ErrorKind, Result};

/// A `T` in Avro's binary encoding, with no schema id. For a schema registry, see `ottla::registry::Avro`.
///
/// `T` maps to the schema as in the crate `apache-avro` 0.22. A struct has the name of its record, an
/// `Option` is a union with `null`, and any other union is an enum with a variant for each branch, in order.
///
/// ```
/// use ottla::codec::Avro;
///
/// let names = Avro::<Vec<String>>::new(r#"{"type": "array", "items": "string"}"#)?;
/// # Ok::<_, ottla::Error>(())
/// ```
pub struct Avro<T> {
    mapping: Arc<AvroMapping>,
    /// From the schema of the records to ours, if they differ.
    resolution: Option<Arc<Resolution>>,
    _type: PhantomData<fn(T) -> T>,
}

/// Maps Rust types to the user's own schema.
pub(crate) struct AvroMapping {
    pub(crate) schema: Arc<AvroSchema>,
    serde: OwnedSerde,
}

struct Serde<'a> {
    reader: GenericDatumReader<'a>,
    writer: GenericDatumWriter<'a>,
}

self_cell::self_cell!(
    struct OwnedSerde {
        owner: apache_avro::Schema,
        #[covariant]
        dependent: Serde,
    }
);

impl<T> Avro<T> {
    /// The codec for `T`, whose schema is the JSON in `schema`.
    pub fn new(schema: &str) -> Result<Self> {
        let mapping = AvroMapping::new(&[Source { name: "", text: schema }]).map_err(invalid_schema)?;
        Ok(Self { mapping: Arc::new(mapping), resolution: None, _type: PhantomData })
    }

    /// Reads records that were written with another schema, by Avro's schema resolution. It fails if `T` cannot
    /// take every such record. The codec still writes with the schema of `T`.
    pub fn written_with(self, schema: &str) -> Result<Self> {
        let writer = AvroSchema::parse(&[Source { name: "", text: schema }]).map_err(invalid_schema)?;
        let resolution = Resolution::new(&Arc::new(writer), &self.mapping.schema).map_err(invalid_schema)?;
        if let Some(mismatch) = &resolution.incompatibility {
            return Err(Error::new(
                ErrorKind::IncompatibleSchema,
                format!("the schemas do not match: {mismatch}"),
            ));
        }
        Ok(Self { resolution: Some(Arc::new(resolution)), ..self })
    }
}

fn invalid_schema(mismatch: Mismatch) -> Error {
    Error::new(ErrorKind::InvalidSchema, format!("the Avro schema is not valid: {mismatch}"))
}

impl AvroMapping {
    /// The last source is the schema. Those before it are its references, each after its own.
    pub(crate) fn new(sources: &[Source<'_>]) -> Checked<Self> {
        let schema = Arc::new(AvroSchema::parse(sources)?);
        // As the fields of one record, each schema can use every type that those before it define.
        let mut fields = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            fields.push(json!({"name": format!("schema{index}"), "type": parse_json(source.text)?}));
        }
        let all = json!({"type": "record", "name": "OttlaSchemas", "fields": fields});
        let serde =
            apache_avro::Schema::parse(&all).and_then(|all| OwnedSerde::try_new(all, |all| Serde::new(all)));
        Ok(Self { schema, serde: serde.map_err(explain)? })
    }

    #[inline]
    pub(crate) fn write<T: Serialize>(&self, value: &T, out: &mut Vec<u8>) -> Checked {
        self.serde.borrow_dependent().writer.write_ser(out, value).map(drop).map_err(explain)
    }

    /// `resolution` is from the payload's schema to ours.
    #[inline]
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        payload: &[u8],
        resolution: Option<&Resolution>,
    ) -> Checked<T> {
        let mut rewritten = Vec::new();
        let mut checked = match resolution {
            None => self.schema.check(payload).map(|()| payload)?,
            Some(resolution) => {
                rewritten.reserve(payload.len() + 64);
                resolution.rewrite(payload, &mut rewritten)?;
                &rewritten[..]
            }
        };
        self.serde.borrow_dependent().reader.read_deser(&mut checked).map_err(explain_read)
    }
}

impl<'a> Serde<'a> {
    fn new(all: &'a apache_avro::Schema) -> apache_avro::AvroResult<Self> {
        let last = match all {
            apache_avro::Schema::Record(record) => record.fields.last().map_or(all, |field| &field.schema),
            _ => all,
        };
        let names = ResolvedSchema::new(all)?;
        // Types such as `Uuid` then use their text, as the logical type `uuid` on a string does.
        let reader =
            GenericDatumReader::builder(last).resolved_writer_schemata(names.clone()).human_readable(true);
        let writer = GenericDatumWriter::builder(last).resolved_schemata(names).human_readable(true);
        Ok(Self { reader: reader.build()?, writer: writer.build()? })
    }
}

/// The payload fits the schema by now. So the type is at fault, unless it refuses a value, such as a number that is
/// out of its range. Only the text of the error tells those apart.
#[cold]
fn explain_read(error: apache_avro::Error) -> Mismatch {
    let blames_type = match error.details() {
        Details::DeserializeSchemaAware { value, .. } => value.starts_with("Expected Schema"),
        Details::DeserializeValue(text) => {
            text.starts_with("missing field") || text.starts_with("unknown field")
        }
        Details::DeserializeIdentifier(_) => true,
        _ => false,
    };
    if blames_type { explain(error).blame_type() } else { explain(error) }
}

/// Some errors of `apache-avro` print the whole schema.
#[cold]
fn explain(error: apache_avro::Error) -> Mismatch {
    match error.into_details() {
        Details::SerializeRecordFieldWithSchema { field_name, error, .. } => {
            Mismatch::new(brief(error)).in_field(&field_name)
        }
        Details::SerializeValueWithSchema { value_type, value, .. }
        | Details::DeserializeSchemaAware { value_type, value, .. } => {
            Mismatch::new(format!("Rust's {value_type} does not fit the schema: {}", brief(value)))
        }
        details => Mismatch::new(brief(details)),
    }
}

impl<T: Serialize + Sync + 'static> Encode for Avro<T> {
    type Input = T;

    encode_without_waiting!(|codec, input, out| codec
        .mapping
        .write(input, out)
        .map_err(CodecError::permanent));
}

impl<T: DeserializeOwned + Send + 'static> Decode for Avro<T> {
    type Output = T;

    decode_without_waiting!(|codec, bytes, _| {
        codec
            .mapping
            .read(bytes, codec.resolution.as_deref())
            .map_err(|mismatch| mismatch.to_codec_error(&mismatch))
    });
}

impl<T> Clone for Avro<T> {
    fn clone(&self) -> Self {
        Self { mapping: self.mapping.clone(), resolution: self.resolution.clone(), _type: PhantomData }
    }
}

impl<T> fmt::Debug for Avro<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Avro<{}>", std::any::type_name::<T>())
    }
}
