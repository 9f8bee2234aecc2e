#![no_main]

ottla_fuzz::target!(ottla::fuzzing::Batches, heap_mib: 512);
