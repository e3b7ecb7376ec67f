//! Rotations, with the conventions of R's `factanal`.

use crate::Rotation;
use crate::eigen::Eigen;
use crate::matrix::{Matrix, dot};

const MAX_ROUNDS: usize = 1000;
const TOLERANCE: f64 = 1e-5;
/// A factor with a smaller sum of squared loadings explains nothing, and is left as it is.
pub const EMPTY: f64 = 1e-6;

pub struct Rotated {
    pub loadings: Matrix,
    pub correlations: Matrix,
}

/// The factors come strongest first, each with loadings whose sum is positive.
pub fn rotate(loadings: &Matrix, rotation: Rotation) -> Rotated {
    let (items, factors) = (loadings.height, loadings.width);
    let live = loadings.transposed().row_squares().iter().take_while(|&&sum| sum > EMPTY).count();
    let unrotated = Matrix::new(items, live, |i, j| loadings[i][j]);
    let orthogonal = |loadings| Rotated { loadings, correlations: Matrix::identity(live) };
    let rotated = match rotation {
        Rotation::None => orthogonal(unrotated),
        Rotation::Varimax => orthogonal(varimax(&unrotated)),
        Rotation::Promax => {
            let simple = varimax(&unrotated);
            promax(&simple).unwrap_or_else(|| orthogonal(simple))
        }
    };
    let columns = rotated.loadings.transposed();
    let strengths = columns.row_squares();
    let signs: Vec<f64> = columns.rows().map(|column| column.iter().sum::<f64>().signum()).collect();
    let mut order: Vec<usize> = (0..live).collect();
    order.sort_by(|&a, &b| strengths[b].total_cmp(&strengths[a]));
    Rotated {
        loadings: Matrix::new(items, factors, |i, j| order.get(j).map_or(0.0, |&j| signs[j] * columns[j][i])),
        correlations: Matrix::new(factors, factors, |i, j| match (order.get(i), order.get(j)) {
            (Some(&i), Some(&j)) if i != j => signs[i] * signs[j] * rotated.correlations[i][j],
            _ => f64::from(i == j),
        }),
    }
}

/// Kaiser (1958), on rows scaled to unit length.
fn varimax(loadings: &Matrix) -> Matrix {
    let (items, factors) = (loadings.height, loadings.width);
    let squares = loadings.row_squares();
    let scaled = Matrix::new(items, factors, |i, j| loadings[i][j] / squares[i].sqrt().max(1e-12));
    let (mut turn, mut before) = (Matrix::identity(factors), 0.0);
    for _ in 0..MAX_ROUNDS {
        let turned = &scaled * &turn;
        let strengths = turned.transposed().row_squares();
        let target = Matrix::new(items, factors, |i, j| {
            turned[i][j].powi(3) - turned[i][j] * strengths[j] / items as f64
        });
        let Some((nearest, criterion)) = nearest_orthogonal(&(&scaled.transposed() * &target)) else { break };
        turn = nearest;
        if criterion < before * (1.0 + TOLERANCE) {
            break;
        }
        before = criterion;
    }
    loadings * &turn
}

/// The orthogonal part of the polar decomposition, and the sum of the singular values.
fn nearest_orthogonal(matrix: &Matrix) -> Option<(Matrix, f64)> {
    let Eigen { values, vectors } = Eigen::of(&matrix.transposed().gram());
    if *values.last()? <= 1e-12 * values[0].max(1e-6) {
        return None;
    }
    let shrunk = Matrix::new(values.len(), values.len(), |i, j| vectors[i][j] / values[i].sqrt());
    Some((&(matrix * &vectors.transposed()) * &shrunk, values.iter().map(|value| value.sqrt()).sum()))
}

/// Hendrickson and White (1964), with the fourth power.
fn promax(simple: &Matrix) -> Option<Rotated> {
    let (items, factors) = (simple.height, simple.width);
    let target = Matrix::new(items, factors, |i, j| simple[i][j] * simple[i][j].abs().powi(3));
    let columns = simple.transposed();
    let turn = &columns.gram().invert().ok()?.0 * &(&columns * &target);
    let (covariances, _) = turn.transposed().gram().invert().ok()?;
    let spreads: Vec<f64> = (0..factors).map(|j| covariances[j][j].sqrt()).collect();
    let turn = turn.transposed();
    Some(Rotated {
        loadings: Matrix::new(items, factors, |i, j| dot(&simple[i], &turn[j]) * spreads[j]),
        correlations: Matrix::new(factors, factors, |i, j| covariances[i][j] / (spreads[i] * spreads[j])),
    })
}
