#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| kitbag::fuzzing::header(input));
