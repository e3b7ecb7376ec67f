//! `--gres`, and the options that count GPUs.

use super::number;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GpuCount {
    pub model: Option<String>,
    pub count: u32,
}

impl GpuCount {
    /// `N`, `MODEL` or `MODEL:N`.
    pub fn read(text: &str) -> Option<Self> {
        let (model, count) = match (text.split_once(':'), number(text)) {
            (Some((model, count)), _) => (Some(model), number(count)?),
            (None, Some(count)) => (None, count),
            (None, None) => (Some(text), 1),
        };
        let is_model = |it: &str| it.starts_with(char::is_alphanumeric) && !it.contains([',', ' ']);
        model.is_none_or(is_model).then(|| Self { model: model.map(Into::into), count })
    }
}

impl std::fmt::Display for GpuCount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.model.iter().try_for_each(|model| write!(f, "{model}:"))?;
        self.count.fmt(f)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Gres {
    pub gpus: Vec<GpuCount>,
    /// The names of the resources that are no GPUs.
    pub others: Vec<String>,
}

impl Gres {
    /// `NAME[[:MODEL]:N],...`, or `none`.
    pub fn read(text: &str) -> Option<Self> {
        let mut gres = Self::default();
        for part in text.split(',').filter(|part| !part.is_empty() && !part.eq_ignore_ascii_case("none")) {
            let part = part.strip_prefix("gres:").or(part.strip_prefix("gres/")).unwrap_or(part);
            match part.split_once(':').unwrap_or((part, "1")) {
                ("gpu", amount) => gres.gpus.push(GpuCount::read(amount)?),
                (other, _) => gres.others.push(other.into()),
            }
        }
        Some(gres)
    }
}
