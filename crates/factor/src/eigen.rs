//! Eigenvalues of a symmetric matrix: Householder's reduction, then QR steps with Wilkinson's shift.

use crate::matrix::{Matrix, dot};

/// Two or three steps for each eigenvalue are usual.
const MAX_STEPS: usize = 60;

pub struct Eigen {
    /// Largest first.
    pub values: Vec<f64>,
    /// A row for each value.
    pub vectors: Matrix,
}

impl Eigen {
    pub fn of(matrix: &Matrix) -> Self {
        let size = matrix.height;
        let (reduced, mut vectors) = tridiagonal(matrix);
        let mut diagonal: Vec<f64> = (0..size).map(|i| reduced[i][i]).collect();
        let mut beside: Vec<f64> = (1..size).map(|i| reduced[i][i - 1]).collect();
        let negligible = f64::EPSILON * diagonal.iter().chain(&beside).fold(0.0, |most, x| x.abs().max(most));
        for last in (1..size).rev() {
            for _ in 0..MAX_STEPS {
                let first = (0..last).rfind(|&i| beside[i].abs() <= negligible).map_or(0, |i| i + 1);
                if first == last {
                    break;
                }
                step(&mut diagonal, &mut beside, &mut vectors, first, last);
            }
        }
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by(|&a, &b| diagonal[b].total_cmp(&diagonal[a]));
        Self {
            values: order.iter().map(|&i| diagonal[i]).collect(),
            vectors: Matrix::new(size, size, |i, j| vectors[order[i]][j]),
        }
    }
}

/// The reduced matrix, and the basis in which it holds, as rows.
fn tridiagonal(matrix: &Matrix) -> (Matrix, Matrix) {
    let size = matrix.height;
    let (mut reduced, mut basis) = (matrix.clone(), Matrix::identity(size));
    for k in 1..size.saturating_sub(1) {
        let mut normal = reduced[k - 1].to_vec();
        normal[..k].fill(0.0);
        normal[k] += dot(&normal, &normal).sqrt().copysign(normal[k]);
        let half_square = dot(&normal, &normal) / 2.0;
        if !half_square.is_normal() {
            continue;
        }
        normal.iter_mut().for_each(|x| *x /= half_square.sqrt());
        let image = reduced.apply(&normal);
        let along = dot(&image, &normal) / 2.0;
        let update: Vec<f64> = image.iter().zip(&normal).map(|(x, n)| x - along * n).collect();
        for i in 0..size {
            reduced.subtract(i, normal[i], &update);
            reduced.subtract(i, update[i], &normal);
            basis.subtract(i, dot(&basis[i], &normal), &normal);
        }
    }
    (reduced, basis.transposed())
}

/// Chases the shift's bulge down the block from `first` to `last`.
fn step(diagonal: &mut [f64], beside: &mut [f64], vectors: &mut Matrix, first: usize, last: usize) {
    let (half_gap, corner) = ((diagonal[last - 1] - diagonal[last]) / 2.0, beside[last - 1]);
    let shift = diagonal[last] - corner * corner / (half_gap + half_gap.hypot(corner).copysign(half_gap));
    let (mut kept, mut bulge) = (diagonal[first] - shift, beside[first]);
    for k in first..last {
        let length = kept.hypot(bulge);
        let (cos, sin) = if length > 0.0 { (kept / length, -bulge / length) } else { (1.0, 0.0) };
        if k > first {
            beside[k - 1] = length;
        }
        let (a, b, between) = (diagonal[k], diagonal[k + 1], beside[k]);
        diagonal[k] = cos * cos * a - 2.0 * cos * sin * between + sin * sin * b;
        diagonal[k + 1] = a + b - diagonal[k];
        beside[k] = cos * sin * (a - b) + (cos * cos - sin * sin) * between;
        if k + 1 < last {
            (kept, bulge) = (beside[k], -sin * beside[k + 1]);
            beside[k + 1] *= cos;
        }
        vectors.turn(k, cos, sin);
    }
}
