#![no_main]

ottla_fuzz::target!(ottla::fuzzing::Codecs, heap_mib: 32);
