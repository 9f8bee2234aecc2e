//! Holds the blocking API to the names of the async one, so that a new method cannot be forgotten there.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

const TYPES: &str = "Admin Client ClientBuilder Consumer ConsumerBuilder Control PartitionStream PartitionStreams \
                     DryRun Producer ProducerBuilder ShareConsumer ShareConsumerBuilder Transaction TransactionalProducer";
/// `iter` stands in for these.
const ONLY_ASYNC: &str = "Consumer::stream PartitionStream::into_stream ShareConsumer::stream";
/// These stand in for an await, or for a timeout around one.
const ONLY_BLOCKING: &str = "ClientBuilder::build ConsumerBuilder::build PartitionStreams::next_timeout ProducerBuilder::build \
     ShareConsumer::iter ShareConsumer::recv_batch_timeout ShareConsumer::recv_timeout ShareConsumerBuilder::build";
/// What the macro `reads!` gives a type, apart from `iter` and the forms with a timeout.
const READS: [&str; 3] = ["recv", "recv_batch", "recv_item"];

/// `Type::method` for each public method in the folder that is not hidden. A macro's list has them without `pub`.
fn add_methods(folder: &Path, methods: &mut BTreeSet<String>) {
    let block = Regex::new(r"(?ms)^impl(?:<[^\n]*?>)? ([A-Za-z]+)(?:<[^\n]*>)? \{$(.*?)^\}").unwrap();
    let method =
        Regex::new(r"(?m)(#\[doc\(hidden\)\]\n)?^    (?:pub (?:async )?|    )fn ([a-z_0-9]+)").unwrap();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            add_methods(&path, methods);
            continue;
        }
        for found in block.captures_iter(&fs::read_to_string(path).unwrap()) {
            if found[2].contains("reads!(") {
                methods.extend(READS.map(|name| format!("{}::{name}", &found[1])));
            }
            if TYPES.split(' ').any(|name| name == &found[1]) {
                let shown = method.captures_iter(&found[2]).filter(|name| name.get(1).is_none());
                methods.extend(shown.map(|name| format!("{}::{}", &found[1], &name[2])));
            }
        }
    }
}

#[test]
fn each_async_method_has_a_blocking_one_of_the_same_name() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut of_async, mut of_blocking) = (BTreeSet::new(), BTreeSet::new());
    // `processing` is left out, because `run` takes an async handler.
    for folder in ["admin", "client", "consumer", "otel", "producer"] {
        add_methods(&source.join(folder), &mut of_async);
    }
    add_methods(&source.join("blocking"), &mut of_blocking);
    assert_eq!(Vec::from_iter(&of_async - &of_blocking).join(" "), ONLY_ASYNC);
    assert_eq!(Vec::from_iter(&of_blocking - &of_async).join(" "), ONLY_BLOCKING);
}
