#![no_main]

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8], &[u8])| kitbag::fuzzing::lines(input));
