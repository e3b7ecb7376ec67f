//! The patterns that users weigh, and the wishes that follow from the weights.

use std::collections::BTreeMap;

use dandori_model::Invalid;
use dandori_model::advice::{JobPattern, Preference, Question, SiteModel};

/// The 13-item model of the TSUBAME user survey, by Kokubu, Sato and Matsuoka: maximum likelihood, varimax.
const LOADINGS: &str = include_str!("../tsubame-13-items.csv");
/// Its factors in order. The names are dandori's.
const PUBLISHED: [(&str, &str); PUBLISHED_PATTERNS] = [
    ("gpu", "GPU work on much data"),
    ("compute", "Heavy on CPU, memory and network"),
    ("storage", "Large and fast storage"),
    ("parallel", "Many fast CPUs, soon done"),
    ("large", "Long and costly, with much reading and writing"),
    ("quick", "A fast CPU, and little I/O"),
];
pub const PUBLISHED_PATTERNS: usize = 6;
/// No means or spreads were published, so answers are taken to lie around the middle of the scale.
pub(crate) const USUAL: (f64, f64) = (3.0, 1.0);
/// A wish or a loading below this says nothing.
pub(crate) const NOTABLE: f64 = 0.3;

/// One pattern, with its loading for each item that it has one for.
#[derive(Debug, Clone)]
pub(crate) struct Factor {
    pub pattern: JobPattern,
    pub loadings: BTreeMap<String, f64>,
}

/// The model that advice goes by.
#[derive(Debug, Clone)]
pub struct Patterns {
    factors: Vec<Factor>,
    /// Each item's mean and spread, where they are known.
    scales: BTreeMap<String, (f64, f64)>,
}

#[derive(Debug, Clone)]
pub struct Wishes {
    /// By pattern, summing to one.
    pub weights: BTreeMap<String, f64>,
    /// By item, in standard deviations.
    pub items: BTreeMap<String, f64>,
    /// A pattern of the site's own has a weight.
    pub by_site_model: bool,
    scales: BTreeMap<String, (f64, f64)>,
}

pub(crate) fn published() -> Vec<Factor> {
    let factor = |(place, (name, about)): (usize, (&str, &str))| {
        let loading = |line: &str| {
            let mut cells = line.split(',');
            Some((cells.next()?.to_owned(), cells.nth(place)?.trim().parse().ok()?))
        };
        let pattern = JobPattern { name: name.into(), about: about.into(), is_own: false };
        Factor { pattern, loadings: LOADINGS.lines().skip(1).filter_map(loading).collect() }
    };
    PUBLISHED.into_iter().enumerate().map(factor).collect()
}

pub(crate) fn own(model: &SiteModel) -> Vec<Factor> {
    let factor = |(place, name): (usize, &String)| {
        let column = model.loadings.iter().map(|row| row.get(place).copied().unwrap_or(0.0));
        let loadings = model.items.iter().cloned().zip(column).collect();
        Factor {
            pattern: JobPattern { name: name.clone(), about: describe(&loadings), is_own: true },
            loadings,
        }
    };
    model.factors.iter().enumerate().map(factor).collect()
}

/// By the items that it loads on most.
fn describe(loadings: &BTreeMap<String, f64>) -> String {
    let mut strong: Vec<_> = loadings.iter().filter(|(_, loading)| **loading >= NOTABLE).collect();
    strong.sort_by(|a, b| b.1.total_cmp(a.1));
    let topics: Vec<_> =
        strong.iter().take(3).filter_map(|(item, _)| Some(Question::of(item)?.topic)).collect();
    if topics.is_empty() {
        "Nothing in particular".into()
    } else {
        format!("Above all {}", topics.join(", "))
    }
}

impl Patterns {
    /// The published ones, unless the site's model is in use. Then each of its factors takes the place of the
    /// published one of the same name, or follows them all. So no script's `--prefer gpu=5` stops working.
    pub fn of(site: Option<&SiteModel>) -> Self {
        let mut factors = published();
        let Some(site) = site.filter(|site| site.is_used) else {
            return Self { factors, scales: BTreeMap::new() };
        };
        for factor in own(site) {
            match factors.iter_mut().find(|it| it.pattern.name == factor.pattern.name) {
                Some(namesake) => {
                    // Of items that the site's model lacks, the published loadings are all that is known.
                    namesake.loadings.extend(factor.loadings);
                    namesake.pattern = factor.pattern;
                }
                None => factors.push(factor),
            }
        }
        let scales = site.means.iter().copied().zip(site.spreads.iter().copied());
        Self { factors, scales: site.items.iter().cloned().zip(scales).collect() }
    }

    pub fn list(&self) -> Vec<JobPattern> {
        self.factors.iter().map(|factor| factor.pattern.clone()).collect()
    }

    /// A·F, with F the weights over their sum.
    pub fn wishes(&self, preference: &Preference) -> Result<Wishes, Invalid> {
        let names: Vec<_> = self.factors.iter().map(|factor| factor.pattern.name.as_str()).collect();
        let shares = preference.shares(&names, PUBLISHED_PATTERNS)?;
        let weighed = || self.factors.iter().zip(&shares);
        let mut items = BTreeMap::new();
        for (factor, share) in weighed() {
            for (item, loading) in &factor.loadings {
                *items.entry(item.clone()).or_default() += share * loading;
            }
        }
        Ok(Wishes {
            weights: weighed().map(|(factor, &share)| (factor.pattern.name.clone(), share)).collect(),
            items,
            by_site_model: weighed().any(|(factor, &share)| factor.pattern.is_own && share > 0.0),
            scales: self.scales.clone(),
        })
    }
}

impl Wishes {
    pub(crate) fn of(&self, item: &str) -> f64 {
        self.items.get(item).copied().unwrap_or(0.0)
    }

    pub(crate) fn strongest(&self, items: &[&str]) -> f64 {
        items.iter().map(|item| self.of(item)).fold(f64::MIN, f64::max)
    }

    /// The answer that such a user would give, from 1 to 5.
    pub(crate) fn level(&self, item: &str) -> f64 {
        let (mean, spread) = self.scales.get(item).copied().unwrap_or(USUAL);
        (mean + spread * self.of(item)).clamp(1.0, 5.0)
    }

    pub(crate) fn wants_gpu(&self) -> bool {
        ["gpu_speed", "gpu_memory", "gpu_bandwidth"].iter().map(|item| self.of(item)).sum::<f64>() / 3.0
            >= NOTABLE
    }

    pub(crate) fn takes_best_effort(&self) -> bool {
        self.of("best_effort_queue") >= NOTABLE && self.of("no_checkpointing") < NOTABLE
    }
}
