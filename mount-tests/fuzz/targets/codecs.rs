//! Any bytes as a compressed stream.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    tarview_fuzz::exercise(bytes);
});
