#![no_main]

ottla_fuzz::target!(ottla::fuzzing::Responses, heap_mib: 16);
