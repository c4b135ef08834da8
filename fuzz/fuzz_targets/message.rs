#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kitbag::fuzzing::message(input));
