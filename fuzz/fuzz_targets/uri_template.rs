#![no_main]

libfuzzer_sys::fuzz_target!(|input: (&str, &str)| kitbag::fuzzing::uri_template(input));
