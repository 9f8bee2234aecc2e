//! Turns a schema and its references into descriptors, with `protox-parse` and `prost-reflect`.

use prost_reflect::{DescriptorPool, FileDescriptor, Kind, MessageDescriptor};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, UninterpretedOption,
};

use super::{MessageName, Outline, descriptor, tokens};
use crate::schema::{Checked, Mismatch, Source, brief, without_bom};

/// Confluent's registry has these files built in, so a schema imports them without a reference. Kafka Connect's
/// converter uses the first four. Each is a name, a package and the messages.
const BUILT_IN: [[&str; 3]; 6] = [
    // It declares only options, which are dropped.
    ["confluent/meta.proto", "confluent", ""],
    [
        "confluent/type/decimal.proto",
        "confluent.type",
        "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ],
    [
        "google/type/date.proto",
        "google.type",
        "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ],
    [
        "google/type/timeofday.proto",
        "google.type",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ],
    [
        "google/type/money.proto",
        "google.type",
        "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ],
    [
        "google/type/latlng.proto",
        "google.type",
        "message LatLng { double latitude = 1; double longitude = 2; }",
    ],
];

/// The options that change how a message is encoded or named in JSON.
const NEEDED_OPTIONS: [&str; 4] = ["allow_alias", "json_name", "map_entry", "packed"];

/// The last source is the schema. Those before it are its references, each after its own.
pub(crate) fn compile(sources: &[Source<'_>]) -> Checked<FileDescriptor> {
    let mut pool = DescriptorPool::new();
    let mut last = Err(Mismatch::new("there is no schema"));
    for source in sources {
        // `prost-reflect` takes an empty name for a missing one.
        let name = if source.name.is_empty() { "default" } else { source.name };
        add(&mut pool, parse(name, source.text)?)?;
        last = Ok(name);
    }
    pool.all_messages().filter(MessageDescriptor::is_map_entry).try_for_each(check_map_entry)?;
    pool.get_file_by_name(last?).ok_or_else(|| Mismatch::new("there is no schema"))
}

impl MessageName {
    pub(crate) fn descriptor(&self, pool: &DescriptorPool) -> Checked<MessageDescriptor> {
        let missing = || Mismatch::new(format!("it has no message {}", brief(&self.full_name)));
        pool.get_message_by_name(&self.full_name).ok_or_else(missing)
    }
}

fn parse(name: &str, text: &str) -> Checked<FileDescriptorProto> {
    // This checks the limits, which the parser does not have.
    Outline::parse(text)?;
    let mut file = match descriptor(text)? {
        Some(file) => file,
        None => {
            let text = tokens::without_comments(without_bom(text))?;
            let mut file = protox_parse::parse(name, &text).map_err(|error| {
                let before =
                    &text.as_bytes()[..error.span().map_or(text.len(), |span| span.start.min(text.len()))];
                let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
                Mismatch::new(format!("line {line}: {}", brief(error)))
            })?;
            file.message_type.iter_mut().for_each(put_map_entries_last);
            file
        }
    };
    // `prost-reflect` panics on any other syntax.
    if let Some(syntax) = file.syntax.as_deref().filter(|syntax| !matches!(*syntax, "proto2" | "proto3")) {
        return Err(Mismatch::new(format!("its syntax is {:?}, and not proto2 or proto3", brief(syntax))));
    }
    file.name = Some(name.to_owned());
    (file.options, file.source_code_info, file.service) = (None, None, Vec::new());
    simplify(&mut file.message_type, &mut file.enum_type, &mut file.extension);
    Ok(file)
}

fn add(pool: &mut DescriptorPool, file: FileDescriptorProto) -> Checked {
    for import in &file.dependency {
        if pool.get_file_by_name(import).is_some() {
            continue;
        }
        if let Some(well_known) = DescriptorPool::global().get_file_by_name(import) {
            add(pool, well_known.file_descriptor_proto().clone())?;
        } else if let Some([name, package, messages]) = BUILT_IN.iter().find(|[name, ..]| name == import) {
            add(pool, parse(name, &format!("syntax = 'proto3'; package {package}; {messages}"))?)?;
        } else {
            return Err(Mismatch::new(format!(
                "it imports {:?}, but has no reference of that name",
                brief(import)
            )));
        }
    }
    pool.add_file_descriptor_proto(file).map_err(|error| Mismatch::new(brief(error)))
}

/// `prost-reflect` accepts any message as a map's entry, and then panics when it decodes one.
fn check_map_entry(entry: MessageDescriptor) -> Checked {
    let kind_of =
        |number| Some(entry.get_field(number).filter(|field| !field.is_list() && !field.is_map())?.kind());
    let is_key =
        |kind| !matches!(kind, Kind::Double | Kind::Float | Kind::Bytes | Kind::Enum(_) | Kind::Message(_));
    if kind_of(1).is_some_and(is_key) && kind_of(2).is_some() {
        return Ok(());
    }
    let name = brief(entry.full_name());
    Err(Mismatch::new(format!(
        "the map {name} needs one value, and one key that is an integer, a bool or a string"
    )))
}

/// So that the descriptor has the same message indexes as the text.
fn put_map_entries_last(message: &mut DescriptorProto) {
    message
        .nested_type
        .sort_by_key(|nested| nested.options.as_ref().is_some_and(|options| options.map_entry()));
    message.nested_type.iter_mut().for_each(put_map_entries_last);
}

/// Drops the options that are not needed. A custom option can nest without limit, and its declaration is often
/// in a file that the registry does not return.
fn simplify(
    messages: &mut [DescriptorProto],
    enums: &mut [EnumDescriptorProto],
    extensions: &mut [FieldDescriptorProto],
) {
    for message in messages {
        message.options.iter_mut().for_each(|options| keep_needed(&mut options.uninterpreted_option));
        message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
        message.extension_range.iter_mut().for_each(|range| range.options = None);
        simplify(&mut [], &mut [], &mut message.field);
        simplify(&mut message.nested_type, &mut message.enum_type, &mut message.extension);
    }
    for found in enums {
        found.options.iter_mut().for_each(|options| keep_needed(&mut options.uninterpreted_option));
        found.value.iter_mut().for_each(|value| value.options = None);
    }
    for options in extensions.iter_mut().filter_map(|field| field.options.as_mut()) {
        keep_needed(&mut options.uninterpreted_option);
    }
}

fn keep_needed(options: &mut Vec<UninterpretedOption>) {
    options.retain(|option| {
        let is_needed = |name: &str| NEEDED_OPTIONS.contains(&name);
        matches!(&option.name[..], [name] if !name.is_extension && is_needed(&name.name_part))
            && option.aggregate_value.is_none()
    });
}
