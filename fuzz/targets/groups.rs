#![no_main]

ottla_fuzz::target!(ottla::fuzzing::Groups, heap_mib: 16);
