#![no_main]

use rowtide::fuzzing::JSONB as TARGET;

libfuzzer_sys::fuzz_target!(init: TARGET.plant_seeds(), |input: &[u8]| {
    (TARGET.accepts)(input);
});
