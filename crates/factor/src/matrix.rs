//! Small dense matrices.

use std::ops::{Index, IndexMut, Mul};

/// A pivot this small, beside its diagonal entry, is rounding error.
const SINGULAR: f64 = 1e-10;

#[derive(Debug, Clone)]
pub struct Matrix {
    pub height: usize,
    pub width: usize,
    cells: Vec<f64>,
}

/// The first row that depends on those above it.
#[derive(Debug)]
pub struct Dependent(pub usize);

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Matrix {
    pub fn new(height: usize, width: usize, cell: impl Fn(usize, usize) -> f64) -> Self {
        let mut cells = Vec::with_capacity(height * width);
        for i in 0..height {
            cells.extend((0..width).map(|j| cell(i, j)));
        }
        Self { height, width, cells }
    }

    pub fn identity(size: usize) -> Self {
        Self::new(size, size, |i, j| f64::from(i == j))
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        (0..self.height).map(|i| &self[i])
    }

    pub fn to_rows(&self) -> Vec<Vec<f64>> {
        self.rows().map(<[f64]>::to_vec).collect()
    }

    pub fn transposed(&self) -> Self {
        Self::new(self.width, self.height, |i, j| self[j][i])
    }

    /// The product of each row with each other.
    pub fn gram(&self) -> Self {
        Self::new(self.height, self.height, |i, j| dot(&self[i], &self[j]))
    }

    pub fn row_squares(&self) -> Vec<f64> {
        self.rows().map(|row| dot(row, row)).collect()
    }

    pub fn apply(&self, vector: &[f64]) -> Vec<f64> {
        self.rows().map(|row| dot(row, vector)).collect()
    }

    /// The inverse of a symmetric positive definite matrix and the logarithm of its determinant, by
    /// Gauss-Jordan elimination.
    pub fn invert(&self) -> Result<(Self, f64), Dependent> {
        let (mut inverse, mut log_determinant) = (self.clone(), 0.0);
        for k in 0..self.height {
            let pivot = std::mem::replace(&mut inverse[k][k], 1.0);
            if !pivot.is_normal() || pivot <= SINGULAR * self[k][k].abs() {
                return Err(Dependent(k));
            }
            log_determinant += pivot.ln();
            let row: Vec<f64> = inverse[k].iter().map(|cell| cell / pivot).collect();
            for i in 0..self.height {
                let multiple = std::mem::take(&mut inverse[i][k]);
                inverse.subtract(i, multiple, &row);
            }
            inverse[k].copy_from_slice(&row);
        }
        Ok((inverse, log_determinant))
    }

    pub fn subtract(&mut self, row: usize, multiple: f64, vector: &[f64]) {
        for (cell, value) in self[row].iter_mut().zip(vector) {
            *cell -= multiple * value;
        }
    }

    /// Turns rows `upper` and `upper + 1` in their plane.
    pub fn turn(&mut self, upper: usize, cos: f64, sin: f64) {
        let (first, rest) = self.cells[upper * self.width..].split_at_mut(self.width);
        for (a, b) in first.iter_mut().zip(rest) {
            (*a, *b) = (cos * *a - sin * *b, sin * *a + cos * *b);
        }
    }
}

impl Index<usize> for Matrix {
    type Output = [f64];

    fn index(&self, row: usize) -> &[f64] {
        &self.cells[row * self.width..][..self.width]
    }
}

impl IndexMut<usize> for Matrix {
    fn index_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.cells[row * self.width..][..self.width]
    }
}

impl Mul for &Matrix {
    type Output = Matrix;

    fn mul(self, other: Self) -> Matrix {
        let columns = other.transposed();
        Matrix::new(self.height, other.width, |i, j| dot(&self[i], &columns[j]))
    }
}
