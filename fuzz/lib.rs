//! Runs a target of `ottla::fuzzing` under libFuzzer.

use std::fs;
use std::path::Path;

/// Defines the entry point. No input may make the target hold more than `heap_mib` at once.
#[macro_export]
macro_rules! target {
    ($target:ty, heap_mib: $heap_mib:literal) => {
        use ottla::fuzzing::Target;

        libfuzzer_sys::fuzz_target!(
            init: $crate::write_samples(env!("CARGO_BIN_NAME"), <$target>::samples()),
            |input: &[u8]| $crate::check_within($heap_mib << 20, <$target>::check, input)
        );
    };
}

/// Puts them where `cargo fuzz` keeps the target's corpus, which libFuzzer reads next.
pub fn write_samples(target: &str, samples: Vec<Vec<u8>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).expect("the corpus has no directory");
    for (number, sample) in samples.iter().enumerate() {
        fs::write(corpus.join(format!("sample-{number}")), sample).expect("a sample cannot be written");
    }
}

/// libFuzzer's own limit on allocations works only with a sanitizer.
pub fn check_within(heap_bytes: u64, check: fn(&[u8]) -> bool, input: &[u8]) {
    let peak = allocation_counter::measure(|| _ = check(input)).bytes_max;
    assert!(peak <= heap_bytes, "the input took {peak} bytes of heap");
}
