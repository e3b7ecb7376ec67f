//! Stacks the bars of one node so that none covers another. Cores are no particular ones, so any free ones will do.

use std::ops::Range;

use dandori_model::Moment;

/// A bar's time and height.
pub type Block = (Range<Moment>, u32);

/// For each block, the ranges of cores at which it is drawn: one where that fits into `cores`, and else several.
/// They lie above `cores` only where the blocks together take more than that.
pub fn stack(blocks: &[Block], cores: u32) -> Vec<Vec<Range<u32>>> {
    let mut order: Vec<_> = (0..blocks.len()).collect();
    order.sort_by_key(|&place| (blocks[place].0.start, std::cmp::Reverse(blocks[place].0.end)));
    let mut stacked = vec![Vec::new(); blocks.len()];
    // In the order of their cores.
    let mut taken: Vec<(Range<u32>, Moment)> = Vec::new();
    for place in order {
        let (time, height) = &blocks[place];
        taken.retain(|(_, until)| *until > time.start);
        let tops = [0].into_iter().chain(taken.iter().map(|(range, _)| range.end));
        let bottoms = taken.iter().map(|(range, _)| range.start).chain([u32::MAX]);
        let gaps: Vec<_> =
            tops.zip(bottoms).map(|(from, to)| from..to).filter(|gap| !gap.is_empty()).collect();
        let whole = gaps.iter().position(|gap| gap.end.min(cores).saturating_sub(gap.start) >= *height);
        let mut left = *height;
        for gap in &gaps[whole.unwrap_or(0)..] {
            let piece = gap.start..gap.start + left.min(gap.end - gap.start);
            left -= piece.end - piece.start;
            if !piece.is_empty() {
                taken.insert(taken.partition_point(|it| it.0.start < piece.start), (piece.clone(), time.end));
                stacked[place].push(piece);
            }
        }
    }
    stacked
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn bars_never_overlap_and_fit_their_node(bars in prop::collection::vec((0..20_i64, 1..9_i64, 1..5_u32), 1..20)) {
            let block = |&(from, length, height)| (Moment::from_micros(from)..Moment::from_micros(from + length), height);
            let blocks: Vec<Block> = bars.iter().map(block).collect();
            let blocks = &blocks;
            let at = |moment| (0..blocks.len()).filter(move |&it| blocks[it].0.contains(&Moment::from_micros(moment)));
            let cores = (0..30).map(|moment| at(moment).map(|it| blocks[it].1).sum()).max().unwrap_or(0);
            let stacked = stack(blocks, cores);
            for moment in 0..30 {
                let mut used: Vec<_> = at(moment).flat_map(|it| stacked[it].iter().cloned().flatten()).collect();
                used.sort_unstable();
                used.dedup();
                prop_assert_eq!(used.len() as u32, at(moment).map(|it| blocks[it].1).sum::<u32>());
                prop_assert!(used.iter().all(|&core| core < cores));
            }
        }
    }
}
