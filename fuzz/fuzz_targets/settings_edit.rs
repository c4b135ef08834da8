#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| kitbag::fuzzing::settings_edit(input));
