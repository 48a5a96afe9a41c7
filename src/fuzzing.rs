//! The decoders as functions of arbitrary bytes, for cargo-fuzz and for the quick test below. No other build has this.

pub use crate::source::mysql::{BINLOG_EVENTS, BINLOG_ROWS, DDL, GTID_SETS, JSONB, MYSQL_RESULTS};
pub use crate::source::postgres::{POSTGRES_PLUGINS, POSTGRES_TEXT};

pub struct Target {
    /// Whether the decoder takes the input. It panics only on a fault of ours.
    pub accepts: fn(&[u8]) -> bool,
    /// Inputs that it takes.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

#[cfg(fuzzing)]
impl Target {
    /// Writes the seeds into the corpus that `scripts/fuzz` names.
    pub fn plant_seeds(&self) {
        let Some(corpus) = std::env::var_os("FUZZ_SEEDS_INTO") else { return };
        for (number, seed) in (self.seeds)().iter().enumerate() {
            std::fs::write(std::path::Path::new(&corpus).join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::cell::Cell;

    use super::*;

    /// No input here has more than a few kilobytes, and a batch's buffers take a few megabytes.
    const LARGEST_ALLOCATION: usize = 16 << 20;

    thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

    /// Notes each thread's largest request, which the system would grant unseen as long as it is not touched.
    struct Watchful;

    #[global_allocator]
    static ALLOCATOR: Watchful = Watchful;

    // SAFETY: every call goes to `System` as it is, and the note neither allocates nor unwinds.
    #[allow(unsafe_code)]
    unsafe impl GlobalAlloc for Watchful {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            LARGEST.set(LARGEST.get().max(layout.size()));
            unsafe { System.alloc(layout) }
        }

        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            LARGEST.set(LARGEST.get().max(layout.size()));
            unsafe { System.alloc_zeroed(layout) }
        }

        unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
            unsafe { System.dealloc(pointer, layout) }
        }
    }

    const NUMBERS: [&str; 6] = ["0", "-1", "4294967295", "9223372036854775807", "99999999999999999999", "1e32767"];

    fn mutate(input: &mut Vec<u8>, other: &[u8], random: &mut fastrand::Rng) {
        let at = random.usize(..=input.len());
        let from = random.usize(..other.len());
        let old = input.get(at).copied().unwrap_or(0);
        let (removed, added) = match random.u8(..12) {
            0..3 => (1, vec![random.choice([0, 0x7f, 0x80, 0xfe, 0xff]).unwrap()]),
            3..5 => (1, vec![old ^ 1 << random.u8(..8)]),
            5 => (1, vec![random.u8(..)]),
            6 => (random.usize(..2), vec![random.choice(*b"'\"`\\(){}[]*/,.;:-+=> ").unwrap()]),
            7 => (random.usize(..4), random.choice(NUMBERS).unwrap().into()),
            8 => (random.usize(..4), vec![other[from]; random.usize(..12)]),
            9 => (random.usize(..12), other[from..].iter().take(random.usize(..40)).copied().collect()),
            10 => (random.usize(..12), Vec::new()),
            _ => (input.len(), Vec::new()),
        };
        input.splice(at..(at + removed).min(input.len()), added);
    }

    fn survives_mutations(target: &Target, rounds: usize) {
        let seeds = (target.seeds)();
        let mut random = fastrand::Rng::with_seed(1);
        for seed in &seeds {
            assert!((target.accepts)(seed), "refused the seed {}", seed.escape_ascii());
        }
        let mut accepted = 0;
        for mut input in seeds.iter().cycle().take(rounds).cloned() {
            for _ in 0..random.usize(1..4) {
                mutate(&mut input, random.choice(&seeds).unwrap(), &mut random);
            }
            LARGEST.set(0);
            let outcome = std::panic::catch_unwind(|| (target.accepts)(&input));
            assert!(LARGEST.get() <= LARGEST_ALLOCATION, "{} bytes for {}", LARGEST.get(), input.escape_ascii());
            accepted += usize::from(outcome.unwrap_or_else(|_| panic!("on the input {}", input.escape_ascii())));
        }
        // Otherwise the mutations do not get past the first check, or change nothing that matters.
        assert!((rounds / 50..rounds - rounds / 50).contains(&accepted), "{accepted} of {rounds} were accepted");
    }

    macro_rules! mutation_tests {
        ($($name:ident: $target:ident, $rounds:literal;)+) => {
            $(#[test] fn $name() { survives_mutations(&$target, $rounds) })+
        };
    }

    mutation_tests! {
        mutated_binlog_events_never_panic: BINLOG_EVENTS, 1500;
        mutated_binlog_rows_never_panic: BINLOG_ROWS, 2000;
        mutated_ddl_never_panics: DDL, 3000;
        mutated_gtid_sets_never_panic: GTID_SETS, 15_000;
        mutated_jsonb_never_panics: JSONB, 20_000;
        mutated_mysql_results_never_panic: MYSQL_RESULTS, 10_000;
        mutated_plugin_messages_never_panic: POSTGRES_PLUGINS, 20_000;
        mutated_postgres_text_never_panics: POSTGRES_TEXT, 30_000;
    }
}
