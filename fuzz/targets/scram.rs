#![no_main]

ottla_fuzz::target!(ottla::fuzzing::ScramMessages, heap_mib: 16);
