//! Rate limits in fixed memory, with no lock and no allocation.
//!
//! Each allowed request adds one interval to its key's debt, which drains as time passes; a request that would take
//! the debt past the burst is refused and costs nothing. What the table gives up under millions of keys is the keys
//! with the least debt, so a crowd can neither hide a flooder nor get an innocent refused.

use std::{
    hash::{BuildHasher, Hash},
    num::NonZero,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use foldhash::quality::RandomState;

/// Time is counted in quarters of a microsecond.
const TICKS_PER_MS: u64 = 4_000;
const SECOND: u64 = 1_000 * TICKS_PER_MS;
const BURST: u64 = 2 * SECOND;
/// A slot is a 24-bit tag of its key above the tick at which its debt is gone. That tick wraps every three days.
const TIME_MASK: u64 = (1 << 40) - 1;
/// 256 KiB of table, which stays in the CPU's cache. Only keys that are in debt need a slot.
const SETS: usize = 1 << 12;

/// The slots that one key may use: one cache line.
#[derive(Default)]
#[repr(align(64))]
struct Set([AtomicU64; 8]);

/// One limit, counted apart for each key.
pub struct Limiter {
    interval: u64,
    hasher: RandomState,
    sets: Box<[Set]>,
}

impl Limiter {
    /// `None` for a rate of 0, which means no limit.
    pub fn new(per_second: u32) -> Option<Self> {
        let interval = (SECOND / u64::from(NonZero::new(per_second)?.get())).max(1);
        Some(Self { interval, hasher: RandomState::default(), sets: (0..SETS).map(|_| Set::default()).collect() })
    }

    /// Counts a request, unless the key is over its rate. At any rate, a refused key has room again within a second.
    pub fn allows(&self, key: impl Hash, now_ms: u64) -> bool {
        let now = now_ms.wrapping_mul(TICKS_PER_MS);
        let hash = self.hasher.hash_one(key);
        let Set(slots) = &self.sets[hash as usize % SETS];
        let tag = hash & !TIME_MASK;
        loop {
            let seen = slots.each_ref().map(|slot| slot.load(Relaxed));
            let (way, owed) = match seen.iter().position(|slot| slot & !TIME_MASK == tag) {
                Some(way) => (way, debt(seen[way], now)),
                None => ((0..seen.len()).min_by_key(|&way| debt(seen[way], now)).unwrap_or(0), 0),
            };
            if owed + self.interval > BURST {
                return false;
            }
            let charged = tag | (now.wrapping_add(owed + self.interval) & TIME_MASK);
            if slots[way].compare_exchange_weak(seen[way], charged, Relaxed, Relaxed).is_ok() {
                return true;
            }
        }
    }
}

/// No true debt exceeds the burst, so a greater one is a tick in the past, or a clock that was set back. The extra
/// second is for a thread that read the clock a while ago.
fn debt(slot: u64, now: u64) -> u64 {
    let debt = slot.wrapping_sub(now) & TIME_MASK;
    if debt > BURST + SECOND { 0 } else { debt }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_800_000_000_000;

    fn allowed(limiter: &Limiter, tries: usize, now_ms: u64) -> usize {
        (0..tries).filter(|_| limiter.allows("key", now_ms)).count()
    }

    #[test]
    fn a_burst_is_two_seconds_worth_and_refills_at_the_rate() {
        for rate in [1, 10, 200, 5_000] {
            let limiter = Limiter::new(rate as u32).unwrap();
            assert_eq!(allowed(&limiter, 3 * rate, START), 2 * rate);
            assert_eq!(allowed(&limiter, 3 * rate, START + 1_000), rate);
            assert_eq!(allowed(&limiter, 3 * rate, START + 60_000), 2 * rate);
        }
        assert!(Limiter::new(0).is_none());
    }

    #[test]
    fn the_limit_holds_where_the_ticks_wrap_and_a_clock_set_back_locks_nobody_out() {
        let limiter = Limiter::new(10).unwrap();
        let wrap = (TIME_MASK + 1) * 6_000 / TICKS_PER_MS;
        assert_eq!(allowed(&limiter, 50, wrap - 500), 20);
        assert_eq!(allowed(&limiter, 50, wrap + 500), 10);
        assert_eq!(allowed(&limiter, 50, wrap - 3_600_000), 20);
    }

    #[test]
    fn a_million_strangers_neither_hide_a_flooder_nor_are_refused() {
        let limiter = Limiter::new(10).unwrap();
        let mut flooded = 0;
        for stranger in 0..1_000_000_u64 {
            let now = START + stranger / 500;
            assert!(limiter.allows(stranger, now));
            flooded += allowed(&limiter, usize::from(stranger % 100 == 0), now);
        }
        assert!((39..=42).contains(&flooded), "a burst and two seconds allow 40, not {flooded}");
    }

    #[test]
    fn threads_share_one_allowance() {
        let limiter = Limiter::new(5_000).unwrap();
        let counts = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(|| allowed(&limiter, 10_000, START))).map(|thread| thread.join().unwrap())
        });
        assert_eq!(counts.iter().sum::<usize>(), 10_000);
    }
}
