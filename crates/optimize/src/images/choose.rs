//! Greedy choice of the images that save most for their size.

use std::collections::BinaryHeap;

use super::{MOST_CARVED, MOST_IMAGES};

/// An image is a candidate because some request had it, so that request says little about whether another will.
/// This share of it is not counted, as in absolute discounting.
const DISCOUNT: f64 = 0.75;
/// A new image must have saved, over the weighted past, this multiple of its own size.
const PAYBACK: f64 = 1.0;

pub struct Candidate {
    pub cost: u64,
    /// The past requests of which it is a subset, oldest first.
    pub requests: Vec<usize>,
    pub is_held: bool,
}

impl Candidate {
    /// The install that it saves beyond what each request is already `spared`, over its cost.
    fn worth(&self, weights: &[f64], spared: &[u64]) -> f64 {
        let savings =
            self.requests.iter().map(|it| weights[*it] * self.cost.saturating_sub(spared[*it]) as f64);
        let (sum, most) = savings.fold((0.0, 0.0), |(sum, most), it| (sum + it, it.max(most)));
        (sum - DISCOUNT * most) / self.cost.max(1) as f64
    }
}

/// Indices of `candidates`. Held images that save nothing still get any room that is left.
pub fn choose(candidates: &[Candidate], weights: &[f64], budget: u64) -> Vec<usize> {
    let mut spared = vec![0; weights.len()];
    let rank = |index: usize, spared: &[u64]| {
        let it = &candidates[index];
        // Floats that are not negative sort as their bits do.
        (it.worth(weights, spared).to_bits(), it.is_held, it.requests.last(), it.cost, index)
    };
    let mut queue = BinaryHeap::from_iter((0..candidates.len()).map(|it| rank(it, &spared)));
    let (mut chosen, mut room) = (Vec::new(), budget);
    let (mut new_images, mut new_room) = allowance(candidates, budget);
    while let Some(queued @ (.., index)) = queue.pop().filter(|_| chosen.len() < MOST_IMAGES) {
        let candidate = &candidates[index];
        let may_carve = new_images > 0 && candidate.cost <= new_room && f64::from_bits(queued.0) >= PAYBACK;
        if candidate.cost > room || !(candidate.is_held || may_carve) {
            continue;
        }
        // Worth only falls as others are chosen, so only the head of the queue needs to be up to date.
        let current = rank(index, &spared);
        if current < queued {
            queue.push(current);
            continue;
        }
        candidate.requests.iter().for_each(|it| spared[*it] = candidate.cost.max(spared[*it]));
        room -= candidate.cost;
        if !candidate.is_held {
            (new_images, new_room) = (new_images - 1, new_room - candidate.cost);
        }
        chosen.push(index);
    }
    chosen
}

/// How many images may be carved, and at what cost in all. While the held images fit, none gives way to a new one.
fn allowance(candidates: &[Candidate], budget: u64) -> (usize, u64) {
    let mut held = candidates.iter().filter(|it| it.is_held);
    let spare = held.try_fold((MOST_IMAGES, budget), |(images, room), it| {
        images.checked_sub(1).zip(room.checked_sub(it.cost))
    });
    spare.map_or((MOST_CARVED, budget), |(images, room)| (images.min(MOST_CARVED), room))
}
