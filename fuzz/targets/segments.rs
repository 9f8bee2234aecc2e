#![no_main]

ottla_fuzz::target!(ottla::fuzzing::Segments, heap_mib: 300);
