#![no_main]

use rowtide::fuzzing::MYSQL_RESULTS as TARGET;

libfuzzer_sys::fuzz_target!(init: TARGET.plant_seeds(), |input: &[u8]| {
    (TARGET.accepts)(input);
});
