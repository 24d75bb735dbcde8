//! The draw: a keyed permutation of `0..count`. One rank is worked out on its own, so opening a room does no work for
//! each person, and every replica gets the same answer from the same key.

use xxhash_rust::xxh3::xxh3_64_with_seed;

const DOUBLE_ROUNDS: u64 = 5;
/// On fewer bits than this, a Feistel network favours some orders.
const LEAST_BITS: u32 = 6;

/// The rank that the `number`th of `count` arrivals draws.
pub fn rank(key: u64, count: u32, number: u32) -> u32 {
    assert!(number < count, "only those who came before the draw are shuffled");
    let bits = (u32::BITS - (count - 1).leading_zeros()).max(LEAST_BITS);
    let (low_bits, high_bits) = (bits / 2, bits - bits / 2);
    let (low_mask, high_mask) = ((1 << low_bits) - 1, (1 << high_bits) - 1);
    let mix = |round: u64, half: u64| xxh3_64_with_seed(&(round << 32 | half).to_le_bytes(), key);
    let (mut high, mut low) = (u64::from(number) >> low_bits, u64::from(number) & low_mask);
    // The network permutes a power of two. Walking on until it lands under `count` permutes `0..count`.
    loop {
        for round in 0..DOUBLE_ROUNDS {
            high ^= mix(2 * round, low) & high_mask;
            low ^= mix(2 * round + 1, high) & low_mask;
        }
        let rank = (high << low_bits | low) as u32;
        if rank < count {
            return rank;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(seed: u64) -> u64 {
        xxh3_64_with_seed(b"key", seed)
    }

    /// Pearson's statistic against equal counts.
    fn chi_square(counts: &[u32]) -> f64 {
        let expected = f64::from(counts.iter().sum::<u32>()) / counts.len() as f64;
        counts.iter().map(|&count| (f64::from(count) - expected).powi(2) / expected).sum()
    }

    /// How unevenly the best 100 of 1,000 ranks fall on the tenths of the order of arrival, over 100 draws.
    fn bias(rank: impl Fn(u64, u32) -> u32) -> f64 {
        let mut winners = [0; 10];
        for (seed, number) in (0..100).flat_map(|seed| (0..1000).map(move |number| (seed, number))) {
            winners[number as usize / 100] += u32::from(rank(key(seed), number) < 100);
        }
        chi_square(&winners)
    }

    #[test]
    fn everyone_draws_a_different_rank() {
        for count in [1, 2, 3, 63, 64, 65, 1000, 4097] {
            let mut ranks: Vec<_> = (0..count).map(|number| rank(key(count.into()), count, number)).collect();
            ranks.sort_unstable();
            assert!(ranks.into_iter().eq(0..count), "{count}");
        }
    }

    #[test]
    fn arrival_order_does_not_predict_winning() {
        // Chance passes 27.9 once in a thousand times, at nine degrees of freedom.
        assert!(bias(|key, number| rank(key, 1000, number)) < 27.9);
        let one_in_ten_keeps_their_place =
            |key, number| if number % 10 == 0 { number } else { rank(key, 1000, number) };
        assert!(bias(one_in_ten_keeps_their_place) > 27.9);
    }

    #[test]
    fn every_order_of_three_people_is_equally_likely() {
        let mut orders = [0; 6];
        for key in (0..3000).map(key) {
            let [first, second, third] = [0, 1, 2].map(|number| rank(key, 3, number));
            orders[2 * first as usize + usize::from(second < third)] += 1;
        }
        assert!(chi_square(&orders) < 20.5, "{orders:?}");
    }
}
