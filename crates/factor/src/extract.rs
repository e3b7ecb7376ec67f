//! Unrotated loadings.
//!
//! Given the uniquenesses, the best loadings are eigenvectors, so maximum likelihood and least squares search over
//! the uniquenesses alone (Jöreskog, 1967), here by scoring steps with Levenberg's damping.

use crate::Method;
use crate::eigen::Eigen;
use crate::matrix::Matrix;
use crate::sample::Sample;

/// The least uniqueness, as in R's `factanal`.
pub const FLOOR: f64 = 0.005;
const MAX_STEPS: usize = 500;
const LEVEL_SLOPE: f64 = 1e-6;
/// Principal axes stop as in Revelle's `psych`: in a small sample they would drift without end.
const AXIS_ROUNDS: usize = 50;
const AXIS_TOLERANCE: f64 = 0.001;

pub struct Extraction {
    pub loadings: Matrix,
    pub uniquenesses: Vec<f64>,
    pub converged: bool,
}

impl Extraction {
    fn new(loadings: Matrix, converged: bool) -> Self {
        Self {
            uniquenesses: loadings.row_squares().iter().map(|common| 1.0 - common).collect(),
            loadings,
            converged,
        }
    }
}

pub fn extract(sample: &Sample, method: Method, factors: usize) -> Extraction {
    let unexplained = (0..sample.items()).map(|i| 1.0 / sample.inverse[i][i]);
    let shrink = 1.0 - 0.5 * factors as f64 / sample.items() as f64;
    match method {
        Method::Pa => principal_axes(sample, factors, unexplained.collect()),
        Method::Minres => {
            let (best, converged) =
                minimise(unexplained.collect(), FLOOR, 1.0, |at| residuals(sample, factors, at));
            Extraction::new(best.loadings, converged)
        }
        Method::Ml => {
            let start = unexplained.map(|share| (shrink * share).ln()).collect();
            let (best, converged) = minimise(start, FLOOR.ln(), 0.0, |at| likelihood(sample, factors, at));
            Extraction {
                loadings: best.loadings,
                uniquenesses: best.at.iter().map(|log| log.exp()).collect(),
                converged,
            }
        }
    }
}

fn principal_axes(sample: &Sample, factors: usize, start: Vec<f64>) -> Extraction {
    let round = |uniquenesses: Vec<f64>| {
        let before: f64 = uniquenesses.iter().sum();
        let mut next = Extraction::new(residuals(sample, factors, uniquenesses).loadings, false);
        next.converged = (next.uniquenesses.iter().sum::<f64>() - before).abs() <= AXIS_TOLERANCE;
        next
    };
    let mut latest = round(start);
    for _ in 1..AXIS_ROUNDS {
        if latest.converged {
            break;
        }
        latest = round(latest.uniquenesses);
    }
    latest
}

/// A point in the search.
struct Trial {
    at: Vec<f64>,
    loadings: Matrix,
    misfit: f64,
    slope: Vec<f64>,
    /// The eigenvectors that the factors leave over, as columns.
    rest: Matrix,
}

impl Trial {
    /// `cost` gives what an eigenvalue that is left over adds to the misfit, and its weight in the slope.
    fn new(at: Vec<f64>, eigen: &Eigen, factors: usize, cost: impl Fn(f64) -> (f64, f64)) -> Self {
        let Eigen { values, vectors } = eigen;
        let size = values.len();
        let used = values.iter().take(factors).filter(|&&value| value > 0.0).count();
        let (costs, weights): (Vec<f64>, Vec<f64>) = values[used..].iter().map(|&value| cost(value)).unzip();
        let rest = Matrix::new(size, size - used, |i, j| vectors[used + j][i]);
        Self {
            at,
            loadings: Matrix::new(size, factors, |i, j| vectors[j][i] * values[j].max(0.0).sqrt()),
            misfit: costs.iter().sum(),
            slope: rest
                .rows()
                .map(|row| row.iter().zip(&weights).map(|(x, weight)| x * x * weight).sum())
                .collect(),
            rest,
        }
    }
}

fn residuals(sample: &Sample, factors: usize, uniquenesses: Vec<f64>) -> Trial {
    let size = sample.items();
    let reduced =
        Matrix::new(size, size, |i, j| sample.correlations[i][j] - f64::from(i == j) * uniquenesses[i]);
    Trial::new(uniquenesses, &Eigen::of(&reduced), factors, |value| (value * value / 2.0, -value))
}

fn likelihood(sample: &Sample, factors: usize, log_uniquenesses: Vec<f64>) -> Trial {
    let size = sample.items();
    let roots: Vec<f64> = log_uniquenesses.iter().map(|log| (log / 2.0).exp()).collect();
    let scaled =
        Matrix::new(size, size, |i, j| sample.correlations[i][j] / (roots[i] * roots[j]) - f64::from(i == j));
    let mut trial =
        Trial::new(log_uniquenesses, &Eigen::of(&scaled), factors, |value| (value - value.ln_1p(), -value));
    trial.loadings = Matrix::new(size, factors, |i, j| trial.loadings[i][j] * roots[i]);
    trial
}

/// The best point found between `low` and `high`, and whether the search came to rest there.
fn minimise(start: Vec<f64>, low: f64, high: f64, trial: impl Fn(Vec<f64>) -> Trial) -> (Trial, bool) {
    let mut best = trial(start.iter().map(|x| x.clamp(low, high)).collect());
    let mut damping = 0.1;
    for _ in 0..MAX_STEPS {
        let held = |i: usize| if best.slope[i] > 0.0 { best.at[i] <= low } else { best.at[i] >= high };
        let free: Vec<usize> = (0..start.len()).filter(|&i| !held(i)).collect();
        let slope: Vec<f64> = free.iter().map(|&i| best.slope[i]).collect();
        if slope.iter().all(|slope| slope.abs() < LEVEL_SLOPE) || damping > 1e8 {
            return (best, true);
        }
        let overlap = best.rest.gram();
        let curvature = Matrix::new(free.len(), free.len(), |i, j| {
            overlap[free[i]][free[j]].powi(2) + f64::from(i == j) * damping
        });
        let Ok((inverse, _)) = curvature.invert() else { break };
        let mut at = best.at.clone();
        for (&i, step) in free.iter().zip(inverse.apply(&slope)) {
            at[i] = (at[i] - step).clamp(low, high);
        }
        let promised: f64 = free.iter().map(|&i| best.slope[i] * (best.at[i] - at[i])).sum();
        let next = trial(at);
        let gained = best.misfit - next.misfit;
        damping = if gained > promised.max(0.0) / 4.0 { (damping / 3.0).max(1e-8) } else { damping * 4.0 };
        if gained > 0.0 {
            best = next;
        }
    }
    (best, false)
}
