#![no_main]

ottla_fuzz::target!(ottla::fuzzing::Settings, heap_mib: 16);
